"""Keeps the logins of a node's proxies and mirrors from its jobs and builds.

They are given a port on the node's loopback instead, where the forwarder adds the login to their requests.
"""

"""Shells in replicas: in those that run, and in those that are retained after their end."""

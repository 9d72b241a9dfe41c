"""Deleting old jobs. The gateway keeps the rule, and asks."""

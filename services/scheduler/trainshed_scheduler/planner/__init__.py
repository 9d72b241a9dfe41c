"""Scheduling policy. Pure: a snapshot goes in, and decisions with reasons come out. Start at plan.py."""

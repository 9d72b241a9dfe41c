"""Queues: their rules, the waiting line, and the account of what they used."""

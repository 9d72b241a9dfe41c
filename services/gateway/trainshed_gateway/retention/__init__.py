"""Retention. The rules are kept here, and each service deletes its own data that they say is too old."""

"""Uploads: immutable sets of files, sent chunk by chunk or in one plain request."""

"""The scheduler's HTTP API, with one folder or file for each feature."""

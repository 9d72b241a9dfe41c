"""The events of attempts, queues and nodes. state/transitions.py emits those of jobs."""

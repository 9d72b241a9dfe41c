"""A pod is what a job's sandboxes on one node share: a private network, and /dev/shm."""

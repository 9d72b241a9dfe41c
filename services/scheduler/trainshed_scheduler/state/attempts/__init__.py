"""Pure policy for the replicas of one attempt, taken together. A job of one replica is a gang of one."""

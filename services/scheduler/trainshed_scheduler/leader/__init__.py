"""The leader: reads a snapshot, runs the planner, and records its decisions."""

"""Jobs: submission, states, queries and outputs."""

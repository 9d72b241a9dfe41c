"""What the API, the leader and the bridge share: the tables, the changes to them, and the events that those emit."""

"""Jobs and the model library: publishing, and lineage."""

"""Works things out about many sessions, on all cores, and keeps the results in the index."""

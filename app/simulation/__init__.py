"""Replays a recorded session under a compaction policy. No I/O."""

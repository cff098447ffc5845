"""Hold a running agent's compaction, and deliver the answer."""

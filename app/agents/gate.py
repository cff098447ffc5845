"""The interface of an agent's gate."""


class Gate:
    """Holds one agent's compaction for approval."""

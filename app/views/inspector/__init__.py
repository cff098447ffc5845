"""The views of the inspector, each an outline of rows to move through and drill into."""

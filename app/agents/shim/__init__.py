"""The JavaScript that all shims share, and its installer."""

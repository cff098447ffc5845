"""Every session at a glance, and the running ones as they grow."""

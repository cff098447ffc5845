"""Plans, policies, checkpoints, checks and simulation. No I/O."""

"""The lesson: steps that are told on the real screens, with the main sample."""

"""The lesson: steps that are told on the real screens, with two samples."""

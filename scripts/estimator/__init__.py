"""Trains and scores the token estimator. See docs/estimator.md for the commands."""

"""Token attribution, estimates, thresholds and advice. No I/O but the packaged vocabulary."""

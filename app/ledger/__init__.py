"""Token attribution, estimates, thresholds and cost. No I/O but the packaged vocabulary."""

"""Metrics score batches of poses. ``methods.METRICS`` lists them."""

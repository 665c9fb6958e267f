"""Plain data, which needs no torch."""

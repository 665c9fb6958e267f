"""Which frames of two aligned views show the heart in the same state."""

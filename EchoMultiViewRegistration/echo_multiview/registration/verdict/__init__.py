"""Whether a pose can be trusted."""

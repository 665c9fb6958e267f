"""Comparing methods, and the two papers' experiments. It needs the extra ``report``."""

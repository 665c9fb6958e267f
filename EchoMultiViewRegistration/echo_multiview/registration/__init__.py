"""Finding, refining and judging a pose. ``register.py`` is the front door."""

"""Finding a start with no prior pose."""

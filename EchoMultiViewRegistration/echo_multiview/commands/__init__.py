"""What the command line does, as functions on files."""

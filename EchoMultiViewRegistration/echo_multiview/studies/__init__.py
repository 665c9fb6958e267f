"""One study or a cohort, from files to files."""

"""What people look at to check a result."""

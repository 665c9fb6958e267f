"""The ``echo-multiview`` command."""

from .commands import main

__all__ = ["main"]

"""Reporting progress, which is also how a job is cancelled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

ProgressCallback = Callable[[float, str], object]
"""Called with the fraction done and what is being done. It cancels the job by raising ``Cancelled``."""


@dataclass(frozen=True)
class Progress:
    """One step's stretch of the whole job."""

    callback: ProgressCallback | None = None
    message: str = ""
    start: float = 0.0
    end: float = 1.0

    def __call__(self, fraction: float = 0.0) -> None:
        if self.callback is not None:
            self.callback(self._overall(fraction), self.message)

    def as_callback(self, fraction: float, message: str) -> None:
        """For a call that reports its own progress from 0 to 1."""
        replace(self, message=message)(fraction)

    def part(self, start: float, end: float, message: str = "") -> Progress:
        return replace(self, message=message or self.message, start=self._overall(start), end=self._overall(end))

    def item(self, number: int, count: int, message: str = "") -> Progress:
        """Begin one of ``count`` equal parts."""
        part = self.part(number / count, (number + 1) / count, message)
        part()
        return part

    def _overall(self, fraction: float) -> float:
        return self.start + (self.end - self.start) * min(fraction, 1.0)

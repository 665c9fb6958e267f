"""Keeping a background job running under Slicer's event loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt

from ..job import Job

Run = Callable[[Callable[[], Job], Callable[[Any], str]], object]  # starts a job, and has its value put into words


class JobDriver:
    """A zero-interval timer polls the job, which is also what hands the worker the GIL."""

    running: set[JobDriver] = set()  # noqa: RUF012 - keeps a console's jobs alive, which nothing else refers to

    def __init__(self, job: Job, on_change: Callable[[Job], object] = lambda _: None) -> None:
        self._job = job
        self._on_change = on_change
        self._has_ended = False
        self.timer = qt.QTimer()
        self.timer.setInterval(0)
        self.timer.timeout.connect(self._tick)
        self.running.add(self)
        self.timer.start()

    def _tick(self) -> None:
        job = self._job
        job.poll()
        if not self._has_ended:
            self._has_ended = job.done
            self._on_change(job)
        if self._has_ended and not job.is_working:
            self.timer.stop()
            self.timer.timeout.disconnect(self._tick)  # PythonQt would keep this driver and its job for good
            self.running.discard(self)

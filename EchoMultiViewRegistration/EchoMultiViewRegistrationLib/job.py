"""Work on a thread of its own, whose outcome reaches the scene on the main thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from echo_multiview.core.errors import Cancelled
from echo_multiview.core.progress import ProgressCallback

_NAP = 0.01  # seconds


class Job:
    """Call ``poll`` from the main thread until ``done``. Then there is a ``value``, or an ``error`` and no change.

    ``work`` runs in the background and must touch no node. ``finish`` takes its outcome into the scene, unless
    ``is_wanted`` says that the job's inputs have gone.
    """

    def __init__(
        self, work: Callable[[ProgressCallback], Any], finish: Callable[[Any], Any], is_wanted: Callable[[], bool]
    ) -> None:
        self.done, self.progress = False, (0.0, "Starting")
        self.value: Any = None
        self.error: Exception | None = None
        self._work, self._finish, self._is_wanted = work, finish, is_wanted
        self._outcome: tuple[Any, Exception | None] = None, None
        self._thread = threading.Thread(target=self._run, name="EchoMultiViewRegistration", daemon=True)
        self._thread.start()

    def poll(self) -> None:
        # Slicer's event loop keeps the GIL while it idles, so even a cancelled worker runs only while this waits.
        self._thread.join(_NAP)
        if self.done:
            return
        if not self._is_wanted():
            self.cancel("An input was removed, so the job was cancelled.")
        elif not self._thread.is_alive():
            self.done, (outcome, self.error) = True, self._outcome
            self._outcome = None, None
            try:
                self.value = self._finish(outcome) if self.error is None else None
            except Exception as error:
                self.error = error

    def cancel(self, why: str = "Cancelled.") -> None:
        """The worker stops at its next report, and whatever it has made is dropped."""
        if not self.done:
            self.done, self.error = True, Cancelled(why)

    @property
    def is_working(self) -> bool:
        """It may be for a moment after being cancelled."""
        return self._thread.is_alive()

    def wait(self, progress: ProgressCallback | None = None) -> Any:
        try:
            while not self.done:
                self.poll()
                if progress is not None and not self.done:
                    progress(*self.progress)
        finally:
            self.cancel()
        if self.error is not None:
            raise self.error
        return self.value

    def _run(self) -> None:
        try:
            self._outcome = self._work(self._report), None
        except Exception as error:
            self._outcome = None, error

    def _report(self, fraction: float, message: str) -> None:
        if self.done:
            raise Cancelled
        self.progress = fraction, message

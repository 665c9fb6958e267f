"""Work on a thread of its own, whose outcome reaches the scene on the main thread."""

from __future__ import annotations

import atexit
import logging
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from echo_multiview.core.errors import Cancelled, InputError
from echo_multiview.core.progress import ProgressCallback

from .mrml import MODULE

logger = logging.getLogger(MODULE)

_NAP = 0.01  # seconds
_jobs: weakref.WeakSet[Job] = weakref.WeakSet()


class Job:
    """Call ``poll`` from the main thread until ``done``. Then there is a ``value``, or an ``error`` and no change.

    ``work`` runs in the background and must touch no node. ``finish`` takes its outcome into the scene, unless
    ``is_wanted`` says that the job's inputs have gone. A job that is done holds on to none of the three, nor
    therefore to any voxels.
    """

    def __init__(
        self, work: Callable[[ProgressCallback], Any], finish: Callable[[Any], Any], is_wanted: Callable[[], bool]
    ) -> None:
        self.done = False
        self.progress = (0.0, "Starting")
        self.value: Any = None
        self.error: Exception | None = None
        self._callbacks: tuple[Callable[[Any], Any], Callable[[], bool]] | None = (finish, is_wanted)
        self._outcome: Any = None
        self._failure: Exception | None = None
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, args=[work], name=MODULE, daemon=True)
        _jobs.add(self)
        self._thread.start()

    def poll(self) -> None:
        # Slicer's event loop keeps the GIL while it idles, so even a cancelled worker runs only while this waits.
        self._thread.join(_NAP)
        if self._callbacks is None:
            return
        finish, is_wanted = self._callbacks
        if not is_wanted():
            self.cancel("An input was removed, so the job was cancelled.")
        elif not self._thread.is_alive():
            outcome = self._outcome
            failure = self._failure
            self._end()
            try:
                self.value = None if failure else finish(outcome)
            except Exception as error:
                failure = error
            self.error = failure and _without_traceback(failure)

    def cancel(self, why: str = "Cancelled.") -> None:
        """The worker stops at its next report, and whatever it has made is dropped."""
        if not self.done:
            self.error = Cancelled(why)
            self._end()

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
            self.stop()
        if self.error is not None:
            raise self.error
        return self.value

    def stop(self) -> None:
        """Cancel, and wait for the worker to have gone."""
        self.cancel()
        self._thread.join()

    def _end(self) -> None:
        with self._lock:
            self.done = True
            self._callbacks = self._outcome = self._failure = None

    def _run(self, work: Callable[[ProgressCallback], Any]) -> None:
        try:
            outcome = work(self._report)
            with self._lock:
                self._outcome = None if self.done else outcome
        except Exception as error:
            with self._lock:
                self._failure = None if self.done else error

    def _report(self, fraction: float, message: str) -> None:
        if self.done:
            raise Cancelled
        self.progress = fraction, message


@atexit.register
def stop_all_jobs() -> None:
    """A worker that is still inside torch when Python is finalised aborts the process."""
    for job in [*_jobs]:
        job.stop()


def _without_traceback(error: Exception) -> Exception:
    """Its frames refer to the voxels. That of an unforeseen error goes to the log."""
    if not isinstance(error, InputError | Cancelled):
        logger.error("The job failed:\n%s", "".join(traceback.format_exception(error)))
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)

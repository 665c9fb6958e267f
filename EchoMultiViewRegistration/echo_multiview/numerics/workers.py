"""Using several cores: each torch operation runs on one, and independent pieces of work run side by side.

Torch's own threads split every operation, and spin until the next. Our operations are too small to gain much from
that, and on a busy machine each thread uses up its turn waiting for another. These threads sleep while they wait, and
a result does not depend on how many there are.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Generic, TypeVar

import torch

from ..core.progress import Progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Other = TypeVar("Other")

_MOST_THREADS = 8  # more would only queue for Python's lock

_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)
_changing_torchs_count = threading.Lock()


@contextmanager
def worker_threads() -> Iterator[None]:
    """For a job on the calling thread: as many as torch would use. It leaves no thread and no setting behind."""
    count = _keep_torch_to_this_thread()
    if count == 1:  # the user's choice, or this is part of a larger job
        yield
        return
    helpers = ThreadPoolExecutor(min(count, _MOST_THREADS) - 1, initializer=_keep_torch_to_this_thread)
    token = _helpers.set(helpers)
    try:
        yield
    finally:
        _helpers.reset(token)
        with _changing_torchs_count:
            torch.set_num_threads(count)
        helpers.shutdown(cancel_futures=True)


def _keep_torch_to_this_thread() -> int:
    """Returns how many threads it had."""
    with _changing_torchs_count:
        count = torch.get_num_threads()
        if count > 1:
            torch.set_num_threads(1)
            # That was for this thread, but also for any that anyone starts later. Another thread undoes the latter.
            restorer = threading.Thread(target=torch.set_num_threads, args=[count])
            restorer.start()
            restorer.join()
    return count


def side_by_side(
    work: Callable[[Item], Outcome], items: Iterable[Item], progress: Progress | None = None
) -> list[Outcome]:
    """``[work(item) for item in items]``, shared among the ``worker_threads`` if there are any.

    The calling thread takes every item that no helper has begun, so ``work`` may call this too. It alone reports
    progress. Of several errors, that of the first item is raised.
    """
    pieces = [partial(work, item) for item in items]
    offered: dict[int, Future[Outcome]] = {}
    done_here: dict[int, Outcome] = {}

    def outcomes_before(end: int) -> list[Outcome]:
        return [done_here[number] if number in done_here else offered[number].result() for number in range(end)]

    try:
        if helpers := _helpers.get():
            help_with = partial(_help, pieces, torch.is_inference_mode_enabled())
            for number in range(1, len(pieces)):
                offered[number] = helpers.submit(copy_context().run, help_with, number)
        for number, piece in enumerate(pieces):
            if progress is not None:
                progress(number / len(pieces))
            if number not in offered or offered[number].cancel():
                try:
                    done_here[number] = piece()
                except Exception:
                    outcomes_before(number)  # which raises any earlier error
                    raise
        return outcomes_before(len(pieces))
    finally:
        wait([future for future in offered.values() if not future.cancel()])
        pieces.clear()  # a cancelled offer stays in the queue until a helper is free, and would keep their voxels


def _help(pieces: Sequence[Callable[[], Outcome]], is_inference: bool, number: int) -> Outcome:
    with torch.inference_mode(is_inference):  # each thread has a mode of its own
        return pieces[number]()


def both(first: Callable[[], Outcome], second: Callable[[], Other]) -> tuple[Outcome, Other]:
    """Two different pieces of work, side by side. The first runs on the calling thread."""
    pieces: list[Callable[[], Any]] = [first, second]
    first_outcome, second_outcome = side_by_side(lambda piece: piece(), pieces)
    return first_outcome, second_outcome


class made_once(Generic[Outcome]):  # noqa: N801
    """``functools.cached_property``, which before Python 3.12 holds one lock for all instances while it works."""

    def __init__(self, make: Callable[[Any], Outcome]) -> None:
        self._make = make
        self.__doc__ = make.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Outcome:
        made: Outcome = vars(instance).setdefault(self._make.__name__, self._make(instance))
        return made

"""Keeping torch's threads from spinning while other programs need the cores.

Between two operations, OpenMP's threads spin for a millisecond or so. On a busy machine each then uses up its turn
waiting for another that is not running, and a job takes ten times as long. Fewer threads would change the last digits
of a result, and OMP_WAIT_POLICY is the whole process's and is read only once. But GNU OpenMP, which torch uses on
Linux, hardly spins while it has more threads than there are cores (see GOMP_SPINCOUNT in its manual). So while a job
is seen to lose its turn, idle teams of threads are kept beside it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

_IDLE_TEAMS = 2  # a team has a thread for each core, and with hyper-threading OpenMP counts twice as many
_WATCHED_SECONDS = 0.015
_USUAL_WAITING_SHARE = 0.15  # of the time, that a job may wait for a core
_LOOKS_IN_A_ROW = 3  # idle teams would halve the speed on a machine that is not busy
_VALUES_TO_START_A_TEAM = 2**17


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """For a job on the calling thread. It leaves no thread and no setting behind."""
    schedule = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")  # only Linux has it
    if not schedule.exists() or torch.get_num_threads() == 1:
        yield
        return
    has_ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(schedule, torch.get_num_threads(), has_ended))
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


def _watch(schedule: Path, team_size: int, has_ended: threading.Event) -> None:
    def await_looks(is_as_awaited: Callable[[bool], bool]) -> bool:
        """Until a test of whether the job has just waited for a core keeps holding. False if the job ends first."""
        looks = 0
        while looks < _LOOKS_IN_A_ROW:
            began, waited_before = time.perf_counter(), _seconds_waited(schedule)
            if has_ended.wait(_WATCHED_SECONDS):
                return False
            share = (_seconds_waited(schedule) - waited_before) / (time.perf_counter() - began)
            looks = looks + 1 if is_as_awaited(share > _USUAL_WAITING_SHARE) else 0
        return True

    own_threads = team_size + 1
    while await_looks(lambda has_waited: has_waited and _runnable_threads() > own_threads):
        with _idle_teams():
            await_looks(lambda has_waited: not has_waited)


@contextmanager
def _idle_teams() -> Iterator[None]:
    is_dismissed = threading.Event()

    def lead() -> None:
        torch.ones(_VALUES_TO_START_A_TEAM)
        is_dismissed.wait()

    leaders = [threading.Thread(target=lead) for _ in range(_IDLE_TEAMS)]
    for leader in leaders:
        leader.start()
    try:
        yield
    finally:
        is_dismissed.set()
        for leader in leaders:
            leader.join()


def _seconds_waited(schedule: Path) -> float:
    """For a core, while ready to run. Time asleep does not count, as a job also sleeps on an idle machine."""
    return int(schedule.read_text().split()[1]) / 1e9


def _runnable_threads() -> int:
    """On the whole machine, at this moment."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])

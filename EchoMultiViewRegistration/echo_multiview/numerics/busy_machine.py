"""Keeping torch's threads from spinning while other programs need the cores.

Between two operations, OpenMP's threads spin for a millisecond or so. On a busy machine each then uses up its turn
waiting for another that is not running, and a job takes ten times as long. Fewer threads would change the last digits
of a result, and OMP_WAIT_POLICY is the whole process's and is read only once. But GNU OpenMP, which torch uses on
Linux, hardly spins while it has more threads than there are cores (see GOMP_SPINCOUNT in its manual). So once a job is
seen to lose its turn, idle teams of threads are kept beside it until it ends.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_IDLE_TEAMS = 2  # a team has a thread for each core, and with hyper-threading OpenMP counts twice as many
_WATCHED_SECONDS = 0.015
_LEAST_RUNNING_SHARE = 0.75
_VALUES_TO_START_A_TEAM = 2**17


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """For a job on the calling thread. It leaves no thread and no setting behind."""
    if sys.platform != "linux" or torch.get_num_threads() == 1:
        yield
        return
    job_clock, has_ended = time.pthread_getcpuclockid(threading.get_ident()), threading.Event()
    watcher = threading.Thread(target=_watch, args=(job_clock, has_ended))
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


def _watch(job_clock: int, has_ended: threading.Event) -> None:
    while True:
        began, ran_before = time.perf_counter(), time.clock_gettime(job_clock)
        if has_ended.wait(_WATCHED_SECONDS):
            return
        if time.clock_gettime(job_clock) - ran_before < _LEAST_RUNNING_SHARE * (time.perf_counter() - began):
            break
    leaders = [threading.Thread(target=_keep_an_idle_team, args=(has_ended,)) for _ in range(_IDLE_TEAMS)]
    for leader in leaders:
        leader.start()
    for leader in leaders:
        leader.join()


def _keep_an_idle_team(has_ended: threading.Event) -> None:
    torch.ones(_VALUES_TO_START_A_TEAM)
    has_ended.wait()

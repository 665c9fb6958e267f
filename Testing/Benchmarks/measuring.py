"""Clocks, memory, tables and the clinical-size study."""

import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache, wraps

import numpy as np

from echo_multiview.simulation import simulate_study
from shared_data import DATA, error

CLINICAL_SIZE = (224, 176, 208)
# The moving window, and the haze.
FRESH_PAIRS = ("offaxis1", 0.2), ("offaxis2", 0.5), ("narrow", 0.8), ("parasternal", 0.2), ("subcostal", 0.8)
FIRST_FRESH_SEED = 8100


@cache
def clinical_pair(seed=11, size=CLINICAL_SIZE, frame_count=15):
    return simulate_study(["apical", "offaxis2"], seed=seed, size=size, frame_count=frame_count)


def small_pair():
    return simulate_study(["apical", "offaxis2"], seed=12)


def fresh_pairs(size):
    for seed, (window, haze) in enumerate(FRESH_PAIRS, FIRST_FRESH_SEED):
        yield simulate_study(["apical", window], seed=seed, size=size, frame_count=15, haze=haze)


def timed(work):
    began = time.perf_counter()
    outcome = work()
    return time.perf_counter() - began, outcome


def warm_median(work, runs=5):
    """Seconds, after one run that is not counted; and the last outcome."""
    seconds, outcomes = zip(*(timed(work) for _ in range(runs + 1)), strict=True)
    return statistics.median(seconds[1:]), outcomes[-1]


def median_and_range(figures):
    return f"{np.median(figures):.3g} ({min(figures):.3g}-{max(figures):.3g})"


@contextmanager
def busy_processes():
    """One for each core."""
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def peak_megabytes(work):
    """The most that the process grew by while it worked, polled every 2 ms."""
    import ctypes.util

    import psutil

    getattr(ctypes.CDLL(ctypes.util.find_library("c")), "malloc_trim", int)(0)  # or freed memory would hide growth
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        outcome = work()
    finally:
        done.set()
    return (max(sizes) - sizes[0]) / 1e6, outcome


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def head(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def failures_and_tre(cases, matrices):
    errors = [error(*case, matrix) for case, matrix in zip(cases, matrices, strict=True)]
    return (
        f"{sum(each.failed for each in errors)}/{len(errors)} failed, {np.median([each.tre for each in errors]):.2f} mm"
    )


def needs_shared_data(section):
    @wraps(section)
    def guarded():
        return section() if DATA.is_dir() else print("Skipped: it needs the outside test data.")

    return guarded

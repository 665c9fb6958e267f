"""Where a batch's studies run: in local processes, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import pkgutil
import signal
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from .. import __version__
from ..core.errors import InputError

MOST_WORKERS_BY_DEFAULT = 8
_CONNECTION_SECONDS = 15
_SECONDS_BETWEEN_CHECKS = 5
_PACKAGE = __name__.partition(".")[0]

Jobs = Mapping[int, Callable[[], Any]]
Outcomes = Generator[tuple[int, Any], None, None]
"""What each job returned, as it finishes; ``None`` if its worker died. Closing the generator stops the rest."""
Runner = Callable[[Jobs], Outcomes]


def on_local_cores(workers: int | None) -> Runner:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def runner(jobs: Jobs) -> Outcomes:
        left = dict(jobs)
        while left:
            count = min(workers or min(cores, MOST_WORKERS_BY_DEFAULT), len(left))
            with closing(_in_a_pool(dict(left), count, cores)) as outcomes:
                for number, outcome in outcomes:
                    del left[number]
                    yield number, outcome
            # A death takes the pool with it. Run alone, the jobs that were under way show which was the cause.
            for number in list(left)[:count]:
                alone = dict(_in_a_pool({number: left.pop(number)}, 1, cores))
                yield number, alone.get(number)

    return runner


def _in_a_pool(jobs: Jobs, count: int, cores: int) -> Outcomes:
    """Until they are done or a worker dies."""
    context = multiprocessing.get_context("spawn")
    lifeline, our_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, _start_worker, (lifeline, max(1, cores // count)))
    try:
        futures = {pool.submit(job): number for number, job in jobs.items()}
        for future in as_completed(futures):
            if not isinstance(future.exception(), BrokenProcessPool):
                yield futures[future], future.result()
    finally:
        our_end.close()  # a pool alone would let the jobs that it has queued run on
        pool.shutdown()
        lifeline.close()


def _start_worker(lifeline: Connection, threads: int) -> None:
    def end_with_the_batch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    # The line closes when the batch is interrupted or killed. A worker left behind would race the rerun for its study.
    threading.Thread(target=end_with_the_batch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, but is the batch's to handle
    import torch

    torch.set_num_threads(threads)


def on_cluster(address: str, tell: Callable[[str], object]) -> Runner:
    """Every worker must see the files under the same paths. ``tell`` hears why nothing is happening."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask; install this package with its extra 'cluster'.") from None

    def runner(jobs: Jobs) -> Outcomes:
        if not jobs:
            return
        try:
            client = distributed.Client(address, timeout=_CONNECTION_SECONDS)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at '{address}'.") from None
        with client:
            _check_workers(client)
            futures = {client.submit(pickle.loads, _sealed(job), pure=False): number for number, job in jobs.items()}
            had_workers = True
            while futures:
                try:
                    done = distributed.wait(list(futures), _SECONDS_BETWEEN_CHECKS, "FIRST_COMPLETED").done
                except distributed.TimeoutError:
                    has_workers = bool(client.nthreads())
                    if had_workers and not has_workers:
                        tell(f"The Dask scheduler at '{address}' has no worker; waiting for one.")
                    had_workers = has_workers
                    continue
                for future in done:
                    if future.status == "finished":
                        yield futures.pop(future), future.result()
                    else:
                        _check_workers(client)  # the fault may be that of one that joined late
                        yield futures.pop(future), None

    return runner


def _sealed(job: Callable[[], Any]) -> bytes:
    """Bytes that run the job when they are unpickled.

    A worker that cannot unpickle a task drops off the cluster in silence. Sealed like this, the job is opened inside a
    task that needs only Python's own library, so a missing package is an ordinary error.
    """

    class RunWhenOpened:
        def __reduce__(self) -> tuple[Callable[[], Any], tuple[()]]:
            return job, ()

    return pickle.dumps(RunWhenOpened())


def _check_workers(client: Any) -> None:
    versions = client.run(pkgutil.resolve_name, f"{_PACKAGE}:__version__", on_error="return")
    for worker, version in versions.items():
        if isinstance(version, ImportError):
            cause = "lacks this package"
        elif isinstance(version, str) and version != __version__:
            cause = f"has version {version} of this package"
        else:
            continue  # any other error is that of a worker on its way out
        raise InputError(f"The Dask worker at '{worker}' {cause}; install echo-multiview {__version__} there.")

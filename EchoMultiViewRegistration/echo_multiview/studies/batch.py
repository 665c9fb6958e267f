"""``echo-multiview batch``: a cohort without a watcher. A bad study is recorded, and a rerun does what is left."""

from __future__ import annotations

import hashlib
import json
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.output import refuse_to_overwrite, remove_drafts
from ..files.record import files_of, read_record
from ..files.tables import write_table
from .request import StudyRequest
from .table import Entry

SUMMARY_FILE = "summary.csv"
_COLUMNS = (
    "study",
    "view",
    "status",
    "reason",
    "overlap",
    "metric",
    "score_before",
    "score_after",
    "dice",
    "seconds",
    "folder",
)
_WORKER_DIED = "The process working on this study died, perhaps for want of memory; try fewer --workers."

Outcome = dict[str, Any] | str  # what result.json holds, or why there is none
Tasks = dict[int, tuple[StudyRequest, Path]]
Runner = Callable[[Tasks], Iterator[tuple[int, Outcome]]]


def run(entries: list[Entry], table: Path, folder: Path, runner: Runner, progress: Progress) -> list[dict[str, Any]]:
    """Returns the rows of the summary."""
    refuse_to_overwrite([folder / SUMMARY_FILE], [table])
    outcomes: dict[int, Outcome] = {}
    tasks: Tasks = {}
    for number, entry in enumerate(entries):
        if entry.request is None:
            outcomes[number] = entry.fault
        elif finished := _finished(entry.request, folder / entry.folder_name):
            outcomes[number] = finished
        else:
            tasks[number] = entry.request, (folder / entry.folder_name).absolute()

    def summary() -> list[dict[str, Any]]:
        rows = [row for number, entry in enumerate(entries) for row in _rows(entry, outcomes.get(number))]
        write_table(folder / SUMMARY_FILE, _COLUMNS, rows)
        return rows

    summary()  # fails at once if the folder cannot be written, and leaves no stale summary after a kill
    progress(len(outcomes) / len(entries))
    try:
        for number, outcome in runner(tasks) if tasks else ():
            outcomes[number] = outcome
            progress.part(0, 1, f"{len(outcomes)} of {len(entries)} studies")(len(outcomes) / len(entries))
    finally:
        rows = summary()
    return rows


def run_study(request: StudyRequest, folder: Path) -> Outcome:
    """What a worker does. It never raises."""
    from . import reading, register  # only workers need SimpleITK and torch

    try:
        remove_drafts(folder)
        extra = {"fingerprint": _fingerprint(request)}  # first, in case a file changes while it is read
        return register.run(request, reading.Study.read(request), folder, Progress(), extra)
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"Unexpected {type(error).__name__}: {error}"


def on_local_cores(workers: int | None) -> Runner:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def run_tasks(tasks: Tasks, count: int) -> Iterator[tuple[int, Outcome]]:
        """Until they are done or a worker dies."""
        pool = ProcessPoolExecutor(
            count, multiprocessing.get_context("spawn"), _start_worker, (max(1, cores // count),)
        )
        try:
            futures = {pool.submit(run_study, *task): number for number, task in tasks.items()}
            for future in as_completed(futures):
                if not isinstance(future.exception(), BrokenProcessPool):
                    yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def runner(tasks: Tasks) -> Iterator[tuple[int, Outcome]]:
        left = dict(tasks)
        while left:
            count = min(workers or min(cores, 8), len(left))
            for number, outcome in run_tasks(dict(left), count):
                del left[number]
                yield number, outcome
            # A death takes the pool with it. Run alone, the studies that were under way show which was the cause.
            for number in [*left][:count]:
                yield from [*run_tasks({number: left.pop(number)}, 1)] or [(number, _WORKER_DIED)]

    return runner


def on_cluster(address: str) -> Runner:
    """Every worker must have this package, and see the files under the same paths."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask; install this package with its extra 'cluster'.") from None

    def runner(tasks: Tasks) -> Iterator[tuple[int, Outcome]]:
        try:
            client = distributed.Client(address, timeout=15)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at '{address}'.") from None
        with client:
            futures = {client.submit(run_study, *task, pure=False): number for number, task in tasks.items()}
            for future in distributed.as_completed([*futures]):
                yield futures.pop(future), future.result() if future.status == "finished" else _WORKER_DIED

    return runner


def _start_worker(threads: int) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    # Left behind by a killed batch, a worker would race the rerun for its study.
    threading.Thread(target=end_with_parent, daemon=True).start()
    import torch

    torch.set_num_threads(threads)


def _fingerprint(request: StudyRequest) -> str:
    """Of the choices, and of each input's place, size and time of change."""
    files = []
    for path in request.inputs:
        # A detached header keeps its voxels in a file of the same stem.
        detached = path.suffix.lower() in (".mhd", ".nhdr")
        beside = (
            [each for each in path.parent.iterdir() if each.name.startswith(path.stem + ".")]
            if detached and path.exists()
            else [path]
        )
        files += sorted(path.iterdir() if path.is_dir() else beside)
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    return hashlib.sha256(json.dumps([__version__, asdict(request), stamps], default=str).encode()).hexdigest()


def _finished(request: StudyRequest, folder: Path) -> dict[str, Any] | None:
    record = read_record(folder)
    is_current = "fingerprint" in record and record["fingerprint"] == _fingerprint(request)
    return record if is_current and all((folder / name).exists() for name in files_of(record)) else None


def _rows(entry: Entry, outcome: Outcome | None) -> list[dict[str, Any]]:
    if not isinstance(outcome, dict):
        return [{"study": entry.name, "status": "failed" if outcome else "not run", "reason": outcome}]
    return [
        {
            "study": entry.name,
            "view": view["name"],
            "status": "reliable" if view["reliable"] else "doubtful",
            "reason": " ".join([view["reason"], *view["notes"]]),
            "overlap": view["scores"]["overlap"],
            "metric": view["scores"]["metric"],
            "score_before": view["scores"]["before"],
            "score_after": view["scores"]["after"],
            "dice": (view["scores"]["dice"] or {}).get("after"),
            "seconds": view["seconds"],
            "folder": entry.folder_name,
        }
        for view in outcome["views"]
    ]

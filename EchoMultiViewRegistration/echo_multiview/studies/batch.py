"""``echo-multiview batch``: a cohort without a watcher. A bad study is recorded, and a rerun does what is left."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.messages import without_folders
from ..files.output import remove_drafts
from ..files.output_folder import Changes, OutputFolder, by_opening
from ..files.record import StudyRecord, read_record, study_folder
from ..files.results import FORMAT_VERSION, RESULT_FILE
from ..files.tables import write_table
from .request import StudyRequest
from .table import SUMMARY_FILE, Cohort, Entry
from .workers import Runner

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
    "uncertainty_mm",
)
_RELEASED_HEADER = "study,view,status,reason,overlap,metric,score_before,score_after,dice,seconds,folder\n"
_WORKER_DIED = "The process working on this study died, perhaps for want of memory; try fewer --workers."
_DETACHED_HEADERS = (".mhd", ".nhdr")


@dataclass(frozen=True)
class Outcome:
    """Of one study. With neither a record nor a fault, it has not been run."""

    record: StudyRecord | None = None
    fault: str = ""
    changes: Changes = field(default_factory=Changes)


def run(cohort: Cohort, folder: Path, runner: Runner, progress: Progress) -> tuple[list[Outcome], Changes]:
    """Returns an outcome for each entry, and what became of an earlier summary."""
    entries = cohort.entries
    paths = [(folder / entry.folder_name).absolute() for entry in entries]
    outcomes = [Outcome(_current_record(entry, path), entry.fault) for entry, path in zip(entries, paths, strict=True)]
    jobs = {
        number: partial(run_study, entry.request, paths[number])
        for number, entry in enumerate(entries)
        if entry.request and not outcomes[number].record
    }
    # This fails at once if the folder cannot be written, and leaves no stale summary after a kill.
    changes = _write_summary(cohort, outcomes, folder)
    for number, entry in enumerate(entries):
        if entry.fault:
            outcomes[number] = _failure(entry, paths[number], entry.fault)

    left = set(jobs)
    progress(1 - len(left) / len(entries))
    try:
        with closing(runner(jobs)) as finishing:
            for number, outcome in finishing:
                outcome = outcome or Outcome(fault=_WORKER_DIED)
                outcomes[number] = _failure(entries[number], paths[number], outcome.fault) if outcome.fault else outcome
                left.remove(number)
                done = len(entries) - len(left)
                progress.part(0, 1, f"{done} of {len(entries)} studies")(done / len(entries))
    finally:
        for number in left:  # it may have finished just as the batch was interrupted
            outcomes[number] = Outcome(_current_record(entries[number], paths[number]))
        _write_summary(cohort, outcomes, folder)
    return outcomes, changes


def run_study(request: StudyRequest, folder: Path) -> Outcome:
    """What a worker does. It never raises."""
    try:
        from . import reading, register  # only workers need SimpleITK and torch

        remove_drafts(folder)
        fingerprint = _fingerprint(request)  # first, in case a file changes while it is read
        finished = register.run(request, reading.Study.read(request), folder, Progress(), fingerprint)
    except InputError as error:
        return Outcome(fault=str(error))
    except Exception as error:
        return Outcome(fault=f"Unexpected {type(error).__name__}: {error}")
    light = [replace(result, deformations={}) for result in finished.record.results]  # a cohort's would fill the memory
    return Outcome(replace(finished.record, results=light), changes=finished.changes)


def _failure(entry: Entry, folder: Path, fault: str) -> Outcome:
    """An earlier result must not pass for this run's. The fault may be a passing one, so it is moved, not removed."""
    if record := _record_of_this_request(entry, folder):  # the worker got as far as the transforms
        return Outcome(replace(record, faults=[without_folders(fault)]))
    try:
        subfolder = study_folder(folder, entry.files).set_aside()
    except InputError as error:
        return Outcome(fault=f"{fault} Any result in its folder is an earlier run's. {error}")
    if subfolder:
        fault += f" An earlier run's outputs were moved to '{entry.folder_name}/{subfolder}'."
    return Outcome(fault=fault)


def _current_record(entry: Entry, folder: Path) -> StudyRecord | None:
    """The record in that folder, if the study need not be run again."""
    record = _record_of_this_request(entry, folder)
    return record if record and not record.faults else None


def _record_of_this_request(entry: Entry, folder: Path) -> StudyRecord | None:
    record = read_record(folder)
    if entry.request is None or record is None or record.format_version != FORMAT_VERSION:
        return None
    try:
        is_current = record.fingerprint == _fingerprint(entry.request)
    except OSError:  # the worker will say what is wrong with the input
        return None
    return record if is_current and all((folder / name).exists() for name in record.files) else None


def _fingerprint(request: StudyRequest) -> str:
    """Of the choices, and of each input's place, size and time of change."""
    stamps = []
    for path in request.inputs:
        for file in _files_behind(path):
            status = file.stat()
            stamps.append((str(file), status.st_size, status.st_mtime_ns))
    return hashlib.sha256(json.dumps([__version__, asdict(request), stamps], default=str).encode()).hexdigest()


def _files_behind(path: Path) -> list[Path]:
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it never raises
        return []
    if path.is_dir():
        files = list(path.iterdir())
    elif path.suffix.lower() in _DETACHED_HEADERS:  # the voxels are in a file of the same stem
        files = [each for each in path.parent.iterdir() if each.name.startswith(path.stem + ".")]
    else:
        files = [path]
    return sorted(file for file in files if file.exists())


def _write_summary(cohort: Cohort, outcomes: list[Outcome], path: Path) -> Changes:
    rows = [
        row
        for entry, outcome in zip(cohort.entries, outcomes, strict=True)
        for row in _rows(entry, outcome, path / entry.folder_name)
    ]
    folder = OutputFolder(path, SUMMARY_FILE, [cohort.path], by_opening({SUMMARY_FILE: _RELEASED_HEADER}))
    with folder.replacing() as drafts:
        write_table(drafts.add(SUMMARY_FILE), _COLUMNS, rows)
    return folder.changes


def _rows(entry: Entry, outcome: Outcome, folder: Path) -> Iterator[dict[str, Any]]:
    record = outcome.record
    if outcome.fault:
        yield {"study": entry.name, "status": "failed", "reason": without_folders(outcome.fault)}
    elif record is None:
        reason = "What its folder holds is not the finished result." if (folder / RESULT_FILE).exists() else ""
        yield {"study": entry.name, "status": "not run", "reason": reason}
    else:
        fusion_notes = record.fusion.notes if record.fusion else ()
        for result in record.results:
            yield {
                "study": entry.name,
                "view": result.name,
                "status": "reliable" if result.reliable else "doubtful",
                "reason": without_folders(" ".join([result.reason, *result.notes, *fusion_notes, *record.faults])),
                "overlap": result.overlap,
                "metric": result.metric,
                "score_before": result.score_before,
                "score_after": result.score_after,
                "dice": result.dice.after if result.dice else None,
                "seconds": result.seconds,
                "folder": entry.folder_name,
                "uncertainty_mm": result.uncertainty_mm,
            }

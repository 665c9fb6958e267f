"""``echo-multiview batch``: a cohort without a watcher. A bad study is recorded, and a rerun does what is left."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from .. import __version__
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.messages import without_folders
from ..files.output import remove_drafts
from ..files.output_folder import Changes
from ..files.record import Fingerprints, StudyRecord, read_record, study_folder
from ..files.results import FORMAT_VERSION, RESULT_FILE
from .request import StudyRequest
from .summary import Outcome, write_summary
from .table import Cohort, Entry
from .workers import Runner

_REGISTRATION_CHOICES = ("views", "settings", "planar")
_WORKER_DIED = "The process working on this study died, perhaps for want of memory; try fewer --workers."
_DETACHED_HEADERS = (".mhd", ".nhdr")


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
    first_summary = write_summary(cohort, outcomes, folder)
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
        last_summary = write_summary(cohort, outcomes, folder)
    return outcomes, last_summary.changes_since(first_summary)


def run_study(request: StudyRequest, folder: Path) -> Outcome:
    """What a worker does. It never raises."""
    try:
        from . import reading, register, stored  # only workers need SimpleITK and torch

        remove_drafts(folder)
        fingerprints = _fingerprints(request)  # first, in case a file changes while it is read
        study = reading.Study.read(request)
        if _is_registered(read_record(folder), fingerprints, folder):
            finished = stored.fuse(request, study, folder / RESULT_FILE, folder, Progress(), fingerprints)
        else:
            finished = register.run(request, study, folder, Progress(), fingerprints)
    except InputError as error:
        return Outcome(fault=str(error))
    except Exception as error:
        return Outcome(fault=f"Unexpected {type(error).__name__}: {error}")
    light = [replace(result, deformations={}) for result in finished.record.results]  # a cohort's would fill the memory
    return Outcome(replace(finished.record, results=light), changes=finished.changes)


def _failure(entry: Entry, folder: Path, fault: str) -> Outcome:
    """An earlier result must not pass for this run's. The fault may be a passing one, so it is moved, not removed."""
    if record := _registered_record(entry, folder):  # the worker got as far as the transforms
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
    record = _registered_record(entry, folder)
    if record is None or entry.request is None or record.faults:
        return None
    is_current = record.fingerprints.outputs == _outputs_fingerprint(entry.request)
    return record if is_current and all((folder / name).exists() for name in record.files) else None


def _registered_record(entry: Entry, folder: Path) -> StudyRecord | None:
    """The record in that folder, if its poses are those of these inputs and settings."""
    record = read_record(folder)
    try:
        return record if entry.request and _is_registered(record, _fingerprints(entry.request), folder) else None
    except OSError:  # the worker will say what is wrong with the input
        return None


def _is_registered(record: StudyRecord | None, fingerprints: Fingerprints, folder: Path) -> bool:
    if record is None or record.format_version != FORMAT_VERSION:
        return False
    transforms = [name for name in record.files if name.endswith(".tfm")]
    is_current = record.fingerprints.registration == fingerprints.registration
    return is_current and all((folder / name).exists() for name in transforms)


def _fingerprints(request: StudyRequest) -> Fingerprints:
    """The registration's is of its choices, and of each input's place, size and time of change."""
    stamps = []
    for path in request.inputs:
        for file in _files_behind(path):
            status = file.stat()
            stamps.append((str(file), status.st_size, status.st_mtime_ns))
    choices = [asdict(request)[name] for name in _REGISTRATION_CHOICES]
    return Fingerprints(_hash([__version__, choices, stamps]), _outputs_fingerprint(request))


def _outputs_fingerprint(request: StudyRequest) -> str:
    return _hash({name: value for name, value in asdict(request).items() if name not in _REGISTRATION_CHOICES})


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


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

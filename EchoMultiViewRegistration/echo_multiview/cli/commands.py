"""What each command does. Nothing heavy is imported until the arguments have been checked."""

from __future__ import annotations

import argparse
import importlib.util
import io
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..studies.request import ApplyRequest, StudyRequest, ViewFiles
from .arguments import build_parser
from .progress_bar import progress_bar
from .requests import request_from, settings_from, template_from

if TYPE_CHECKING:
    from ..evaluation.cases import Cases
    from ..files.record import StudyRecord

ALL_RELIABLE, BAD_INPUT, SOME_DOUBTFUL, INTERRUPTED = 0, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return execute(build_parser().parse_args(argv))


def execute(arguments: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end the run
    commands = {
        "register": _register,
        "fuse": _fuse,
        "apply": _apply,
        "sample": _sample,
        "batch": _batch,
        "evaluate": _research,
        "experiments": _research,
    }
    try:
        return commands[arguments.command](arguments)
    except InputError as error:
        print(f"echo-multiview: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return interrupted()


def interrupted() -> int:
    print("echo-multiview: Interrupted.", file=sys.stderr)
    return INTERRUPTED


def _register(arguments: argparse.Namespace) -> int:
    return _run_study(request_from(arguments), arguments.output)


def _fuse(arguments: argparse.Namespace) -> int:
    from ..files.results import read_results
    from ..studies.reading import Study

    request = request_from(arguments)
    source = _result_file(arguments)
    read_results(source)  # a bad one is refused before the clips are read
    study = Study.read(request)
    from ..studies import stored
    from .printing import print_study

    folder = arguments.output or source.parent
    with progress_bar() as progress:
        finished = stored.fuse(request, study, source, folder, progress)
    print_study(finished.record, finished.changes, folder)
    return _exit_status([finished.record])


def _apply(arguments: argparse.Namespace) -> int:
    from ..studies import applying

    source = _result_file(arguments)
    options = {field.name: getattr(arguments, field.name) for field in fields(ApplyRequest)}
    request = replace(ApplyRequest(**options), result=source, data=tuple(arguments.data))
    applied = applying.run(request, arguments.output or source.parent)
    print(*applied.sentences, sep="\n")
    return SOME_DOUBTFUL if applied.has_open_doubt else ALL_RELIABLE


def _result_file(arguments: argparse.Namespace) -> Path:
    from ..files.results import RESULT_FILE

    return arguments.result / RESULT_FILE if arguments.result.is_dir() else arguments.result


def _sample(arguments: argparse.Namespace) -> int:
    from ..studies.sample import write_sample

    clips, changes = write_sample(arguments.output / "study", arguments.seed)
    print(f"Simulated {len(clips)} views in {clips[0].parent}", *changes.sentences(), sep="\n")
    return _run_study(StudyRequest(tuple(map(ViewFiles, clips)), fuse="weighted"), arguments.output)


def _run_study(request: StudyRequest, folder: Path) -> int:
    from ..studies.reading import Study

    study = Study.read(request)  # a bad file is refused without waiting for torch
    from ..studies.register import run
    from .printing import print_study

    with progress_bar() as progress:
        finished = run(request, study, folder, progress)
    print_study(finished.record, finished.changes, folder)
    return _exit_status([finished.record])


def _batch(arguments: argparse.Namespace) -> int:
    from ..studies import batch, workers
    from ..studies.table import read_studies
    from .printing import print_cohort, print_unused

    cohort = read_studies(arguments.table, template_from(arguments), arguments.encoding)
    print_unused(cohort.unused_columns + cohort.scoring_columns)
    if arguments.scheduler:
        runner = workers.on_cluster(arguments.scheduler, partial(print, file=sys.stderr))
    else:
        runner = workers.on_local_cores(arguments.workers)
    with progress_bar(always=True) as progress:
        outcomes, changes = batch.run(cohort, arguments.output, runner, progress)
    print_cohort(cohort, outcomes, changes, arguments.output)
    return _exit_status([outcome.record for outcome in outcomes])


def _exit_status(records: Sequence[StudyRecord | None]) -> int:
    """A study that failed has no record."""
    whole = [record for record in records if record and not record.faults]
    if len(whole) < len(records):
        return BAD_INPUT
    return SOME_DOUBTFUL if any(record.has_open_doubt for record in whole) else ALL_RELIABLE


def _research(arguments: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("matplotlib", "scikit_posthocs"))):
        raise InputError("Reports need matplotlib and scikit-posthocs; install this package with its extra 'report'.")
    from ..evaluation.experiments import evaluate, run_experiments
    from ..evaluation.report import FILES, REPORT_FILE, report_folder
    from ..files.output import scratch_in
    from ..review.pictures import small_overlay

    cases = _cases(arguments)
    settings = settings_from(arguments)
    # A file in the way, or a folder that cannot be written, is refused now and not after hours of work.
    folder = report_folder(arguments.output, cases)
    folder.check(FILES)
    with scratch_in(folder.path), progress_bar(always=True) as progress:
        if arguments.command == "evaluate":
            faults = evaluate(cases, arguments.methods, arguments.start, settings, folder, progress, small_overlay)
        else:
            faults = run_experiments(cases, arguments.only, arguments.runs, settings, folder, progress, small_overlay)
    print(*faults, *folder.changes.sentences(), f"See {folder.path / REPORT_FILE}", sep="\n")
    return BAD_INPUT if faults else ALL_RELIABLE


def _cases(arguments: argparse.Namespace) -> Cases:
    if arguments.table is None:
        from ..evaluation.cases import simulated_cases

        return simulated_cases(arguments.simulate)
    from ..studies.cases import table_cases
    from ..studies.table import read_studies
    from .printing import print_unused

    cohort = read_studies(arguments.table, template_from(arguments), arguments.encoding)
    print_unused(cohort.unused_columns)
    return table_cases(cohort)

"""The ``echo-multiview`` command. Nothing heavy is imported until the arguments have been checked."""

from __future__ import annotations

import argparse
import importlib.util
import io
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.progress import Progress
from ..files.output import refuse_to_overwrite, whole_folder
from ..studies.request import StudyRequest, ViewFiles
from .arguments import build_parser, request_from, settings_from, template_from

if TYPE_CHECKING:
    from ..evaluation.cases import Cases

ALL_RELIABLE, BAD_INPUT, SOME_DOUBTFUL, INTERRUPTED = 0, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end the run
    arguments = build_parser().parse_args(argv)
    commands = {
        "register": _register,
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
        return INTERRUPTED


def _register(arguments: argparse.Namespace) -> int:
    return _run_study(request_from(arguments), arguments.output)


def _sample(arguments: argparse.Namespace) -> int:
    from ..studies.sample import write_sample

    clips = write_sample(arguments.output / "study", arguments.seed)
    print(f"Simulated {len(clips)} views in {clips[0].parent}")
    return _run_study(StudyRequest(tuple(map(ViewFiles, clips)), fuse="weighted"), arguments.output)


def _run_study(request: StudyRequest, folder: Path) -> int:
    from ..studies.reading import Study

    study = Study.read(request)
    from ..studies.register import run

    with _progress_bar() as progress:
        record = run(request, study, folder, progress)
    for view in record["views"]:
        print(f"{view['name']}: {'reliable' if view['reliable'] else 'DOUBTFUL'}.", view["reason"], *view["notes"])
        print(
            f"  {view['scores']['overlap']:.0%} overlap, {view['seconds']:.2f} s on {view['device']}; "
            f"see {folder / view['files'][1]}"
        )
    if fusion := record.get("fusion"):
        left_out = [f"Left out as doubtful: {', '.join(fusion['left_out'])}."] * bool(fusion["left_out"])
        print(f"Fused: {fusion['field_of_view_gain']:.2f} times the field of view.", *left_out, *fusion["notes"])
        print(f"  see {folder / fusion['files'][1]}")
    return ALL_RELIABLE if all(view["reliable"] for view in record["views"]) else SOME_DOUBTFUL


def _batch(arguments: argparse.Namespace) -> int:
    from ..studies import batch
    from ..studies.table import read_studies

    entries = read_studies(arguments.table, template_from(arguments), arguments.encoding)
    runner = batch.on_cluster(arguments.scheduler) if arguments.scheduler else batch.on_local_cores(arguments.workers)
    with _progress_bar(always=True) as progress:
        rows = batch.run(entries, arguments.table, arguments.output, runner, progress)
    for row in rows:
        if row["status"] != "reliable":
            print(f"{row['study']}: {row['status']}. {row['reason']}")
    counts = Counter(row["status"] for row in rows)
    print(
        ", ".join(f"{count} {status}" for status, count in counts.items())
        + f"; see {arguments.output / batch.SUMMARY_FILE}"
    )
    return BAD_INPUT if counts["failed"] else SOME_DOUBTFUL if counts["doubtful"] else ALL_RELIABLE


def _research(arguments: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("matplotlib", "scikit_posthocs"))):
        raise InputError("Reports need matplotlib and scikit-posthocs; install this package with its extra 'report'.")
    from ..evaluation.experiments import evaluate, run_experiments
    from ..evaluation.report import FILES, REPORT_FILE
    from ..review.pictures import small_overlay

    cases, settings, folder = _cases(arguments), settings_from(arguments), arguments.output
    refuse_to_overwrite([folder / name for name in FILES], cases.inputs)  # now, not after hours of work
    with whole_folder(folder), _progress_bar(always=True) as progress:  # an unwritable folder is refused first
        if arguments.command == "evaluate":
            faults = evaluate(cases, arguments.methods, arguments.start, settings, folder, progress, small_overlay)
        else:
            faults = run_experiments(cases, arguments.only, arguments.runs, settings, folder, progress, small_overlay)
    print(*faults, f"See {folder / REPORT_FILE}", sep="\n")
    return BAD_INPUT if faults else ALL_RELIABLE


def _cases(arguments: argparse.Namespace) -> Cases:
    from ..evaluation.cases import simulated_cases
    from ..studies.cases import table_cases
    from ..studies.table import read_studies

    if arguments.table is None:
        return simulated_cases(arguments.simulate)
    return table_cases(arguments.table, read_studies(arguments.table, template_from(arguments), arguments.encoding))


@contextmanager
def _progress_bar(always: bool = False) -> Iterator[Progress]:
    """On a terminal; and for long jobs ``always``, so that a log shows how far they are."""
    from tqdm import tqdm

    on_terminal = sys.stderr.isatty()
    layout = "{percentage:3.0f}% {bar:24} {elapsed}<{remaining} {desc}"
    with tqdm(
        total=1.0,
        bar_format=layout,
        leave=always,
        disable=not (always or on_terminal),
        mininterval=0.1 if on_terminal else 10,
        miniters=0,
    ) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_description_str(message, refresh=False)
            bar.update(fraction - bar.n)

        yield Progress(show)

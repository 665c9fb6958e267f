"""The command line's grammar."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.errors import InputError
from ..core.settings import FUSION_MODES, OPTIONS, Settings
from ..studies.request import StudyRequest, ViewFiles, start_choice

EXPERIMENT_NAMES = ("landscape", "same-view", "multi-view", "gamma", "masks", "nonrigid", "devices")
_EXIT_STATUS = "Exit status: 0 all reliable, 3 some doubtful, 2 bad input."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "echo-multiview", description="Align and fuse 3D+t echo views. For research, not for diagnosis."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        sub.add_argument("-o", "--output", type=_path, required=True, metavar="DIR", help="The folder for the results.")
        return sub

    register = command("register", "Align one or more moving views to a fixed one.", _EXIT_STATUS)
    register.add_argument("fixed", type=_path, metavar="FIXED")
    register.add_argument("moving", type=_path, metavar="MOVING", nargs="+")
    _add_per_view(register)
    _add_outputs(register)

    sample = command("sample", "Simulate a study of three views, then align and fuse it.")
    sample.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="Chooses the heart.")

    batch = command(
        "batch", "Register every study in a table; a rerun does only what is missing or changed.", _EXIT_STATUS
    )
    batch.add_argument("table", type=_path, metavar="TABLE", help="CSV with the columns study, fixed and moving.")
    batch.add_argument(
        "--workers", type=_at_least(1), metavar="N", help="Local processes. Default: one a core, at most 8."
    )
    batch.add_argument("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address instead.")
    _add_outputs(batch)

    evaluate = command("evaluate", "Compare methods on a list of pairs, and write a CSV and an HTML report.")
    evaluate.add_argument(
        "--methods",
        nargs="+",
        default=["none", "auto", "pca", "particle-filter"],
        metavar="M",
        help="Methods, each optionally with settings, as in pca:form=printed,start=current. Default: %(default)s.",
    )
    experiments = command("experiments", "Run the two papers' experiments, and write a CSV and an HTML report.")
    experiments.add_argument(
        "--only", nargs="+", choices=EXPERIMENT_NAMES, default=EXPERIMENT_NAMES, metavar="NAME", help="Of %(choices)s."
    )
    experiments.add_argument(
        "--runs", type=_at_least(1), default=170, metavar="N", help="Of the same-view experiment. Default: 170."
    )
    for sub in (evaluate, experiments):
        source = sub.add_mutually_exclusive_group()
        source.add_argument(
            "table", type=_path, metavar="TABLE", nargs="?", help="CSV with the columns fixed and moving."
        )
        source.add_argument(
            "--simulate",
            type=_at_least(1),
            default=3,
            metavar="N",
            help="Without a table, the number of simulated subjects, of three pairs each. Default: 3.",
        )

    for sub in (batch, evaluate, experiments):
        sub.add_argument(
            "--encoding", default="utf-8-sig", help="Of the table, such as cp1252 or utf-16. Default: UTF-8."
        )
        sub.add_argument("--spacing", type=_numbers, metavar="X[,Y,Z]", help="Millimetres, for rows that give none.")
    for sub in (batch, evaluate):
        sub.add_argument("--start", choices=("search", "current"), default="search", help="For rows that give none.")
    for sub in (register, batch, evaluate, experiments):
        sub.add_argument("--mask-label", metavar="L", help="The ventricle's label value or segment name in the masks.")
        sub.add_argument("--planar", action="store_true", help="The clips are 2D+t: find two shifts and one angle.")
        _add_settings(sub)
    return parser


def _add_per_view(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "views", "Give those marked * once for all moving views, or once for each, in order."
    )
    add: Any = group.add_argument
    add(
        "--start",
        type=start_choice,
        action="append",
        metavar="S",
        help="* search (default), current (where the headers put the views), or a rigid .tfm, .txt or .h5 file.",
    )
    add("--fixed-mask", type=_path, metavar="F", help="The fixed view's left ventricle.")
    add("--moving-mask", type=_path, action="append", metavar="F", help="Once for each moving view; - for none.")
    add(
        "--fixed-mask-frame", type=int, default=0, metavar="N", help="The frame that a 3D mask is drawn on. Default: 0."
    )
    add("--moving-mask-frame", type=int, action="append", metavar="N", help="*")
    add(
        "--fixed-timing",
        type=_timing,
        metavar="BEAT[,ED]",
        help="Frames to a beat and the frame of end-diastole, in place of those found from the images.",
    )
    add("--moving-timing", type=_timing, action="append", metavar="BEAT[,ED]", help="*")
    add(
        "--spacing",
        type=_numbers,
        action="append",
        metavar="X[,Y,Z]",
        help="Millimetres, in place of the headers'. Once for all views, or once for each, the fixed one first.",
    )


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("further outputs")
    group.add_argument(
        "--fuse",
        nargs="?",
        const=FUSION_MODES[0],
        choices=FUSION_MODES,
        metavar="MODE",
        help="Write fused.seq.nrrd. MODE is one of %(choices)s. Default: %(const)s.",
    )
    group.add_argument("--resample", action="store_true", help="Write each moving clip on the fixed view's grid.")
    group.add_argument("--include-doubtful", action="store_true", help="Fuse and resample doubtful views too.")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    group, defaults = parser.add_argument_group("settings"), Settings()
    for name, option in OPTIONS.items():
        default = getattr(defaults, name)
        parts = [option.help, f"One of {', '.join(option.choices)}." * bool(option.choices)]
        parts += [
            f"For {' and '.join(option.used_by)}." * bool(option.used_by),
            f"Default: {default}." * (default is not None),
        ]
        kind: dict[str, Any] = {"type": option.kind, "choices": option.choices or None}
        kind["metavar"] = option.unit.upper() or ("NAME" if option.choices else "N")
        if option.kind is bool:
            kind = {"action": argparse.BooleanOptionalAction}
        group.add_argument(
            "--" + name.replace("_", "-"), default=argparse.SUPPRESS, help=" ".join(filter(None, parts)), **kind
        )


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name, value in vars(arguments).items() if name in OPTIONS})


def request_from(arguments: argparse.Namespace) -> StudyRequest:
    """For ``register``."""
    count = len(arguments.moving)

    def for_each(name: str, default: Any, views: int = count, shared: bool = True) -> list[Any]:
        given = getattr(arguments, name)
        if given and len(given) != views and not (shared and len(given) == 1):
            raise InputError(
                f"--{name.replace('_', '-')} is given {len(given)} times for {views} views; give it once for each."
            )
        return (given or [default]) * (views // len(given or [default]))

    columns = (
        [arguments.fixed, *arguments.moving],
        [
            None if str(path) == "-" else path
            for path in (arguments.fixed_mask, *for_each("moving_mask", None, shared=False))
        ],
        [arguments.mask_label] * (count + 1),
        [arguments.fixed_mask_frame, *for_each("moving_mask_frame", 0)],
        for_each("spacing", None, count + 1),
        [arguments.fixed_timing, *for_each("moving_timing", None)],
        ["search", *for_each("start", "search")],
    )
    return _request(arguments, tuple(ViewFiles(*view) for view in zip(*columns, strict=True)))


def template_from(arguments: argparse.Namespace) -> StudyRequest:
    """For the commands that take their views from a table."""
    start = getattr(arguments, "start", "search")
    return _request(
        arguments, (ViewFiles(Path(), mask_label=arguments.mask_label, spacing=arguments.spacing, start=start),)
    )


def _request(arguments: argparse.Namespace, views: tuple[ViewFiles, ...]) -> StudyRequest:
    outputs = {
        name: value for name, value in vars(arguments).items() if name in ("fuse", "resample", "include_doubtful")
    }
    return StudyRequest(views, settings_from(arguments), arguments.planar, **outputs)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not numbers parted by commas") from None


def _timing(text: str) -> tuple[float, ...]:
    if len(numbers := _numbers(text)) > 2:
        raise argparse.ArgumentTypeError(f"'{text}' has more than two numbers")
    return numbers


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return whole_number

"""The command line's grammar."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.kinds import KINDS
from ..core.settings import FUSION_MODES, OPTIONS, Option, Settings
from ..studies.request import CLIP_FORMATS, TIMING_FORM, start_choice

EXPERIMENT_NAMES = ("landscape", "same-view", "multi-view", "gamma", "masks", "nonrigid", "devices")
_FOR_REGISTERING = (
    "start",
    "fixed_timing",
    "moving_timing",
    "fixed_kind",
    "moving_kind",
    "fixed_landmarks",
    "moving_landmarks",
)
_EXIT_STATUS = "Exit status: 0 all reliable, 3 some doubtful, 2 bad input or an output that could not be made."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "echo-multiview", description="Align and fuse 3D+t echo views. For research, not for diagnosis."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "", from_result: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        folder = "The folder for the outputs. Default: the result's." if from_result else "The folder for the results."
        sub.add_argument("-o", "--output", type=_path, required=not from_result, metavar="DIR", help=folder)
        if from_result:
            sub.add_argument("result", type=_path, metavar="RESULT", help="A result.json, or its folder.")
        return sub

    register = command("register", "Align one or more moving views to a fixed one.", _EXIT_STATUS)
    register.add_argument("fixed", type=_path, metavar="FIXED")
    register.add_argument("moving", type=_path, metavar="MOVING", nargs="+")
    _add_per_view(register)
    _add_outputs(register)

    fuse = command("fuse", "Fuse the views of a stored result, without registering again.", _EXIT_STATUS, True)
    _add_fusing(fuse)
    apply = command("apply", "Carry a view's points, labels or other channels onto the fixed or fused clip.", "", True)
    _add_applying(apply)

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
    for sub in (register, fuse, batch, evaluate, experiments):
        sub.add_argument("--mask-label", metavar="L", help="The ventricle's label value or segment name in the masks.")
    for sub in (register, batch, evaluate, experiments):
        sub.add_argument("--planar", action="store_true", help="The clips are 2D+t: find two shifts and one angle.")
        _add_settings(sub)
    for sub in (fuse, apply):
        sub.add_argument("--planar", action="store_true", help="The clips are 2D+t.")
    return parser


def _add_fusing(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument
    add("fixed", type=_path, metavar="FIXED")
    add("moving", type=_path, metavar="MOVING", nargs="+", help="The clips that were registered, in any order.")
    add("--accept", action="append", default=[], metavar="VIEW", help="Use this view although it is doubtful.")
    add("--reject", action="append", default=[], metavar="VIEW", help="Leave this view out.")
    add("--mode", dest="fuse", choices=FUSION_MODES, default=FUSION_MODES[0], help="Default: %(default)s.")
    add("--device", choices=OPTIONS["device"].choices, default=argparse.SUPPRESS, help=OPTIONS["device"].help)
    _add_per_view(parser, registers=False)
    _add_clip_options(parser)


def _add_applying(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument
    add("data", type=_path, metavar="FILE", nargs="+", help="Markups, label maps, segmentations or other images.")
    add("--view", metavar="VIEW", help="That the files lie on: its name or its clip. Needed if there are several.")
    add("--onto", type=_path, metavar="CLIP", help="The fixed or the fused clip. Default: the fixed view's grid.")
    add("--frame", type=_at_least(0), metavar="N", help="The view's frame that markups and 3D images are drawn on.")
    add("--interpolation", choices=("linear", "nearest"), help="Default: nearest for label maps, else linear.")
    add("--spacing", type=_numbers, metavar="X[,Y,Z]", help="Millimetres, as given to register.")
    _add_format(parser, "Of the images")


def _add_per_view(parser: argparse.ArgumentParser, registers: bool = True) -> None:
    group = parser.add_argument_group(
        "views", "Give those marked * once for all moving views, or once for each, in order."
    )
    add: Any = group.add_argument
    add("--fixed-mask", type=_path, metavar="F", help="The fixed view's left ventricle.")
    add("--moving-mask", type=_path, action="append", metavar="F", help="Once for each moving view; - for none.")
    add(
        "--fixed-mask-frame", type=int, default=0, metavar="N", help="The frame that a 3D mask is drawn on. Default: 0."
    )
    add("--moving-mask-frame", type=int, action="append", metavar="N", help="*")
    add(
        "--spacing",
        type=_numbers,
        action="append",
        metavar="X[,Y,Z]",
        help="Millimetres, in place of the headers'. Once for all views, or once for each, the fixed one first.",
    )
    if not registers:
        parser.set_defaults(**dict.fromkeys(_FOR_REGISTERING))
        return
    add(
        "--start",
        type=start_choice,
        action="append",
        metavar="S",
        help="* search (default), current (where the headers put the views), or a rigid .tfm, .txt or .h5 file.",
    )
    add(
        "--fixed-timing",
        type=_timing,
        metavar=TIMING_FORM,
        help="Frames to a beat, then the frames of end-diastole and end-systole, in place of those found.",
    )
    add("--moving-timing", type=_timing, action="append", metavar=TIMING_FORM, help="*")
    kind: dict[str, Any] = {"type": str.lower, "choices": KINDS, "metavar": "KIND"}
    add("--fixed-kind", **kind, help="One of %(choices)s, in place of the kind found from the images.")
    add("--moving-kind", **kind, action="append", help="*")
    markups: dict[str, Any] = {"type": _path, "action": "append", "metavar": "F"}
    add("--fixed-landmarks", **markups, help="* Three or more points, as Slicer markups, from which to start.")
    add("--moving-landmarks", **markups, help="The same points; once for each moving view, - for none.")


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("further outputs")
    group.add_argument(
        "--fuse",
        nargs="?",
        const=FUSION_MODES[0],
        choices=FUSION_MODES,
        metavar="MODE",
        help="Write the fused clip. MODE is one of %(choices)s. Default: %(const)s.",
    )
    _add_clip_options(group)


def _add_clip_options(group: Any) -> None:
    group.add_argument("--no-bend", action="store_true", help="Fuse without bending each view onto the fixed one.")
    group.add_argument(
        "--beat-frames", type=int, metavar="N", help="Fuse into one beat of N frames. Default: the fixed view's frames."
    )
    group.add_argument(
        "--fused-voxel-size",
        type=float,
        metavar="MM",
        help="Fuse into cubes this wide. Default: the fixed view's voxels.",
    )
    group.add_argument("--resample", action="store_true", help="Write each moving clip on the fixed view's grid.")
    group.add_argument("--include-doubtful", action="store_true", help="Fuse and resample doubtful views too.")
    _add_format(group, "Of the fused and resampled clips")


def _add_format(group: Any, subject: str) -> None:
    group.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        choices=CLIP_FORMATS,
        default=CLIP_FORMATS[0],
        metavar="EXT",
        help=f"{subject}; one of %(choices)s. Default: %(default)s.",
    )


def _add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    defaults = Settings()
    for name, option in OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        common: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _setting_help(option, getattr(defaults, name))}
        if option.kind is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, **common)
        elif option.choices:
            group.add_argument(flag, choices=option.choices, metavar="NAME", **common)
        else:
            group.add_argument(flag, type=option.kind, metavar=option.unit.upper() or "N", **common)


def _setting_help(option: Option, default: Any) -> str:
    sentences = [option.help]
    if option.choices:
        sentences.append(f"One of {', '.join(option.choices)}.")
    if option.used_by:
        sentences.append(f"For {' and '.join(option.used_by)}.")
    if default is not None:
        sentences.append(f"Default: {default}.")
    return " ".join(sentences)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not numbers parted by commas") from None


def _timing(text: str) -> tuple[float, ...]:
    if len(numbers := _numbers(text)) > len(TIMING_FORM.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' has more numbers than {TIMING_FORM}")
    return numbers


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return whole_number

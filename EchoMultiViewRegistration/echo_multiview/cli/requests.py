"""From parsed arguments to what is asked of a study."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.settings import OPTIONS, Settings
from ..studies.request import FusionOptions, StudyRequest, ViewFiles

_OUTPUT_OPTIONS = ("fuse", "resample", "include_doubtful", "format")
_DECISIONS = ("accept", "reject")
_NO_FILE = Path("-")


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name, value in vars(arguments).items() if name in OPTIONS})


def request_from(arguments: argparse.Namespace) -> StudyRequest:
    """For ``register`` and ``fuse``."""
    count = len(arguments.moving)
    clips = [arguments.fixed, *arguments.moving]
    masks = [arguments.fixed_mask, *_for_each(arguments, "moving_mask", count, can_share=False)]
    mask_frames = [arguments.fixed_mask_frame, *_for_each(arguments, "moving_mask_frame", count, default=0)]
    spacings = _for_each(arguments, "spacing", count + 1)
    timings = [arguments.fixed_timing, *_for_each(arguments, "moving_timing", count)]
    starts = ["search", *_for_each(arguments, "start", count, default="search")]
    kinds = [arguments.fixed_kind, *_for_each(arguments, "moving_kind", count)]
    landmarks = [(), *_landmarks(arguments, count)]
    views = [
        ViewFiles(
            clip=clip,
            mask=None if masks[number] == _NO_FILE else masks[number],
            mask_label=arguments.mask_label,
            mask_frame=mask_frames[number],
            spacing=spacings[number],
            timing=timings[number],
            start=starts[number],
            kind=kinds[number],
            landmarks=landmarks[number],
        )
        for number, clip in enumerate(clips)
    ]
    return _request(arguments, views)


def _landmarks(arguments: argparse.Namespace, count: int) -> list[tuple[Path, ...]]:
    if bool(arguments.fixed_landmarks) != bool(arguments.moving_landmarks):
        raise InputError("--fixed-landmarks and --moving-landmarks are given together, or not at all.")
    fixed = _for_each(arguments, "fixed_landmarks", count)
    moving = _for_each(arguments, "moving_landmarks", count, can_share=False)
    return [() if pair[1] in (None, _NO_FILE) else pair for pair in zip(fixed, moving, strict=True)]


def template_from(arguments: argparse.Namespace) -> StudyRequest:
    """For the commands that take their views from a table."""
    start = getattr(arguments, "start", "search")
    return _request(
        arguments, [ViewFiles(Path(), mask_label=arguments.mask_label, spacing=arguments.spacing, start=start)]
    )


def _request(arguments: argparse.Namespace, views: list[ViewFiles]) -> StudyRequest:
    outputs = {name: value for name, value in vars(arguments).items() if name in _OUTPUT_OPTIONS}
    outputs |= {name: tuple(value) for name, value in vars(arguments).items() if name in _DECISIONS}
    if "fuse" in outputs:
        outputs["fusion_options"] = _fusion_options(arguments)
    return StudyRequest(tuple(views), settings_from(arguments), arguments.planar, **outputs)


def _fusion_options(arguments: argparse.Namespace) -> FusionOptions:
    options = FusionOptions(not arguments.no_bend, arguments.beat_frames, arguments.fused_voxel_size)
    if options != FusionOptions():
        if not arguments.fuse:
            raise InputError("--no-bend, --beat-frames and --fused-voxel-size apply only with --fuse.")
        from ..fusion.choice import check_fusion_options  # loads numpy

        check_fusion_options(arguments.fuse, **asdict(options))
    return options


def _for_each(
    arguments: argparse.Namespace, name: str, views: int, default: Any = None, can_share: bool = True
) -> list[Any]:
    """The values of an option that is given once for each view or, if they ``can_share`` it, once for all."""
    given = getattr(arguments, name)
    if not given:
        return [default] * views
    if len(given) == views:
        return given
    if len(given) == 1 and can_share:
        return given * views
    raise InputError(
        f"--{name.replace('_', '-')} is given {len(given)} times for {views} views; give it once for each."
    )

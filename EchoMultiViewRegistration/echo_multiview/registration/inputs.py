"""Checking that the arguments of a registration go together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.clip import Clip, Mask, as_clips
from ..core.errors import InputError
from ..core.grid import MovingToFixed, rigid
from ..core.kinds import KINDS
from ..core.landmarks import Landmarks
from ..core.limits import check_view_count
from ..core.result import Result
from ..core.timing import Timing

StartChoice = str | Result | ArrayLike
LandmarkChoice = tuple[ArrayLike | None, ArrayLike | None] | None
TimingChoice = Timing | Sequence[float] | None


@dataclass(frozen=True)
class Inputs:
    """Each list has an entry for each view, the fixed one first."""

    clips: list[Clip]
    masks: list[Mask | None]
    timings: list[Timing | None]
    kinds: list[str | None]  # None to find it from the data
    landmarks: list[Landmarks | None]
    starts: list[MovingToFixed | None]  # None to search; with landmarks, their pose


def check_inputs(
    views: Sequence[Clip],
    start: StartChoice | Sequence[StartChoice],
    masks: Sequence[Mask | None] | None,
    timings: Sequence[TimingChoice] | None,
    kinds: Sequence[str | None] | None,
    landmarks: Sequence[LandmarkChoice] | None,
) -> Inputs:
    clips = as_clips(views)
    count = len(clips)
    check_view_count(count)
    is_one_start = isinstance(start, str | Result) or (isinstance(start, np.ndarray) and start.ndim == 2)
    starts = _one_for_each([start] * (count - 1) if is_one_start else start, "starts", count, count - 1)
    for clip in clips:
        if clip.grid.is_planar != clips[0].grid.is_planar:
            raise InputError(
                f"Of '{clips[0].name}' and '{clip.name}', one is 2D and the other 3D, so they cannot be aligned."
            )
    given = zip(clips[1:], _one_for_each(landmarks, "pairs of landmarks", count, count - 1), strict=True)
    marked = [_as_landmarks(points, clips[0], clip) for clip, points in given]
    return Inputs(
        clips=clips,
        masks=[*map(_as_mask, _one_for_each(masks, "masks", count, count), clips)],
        timings=[*map(_as_timing, _one_for_each(timings, "timings", count, count))],
        kinds=[*map(_as_kind, _one_for_each(kinds, "kinds", count, count))],
        landmarks=[None, *marked],
        starts=[None, *map(_as_start, starts, marked)],
    )


def _one_for_each(given: object, name: str, view_count: int, needed: int) -> list[Any]:
    if given is None:
        return [None] * needed
    if not isinstance(given, list | tuple | np.ndarray):
        raise InputError(f"{view_count} views need a list of {needed} {name}, not a {type(given).__name__}.")
    if len(given) != needed:
        raise InputError(f"{view_count} views need {needed} {name}, not {len(given)}.")
    return [*given]


def _as_mask(mask: Mask | None, clip: Clip) -> Mask | None:
    if mask is None:
        return None
    if not isinstance(mask, Mask):
        raise InputError(
            f"The mask of '{clip.name}' must be a Mask, as read_mask returns, not a {type(mask).__name__}."
        )
    mask = mask.for_clip(clip)
    if not all(0 <= frame < len(clip.frames) for frame in mask.frame_numbers):
        raise InputError(
            f"The mask '{mask.name}' is drawn on frame {max(mask.frame_numbers, key=abs)}, "
            f"but '{clip.name}' has frames 0 to {len(clip.frames) - 1}."
        )
    return mask


def _as_timing(timing: TimingChoice) -> Timing | None:
    if isinstance(timing, Timing | None):
        return timing
    if isinstance(timing, list | tuple | np.ndarray) and 1 <= len(timing) <= 3:
        return Timing(*np.asarray(timing).tolist())
    raise InputError(
        f"A timing must be Timing(beat_frames, end_diastole), or those numbers as a tuple, not {timing!r}."
    )


def _as_kind(kind: str | None) -> str | None:
    if kind is not None and kind not in KINDS:
        raise InputError(f"A clip's kind must be one of {', '.join(KINDS)}, not {kind!r}.")
    return kind


def _as_landmarks(points: LandmarkChoice, fixed: Clip, moving: Clip) -> Landmarks | None:
    if points is None:
        return None
    if not isinstance(points, list | tuple) or len(points) != 2:
        raise InputError(f"The landmarks for '{moving.name}' must be a pair: the fixed view's points, and its own.")
    return None if points[0] is None and points[1] is None else Landmarks.between(fixed, moving, *points)


def _as_start(start: StartChoice, landmarks: Landmarks | None) -> MovingToFixed | None:
    if landmarks is not None:
        if not isinstance(start, str) or start != "search":
            raise InputError("Landmarks give the start, so no other start can be given with them.")
        return landmarks.pose
    if isinstance(start, Result):
        return start.moving_to_fixed
    if not isinstance(start, str):
        return MovingToFixed(rigid(start, "The start"))
    if start not in ("search", "current"):
        raise InputError(f"The start must be 'search', 'current' or a 4x4 matrix, not {start!r}.")
    return MovingToFixed(np.eye(4)) if start == "current" else None

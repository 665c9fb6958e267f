"""Checking that the arguments of a registration go together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Matrix, rigid
from ..core.limits import check_view_count
from ..core.timing import Timing

Start = str | ArrayLike


@dataclass(frozen=True)
class Input:
    """One view, and what the caller says about it."""

    clip: Clip
    mask: Mask | None
    timing: Timing | None
    start: Matrix | None  # None to search


def check_inputs(
    clips: Sequence[Clip],
    start: str | Sequence[Start],
    masks: Sequence[Mask | None] | None,
    timings: Sequence[Timing | None] | None,
) -> list[Input]:
    count = len(clips)
    check_view_count(count)
    starts = [start] * (count - 1) if isinstance(start, str) else start
    masks, timings = masks or [None] * count, timings or [None] * count
    for name, given, needed in (("starts", starts, count - 1), ("masks", masks, count), ("timings", timings, count)):
        if len(given) != needed:
            raise InputError(f"{count} views need {needed} {name}, not {len(given)}.")
    for clip, mask in zip(clips, masks, strict=True):
        if not isinstance(clip, Clip):
            raise InputError(f"A view must be a Clip, as read_sequence returns, not a {type(clip).__name__}.")
        if not isinstance(mask, Mask | None):
            raise InputError(
                f"The mask of '{clip.name}' must be a Mask, as read_mask returns, not a {type(mask).__name__}."
            )
        if clip.grid.is_planar != clips[0].grid.is_planar:
            raise InputError(
                f"Of '{clips[0].name}' and '{clip.name}', one is 2D and the other 3D, so they cannot be aligned."
            )
    masks = [mask and mask.for_clip(clip) for clip, mask in zip(clips, masks, strict=True)]
    for clip, mask in zip(clips, masks, strict=True):
        if mask is not None and not all(0 <= frame < len(clip.frames) for frame in mask.frame_numbers):
            raise InputError(
                f"The mask '{mask.name}' is drawn on frame {max(mask.frame_numbers, key=abs)}, "
                f"but '{clip.name}' has frames 0 to {len(clip.frames) - 1}."
            )
    matrices = [None, *map(_start_matrix, starts)]
    return [Input(*parts) for parts in zip(clips, masks, timings, matrices, strict=True)]


def _start_matrix(start: Start) -> Matrix | None:
    if not isinstance(start, str):
        return rigid(start, "The start")
    if start not in ("search", "current"):
        raise InputError(f"The start must be 'search', 'current' or a 4x4 matrix, not {start!r}.")
    return np.eye(4) if start == "current" else None

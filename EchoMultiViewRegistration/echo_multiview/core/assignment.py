"""Giving each view its own result, in whatever order the results come."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .clip import Clip, as_clips
from .errors import InputError
from .grid import MovingToFixed, rigid
from .identity import ViewIdentity
from .mapping import ViewMapping
from .result import Result
from .timing import Timing, pair_by_timing

Placed: TypeAlias = "Result | ViewMapping | ArrayLike"
"""Whatever says where a moving view lies. A bare moving-to-fixed matrix suits clips of one gated beat each."""


def assign_results(views: Sequence[Clip], results: Sequence[Placed] | Placed) -> list[Result | ViewMapping]:
    """An entry for each view after the first, valid for the views as they lie now.

    A ``Result`` finds its view by content, and one whose view is not given is not needed. Anything else belongs to
    the view at its own position.
    """
    fixed, *moving = as_clips(views)
    given = _as_list(results)
    unclaimed = [each for each in given if isinstance(each, Result)]
    if len(given) < len(moving) or (len(given) > len(moving) and len(unclaimed) < len(given)):
        raise InputError(f"{len(views)} views take {len(moving)} results, not {len(given)}.")
    assigned: list[Result | ViewMapping] = []
    for clip, placed in zip(moving, given, strict=False):
        if isinstance(placed, Result):
            result = _result_of(clip, unclaimed)
            unclaimed.remove(result)
            assigned.append(_for_present_headers(result, fixed, clip))
        else:
            assigned.append(_checked_mapping(placed, fixed, clip))
    return assigned


def _as_list(results: Sequence[Placed] | Placed) -> list[Placed]:
    if isinstance(results, Result | ViewMapping) or (isinstance(results, np.ndarray) and results.ndim == 2):
        return [results]
    if not isinstance(results, list | tuple | np.ndarray):
        raise InputError(f"The results must be what register_views or read_results returns, not {results!r}.")
    return [*results]


def _result_of(clip: Clip, results: list[Result]) -> Result:
    identity = ViewIdentity.of(clip)
    candidates = [result for result in results if result.moving_view.is_same_view(identity)]
    if not candidates:
        known_by = "voxels" if results[0].moving_view.fingerprint else "name, which is all that format 1 stored"
        others = ", ".join(f"'{result.name}'" for result in results)
        raise InputError(f"No result is for '{clip.name}', to judge by its {known_by}; they are for {others}.")

    def likeness(result: Result) -> tuple[bool, bool]:
        """Tells copies of one clip apart."""
        grid = result.moving_view.grid
        return grid is not None and grid.matches(clip.grid), result.name == clip.name

    return max(candidates, key=likeness)


def _for_present_headers(result: Result, fixed: Clip, moving: Clip) -> Result:
    if not result.fixed_view.is_same_view(ViewIdentity.of(fixed)):
        raise InputError(
            f"'{result.name}' was aligned to '{result.fixed_view.name}', and the first view, '{fixed.name}', "
            "is not that clip; give the fixed view first."
        )
    return result.moved(result.fixed_view.motion_since(fixed), result.moving_view.motion_since(moving))


def _checked_mapping(placed: ViewMapping | ArrayLike, fixed: Clip, moving: Clip) -> ViewMapping:
    if not isinstance(placed, ViewMapping):
        pose = MovingToFixed(rigid(placed, f"The pose of '{moving.name}'"))
        ours, theirs = fixed.frame_positions, moving.frame_positions
        return ViewMapping.steady(pose, pair_by_timing(ours, Timing.one_beat(ours), theirs, Timing.one_beat(theirs)))
    if placed.frame_pairing.shape != (len(fixed.frames), len(moving.frames)):
        raise InputError(
            f"'{fixed.name}' or '{moving.name}' has gained or lost frames since they were aligned; register them again."
        )
    return placed

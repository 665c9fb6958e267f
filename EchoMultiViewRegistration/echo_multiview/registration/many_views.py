"""Placing all views of a study in the fixed one's frame, consistently."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ..core.poses import Poses, adjoint, from_twists, twist_size
from ..core.progress import Progress
from ..core.timing import Timing
from ..preparation.view import View
from .pair import Pair
from .search.matching import Match, match

_NEIGHBOURS = 5  # that each view is tied to, so that the work grows no faster than the study
_SMALLEST_OVERLAP = 0.1
_WEAKEST_TIE = 0.2  # correlation
_MOST_STEPS = 8
_CONVERGED = 0.03  # mm


@dataclass(frozen=True)
class Placement:
    """Where and when a view lies. ``anchor`` is the view that it was found in: the fixed one, 0, if possible."""

    pose: Poses  # from the fixed view's local frame to this one's
    timing: Timing
    anchor: int = 0
    match: Match | None = None  # with the anchor
    blames_fixed: bool = False  # it matches another moving view, and neither matches the fixed one


def place_views(views: list[View], hints: list[Poses | None], progress: Progress) -> dict[int, Placement]:
    """By the views' numbers, each after its anchor. A doubtful view anchors no other and pulls on none."""
    placed = {0: Placement(np.eye(4), views[0].timing)}
    doubtful: dict[int, Placement] = {}
    anchors = [0]
    for turn, anchor in enumerate(anchors):
        searching = progress.part(0, 0.8).part(1 - 0.3**turn, 1 - 0.3 ** (turn + 1))
        pending = [number for number in range(len(views)) if number not in placed]
        for count, number in enumerate(pending):
            view, base = views[number], placed[anchor]
            step = searching.item(count, len(pending), f"Searching for {view.clip.name}")
            found = match(Pair(views[anchor], view, base.timing, view.timing), step, None if anchor else hints[number])
            placement = Placement(found.pose @ base.pose, found.pair.moving_timing, anchor, found)
            if found.is_reliable:
                placed[number] = placement
                anchors.append(number)
            else:
                doubtful.setdefault(number, placement)
    if len(placed) == 1 and len(views) > 2:
        first, second = views[1:3]
        if match(Pair(first, second, first.timing, second.timing), progress.part(0.8, 1)).is_reliable:
            doubtful |= {number: replace(doubtful[number], blames_fixed=True) for number in (1, 2)}
    if len(placed) > 2:
        placed = _refine_together(views, placed, progress.part(0.8, 1, "Refining all views together"))
    return placed | {number: placement for number, placement in doubtful.items() if number not in placed}


def _refine_together(views: list[View], placed: dict[int, Placement], progress: Progress) -> dict[int, Placement]:
    """Gauss-Newton on all poses at once, over the features of every two views that meet."""
    poses = np.stack([placed[number].pose if number in placed else np.eye(4) for number in range(len(views))])
    ties = _ties(views, placed, progress.part(0, 0.4))
    for count in range(_MOST_STEPS):
        progress(0.4 + 0.6 * count / _MOST_STEPS)
        hessian, gradient = np.zeros((len(views), len(views), 6, 6)), np.zeros((len(views), 6))
        for (a, b), pair in ties.items():
            fit = pair.fine.fit((poses[b] @ np.linalg.inv(poses[a]))[None])
            to_a = adjoint(poses[a])
            block, pull = to_a.T @ fit.hessian[0] @ to_a, fit.gradient[0] @ to_a
            hessian[[a, b, a, b], [a, b, b, a]] += [block, block, -block, -block]
            gradient[[a, b]] += [-pull, pull]
        system = hessian[1:, 1:].swapaxes(1, 2).reshape(gradient[1:].size, -1)
        steps = -np.linalg.solve(system + 1e-3 * np.eye(len(system)), gradient[1:].ravel()).reshape(-1, 6)
        poses[1:] = poses[1:] @ from_twists(steps)
        if twist_size(steps) < _CONVERGED:
            break
    return {number: replace(placement, pose=poses[number]) for number, placement in placed.items()}


def _ties(views: list[View], placed: dict[int, Placement], progress: Progress) -> dict[tuple[int, int], Pair]:
    ties = {(each.anchor, number): each.match.pair for number, each in placed.items() if each.match is not None}
    others = {
        (a, b): (
            Pair(views[a], views[b], placed[a].timing, placed[b].timing),
            placed[b].pose @ np.linalg.inv(placed[a].pose),
        )
        for a, b in itertools.combinations(placed, 2)
        if (a, b) not in ties
    }
    overlaps = {ends: pair.overlap(pose) for ends, (pair, pose) in others.items()}
    for count, ends in enumerate(sorted(overlaps, key=overlaps.__getitem__, reverse=True)):
        progress(count / len(overlaps))
        pair, pose = others[ends]
        wanted = any(sum(end in tie for tie in ties) < _NEIGHBOURS for end in ends)
        if wanted and overlaps[ends] > _SMALLEST_OVERLAP and pair.fine.fit(pose[None]).correlation[0] > _WEAKEST_TIE:
            ties[ends] = pair
    return ties

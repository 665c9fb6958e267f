"""Finding every view of a study: in the fixed one if possible, or else in those that have been placed."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.landmarks import Landmarks
from ..core.poses import FixedToMoving
from ..core.progress import Progress
from ..core.timing import Timing
from ..preparation.view import View
from .joint_refinement import refine_together
from .pair import Pair, TimedPair
from .pairing.paired_views import PairedViews
from .pairing.pairing import pair_frames, pair_through
from .search.guided import match_with_landmarks
from .search.matching import Match, match
from .search.union import union_of
from .verdict.rule import RULE

_SEARCH_SHARE, _UNION_SHARE = 0.7, 0.1  # of the progress bar
_SHARE_LEFT_FOR_OTHER_ANCHORS = 0.3


@dataclass(frozen=True)
class Placement:
    """Where a moving view lies. ``anchor`` is the number of the view that it was found in; the fixed one is 0."""

    pose: FixedToMoving  # from the fixed view, whatever the anchor
    anchor: int
    match: Match  # with the anchor; if the view was found in a union, the evidence is still from that
    uncertainty_mm: float  # with that of the anchor
    blames_fixed: bool = False  # it matches another moving view, and neither matches the fixed one


def place_views(
    views: list[View], hints: list[FixedToMoving | None], landmarks: list[Landmarks | None], progress: Progress
) -> dict[int, Placement]:
    """By the moving views' numbers, each after its anchor. A doubtful view anchors no other and pulls on none."""
    placed, doubtful = _search(views, hints, landmarks, progress.part(0, _SEARCH_SHARE))
    if placed and doubtful:
        _search_union(views, hints, placed, doubtful, progress.part(_SEARCH_SHARE, _SEARCH_SHARE + _UNION_SHARE))
    rest = progress.part(_SEARCH_SHARE + _UNION_SHARE, 1)
    if not placed and len(doubtful) > 1 and match(TimedPair.of(views[1], views[2]), rest).is_reliable:
        doubtful |= {number: replace(doubtful[number], blames_fixed=True) for number in (1, 2)}
    if len(placed) > 1:
        poses = refine_together(
            views,
            {0: np.eye(4)} | {number: placement.pose for number, placement in placed.items()},
            {(placement.anchor, number): placement.match.pair for number, placement in placed.items()},
            rest.part(0, 1, "Refining all views together"),
        )
        placed = {number: replace(placement, pose=poses[number]) for number, placement in placed.items()}
    return placed | doubtful


def paired_with_fixed(placements: dict[int, Placement], number: int) -> PairedViews:
    placement = placements[number]
    if not placement.anchor:
        return placement.match.pair
    return pair_through(paired_with_fixed(placements, placement.anchor), placement.match.pair)


def _search(
    views: list[View], hints: list[FixedToMoving | None], landmarks: list[Landmarks | None], progress: Progress
) -> tuple[dict[int, Placement], dict[int, Placement]]:
    """The reliable placements; and, of the other views, the best guess in the fixed view."""
    placed: dict[int, Placement] = {}
    doubtful: dict[int, Placement] = {}
    anchors = [0]
    for turn, anchor in enumerate(anchors):  # which grows as views are placed
        left = _SHARE_LEFT_FOR_OTHER_ANCHORS**turn
        searching = progress.part(1 - left, 1 - left * _SHARE_LEFT_FOR_OTHER_ANCHORS)
        anchor_pose = placed[anchor].pose if anchor else np.eye(4)
        pending = [number for number in range(1, len(views)) if number not in placed]
        for count, number in enumerate(pending):
            view, hint, marked = views[number], hints[number], landmarks[number]
            pair = TimedPair(views[anchor], view, _timing(views, placed, anchor), view.timing)
            step = searching.item(count, len(pending), f"Searching for {view.name}")
            if marked and not anchor:
                found = match_with_landmarks(pair, marked, step)
            else:
                found = match(pair, step, None if hint is None else hint @ np.linalg.inv(anchor_pose))
            placement = _placement(found, anchor, placed)
            if found.is_reliable:
                placed[number] = placement
                anchors.append(number)
            else:
                doubtful.setdefault(number, placement)
    return placed, {number: placement for number, placement in doubtful.items() if number not in placed}


def _search_union(
    views: list[View],
    hints: list[FixedToMoving | None],
    placed: dict[int, Placement],
    doubtful: dict[int, Placement],
    progress: Progress,
) -> None:
    """Move to ``placed`` each view that is found in all placed ones together. The one it meets most is its anchor."""
    union = None
    for count, number in enumerate(pending := [*doubtful]):
        union = union or union_of(
            views[0],
            [(views[n], each.pose, paired_with_fixed(placed, n).pairing.weights) for n, each in placed.items()],
        )
        view = views[number]
        searching = progress.item(count, len(pending), f"Searching for {view.name}")
        found = match(TimedPair.of(union, view), searching, hints[number])
        if not found.is_reliable:
            continue
        to_fixed = {0: np.eye(4)} | {n: np.linalg.inv(each.pose) for n, each in placed.items()}
        anchor = max(to_fixed, key=lambda n: Pair(views[n], view).overlap(found.pose @ to_fixed[n]))
        descent = replace(found.descent, path=[poses @ to_fixed[anchor] for poses in found.descent.path])
        pair = TimedPair(views[anchor], view, _timing(views, placed, anchor), found.pair.pairing.moving_timing)
        with_anchor = Match(pair_frames(pair, descent.poses[0]), descent, found.evidence)
        placed[number] = _placement(with_anchor, anchor, placed)
        del doubtful[number]
        union = None  # it has grown


def _placement(found: Match, anchor: int, placed: dict[int, Placement]) -> Placement:
    uncertainty = RULE.uncertainty(found.evidence)
    if not anchor:
        return Placement(found.pose, anchor, found, uncertainty)
    through = placed[anchor]
    return Placement(found.pose @ through.pose, anchor, found, math.hypot(uncertainty, through.uncertainty_mm))


def _timing(views: list[View], placed: dict[int, Placement], number: int) -> Timing:
    """A placed view's, in step with the fixed one."""
    return placed[number].match.pair.pairing.moving_timing if number else views[0].timing

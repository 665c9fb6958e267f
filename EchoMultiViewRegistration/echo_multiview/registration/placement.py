"""Finding every view of a study: in the fixed one if possible, or else in one that has been placed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.poses import FixedToMoving
from ..core.progress import Progress
from ..preparation.view import View
from .joint_refinement import refine_together
from .pair import TimedPair
from .search.matching import Match, match

_SEARCH_SHARE = 0.8  # of the progress bar
_SHARE_LEFT_FOR_OTHER_ANCHORS = 0.3


@dataclass(frozen=True)
class Placement:
    """Where a moving view lies. ``anchor`` is the number of the view that it was found in; the fixed one is 0."""

    pose: FixedToMoving  # from the fixed view, whatever the anchor
    anchor: int
    match: Match  # with the anchor
    blames_fixed: bool = False  # it matches another moving view, and neither matches the fixed one


def place_views(views: list[View], hints: list[FixedToMoving | None], progress: Progress) -> dict[int, Placement]:
    """By the moving views' numbers, each after its anchor. A doubtful view anchors no other and pulls on none."""
    placed, doubtful = _search(views, hints, progress.part(0, _SEARCH_SHARE))
    rest = progress.part(_SEARCH_SHARE, 1)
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


def _search(
    views: list[View], hints: list[FixedToMoving | None], progress: Progress
) -> tuple[dict[int, Placement], dict[int, Placement]]:
    """The reliable placements; and, of the other views, the best guess in the fixed view."""
    placed: dict[int, Placement] = {}
    doubtful: dict[int, Placement] = {}
    anchors = [0]
    for turn, anchor in enumerate(anchors):  # which grows as views are placed
        left = _SHARE_LEFT_FOR_OTHER_ANCHORS**turn
        searching = progress.part(1 - left, 1 - left * _SHARE_LEFT_FOR_OTHER_ANCHORS)
        anchor_pose = placed[anchor].pose if anchor else np.eye(4)
        anchor_timing = placed[anchor].match.pair.pairing.moving_timing if anchor else views[0].timing
        pending = [number for number in range(1, len(views)) if number not in placed]
        for count, number in enumerate(pending):
            view, hint = views[number], hints[number]
            found = match(
                TimedPair(views[anchor], view, anchor_timing, view.timing),
                searching.item(count, len(pending), f"Searching for {view.name}"),
                None if hint is None else hint @ np.linalg.inv(anchor_pose),
            )
            placement = Placement(found.pose @ anchor_pose, anchor, found)
            if found.is_reliable:
                placed[number] = placement
                anchors.append(number)
            else:
                doubtful.setdefault(number, placement)
    return placed, {number: placement for number, placement in doubtful.items() if number not in placed}

"""Where a method begins, and against which view it works."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.grid import MovingToFixed
from ..core.poses import FixedToMoving
from ..core.settings import Settings
from .placement import Placement
from .search.matching import Match


@dataclass(frozen=True)
class Start:
    """A view is refined against the one in which the search found it, as it may not meet the fixed view at all.

    The poses here are from that anchor, which is ``match.pair.fixed``.
    """

    match: Match
    anchor_to_fixed: MovingToFixed
    before: FixedToMoving  # the start that was given, or else the headers' pose
    pose: FixedToMoving
    searched: FixedToMoving  # where the search put the view
    is_searched: bool  # so the method begins there

    def to_fixed(self, pose: FixedToMoving) -> MovingToFixed:
        return MovingToFixed(self.anchor_to_fixed @ self.match.pair.to_headers(pose))


def choose_start(
    given: MovingToFixed | None,
    is_from_landmarks: bool,
    placement: Placement,
    anchor_pose: FixedToMoving,
    anchor_to_fixed: MovingToFixed,
    settings: Settings,
) -> Start:
    """``anchor_pose`` is where the search put the anchor, and ``anchor_to_fixed`` where its own method left it."""
    to_fixed = np.eye(4) if given is None else given
    before = placement.match.pair.to_local(MovingToFixed(np.linalg.inv(anchor_to_fixed) @ to_fixed))
    # The search has used any landmarks, as it has not used another given start.
    is_searched = (given is None or is_from_landmarks) and settings.optimizer_name != "none"
    searched = placement.pose @ np.linalg.inv(anchor_pose)
    return Start(placement.match, anchor_to_fixed, before, searched if is_searched else before, searched, is_searched)

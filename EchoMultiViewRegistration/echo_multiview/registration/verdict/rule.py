"""Whether a result can be trusted, and what to try if not. One check serves every method.

The thresholds were set on generated cases, right and wrong; docs/benchmarks.md gives their record on others.
"""

from __future__ import annotations

import math

from ...core.poses import FixedToMoving, degrees_between, shift_between
from ..pair import Pair
from .evidence import Evidence

_LEAST_AGREEMENT = 0.71
_RIVAL_PENALTY = 0.1
_AMPLE_OVERLAP, _SMALL_OVERLAP_PENALTY = 0.42, 0.2  # below that, chance fits come easier
_LEAST_OVERLAP = 0.14  # a sliver can fit perfectly by chance
_MOST_DRIFT, _MOST_GAIN = 4.0, 0.12
_TELLING_STRETCH, _TELLING_MIRROR = 0.06, 0.75
_NOTHING_ALIKE = 0.58
# Half a failure, so that with the search's own error a result is still short of one.
_FURTHEST_MM, _FURTHEST_DEGREES = 5.0, 5.0


def doubt(evidence: Evidence) -> str | None:
    """What is wrong with the best pose that the search found, if anything."""
    needed = _LEAST_AGREEMENT + _SMALL_OVERLAP_PENALTY * max(0, _AMPLE_OVERLAP - evidence.overlap)
    if evidence.overlap < _LEAST_OVERLAP:
        needed = math.inf
    bends = evidence.drift > _MOST_DRIFT or evidence.gain > _MOST_GAIN
    mirrors = evidence.mirror > _TELLING_MIRROR and evidence.overlap > _AMPLE_OVERLAP
    if evidence.agreement - _RIVAL_PENALTY * max(evidence.rival, evidence.mirror) >= needed and not (bends or mirrors):
        return None
    if abs(evidence.stretch) > _TELLING_STRETCH and evidence.overlap > _AMPLE_OVERLAP:
        size = "larger" if evidence.stretch > 0 else "smaller"
        return f"The heart looks {size} in the moving view than in the fixed one; check the voxel spacing of both."
    if evidence.agreement < _NOTHING_ALIKE:
        return (
            "No pose makes the views look alike; check that both show the same beating heart, "
            "or add a view that overlaps both."
        )
    if evidence.overlap < _AMPLE_OVERLAP:
        return f"The views share too little ({evidence.overlap:.0%}) to be sure; add a view that overlaps both."
    if bends:
        return (
            "Parts of the overlap disagree on the pose; check that the views are of one heart and overlap well, "
            "that neither is mirrored, and that their spacing is right."
        )
    if mirrors:
        return "A mirror image of the moving view fits about as well; check that no axis is flipped."
    if evidence.agreement >= needed:
        return "A quite different pose fits almost as well; check that neither view is mirrored, or add a view."
    return "The views agree only weakly; check the overlay, or record the noisier view again."


def judge(
    evidence: Evidence, pair: Pair, pose: FixedToMoving, searched: FixedToMoving, blames_fixed: bool
) -> tuple[bool, str]:
    """A method's ``pose`` is reliable if the ``searched`` one is, and the two are close."""
    if blames_fixed:
        return False, (
            f"The moving views agree with each other but not with the fixed view '{pair.fixed.name}'; "
            "choose another fixed view."
        )
    if reason := doubt(evidence):
        for view in (pair.fixed, pair.moving):
            if view.statistics.is_frozen:
                reason = f"'{view.name}' shows no heartbeat, and gives no sure pose; record it again."
        return False, reason
    shift, turn = float(shift_between(pose, searched)), float(degrees_between(pose, searched))
    if shift > _FURTHEST_MM or turn > _FURTHEST_DEGREES:
        return False, (
            f"The images fit clearly better {shift * pair.fixed.scale:.0f} mm and {turn:.0f} degrees from this pose; "
            "try method auto, starting from the search."
        )
    return True, f"All parts of the overlap agree on this pose (correlation {evidence.agreement:.2f})."

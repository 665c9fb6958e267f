"""One verdict for every method: whether its pose can be trusted, how far, and what to try if not."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.evidence import Evidence
from ...core.poses import FixedToMoving, degrees_between
from ..pair import Pair
from ..pairing.paired_views import PairedViews
from .evidence import distance_between
from .rule import FURTHEST_DEGREES, FURTHEST_MM, RULE, Doubt, best_other

# These only choose the words.
_NOTICEABLE_MM = 0.05
_AMPLE_OVERLAP, _AMPLE_PATCHES = 0.4, 40
_WHOLE_IMAGE_STRETCH = 0.25  # of the squared misfit
_ALIKE = 0.4  # a correlation
_CLEAR_LEAD = 0.6  # a rival's fit
_BENDING_MM = 1.5


@dataclass(frozen=True)
class Verdict:
    reliable: bool
    reason: str
    uncertainty_mm: float


@dataclass(frozen=True)
class Comparison:
    """A method's pose and the search's, between two views."""

    pair: PairedViews
    pose: FixedToMoving
    searched: FixedToMoving

    @property
    def distance(self) -> float:
        return distance_between(self.pair, self.pose, self.searched)


@dataclass(frozen=True)
class Finding:
    """What the search says of a view."""

    evidence: Evidence
    uncertainty_mm: float  # with that of the views through which it was placed
    blames_fixed: bool


def judge(found: Finding, in_fixed: Comparison, in_anchor: Comparison) -> Verdict:
    """A method's pose is reliable if the search's is, and the two are close. It can be off by the sum of both.

    Closeness is judged in the anchor, against which both were refined; the fixed view may not meet this one.
    """
    pair = in_fixed.pair
    distance, turn = in_anchor.distance, float(degrees_between(in_anchor.pose, in_anchor.searched))
    uncertainty = found.uncertainty_mm + in_fixed.distance
    if found.blames_fixed:
        reason = (
            f"The moving views agree with each other but not with the fixed view '{pair.fixed.name}'; "
            "choose another fixed view."
        )
        return Verdict(False, reason, uncertainty)
    if doubts := RULE.doubts(found.evidence):
        return Verdict(False, _likeliest_cause(doubts, found.evidence, pair), uncertainty)
    if distance > FURTHEST_MM * pair.fixed.scale or turn > FURTHEST_DEGREES:
        reason = (
            f"The images fit clearly better {distance:.1f} mm and {turn:.0f} degrees from this pose; "
            "try method auto, starting from the search."
        )
        return Verdict(False, reason, uncertainty)
    if distance < _NOTICEABLE_MM:
        reason = f"All parts of the overlap agree on this pose (correlation {found.evidence.image_agreement:.2f})."
    else:
        reason = f"This pose is {distance:.1f} mm and {turn:.1f} degrees from the one on which the overlap agrees best."
    return Verdict(True, reason, uncertainty)


def _likeliest_cause(doubts: set[Doubt], evidence: Evidence, pair: Pair) -> str:
    if Doubt.OFF_THE_LANDMARKS in doubts:
        distance = (evidence.landmark_misfit or 0) * pair.fixed.scale
        return f"The images fit best {distance:.0f} mm from where the landmarks put the view; check the landmarks."
    for view in (pair.fixed, pair.moving):
        if view.statistics.is_frozen:
            return f"'{view.name}' shows no heartbeat, and gives no sure pose; record it again."
    is_ample = evidence.overlap > _AMPLE_OVERLAP
    if evidence.mirror > max(1, evidence.rival) and is_ample:
        return "A mirror image of the moving view fits better; check that no axis is flipped."
    if Doubt.STRETCHED in doubts and (evidence.stretch_share or 0) > _WHOLE_IMAGE_STRETCH:
        size = "larger" if (evidence.stretch or 0) > 0 else "smaller"
        return f"Everything looks {size} in the moving view than in the fixed one; check the voxel spacing of both."

    if pair.moving.timing_is_given and evidence.motion_agreement is not None and evidence.motion_agreement < _ALIKE:
        return "With the timing given, the views do not move alike; check it, or let it be found from the images."

    stands_out = best_other(evidence) < _CLEAR_LEAD
    if Doubt.OUT_OF_STEP in doubts and stands_out and evidence.image_agreement > _ALIKE:
        return (
            "The anatomy agrees but the paired frames do not move alike; "
            "check the timing, and that both clips show the same part of a beat."
        )
    if evidence.image_agreement < _ALIKE and Doubt.TOO_LITTLE not in doubts and not stands_out:
        return (
            "No pose makes the views look alike; check that both show the same beating heart, "
            "or add a view that overlaps both."
        )
    if not is_ample:
        return f"The views share too little ({evidence.overlap:.0%}) to be sure; add a view that overlaps both."
    if evidence.patches < _AMPLE_PATCHES:
        return "The views share too little detail to rule out a chance fit; check the overlay, or use a wider view."
    if not stands_out:
        return (
            "A quite different pose fits almost as well; check that the views are of one heart "
            "and that neither is mirrored, or add a view."
        )
    if (evidence.misfit or 0) > _BENDING_MM or Doubt.STRETCHED in doubts:
        phase = "at one phase of the beat" if pair.is_still else "and that neither has stitching artefacts"
        return f"Parts of the overlap disagree on the pose; check that the views are of one heart, {phase}."
    if doubts == {Doubt.LOOSE}:
        return "The overlap does not pin the pose down; add a view that overlaps both."
    return "The views agree only weakly; check that they are of one heart, or record the noisier view again."

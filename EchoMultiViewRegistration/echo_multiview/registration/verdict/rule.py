"""The rule that turns evidence into a verdict and an uncertainty. All its constants are here.

``python Testing/Benchmarks/run.py fit_verdict`` prints ``RULE``; docs/verdict.md has the method and the record.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto

from ...core.evidence import Evidence

# Chosen, not fitted.
FAILURE_MM, FAILURE_DEGREES = 10.0, 10.0
FURTHEST_MM, FURTHEST_DEGREES = 4.0, 5.0  # of a method's pose from the search's
FURTHEST_FROM_LANDMARKS = 8.0  # mm
_RIVAL_BESIDE_LANDMARKS = 0.4  # they rule out other poses but not another heart, whose rivals are about this good
_FEWEST_PATCHES = 6.0
_WEAKEST_RIVAL, _CLOSEST_RIVAL = 0.2, 0.85
_MOST_MISFIT = 2.1  # mm; more than one heart bends between recordings
_MOST_STRETCH = 0.065  # refraction alone can stretch a view by nearly that
_LEAST_MOTION_AGREEMENT = 0.15
_HIGHEST_AGREEMENT = 0.98  # a copy proves no more than a very good second view
_FINEST_DEGREES = 0.3  # nor does its precision


class Doubt(Enum):
    STRETCHED = auto()
    BENT = auto()
    AMBIGUOUS = auto()
    TOO_LITTLE = auto()
    UNSUPPORTED = auto()
    LOOSE = auto()
    OUT_OF_STEP = auto()
    OFF_THE_LANDMARKS = auto()


@dataclass(frozen=True)
class Rule:
    lead_weight: float
    firmness_weight: float
    least_support: float
    least_support_with_mr: float  # echo looks less like an MR, whether of its own heart or another
    error_factor: float

    def support(self, evidence: Evidence) -> float:
        """How well the views agree, how far that stands above chance, and how firmly the overlap holds the pose."""
        agreement, lead, firmness = support_terms(evidence)
        return agreement + self.lead_weight * lead + self.firmness_weight * firmness

    def doubts(self, evidence: Evidence) -> set[Doubt]:
        """None, for a reliable pose."""
        if evidence.standard_error_mm is None or evidence.standard_error_degrees is None:
            return {Doubt.TOO_LITTLE}
        looseness = max(evidence.standard_error_mm / FAILURE_MM, evidence.standard_error_degrees / FAILURE_DEGREES)
        motion = evidence.motion_agreement
        needed = self.least_support_with_mr if evidence.is_echo_with_mr else self.least_support
        checks = {
            Doubt.TOO_LITTLE: evidence.patches >= _FEWEST_PATCHES,
            Doubt.UNSUPPORTED: self.support(evidence) >= needed,
            Doubt.AMBIGUOUS: best_other(evidence) <= _CLOSEST_RIVAL,
            Doubt.BENT: (evidence.misfit or 0.0) <= _MOST_MISFIT,
            Doubt.STRETCHED: sure_stretch(evidence) <= _MOST_STRETCH,
            Doubt.LOOSE: self.error_factor * looseness <= 1,
            Doubt.OUT_OF_STEP: motion is None or motion >= _LEAST_MOTION_AGREEMENT,
            Doubt.OFF_THE_LANDMARKS: (evidence.landmark_misfit or 0.0) <= FURTHEST_FROM_LANDMARKS,
        }
        return {doubt for doubt, is_passed in checks.items() if not is_passed}

    def uncertainty(self, evidence: Evidence) -> float:
        """In millimetres. A doubt means that a failure is not ruled out, however firmly the parts hold the pose."""
        bound = self.error_factor * (evidence.standard_error_mm or 0.0)
        return max(bound, FAILURE_MM) if self.doubts(evidence) else bound


RULE = Rule(
    lead_weight=0.351,
    firmness_weight=0.312,
    least_support=1.03,
    least_support_with_mr=0.745,
    error_factor=3.04,
)


def support_terms(evidence: Evidence) -> tuple[float, float, float]:
    """The agreement, on Fisher's scale; the lead over the best other pose or mirror image; and the firmness."""
    agreement = math.atanh(min(max(evidence.image_agreement, 0.0), _HIGHEST_AGREEMENT))
    lead = -math.log(min(max(best_other(evidence), _WEAKEST_RIVAL), 1))
    degrees = FAILURE_DEGREES if evidence.standard_error_degrees is None else evidence.standard_error_degrees
    return agreement, lead, -math.log(max(degrees, _FINEST_DEGREES))


def best_other(evidence: Evidence) -> float:
    """How well the best other pose or mirror image fits. Landmarks in one plane cannot rule out a better mirror."""
    best = max(evidence.rival, evidence.mirror)
    if evidence.landmark_misfit is None or evidence.mirror > 1:
        return best
    return min(best, _RIVAL_BESIDE_LANDMARKS)


def sure_stretch(evidence: Evidence) -> float:
    """Less its standard error, since a small overlap shows some stretch by chance."""
    return abs(evidence.stretch or 0.0) - (evidence.stretch_error or 0.0)

"""Finding a view with the help of landmarks, which rule out other poses and hold what the images leave loose.

The images give a pose with a covariance C, for a twist t. The landmarks miss it by e (3 n), which t changes by -J t,
and were clicked with a variance v on each axis. As in a Kalman filter, both together give

    G = C J' inv(J C J' + v I),    t = G e,    with the covariance C - G J C.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.grid import Floats, affine, transform_points
from ...core.landmarks import Landmarks
from ...core.poses import FixedToMoving, from_twists
from ...core.progress import Progress
from ..pair import TimedPair
from ..verdict.evidence import parts_of, weigh_evidence
from ..verdict.parts import rigid_motions, standard_errors
from ..verdict.rule import FURTHEST_FROM_LANDMARKS
from .matching import Match, match, match_near

_FINEST_CLICK = 2.0  # mm on each axis, between two views; a few points can agree by luck
_SEARCH_SHARE = 0.8  # of the progress bar


def match_with_landmarks(pair: TimedPair, landmarks: Landmarks, progress: Progress) -> Match:
    """The search still runs: it may find a mirror image, or be sure of a pose that the landmarks contradict."""
    clicks = _Clicks(landmarks, pair)
    found = match(pair, progress.part(0, _SEARCH_SHARE), clicks.pose)
    if not (found.is_reliable or clicks.admit(found.pose)):
        near = match_near(pair, clicks.pose, progress.part(_SEARCH_SHARE, 1))
        if not clicks.admit(near.pose):  # the images have led it away
            staying = replace(near.descent, path=[clicks.pose[None]] * len(near.descent.path))
            near = Match(near.pair, staying, weigh_evidence(near.pair, clicks.pose))
        mirror = found.evidence.mirror * found.rank / max(near.rank, 1e-9)
        found = replace(near, evidence=replace(near.evidence, rival=1.0, mirror=mirror))
    if clicks.admit(found.pose):
        found = _held_by(clicks, found)
    return replace(found, evidence=replace(found.evidence, landmark_misfit=clicks.misfit(found.pose)))


@dataclass(frozen=True)
class _Clicks:
    """The landmarks, in the views' local frames."""

    landmarks: Landmarks
    pair: TimedPair

    @property
    def pose(self) -> FixedToMoving:
        return self.pair.to_local(self.landmarks.pose)

    @property
    def fixed(self) -> Floats:
        return transform_points(np.linalg.inv(self.pair.fixed.to_world), self.landmarks.fixed)

    @property
    def variance(self) -> float:
        """On each axis. Fitting a pose has used up two points' freedom."""
        count = len(self.landmarks.fixed)
        residual = self.landmarks.residual(self.landmarks.pose) / self.pair.fixed.scale
        return max(residual**2 * count / (3 * (count - 2)), _FINEST_CLICK**2)

    def misses(self, pose: FixedToMoving) -> Floats:
        """(n, 3), in the fixed view."""
        return transform_points(np.linalg.inv(self.pair.moving.to_world @ pose), self.landmarks.moving) - self.fixed

    def misfit(self, pose: FixedToMoving) -> float:
        """How far the pose puts the points from where their own best pose does, as a root mean square."""
        return float(np.sqrt(np.square(self.misses(pose) - self.misses(self.pose)).sum(1).mean()))

    def admit(self, pose: FixedToMoving) -> bool:
        return self.misfit(pose) <= FURTHEST_FROM_LANDMARKS


def _held_by(clicks: _Clicks, found: Match) -> Match:
    parts = parts_of(found.pair, found.pose)
    if parts is None:
        return found
    covariance = parts.pose_covariance()
    motions = rigid_motions(clicks.fixed - parts.centre).reshape(-1, 6)  # J
    expected_misses = motions @ covariance @ motions.T + clicks.variance * np.eye(len(motions))
    gain = covariance @ motions.T @ np.linalg.inv(expected_misses)
    twist = gain @ clicks.misses(found.pose).ravel()
    pose = found.pose @ affine(shift=parts.centre) @ from_twists(twist) @ affine(shift=-parts.centre)
    millimetres, degrees = standard_errors(covariance - gain @ motions @ covariance)
    evidence = replace(
        found.evidence, standard_error_mm=millimetres * found.pair.fixed.scale, standard_error_degrees=degrees
    )
    return Match(found.pair, replace(found.descent, path=[*found.descent.path[:-1], pose[None]]), evidence)

"""A rigid start from points that were clicked in both views."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .clip import Clip
from .errors import InputError
from .grid import Floats, MovingToFixed, affine, transform_points

FEWEST_LANDMARKS = 3
# Shares of the points' spread, which is their root mean square distance from their centre.
_LEAST_WIDTH = 0.1  # across their longest axis
_MOST_CLICKING_ERROR = 0.2
_MOST_RESIDUAL = 0.5
_TELLING_MIRROR = 0.5  # a mirror image's residual, over the best pose's


@dataclass(frozen=True)
class LandmarkFit:
    """Root mean square distances between the pairs of points, in millimetres."""

    count: int
    residual_mm: float  # under the pose that they give alone
    final_residual_mm: float  # under the result's pose


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Pairs of points (n, 3), each in its own view's LPS millimetres, and the pose that fits them best."""

    fixed: Floats
    moving: Floats
    pose: MovingToFixed

    @classmethod
    def between(
        cls, fixed_view: Clip, moving_view: Clip, fixed: ArrayLike | None, moving: ArrayLike | None
    ) -> Landmarks:
        both = f"'{fixed_view.name}' and '{moving_view.name}'"
        fixed_points, moving_points = _as_points(fixed, fixed_view), _as_points(moving, moving_view)
        if len(fixed_points) != len(moving_points):
            raise InputError(
                f"{both} have {len(fixed_points)} and {len(moving_points)} landmarks, which are not pairs."
            )
        landmarks = cls(fixed_points, moving_points, _best_fit(fixed_points, moving_points, handedness=1))
        residual = landmarks.residual(landmarks.pose)
        spread = float(np.linalg.norm(_spreads(fixed_points)))
        mirror_fits = landmarks.residual(_best_fit(fixed_points, moving_points, -1)) < _TELLING_MIRROR * residual
        if (mirror_fits and residual > _MOST_CLICKING_ERROR * spread) or _turns_over(
            landmarks, fixed_view, moving_view
        ):
            raise InputError(f"The landmarks of {both} are mirrored; check their labels, and that no axis is flipped.")
        if residual > _MOST_RESIDUAL * spread:
            raise InputError(
                f"The landmarks of {both} stay {residual:.0f} mm apart under any pose; check their labels and order."
            )
        return landmarks

    def residual(self, pose: MovingToFixed) -> float:
        return float(np.sqrt(np.square(transform_points(pose, self.moving) - self.fixed).sum(1).mean()))

    def fit(self, final_pose: MovingToFixed) -> LandmarkFit:
        return LandmarkFit(len(self.fixed), self.residual(self.pose), self.residual(final_pose))


def _as_points(values: ArrayLike | None, view: Clip) -> Floats:
    try:
        points = np.array([] if values is None else values, np.float64)
    except (TypeError, ValueError):
        points = np.full(1, np.nan)
    if points.size and (points.shape[1:] != (3,) or not np.isfinite(points).all()):
        raise InputError(f"The landmarks of '{view.name}' must be an (n, 3) array of LPS millimetres.")
    if len(points) < FEWEST_LANDMARKS:
        raise InputError(f"'{view.name}' has too few landmarks: {len(points)}, where {FEWEST_LANDMARKS} are needed.")
    spreads = _spreads(points)
    if spreads[1] <= _LEAST_WIDTH * np.linalg.norm(spreads):
        raise InputError(
            f"The landmarks of '{view.name}' are collinear, which leaves the turn about their line open; "
            "add one beside it."
        )
    return points


def _spreads(points: Floats) -> Floats:
    """Standard deviations along their principal axes, the largest first."""
    return np.linalg.svd(points - points.mean(0), compute_uv=False) / np.sqrt(len(points))


def _best_fit(fixed: Floats, moving: Floats, handedness: int) -> MovingToFixed:
    """Kabsch's least squares: with U S V' the points' cross-covariance, U V' but for the sign of its last axis."""
    left, _, right = np.linalg.svd((fixed - fixed.mean(0)).T @ (moving - moving.mean(0)))
    linear = left * (1, 1, handedness * np.sign(np.linalg.det(left @ right))) @ right
    return MovingToFixed(affine(linear, fixed.mean(0) - linear @ moving.mean(0)))


def _turns_over(landmarks: Landmarks, fixed_view: Clip, moving_view: Clip) -> bool:
    """Points in a plane always fit their mirror image, by turning the plane over, which a 2D clip cannot be."""
    if not fixed_view.grid.is_planar:
        return False
    fixed_normal, moving_normal = (np.cross(*view.grid.direction.T[:2]) for view in (fixed_view, moving_view))
    return bool(fixed_normal @ landmarks.pose[:3, :3] @ moving_normal < 0)

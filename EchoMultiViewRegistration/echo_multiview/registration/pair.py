"""Two prepared views, and how their beats line up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from ..core.deformation import Deformation
from ..core.grid import Floats, Matrix, transform_points
from ..core.poses import Poses
from ..core.timing import Timing, beats_between
from ..numerics.sampler import all_points, homogeneous
from ..numerics.tensors import to_array, to_tensor
from ..preparation.features import Features
from ..preparation.view import View
from .correlation import Correlation, TwoWayCorrelation

_FINE_POINTS = 8000
_COARSE_POINTS = 800
_MOST_DICE_POINTS = 2 * 10**7  # masks that need more lie too far apart to meet
_SAME_PHASE = 0.12  # beats


@dataclass(frozen=True, eq=False)
class Pair:
    """Inside the engine a *pose* takes the fixed view's local frame to the moving view's, as a sampler needs."""

    fixed: View
    moving: View
    fixed_timing: Timing
    moving_timing: Timing

    def later(self, beats: float) -> Pair:
        return replace(self, moving_timing=self.moving_timing.later(beats))

    def to_pose(self, moving_to_fixed: Matrix) -> Poses:
        return np.linalg.inv(moving_to_fixed @ self.moving.to_world) @ self.fixed.to_world

    def to_world(self, pose: Poses) -> Matrix:
        """``moving_to_fixed``, between the headers' frames."""
        return self.fixed.to_world @ np.linalg.inv(self.moving.to_world @ pose)

    @property
    def sides(self) -> tuple[tuple[View, Timing], tuple[View, Timing]]:
        return (self.fixed, self.fixed_timing), (self.moving, self.moving_timing)

    @property
    def is_still(self) -> bool:
        return self.fixed.statistics.is_still or self.moving.statistics.is_still

    @property
    def phases(self) -> Floats:
        """Evenly over a beat, as many as the faster clip has frames in one; or the one that a still view shows."""
        if self.is_still:
            return self.moving_timing.phase([0.0]) if self.moving.statistics.is_still else np.zeros(1)
        count = round(max(self.fixed_timing.beat_frames, self.moving_timing.beat_frames))
        return np.arange(count) / count

    @cached_property
    def features(self) -> tuple[Features, Features]:
        fixed, moving = (
            view.still_features(timing, self.phases[0]) if self.is_still else view.motion_features
            for view, timing in self.sides
        )
        return fixed, moving

    @property
    def offset(self) -> float:
        """In beats, between the phases in which each view's motion features were made."""
        fixed, moving = (view.timing.phase(timing.end_diastole) for view, timing in self.sides)
        return float(moving - fixed)

    @cached_property
    def coarse(self) -> Correlation:
        fixed, moving = self.features
        return Correlation(fixed.coarse, moving.coarse, self.offset, _COARSE_POINTS)

    @cached_property
    def fine(self) -> TwoWayCorrelation:
        fixed, moving = self.features
        return TwoWayCorrelation(fixed.fine, moving.fine, self.offset, _FINE_POINTS)

    @cached_property
    def drawings(self) -> tuple[int, int] | None:
        """Which of each mask's drawings show one phase, as near end-diastole as can be; ``None`` if none do."""
        phases = self.fixed.mask_phases(self.fixed_timing)
        pairs = (self.drawings_at(phase) for phase in sorted(phases, key=lambda phase: beats_between(phase, 0)))
        return next(filter(None, pairs), None)

    def drawings_at(self, phase: float) -> tuple[int, int] | None:
        """The fixed mask's drawing at that phase and the moving mask's nearest to it, if there are such."""
        fixed, moving = (beats_between(view.mask_phases(timing), phase) for view, timing in self.sides)
        if fixed.min(initial=1) >= 0.5 / self.fixed_timing.beat_frames or moving.min(initial=1) > _SAME_PHASE:
            return None
        return int(fixed.argmin()), int(moving.argmin())

    def dice(
        self, pose: Poses, drawings: tuple[int, int], deformation: Deformation | None = None
    ) -> tuple[float, float]:
        """Of two drawings: where both views see, and over the whole masks."""
        fixed, moving, device = self.fixed.drawing(drawings[0]), self.moving.drawing(drawings[1]), self.fixed.device
        # On the fixed mask's lattice, thinned to about 2 mm and grown until it holds the moving mask too.
        skip = np.maximum(np.round(2 / fixed.grid.spacing), 1)
        corners = np.concatenate([fixed.grid.corners, moving.grid.moved(np.linalg.inv(pose)).corners])
        corners = transform_points(np.linalg.inv(fixed.grid.index_to_world), corners) / skip
        margin = (4 if deformation else 1) * np.array([1, 1, not self.fixed.grid.is_planar])
        low = np.round(corners.min(0)) - margin
        size = (np.round(corners.max(0)) + margin - low + 1).astype(int)
        if size.prod() > _MOST_DICE_POINTS:
            return 0.0, 0.0
        here = all_points(fixed.grid.part(low * skip, skip, tuple(size[::-1].tolist())), device)
        there = self.carry(here, pose, deformation)
        first, second = fixed.nearest_at(here)[:, 0] > 0.5, moving.at(there)[:, 0] > 0.5
        either = (first | second).nonzero()[:, 0]
        first, second = first[either], second[either]
        seen = self.fixed.sees(here.index_select(1, either)) & self.moving.sees(there.index_select(1, either))
        return _dice(first & seen, second & seen), _dice(first, second)

    def carry(self, points: Tensor, pose: Poses, deformation: Deformation | None = None) -> Tensor:
        """Homogeneous points of the fixed view, in the moving one."""
        if deformation is not None:
            local = deformation.moved(np.linalg.inv(self.fixed.to_world))
            points = homogeneous(to_tensor(local(to_array(points[:3].T).astype(np.float64)).T, points.device))
        return to_tensor(pose, points.device) @ points

    def overlap(self, pose: Poses) -> float:
        """The volume that both sectors see, over the smaller sector's."""
        small, large = self.fixed, self.moving
        if small.sector_volume > large.sector_volume:
            small, large, pose = large, small, np.linalg.inv(pose)
        return float(to_array(large.sees(to_tensor(pose, small.device) @ small.sector_points)).mean())


def _dice(first: Tensor, second: Tensor) -> float:
    return 2 * int((first & second).sum()) / max(1, int(first.sum() + second.sum()))

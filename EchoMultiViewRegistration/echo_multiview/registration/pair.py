"""Two prepared views: their frames of reference, and a guess at how their beats line up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Floats, MovingToFixed
from ..core.poses import FixedToMoving
from ..core.timing import Timing, nearest_frame
from ..numerics.tensors import to_array, to_tensor
from ..numerics.workers import made_once, side_by_side
from ..preparation.beats import harmonic_weights
from ..preparation.view import View
from .correlation import FeaturePair


@dataclass(frozen=True, eq=False)
class Pair:
    fixed: View
    moving: View

    @property
    def is_still(self) -> bool:
        return self.fixed.statistics.is_still or self.moving.statistics.is_still

    @property
    def kinds_differ(self) -> bool:
        return self.fixed.statistics.kind != self.moving.statistics.kind

    def to_local(self, moving_to_fixed: MovingToFixed) -> FixedToMoving:
        return np.linalg.inv(moving_to_fixed @ self.moving.to_world) @ self.fixed.to_world

    def to_headers(self, pose: FixedToMoving) -> MovingToFixed:
        return MovingToFixed(self.fixed.to_world @ np.linalg.inv(self.moving.to_world @ pose))

    def overlap(self, pose: FixedToMoving) -> float:
        """The volume that both sectors see, over the smaller sector's."""
        if self.fixed.field_of_view.volume > self.moving.field_of_view.volume:
            return Pair(self.moving, self.fixed).overlap(np.linalg.inv(pose))
        points = to_tensor(pose, self.fixed.device) @ self.fixed.field_of_view.points
        return float(to_array(self.moving.field_of_view.contains(points)).mean())


@dataclass(frozen=True, eq=False)
class TimedPair(Pair):
    """With both rhythms taken as regular, which is near enough to find the pose."""

    fixed_timing: Timing
    moving_timing: Timing
    is_retimed: bool = False  # a view's beats have been evened out

    @classmethod
    def of(cls, fixed: View, moving: View) -> TimedPair:
        return cls(fixed, moving, fixed.timing, moving.timing)

    def later(self, beats: float) -> TimedPair:
        return replace(self, moving_timing=self.moving_timing.later(beats))

    def with_even_beats(self) -> TimedPair | None:
        """Another guess, if a clip's beats seem to be unequal."""
        fixed, moving = self.fixed.with_even_beats, self.moving.with_even_beats
        if fixed is self.fixed and moving is self.moving:
            return None
        fixed_timing = self.fixed_timing if fixed is self.fixed else fixed.timing
        return TimedPair(fixed, moving, fixed_timing, moving.timing, is_retimed=True)

    @property
    def sides(self) -> tuple[tuple[View, Timing], tuple[View, Timing]]:
        return (self.fixed, self.fixed_timing), (self.moving, self.moving_timing)

    @made_once
    def features(self) -> FeaturePair:
        """Of the motion or, if a view shows none, of one frame in each."""
        if self.is_still:
            mixes = [*self.still_frames]
        else:
            mixes = [harmonic_weights(view.frame_positions, view.timing) for view, _ in self.sides]
        stores = self.fixed.features, self.moving.features
        fixed, moving = side_by_side(lambda side: stores[side].of_mixes(mixes[side], self.kinds_differ), (0, 1))
        if self.is_still:
            return FeaturePair(fixed, moving)
        fixed_start, moving_start = (view.timing.phase(timing.end_diastole) for view, timing in self.sides)
        return FeaturePair(fixed, moving, float(moving_start - fixed_start))

    @property
    def still_frames(self) -> tuple[Floats, Floats]:
        """For each view, weights (1, frames) on its frame at the phase that the still view's first frame shows."""
        return self._still_frame(self.fixed, self.fixed_timing), self._still_frame(self.moving, self.moving_timing)

    def _still_frame(self, view: View, timing: Timing) -> Floats:
        if view.statistics.is_frozen:  # so its mean is that frame, with less noise
            return np.full((1, view.frame_count), 1 / view.frame_count)
        fixed_has_a_choice = self.fixed.frame_count > 1 and not self.fixed.statistics.is_frozen
        phase = self.moving_timing.phase(0.0) if self.moving.statistics.is_still and fixed_has_a_choice else 0.0
        return np.eye(1, view.frame_count, nearest_frame(view.frame_positions, timing, float(phase)))

"""The one mapping from a frame of the fixed view into the moving view."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from .deformation import Deformation
from .grid import Floats, Matrix, MovingToFixed, affine, transform_points
from .rhythm import Rhythm


@dataclass(frozen=True)
class Moment:
    """A time in a moving clip, ``fraction`` of the way from ``frame`` to the next; the first follows the last."""

    frame: int
    fraction: float
    weight: float  # in the fixed frame that it is paired with


@dataclass(frozen=True, eq=False)
class ViewMapping:
    """Where and when a moving view lies in the fixed one, in LPS millimetres.

    ``moving_to_fixed`` relates the heart's mean positions in the two views. In frame n of a view, breathing or the
    probe has carried the heart ``drift[n]`` from there. So a point x of fixed frame f lies in moving frame m at

        inv(moving_to_fixed) @ (bend(x) - fixed_drift[f]) + moving_drift[m].

    ``fuse`` adds the bend; and the ``motion`` from a moving frame to the next, where the two are too far apart to
    be blended in place.
    """

    moving_to_fixed: MovingToFixed
    frame_pairing: Floats  # (fixed frames, moving frames); a row sums to 1, or is empty
    fixed_drift: Floats  # (fixed frames, 3)
    moving_drift: Floats  # (moving frames, 3)
    bend: Deformation | None = None
    motion: Mapping[int, Deformation] = field(default_factory=dict)  # by the earlier frame, in the moving view's space
    fixed_rhythm: Rhythm | None = None  # without it, the fixed clip is taken for one gated beat
    moving_rhythm: Rhythm | None = None  # with both, fusion finds the moment between two frames

    @classmethod
    def steady(cls, moving_to_fixed: MovingToFixed, frame_pairing: Floats) -> ViewMapping:
        """With no drift."""
        fixed_count, moving_count = frame_pairing.shape
        return cls(moving_to_fixed, frame_pairing, np.zeros((fixed_count, 3)), np.zeros((moving_count, 3)))

    def partner(self, fixed_frame: int) -> int | None:
        """The moving frame that is most like that one, if the moving clip shows its state at all."""
        row = self.frame_pairing[fixed_frame]
        return int(row.argmax()) if row.any() else None

    def moments(self, fixed_frame: int) -> list[Moment]:
        """Where in each beat the moving clip shows that frame's state."""
        row = self.frame_pairing[fixed_frame]
        moments = []
        for frames in _runs(row > 0):
            if len(frames) == 2:
                weight = float(row[frames].sum())
                moments.append(Moment(frames[0], float(row[frames[1]]) / weight, weight))
            else:
                moments += [Moment(frame, 0.0, float(row[frame])) for frame in frames]
        return moments

    def frame_pose(self, fixed_frame: int | None, moving_frame: int | None) -> MovingToFixed:
        """The rigid part between two frames. ``None`` stands for a view's mean position."""
        fixed_shift = 0.0 if fixed_frame is None else self.fixed_drift[fixed_frame]
        moving_shift = 0.0 if moving_frame is None else self.moving_drift[moving_frame]
        return MovingToFixed(affine(shift=fixed_shift) @ self.moving_to_fixed @ affine(shift=-moving_shift))

    def to_moving(self, points: Floats, fixed_frame: int | None = None, moving_frame: int | None = None) -> Floats:
        """For points (P, 3)."""
        bent = points if self.bend is None else self.bend(points)
        return transform_points(np.linalg.inv(self.frame_pose(fixed_frame, moving_frame)), bent)

    def greatest_departure(self) -> float:
        """A bound on how far drift, bend and motion take any point from where the pose alone puts it, mm."""
        drifts = (np.linalg.norm(drift, axis=1).max() for drift in (self.fixed_drift, self.moving_drift))
        motion = max((spline.reach for spline in self.motion.values()), default=0.0)
        return float(sum(drifts)) + (self.bend.reach if self.bend else 0.0) + motion

    def of_frames(self, fixed_frames: slice | list[int]) -> ViewMapping:
        """For those fixed frames alone."""
        pairing = self.frame_pairing[fixed_frames]
        return replace(self, frame_pairing=pairing, fixed_drift=self.fixed_drift[fixed_frames], fixed_rhythm=None)

    def with_fixed_moved(self, matrix: Matrix) -> ViewMapping:
        """For a fixed view whose header has been moved by that matrix."""
        return replace(
            self,
            moving_to_fixed=MovingToFixed(matrix @ self.moving_to_fixed),
            fixed_drift=self.fixed_drift @ matrix[:3, :3].T,
            bend=self.bend and self.bend.moved(matrix),
            fixed_rhythm=self.fixed_rhythm and self.fixed_rhythm.moved(matrix),
        )

    def then(self, onward: ViewMapping) -> ViewMapping:
        """Into a third view, which ``onward`` relates to this one's moving view. Bends are not carried over."""
        return ViewMapping(
            MovingToFixed(self.moving_to_fixed @ onward.moving_to_fixed),
            normalise_rows(self.frame_pairing @ onward.frame_pairing),
            self.fixed_drift,
            onward.moving_drift,
            fixed_rhythm=self.fixed_rhythm,
            moving_rhythm=onward.moving_rhythm,
        )


def normalise_rows(weights: Floats) -> Floats:
    """So that each sums to 1. An empty one stays empty."""
    sums = weights.sum(-1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def _runs(chosen: NDArray[np.bool_]) -> list[list[int]]:
    """The stretches of chosen frames. One may run on from the last frame to the first, as in a gated clip."""
    frames = np.flatnonzero(chosen)
    runs = [run.tolist() for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1) if len(run)]
    if len(runs) == 2 and runs[0] == [0] and runs[1] == [len(chosen) - 1]:
        return [runs[1] + runs[0]]
    return runs

"""The one mapping from a frame of the fixed view into the moving view."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .deformation import Deformation
from .grid import Floats, MovingToFixed, affine, transform_points


@dataclass(frozen=True, eq=False)
class ViewMapping:
    """Where and when a moving view lies in the fixed one, in LPS millimetres.

    ``moving_to_fixed`` relates the heart's mean positions in the two views. In frame n of a view, breathing or the
    probe has carried the heart ``drift[n]`` from there. So a point x of fixed frame f lies in moving frame m at

        inv(moving_to_fixed) @ bend(x - fixed_drift[f]) + moving_drift[m].
    """

    moving_to_fixed: MovingToFixed
    frame_pairing: Floats  # (fixed frames, moving frames); a row sums to 1, or is empty
    fixed_drift: Floats  # (fixed frames, 3)
    moving_drift: Floats  # (moving frames, 3)
    bend: Deformation | None = None

    @classmethod
    def steady(cls, moving_to_fixed: MovingToFixed, frame_pairing: Floats) -> ViewMapping:
        """With no drift."""
        fixed_count, moving_count = frame_pairing.shape
        return cls(moving_to_fixed, frame_pairing, np.zeros((fixed_count, 3)), np.zeros((moving_count, 3)))

    def partner(self, fixed_frame: int) -> int | None:
        """The moving frame that is most like that one, if the moving clip shows its state at all."""
        row = self.frame_pairing[fixed_frame]
        return int(row.argmax()) if row.any() else None

    def frame_pose(self, fixed_frame: int | None, moving_frame: int | None) -> MovingToFixed:
        """The rigid part between two frames. ``None`` stands for a view's mean position."""
        fixed_shift = 0.0 if fixed_frame is None else self.fixed_drift[fixed_frame]
        moving_shift = 0.0 if moving_frame is None else self.moving_drift[moving_frame]
        return MovingToFixed(affine(shift=fixed_shift) @ self.moving_to_fixed @ affine(shift=-moving_shift))

    def to_moving(self, points: Floats, fixed_frame: int | None = None, moving_frame: int | None = None) -> Floats:
        """For points (P, 3)."""
        steady = points if fixed_frame is None else points - self.fixed_drift[fixed_frame]
        bent = steady if self.bend is None else self.bend(steady)
        return transform_points(np.linalg.inv(self.frame_pose(None, moving_frame)), bent)

    def then(self, onward: ViewMapping) -> ViewMapping:
        """Into a third view, which ``onward`` relates to this one's moving view. Bends are not carried over."""
        return ViewMapping(
            MovingToFixed(self.moving_to_fixed @ onward.moving_to_fixed),
            normalise_rows(self.frame_pairing @ onward.frame_pairing),
            self.fixed_drift,
            onward.moving_drift,
        )


def normalise_rows(weights: Floats) -> Floats:
    """So that each sums to 1. An empty one stays empty."""
    sums = weights.sum(-1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)

"""How good an alignment is, against a known transform, landmarks or masks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .clip import Clip
from .grid import Matrix, transform_points
from .poses import degrees_between
from .survey import survey

FAILURE_MM, FAILURE_DEGREES = 10.0, 10.0


@dataclass(frozen=True)
class PoseError:
    tre: float  # the mean over the voxels that both views see, mm
    translation: float  # at the centre of the moving volume, mm
    rotation: float  # degrees

    @property
    def failed(self) -> bool:
        return self.tre > FAILURE_MM or self.rotation > FAILURE_DEGREES


class KnownPose:
    """A true moving-to-fixed matrix, to measure others against."""

    def __init__(self, fixed: Clip, moving: Clip, truth: Matrix) -> None:
        self._truth, self._centre = truth, moving.grid.centre
        sector, fixed_sector = survey(moving), survey(fixed)
        points = transform_points(sector.grid.index_to_world, np.argwhere(sector.sector)[:, ::-1])
        index = transform_points(np.linalg.inv(fixed_sector.grid.index_to_world) @ truth, points).round().astype(int)
        shared = ((index >= 0) & (index < fixed_sector.grid.size)).all(1)
        shared[shared] = fixed_sector.sector[tuple(index[shared].T[::-1])]
        self._points = points[shared] if shared.any() else points

    def error(self, moving_to_fixed: Matrix) -> PoseError:
        return PoseError(
            landmark_error(transform_points(self._truth, self._points), self._points, moving_to_fixed),
            landmark_error(transform_points(self._truth, self._centre), self._centre, moving_to_fixed),
            float(degrees_between(self._truth, moving_to_fixed)),
        )


def landmark_error(fixed: NDArray[np.float64], moving: NDArray[np.float64], moving_to_fixed: Matrix) -> float:
    """The mean distance between corresponding points, in millimetres."""
    return float(np.linalg.norm(fixed - transform_points(moving_to_fixed, moving), axis=-1).mean())

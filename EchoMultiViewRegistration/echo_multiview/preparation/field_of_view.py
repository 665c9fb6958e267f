"""What a view sees: its sector, as a region of space."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.grid import Grid, Matrix
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.workers import made_once

_POINT_STEP = 3  # voxels


class FieldOfView:
    def __init__(self, voxels: Tensor, grid: Grid) -> None:
        self.voxels, self.grid = voxels, grid

    def moved(self, matrix: Matrix) -> FieldOfView:
        return FieldOfView(self.voxels, self.grid.moved(matrix))

    def contains(self, points: Tensor) -> Tensor:
        """For each of the homogeneous points (4, P)."""
        return self._sampler.nearest_at(points)[:, 0].bool()

    @made_once
    def points(self) -> Tensor:
        """Homogeneous points that fill it evenly."""
        thinned = self.voxels[::_POINT_STEP, ::_POINT_STEP, ::_POINT_STEP]
        return voxel_points(self.grid.part(0, _POINT_STEP, tuple(thinned.shape)), thinned.flatten().nonzero()[:, 0])

    @property
    def volume(self) -> float:
        return self.points.shape[1] * _POINT_STEP**3 * self.grid.voxel_volume

    @made_once
    def _sampler(self) -> Sampler:
        return Sampler(self.voxels[None].view(torch.uint8), self.grid)

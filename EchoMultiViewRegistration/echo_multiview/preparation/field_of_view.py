"""What a view sees: its sector, as a region of space."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..core.grid import Grid, Matrix
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.tensors import to_tensor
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

    def on(self, grid: Grid) -> Tensor:
        """By the nearest voxels, on another grid with the same axes."""
        to_index = np.linalg.solve(self.grid.index_to_world, grid.index_to_world)
        voxels = self.voxels
        for axis, (length, own_length) in enumerate(zip(grid.size, self.grid.size, strict=True)):
            nearest = np.round(to_index[axis, 3] + to_index[axis, axis] * np.arange(length)).clip(0, own_length - 1)
            voxels = voxels.index_select(2 - axis, to_tensor(nearest, voxels.device).long())
        return voxels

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

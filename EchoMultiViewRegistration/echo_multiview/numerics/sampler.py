"""The one sampler: many channels of a volume at many points under many poses, on any device."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.grid import Grid
from .devices import batch_size
from .tensors import to_tensor, transposed, zeros


class Sampler:
    """Trilinear interpolation of ``channels[c, k, j, i]``, fading to zero one voxel outside the grid.

    Voxels are the rows of a table, and a sample is a weighted bag of eight rows. Unlike ``grid_sample``,
    which is scalar code on a CPU, that costs about the same for sixteen channels as for one.
    """

    def __init__(self, channels: Tensor | list[Tensor], grid: Grid) -> None:
        self.grid = grid
        depth, height, width = (n + 2 for n in grid.shape)
        shape, like = (depth, height, width, len(channels)), channels[0]
        table = zeros(shape, like.device) if like.is_floating_point() else like.new_zeros(shape)
        for first in range(0, depth - 2, step := batch_size(table.device, table[0].numel())):
            slab = torch.stack([channel[first : first + step] for channel in channels])
            table[1:-1, 1:-1, 1:-1][first : first + step] = slab.movedim(0, -1)
        self._table = table.flatten(0, 2)
        self._row, self._slice = width, width * height
        device = table.device
        to_index = np.linalg.inv(grid.index_to_world)[:3]
        to_index[:, 3] += 1
        self._to_index = to_tensor(to_index, device)
        self._last = to_tensor(grid.size[:, None] + 0.999, device)
        corners = [i + j * self._row + k * self._slice for k in (0, 1) for j in (0, 1) for i in (0, 1)]
        self._corners = torch.tensor(corners, dtype=torch.int32, device=device)

    def __call__(self, poses: Tensor, points: Tensor) -> Tensor:
        """Values (B, P, C) at ``poses @ points``, for poses (B, 4, 4) and homogeneous points (4, P)."""
        index = self._indices(poses, points)
        base = index.floor()
        upper = index.sub_(base)
        x, y, z = torch.stack([1 - upper, upper], 1)
        weights = (z[:, None, None] * (y[:, None] * x)).flatten(0, 2)
        rows = self._rows(base)[:, None] + self._corners
        bags = functional.embedding_bag(rows, self._table, per_sample_weights=transposed(weights), mode="sum")
        return bags.view(len(poses), points.shape[1], self._table.shape[1])

    def nearest(self, poses: Tensor, points: Tensor) -> Tensor:
        """The same from the nearest voxel, which is enough for a smooth volume."""
        values = self._table.index_select(0, self._rows(self._indices(poses, points).round_()))
        return values.view(len(poses), points.shape[1], self._table.shape[1])

    def at(self, points: Tensor) -> Tensor:
        """Values (P, C) at the points themselves."""
        return self(torch.eye(4, device=points.device)[None], points)[0]

    def nearest_at(self, points: Tensor) -> Tensor:
        return self.nearest(torch.eye(4, device=points.device)[None], points)[0]

    def with_slopes(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """At centres of voxels: the values (P, C), and their central differences (3, P, C) per millimetre."""
        axes, steps = self.grid.index_to_world[:3, :3], np.tile(np.eye(4), (7, 1, 1))
        steps[1:, :3, 3] = np.concatenate([axes.T, -axes.T])
        around = self.nearest(to_tensor(steps, points.device), points)
        per_millimetre = to_tensor(np.linalg.inv(axes).T / 2, points.device)
        return around[0], (per_millimetre @ (around[1:4] - around[4:]).flatten(1)).view(3, *around.shape[1:])

    def _indices(self, poses: Tensor, points: Tensor) -> Tensor:
        to_index = (self._to_index @ poses).transpose(0, 1).reshape(-1, 4)
        return (to_index @ points).view(3, -1).clamp_(min=0).clamp_(max=self._last)

    def _rows(self, whole_index: Tensor) -> Tensor:
        i, j, k = whole_index.int()
        return i.add(j, alpha=self._row).add_(k, alpha=self._slice)


def homogeneous(points: Tensor) -> Tensor:
    """(3, P) to (4, P)."""
    return torch.cat([points, points.new_ones(1, points.shape[1])])


def voxel_points(grid: Grid, flat_indices: Tensor) -> Tensor:
    """Homogeneous centres (4, P) of the voxels at these places in the flattened array."""
    _, height, width = grid.shape
    rows = flat_indices // width
    slices = rows // height
    index = torch.stack([flat_indices - rows * width, rows - slices * height, slices]).float()
    return to_tensor(grid.index_to_world, flat_indices.device) @ homogeneous(index)


def all_points(grid: Grid, device: torch.device) -> Tensor:
    """Homogeneous centres (4, P) of every voxel, in the array's order."""
    i, j, k, origin = to_tensor(grid.index_to_world.T[..., None, None, None], device)
    along_k, along_j, along_i = (torch.arange(n, device=device) for n in grid.shape)
    return ((origin + k * along_k[:, None, None] + j * along_j[:, None]) + i * along_i).flatten(1)

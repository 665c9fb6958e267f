"""The one sampler: many channels of a volume at many points under many poses, on any device."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.grid import Grid
from .devices import batch_size
from .tensors import to_tensor, transposed, zeros
from .workers import side_by_side

VALUES_IN_A_SAMPLE = 20  # its weights and rows take that much room, however few channels it has
_SHORT_OF_THE_END = 0.001  # voxels, so that a cell's far corners exist
_CORNERS = np.array([(i, j, k) for k in (0, 1) for j in (0, 1) for i in (0, 1)])


class Sampler:
    """Trilinear interpolation of ``channels[c, k, j, i]``, fading to zero one voxel outside the grid.

    Voxels are the rows of a table, and a sample is a weighted bag of eight rows. Unlike ``grid_sample``,
    which is scalar code on a CPU, that costs about the same for sixteen channels as for one.
    """

    def __init__(self, channels: Tensor | list[Tensor], grid: Grid, fades: bool = True) -> None:
        """Unless it ``fades``, the outermost voxels continue. A single channel then need not be copied."""
        self.grid = grid
        border = int(fades)
        size = grid.size + 2 * border
        table = channels[0][..., None] if len(channels) == 1 and not fades else _interleaved(channels, border)
        self._table = table.flatten(0, 2)
        self._row, self._slice = int(size[0]), int(size[0] * size[1])
        device = table.device
        to_index = np.linalg.inv(grid.index_to_world)[:3]
        to_index[:, 3] += border
        self._to_index = to_tensor(to_index, device)
        self._last = to_tensor(np.maximum(size[:, None] - 1 - _SHORT_OF_THE_END, 0), device)
        self._steps = np.array([1, self._row, self._slice]) * (size > 1)  # rows, along i, j and k
        self._corners = torch.tensor((_CORNERS @ self._steps).tolist(), dtype=torch.int32, device=device)

    def __call__(self, poses: Tensor, points: Tensor) -> Tensor:
        """Values (B, P, C) at ``poses @ points``, for poses (B, 4, 4) and homogeneous points (4, P)."""
        index = self._indices(poses, points)
        base = index.floor()
        weights = corner_weights(index.sub_(base))
        rows = self._rows(base)[:, None] + self._corners
        bags = functional.embedding_bag(rows, self._table, per_sample_weights=weights, mode="sum")
        return bags.view(len(poses), points.shape[1], self._table.shape[1])

    def nearest(self, poses: Tensor, points: Tensor) -> Tensor:
        """The same from the nearest voxel, which is enough for a smooth volume."""
        values = self._take(self._rows(self._indices(poses, points).round_()))
        return values.view(len(poses), points.shape[1], self._table.shape[1])

    def at(self, points: Tensor) -> Tensor:
        """Values (P, C) at the points themselves."""
        return self(torch.eye(4, device=points.device)[None], points)[0]

    def nearest_at(self, points: Tensor) -> Tensor:
        return self.nearest(torch.eye(4, device=points.device)[None], points)[0]

    def with_slopes(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """At the nearest voxels with neighbours: values (P, C), and central differences (3, P, C) per millimetre."""
        index = (self._to_index @ points).clamp_(min=1).clamp_(max=self._last.floor()).round_()
        offsets = torch.tensor([0, *self._steps.tolist(), *(-self._steps).tolist()], dtype=torch.int32)
        rows = self._rows(index) + offsets.to(points.device)[:, None]
        around = self._take(rows.flatten()).view(*rows.shape, self._table.shape[1])
        per_millimetre = self._to_index[:, :3].T / 2
        return around[0], (per_millimetre @ (around[1:4] - around[4:]).flatten(1)).view(3, *around.shape[1:])

    def _indices(self, poses: Tensor, points: Tensor) -> Tensor:
        to_index = (self._to_index @ poses).transpose(0, 1).reshape(-1, 4)
        return (to_index @ points).view(3, -1).clamp_(min=0).clamp_(max=self._last)

    def _rows(self, whole_index: Tensor) -> Tensor:
        i, j, k = whole_index.int()
        return i.add(j, alpha=self._row).add_(k, alpha=self._slice)

    def _take(self, rows: Tensor) -> Tensor:
        return self._table.squeeze(1).index_select(0, rows)  # single values are far quicker to take than rows of one


def _interleaved(channels: Tensor | list[Tensor], border: int) -> Tensor:
    """``[k, j, i, c]``, within that many layers of zeros."""
    like = channels[0]
    shape = (*(length + 2 * border for length in like.shape), len(channels))
    table = zeros(shape, like.device) if like.is_floating_point() else like.new_zeros(shape)
    within = table[tuple(slice(border, border + length) for length in like.shape)]
    step = batch_size(table.device, table[0].numel())

    def fill(first: int) -> None:
        slab = torch.stack([channel[first : first + step] for channel in channels])
        within[first : first + step] = slab.movedim(0, -1)

    side_by_side(fill, range(0, len(like), step))
    return table


def corner_weights(fractions: Tensor, dtype: torch.dtype = torch.float) -> Tensor:
    """(P, 8), for places that lie those fractions (3, P) of the way through their cells; i changes fastest."""
    along_i, along_j, along_k = torch.stack([1 - fractions, fractions], 1)
    return transposed((along_k[:, None, None] * (along_j[:, None] * along_i)).flatten(0, 2).to(dtype))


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


def nearest_centres(grid: Grid, points: Tensor) -> Tensor:
    """Of the grid's voxels, for homogeneous points (4, P)."""
    index = to_tensor(np.linalg.inv(grid.index_to_world), points.device) @ points
    return to_tensor(grid.index_to_world, points.device) @ index.round_()


def all_points(grid: Grid, device: torch.device) -> Tensor:
    """Homogeneous centres (4, P) of every voxel, in the array's order."""
    i, j, k, origin = to_tensor(grid.index_to_world.T[..., None, None, None], device)
    along_k, along_j, along_i = (torch.arange(n, device=device) for n in grid.shape)
    return ((origin + k * along_k[:, None, None] + j * along_j[:, None]) + i * along_i).flatten(1)

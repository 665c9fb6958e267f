"""Every frame of a clip on voxels of about 4 mm. Making them is the only pass over the voxels that ``auto`` needs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid, Matrix
from ..numerics.filters import block_sums
from ..numerics.resampling import in_box, whole
from ..numerics.tensors import to_mask, to_tensor
from ..numerics.workers import side_by_side
from .bright_blood import with_dark_blood
from .damaged_frames import stand_ins
from .field_of_view import FieldOfView
from .sector import Voxels, enclosed
from .statistics import ClipStatistics

_VOXEL = 4.0  # mm for an adult heart
_SAMPLES_ACROSS_A_VOXEL = 2  # speckle is hardly finer than that
_WIDEST_WHOLLY_READ = 3  # voxels
_BYTES_IN_A_SLAB = 3_000_000

Counts = NDArray[np.int64]
"""Of voxels, along i, j and k."""


@dataclass(frozen=True, eq=False)
class CoarseFrames:
    values: Tensor  # [t, k, j, i], blood dark and padding zero; a neighbour stands in for a damaged frame
    inside: Tensor  # the voxels that lie wholly in the sector
    grid: Grid

    def mix(self, weights: Floats) -> Tensor:
        """``[n, k, j, i]``, for weights (n, frames)."""
        return torch.tensordot(to_tensor(weights, self.values.device), self.values, 1)

    def moved(self, matrix: Matrix) -> CoarseFrames:
        return replace(self, grid=self.grid.moved(matrix))


def reduce_clip(statistics: ClipStatistics, scale: float, device: torch.device) -> tuple[CoarseFrames, FieldOfView]:
    """In the header's frame. Each voxel is a ``block`` of the clip's, with a few ``taken`` along each axis."""
    grid = statistics.clip.grid
    block = np.clip(np.round(_VOXEL * scale / grid.spacing), 1, grid.size).astype(np.int64)
    taken = np.where(block > _WIDEST_WHOLLY_READ, _SAMPLES_ACROSS_A_VOXEL, block)
    counts_read = -(-grid.size * taken // block)
    read = [np.arange(counts_read[axis]) * block[axis] // taken[axis] for axis in range(3)]
    first_centre = np.array([indices[:count].mean() for indices, count in zip(read, taken, strict=True)])

    sums, has_echo = _sum_blocks(statistics, block, taken, read)
    coarse_grid = grid.part(first_centre, block, sums.shape[1:])
    sector_grid = coarse_grid.part((1 - taken) / taken / 2, 1 / taken, has_echo.shape)
    sector = enclosed(has_echo)
    is_inside = block_sums(sector.view(np.uint8), taken) == taken.prod()
    values, inside = to_tensor(sums, device), to_mask(is_inside[whole(coarse_grid)], device)
    if statistics.has_bright_blood and inside.any():
        values = with_dark_blood(values, inside, coarse_grid.spacing / scale, statistics.kind)
    return CoarseFrames(values, inside, coarse_grid), FieldOfView(to_mask(sector, device), sector_grid)


def _sum_blocks(statistics: ClipStatistics, block: Counts, taken: Counts, read: list[Counts]) -> tuple[Floats, Voxels]:
    """The sums, less the padding and over the clip's contrast; and which of the voxels read differ from the padding.

    Memory delivers whole lines, and they are quickest to add whole and in their own type. So i is thinned last.
    """
    read_i, read_j, read_k = read
    frames = statistics.clip.frames
    _, depth, height, width = frames.shape
    lines = np.ascontiguousarray(frames).reshape(-1, width).view(np.uint8 if frames.dtype == bool else frames.dtype)
    first_slices = depth * stand_ins(statistics.usable)[:, None, None]
    has_echo = np.empty((len(read_k), len(read_j), len(read_i)), bool)
    sums = np.empty((len(frames), *(statistics.clip.grid.size // block)[::-1]), np.float32)
    blocks_deep = max(1, _BYTES_IN_A_SLAB // (frames[:, 0, 0].nbytes * len(read_j) * taken[2]))
    contrast = np.float32(statistics.brightest - statistics.darkest)

    def reduce_slab(first: int) -> None:
        slices = slice(first * taken[2], (first + blocks_deep) * taken[2])
        slab = statistics.finite(lines.take((first_slices + read_k[slices, None]) * height + read_j, 0))
        has_echo[slices] = statistics.differs_from_padding(slab).take(read_i, -1)
        totals = block_sums(slab, (block[0], *taken[1:]), taken)
        echoes = totals - np.float32(statistics.padding * taken.prod()) if statistics.padding else totals
        part = sums[:, first : first + blocks_deep]
        np.divide(in_box(echoes, tuple(map(slice, part.shape[1:]))), contrast, out=part)

    side_by_side(reduce_slab, range(0, -(-len(read_k) // taken[2]), blocks_deep))
    return sums, has_echo

"""Every frame of a clip on voxels of about 4 mm. Making them is the only pass over the voxels that ``auto`` needs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid, Matrix
from ..numerics.filters import block_sums
from ..numerics.tensors import to_mask, to_tensor
from ..numerics.workers import side_by_side
from .bright_blood import with_dark_blood
from .damaged_frames import stand_ins
from .field_of_view import FieldOfView
from .sector import Voxels, enclosed
from .statistics import ClipStatistics

_VOXEL = 4.0  # mm for an adult heart
_SAMPLES_ACROSS_A_VOXEL, _MOST_SAMPLES_ACROSS_A_VOXEL = 2, 3  # speckle is hardly finer than that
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
    """In the header's frame. Along each axis every ``skip``-th voxel is read, and ``block`` of those are summed."""
    grid = statistics.clip.grid
    voxels_across = np.clip(np.round(_VOXEL * scale / grid.spacing), 1, grid.size).astype(int)
    skip = np.maximum(voxels_across // _SAMPLES_ACROSS_A_VOXEL, 1)
    block = np.minimum(voxels_across // skip, _MOST_SAMPLES_ACROSS_A_VOXEL)

    sums, has_echo = _sum_blocks(statistics, skip, block)
    values = to_tensor(sums, device)
    in_sector = enclosed(has_echo)
    sector = to_mask(in_sector, device)
    inside = to_mask(block_sums(in_sector.view(np.uint8), block) == block.prod(), device)
    coarse_grid = grid.part(skip * (block - 1) / 2, skip * block, tuple(inside.shape))
    if statistics.has_bright_blood and inside.any():
        values = with_dark_blood(values, inside, coarse_grid.spacing / scale, statistics.kind)
    return CoarseFrames(values, inside, coarse_grid), FieldOfView(sector, grid.part(0, skip, tuple(sector.shape)))


def _sum_blocks(statistics: ClipStatistics, skip: Counts, block: Counts) -> tuple[Floats, Voxels]:
    """The sums, less the padding and over the clip's contrast; and which of the voxels read differ from the padding.

    Memory delivers whole lines, and they are quickest to add whole and in their own type. So i is thinned last.
    """
    skip_i, skip_j, skip_k = skip.tolist()
    block_i, block_j, block_k = block.tolist()
    lines = statistics.clip.frames[:, ::skip_k, ::skip_j]
    lines = lines.view(np.uint8) if lines.dtype == bool else lines
    frames = slice(None) if statistics.usable.all() else stand_ins(statistics.usable)
    has_echo = np.empty(lines[0, ..., ::skip_i].shape, bool)
    sums = np.empty((len(lines), *(has_echo.shape // block[::-1])), np.float32)
    slab_depth = block_k * max(1, _BYTES_IN_A_SLAB // lines[:, :block_k].nbytes)

    def reduce_slab(first: int) -> None:
        slab = statistics.finite(np.ascontiguousarray(lines[frames, first : first + slab_depth]))
        has_echo[first : first + slab_depth] = statistics.differs_from_padding(slab)[..., ::skip_i]
        part = sums[:, first // block_k : (first + slab_depth) // block_k]
        totals = block_sums(block_sums(slab, (1, block_j, block_k))[..., ::skip_i], (block_i, 1, 1))
        echoes = totals - np.float32(statistics.padding * block.prod()) if statistics.padding else totals
        np.divide(echoes, np.float32(statistics.brightest - statistics.darkest), out=part)

    side_by_side(reduce_slab, range(0, len(has_echo), slab_depth))
    return sums, has_echo

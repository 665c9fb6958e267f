"""Every frame of a clip on voxels of about 4 mm. Making them is the only pass over the voxels that ``auto`` needs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..core.grid import Floats, Grid, Matrix
from ..numerics.devices import batch_size
from ..numerics.filters import block_sums
from ..numerics.tensors import to_tensor
from .bright_blood import with_dark_blood
from .damaged_frames import stand_ins
from .field_of_view import FieldOfView
from .sector import find_sector
from .statistics import ClipStatistics

_VOXEL = 4.0  # mm for an adult heart
_SAMPLES_ACROSS_A_VOXEL, _MOST_SAMPLES_ACROSS_A_VOXEL = 2, 3  # speckle is hardly finer than that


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

    sums, has_echo = _sum_blocks(statistics, skip, block, device)
    sums /= statistics.brightest - statistics.darkest
    sector = find_sector(has_echo)
    inside = block_sums(sector.view(torch.uint8), block) == int(block.prod())
    coarse_grid = grid.part(skip * (block - 1) / 2, skip * block, tuple(inside.shape))
    if statistics.has_bright_blood and inside.any():
        sums = with_dark_blood(sums, inside, coarse_grid.spacing / scale, statistics.kind)
    return CoarseFrames(sums, inside, coarse_grid), FieldOfView(sector, grid.part(0, skip, tuple(sector.shape)))


def _sum_blocks(statistics: ClipStatistics, skip: Floats, block: Floats, device: torch.device) -> tuple[Tensor, Tensor]:
    """The sums, and which of the voxels read differ from the padding. A CPU takes slabs that fit its cache."""
    skip_i, skip_j, skip_k = skip.tolist()
    voxels = statistics.clip.frames[:, ::skip_k, ::skip_j, ::skip_i]
    if not statistics.usable.all():
        voxels = voxels[stand_ins(statistics.usable)]
    block_depth = int(block[2])
    slab_depth = block_depth * batch_size(device, voxels[:, :block_depth].size)
    sums, has_echo = [], []
    for first in range(0, voxels.shape[1], slab_depth):
        slab = statistics.without_nan(to_tensor(voxels[:, first : first + slab_depth], device), voxels)
        echo = slab - statistics.padding if statistics.padding else slab
        has_echo.append(echo.sum(0).bool())
        sums.append(block_sums(echo, block))
    return torch.cat(sums, 1), torch.cat(has_echo)

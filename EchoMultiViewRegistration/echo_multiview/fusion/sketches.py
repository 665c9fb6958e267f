"""The views on one coarse lattice, from which their grey scales and weights are worked out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ..core.grid import Grid
from ..core.mapping import ViewMapping
from ..numerics.resampling import whole
from ..numerics.tensors import zeros
from ..preparation.carrying import Carrier
from ..preparation.source import Source


@dataclass(frozen=True)
class Sketch:
    """A view on the lattice, in some of the fused frames."""

    frames: Tensor  # [frame, k, j, i]; zero outside the sector
    sector: Tensor  # 0 or 1


def sketch(source: Source, mapping: ViewMapping, lattice: Grid, fused_frames: list[int]) -> Sketch:
    """Where the view never shows a frame's state, its nearest paired frame stands in."""
    paired = np.flatnonzero(mapping.frame_pairing.any(1))
    nearest = paired[abs(np.subtract.outer(fused_frames, paired)).argmin(1)].tolist()
    rough = replace(mapping.of_frames(nearest), motion={})
    frames = zeros((len(fused_frames), *lattice.shape), source.device)
    sector = zeros(lattice.shape, source.device)
    if patch := Carrier(source, rough, lattice).patch(whole(lattice)):
        frames.flatten(1).index_copy_(1, patch.voxels, patch.values.T)
        sector.view(-1).index_fill_(0, patch.voxels, 1)
    return Sketch(frames, sector)

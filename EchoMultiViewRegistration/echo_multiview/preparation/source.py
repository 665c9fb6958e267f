"""A clip with its sector, at full resolution or thinned out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.clip import Clip
from ..core.grid import Floats, Grid, transform_points
from ..numerics.resampling import in_box
from ..numerics.tensors import CPU
from .damaged_frames import usable_frames
from .sector import enclosed
from .statistics import ClipStatistics, inspect_clip

_ALL_SECTOR = 0.99  # of the box


@dataclass(frozen=True, eq=False)
class Source:
    frames: NDArray[Any]
    grid: Grid
    sector: NDArray[np.bool_]
    statistics: ClipStatistics  # of the whole clip
    device: torch.device

    @classmethod
    def of(cls, clip: Clip, device: torch.device = CPU) -> Source:
        statistics = inspect_clip(clip).without_writing()
        frames = statistics.clip.frames
        sector = enclosed(statistics.differs_from_padding(usable_frames(frames, statistics.usable)))
        if np.count_nonzero(sector) > _ALL_SECTOR * sector.size:  # a crop, whose commonest grey is no padding
            statistics = replace(statistics, padding=min(0.0, statistics.darkest))
            sector[:] = True
        return cls(frames, clip.grid, sector, statistics, device)

    def thinned(self, voxel: float) -> Source:
        """Every few voxels, so that they lie about that many millimetres apart."""
        skip = np.maximum(np.round(voxel / self.grid.spacing), 1).astype(int)
        kept = tuple(slice(None, None, step) for step in skip[::-1])
        sector = np.ascontiguousarray(self.sector[kept])
        return replace(
            self, frames=in_box(self.frames, kept), grid=self.grid.part(0, skip, sector.shape), sector=sector
        )

    def tensor(self, voxels: NDArray[Any]) -> Tensor:
        """Voxels of this clip as finite floats. It may share their memory, so never write to it."""
        return self.statistics.tensor(voxels, self.device)

    def outline(self) -> Floats:
        """Points (P, 3): the first and last voxel of the sector in each row, which hold all its extremes."""
        k, j = np.nonzero(self.sector.any(2))
        rows = self.sector[k, j]
        ends = rows.argmax(1), rows.shape[1] - 1 - rows[:, ::-1].argmax(1)
        return transform_points(self.grid.index_to_world, np.concatenate([np.stack([i, j, k], 1) for i in ends]))

"""Carrying a clip onto another grid, without letting the padding darken the sector's edge."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from .clip import Clip
from .devices import batch_size
from .grid import Grid, transform_points
from .poses import Floats
from .sampler import Sampler, all_points, voxel_points
from .sector import find_sector
from .survey import survey
from .tensors import CPU, to_array, to_tensor

_VALUES_AT_ONCE = 50_000_000  # frames share the cost of a look-up, but each takes memory


class Source:
    """A clip at full resolution, with its sector."""

    def __init__(self, clip: Clip, device: torch.device = CPU) -> None:
        self.clip, self.device, self.survey = clip, device, survey(clip)
        padding = self.survey.padding
        has_echo = (np.fmax.reduce(clip.frames) > padding) | (np.fmin.reduce(clip.frames) < padding)
        self.sector = find_sector(to_tensor(has_echo.view(np.uint8), device).bool())

    def outline(self) -> Floats:
        """The indices (P, 3) of the first and last voxel of the sector in each row, which hold all its extremes."""
        sector = to_array(self.sector)
        k, j = np.nonzero(sector.any(2))
        ends = sector.argmax(2)[k, j], sector.shape[2] - 1 - sector[..., ::-1].argmax(2)[k, j]
        return np.concatenate([np.stack([i, j, k], 1) for i in ends]).astype(np.float64)

    def mix(self, weights: Floats) -> Tensor:
        """That mix of the frames; zero outside the sector."""
        frames, survey = self.clip.frames, self.survey
        volumes = [
            (survey.without_nan(to_tensor(frames[n], self.device), frames), weights[n]) for n in np.flatnonzero(weights)
        ]
        mixed = (
            volumes[0][0] if len(volumes) == 1 else torch.stack([volume * weight for volume, weight in volumes]).sum(0)
        )
        return mixed * self.sector if survey.padding else mixed


class Resampler:
    """From a source to the voxels of ``target`` that its sector covers, listed by flat index in ``covered``."""

    def __init__(self, source: Source, target: Grid) -> None:
        self.source = source
        # In the source's own indices, float32 is enough however far off the headers' origin is.
        self.source_grid = Grid(source.clip.grid.shape, np.eye(4))
        self._target = target.moved(np.linalg.inv(source.clip.grid.index_to_world))
        self.covered = self._find_covered()
        self._coverage = self.sample(Sampler([source.sector.float()], self.source_grid))

    def frames(self, weights: Floats) -> Iterator[tuple[slice, Tensor]]:
        """Stretches of ``covered``, each with its values (voxels, len(weights)) in those mixes of the frames."""
        sampler = Sampler([self.source.mix(row) for row in weights], self.source_grid)
        for stretch, points in self.stretches():
            yield stretch, sampler.at(points).div_(self._coverage[stretch])

    def sample(self, sampler: Sampler) -> Tensor:
        """Any volume in the source's indices, at the covered voxels."""
        return torch.cat([sampler.at(points) for _, points in self.stretches()])

    def stretches(self) -> Iterator[tuple[slice, Tensor]]:
        size = batch_size(self.source.device, 8)
        for first in range(0, max(1, len(self.covered)), size):
            yield slice(first, first + size), voxel_points(self._target, self.covered[first : first + size])

    def _find_covered(self) -> Tensor:
        device, target = self.source.device, self._target
        sector = Sampler([self.source.sector.view(torch.uint8)], self.source_grid)
        reach = transform_points(
            np.linalg.inv(target.index_to_world),
            self.source_grid.part(-1, 1, tuple(np.add(self.source_grid.shape, 2))).corners,
        )[:, 2]
        slices = range(max(0, int(reach.min())), min(target.shape[0], int(reach.max()) + 2))
        area = target.shape[1] * target.shape[2]
        size = batch_size(device, 4 * area)
        covered = [torch.zeros(0, dtype=torch.int32, device=device)]
        for first in slices[::size]:
            slab = target.part((0, 0, first), 1, (min(size, slices.stop - first), *target.shape[1:]))
            seen = sector.nearest(torch.eye(4, device=device)[None], all_points(slab, device))
            covered.append(seen.flatten().nonzero()[:, 0].int() + first * area)
        return torch.cat(covered)


def frame_groups(frame_count: int, voxels_each: int) -> list[slice]:
    """The frames, in groups that are resampled together."""
    size = -(-frame_count // -(-frame_count // max(1, _VALUES_AT_ONCE // voxels_each)))
    return [slice(first, min(first + size, frame_count)) for first in range(0, frame_count, size)]


def to_frames(values: Tensor, voxels: Tensor, grid: Grid, dtype: DTypeLike, padding: float) -> Iterator[NDArray[Any]]:
    """A frame for each column of ``values``, whose rows belong to those ``voxels`` of the grid."""
    where = to_array(voxels).astype(np.intp)
    for column in values.T:
        if np.issubdtype(dtype, np.integer):
            column = column.round().clamp_(np.iinfo(dtype).min, np.iinfo(dtype).max)
        frame = np.full(grid.shape, padding, dtype)
        frame.ravel()[where] = to_array(column)
        yield frame


def resample_frames(clip: Clip, grid: Grid, weights: Floats | None = None) -> Iterator[NDArray[Any]]:
    """The clip's frames, or those mixes of them, on ``grid`` and in the clip's own type."""
    weights = np.eye(len(clip.frames)) if weights is None else weights
    resampler = Resampler(Source(clip), grid)
    for group in frame_groups(len(weights), max(clip.frames[0].size, len(resampler.covered))):
        values = torch.cat([values for _, values in resampler.frames(weights[group])])
        yield from to_frames(values, resampler.covered, grid, clip.frames.dtype, resampler.source.survey.padding)

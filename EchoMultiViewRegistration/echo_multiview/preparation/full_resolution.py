"""Carrying a clip onto another grid, without letting the padding darken the sector's edge."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.clip import Clip
from ..core.grid import Floats, Grid, affine, transform_points
from ..numerics.devices import batch_size
from ..numerics.sampler import Sampler, all_points, voxel_points
from ..numerics.tensors import CPU, to_array, to_tensor, transposed, zeros
from .sector import find_sector
from .statistics import inspect_clip

Box = tuple[slice, slice, slice]

_EVERYTHING = (slice(None),) * 3
_THINNEST_SLAB = 5  # slices
_VALUES_AT_ONCE = 140_000_000  # frames share the cost of a look-up, but each takes memory


class Source:
    """A clip at full resolution, with its sector."""

    def __init__(self, clip: Clip, device: torch.device = CPU) -> None:
        self.statistics = inspect_clip(clip)
        self.clip = clip = self.statistics.clip
        self.device = device
        padding = self.statistics.padding
        has_echo = (np.fmax.reduce(clip.frames) > padding) | (np.fmin.reduce(clip.frames) < padding)
        self.sector = find_sector(to_tensor(has_echo.view(np.uint8), device).bool())

    @cached_property
    def outline(self) -> Floats:
        """The indices (P, 3) of the first and last voxel of the sector in each row, which hold all its extremes."""
        sector = to_array(self.sector)
        k, j = np.nonzero(sector.any(2))
        ends = sector.argmax(2)[k, j], sector.shape[2] - 1 - sector[..., ::-1].argmax(2)[k, j]
        return np.concatenate([np.stack([i, j, k], 1) for i in ends]).astype(np.float64)

    def mix(self, weights: Floats, box: Box = _EVERYTHING) -> Tensor:
        """That mix of the frames; zero outside the sector."""
        mixed = self.statistics.mix(self.clip.frames[(..., *box)], weights, self.device)
        return mixed * self.sector[box] if self.statistics.padding else mixed


@dataclass(frozen=True)
class _Slab:
    """Some slices of the source, cropped to the sector, and the stretch of covered voxels that falls in them."""

    box: Box
    grid: Grid
    stretch: slice


class Resampler:
    """From a source to the voxels of ``target`` that its sector covers, listed by flat index in ``covered``.

    It goes slab by slab through the source, so that no full-size copy of a frame is ever made.
    """

    def __init__(self, source: Source, target: Grid) -> None:
        self.source = source
        # In the source's own indices, float32 is enough however far off the headers' origin is.
        self._indices = Grid(source.clip.grid.shape, np.eye(4))
        self._target = target.moved(np.linalg.inv(source.clip.grid.index_to_world))
        self._is_on_voxels = np.allclose(self._target.index_to_world, self._target.index_to_world.round(), 0, 1e-6)
        thickness = max(_THINNEST_SLAB, batch_size(source.device, 3 * source.sector[0].numel()))
        covered, slab_numbers = self._find_covered(thickness)
        self.covered = covered[slab_numbers.argsort(stable=True)]
        ends = [0, *torch.bincount(slab_numbers).cumsum(0).tolist()]
        self._slabs = [
            self._slab(number * thickness, thickness, slice(*stretch))
            for number, stretch in enumerate(itertools.pairwise(ends))
            if stretch[1] > stretch[0]
        ]

    def frames(self, weights: Floats) -> Iterator[tuple[slice, Tensor]]:
        """Stretches of ``covered``, each with its values (voxels, len(weights)) in those mixes of the frames."""
        for slab in self._slabs:
            volumes = [self.source.mix(row, slab.box) for row in weights]
            sampler = Sampler([*volumes, self.source.sector[slab.box].float()], slab.grid)
            for stretch, points in self.stretches(slab.stretch):
                yield stretch, within_sector(sampler.nearest_at(points) if self._is_on_voxels else sampler.at(points))

    def stretches(self, part: slice | None = None) -> Iterator[tuple[slice, Tensor]]:
        """Stretches of ``covered``, each with its points in the source's indices."""
        part, size = part or slice(0, len(self.covered)), batch_size(self.source.device, 12)
        for first in range(part.start, part.stop, size):
            stretch = slice(first, min(first + size, part.stop))
            yield stretch, voxel_points(self._target, self.covered[stretch])

    def _slab(self, first: int, thickness: int, stretch: slice) -> _Slab:
        slices = slice(max(0, first - 1), first + thickness + 1)
        shadow = to_array(self.source.sector[slices].view(torch.uint8).amax(0))
        rows, columns = (np.flatnonzero(shadow.any(axis)) for axis in (1, 0))
        box = slices, slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        return _Slab(
            box, self._indices.part((columns[0], rows[0], slices.start), 1, self.source.sector[box].shape), stretch
        )

    def _find_covered(self, thickness: int) -> tuple[Tensor, Tensor]:
        """The target's voxels whose nearest in the source is in the sector, and the slab that this lies in."""
        source, target, device = self.source, self._target, self.source.device
        numbers = (torch.arange(len(source.sector), device=device) // thickness + 1).short()
        sampler = Sampler([source.sector * numbers[:, None, None]], self._indices)
        outline = transform_points(np.linalg.inv(target.index_to_world), source.outline)
        margin = np.abs(np.linalg.inv(target.index_to_world)[:3, :3]).sum(1) / 2  # half a voxel of the source
        low = np.maximum(np.floor(outline.min(0, initial=np.inf) - margin), 0)
        size = np.minimum(np.ceil(outline.max(0, initial=-np.inf) + margin) + 1, target.size) - low
        found = [(torch.zeros(0, dtype=torch.int32, device=device), numbers[:0])]
        if (size > 0).all():
            width, height, depth = size.astype(int).tolist()
            step = batch_size(device, 4 * width * height)
            in_target = Grid((depth, height, width), affine(shift=low))
            for first in range(0, depth, step):
                part = in_target.part((0, 0, first), 1, (min(step, depth - first), height, width))
                points = all_points(part.moved(target.index_to_world), device)
                slabs = sampler.nearest_at(points).flatten()
                seen = slabs.nonzero()[:, 0].int()
                i, j, k = voxel_points(part, seen)[:3].int()
                found.append((i + target.shape[2] * (j + target.shape[1] * k), slabs.index_select(0, seen) - 1))
        covered, slab_numbers = (torch.cat(parts) for parts in zip(*found, strict=True))
        return covered, slab_numbers


def within_sector(sampled: Tensor) -> Tensor:
    """Samples of frames and then of their sector, without the darkening that the padding brings."""
    return sampled[:, :-1] / sampled[:, -1:].clamp_min(1e-6)


def frame_groups(frame_count: int, voxels_each: int) -> list[slice]:
    """The frames, in groups that are resampled together."""
    size = -(-frame_count // -(-frame_count // max(1, _VALUES_AT_ONCE // voxels_each)))
    return [slice(first, min(first + size, frame_count)) for first in range(0, frame_count, size)]


def to_frames(
    values: Tensor, voxels: Tensor, grid: Grid, dtype: np.dtype[Any], padding: float
) -> Iterator[NDArray[Any]]:
    """A frame for each column of ``values``, which it uses up. The rows belong to those ``voxels`` of the grid."""
    where = to_array(voxels).astype(np.intp)
    columns, step = np.empty(values.shape[::-1], dtype), batch_size(values.device, values.shape[1])
    for first in range(0, len(values), step):
        rows = values[first : first + step]
        if np.issubdtype(dtype, np.integer):
            rows.round_().clamp_(np.iinfo(dtype).min, np.iinfo(dtype).max)
        columns[:, first : first + step] = to_array(transposed(rows))
    for column in columns:
        frame = np.full(grid.shape, padding, dtype)
        frame.ravel()[where] = column
        yield frame


def resample_frames(clip: Clip, grid: Grid, weights: Floats | None = None) -> Iterator[NDArray[Any]]:
    """The clip's frames, or those mixes of them, on ``grid`` and in the clip's own type."""
    weights = np.eye(len(clip.frames)) if weights is None else weights
    resampler = Resampler(Source(clip), grid)
    for group in frame_groups(len(weights), 1 + len(resampler.covered)):
        values = zeros((len(resampler.covered), len(weights[group])), CPU)
        for stretch, part in resampler.frames(weights[group]):
            values[stretch] = part
        yield from to_frames(values, resampler.covered, grid, clip.frames.dtype, resampler.source.statistics.padding)

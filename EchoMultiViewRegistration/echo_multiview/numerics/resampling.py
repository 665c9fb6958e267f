"""Resampling large volumes piece by piece. A *place* is a fractional voxel index (i, j, k)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from ..core.grid import Floats, Grid, transform_points
from .devices import batch_size
from .filters import separable
from .sampler import corner_weights
from .tensors import to_array, to_tensor, zeros
from .workers import side_by_side

Box = tuple[slice, ...]
"""Part of a volume, as slices along k, j and i."""

Volumes = TypeVar("Volumes", Tensor, NDArray[Any])

_VALUES_OF_A_TILES_VOXEL = 8
_TRANSPOSES_TO_A_CACHE = 4
_CACHES_TO_A_SLAB = 4  # a whole slab may be that large, since only the rectangle around the sector is read


def tiles(grid: Grid, device: torch.device) -> list[Box]:
    """Bundles of whole lines along i that fill the grid. They are thin, so a sector cuts each at nearly one place."""
    depth, height, width = grid.shape
    lines = batch_size(device, _VALUES_OF_A_TILES_VOXEL * width)
    slices = min(depth, math.isqrt(lines))
    return [*itertools.product(even_parts(depth, slices), even_parts(height, lines // slices), [slice(0, width)])]


def even_parts(length: int, most: int) -> list[slice]:
    ends = np.linspace(0, length, math.ceil(length / most) + 1).astype(int).tolist()
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def coarser(grid: Grid, spacing: float) -> Grid:
    """Every few voxels, about that far apart, and reaching at least as far as the grid."""
    skip = np.maximum(np.round(spacing / grid.spacing), 1)
    return grid.part(0, skip, tuple((np.ceil((grid.size - 1) / skip).astype(int) + 1)[::-1].tolist()))


def whole(grid: Grid) -> Box:
    return tuple(slice(0, length) for length in grid.shape)


def in_box(volumes: Volumes, box: Box) -> Volumes:
    """A view of ``volumes[..., k, j, i]``."""
    along_k, along_j, along_i = box
    return volumes[..., along_k, along_j, along_i]


def box_grid(grid: Grid, box: Box) -> Grid:
    return grid.part([side.start for side in box[::-1]], 1, tuple(side.stop - side.start for side in box))


def bounding_box(region: NDArray[np.bool_], margin: int = 0) -> Box | None:
    """Of any number of axes. ``None`` for an empty region."""
    box = []
    for axis, length in enumerate(region.shape):
        filled = np.flatnonzero(region.any(tuple(other for other in range(region.ndim) if other != axis)))
        if not len(filled):
            return None
        box.append(slice(max(0, int(filled[0]) - margin), min(length, int(filled[-1]) + 1 + margin)))
    return tuple(box)


def box_around(grid: Grid, points: Floats, margin: float = 0.0) -> Box:
    """Of the voxels around those points, and that many millimetres more. It is never empty."""
    places = transform_points(np.linalg.inv(grid.index_to_world), points)
    low = np.clip(np.floor(places.min(0) - margin / grid.spacing), 0, grid.size - 1).astype(int)
    high = np.clip(np.ceil(places.max(0) + margin / grid.spacing), 0, grid.size - 1).astype(int) + 1
    return tuple(map(slice, low[::-1].tolist(), high[::-1].tolist()))


def cut(volume: NDArray[Any], box: Box, shift: tuple[int, ...]) -> NDArray[Any]:
    """What lies ``shift`` (i, j, k) whole voxels on from the box; zero beyond the volume."""
    if not any(shift) and all(side.stop <= length for side, length in zip(box, volume.shape, strict=True)):
        return volume[box]
    inside, missing = [], []
    for side, step, length in zip(box, shift[::-1], volume.shape, strict=True):
        start = min(max(side.start + step, 0), length)
        stop = min(max(side.stop + step, 0), length)
        lacking = (side.stop - side.start) - (stop - start)
        before = min(max(0, -(side.start + step)), lacking)
        inside.append(slice(start, stop))
        missing.append((before, lacking - before))
    part = volume[tuple(inside)]
    return np.pad(part, missing) if any(map(any, missing)) else part


class Stretcher:
    """Linear interpolation of smooth volumes, from a grid onto boxes of a finer one with the same axes."""

    def __init__(self, grid: Grid, target: Grid, device: torch.device) -> None:
        to_places = np.linalg.solve(grid.index_to_world, target.index_to_world)
        self._axes = []  # for i, j and k: the target's places, and the matrix (target, grid)
        for axis, (length, count) in enumerate(zip(grid.size, target.size, strict=True)):
            places = np.clip(to_places[axis, 3] + to_places[axis, axis] * np.arange(count), 0, length - 1)
            matrix = np.maximum(1 - abs(places[:, None] - np.arange(length)), 0)
            self._axes.append((places.tolist(), to_tensor(matrix, device)))

    def __call__(self, volumes: Tensor, box: Box) -> Tensor:
        """From ``[..., k, j, i]``."""
        matrices, needed = [], []
        for (places, matrix), side in zip(self._axes, box[::-1], strict=True):
            needed.append(slice(int(places[side.start]), math.ceil(places[side.stop - 1]) + 1))
            matrices.append(matrix[side, needed[-1]])
        return separable(in_box(volumes, tuple(needed[::-1])).contiguous(), matrices)


def shifted_sharply(volume: Tensor, shift: ArrayLike) -> Tensor:
    """What lies that many voxels on from each, by Keys' cubic interpolation, which hardly blurs."""
    matrices = []
    for length, step in zip(volume.shape[::-1], np.asarray(shift), strict=True):
        distance = abs(np.arange(length)[:, None] + step - np.arange(length))
        near = (1.5 * distance - 2.5) * distance**2 + 1
        far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
        matrices.append(to_tensor(np.select([distance < 1, distance < 2], [near, far]), volume.device))
    return separable(volume, matrices)


def nearest_voxels(places: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """For places (3, ...): the flat index of the nearest voxel, and whether the place lies within the volume."""
    rounded = places.round()
    i, j, k = clamped = _clamped(rounded, shape)
    is_within = rounded.sub_(clamped).abs_().sum(0) == 0
    line = j.add(k, alpha=shape[1]).int()  # the whole index may be too large for a float32
    return i.int().add_(line, alpha=shape[2]), is_within


def _clamped(places: Tensor, shape: tuple[int, ...]) -> Tensor:
    clamped = torch.empty_like(places)
    for axis, length in enumerate(shape[::-1]):
        torch.clamp(places[axis], 0, length - 1, out=clamped[axis])
    return clamped


def nearest_values(volume: NDArray[Any], places: Tensor) -> NDArray[Any]:
    """In the volume's own type, whatever that is; zero beyond it."""
    voxels, is_within = nearest_voxels(places, volume.shape)
    values = volume.take(to_array(voxels))
    values[~to_array(is_within)] = 0
    return values


class SectorTable:
    """Trilinear interpolation of many channels within a sector, whose edge the padding does not darken.

    As in ``Sampler``, a sample is a weighted bag of eight rows. This table holds only the rectangle around the
    sector in each slab of slices, and for clips of bytes only half precision, so that whole clips fit in it.
    """

    def __init__(
        self, sector: NDArray[np.bool_], needed: NDArray[np.bool_], read: Callable[[Box], Tensor], like: Tensor
    ) -> None:
        """For the ``needed`` part of the sector. ``read`` gives a new tensor ``[c, k, j, i]`` for a box.

        ``like`` (C,) has the table's type and device.
        """
        channels = len(like)
        depth, height, _ = sector.shape
        boxes = _slabs_around(needed, batch_size(like.device, sector[0].size * channels // _CACHES_TO_A_SLAB))
        firsts = np.cumsum([0, *(sector[box].size for box in boxes)]).tolist()  # each box's first row, and the end
        self._table = _empty_table(firsts[-1] or 1, channels + 1, like)
        line_starts = np.zeros((depth, height), np.int32)  # the row that voxel [k, j, 0] has, or would have

        def fill(number: int) -> None:
            box, first = boxes[number], firsts[number]
            slices, lines, width = sector[box].shape
            rows = self._table[first : firsts[number + 1]]
            inside = to_tensor(sector[box].view(np.uint8), like.device)
            columns = read(box).mul_(inside).to(like.dtype).flatten(1)
            for part in even_parts(len(rows), batch_size(like.device, _TRANSPOSES_TO_A_CACHE * channels)):
                rows[part, :-1] = columns[:, part].T
            rows[:, -1] = inside.flatten()
            line_starts[box[:2]] = first - box[2].start + width * np.arange(slices * lines).reshape(slices, lines)

        side_by_side(fill, range(len(boxes)))
        padded = np.pad(line_starts, (0, 1), "edge")
        corners = [padded[k : k + depth, j : j + height] + i for k, j, i in itertools.product((0, 1), repeat=3)]
        self._corner_rows = torch.from_dlpack(np.stack(corners, -1).reshape(-1, 8)).to(like.device)
        self._shape = sector.shape

    def at(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """For places (3, P): sums (P, C), and the share (P,) of the sector in them, by which they must be divided.

        Both are meaningless where the nearest voxel is not in the needed part.
        """
        places = _clamped(places, self._shape)
        lower = places.int()
        weights = corner_weights(places.sub_(lower), self._table.dtype)
        i, j, k = lower
        rows = self._corner_rows.index_select(0, j.add(k, alpha=self._shape[1])).add_(i[:, None])
        rows.clamp_(0, len(self._table) - 1)
        sums = functional.embedding_bag(rows, self._table, per_sample_weights=weights, mode="sum").float()
        return sums[:, :-1], sums[:, -1]


def _slabs_around(sector: NDArray[np.bool_], thickness: int) -> list[Box]:
    """Boxes that hold the sector and every voxel next to it."""
    boxes: list[Box] = []
    for first in range(0, len(sector), thickness):
        stop = min(first + thickness, len(sector))
        if rectangle := bounding_box(sector[max(0, first - 1) : stop + 1].max(0), margin=1):
            boxes.append((slice(first, stop), *rectangle))
    return boxes


def _empty_table(rows: int, columns: int, like: Tensor) -> Tensor:
    words = -(-rows * columns * like.element_size() // 4)
    return zeros([words], like.device).view(like.dtype)[: rows * columns].view(rows, columns)


def store(values: Tensor, volumes: NDArray[Any]) -> None:
    """Use up ``values[k, j, i, c]`` on ``volumes[c, k, j, i]``, rounded and kept within their type."""
    if np.issubdtype(volumes.dtype, np.integer):
        limits = np.iinfo(volumes.dtype)
        values.round_().clamp_(float(limits.min), float(limits.max))
    if volumes.dtype == np.uint8:
        values = values.short().byte()  # three times as fast as in one step
    volumes[:] = np.moveaxis(np.from_dlpack(values.cpu()), -1, 0)

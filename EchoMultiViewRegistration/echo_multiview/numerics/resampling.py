"""Resampling large volumes piece by piece. A *place* is a fractional voxel index (i, j, k)."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from ..core.grid import Grid
from .devices import batch_size
from .filters import separable
from .tensors import to_array, to_tensor, transposed, zeros

Box = tuple[slice, ...]
"""Part of a volume, as slices along k, j and i."""

Volumes = TypeVar("Volumes", Tensor, NDArray[Any])

_VALUES_OF_A_TILES_VOXEL = 6


def tiles(grid: Grid, device: torch.device) -> list[Box]:
    """Boxes that fill the grid. They are near cubes, so that each falls on a compact part of any other volume."""
    volume = float(batch_size(device, _VALUES_OF_A_TILES_VOXEL))
    cuts = []
    for axis, length in enumerate(grid.shape):
        count = round(length / volume ** (1 / (3 - axis))) or 1
        ends = np.linspace(0, length, count + 1).astype(int).tolist()
        cuts.append([slice(*pair) for pair in itertools.pairwise(ends)])
        volume /= length / count
    return [*itertools.product(*cuts)]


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


def cut(volume: NDArray[Any], box: Box, shift: tuple[int, ...]) -> NDArray[Any]:
    """What lies ``shift`` (i, j, k) whole voxels on from the box; zero beyond the volume."""
    inside, missing = [], []
    for side, step, length in zip(box, shift[::-1], volume.shape, strict=True):
        start, stop = (min(max(end + step, 0), length) for end in (side.start, side.stop))
        lacking = (side.stop - side.start) - (stop - start)
        before = min(max(0, -(side.start + step)), lacking)
        inside.append(slice(start, stop))
        missing.append((before, lacking - before))
    part = volume[tuple(inside)]
    return part if not any(map(any, missing)) else np.pad(part, missing)


def stretched(volumes: Tensor, grid: Grid, target: Grid) -> Tensor:
    """Smooth volumes ``[..., k, j, i]``, linearly interpolated onto a grid with the same axes."""
    to_places = np.linalg.solve(grid.index_to_world, target.index_to_world)
    matrices, needed = [], []
    for axis, (length, count) in enumerate(zip(grid.size, target.size, strict=True)):
        places = np.clip(to_places[axis, 3] + to_places[axis, axis] * np.arange(count), 0, length - 1)
        nearby = np.arange(int(places[0]), int(np.ceil(places[-1])) + 1)
        matrices.append(to_tensor(np.maximum(1 - abs(places[:, None] - nearby), 0), volumes.device))
        needed.append(slice(nearby[0], nearby[-1] + 1))
    return separable(in_box(volumes, tuple(needed[::-1])).contiguous(), matrices)


def shifted(volume: Tensor, shift: ArrayLike) -> Tensor:
    """What lies that many voxels on from each, by Keys' cubic interpolation, which hardly blurs."""
    matrices = []
    for length, step in zip(volume.shape[::-1], np.asarray(shift), strict=True):
        distance = abs(np.arange(length)[:, None] + step - np.arange(length))
        near = (1.5 * distance - 2.5) * distance**2 + 1
        far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
        matrices.append(to_tensor(np.select([distance < 1, distance < 2], [near, far]), volume.device))
    return separable(volume, matrices)


def nearest_voxels(places: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """For places (3, P): the flat index of the nearest voxel, and whether the place lies within the volume."""
    rounded = places.round()
    clamped = rounded.clamp_min(0).clamp_max_(to_tensor(np.array(shape[::-1])[:, None] - 1, places.device))
    is_within = (clamped - rounded).abs_().sum(0) == 0
    i, j, k = clamped.int()
    return i.add(j, alpha=shape[2]).add_(k, alpha=shape[1] * shape[2]), is_within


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

    def __init__(self, sector: NDArray[np.bool_], read: Callable[[Box], Tensor], channels: int, like: Tensor) -> None:
        """``read`` gives the channels ``[c, k, j, i]`` in a box; ``like`` has the table's type and device."""
        depth, height, _ = sector.shape
        boxes = _slabs_around(sector, batch_size(like.device, sector[0].size * channels // 4))
        shapes = [sector[box].shape for box in boxes]
        # A place on the very last voxel reaches one row further, with no weight.
        self._table = _empty_table(sum(int(np.prod(shape)) for shape in shapes) + 1, channels + 1, like)
        line_starts = np.zeros((depth, height), np.int32)  # the row that voxel [k, j, 0] has, or would have
        first = 0
        for box, (slices, lines, width) in zip(boxes, shapes, strict=True):
            rows = self._table[first : first + slices * lines * width]
            inside = to_tensor(sector[box].view(np.uint8), like.device)
            rows[:, :-1] = (read(box) * inside).to(like.dtype).flatten(1).T
            rows[:, -1] = inside.flatten()
            line_starts[box[:2]] = first - box[2].start + width * np.arange(slices * lines).reshape(slices, lines)
            first += len(rows)
        padded = np.pad(line_starts, (0, 1), "edge")
        corners = [padded[k : k + depth, j : j + height] + i for k, j, i in itertools.product((0, 1), repeat=3)]
        self._corner_rows = torch.from_dlpack(np.stack(corners, -1).reshape(-1, 8)).to(like.device)
        self._height = height
        self._last_place = to_tensor(np.array(sector.shape[::-1])[:, None] - 1, like.device)

    def at(self, places: Tensor) -> Tensor:
        """Values (P, C) at places (3, P) whose nearest voxels lie in the sector."""
        places = places.clamp_min(0).clamp_max_(self._last_place)
        lower = places.int()
        fractions = places.sub_(lower)
        along_i, along_j, along_k = torch.stack([1 - fractions, fractions], 1)
        weights = (along_k[:, None, None] * (along_j[:, None] * along_i)).flatten(0, 2).to(self._table.dtype)
        i, j, k = lower
        rows = self._corner_rows.index_select(0, j.add(k, alpha=self._height)).add_(i[:, None])
        sums = functional.embedding_bag(rows, self._table, per_sample_weights=transposed(weights), mode="sum").float()
        return sums[:, :-1] / sums[:, -1:]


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


def to_type(values: Tensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Values, which it uses up, that numpy can assign to an array of that type without wrapping or truncating."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        values.round_().clamp_(float(limits.min), float(limits.max))
    return np.from_dlpack(values.cpu())

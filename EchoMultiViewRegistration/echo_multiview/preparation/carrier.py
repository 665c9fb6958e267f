"""Linear interpolation of a whole clip through a ``ViewMapping``, tile by tile."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.grid import Floats, Grid, affine, transform_points
from ..core.mapping import ViewMapping
from ..numerics.resampling import (
    Box,
    SectorTable,
    Stretcher,
    bounding_box,
    coarser,
    cut,
    even_parts,
    nearest_voxels,
    whole,
)
from ..numerics.sampler import all_points
from ..numerics.splines import displacements_of
from ..numerics.tensors import to_array, to_tensor
from .paired_frames import PairedFrames
from .sector import Voxels
from .source import Source

_BYTES_AT_ONCE = 800e6  # frames share the cost of a look-up, but each takes memory
_BYTES_IN_A_BAND = 350e6
_TABLE_OVER_SECTOR = 1.2
_BLOCK = 6  # voxels
_NODES_TO_A_SPAN = 5  # of a bend, which is taken as straight between them
_LEAST_SHARE_OF_THE_NEAREST = 0.1  # of eight voxels, it has an eighth at least
_ROUNDING_IN_A_PLACE = 1e-3  # voxels


@dataclass(frozen=True)
class Tone:
    """A change of grey scale."""

    gain: float = 1.0
    offset: float = 0.0

    def __call__(self, value: float) -> float:
        return self.gain * value + self.offset

    def then(self, other: Tone) -> Tone:
        return Tone(other.gain * self.gain, other(self.offset))


SAME_TONE = Tone()


@dataclass(frozen=True)
class Patch:
    """What a view sees of a tile: the stretch of its lines in which it sees anything."""

    box: Box
    sums: Tensor  # [k, j, i, frame]
    scale: Tensor  # [k, j, i, 1]: what turns the sums into values; 0 where the view does not see

    @property
    def values(self) -> Tensor:
        return self.sums * self.scale


class Carrier:
    """Linear interpolation of a source, in many fixed frames at once, a tile of ``grid`` at a time."""

    def __init__(
        self,
        source: Source,
        mapping: ViewMapping,
        grid: Grid,
        fixed_frames: slice = slice(None),
        tone: Tone = SAME_TONE,
        for_bytes: bool = False,
    ) -> None:
        """``for_bytes`` allows a clip of bytes an error of a quarter of a grey level, which halves the memory."""
        self._source = source
        self._tone = tone
        self._frames = PairedFrames(source, mapping, fixed_frames)
        self._sector = torch.from_dlpack(self._frames.sector.view(np.uint8)).to(source.device)
        in_source = _in_indices(grid, mapping, source.grid)
        bend_reach = (mapping.bend.reach if mapping.bend else 0.0) / grid.spacing
        self._has_sector, self._blocks, self._block_reach = _sector_blocks(self._sector, in_source, bend_reach)
        self._width = grid.shape[2]
        self._offset = tuple(in_source.origin.round().astype(int).tolist())
        self._precision = _precision(source, for_bytes)
        self._table: SectorTable | None = None
        self._is_copy = mapping.bend is None and _is_on_voxels(in_source)
        if not self._is_copy:
            nodes = coarser(grid, _node_spacing(mapping, grid))
            self._node_places = places_in(source.grid, mapping, nodes, source.device).view(3, *nodes.shape)
            self._stretch = Stretcher(nodes, grid, source.device)

    @property
    def table_slices(self) -> Floats:
        """For each block of the source that its tables will hold, the slice of the grid in which it lands."""
        return self._blocks[2, : 0 if self._is_copy else None]

    def load(self, slices: slice, is_last: bool = True) -> None:
        """Make ready for tiles in those slices of the grid, in place of any before."""
        self._table = None
        if self._is_copy:
            return
        sector = self._frames.sector
        is_needed = np.zeros_like(self._has_sector)
        is_needed[self._has_sector] = self._are_near(slices, axis=2)
        needed = sector
        if not np.array_equal(is_needed, self._has_sector):
            for axis in (2, 1, 0):
                is_needed = is_needed.repeat(_BLOCK, axis)
            needed = sector & is_needed[whole(self._source.grid)]
        like = torch.empty(self._frames.count, dtype=self._precision, device=self._source.device)
        self._table = SectorTable(sector, needed, self._read, like)
        if is_last:
            self._frames.release()

    def patch(self, tile: Box) -> Patch | None:
        """Of whole lines. A voxel is seen if its nearest in the source lies in the sector."""
        box = self._near_sector(tile)
        if box is None:
            return None
        if self._is_copy:
            return self._copied(box)
        assert self._table is not None, "load comes first"
        return self._interpolated(box, self._table)

    def _are_near(self, side: slice, axis: int) -> Voxels:
        """Which blocks may reach into that stretch of the grid's i (0), j or k."""
        centres, reach = self._blocks[axis], self._block_reach[axis]
        return (centres > side.start - reach) & (centres < side.stop + reach)

    def _near_sector(self, tile: Box) -> Box | None:
        along_k, along_j, _ = tile
        i, reach = (
            self._blocks[0, self._are_near(along_k, axis=2) & self._are_near(along_j, axis=1)],
            self._block_reach[0],
        )
        if not len(i):
            return None
        start, stop = max(0, int(i.min() - reach)), min(self._width, int(i.max() + reach) + 1)
        return (along_k, along_j, slice(start, stop)) if start < stop else None

    def _copied(self, box: Box) -> Patch | None:
        inside = cut(self._frames.sector, box, self._offset)
        if not (seen := bounding_box(inside)):
            return None
        box = _narrowed(box, seen[2])
        scale = to_tensor(inside[..., seen[2], None].view(np.uint8), self._source.device)
        return Patch(box, self._read(box, self._offset).movedim(0, -1), scale)

    def _interpolated(self, box: Box, table: SectorTable) -> Patch | None:
        places = self._stretch(self._node_places, box)
        nearest, is_within = nearest_voxels(places, self._source.grid.shape)
        inside = self._sector.view(-1).index_select(0, nearest.flatten()).view_as(nearest).mul_(is_within)
        if not (seen := bounding_box(to_array(inside.flatten(0, 1).amax(0)))):
            return None
        inside = inside[..., seen[0]]
        sums, share = table.at(places[..., seen[0]].flatten(1))
        scale = inside / share.view_as(inside).clamp_min(_LEAST_SHARE_OF_THE_NEAREST)
        return Patch(_narrowed(box, seen[0]), sums.unflatten(0, inside.shape), scale[..., None])

    def _read(self, box: Box, offset: tuple[int, ...] = (0, 0, 0)) -> Tensor:
        values = self._frames.read(box, offset)
        return values if self._tone == SAME_TONE else values.mul_(self._tone.gain).add_(self._tone.offset)


def _narrowed(box: Box, part: slice) -> Box:
    """To that part of its lines."""
    along_k, along_j, along_i = box
    return along_k, along_j, slice(along_i.start + part.start, along_i.start + part.stop)


def _sector_blocks(sector: Tensor, in_source: Grid, bend_reach: Floats) -> tuple[Voxels, Floats, Floats]:
    """Which blocks hold the sector; and in the target's indices, their centres (3, n) and how far (3,) they reach."""
    spare = [-length % _BLOCK for length in sector.shape[::-1]]
    filled = functional.pad(sector, (0, spare[0], 0, spare[1], 0, spare[2]))
    for axis in range(3):
        filled = filled.unflatten(axis, (-1, _BLOCK)).amax(axis + 1)
    to_target = np.linalg.inv(in_source.index_to_world)
    has_sector = to_array(filled) > 0
    centres = np.argwhere(has_sector)[:, ::-1] * _BLOCK + (_BLOCK - 1) / 2
    reach = abs(to_target[:3, :3]).sum(1) * _BLOCK / 2 + bend_reach + 1
    return has_sector, np.ascontiguousarray(transform_points(to_target, centres).T), reach


def _node_spacing(mapping: ViewMapping, grid: Grid) -> float:
    """Of the voxels whose places are worked out exactly. Those between are interpolated."""
    return _BLOCK * grid.spacing.min() if mapping.bend is None else mapping.bend.grid.spacing.min() / _NODES_TO_A_SPAN


def places_in(moving: Grid, mapping: ViewMapping, grid: Grid, device: torch.device) -> Tensor:
    """(3, P): where each voxel of ``grid`` lies in the moving clip, apart from the drift."""
    # In the clip's own indices, float32 is enough however far off the headers' origin is.
    places = all_points(_in_indices(grid, mapping, moving), device)[:3]
    if mapping.bend is None:
        return places
    to_indices = np.linalg.inv(mapping.moving_to_fixed @ moving.index_to_world)[:3, :3]
    return places.addmm_(to_tensor(to_indices, device), displacements_of(mapping.bend, grid, device).flatten(1))


def _in_indices(grid: Grid, mapping: ViewMapping, moving: Grid) -> Grid:
    return grid.moved(np.linalg.inv(mapping.moving_to_fixed @ moving.index_to_world))


def _is_on_voxels(in_indices: Grid) -> bool:
    """Whether the grid is a stretch of the source's own, so that nothing need be interpolated."""
    upright = Grid(in_indices.shape, affine(shift=in_indices.origin.round()))
    return np.allclose(in_indices.corners, upright.corners, 0, _ROUNDING_IN_A_PLACE)


def _precision(source: Source, for_bytes: bool) -> torch.dtype:
    return torch.half if for_bytes and source.frames.itemsize == 1 else torch.float


def frame_groups(frame_count: int, bytes_each: float) -> list[slice]:
    """The frames, in groups that are carried together."""
    return even_parts(frame_count, int(_BYTES_AT_ONCE / max(1, bytes_each)) or 1)


def bands(carriers: list[Carrier], boxes: list[Box], table_size: float) -> list[list[Box]]:
    """The tiles, in bands of slices whose tables are about alike, and take less memory than the whole's."""
    count = math.ceil(table_size / _BYTES_IN_A_BAND)
    landings = np.concatenate([carrier.table_slices for carrier in carriers])
    if count < 2 or not len(landings):
        return [boxes]
    borders = np.quantile(landings, np.arange(1, count) / count)
    by_band = itertools.groupby(boxes, lambda box: np.searchsorted(borders, (box[0].start + box[0].stop) / 2))
    return [[*band] for _, band in by_band]


def table_bytes(source: Source, mapping: ViewMapping, for_bytes: bool = False) -> float:
    """About what a ``Carrier`` takes for each frame."""
    table = float(np.count_nonzero(source.sector)) * _TABLE_OVER_SECTOR * _precision(source, for_bytes).itemsize
    return table + (source.frames[0].nbytes if mapping.motion else 0)

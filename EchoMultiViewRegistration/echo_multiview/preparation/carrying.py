"""Carrying a clip or a mask through a ``ViewMapping``, onto a grid in the fixed view's space and the fixed frames."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Grid, MovingToFixed, affine
from ..core.mapping import Moment, ViewMapping
from ..numerics.resampling import (
    Box,
    SectorTable,
    box_grid,
    in_box,
    nearest_values,
    nearest_voxels,
    stretched,
    tiles,
    to_type,
)
from ..numerics.sampler import all_points
from ..numerics.splines import displacements_of
from ..numerics.tensors import CPU, to_tensor, transposed
from .paired_frames import PairedFrames, frame_shares, moment_shift, paths_through
from .source import Source

INTERPOLATIONS = ("linear", "nearest")

_BYTES_AT_ONCE = 800e6  # frames share the cost of a look-up, but each takes memory
_ROUNDING_IN_A_PLACE = 1e-3  # voxels
_LEAST_SHARE_OF_A_DRAWING = 1 / 3  # of the way between two frames


@dataclass(frozen=True)
class Tone:
    """A change of grey scale."""

    gain: float = 1.0
    offset: float = 0.0


SAME_TONE = Tone()


@dataclass(frozen=True)
class Patch:
    """What a view sees of a box."""

    voxels: Tensor  # (P,): flat indices in the box
    values: Tensor  # (P, frames)


class Carrier:
    """Linear interpolation of a source, in many fixed frames at once, a box of ``grid`` at a time."""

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
        self._mapping = mapping
        self._grid = grid
        self._tone = tone
        self._frames = PairedFrames(source, mapping, fixed_frames)
        self._sector = torch.from_dlpack(self._frames.sector.view(np.uint8).ravel()).to(source.device)
        self._in_source = _in_indices(grid, mapping, source.grid)
        self._bend_reach = 0.0 if mapping.bend is None else np.linalg.norm(mapping.bend.coefficients, axis=0).max()
        self._table = None
        if mapping.bend is not None or not _is_on_voxels(self._in_source):
            like = torch.empty(0, dtype=_precision(source, for_bytes), device=source.device)
            self._table = SectorTable(self._frames.sector, self._read, self._frames.count, like)

    def patch(self, box: Box) -> Patch | None:
        """At the voxels whose nearest in the source lies in its sector; ``None`` if there are none."""
        source = self._source
        reached = self._reached_from(box)
        if not self._frames.sector[reached].any():
            return None
        places = places_in(source.grid, self._mapping, box_grid(self._grid, box), source.device)
        nearest, is_within = nearest_voxels(places, source.grid.shape)
        voxels = self._sector.index_select(0, nearest).mul_(is_within).nonzero()[:, 0]
        if not len(voxels):
            return None
        if self._table is not None:
            return Patch(voxels, self._table.at(places.index_select(1, voxels)))
        inside = to_tensor(self._frames.sector[reached].view(np.uint8), source.device).flatten().nonzero()[:, 0]
        return Patch(voxels, transposed(self._read(reached).flatten(1)).index_select(0, inside))

    def _reached_from(self, box: Box) -> Box:
        """The source's voxels that can be nearest to one in the box."""
        corners = box_grid(self._in_source, box).corners
        margin = self._bend_reach / self._source.grid.spacing
        low = np.clip(np.round(corners.min(0) - margin), 0, self._source.grid.size).astype(int)
        high = np.clip(np.round(corners.max(0) + margin) + 1, 0, self._source.grid.size).astype(int)
        return tuple(map(slice, low[::-1].tolist(), high[::-1].tolist()))

    def _read(self, box: Box) -> Tensor:
        values = self._frames.read(box)
        return values if self._tone == SAME_TONE else values.mul_(self._tone.gain).add_(self._tone.offset)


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
    group_count = min(frame_count, int(np.ceil(frame_count * bytes_each / _BYTES_AT_ONCE)) or 1)
    ends = np.linspace(0, frame_count, group_count + 1).astype(int).tolist()
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def table_bytes(source: Source, for_bytes: bool = False) -> int:
    """About what a ``Carrier`` takes for each frame."""
    return int(np.count_nonzero(source.sector)) * _precision(source, for_bytes).itemsize * 9 // 8


def carry_frames(clip: Clip, mapping: ViewMapping, grid: Grid, interpolation: str = "linear") -> Iterator[NDArray[Any]]:
    """The moving clip on ``grid`` in each fixed frame, in its own type. A frame with no partner is all padding.

    ``linear`` blends the paired frames, within the sector. ``nearest``, for labels, takes single voxels of the frame
    that counts most, and its padding is 0.
    """
    if interpolation not in INTERPOLATIONS:
        raise InputError(f"The interpolation must be one of {', '.join(INTERPOLATIONS)}, not {interpolation!r}.")
    if interpolation == "linear":
        return _linear_frames(Source.of(clip), mapping, grid)
    carried = _nearest_frames(dict(enumerate(clip.frames)), clip.grid, mapping, grid)
    return (np.zeros(grid.shape, clip.frames.dtype) if frame is None else frame for frame in carried)


def carry_mask(mask: Mask, mapping: ViewMapping, grid: Grid) -> Mask:
    """A mask of the moving view on ``grid``, in those fixed frames that are paired with a drawing."""
    carried = _nearest_frames(dict(zip(mask.frame_numbers, mask.voxels, strict=True)), mask.grid, mapping, grid)
    drawn = {number: frame for number, frame in enumerate(carried) if frame is not None and frame.any()}
    if not drawn:
        raise InputError(f"No drawing of the mask '{mask.name}' falls on the grid, in a frame that has a partner.")
    return Mask(np.stack([*drawn.values()]), grid, mask.name, tuple(drawn))


def resample_frames(clip: Clip, grid: Grid) -> Iterator[NDArray[Any]]:
    """The clip's own frames, from where its header puts them."""
    return carry_frames(clip, ViewMapping.steady(MovingToFixed(np.eye(4)), np.eye(len(clip.frames))), grid)


def _linear_frames(source: Source, mapping: ViewMapping, grid: Grid) -> Iterator[NDArray[Any]]:
    dtype, padding = source.frames.dtype, source.statistics.padding
    for group in frame_groups(len(mapping.frame_pairing), table_bytes(source) + grid.size.prod() * dtype.itemsize):
        carrier = Carrier(source, mapping, grid, group)
        frames = np.full((group.stop - group.start, *grid.shape), padding, dtype)
        for box in tiles(grid, CPU):
            if patch := carrier.patch(box):
                tile = in_box(frames, box)
                values = patch.values.new_full((tile[0].size, len(frames)), padding)
                tile[:] = to_type(values.index_copy_(0, patch.voxels, patch.values), dtype).T.reshape(tile.shape)
        frames[~mapping.frame_pairing[group].any(1)] = padding
        yield from frames


def _nearest_frames(
    volumes: Mapping[int, NDArray[Any]], moving: Grid, mapping: ViewMapping, grid: Grid
) -> Iterator[NDArray[Any] | None]:
    """From the ``volumes`` that there are, by moving frame."""
    steady_places = places_in(moving, mapping, grid, CPU)
    indices = Grid(moving.shape, np.eye(4))
    for fixed_frame in range(len(mapping.frame_pairing)):
        candidates = [
            (moment.weight * share, frame, moment)
            for moment in mapping.moments(fixed_frame)
            for frame, share in frame_shares(mapping, moment)
            if frame in volumes and share >= _LEAST_SHARE_OF_A_DRAWING
        ]
        if not candidates:
            yield None
            continue
        _, frame, moment = max(candidates, key=lambda candidate: candidate[0])
        volume = volumes[frame]
        if moment.fraction and moment.frame in mapping.motion:
            steps = stretched(*paths_through(mapping.motion[moment.frame], moment.fraction, moving, CPU), indices)
            to_frame = -moment.fraction if frame == moment.frame else 1 - moment.fraction
            volume = nearest_values(volume, all_points(indices, CPU)[:3] + to_frame * steps.flatten(1))
            volume = volume.reshape(moving.shape)
        else:
            moment = Moment(frame, 0.0, moment.weight)
        shift = to_tensor(moment_shift(mapping, moving, fixed_frame, moment)[:, None])
        yield nearest_values(volume, steady_places + shift).reshape(grid.shape)

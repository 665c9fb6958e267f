"""Carrying a clip or a mask through a ``ViewMapping``, onto a grid in the fixed view's space and the fixed frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Grid, MovingToFixed
from ..core.mapping import Moment, ViewMapping
from ..numerics.filters import blur
from ..numerics.resampling import (
    bounding_box,
    box_around,
    box_grid,
    in_box,
    nearest_values,
    store,
    tiles,
    whole,
)
from ..numerics.tensors import CPU, to_array, to_tensor
from .between_frames import Paths
from .carrier import Carrier, frame_groups, places_in, table_bytes
from .paired_frames import frame_shares, moment_shift
from .source import Source

INTERPOLATIONS = ("linear", "nearest")

_LEAST_SHARE_OF_A_DRAWING = 1 / 3  # of the way between two frames
_ORDERING_SIGMA = 1.5  # voxels


def carry_frames(
    clip: Clip | Source, mapping: ViewMapping, grid: Grid, interpolation: str = "linear"
) -> Iterator[NDArray[Any]]:
    """The moving clip on ``grid`` in each fixed frame, in its own type. A frame with no partner is all padding.

    ``linear`` blends the paired frames, within the sector. ``nearest``, for labels, takes single voxels of the frame
    that counts most, and its padding is 0.
    """
    if interpolation not in INTERPOLATIONS:
        raise InputError(f"The interpolation must be one of {', '.join(INTERPOLATIONS)}, not {interpolation!r}.")
    if interpolation == "linear":
        return _linear_frames(clip if isinstance(clip, Source) else Source.of(clip), mapping, grid)
    return _nearest_frames(clip, mapping, grid)


def carry_mask(mask: Mask, mapping: ViewMapping, grid: Grid) -> Mask:
    """A mask of the moving view on ``grid``, in those fixed frames that are paired with a drawing.

    A frame that is paired with several takes the shape between them.
    """
    labels = _Labels(dict(zip(mask.frame_numbers, mask.voxels, strict=True)), mask.grid, mapping, grid)
    drawn = {}
    for fixed_frame in range(len(mapping.frame_pairing)):
        if partners := labels.partners(fixed_frame):
            drawings = [labels.carried(fixed_frame, partner) for partner in partners]
            shape = _mean_shape(drawings, [partner.weight for partner in partners])
            if shape.any():
                drawn[fixed_frame] = shape
    if not drawn:
        raise InputError(f"No drawing of the mask '{mask.name}' falls on the grid, in a frame that has a partner.")
    voxels = np.zeros((len(drawn), *grid.shape), bool)
    in_box(voxels, labels.box)[:] = [*drawn.values()]
    return Mask(voxels, grid, mask.name, tuple(drawn))


def resample_frames(clip: Clip, grid: Grid) -> Iterator[NDArray[Any]]:
    """The clip's own frames, from where its header puts them."""
    return carry_frames(clip, ViewMapping.steady(MovingToFixed(np.eye(4)), np.eye(len(clip.frames))), grid)


def _linear_frames(source: Source, mapping: ViewMapping, grid: Grid) -> Iterator[NDArray[Any]]:
    dtype, padding = source.frames.dtype, source.statistics.padding
    bytes_each = table_bytes(source, mapping) + grid.size.prod() * dtype.itemsize
    for group in frame_groups(len(mapping.frame_pairing), bytes_each):
        carrier = Carrier(source, mapping, grid, group)
        frames = np.full((group.stop - group.start, *grid.shape), padding, dtype)
        carrier.load(whole(grid)[0])
        for tile in tiles(grid, CPU):
            if patch := carrier.patch(tile):
                store(patch.values.masked_fill_(patch.scale == 0, padding), in_box(frames, patch.box))
        frames[~mapping.frame_pairing[group].any(1)] = padding
        yield from frames


@dataclass(frozen=True)
class _Partner:
    """A recorded frame's part in a fixed frame."""

    frame: int
    share: float  # of its moment
    moment: Moment

    @property
    def weight(self) -> float:
        return self.share * self.moment.weight


class _Labels:
    """Carries single voxels of the ``volumes`` that there are, by moving frame, into the ``box`` they can reach."""

    def __init__(self, volumes: Mapping[int, NDArray[Any]], moving: Grid, mapping: ViewMapping, grid: Grid) -> None:
        self._volumes = volumes
        self._moving = moving
        self._mapping = mapping
        labelled = bounding_box(reduce(np.logical_or, volumes.values()), margin=1) or whole(moving)
        corners = box_grid(moving, labelled).moved(mapping.moving_to_fixed).corners
        self.box = box_around(grid, corners, margin=mapping.greatest_departure() + moving.spacing.max())
        self._part = box_grid(grid, self.box)
        self._steady_places = places_in(moving, mapping, self._part, CPU)

    def partners(self, fixed_frame: int) -> list[_Partner]:
        """None unless one of them is near enough in time."""
        partners = [
            _Partner(frame, share, moment)
            for moment in self._mapping.moments(fixed_frame)
            for frame, share in frame_shares(self._mapping, moment)
            if frame in self._volumes
        ]
        return partners if any(each.share >= _LEAST_SHARE_OF_A_DRAWING for each in partners) else []

    def carried(self, fixed_frame: int, partner: _Partner) -> NDArray[Any]:
        mapping, moment = self._mapping, partner.moment
        follows_motion = moment.fraction and moment.frame in mapping.motion
        when = moment if follows_motion else Moment(partner.frame, 0.0, moment.weight)
        places = self._steady_places + to_tensor(moment_shift(mapping, self._moving, fixed_frame, when)[:, None])
        if follows_motion:
            steps = Paths(mapping.motion[moment.frame], moment.fraction, self._moving, CPU).at(places)
            places += steps * (-moment.fraction if partner.frame == moment.frame else 1 - moment.fraction)
        return nearest_values(self._volumes[partner.frame], places).reshape(self._part.shape)


def _nearest_frames(clip: Clip | Source, mapping: ViewMapping, grid: Grid) -> Iterator[NDArray[Any]]:
    labels = _Labels(dict(enumerate(clip.frames)), clip.grid, mapping, grid)
    for fixed_frame in range(len(mapping.frame_pairing)):
        frame = np.zeros(grid.shape, clip.frames.dtype)
        if partners := labels.partners(fixed_frame):
            frame[labels.box] = labels.carried(fixed_frame, max(partners, key=lambda partner: partner.weight))
        yield frame


def _mean_shape(drawings: list[NDArray[np.bool_]], weights: list[float]) -> NDArray[np.bool_]:
    """The shape between them that has their mean volume: what all share, then the deepest of the rest."""
    if len(drawings) == 1:
        return drawings[0]
    votes = np.average(drawings, axis=0, weights=weights)
    shape = np.logical_and.reduce(drawings)
    disputed = np.flatnonzero((votes > 0) & ~shape)
    depths = to_array(blur(to_tensor(votes), _ORDERING_SIGMA)).flat[disputed]
    shape.flat[disputed[np.argsort(-depths, kind="stable")[: round(votes.flat[disputed].sum())]]] = True
    return shape

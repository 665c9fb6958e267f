"""A moving view as it looks in each fixed frame, still on its own grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.deformation import Deformation
from ..core.grid import Floats, Grid
from ..core.mapping import Moment, ViewMapping
from ..numerics.filters import erode
from ..numerics.resampling import Box, bounding_box, box_grid, cut, nearest_voxels, shifted, stretched, whole
from ..numerics.sampler import Sampler, all_points, homogeneous
from ..numerics.splines import displacements_of
from ..numerics.tensors import to_array, to_tensor
from .source import Source

_UNSEEN_SHIFT = 0.5  # mm; a frame may be misplaced by this, which spares fine voxels any interpolation
_MOTION_VOXEL = 4.0  # mm


@dataclass(frozen=True)
class _Term:
    """A recorded frame, or one between two, shifted to make up for the drift."""

    frame: int
    fraction: float
    whole_shift: tuple[int, ...]  # voxels (i, j, k)
    fine_shift: tuple[float, ...]  # the rest, if it would show


class PairedFrames:
    """Each of the ``fixed_frames`` is a weighted sum of terms.

    The ``sector`` is what every term of the whole mapping sees, so that its edge stands still.
    """

    def __init__(self, source: Source, mapping: ViewMapping, fixed_frames: slice = slice(None)) -> None:
        self._source = source
        rows = [_terms(mapping, source.grid, fixed_frame) for fixed_frame in range(len(mapping.frame_pairing))]
        self.sector = _common_sector(source, {term for row in rows for term in row})
        rows = rows[fixed_frames]
        self.count = len(rows)
        terms = [*dict.fromkeys(term for row in rows for term in row)] or [_Term(0, 0.0, (0, 0, 0), ())]
        self._volumes = [(_volume(source, mapping, term), term.whole_shift) for term in terms]
        weights = np.array([[row.get(term, 0.0) for term in terms] for row in rows])
        is_identity = np.array_equal(weights, np.eye(len(rows)))
        self._weights = None if is_identity else to_tensor(weights, source.device)

    def read(self, box: Box) -> Tensor:
        """A new tensor ``[fixed frame, k, j, i]``; zero in a frame that has no partner."""
        terms = self._source.tensor(np.stack([cut(volume, box, shift) for volume, shift in self._volumes]))
        return terms if self._weights is None else torch.tensordot(self._weights, terms, 1)


def _terms(mapping: ViewMapping, grid: Grid, fixed_frame: int) -> dict[_Term, float]:
    """With their weights."""
    terms = {}
    for moment in mapping.moments(fixed_frame):
        if moment.fraction and moment.frame in mapping.motion:
            parts = [moment]
        else:
            parts = [Moment(frame, 0.0, moment.weight * share) for frame, share in frame_shares(mapping, moment)]
        for part in parts:
            shift = moment_shift(mapping, grid, fixed_frame, part)
            whole_shift = np.round(shift).astype(int)
            rest = shift - whole_shift
            fine_shift = tuple(rest.tolist()) if (abs(rest) * grid.spacing > _UNSEEN_SHIFT).any() else ()
            terms[_Term(part.frame, part.fraction, tuple(whole_shift.tolist()), fine_shift)] = part.weight
    return terms


def _volume(source: Source, mapping: ViewMapping, term: _Term) -> NDArray[Any]:
    """All but the whole shift, which costs nothing when a box is cut."""
    volume = _between(source, mapping, term.frame, term.fraction) if term.fraction else source.frames[term.frame]
    if term.fine_shift:
        volume = to_array(shifted(source.tensor(volume), term.fine_shift))
    return volume


def _common_sector(source: Source, terms: set[_Term]) -> NDArray[np.bool_]:
    sector = source.sector
    if any(term.fine_shift for term in terms):  # which mixes the outermost voxels with the padding
        sector = to_array(erode(to_tensor(sector.view(np.uint8)).bool()))
    common = np.full(sector.shape, bool(terms))
    for shift in {term.whole_shift for term in terms}:
        common &= cut(sector, whole(source.grid), shift)
    return common


def frame_shares(mapping: ViewMapping, moment: Moment) -> list[tuple[int, float]]:
    """The one or two recorded frames around the moment, each with its share."""
    following = (moment.frame + 1) % len(mapping.moving_drift)
    shares = [(moment.frame, 1 - moment.fraction), (following, moment.fraction)]
    return [(frame, share) for frame, share in shares if share > 0]


def moment_shift(mapping: ViewMapping, grid: Grid, fixed_frame: int, moment: Moment) -> Floats:
    """What both views' drift adds to a place in the moving clip, in voxels (i, j, k)."""
    moving_drift = sum(share * mapping.moving_drift[frame] for frame, share in frame_shares(mapping, moment))
    fixed_drift = np.linalg.solve(mapping.moving_to_fixed[:3, :3], mapping.fixed_drift[fixed_frame])
    return np.linalg.solve(grid.index_to_world[:3, :3], moving_drift - fixed_drift) * (grid.size > 1)


def paths_through(motion: Deformation, fraction: float, grid: Grid, device: torch.device) -> tuple[Tensor, Grid]:
    """The whole step, in voxels of ``grid``, of the tissue that passes each point at that fraction of the way.

    ``motion`` gives the step v by where it starts, so this solves p(y) = v(y - fraction p(y)), on a coarse grid.
    """
    skip = np.maximum(np.round(_MOTION_VOXEL / grid.spacing), 1)
    shape = tuple((np.ceil((grid.size - 1) / skip).astype(int) + 1)[::-1].tolist())
    coarse = Grid(grid.shape, np.eye(4)).part(0, skip, shape)
    to_voxels = to_tensor(np.linalg.inv(grid.index_to_world[:3, :3]), device)
    steps = to_voxels @ displacements_of(motion, coarse.moved(grid.index_to_world), device).flatten(1)
    by_start, places = Sampler(steps.view(3, *shape), coarse), all_points(coarse, device)[:3]
    for _ in range(2):
        steps = by_start.at(homogeneous(places - fraction * steps)).T
    return steps.reshape(3, *shape), coarse


def _between(source: Source, mapping: ViewMapping, frame: int, fraction: float) -> NDArray[Any]:
    """The frame that lies between two recorded ones: both are carried along the motion to it, and then blended."""
    volumes = [source.tensor(source.frames[each % len(source.frames)]) for each in (frame, frame + 1)]
    blend = volumes[0].lerp(volumes[1], fraction)
    coarse_steps, coarse = paths_through(mapping.motion[frame], fraction, source.grid, source.device)
    if box := bounding_box(source.sector):
        part = box_grid(Grid(source.grid.shape, np.eye(4)), box)
        steps = stretched(coarse_steps, coarse, part).flatten(1)
        inside = to_tensor(source.sector.view(np.uint8), source.device)
        voxels = inside[box].flatten().nonzero()[:, 0]
        places, steps = all_points(part, source.device)[:3].index_select(1, voxels), steps.index_select(1, voxels)
        ends = places - fraction * steps, places + (1 - fraction) * steps
        (first, first_seen), (second, second_seen) = (
            _sample(volume * inside, inside, end, source.grid) for volume, end in zip(volumes, ends, strict=True)
        )
        seen = first_seen.lerp(second_seen, fraction)
        own = nearest_voxels(places, source.grid.shape)[0].long()
        # Where a path leaves the sector at both ends, the plain blend stays.
        carried = (first.lerp(second, fraction) + 1e-3 * blend.view(-1)[own]) / (seen + 1e-3)
        blend.view(-1)[own] = carried
    return to_array(blend)


def _sample(volume: Tensor, inside: Tensor, places: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The volume and the sector at those places."""
    if grid.spacing.max() / 2 > _UNSEEN_SHIFT:
        values, seen = Sampler([volume, inside], Grid(grid.shape, np.eye(4))).at(homogeneous(places)).T
        return values, seen
    voxels, _ = nearest_voxels(places, grid.shape)
    return volume.view(-1).index_select(0, voxels), inside.view(-1).index_select(0, voxels)

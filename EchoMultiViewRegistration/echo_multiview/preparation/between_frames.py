"""The picture between two recorded frames, which follows the motion so that a wall does not show twice."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..core.deformation import Deformation
from ..core.grid import Grid
from ..numerics.resampling import Box, Stretcher, box_grid, coarser, in_box, nearest_voxels, tiles
from ..numerics.sampler import Sampler, all_points, homogeneous
from ..numerics.splines import displacements_of
from ..numerics.tensors import to_tensor
from .source import Source

UNSEEN_SHIFT = 0.5  # mm; a frame may be misplaced by this, which spares fine voxels any interpolation
_NODES_TO_A_SPAN = 3  # of the motion's spline
_FINE_VOXEL = 1.2  # mm; then the nearest voxel will do
_ROUNDS = 2
_SAY_OF_THE_PLAIN_BLEND = 1e-3  # which stays where a path leaves the sector at both ends


class Paths:
    """The whole step, in voxels, of the tissue that passes each voxel at that fraction of the way.

    ``motion`` gives the step v by where it starts, so this solves p(y) = v(y - fraction p(y)), on a coarse grid.
    """

    def __init__(self, motion: Deformation, fraction: float, grid: Grid, device: torch.device) -> None:
        nodes = coarser(grid, motion.grid.spacing.min() / _NODES_TO_A_SPAN)
        in_indices = nodes.moved(np.linalg.inv(grid.index_to_world))
        to_voxels = to_tensor(np.linalg.inv(grid.index_to_world[:3, :3]), device)
        steps = to_voxels @ displacements_of(motion, nodes, device).flatten(1)
        by_start = Sampler(steps.view(3, *nodes.shape), in_indices)
        places = all_points(in_indices, device)[:3]
        for _ in range(_ROUNDS):
            steps = by_start.at(homogeneous(places - fraction * steps)).T
        self._steps = steps.reshape(3, *nodes.shape)
        self._stretch = Stretcher(nodes, grid, device)
        self._sampler = Sampler(self._steps, in_indices)

    def at(self, places: Tensor) -> Tensor:
        """(3, P), at places (3, P)."""
        return self._sampler.at(homogeneous(places)).T

    def throughout(self, box: Box) -> Tensor:
        """(3, the box's voxels)."""
        return self._stretch(self._steps, box).flatten(1)


def frame_between(source: Source, frame: int, fraction: float, motion: Deformation) -> Tensor:
    """That frame and the next are both carried along the motion to the moment between, and then blended."""
    grid, device = source.grid, source.device
    indices = Grid(grid.shape, np.eye(4))
    inside = to_tensor(source.sector.view(np.uint8), device)
    earlier, later = (source.tensor(source.frames[each % len(source.frames)]) for each in (frame, frame + 1))
    blend = earlier.lerp(later, fraction)
    look_up_earlier, look_up_later = _LookUp(earlier, inside, grid), _LookUp(later, inside, grid)
    paths = Paths(motion, fraction, grid, device)
    shortest_step = 2 * UNSEEN_SHIFT / grid.spacing.max()
    for box in tiles(grid, device):
        if not source.sector[box].any():
            continue
        steps = paths.throughout(box)
        voxels = ((steps.abs().amax(0) > shortest_step) * inside[box].flatten()).nonzero()[:, 0]
        steps = steps.index_select(1, voxels)
        places = all_points(box_grid(indices, box), device)[:3].index_select(1, voxels)
        sums, seen = look_up_earlier(places - fraction * steps).lerp_(
            look_up_later(places + (1 - fraction) * steps), fraction
        )
        tile = in_box(blend, box)
        values = tile.flatten().clone()
        plain = _SAY_OF_THE_PLAIN_BLEND * values.index_select(0, voxels)
        tile[:] = values.index_copy_(0, voxels, (sums + plain) / (seen + _SAY_OF_THE_PLAIN_BLEND)).view_as(tile)
    return blend


class _LookUp:
    def __init__(self, volume: Tensor, inside: Tensor, grid: Grid) -> None:
        self._volume = volume
        self._inside = inside
        is_fine = grid.spacing.mean() <= _FINE_VOXEL
        self._sampler = None if is_fine else Sampler([volume * inside, inside], Grid(grid.shape, np.eye(4)))

    def __call__(self, places: Tensor) -> Tensor:
        """(2, P): the volume times the sector, and the sector."""
        if self._sampler is not None:
            return self._sampler.at(homogeneous(places)).T
        voxels, _ = nearest_voxels(places, self._volume.shape)
        seen = self._inside.flatten().index_select(0, voxels)
        return torch.stack([self._volume.flatten().index_select(0, voxels) * seen, seen])

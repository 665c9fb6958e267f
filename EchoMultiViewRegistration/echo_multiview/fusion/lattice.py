"""Where the fused voxels lie."""

from __future__ import annotations

import math

import numpy as np

from ..core.grid import Floats, Grid, transform_points
from ..core.limits import MOST_VOXELS_IN_A_CLIP, MOST_VOXELS_IN_A_FRAME
from ..core.mapping import ViewMapping
from ..preparation.source import Source

_MOST_LATTICE_POINTS = 2e6
_USUAL_MEMORY = 2e9  # bytes that a fused clip may take, however small its views
_GROWTH_ALLOWED = 4  # and beyond that, over the bytes of its views


def extended_grid(sources: list[Source], mappings: list[ViewMapping]) -> Grid:
    """The fixed view's grid, grown by whole voxels until it holds every sector."""
    fixed = sources[0].grid
    low, high = np.zeros(3), fixed.size - 1.0
    for source, mapping in zip(sources[1:], mappings[1:], strict=True):
        to_fixed = np.linalg.inv(fixed.index_to_world) @ mapping.moving_to_fixed
        outline = transform_points(to_fixed, source.outline()).round(3)
        low = np.minimum(low, np.floor(outline.min(0, initial=0)))
        high = np.maximum(high, np.ceil(outline.max(0, initial=0)))
    return fixed.part(low, 1, tuple((high - low + 1).astype(int)[::-1].tolist()))


def with_voxels(grid: Grid, spacing: Floats | float) -> Grid:
    """Over the same box, and along the same axes. An axis of one voxel stays as it is."""
    step = np.where(grid.size > 1, spacing / grid.spacing, 1)
    size = np.ceil(((grid.size - 1) / step).round(3)).astype(int) + 1
    return grid.part(0, step, tuple(size[::-1].tolist()))


def weighing_lattice(grid: Grid, spacing: float) -> Grid:
    """Of that spacing; or coarser, if wrong poses have scattered the views."""
    volume = grid.voxel_volume * math.prod(grid.shape)
    return with_voxels(grid, max(spacing, (volume / _MOST_LATTICE_POINTS) ** (1 / 3)))


def fitting_grid(grid: Grid, frame_count: int, sources: list[Source]) -> tuple[Grid, tuple[str, ...]]:
    """The grid itself if a clip on it fits the limits and the memory; or else a coarser one, and a note."""
    memory = max(_USUAL_MEMORY, _GROWTH_ALLOWED * sum(source.frames.nbytes for source in sources))
    in_all = min(MOST_VOXELS_IN_A_CLIP, memory / sources[0].frames.itemsize)
    allowed = min(MOST_VOXELS_IN_A_FRAME, in_all / frame_count)
    fitting = grid
    finest = float(grid.spacing.min())
    while math.prod(fitting.shape) > allowed:
        finest *= 1.02
        fitting = with_voxels(grid, np.maximum(grid.spacing, finest))
    if fitting is grid:
        return grid, ()
    asked, taken = (" x ".join(f"{step:.2g}" for step in each.spacing) for each in (grid, fitting))
    return fitting, (f"On voxels of {asked} mm the fused clip would be too large, so its voxels are {taken} mm.",)

"""The left ventricle's long axis, from its mask."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .clip import Mask
from .grid import Floats, transform_points
from .poses import spread_rotations

_POINTS = 4000  # drawn from a tracing
_CLEARLY_ELONGATED = 1.25  # its spread along the longest principal axis, over that along the next
_DIRECTIONS_TRIED = 600
_SLABS = 12
_CLEAR_EMPTYING = 0.85  # a volume over the largest, at which the base has moved
_CLEAR_DESCENT = 0.015  # of the centroid, over the ventricle's length
_ENDS = (0.2, 99.8)  # percentiles along the axis


@dataclass(frozen=True, eq=False)
class LongAxis:
    """In the mask's space, in LPS millimetres, and in its fullest frame."""

    base: Floats
    apex: Floats

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.apex - self.base))

    @property
    def direction(self) -> Floats:
        """Towards the apex."""
        return (self.apex - self.base) / self.length

    def at(self, share: float) -> Floats:
        """The point that share of the way from the base to the apex."""
        return self.base + share * (self.apex - self.base)


def find_long_axis(mask: Mask) -> LongAxis:
    sizes = np.array([np.count_nonzero(frame) for frame in mask.voxels])
    emptiest = int(np.where(sizes > 0, sizes, sizes.max()).argmin())
    points = _points_in(mask, int(sizes.argmax()))
    centre = points.mean(0)
    offsets = points - centre
    direction = _axis_of(offsets, mask.grid.is_planar)
    heights = offsets @ direction

    # The base descends towards the apex as the ventricle empties. Without that, the apex is the end that tapers.
    descent = (_points_in(mask, emptiest).mean(0) - centre) @ direction
    has_emptied = sizes[emptiest] <= _CLEAR_EMPTYING * sizes.max() and abs(descent) >= _CLEAR_DESCENT * np.ptp(heights)
    towards_apex = descent if has_emptied else np.mean(heights**3)
    low, high = (centre + height * direction for height in np.percentile(heights, _ENDS))
    return LongAxis(low, high) if towards_apex >= 0 else LongAxis(high, low)


def _points_in(mask: Mask, item: int) -> Floats:
    """(P, 3), spread through the drawn voxels, so that thick slices count as slabs."""
    random = np.random.default_rng(0)
    drawn = np.flatnonzero(mask.voxels[item])
    evenly = drawn[np.linspace(0, len(drawn) - 1, _POINTS).astype(int)]
    indices = np.stack(np.unravel_index(evenly, mask.grid.shape)[::-1], 1)
    within_voxel = random.uniform(-0.5, 0.5, indices.shape) * [1, 1, not mask.grid.is_planar]
    return transform_points(mask.grid.index_to_world, indices + within_voxel)


def _axis_of(offsets: Floats, is_planar: bool) -> Floats:
    """The longest principal axis; or, in a ventricle that is round or cut short, the axis of best symmetry."""
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    if is_planar or variances[2] >= _CLEARLY_ELONGATED**2 * variances[1]:
        return axes[:, 2]
    directions = spread_rotations(_DIRECTIONS_TRIED)[:, :3, 2]
    return max(directions, key=lambda direction: _roundness(offsets, direction))


def _roundness(offsets: Floats, direction: Floats) -> float:
    """Greatest where every section across that direction is a disc about it.

    Of all sections of area A, that disc has the least polar moment, A^2 / 2 pi. The ratio of that least to the true
    moment, summed over slabs of thickness h with n points each, is in proportion to sum(n^2 / h) / sum(r^2).
    """
    heights = offsets @ direction
    counts, edges = np.histogram(heights, _SLABS)
    polar_moment = np.square(offsets).sum() - np.square(heights).sum()
    return float(np.square(counts).sum() / (edges[1] - edges[0]) / polar_moment)

"""The planes in which a heart is shown: along and across the ventricle's long axis, or else the probe's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .clip import Mask
from .grid import Floats, Grid, Matrix, affine
from .long_axis import find_long_axis

_LONG_AXIS_TURNS = (0, 60, 120)  # degrees, as between the usual apical views
_SHORT_AXIS_LEVELS = {"base": 1 / 6, "middle": 1 / 2, "apex": 5 / 6}  # the middles of the ventricle's thirds
_SHOWN_BEYOND_THE_MIDDLE = 0.2  # of the ventricle's length, towards the atrium
_LONG_AXIS_WIDTH, _SHORT_AXIS_WIDTH = 2.0, 1.5  # over the ventricle's length
_WIDTH_OVER_GRID = 1.04  # leaves a rim
_PROBE_AXES = ((0, 2), (1, 2), (0, 1))  # the grid's axes that run across and down


@dataclass(frozen=True, eq=False)
class Plane:
    """A square picture's place in space, in LPS millimetres. ``right`` and ``up`` are its directions on the screen."""

    label: str
    centre: Floats
    right: Floats
    up: Floats
    width: float

    @property
    def to_world(self) -> Matrix:
        """Its columns are right, up, the direction towards the viewer, and the centre."""
        return affine(np.stack([self.right, self.up, np.cross(self.right, self.up)], 1), self.centre)

    def pixels(self, count: int) -> Grid:
        """One slice of that many pixels each way, with the top row first."""
        step = self.width / count
        corner = -step * (count - 1) / 2
        return Grid((1, count, count), self.to_world @ affine(np.diag([step, -step, -step]), [corner, -corner, 0]))


def cardiac_planes(mask: Mask, probe: Grid | None = None) -> list[Plane]:
    """Three long-axis planes with the apex up, then the base, the middle and the apex as seen from the apex.

    They lie in the mask's space. A mask does not tell the four-chamber view from the others, so the first plane is the
    one that holds most of the first axis of ``probe``, the fixed view's grid. A 2D mask has just its own plane.
    """
    axis = find_long_axis(mask)
    up = axis.direction
    middle = axis.at(0.5 - _SHOWN_BEYOND_THE_MIDDLE)
    width = _LONG_AXIS_WIDTH * axis.length
    if mask.grid.is_planar:
        return [Plane("Image plane", middle, np.cross(mask.grid.direction[:, 2], up), up, width)]
    first = _across(up, (probe or mask.grid).direction.T)
    second = np.cross(up, first)
    planes = []
    for turn in _LONG_AXIS_TURNS:
        right = np.cos(np.radians(turn)) * first + np.sin(np.radians(turn)) * second
        planes.append(Plane(f"Long axis {turn}°", middle, right, up, width))
    for level, share in _SHORT_AXIS_LEVELS.items():
        planes.append(Plane(f"Short axis, {level}", axis.at(share), first, second, _SHORT_AXIS_WIDTH * axis.length))
    return planes


def probe_planes(grid: Grid, point: ArrayLike) -> list[Plane]:
    """Through the point along the grid's axes, all at one scale, each wide enough for the whole grid."""
    width = _WIDTH_OVER_GRID * float((grid.size * grid.spacing).max())
    planes = []
    for across, down in _PROBE_AXES[-1:] if grid.is_planar else _PROBE_AXES:
        right = grid.direction[:, across]
        up = -_across(right, grid.direction.T[[down]])
        normal = np.cross(right, up)
        depth = 0.0 if grid.is_planar else normal @ np.subtract(point, grid.centre)
        label = "Image plane" if grid.is_planar else f"Probe axes {'xyz'[across]} and {'xyz'[down]}"
        planes.append(Plane(label, grid.centre + depth * normal, right, up, width))
    return planes


def _across(direction: Floats, candidates: Floats) -> Floats:
    """The unit vector at right angles to the direction that is nearest the first candidate not lying along it."""
    rests = candidates - np.outer(candidates @ direction, direction)
    lengths = np.linalg.norm(rests, axis=1)
    chosen = int(np.argmax(lengths >= 0.5))
    return rests[chosen] / lengths[chosen]

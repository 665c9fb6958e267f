"""A cubic B-spline displacement, as ITK and Slicer define it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .grid import Floats, Grid, Matrix, transform_points


@dataclass(frozen=True, eq=False)
class Deformation:
    """A point ``x`` of the fixed view shows what the moving view, rigidly aligned, has at ``deformation(x)``.

    ``coefficients[axis, k, j, i]`` are millimetres at the control points of ``grid``. The outer three layers are
    zero, so the displacement fades out before the edge, where Slicer and ITK would treat it differently.
    """

    coefficients: Floats
    grid: Grid

    def __call__(self, points: Floats) -> Floats:
        """For points (P, 3)."""
        from scipy import ndimage  # slow to import, and rarely needed

        index = transform_points(np.linalg.inv(self.grid.index_to_world), points).T[::-1]
        return points + np.stack([ndimage.map_coordinates(c, index, prefilter=False) for c in self.coefficients], 1)

    def moved(self, matrix: Matrix) -> Deformation:
        """The same deformation, described in another frame."""
        return Deformation(np.tensordot(matrix[:3, :3], self.coefficients, 1), self.grid.moved(matrix))

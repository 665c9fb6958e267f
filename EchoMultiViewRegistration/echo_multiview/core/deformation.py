"""A cubic B-spline displacement, as ITK and Slicer define it (Rueckert et al., 1999).

    u(x) = sum over control points n of  c[n] B(s_i - n_i) B(s_j - n_j) B(s_k - n_k),

where s is the index of x on the lattice of control points, and B is ``cubic_basis``.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .grid import Floats, Grid, Matrix, transform_points

_SUPPORT = 4  # control points along each axis that reach a place


def cubic_basis(offsets: Floats) -> Floats:
    """B: the weight of a control point at that many lattice steps from it."""
    distance = abs(offsets)
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def basis_matrix(places: Floats, control_count: int) -> Floats:
    """(places, control points): the weights along one axis."""
    return cubic_basis(places[:, None] - np.arange(control_count))


def basis_matrices(lattice: Grid, grid: Grid) -> list[Floats]:
    """For i, j and k of a grid that has the lattice's axes. On such a grid, u is one product along each axis."""
    to_lattice = np.linalg.inv(lattice.index_to_world) @ grid.index_to_world
    return [
        basis_matrix(to_lattice[axis, 3] + to_lattice[axis, axis] * np.arange(length), lattice.size[axis])
        for axis, length in enumerate(grid.size)
    ]


@dataclass(frozen=True, eq=False)
class Deformation:
    """A point ``x`` of the fixed view shows what the moving view, rigidly aligned, has at ``deformation(x)``.

    ``coefficients[axis, k, j, i]`` are millimetres at the control points of ``grid``. The outer three layers are
    zero, so the displacement fades out before the edge, where Slicer and ITK would treat it differently.
    """

    coefficients: Floats
    grid: Grid

    def __call__(self, points: Floats) -> Floats:
        """x + u(x), for points (P, 3)."""
        places = transform_points(np.linalg.inv(self.grid.index_to_world), points).T[:, None]  # (3, 1, P)
        nearby = np.floor(places) + np.arange(-1, _SUPPORT - 1)[:, None]  # (3, 4, P)
        on_lattice = np.clip(nearby, 0, self.grid.size[:, None, None] - 1)
        weight_i, weight_j, weight_k = cubic_basis(places - nearby) * (nearby == on_lattice)
        i, j, k = on_lattice.astype(int)
        displacement = np.zeros((3, len(points)))
        for layer, row in itertools.product(range(_SUPPORT), repeat=2):
            along_i = (self.coefficients[:, k[layer], j[row], i] * weight_i).sum(1)
            displacement += weight_k[layer] * weight_j[row] * along_i
        return points + displacement.T

    @property
    def reach(self) -> float:
        """No point moves further."""
        return float(np.linalg.norm(self.coefficients, axis=0).max())

    def moved(self, matrix: Matrix) -> Deformation:
        """The same deformation, described in another frame."""
        return Deformation(np.tensordot(matrix[:3, :3], self.coefficients, 1), self.grid.moved(matrix))

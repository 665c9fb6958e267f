"""Where voxels lie in space."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Floats = NDArray[np.floating[Any]]
Matrix = Floats
"""A 4x4 homogeneous matrix."""


def affine(linear: ArrayLike | None = None, shift: ArrayLike = 0.0) -> Matrix:
    """The matrix of ``x -> linear @ x + shift``."""
    matrix = np.eye(4)
    if linear is not None:
        matrix[:3, :3] = linear
    matrix[:3, 3] = shift
    return matrix


def transform_points(matrix: Matrix, points: ArrayLike) -> Floats:
    """Apply a matrix to points of shape (..., 3)."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def nearest_orthogonal(linear: Floats) -> Floats:
    left, _, right = np.linalg.svd(linear)
    return left @ right


def rigid(values: ArrayLike, name: str) -> Matrix:
    """A rigid matrix, cleaned of the rounding that a file leaves in it. Anything else is refused."""
    matrix = np.asarray(values)
    if matrix.shape != (4, 4) or matrix.dtype.kind not in "iuf" or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a 4x4 matrix of finite numbers.")
    cleaned = affine(nearest_orthogonal(matrix[:3, :3].astype(np.float64)), matrix[:3, 3])
    if not np.allclose(matrix, cleaned, atol=2e-3) or np.linalg.det(cleaned) < 0:
        raise InputError(f"{name} is not rigid: it scales, shears or mirrors.")
    return cleaned


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres.

    Arrays are indexed ``[k, j, i]``, as SimpleITK's and Slicer's are, and ``shape`` is in that order.
    Every vector is in ``(i, j, k)`` order: ``index_to_world`` takes ``(i, j, k, 1)`` to millimetres.
    """

    shape: tuple[int, ...]
    index_to_world: Matrix

    @classmethod
    def from_geometry(
        cls,
        shape: tuple[int, ...],
        spacing: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        direction: ArrayLike = (1, 0, 0, 0, 1, 0, 0, 0, 1),
    ) -> Grid:
        """From ITK's description: the columns of ``direction`` are the i, j and k axes."""
        return cls(tuple(shape), affine(np.reshape(direction, (3, 3)) * np.asarray(spacing, float), origin))

    @property
    def size(self) -> NDArray[np.int64]:
        return np.array(self.shape[::-1], dtype=np.int64)

    @property
    def is_planar(self) -> bool:
        """A single slice, as in a 2D+t clip."""
        return self.shape[0] == 1

    @property
    def spacing(self) -> Floats:
        return np.linalg.norm(self.index_to_world[:3, :3], axis=0)

    @property
    def origin(self) -> Floats:
        return self.index_to_world[:3, 3]

    @property
    def direction(self) -> Floats:
        return self.index_to_world[:3, :3] / self.spacing

    @property
    def voxel_volume(self) -> float:
        return float(abs(np.linalg.det(self.index_to_world)))

    @property
    def centre(self) -> Floats:
        return transform_points(self.index_to_world, (self.size - 1) / 2)

    @property
    def corners(self) -> Floats:
        """The eight outermost voxel centres."""
        return transform_points(self.index_to_world, np.array([*itertools.product((0, 1), repeat=3)]) * (self.size - 1))

    def matches(self, other: Grid) -> bool:
        """Whether the two differ by no more than rounding."""
        return self.shape == other.shape and np.allclose(self.corners, other.corners, 0, 0.02 * self.spacing.min())

    def shares_lattice(self, other: Grid) -> bool:
        """Whether each voxel is one of the other grid's, were that large enough."""
        to_other = np.linalg.solve(other.index_to_world, self.index_to_world)
        return np.allclose(to_other[:3, :3], np.eye(3), 0, 1e-3) and np.allclose(to_other, to_other.round(), 0, 0.02)

    def with_spacing(self, spacing: ArrayLike) -> Grid:
        """The header's origin was in the unit of its spacing, so it is scaled too."""
        steps = np.ravel(spacing).astype(np.float64)
        steps = steps[[0, 1, 0]] if self.is_planar and len(steps) == 2 else steps
        if len(steps) not in (1, 3) or not (np.isfinite(steps) & (steps > 0)).all():
            raise InputError(f"The spacing must be one positive number, or one for each axis, not {spacing!r}.")
        scaled = self.direction * steps
        return Grid(self.shape, affine(scaled, scaled @ np.linalg.solve(self.index_to_world[:3, :3], self.origin)))

    def moved(self, matrix: Matrix) -> Grid:
        return Grid(self.shape, matrix @ self.index_to_world)

    def part(self, first: ArrayLike, step: ArrayLike, shape: tuple[int, ...]) -> Grid:
        """The grid whose voxel ``n`` lies at this one's index ``first + step * n``."""
        return Grid(tuple(shape), self.index_to_world @ affine(np.eye(3) * np.asarray(step), first))

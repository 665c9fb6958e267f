"""Where voxels lie in space."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any, NewType

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Floats = NDArray[np.floating[Any]]
Matrix = Floats
"""A 4x4 homogeneous matrix."""
MovingToFixed = NewType("MovingToFixed", Matrix)
"""A pose as users get it: from the moving view's header to the fixed view's. ``poses.FixedToMoving`` is the other."""

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back

_ROUNDING_IN_A_MATRIX = 2e-3
_ROUNDING_IN_A_POSITION = 0.02  # voxels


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


def as_matrix(values: ArrayLike, name: str) -> Matrix:
    """A caller's matrix, which ``name`` describes in a refusal."""
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a 4x4 matrix of finite numbers.")
    return matrix


def rigid(values: ArrayLike, name: str) -> Matrix:
    """A rigid matrix, cleaned of the rounding that a file leaves in it. Anything else is refused."""
    matrix = as_matrix(values, name)
    if not is_rigid(matrix):
        raise InputError(f"{name} is not rigid: it scales, shears or mirrors.")
    return _without_scale_or_shear(matrix)


def is_rigid(matrix: Matrix) -> bool:
    cleaned = _without_scale_or_shear(matrix)
    return np.allclose(matrix, cleaned, atol=_ROUNDING_IN_A_MATRIX) and bool(np.linalg.det(cleaned) > 0)


def _without_scale_or_shear(matrix: Matrix) -> Matrix:
    return affine(nearest_orthogonal(matrix[:3, :3].astype(np.float64)), matrix[:3, 3])


def _spatial_part(values: ArrayLike, name: str) -> Floats:
    """One number for all three axes, or one for each; a fourth is that of time."""
    vector = _numbers(values, name)
    if vector.size not in (1, 3, 4):
        raise InputError(f"A grid's {name} must be one number or one for each axis, not {vector.size}.")
    return vector[:3]


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        return np.asarray(values, np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError(f"A grid's {name} must be numbers, not {values!r}.") from None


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
        """From an array's ``shape`` and ITK's geometry, in which the columns of ``direction`` are the i, j and k axes.

        Those of a 4D image will do; their time axis is passed over.
        """
        lengths = _numbers(shape, "shape")
        if len(lengths) not in (3, 4) or not (lengths >= 1).all() or (lengths % 1).any():
            raise InputError(f"A grid's shape must be that of the array, (k, j, i) or (t, k, j, i), not {shape!r}.")
        cosines = _numbers(direction, "direction")
        if cosines.size not in (9, 16):
            raise InputError(f"A grid's direction must have 9 numbers, or 16 for a 4D image, not {cosines.size}.")
        axes = cosines.reshape(math.isqrt(cosines.size), -1)[:3, :3]
        index_to_world = affine(axes * _spatial_part(spacing, "spacing"), _spatial_part(origin, "origin"))
        return cls(tuple(int(length) for length in lengths[-3:]), index_to_world)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.size))
        spacing = " x ".join(f"{step:.3g}" for step in self.spacing)
        return f"<Grid of {size} voxels of {spacing} mm>"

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

    def in_voxels(self, vectors: Floats) -> Floats:
        """Displacements (..., 3) in millimetres, as steps along i, j and k."""
        return vectors @ np.linalg.inv(self.index_to_world[:3, :3]).T

    def matches(self, other: Grid) -> bool:
        """Whether the two differ by no more than rounding."""
        tolerance = _ROUNDING_IN_A_POSITION * self.spacing.min()
        return self.shape == other.shape and np.allclose(self.corners, other.corners, 0, tolerance)

    def shares_lattice(self, other: Grid) -> bool:
        """Whether each voxel is one of the other grid's, were that large enough."""
        to_other = np.linalg.solve(other.index_to_world, self.index_to_world)
        has_same_axes = np.allclose(to_other[:3, :3], np.eye(3), 0, _ROUNDING_IN_A_MATRIX / 2)
        return has_same_axes and np.allclose(to_other, to_other.round(), 0, _ROUNDING_IN_A_POSITION)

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

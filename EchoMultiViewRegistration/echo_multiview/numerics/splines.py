"""Cubic B-spline displacements on a lattice: their values, bending, Gauss-Newton steps and folds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.grid import Floats, Grid
from .filters import separable
from .sampler import voxel_points
from .tensors import to_tensor

_RIM = 3  # layers of control points that stay zero
_CELLS_PER_SPAN = 3
_SOLVER_STEPS = 40
_DAMPING = 3e-3
_STEEPEST = 0.9
_FADING = 40.0  # mm over which a displacement dies away where no voxel holds it
# The orders of difference along i, j and k in the bending energy, and how often each occurs.
_SECOND_DERIVATIVES = {(2, 0, 0): 1, (0, 2, 0): 1, (0, 0, 2): 1, (1, 1, 0): 2, (1, 0, 1): 2, (0, 1, 1): 2}


def lattice_over(grid: Grid, spacing: float) -> Grid:
    """Control points that far apart: all that reach into the grid, and the rim around them."""
    step = spacing / grid.spacing
    size = np.ceil((grid.size - 1) / step).astype(int) + 3 + 2 * _RIM
    return grid.part(-(_RIM + 1) * step, step, tuple(size[::-1].tolist()))


def bent_points(coefficients: Tensor, lattice: Grid, grid: Grid, voxels: Tensor) -> Tensor:
    """Where the spline takes some voxels of a grid that has the lattice's axes; homogeneous."""
    points = voxel_points(grid, voxels)
    displacements = separable(coefficients, _tensors(_bases(lattice, grid), voxels.device))
    points[:3] += displacements.flatten(1).index_select(1, voxels)
    return points


class Cells:
    """Some ``voxels`` of a grid, gathered into blocks about ``size`` wide."""

    def __init__(self, grid: Grid, voxels: Tensor, size: float) -> None:
        block = np.clip(np.round(size / grid.spacing), 1, grid.size)
        self.grid = grid.part((block - 1) / 2, block, tuple(np.ceil(grid.size / block).astype(int)[::-1].tolist()))
        i, j, k = voxel_points(grid.moved(np.linalg.inv(self.grid.index_to_world)), voxels)[:3].round().long()
        self.of_voxel = i + self.grid.shape[2] * (j + self.grid.shape[1] * k)

    def sums(self, values: Tensor) -> Tensor:
        """From (C, voxels) to ``[c, k, j, i]``."""
        sums = values.new_zeros(len(values), *self.grid.shape)
        sums.flatten(1).index_add_(1, self.of_voxel, values)
        return sums


class SplineSolver:
    """Improves coefficients ``[axis, k, j, i]`` on ``lattice``, for a misfit summed over some ``voxels`` of a grid.

    Its steps are splines whose control points lie ``coarseness`` times further apart.
    """

    def __init__(self, lattice: Grid, grid: Grid, voxels: Tensor, coarseness: int, bending_weight: float) -> None:
        self._voxels, self._shape, device = voxels, grid.shape, voxels.device
        spreads = [_spread(length, coarseness) for length in lattice.size]
        self._spread = _tensors(spreads, device)
        self._to_voxels = _tensors(_bases(lattice, grid), device)

        # The Hessian only steers the steps, so it is summed over cells, which makes each product with it cheap.
        self._cells = Cells(grid, voxels, coarseness * lattice.spacing.mean() / _CELLS_PER_SPAN)
        to_cells = zip(_bases(lattice, self._cells.grid), spreads, strict=True)
        self._to_cells = _tensors([basis @ spread for basis, spread in to_cells], device)

        # The mean squared second derivative is a sum of Kronecker products, from the control points' differences.
        scale = 2 * bending_weight / lattice.spacing.mean() ** 4 / np.prod(lattice.size - 2 * _RIM - 2)
        inner = [np.eye(length)[_RIM:-_RIM] for length in lattice.size]
        self._bending = []
        for orders, count in (_SECOND_DERIVATIVES | {(0, 0, 0): (lattice.spacing.mean() / _FADING) ** 4}).items():
            differences = [np.diff(rows, order, 0) for rows, order in zip(inner, orders, strict=True)]
            self._bending.append(_tensors([np.cbrt(count * scale) * each.T @ each for each in differences], device))
        self._step_bending = [
            [spread.T @ matrix @ spread for spread, matrix in zip(self._spread, factors, strict=True)]
            for factors in self._bending
        ]

    def newton_step(self, coefficients: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
        """Towards the least of the bending energy plus a misfit with that gradient (3, P) and Hessian (3, 3, P)."""
        on_grid = gradient.new_zeros(3, *self._shape)
        on_grid.flatten(1).index_copy_(1, self._voxels, gradient)
        slope = _gather(on_grid, self._to_voxels) + sum(separable(coefficients, each) for each in self._bending)
        curvature = self._cells.sums(hessian.flatten(0, 1)).unflatten(0, (3, 3))

        diagonal = _gather(curvature.diagonal().movedim(-1, 0), [each.square() for each in self._to_cells])
        damping = _DAMPING * diagonal.mean() + 1e-20
        for i, j, k in self._step_bending:
            diagonal += k.diag()[:, None, None] * j.diag()[:, None] * i.diag()

        def times_hessian(step: Tensor) -> Tensor:
            misfit = _gather((curvature * separable(step, self._to_cells)).sum(1), self._to_cells)
            return sum((separable(step, each) for each in self._step_bending), misfit + damping * step)

        return separable(_solve(times_hessian, -_gather(slope, self._spread), diagonal + damping), self._spread)


def _solve(times_matrix: Callable[[Tensor], Tensor], residual: Tensor, diagonal: Tensor) -> Tensor:
    """Conjugate gradients, for a set number of steps so that a GPU never waits for the host."""
    solution, direction, previous = torch.zeros_like(residual), torch.zeros_like(residual), residual.new_ones(())
    for _ in range(_SOLVER_STEPS):
        scaled = residual / diagonal
        size = (residual * scaled).sum() + 1e-30
        direction, previous = scaled + size / previous * direction, size
        product = times_matrix(direction)
        length = size / (direction * product).sum().clamp_min(1e-30)
        solution, residual = solution + length * direction, residual - length * product
    return solution


def _tensors(matrices: list[Floats], device: torch.device) -> list[Tensor]:
    return [to_tensor(matrix, device) for matrix in matrices]


def _gather(values: Tensor, matrices: list[Tensor]) -> Tensor:
    """The transpose of ``separable``."""
    return separable(values, [matrix.T for matrix in matrices])


def _bases(lattice: Grid, grid: Grid) -> list[Floats]:
    """For i, j and k: (the grid's places, control points)."""
    to_lattice = np.linalg.inv(lattice.index_to_world) @ grid.index_to_world
    return [
        _basis(to_lattice[axis, 3] + to_lattice[axis, axis] * np.arange(length), lattice.size[axis])
        for axis, length in enumerate(grid.size)
    ]


def _spread(length: int, coarseness: int) -> Floats:
    """(control points, those of a coarser spline), which leaves the rim alone."""
    inner = np.arange(length - 2 * _RIM)
    matrix = _basis(inner / coarseness + 1, inner[-1] // coarseness + 4) if coarseness > 1 else np.eye(len(inner))
    return np.pad(matrix, ((_RIM, _RIM), (0, 0)))


def _basis(places: Floats, count: int) -> Floats:
    """(places, count): the cubic B-spline's weight of each control point."""
    distance = abs(places[:, None] - np.arange(count))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def without_folds(coefficients: Tensor, lattice: Grid) -> Tensor:
    """Damp the spline wherever it is too steep to be sure of a positive Jacobian.

    Its derivatives are means of the differences of nearby control points. So if those keep every row of the
    displacement's gradient below 1 in sum, the Jacobian is diagonally dominant at every point, not just at voxels.
    """
    per_mm = abs(np.linalg.inv(lattice.index_to_world)[:3, :3]).sum(1).tolist()
    while True:
        # A cell depends on four control points along each axis, and so on three differences.
        slopes = [
            weight * functional.max_pool3d(coefficients.diff(dim=axis).abs(), [4 - (n == axis) for n in (1, 2, 3)], 1)
            for axis, weight in zip((3, 2, 1), per_mm, strict=True)
        ]
        too_steep = torch.stack(slopes).sum(0) > _STEEPEST
        if not too_steep.any():
            return coefficients
        to_blame = functional.max_pool3d(functional.pad(too_steep.float(), [3] * 6), 4, 1)
        coefficients = coefficients * (1 - 0.05 * to_blame)

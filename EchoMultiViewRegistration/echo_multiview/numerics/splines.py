"""Cubic B-spline displacements on a lattice: their values, bending energy, Gauss-Newton steps and folds.

The coefficients c are a tensor ``[axis, k, j, i]`` in millimetres. On a grid with the lattice's axes the displacement
is u = B c, where B is a Kronecker product of one small matrix for each axis. Such a product is kept as the list of
its factors for i, j and k, and applied by ``separable``.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.deformation import Deformation, basis_matrices, basis_matrix
from ..core.grid import Floats, Grid, transform_points
from .filters import separable
from .sampler import voxel_points
from .tensors import to_tensor

Kronecker = list[Tensor]

_RIM = 3  # layers of control points that stay zero
_CELLS_PER_SPAN = 3  # between two control points of a step
_SOLVER_STEPS = 40
_DAMPING = 3e-3  # of the misfit's mean curvature
_FADING = 40.0  # mm over which a displacement dies away where no voxel holds it
_STEEPEST = 0.9  # sum over a row of |du/dx|; below 1, nothing folds
_SHRINKING = 0.05  # of the control points around a place that is steeper, in each round
_ROUNDING_IN_A_DIRECTION = 1e-5
_TINY = 1e-30
# The orders of difference along i, j and k in the bending energy, and how often each occurs.
_SECOND_DERIVATIVES = {(2, 0, 0): 1, (0, 2, 0): 1, (0, 0, 2): 1, (1, 1, 0): 2, (1, 0, 1): 2, (0, 1, 1): 2}


def lattice_over(grid: Grid, spacing: float) -> Grid:
    """Control points that far apart: all that reach into the grid, and the rim around them."""
    step = spacing / grid.spacing
    spans = np.ceil((grid.size - 1) / step).astype(int)
    size = spans + 3 + 2 * _RIM  # n spans of a cubic take n + 3 control points
    return grid.part(-(_RIM + 1) * step, step, tuple(size[::-1].tolist()))


def displacements_on(grid: Grid, coefficients: Tensor, lattice: Grid) -> Tensor:
    """u = B c, as ``[axis, k, j, i]`` on a grid that has the lattice's axes."""
    return separable(coefficients, _as_tensors(basis_matrices(lattice, grid), coefficients.device))


def displacements_of(deformation: Deformation, grid: Grid, device: torch.device) -> Tensor:
    """The same on any grid, though far more slowly on one that is turned against the lattice."""
    if np.allclose(grid.direction, deformation.grid.direction, atol=_ROUNDING_IN_A_DIRECTION):
        return displacements_on(grid, to_tensor(deformation.coefficients, device), deformation.grid)
    points = transform_points(grid.index_to_world, np.indices(grid.shape).reshape(3, -1)[::-1].T)
    return to_tensor((deformation(points) - points).T, device).reshape(3, *grid.shape)


def bent_points(coefficients: Tensor, lattice: Grid, grid: Grid, voxels: Tensor) -> Tensor:
    """x + u(x) at some voxels of such a grid, given by flat index; homogeneous, (4, P)."""
    points = voxel_points(grid, voxels)
    points[:3] += displacements_on(grid, coefficients, lattice).flatten(1).index_select(1, voxels)
    return points


class Cells:
    """Some ``voxels`` of a grid, gathered into blocks about ``size`` wide."""

    def __init__(self, grid: Grid, voxels: Tensor, size: float) -> None:
        block = np.clip(np.round(size / grid.spacing), 1, grid.size)
        counts = np.ceil(grid.size / block).astype(int)
        self.grid = grid.part((block - 1) / 2, block, tuple(counts[::-1].tolist()))
        in_cell_indices = grid.moved(np.linalg.inv(self.grid.index_to_world))
        i, j, k = voxel_points(in_cell_indices, voxels)[:3].round().long()
        self.of_voxel = i + self.grid.shape[2] * (j + self.grid.shape[1] * k)

    def sums(self, values: Tensor) -> Tensor:
        """From (C, voxels) to ``[c, k, j, i]``."""
        sums = values.new_zeros(len(values), *self.grid.shape)
        sums.flatten(1).index_add_(1, self.of_voxel, values)
        return sums


class SplineSolver:
    """Gauss-Newton steps on the cost  E(c) = M(B c) + c'R c / 2.

    M is a misfit summed over P ``voxels`` of a grid, and c'R c / 2 is the weighted bending energy. A step is itself
    a spline, S d, whose control points d lie ``coarseness`` times further apart. With M's gradient g and Hessian H
    by each voxel's displacement, it solves

        (S'B' H B S + S'R S + damping I) d = -S'(B'g + R c).

    H only steers the steps, so it is summed over cells and B taken at their centres, which makes each product cheap.
    """

    def __init__(self, lattice: Grid, grid: Grid, voxels: Tensor, coarseness: int, bending_weight: float) -> None:
        device = voxels.device
        self._voxels = voxels
        self._shape = grid.shape
        self._cells = Cells(grid, voxels, coarseness * lattice.spacing.mean() / _CELLS_PER_SPAN)
        self._basis = _as_tensors(basis_matrices(lattice, grid), device)  # B
        self._spread = _as_tensors([_spread_matrix(length, coarseness) for length in lattice.size], device)  # S
        at_cells = _as_tensors(basis_matrices(lattice, self._cells.grid), device)
        self._step_basis = _product(at_cells, self._spread)  # B S
        self._bending = _as_tensors(_bending_terms(lattice, bending_weight), device)  # R
        self._step_bending = _product(_transpose(self._spread), _product(self._bending, self._spread))  # S'R S

    def newton_step(self, coefficients: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
        """S d, for g (3, P) and H (3, 3, P)."""
        gradient_on_grid = gradient.new_zeros(3, *self._shape)
        gradient_on_grid.flatten(1).index_copy_(1, self._voxels, gradient)
        cost_gradient = separable(gradient_on_grid, _transpose(self._basis)) + _apply_sum(self._bending, coefficients)
        right_side = -separable(cost_gradient, _transpose(self._spread))

        cell_hessian = self._cells.sums(hessian.flatten(0, 1)).unflatten(0, (3, 3))
        to_controls = _transpose(self._step_basis)
        misfit_diagonal = separable(cell_hessian.diagonal().movedim(-1, 0), [each.square() for each in to_controls])
        bending_diagonal = torch.einsum("tii,tjj,tkk->kji", *self._step_bending)
        damping = _DAMPING * misfit_diagonal.mean() + 1e-20

        def times_matrix(step: Tensor) -> Tensor:
            displacement = separable(step, self._step_basis)  # [axis, *cells]
            force = (cell_hessian * displacement).sum(1)
            return separable(force, to_controls) + _apply_sum(self._step_bending, step) + damping * step

        step = _conjugate_gradients(times_matrix, right_side, misfit_diagonal + bending_diagonal + damping)
        return separable(step, self._spread)


def _bending_terms(lattice: Grid, weight: float) -> list[Floats]:
    """R, as a sum of Kronecker products: for i, j and k, the factors (terms, n, n).

    The energy is ``weight`` times the mean, over the lattice, of |d2u/dx2|^2 + |u|^2 / _FADING^4. Derivatives are
    differences D of the control points inside the rim, so each one adds the product of D'D along the three axes.
    """
    spacing = lattice.spacing.mean()
    control_count = np.prod(lattice.size - 2 * _RIM - 2)
    inside_rim = [np.eye(length)[_RIM:-_RIM] for length in lattice.size]
    shares = {orders: count / spacing**4 for orders, count in _SECOND_DERIVATIVES.items()}
    shares[0, 0, 0] = 1 / _FADING**4
    terms = []
    for orders, share in shares.items():
        differences = [np.diff(rows, order, axis=0) for rows, order in zip(inside_rim, orders, strict=True)]
        scale_each = np.cbrt(2 * weight * share / control_count)
        terms.append([scale_each * difference.T @ difference for difference in differences])
    return [np.stack(factors) for factors in zip(*terms, strict=True)]


def _spread_matrix(length: int, coarseness: int) -> Floats:
    """S along one axis: (control points, those of a coarser spline). It leaves the rim alone."""
    inner = np.arange(length - 2 * _RIM)
    matrix: Floats
    if coarseness == 1:
        matrix = np.eye(len(inner))
    else:
        coarse_spans = inner[-1] // coarseness + 1
        matrix = basis_matrix(inner / coarseness + 1, coarse_spans + 3)
    return np.pad(matrix, ((_RIM, _RIM), (0, 0)))


def _conjugate_gradients(times_matrix: Callable[[Tensor], Tensor], right_side: Tensor, diagonal: Tensor) -> Tensor:
    """Preconditioned by the diagonal, for a set number of steps so that a GPU never waits for the host."""
    solution = torch.zeros_like(right_side)
    direction = torch.zeros_like(right_side)
    residual = right_side.clone()
    previous_norm = right_side.new_ones(())
    for _ in range(_SOLVER_STEPS):
        preconditioned = residual / diagonal
        norm = (residual * preconditioned).sum()
        direction = preconditioned.addcmul_(direction, norm / previous_norm)
        product = times_matrix(direction)
        length = norm / (direction * product).sum().clamp_min(_TINY)
        solution.addcmul_(direction, length)
        residual.addcmul_(product, length, value=-1)
        previous_norm = norm.clamp_min(_TINY)
    return solution


def _as_tensors(matrices: list[Floats], device: torch.device) -> Kronecker:
    return [to_tensor(matrix, device) for matrix in matrices]


def _transpose(factors: Kronecker) -> Kronecker:
    return [factor.T for factor in factors]


def _product(left: Kronecker, right: Kronecker) -> Kronecker:
    return [first @ second for first, second in zip(left, right, strict=True)]


def _apply_sum(terms: Kronecker, values: Tensor) -> Tensor:
    """To ``[axis, k, j, i]``, all terms in three products. Each takes the last axis, and puts its outcome first."""
    along_i, along_j, along_k = terms
    count, (axes, depth, height, width) = len(along_i), values.shape
    products = along_i.flatten(0, 1) @ values.reshape(-1, width).T  # [term, i, axis, k, j]
    products = along_j @ products.view(count, -1, height).mT  # [term, j, i, axis, k]
    products = along_k @ products.view(count, -1, depth).mT  # [term, k, j, i, axis]
    return products.sum(0).view(depth, height, width, axes).movedim(-1, 0)


def without_folds(coefficients: Tensor, lattice: Grid) -> Tensor:
    """Damp the spline wherever it is too steep to be sure of a positive Jacobian.

    Its derivatives are means of the differences of nearby control points. So if those keep every row of du/dx
    below 1 in sum, the Jacobian I + du/dx is diagonally dominant at every point, not just at voxels.
    """
    steps_per_mm = abs(np.linalg.inv(lattice.index_to_world)[:3, :3]).sum(1).tolist()  # along i, j and k
    while True:
        slope_bounds = []
        for dimension, steps in zip((3, 2, 1), steps_per_mm, strict=True):
            # A span depends on four control points along each axis, and so on three differences along this one.
            window = [3 if other == dimension else 4 for other in (1, 2, 3)]
            differences = coefficients.diff(dim=dimension).abs()
            slope_bounds.append(steps * functional.max_pool3d(differences, window, stride=1))
        too_steep = torch.stack(slope_bounds).sum(0) > _STEEPEST  # [axis, *spans]
        if not too_steep.any():
            return coefficients
        reaches_steep_span = functional.max_pool3d(functional.pad(too_steep.float(), [3] * 6), 4, stride=1)
        coefficients = coefficients * (1 - _SHRINKING * reaches_steep_span)

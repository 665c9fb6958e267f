"""Fitting a multi-resolution cubic B-spline that cannot fold (after Rueckert et al., 1999).

The cost is the sum over the terms of  weight * (1 - NCC)  between the fixed image at x and the moving one at
pose(x + u(x)), plus the bending energy of u. ``numerics.splines`` takes the Gauss-Newton steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import methodcaller

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.deformation import Deformation
from ..core.grid import Grid, affine, transform_points
from ..core.poses import FixedToMoving
from ..core.progress import Progress
from ..core.settings import Settings
from ..numerics.filters import blur
from ..numerics.sampler import Sampler, nearest_centres, voxel_points
from ..numerics.splines import Cells, SplineSolver, bent_points, lattice_over, without_folds
from ..numerics.tensors import to_array, to_tensor, transposed
from ..numerics.workers import side_by_side
from ..preparation.working_images import WorkingImage
from .correlation import CORRELATION_FLOOR

_FEWEST_VOXELS = 50
_BENDING_SCALE = 1350.0  # mm², so that a weight of 1 suits echo
_USUAL_MISFIT = 0.25  # 1 - NCC, between two views
_LEAST_MISFIT = 1e-3
_TRUST_POWER = 1.25
_BACKGROUND_SIGMA = 10.0  # mm


@dataclass(frozen=True)
class Resolution:
    """One stage of the fit."""

    coarseness: int  # the control spacing of its steps, as a multiple of the spline's own
    sigma: float  # of the images' blur, mm
    skip: int  # every skip-th voxel is compared
    steps: int


COARSE_TO_SHARP = (
    Resolution(coarseness=4, sigma=4.0, skip=3, steps=3),
    Resolution(coarseness=2, sigma=2.5, skip=2, steps=3),
    Resolution(coarseness=1, sigma=1.5, skip=2, steps=4),
    Resolution(coarseness=1, sigma=0.0, skip=1, steps=6),
)


@dataclass(frozen=True)
class Term:
    """One correlation in the cost."""

    fixed: WorkingImage
    moving: WorkingImage
    weight: float
    is_mask: bool = False
    sharp: tuple[Sampler, Sampler] | None = None  # the clips' own voxels, for a stage without blur

    def samplers(self, resolution: Resolution) -> list[Sampler]:
        """Of the fixed and the moving image."""
        images = [self.fixed, self.moving]
        if resolution.sigma:
            images = [image.blurred(resolution.sigma, resolution.skip) for image in images]
        elif self.sharp:
            return [*self.sharp]
        return [Sampler(image.channels, image.grid) for image in images]


def fit_spline(
    terms: list[Term],
    pose: FixedToMoving,
    settings: Settings,
    progress: Progress,
    resolutions: Sequence[Resolution] = COARSE_TO_SHARP,
    may_fold: bool = False,
) -> Deformation:
    """Over the first term's overlap. ``pose`` takes the fixed images' space to the moving images'."""
    fixed = terms[0].fixed
    moving_sector = Sampler([terms[0].moving.sector], terms[0].moving.grid)
    to_moving = to_tensor(pose[None], fixed.sector.device)
    lattice = lattice_over(fixed.grid, settings.control_spacing)
    coefficients = fixed.sector.new_zeros(3, *lattice.shape)
    for number, resolution in enumerate(resolutions):
        skip = resolution.skip
        sector = fixed.sector[::skip, ::skip, ::skip]
        grid = fixed.grid.part(0, skip, tuple(sector.shape))
        if terms[0].sharp and not resolution.sigma:
            grid = _onto_voxels(grid, terms[0].sharp[0].grid)
        voxels = sector.flatten().nonzero()[:, 0]
        # The overlap is set before each stage, whose steps could otherwise gain by pushing what disagrees out of it.
        bent = bent_points(coefficients, lattice, grid, voxels)
        voxels = voxels[moving_sector.nearest(to_moving, bent)[0, :, 0] > 0]
        if len(voxels) < _FEWEST_VOXELS:
            continue
        points = voxel_points(grid, voxels)
        background_cells = Cells(grid, voxels, _BACKGROUND_SIGMA / 2)
        misfits = side_by_side(partial(_Misfit, resolution=resolution, points=points, cells=background_cells), terms)
        solver = SplineSolver(lattice, grid, voxels, resolution.coarseness, settings.bending_weight * _BENDING_SCALE)
        longest_step = float(grid.spacing.mean())  # the images are not linear over more than a voxel
        for count in range(resolution.steps):
            progress.item(number, len(resolutions))(count / resolution.steps)
            bent = bent_points(coefficients, lattice, grid, voxels)
            gradients, hessians = zip(*side_by_side(methodcaller("derivatives", to_moving, bent), misfits), strict=True)
            step = solver.newton_step(coefficients, reduce(torch.add, gradients), reduce(torch.add, hessians))
            coefficients = coefficients + step.clamp(-longest_step, longest_step)
    if not may_fold:
        coefficients = without_folds(coefficients, lattice)
    return Deformation(to_array(coefficients).astype(np.float64), lattice)


def _onto_voxels(grid: Grid, finer: Grid) -> Grid:
    """The middle of an even block of voxels lies between them."""
    index = transform_points(np.linalg.inv(finer.index_to_world), grid.origin)
    return grid.moved(affine(shift=transform_points(finer.index_to_world, index.round()) - grid.origin))


class _Misfit:
    """A term's weighted 1 - NCC over P ``points`` of the fixed view, and all C channels.

    Let f and m (C, P) be the fixed and the bent moving values, less their background and at unit length, so that
    NCC = <f, m>. Once the views agree, m has the slopes of f, so those serve for every step as the Jacobian
    J (C, 3, P) of m by the displacements. At each point then, summed over the channels,

        gradient = weight J'(m - NCC f),     Hessian = weight NCC J'J.
    """

    def __init__(self, term: Term, resolution: Resolution, points: Tensor, cells: Cells) -> None:
        self._term = term
        self._cells = cells
        fixed, self._moving = term.samplers(resolution)
        centres = nearest_centres(fixed.grid, points)  # the points are on one term's voxels, and beside another's
        self._to_centres = centres - points
        values, slopes = fixed.with_slopes(centres)  # (P, C) and (3, P, C)
        self._fixed, length = self._standardised(values)
        self._jacobian = slopes.permute(2, 0, 1).contiguous() / length
        self._jacobian_squared = sum(channel[:, None] * channel for channel in self._jacobian)  # J'J, (3, 3, P)

    def derivatives(self, pose: Tensor, bent: Tensor) -> tuple[Tensor, Tensor]:
        """By each point's displacement: the gradient (3, P) and Gauss-Newton's Hessian (3, 3, P)."""
        moving, _ = self._standardised(self._moving(pose, bent + self._to_centres)[0])
        correlation = (self._fixed * moving).sum().clamp_max(1)
        # Images that agree closely may outweigh the penalty; noisy ones may not, and nor may masks, which always do.
        least_misfit = _USUAL_MISFIT if self._term.is_mask else _LEAST_MISFIT
        trust = (_USUAL_MISFIT / (1 - correlation + least_misfit)) ** _TRUST_POWER
        weight = self._term.weight * trust
        residuals = weight * (moving - correlation * self._fixed)
        gradient = (self._jacobian * residuals[:, None]).sum(0)
        hessian = self._jacobian_squared * (weight * correlation.clamp_min(CORRELATION_FLOOR))
        return gradient, hessian

    def _standardised(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Values (P, C) as (C, P), less their background and at unit length; and the length that they had."""
        channels = transposed(values)
        background = channels.mean(1, keepdim=True) if self._term.is_mask else self._local_means(channels)
        detail = channels - background
        length = detail.norm() + 1e-6
        return detail / length, length

    def _local_means(self, channels: Tensor) -> Tensor:
        """Taken after bending, so that they cover the same tissue in both views."""
        cells = self._cells
        with_ones = functional.pad(channels, (0, 0, 0, 1), value=1)
        blurred = blur(cells.sums(with_ones), _BACKGROUND_SIGMA / cells.grid.spacing)
        means = blurred[:-1] / blurred[-1]
        return means.flatten(1).index_select(1, cells.of_voxel)

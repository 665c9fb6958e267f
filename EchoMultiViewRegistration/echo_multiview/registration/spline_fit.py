"""Fitting a multi-resolution cubic B-spline that cannot fold, by NCC and bending energy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.deformation import Deformation
from ..core.poses import Poses
from ..core.progress import Progress
from ..core.settings import Settings
from ..numerics.filters import blur
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.splines import Cells, SplineSolver, bent_points, lattice_over, without_folds
from ..numerics.tensors import to_array, to_tensor, transposed
from ..preparation.working_images import WorkingImage
from .correlation import CORRELATION_FLOOR

# Control spacing as a multiple of the finest, blur in mm, voxels skipped, Gauss-Newton steps.
_LEVELS = ((4, 4.0, 3, 3), (2, 2.5, 2, 3), (1, 1.5, 2, 4), (1, 0.0, 1, 6))
_FEWEST_VOXELS = 50
_BENDING_SCALE = 1350.0  # mm², so that a weight of 1 suits echo
_USUAL_MISFIT = 0.25  # 1 - NCC, between two views
_LEAST_MISFIT = 1e-3
_TRUST_POWER = 1.25
_BACKGROUND_SIGMA = 10.0


@dataclass(frozen=True)
class Term:
    """One correlation in the cost."""

    fixed: WorkingImage
    moving: WorkingImage
    weight: float
    is_mask: bool = False
    sharp: tuple[Sampler, Sampler] | None = None  # the clips' own voxels, for the last level

    def samplers(self, sigma: float, skip: int) -> list[Sampler]:
        if self.sharp and not sigma:
            return [*self.sharp]
        images = (image.blurred(sigma, skip) if sigma else image for image in (self.fixed, self.moving))
        return [Sampler(image.channels, image.grid) for image in images]


def fit_spline(terms: list[Term], pose: Poses, settings: Settings, progress: Progress) -> Deformation:
    fixed, moving = terms[0].fixed, terms[0].moving
    lattice, to_moving = lattice_over(fixed.grid, settings.control_spacing), to_tensor(pose[None], fixed.sector.device)
    coefficients = fixed.sector.new_zeros(3, *lattice.shape)
    moving_sector = Sampler([moving.sector], moving.grid)
    for number, (coarseness, sigma, skip, steps) in enumerate(_LEVELS):
        sector = fixed.sector[::skip, ::skip, ::skip]
        grid, voxels = fixed.grid.part(0, skip, tuple(sector.shape)), sector.flatten().nonzero()[:, 0]
        # The overlap is set before each level, whose steps could otherwise gain by pushing what disagrees out of it.
        bent = bent_points(coefficients, lattice, grid, voxels)
        voxels = voxels[moving_sector.nearest(to_moving, bent)[0, :, 0] > 0]
        if len(voxels) < _FEWEST_VOXELS:
            continue
        points, cells = voxel_points(grid, voxels), Cells(grid, voxels, _BACKGROUND_SIGMA / 2)
        misfits = [_Misfit(term, term.samplers(sigma, skip), points, cells) for term in terms]
        solver = SplineSolver(lattice, grid, voxels, coarseness, settings.bending_weight * _BENDING_SCALE)
        longest = float(grid.spacing.mean())
        for count in range(steps):
            progress.item(number, len(_LEVELS))(count / steps)
            bent = bent_points(coefficients, lattice, grid, voxels)
            gradients, hessians = zip(*(misfit.derivatives(to_moving, bent) for misfit in misfits), strict=True)
            step = solver.newton_step(coefficients, reduce(torch.add, gradients), reduce(torch.add, hessians))
            coefficients = coefficients + step.clamp(-longest, longest)
    return Deformation(to_array(without_folds(coefficients, lattice)).astype(np.float64), lattice)


class _Misfit:
    """A term's weighted 1 - NCC over some ``points`` of the fixed view.

    Once the views agree, the bent moving image has the fixed one's slopes, so those serve for every step.
    """

    def __init__(self, term: Term, samplers: list[Sampler], points: Tensor, cells: Cells) -> None:
        self._term, self._cells = term, cells
        fixed, self._moving = samplers
        values, slopes = fixed.with_slopes(points)
        self._fixed, length = self._standard(values)
        self._slopes = slopes.permute(2, 0, 1).contiguous() / length
        self._hessian = sum(slope[:, None] * slope for slope in self._slopes)

    def derivatives(self, pose: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """By each point's displacement: the gradient (3, P) and Gauss-Newton's Hessian (3, 3, P)."""
        warped = self._standard(self._moving(pose, points)[0])[0]
        correlation = (self._fixed * warped).sum().clamp_max(1)
        # Images that agree closely may outweigh the penalty; noisy ones may not, and nor may masks, which always do.
        least = _USUAL_MISFIT if self._term.is_mask else _LEAST_MISFIT
        weight = self._term.weight * (_USUAL_MISFIT / (1 - correlation + least)) ** _TRUST_POWER
        residuals = (warped - correlation * self._fixed) * weight
        hessian = self._hessian * (weight * correlation.clamp_min(CORRELATION_FLOOR))
        return (self._slopes * residuals[:, None]).sum(0), hessian

    def _standard(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Values (P, C) as (C, P), less their background and at unit length; and the length that they had."""
        channels, cells = transposed(values), self._cells
        if self._term.is_mask:
            detail = channels - channels.mean(1, keepdim=True)
        else:
            # Taken after bending, the background covers the same tissue in both views.
            sums = blur(
                cells.sums(functional.pad(channels, (0, 0, 0, 1), value=1)), _BACKGROUND_SIGMA / cells.grid.spacing
            )
            detail = channels - (sums[:-1] / sums[-1]).flatten(1).index_select(1, cells.of_voxel)
        length = detail.norm() + 1e-6
        return detail / length, length

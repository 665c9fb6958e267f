"""Non-rigid refinement: a multi-resolution cubic B-spline, by NCC and bending energy, that cannot fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from .deformation import Deformation
from .filters import separable
from .grid import Floats, Grid
from .images import Image, frames_image, mask_image
from .pair import Pair
from .poses import Poses
from .progress import Progress
from .sampler import Sampler, voxel_points
from .settings import Settings
from .tensors import to_array, to_tensor
from .timing import frame_weights, harmonic_weights, nearest_frame

# Control spacing as a multiple of the finest, blur in mm, voxels skipped, iterations.
_LEVELS = ((4, 4.0, 3, 15), (2, 2.5, 2, 20), (1, 1.5, 2, 50), (1, 0.0, 1, 15))
_RIM = 3  # layers of control points that stay zero
_BRIGHTNESS_WEIGHT = 0.2  # beside that of the motion, where there is any
_BENDING_SCALE = 450.0  # mm², so that a weight of 1 suits echo
_USUAL_MISFIT = 0.25  # between two views
_BACKGROUND_SIGMA = 10.0
_STEEPEST = 0.9


def refine(pair: Pair, pose: Poses, settings: Settings, progress: Progress) -> dict[int, Deformation]:
    """Deformations in the fixed header's frame, by the number of the fixed view's frame."""
    view = pair.fixed
    each_frame = settings.nonrigid == "each-frame" and not pair.is_still
    frames = range(len(view.places)) if each_frame else [nearest_frame(view.places, pair.fixed_timing, 0.0)]
    motion = _motion_images(pair, progress.part(0, 0))
    deformations = {}
    for count, frame in enumerate(frames):
        step = progress.item(count, len(frames))
        terms = [*_frame_images(pair, frame, settings, step.part(0, 0)), *motion]
        deformations[frame] = _fit(terms, pose, settings, step).moved(view.to_world)
    return deformations


@dataclass(frozen=True)
class _Term:
    """One correlation in the cost."""

    fixed: Image
    moving: Image
    weight: float
    least_misfit: float = 1e-3


def _frame_images(pair: Pair, frame: int, settings: Settings, progress: Progress) -> Iterator[_Term]:
    """The frame and its counterpart; and the masks, if they are drawn at its phase."""
    phase = float(pair.fixed_timing.phase(pair.fixed.places[frame]))
    counterpart = frame_weights(pair.moving.places, pair.moving_timing, phase, settings.time_interpolation == "smooth")
    fixed = frames_image(pair.fixed, np.eye(len(pair.fixed.places))[[frame]], progress)
    moving = frames_image(pair.moving, counterpart, progress)
    yield _Term(
        fixed.less_background(_BACKGROUND_SIGMA),
        moving.less_background(_BACKGROUND_SIGMA),
        1.0 if pair.is_still else _BRIGHTNESS_WEIGHT,
    )
    if drawings := pair.drawings_at(phase):
        yield _Term(mask_image(pair.fixed, drawings[0]), mask_image(pair.moving, drawings[1]), 1.0, _USUAL_MISFIT)


def _motion_images(pair: Pair, progress: Progress) -> list[_Term]:
    """A wall's brightest line depends on the beam's angle and would bend the views apart; its motion does not."""
    if pair.is_still:
        return []
    fixed, moving = (
        frames_image(view, harmonic_weights(view.places, timing)[1:3], progress).less_background(_BACKGROUND_SIGMA)
        for view, timing in pair.sides
    )
    return [_Term(fixed, moving, 1.0)]


def _fit(terms: list[_Term], pose: Poses, settings: Settings, progress: Progress) -> Deformation:
    fixed = replace(terms[0].fixed, channels=torch.cat([term.fixed.channels for term in terms]))
    moving = replace(terms[0].moving, channels=torch.cat([term.moving.channels for term in terms]))
    step = settings.control_spacing / fixed.grid.spacing
    size = np.ceil((fixed.grid.size - 1) / step).astype(int) + 1 + 2 * _RIM
    lattice = fixed.grid.part(-_RIM * step, step, tuple(size[::-1].tolist()))
    coefficients = torch.zeros(3, *lattice.shape, device=fixed.sector.device)
    for number, (coarseness, sigma, skip, iterations) in enumerate(_LEVELS):
        images = (image.blurred(sigma, skip) if sigma else image for image in (fixed, moving))
        level = _Level(
            *images, pose=pose, terms=terms, lattice=lattice, bending=settings.bending_weight * _BENDING_SCALE
        )
        coefficients = level.improve(coefficients, coarseness, iterations, progress.item(number, len(_LEVELS)))
    return Deformation(to_array(_without_folds(coefficients, lattice)).astype(np.float64), lattice)


class _Level:
    def __init__(
        self, fixed: Image, moving: Image, *, pose: Poses, terms: list[_Term], lattice: Grid, bending: float
    ) -> None:
        device, self._terms = fixed.sector.device, terms
        self._pose, self._bending = to_tensor(pose[None], device), bending / float(lattice.spacing.mean()) ** 4
        # The moving image's slope along the fixed view's axes, as further channels.
        by_index = (
            torch.stack([moving.channels.roll(-1, axis) - moving.channels.roll(1, axis) for axis in (3, 2, 1)]) / 2
        )
        to_axes = to_tensor((np.linalg.inv(moving.grid.index_to_world) @ pose)[:3, :3].T, device)
        slopes = torch.tensordot(to_axes, by_index, 1).flatten(0, 1)
        self._moving = Sampler([*moving.channels, *slopes, moving.sector], moving.grid)

        voxels = fixed.sector.flatten().nonzero()[:, 0]
        # The overlap is set before bending, which could otherwise gain by pushing what disagrees out of it.
        seen = self._moving.nearest(self._pose, voxel_points(fixed.grid, voxels))[0, :, -1] > 0
        self._voxels = voxels[seen]
        self._points, values = voxel_points(fixed.grid, self._voxels), fixed.channels.flatten(1)[:, self._voxels]
        self._fixed = (values - values.mean(1, keepdim=True)).contiguous()
        to_lattice = np.linalg.inv(lattice.index_to_world) @ fixed.grid.index_to_world
        self._to_voxels = [
            to_tensor(
                _basis(to_lattice[axis, 3] + to_lattice[axis, axis] * np.arange(length), lattice.size[axis]), device
            )
            for axis, length in enumerate(fixed.grid.size)
        ]

    def improve(self, start: Tensor, coarseness: int, iterations: int, progress: Progress) -> Tensor:
        """Add to ``start`` the best spline whose control points lie ``coarseness`` times further apart."""
        if len(self._voxels) < 50:
            return start
        spread = []
        for length in start.shape[:0:-1]:
            inner = np.arange(length - 2 * _RIM)
            matrix = (
                _basis(inner / coarseness + 1, inner[-1] // coarseness + 4) if coarseness > 1 else np.eye(len(inner))
            )
            spread.append(to_tensor(np.pad(matrix, ((_RIM, _RIM), (0, 0))), start.device))
        shape = (3, *(matrix.shape[1] for matrix in spread[::-1]))

        def cost_and_gradient(flat: Floats) -> tuple[float, Floats]:
            progress()
            with torch.enable_grad():
                change = to_tensor(flat.reshape(shape), start.device).requires_grad_()
                cost = 1000 * self._cost(start + separable(change, spread))
                (gradient,) = torch.autograd.grad(cost, change)
            return float(cost.detach()), to_array(gradient).ravel().astype(np.float64)

        options = {"maxiter": iterations, "maxfun": iterations + 5, "maxls": 5}
        best = minimize(cost_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options).x
        return start + separable(to_tensor(best.reshape(shape), start.device), spread)

    def _cost(self, coefficients: Tensor) -> Tensor:
        displacement = separable(coefficients, self._to_voxels).flatten(1).index_select(1, self._voxels)
        sampled = self._moving(self._pose, self._points + functional.pad(displacement.detach(), (0, 0, 0, 1)))[0].T
        values, slopes = sampled[: len(self._fixed)], sampled[len(self._fixed) : -1].unflatten(0, (3, -1))
        # The second term is zero, but carries the derivative.
        warped = values + (slopes * (displacement - displacement.detach())[:, None]).sum(0)
        counts = [len(term.fixed.channels) for term in self._terms]
        cost = self._bending * _bending_energy(coefficients)
        for term, ours, theirs in zip(self._terms, self._fixed.split(counts), warped.split(counts), strict=True):
            theirs = (theirs - theirs.mean(1, keepdim=True)).flatten()
            misfit = (theirs / (theirs.norm() + 1e-12) - ours.flatten() / (ours.norm() + 1e-12)).square().sum() / 2
            # That is 1 - NCC. By its logarithm, images that agree closely outweigh the penalty, and noisy ones do not.
            cost = cost + term.weight * _USUAL_MISFIT * torch.log(misfit + term.least_misfit)
        return cost


def _basis(places: Floats, count: int) -> Floats:
    """(places, count): the cubic B-spline's weight of each control point."""
    distance = abs(places[:, None] - np.arange(count))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _bending_energy(coefficients: Tensor) -> Tensor:
    """The mean squared second derivative, from the differences of the control points inside the rim."""
    inner = coefficients[:, _RIM:-_RIM, _RIM:-_RIM, _RIM:-_RIM]
    seconds = (inner.diff(dim=a).diff(dim=b) for a in (1, 2, 3) for b in (1, 2, 3))
    return torch.stack([second.square().sum() for second in seconds]).sum() / inner[0].numel()


def _without_folds(coefficients: Tensor, lattice: Grid) -> Tensor:
    """Damp the spline wherever it is too steep to be sure of a positive Jacobian.

    Its derivatives are means of the differences of nearby control points. So if those keep every row of the
    displacement's gradient below 1 in sum, the Jacobian is diagonally dominant at every point, not just at voxels.
    """
    per_mm = to_tensor(abs(np.linalg.inv(lattice.index_to_world)[:3, :3]).sum(1), coefficients.device)
    while True:
        differences = torch.stack([(coefficients.roll(-1, axis) - coefficients).abs() for axis in (3, 2, 1)])
        steepness = torch.tensordot(per_mm, functional.max_pool3d(differences, 5, 1, 2), 1).amax(0)
        if not steepness.max() > _STEEPEST:
            return coefficients
        nearby = functional.max_pool3d((steepness[None] > _STEEPEST).float(), 3, 1, 1)
        coefficients = coefficients * (0.99 - 0.04 * nearby)

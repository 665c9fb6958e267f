"""The best shift for each of many rotations, found for all of them in the Fourier domain.

Turning a volume turns its spectrum. So each view is transformed once, a rotation costs one look-up for each
of a few hundred low frequencies, and one small inverse transform scores all of its shifts.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...core.grid import Grid
from ...core.poses import Poses, from_euler, spread_rotations
from ...numerics.devices import batch_size
from ...numerics.sampler import all_points
from ...numerics.tensors import to_array, to_tensor
from ...preparation.features import FeatureLevel
from ..correlation import phase_shift

_SAMPLE_SPACING = 9.6  # mm
_OVERSAMPLING = 3  # of the moving spectrum, so that its nearest entry is close enough
_PLANAR_ROTATIONS = 120
_MIRRORED_ROTATIONS, _MIRRORED_CANDIDATES = 300, 6


@dataclass(frozen=True)
class Effort:
    rotations: int
    box: float  # mm; shifts wrap around at half of this
    band: int  # cycles in the box; finer detail would not survive the gaps between rotations
    shifts: int  # along each axis
    candidates: int
    overlap_power: float  # correlations are divided by the overlap to this power, to let a small one win


QUICK = Effort(rotations=500, box=192, band=6, shifts=16, candidates=24, overlap_power=0)
THOROUGH = Effort(rotations=1500, box=230, band=8, shifts=22, candidates=200, overlap_power=0.7)


def search(fixed: FeatureLevel, moving: FeatureLevel, offset: float, effort: Effort) -> Poses:
    """The most promising poses, and then a few that mirror. The moving view's beat starts ``offset`` later."""
    device = fixed.points.device
    plan = _plan(effort, fixed.is_planar, device)
    fixed_cube, moving_cube = fixed.sampler.at(plan.cube), moving.sampler.at(plan.cube)
    fixed_cube = fixed_cube @ to_tensor(phase_shift(-offset, fixed_cube.shape[1]), device)
    features = _Spectra(plan, *(cube[:, :-1] * cube[:, -1:] for cube in (fixed_cube, moving_cube)))
    sectors = _Spectra(plan, fixed_cube[:, -1:], moving_cube[:, -1:]) if effort.overlap_power else None

    def scores(rows: Tensor) -> Tensor:
        if sectors is None:
            return features.correlate(rows)
        overlap = sectors.correlate(rows).clamp_(min=0)
        overlap += 0.05 * overlap.amax(0) + 1e-9
        return features.correlate(rows) * overlap.log_().mul_(-effort.overlap_power).exp_()

    heights = torch.cat([scores(rows).amax(0) for rows in plan.turned.split(batch_size(device, effort.shifts**3), 1)])
    upright, mirrored = heights.split(plan.upright_count)
    best = upright.topk(min(effort.candidates, len(upright))).indices
    best = torch.cat([best, len(upright) + mirrored.topk(_MIRRORED_CANDIDATES).indices])
    peaks = to_array(scores(plan.turned[:, best]).argmax(0))
    shifts = (np.stack(np.unravel_index(peaks, (effort.shifts,) * 3)[::-1], 1) / effort.shifts - 0.5) * effort.box
    shifts[:, 2] *= not fixed.is_planar
    poses = plan.rotations[to_array(best)]
    poses[:, :3, 3] = (poses[:, :3, :3] @ shifts[..., None])[..., 0]
    return poses


class _Plan:
    """All that does not depend on the images."""

    def __init__(self, effort: Effort, planar: bool, device: torch.device) -> None:
        turns_in_plane = np.linspace(0, 360, _PLANAR_ROTATIONS, endpoint=False)[:, None] * np.eye(6)[2]
        upright, mirrored = (
            from_euler(turns_in_plane) if planar else spread_rotations(count)
            for count in (effort.rotations, _MIRRORED_ROTATIONS)
        )
        self.rotations, self.upright_count = np.concatenate([upright, mirrored * (-1, 1, 1, 1)]), len(upright)

        side = round(effort.box / _SAMPLE_SPACING)
        places = (np.arange(side) + 0.5) / side - 0.5
        cube = Grid.from_geometry((side,) * 3, effort.box / side, effort.box * places[0])
        self.cube = all_points(cube.moved(np.diag([1.0, 1, not planar, 1])), device)
        reach = _OVERSAMPLING * effort.band + 1
        angles = to_tensor(-2 * np.pi * np.outer(np.arange(-reach, reach + 1) / _OVERSAMPLING, places), device)
        self.forward = torch.complex(angles.cos(), angles.sin())

        def spectrum_rows(frequencies: Poses) -> Tensor:
            index = np.round(frequencies * _OVERSAMPLING) + reach
            return to_tensor((2 * reach + 1) ** np.arange(3.0) @ index, device).int()

        # A correlation is real, so the half with non-negative frequencies along i is enough.
        band = np.arange(-effort.band, effort.band + 1)
        half_box = np.stack(np.meshgrid(band, band, band[band >= 0], indexing="ij")[::-1]).reshape(3, -1)
        in_ball = np.flatnonzero(np.linalg.norm(half_box, axis=0) <= effort.band + 0.3)
        self.unturned = spectrum_rows(half_box[:, in_ball])
        self.turned = spectrum_rows(self.rotations[:, :3, :3] @ half_box[:, in_ball]).T.contiguous()
        self.half_box_size = half_box.shape[1]
        self.half_box_rows = to_tensor(in_ball[:, None] + [0, self.half_box_size], device).long().flatten()

        # Real and imaginary parts are an axis of two, which each inverse takes in before its own and puts out after.
        waves = np.exp(2j * np.pi * np.outer(np.arange(effort.shifts) / effort.shifts - 0.5, band))
        parts = np.stack([np.hstack([waves.real, -waves.imag]), np.hstack([waves.imag, waves.real])], 1)
        self.inverse = to_tensor(parts.reshape(2 * effort.shifts, -1), device)
        folded = waves[:, band >= 0] * np.where(band[band >= 0] > 0, 2, 1)
        self.inverse_to_real = to_tensor(np.hstack([folded.real, -folded.imag]), device)


_plan = cache(_Plan)


class _Spectra:
    """Of two cubes of samples (points, channels)."""

    def __init__(self, plan: _Plan, fixed: Tensor, moving: Tensor) -> None:
        self._plan = plan
        self._moving = torch.view_as_real(self._transform(moving)).flatten(1)
        spectrum = self._transform(fixed)[plan.unturned]
        # Real rows that multiply by the conjugate of the fixed spectrum and sum over the channels.
        self._conjugate = torch.view_as_real(torch.stack([spectrum, 1j * spectrum], 1)).flatten(2)

    def correlate(self, rows: Tensor) -> Tensor:
        """(shifts, rotations), given some columns of the plan's ``turned``."""
        plan = self._plan
        shifts, width = len(plan.inverse_to_real), plan.inverse.shape[1]
        turned = self._moving.index_select(0, rows.flatten()).view(*rows.shape, -1)
        product = turned.new_zeros(2 * plan.half_box_size, rows.shape[1])
        product.index_copy_(0, plan.half_box_rows, (self._conjugate @ turned.mT).flatten(0, 1))
        along_k = plan.inverse @ product.view(width, -1)
        along_j = plan.inverse @ along_k.view(shifts, width, -1)
        return (plan.inverse_to_real @ along_j.view(shifts**2, -1, rows.shape[1])).flatten(0, 1)

    def _transform(self, cube: Tensor) -> Tensor:
        forward = self._plan.forward
        side = forward.shape[1]
        along_i = forward @ cube.reshape(side * side, side, -1).to(torch.complex64)
        along_j = forward @ along_i.view(side, side, -1)
        return (forward @ along_j.flatten(1)).view(-1, cube.shape[1])

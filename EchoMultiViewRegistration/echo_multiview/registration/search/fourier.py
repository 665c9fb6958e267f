"""The best shift for each of many rotations, found for all of them in the Fourier domain.

For features f and m, with spectra F and M, a rotation R and a shift s score

    c(R, s) = sum over x of f(x) . m(R (x + s)) = sum over frequencies v of conj(F(v)) . M(R v) e^(2 pi i v.s).

Turning a volume turns its spectrum. So each view is transformed once, a rotation costs one look-up for each of a few
hundred low frequencies, and one small inverse transform scores all of its shifts. For N rotations, a band of b cycles,
S shifts along each axis and C channels, that is O(N (b^3 C + b S^3)).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.grid import Floats, Grid
from ...core.poses import FixedToMoving, Motions, from_euler, spread_rotations
from ...numerics.devices import batch_size
from ...numerics.sampler import all_points
from ...numerics.tensors import to_array, to_tensor
from ...numerics.workers import side_by_side
from ...preparation.features import FeatureLevel
from ..correlation import phase_shift

_SAMPLE_SPACING = 9.6  # mm
_OVERSAMPLING = 3  # of the moving spectrum, so that its nearest entry is close enough
_BAND_MARGIN = 0.3  # cycles
_PLANAR_ROTATIONS = 120
_MIRRORED_ROTATIONS, _MIRRORED_CANDIDATES = 300, 6
_MIRROR = np.diag([-1.0, 1, 1, 1])
_OVERLAP_FLOOR = 0.05  # of a rotation's largest overlap, so that dividing by a sliver cannot win


@dataclass(frozen=True)
class Effort:
    rotations: int
    box: float  # mm; shifts wrap around at half of this
    band: int  # cycles in the box; finer detail would not survive the gaps between rotations
    shifts: int  # along each axis
    candidates: int
    overlap_power: float  # correlations are divided by the overlap to this power, to let a small one win
    finalist_points: int = 1500
    overlap_range: tuple[float, float] | None = None  # of the smaller sector; other shifts are passed over


QUICK = Effort(rotations=500, box=192, band=6, shifts=16, candidates=24, overlap_power=0)
THOROUGH = Effort(rotations=1500, box=230, band=8, shifts=22, candidates=200, overlap_power=0.7)
# A slab holds little coarse detail and few of a view's points, and any loose fit of the whole heart outscores it.
THIN = replace(THOROUGH, band=10, shifts=24, candidates=640, finalist_points=4000, overlap_range=(0.1, 0.42))


class FourierSearch:
    """Of two levels of features, of which the moving one's beat starts ``offset`` later."""

    def __init__(self, fixed: FeatureLevel, moving: FeatureLevel, offset: float, effort: Effort) -> None:
        self._effort, self._is_planar, self._device = effort, fixed.is_planar, fixed.points.device
        self._plan = plan = _cached_plan(effort, fixed.is_planar, self._device)
        fixed_cube = fixed.sampler.at(plan.cube)  # (points, features and then the sector)
        fixed_cube = fixed_cube @ to_tensor(phase_shift(-offset, fixed_cube.shape[1]), self._device)
        moving_cube = moving.sampler.at(plan.cube)
        fixed_sector, moving_sector = fixed_cube[:, -1:], moving_cube[:, -1:]
        self._features = _Spectra(plan, fixed_cube[:, :-1] * fixed_sector, moving_cube[:, :-1] * moving_sector)
        self._sectors = _Spectra(plan, fixed_sector, moving_sector) if effort.overlap_power else None
        # What correlating the sectors gives if the smaller lies within the other: the inverse transform is unscaled.
        self._whole_overlap = len(plan.cube.T) * torch.minimum(fixed_sector.sum(), moving_sector.sum())

    def candidates(self) -> FixedToMoving:
        """The most promising poses, and then a few that mirror."""
        every_rotation = torch.arange(len(self._plan.rotations), device=self._device)
        batches = every_rotation.split(batch_size(self._device, self._effort.shifts**3))
        peaks = torch.cat(side_by_side(lambda rotations: self.scores(rotations).amax(0), batches))
        count = self._plan.upright_count
        upright = peaks[:count].topk(min(self._effort.candidates, count)).indices
        mirrored = count + peaks[count:].topk(_MIRRORED_CANDIDATES).indices
        best = torch.cat([upright, mirrored])
        return self.poses(to_array(best), to_array(self.scores(best).argmax(0)))

    def scores(self, rotations: Tensor) -> Tensor:
        """(shifts, rotations), for some of the rotations' numbers."""
        turned = self._plan.turned.index_select(1, rotations)
        correlation = self._features.correlate(turned)
        if self._sectors is None:
            return correlation
        overlap = self._sectors.correlate(turned).clamp_(min=0)
        if self._effort.overlap_range:
            least, most = (share * self._whole_overlap for share in self._effort.overlap_range)
            correlation *= (overlap > least) & (overlap < most)
        overlap += _OVERLAP_FLOOR * overlap.amax(0) + 1e-9
        return correlation * overlap.log_().mul_(-self._effort.overlap_power).exp_()

    def poses(self, rotations: NDArray[np.intp], shifts: NDArray[np.intp]) -> FixedToMoving:
        """``x -> R (x + s)``, for the numbers of rotations and of shifts."""
        k, j, i = np.unravel_index(shifts, (self._effort.shifts,) * 3)
        millimetres = (np.stack([i, j, k], 1) / self._effort.shifts - 0.5) * self._effort.box
        if self._is_planar:
            millimetres[:, 2] = 0
        poses = self._plan.rotations[rotations]
        poses[:, :3, 3] = (poses[:, :3, :3] @ millimetres[..., None])[..., 0]
        return poses


class _Plan:
    """All that does not depend on the images. Frequencies are in cycles to the box."""

    def __init__(self, effort: Effort, planar: bool, device: torch.device) -> None:
        upright = _rotations(effort.rotations, planar)
        self.rotations = np.concatenate([upright, _rotations(_MIRRORED_ROTATIONS, planar) @ _MIRROR])
        self.upright_count = len(upright)

        # Both views are sampled on this cube. A single slice stands for all that lies beside it.
        side = round(effort.box / _SAMPLE_SPACING)
        along_a_side = (np.arange(side) + 0.5) / side - 0.5
        cube = Grid.from_geometry((side,) * 3, effort.box / side, effort.box * along_a_side[0])
        self.cube = all_points(cube.moved(np.diag([1.0, 1, 0 if planar else 1, 1])), device)

        # The forward transform along one axis, (oversampled frequencies, side).
        reach = _OVERSAMPLING * effort.band + 1
        angles = -2 * np.pi * np.outer(np.arange(-reach, reach + 1) / _OVERSAMPLING, along_a_side)
        self.forward = torch.complex(to_tensor(angles, device).cos(), to_tensor(angles, device).sin())

        # A correlation is real, so the half with non-negative frequencies along i is enough. Of that box, only a
        # ball stays within the band under every rotation.
        band = np.arange(-effort.band, effort.band + 1)
        along_k, along_j, along_i = np.meshgrid(band, band, band[band >= 0], indexing="ij")
        half_box = np.stack([along_i, along_j, along_k]).reshape(3, -1)
        in_ball = np.flatnonzero(np.linalg.norm(half_box, axis=0) <= effort.band + _BAND_MARGIN)
        ball = half_box[:, in_ball].astype(np.float64)  # (3, V)
        self.unturned = _spectrum_rows(ball, reach, device)  # (V,)
        self.turned = _spectrum_rows(self.rotations[:, :3, :3] @ ball, reach, device).T.contiguous()  # (V, rotations)
        self.half_box_size = half_box.shape[1]
        real_and_imaginary_rows = np.stack([in_ball, in_ball + self.half_box_size], 1)
        self.half_box_rows = to_tensor(real_and_imaginary_rows, device).long().flatten()

        # The inverse transform along one axis, in real numbers: from (real or imaginary, frequency) to
        # (shift, real or imaginary). The last axis gives only real parts, and counts the missing half's too.
        waves = np.exp(2j * np.pi * np.outer(np.arange(effort.shifts) / effort.shifts - 0.5, band))
        to_real = np.hstack([waves.real, -waves.imag])
        to_imaginary = np.hstack([waves.imag, waves.real])
        self.inverse = to_tensor(np.stack([to_real, to_imaginary], 1).reshape(2 * effort.shifts, -1), device)
        folded = waves[:, band >= 0] * np.where(band[band >= 0] > 0, 2, 1)
        self.last_inverse = to_tensor(np.hstack([folded.real, -folded.imag]), device)


_cached_plan = cache(_Plan)


def _rotations(count: int, planar: bool) -> Motions:
    if not planar:
        return spread_rotations(count)
    parameters = np.zeros((_PLANAR_ROTATIONS, 6))
    parameters[:, 2] = np.linspace(0, 360, _PLANAR_ROTATIONS, endpoint=False)
    return from_euler(parameters)


def _spectrum_rows(frequencies: Floats, reach: int, device: torch.device) -> Tensor:
    """Where the entries nearest to frequencies (..., 3, V) lie in a flattened, oversampled spectrum."""
    index = np.round(frequencies * _OVERSAMPLING) + reach
    strides = (2 * reach + 1) ** np.arange(3.0)
    return to_tensor(strides @ index, device).int()


class _Spectra:
    """Of two cubes of samples (points, C)."""

    def __init__(self, plan: _Plan, fixed: Tensor, moving: Tensor) -> None:
        self._plan = plan
        of_fixed, of_moving = side_by_side(self._transform, (fixed, moving))
        self._moving = torch.view_as_real(of_moving).flatten(1)  # (all frequencies, 2 C)
        spectrum = of_fixed[plan.unturned]  # (V, C)
        # (V, 2, 2 C): times M as real numbers, its two rows give the real and imaginary parts of conj(F) . M.
        self._conjugate = torch.view_as_real(torch.stack([spectrum, 1j * spectrum], 1)).flatten(2)

    def correlate(self, rows: Tensor) -> Tensor:
        """c (S^3, N), given N columns of the plan's ``turned``."""
        plan = self._plan
        shift_count, rotation_count = len(plan.last_inverse), rows.shape[1]
        inputs_per_axis = plan.inverse.shape[1]
        turned = self._moving.index_select(0, rows.flatten()).view(*rows.shape, -1)  # M(R v): (V, N, 2 C)
        product = turned.new_zeros(2 * plan.half_box_size, rotation_count)  # [real or imaginary, k, j, i, rotation]
        product.index_copy_(0, plan.half_box_rows, (self._conjugate @ turned.mT).flatten(0, 1))
        along_k = plan.inverse @ product.view(inputs_per_axis, -1)
        along_j = plan.inverse @ along_k.view(shift_count, inputs_per_axis, -1)
        along_i = plan.last_inverse @ along_j.view(shift_count**2, -1, rotation_count)
        return along_i.flatten(0, 1)

    def _transform(self, cube: Tensor) -> Tensor:
        forward = self._plan.forward
        side = forward.shape[1]
        along_i = forward @ cube.reshape(side * side, side, -1).to(torch.complex64)
        along_j = forward @ along_i.view(side, side, -1)
        along_k = forward @ along_j.flatten(1)
        return along_k.view(-1, cube.shape[1])

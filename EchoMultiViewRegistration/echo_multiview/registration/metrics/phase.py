"""Local phase and orientation of the monogenic signal, in the manner of Grau, Becher and Noble (2007)."""

from __future__ import annotations

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ...core.grid import Floats
from ...numerics.sampler import Sampler, all_points
from ...numerics.tensors import to_tensor
from ...numerics.workers import side_by_side
from ...preparation.working_images import WorkingImage
from .base import ImageMetric, Samples, Totals

WAVELENGTH = 16.0  # mm
BANDWIDTH = 0.55  # of the log-Gabor filter: about two octaves
_VOXEL = 2.9  # mm; just under 3, so that voxels of 2 mm are not thinned to 4
_PADDING = 4  # voxels, so that the filter does not wrap round


class PhaseMetric(ImageMetric):
    """The mean of ``cos(p) cos(q) + sin(p) sin(q) cos(a)``, for phases p and q and the angle a between orientations.

    That is the dot product of the two monogenic signals at unit length. Weak ones are left shorter than that,
    since their phase is noise.
    """

    higher_is_better = True

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        pairing = self.pair.pairing
        if self.settings.phase_frames == "ed-es":
            mixes = pairing.mixes([*dict.fromkeys([pairing.end_diastole, pairing.end_systole])])
        else:
            mixes = pairing.one_beat()
        fixed, moving = side_by_side(self._monogenic, (image.trimmed() for image in self.frames(mixes, voxel=_VOXEL)))
        return fixed, moving

    def sums(self, samples: Samples) -> Tensor:
        """(B, 4, 4): each part of the moving signal times each part of the fixed one."""
        weighted = (samples.moving * samples.weight[..., None]).reshape(len(samples.weight), -1, 4)
        return weighted.mT @ samples.fixed.view(-1, 4) * (4 / samples.fixed.shape[1])

    def measure(self, totals: Totals) -> Floats:
        # Orientations turn with the view: the even part stays, and the three odd parts are a vector.
        return totals.mean(totals.sums[:, 0, 0] + (totals.sums[:, 1:, 1:] * totals.poses[:, :3, :3]).sum((1, 2)))

    def _monogenic(self, image: WorkingImage) -> WorkingImage:
        """Four channels for each frame. The filter passes no fine detail, so they are made on coarser voxels."""
        device = image.sector.device
        padded = tuple(next_fast_len(n + _PADDING, real=True) if n > 1 else 1 for n in image.grid.shape)
        kept = np.ceil(padded * image.grid.spacing[::-1] / _VOXEL).astype(int)
        shape = tuple(min(next_fast_len(n, real=True), whole) for n, whole in zip(kept.tolist(), padded, strict=True))
        step = np.divide(padded, shape)[::-1]
        grid = image.grid.part(0, step, tuple(((image.grid.size - 1) // step + 1).astype(int)[::-1].tolist()))
        sector = (Sampler([image.sector], image.grid).at(all_points(grid, device)) > 0.5).float().view(grid.shape)

        # Whole cycles along the padded box's k, j and i; then cycles per mm along the local frame's axes.
        waves = [np.fft.fftfreq(n, 1 / n) for n in shape[:2]] + [np.fft.rfftfreq(shape[2], 1 / shape[2])]
        cycles = to_tensor(np.stack(np.meshgrid(*waves, indexing="ij")), device).round()
        to_frequency = np.linalg.inv(image.grid.index_to_world[:3, :3]).T[:, ::-1] / padded
        frequency = torch.tensordot(to_tensor(to_frequency, device), cycles, 1)
        radius = frequency.square().sum(0).sqrt().clamp_min(1e-9)
        log_gabor = torch.exp(-torch.log(radius * WAVELENGTH).square() / (2 * np.log(BANDWIDTH) ** 2))
        riesz = 1j * frequency / radius
        filters = torch.cat([log_gabor[None], riesz * log_gabor])
        band = tuple(cycles.long())

        signals = []
        for frame in image.less_background(WAVELENGTH).channels * image.sector:
            signal = torch.fft.irfftn(torch.fft.rfftn(frame, padded)[band] * filters, shape, (1, 2, 3))
            signal = signal[:, : grid.shape[0], : grid.shape[1], : grid.shape[2]]
            energy = signal.square().sum(0)
            signals.append(signal * (energy + (energy * sector).sum() / sector.sum() + 1e-20).rsqrt())
        return WorkingImage(torch.cat(signals), sector, grid)

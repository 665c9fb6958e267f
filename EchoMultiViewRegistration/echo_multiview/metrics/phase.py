"""Local phase and orientation of the monogenic signal, in the manner of Grau, Becher and Noble (2007)."""

from __future__ import annotations

import numpy as np
import torch
from scipy.fft import next_fast_len

from ..grid import Floats, Grid
from ..images import Image
from ..sampler import all_points
from ..tensors import to_tensor
from ..timing import find_end_systole
from .base import ImageMetric, Samples

WAVELENGTH = 16.0  # mm
BANDWIDTH = 0.55  # of the log-Gabor filter: about two octaves


class PhaseMetric(ImageMetric):
    """The mean of ``cos(p) cos(q) + sin(p) sin(q) cos(a)``, for phases p and q and the angle a between orientations.

    That is the dot product of the two monogenic signals at unit length. Weak ones are left shorter than that,
    since their phase is noise.
    """

    higher_is_better = True

    def images(self) -> tuple[Image, Image]:
        pair, phases = self.pair, self.pair.phases
        if self.settings.phase_frames == "ed-es" and not pair.is_still:
            phases = np.array([0, find_end_systole(pair.fixed.survey.gram, pair.fixed.places, pair.fixed_timing)])
        fixed, moving = (self._monogenic(image) for image in self.frames_at(phases, voxel=2.9))
        return fixed, moving

    def measure(self, samples: Samples) -> Floats:
        # Orientations turn with the view: the even part stays, and the three odd parts are a vector.
        turn = np.roll(samples.poses * np.pad(np.ones((3, 3)), (0, 1)) + np.diag([0, 0, 0, 1]), 1, (1, 2))
        turned = samples.fixed.view(-1, 4) @ to_tensor(turn, samples.fixed.device).mT
        return samples.mean((turned.view(samples.moving.shape) * samples.moving).mean(-1) * 4)

    def _monogenic(self, image: Image) -> Image:
        """Four channels for each frame."""
        self.progress(1)
        shape = tuple(next_fast_len(n + 4, real=True) if n > 1 else 1 for n in image.grid.shape)
        # Cycles per mm along the local frame's axes, whatever the grid's own directions are.
        steps = np.eye(4)
        steps[:3, :3] = np.linalg.inv(image.grid.index_to_world[:3, :3]).T / shape[::-1]
        lattice = Grid(shape, steps).part(-(np.array(shape[::-1]) // 2), 1, shape)
        frequency = torch.fft.ifftshift(all_points(lattice, image.sector.device)[:3].view(3, *shape), (1, 2, 3))
        frequency = frequency[..., : shape[2] // 2 + 1]
        radius = frequency.square().sum(0).sqrt().clamp_min(1e-9)
        log_gabor = torch.exp(-torch.log(radius * WAVELENGTH).square() / (2 * np.log(BANDWIDTH) ** 2))
        filters = torch.cat([log_gabor[None], 1j * frequency / radius * log_gabor])

        signals = []
        for frame in image.less_background(WAVELENGTH).channels * image.sector:
            signal = torch.fft.irfftn(torch.fft.rfftn(frame, shape) * filters, shape, (1, 2, 3))
            signal = signal[:, : frame.shape[0], : frame.shape[1], : frame.shape[2]]
            energy = signal.square().sum(0)
            signals.append(signal * (energy + (energy * image.sector).sum() / image.sector.sum() + 1e-20).rsqrt())
        return Image(torch.cat(signals), image.sector, image.grid)

"""A matrix probe: it sweeps a pyramid of beams through the heart and converts the echoes to voxels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ..core.grid import Floats, Grid, Matrix
from ..numerics.filters import blur
from ..numerics.sampler import Sampler, all_points, homogeneous
from ..numerics.tensors import CPU, to_array, to_tensor
from .beats import HeartStates
from .heart import CHEST, Heart

_REFRACTION_RANGE = 220  # mm over which a beam strays by 1 mm, SD on each axis
_ATTENUATION_RANGES = (220, 600)  # mm over which an echo fades to 1/e, after the scanner's compensation
_SHADOW_COUNT = 2  # ribs and lung
_BEYOND_THE_CHEST = 0.35  # echo amplitude
_BORDER_REFLECTION = 1.5  # echo amplitude for each unit of its slope along the beam
_SCATTERER_STRENGTH = 1.8  # of the speckle that travels with the tissue
_FLICKER_STRENGTH = 0.6  # of the speckle that is new in every frame
_BEAM_WIDTH = (0.7, 0.7, 0.55)  # samples, SD
_DISPLAY_SMOOTHING = (0.55, 0.55, 0.5)  # samples, SD
_WHITE_DB = 1.5
_DYNAMIC_RANGE_DB = 42
_GAMMA = 1.35

_BUBBLE_ECHO = 1.1  # amplitude
_TISSUE_LEFT_BY_CONTRAST_MODE = 0.45  # the mode cancels most of the echo of tissue
_BUBBLE_SHADOW_RANGE = 110  # mm of opacified blood over which an echo fades to 1/e
_BUBBLE_BURSTING_RANGE = 22  # mm from the probe, within which the beam bursts most bubbles

_SLICES_AT_ONCE = 8


@dataclass(frozen=True)
class Sector:
    """What the probe sees, in its own frame: it sits at the origin and looks along z."""

    depth: float
    half_angles: tuple[float, float]  # radians, towards x and y

    @property
    def box(self) -> Floats:
        return self.depth * np.array([*2 * np.sin(self.half_angles), 1])

    def grid(self, spacing: float, size: tuple[int, int, int] | None) -> Grid:
        """Cubes of ``spacing`` mm that cover the sector, unless ``size`` (i, j, k) sets their number."""
        if size is None:
            counts = np.ceil(self.box / spacing).astype(int) + 1
            steps = np.full(3, spacing)
        else:
            counts = np.array(size)
            steps = self.box / (counts - 1)
        return Grid.from_geometry(tuple(counts[::-1].tolist()), steps, -(counts - 1) * steps * (0.5, 0.5, 0))

    def beams(self, voxel_size: float) -> Grid:
        """Samples along the beams, in (angle towards x, angle towards y, range); fewer for larger voxels."""
        coarseness = float(np.clip(voxel_size, 1, 3))
        steps = (0.012 * (1 + coarseness / 2), 0.014 * (1 + coarseness / 2), 0.9 * coarseness)
        span = np.array([*2 * np.array(self.half_angles), self.depth])
        size = np.ceil(span / steps).astype(int)
        return Grid.from_geometry(tuple(size[::-1].tolist()), span / (size - 1), -span * (0.5, 0.5, 0))


class Scanner:
    """A probe held to one acoustic window, with that window's refraction, shadows and clutter.

    ``grid`` lies in the probe's frame. ``haze`` runs from 0, a good window, to 1, a poor one.
    ``points`` (3, P) are where in the heart's frame each sample of the ``beams`` is taken.
    """

    def __init__(
        self, heart: Heart, probe_to_heart: Matrix, sector: Sector, grid: Grid, haze: float, random: np.random.Generator
    ) -> None:
        self.heart = heart
        self.probe_to_heart = probe_to_heart
        self.grid = grid
        self.beams = sector.beams(grid.spacing.mean())
        self._sector = sector
        self._haze = haze
        self._random = random
        self._generator = torch.Generator().manual_seed(int(random.integers(2**31)))

        across, up, distance, _ = all_points(self.beams, CPU)
        direction = torch.stack([across.tan(), up.tan(), torch.ones_like(up)])
        straight = to_tensor(probe_to_heart) @ homogeneous(direction * (distance / direction.square().sum(0).sqrt()))
        # Sound speed varies with tissue, which bends each view a little in its own way.
        stray = torch.stack([self._smooth_noise((0.3, 0.3, 45)).flatten() for _ in range(3)])
        self.points = straight[:3] + stray * distance / _REFRACTION_RANGE
        self.distance = distance.view(self.beams.shape)

        # Scatterers travel with the tissue, but add up differently from each direction.
        self._scatterers = _SCATTERER_STRENGTH * self._noise(2, *CHEST.shape)
        self._reach = self._draw_reach(across.view(self.beams.shape), up.view(self.beams.shape))
        self._clutter = self._draw_clutter()

    def record(
        self, states: HeartStates, heart_poses: Floats | None = None, contrast: bool = False
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Frames and left-ventricle masks. ``heart_poses`` (frames, 4, 4) carry the heart from its mean position."""
        gain_db = self._random.uniform(-3, 2)
        blood = [self.heart.blood] if contrast else []
        tissues = Sampler([*self.heart.tissues, *self._scatterers, *blood], CHEST)
        points = self.points
        displacements = self.heart.displacements(points)
        brightness, cavities = [], []
        for frame, modes in enumerate(to_tensor(states.modes)):
            if heart_poses is not None:
                points = to_tensor(np.linalg.inv(heart_poses[frame])[:3]) @ homogeneous(self.points)
                displacements = self.heart.displacements(points)
            at_rest = homogeneous(points + torch.tensordot(modes, displacements, 1))
            sampled = tissues.at(at_rest).T.reshape(-1, *self.beams.shape)
            echo, cavity, closed, opened = sampled[:4]
            valves = closed.lerp(opened, float(states.valves[frame]))
            signal = self._tissue_signal(echo, valves, scatterers=sampled[4:6])
            if contrast:
                signal = self._with_bubbles(signal, blood=sampled[6] * (1 - valves))
            brightness.append(self._detect(signal, gain_db))
            cavities.append(cavity)
        return self._scan_convert(torch.stack(brightness) ** _GAMMA * 255, torch.stack(cavities))

    def _draw_reach(self, across: Tensor, up: Tensor) -> Tensor:
        """The share of each sample's echo that comes back, past uneven attenuation and shadows."""
        random = self._random
        uneven = 0.22 * self._smooth_noise((0.2, 0.2, 40))
        reach = torch.exp(uneven - self.distance / random.uniform(*_ATTENUATION_RANGES))
        for _ in range(_SHADOW_COUNT):
            bearing = random.uniform(0, 2 * np.pi)
            edge_angle = random.uniform(0.36, 0.62) - 0.14 * self._haze
            darkness = random.uniform(0.5, 0.9)
            depth = random.uniform(15, 60)
            beyond_edge = torch.sigmoid((across * np.cos(bearing) + up * np.sin(bearing) - edge_angle) / 0.035)
            reach *= 1 - darkness * beyond_edge * torch.sigmoid((self.distance - depth) / 6)
        return reach

    def _draw_clutter(self) -> Tensor:
        """Echoes that stay with the probe: reverberation near it, and a veil everywhere."""
        reverberation = 0.9 * torch.exp(-self.distance / (9 + 14 * self._haze))
        clutter = (reverberation + 0.015 + 0.13 * self._haze) * self._noise(2, *self.beams.shape)
        return clutter * torch.exp(0.45 * self._smooth_noise((0.12, 0.12, 4)))

    def _tissue_signal(self, echo: Tensor, valves: Tensor, scatterers: Tensor) -> Tensor:
        """The real and imaginary parts of what the tissue sends back."""
        echo = torch.where(echo < 0.01, _BEYOND_THE_CHEST, echo) + valves
        # Borders that face the probe reflect; those along the beam all but drop out.
        slope = torch.gradient(echo, spacing=float(self.beams.spacing[2]), dim=0)[0]
        echo = echo + _BORDER_REFLECTION * slope.abs()
        return self._reach * echo * (scatterers + _FLICKER_STRENGTH * self._noise(2, *self.beams.shape))

    def _with_bubbles(self, tissue_signal: Tensor, blood: Tensor) -> Tensor:
        """Bubbles swirl, so their speckle is new in every frame, and they shadow all that lies behind them."""
        bubbles = blood * (1 - torch.exp(-(self.distance / _BUBBLE_BURSTING_RANGE).square()))
        bubble_signal = self._reach * _BUBBLE_ECHO * bubbles * self._noise(2, *self.beams.shape)
        crossed = bubbles.cumsum(0) * float(self.beams.spacing[2])
        signal = _TISSUE_LEFT_BY_CONTRAST_MODE * tissue_signal + _SCATTERER_STRENGTH * bubble_signal
        return signal * torch.exp(-crossed / _BUBBLE_SHADOW_RANGE)

    def _detect(self, signal: Tensor, gain_db: float) -> Tensor:
        """Brightness from 0 to 1: the signal's power on a scale of decibels."""
        electronic_noise = (0.02 + 0.05 * self._haze) * self._noise(2, *self.beams.shape)
        received = blur(signal + self._clutter + electronic_noise, _BEAM_WIDTH)
        power = blur(received.square().sum(0), _DISPLAY_SMOOTHING)
        decibels = 10 * power.clamp_min(1e-9).log10() + gain_db - _WHITE_DB
        return (1 + decibels / _DYNAMIC_RANGE_DB).clamp(0, 1)

    def _scan_convert(self, brightness: Tensor, cavities: Tensor) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        beams = Sampler(torch.cat([brightness, cavities]), self.beams)
        limits = to_tensor([*self._sector.half_angles, self._sector.depth])[:, None]
        frames = np.zeros((len(brightness), *self.grid.shape), np.uint8)
        masks = np.zeros(frames.shape, np.bool_)
        for first in range(0, self.grid.shape[0], _SLICES_AT_ONCE):
            slab = self.grid.part((0, 0, first), 1, frames[0, first : first + _SLICES_AT_ONCE].shape)
            x, y, z, _ = all_points(slab, CPU)
            polar = torch.stack([torch.atan2(x, z), torch.atan2(y, z), (x * x + y * y + z * z).sqrt()])
            seen = (polar.abs() <= limits).all(0)
            grey, cavity = beams.at(homogeneous(polar[:, seen])).T.chunk(2)
            where = np.flatnonzero(to_array(seen)) + first * frames[0, 0].size
            frames.reshape(len(frames), -1)[:, where] = to_array(grey.round().to(torch.uint8))
            masks.reshape(len(frames), -1)[:, where] = to_array(cavity > 0.5)
        return frames, masks

    def _noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator)

    def _smooth_noise(self, sigma: ArrayLike) -> Tensor:
        """Of unit SD on the beams; ``sigma`` is in their units: radians, radians and millimetres."""
        field = blur(self._noise(*self.beams.shape), np.divide(sigma, self.beams.spacing))
        return field / field.std()

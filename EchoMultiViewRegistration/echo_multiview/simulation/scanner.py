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
from .heart import CHEST, Heart, contraction, valve_opening

_DYNAMIC_RANGE_DB = 42
_SLICES_AT_ONCE = 8


@dataclass(frozen=True)
class Sector:
    """What the probe sees, in its own frame: it sits at the origin and looks along z."""

    depth: float
    half_angles: tuple[float, float]  # radians, towards x and y

    @property
    def box(self) -> Floats:
        return self.depth * np.array([*2 * np.sin(self.half_angles), 1])

    def grid(self, spacing: ArrayLike, size: ArrayLike) -> Grid:
        counts, steps = np.asarray(size), np.asarray(spacing)
        return Grid.from_geometry(tuple(counts[::-1].tolist()), steps, -(counts - 1) * steps * (0.5, 0.5, 0))

    def beams(self, detail: float) -> Grid:
        """Samples along the beams, in (angle towards x, angle towards y, range)."""
        span = np.array([*2 * np.array(self.half_angles), self.depth])
        size = np.ceil(span / (0.012 * (1 + detail / 2), 0.014 * (1 + detail / 2), 0.9 * detail)).astype(int)
        return Grid.from_geometry(tuple(size[::-1].tolist()), span / (size - 1), -span * (0.5, 0.5, 0))


def scan(
    heart: Heart,
    probe_to_heart: Matrix,
    sector: Sector,
    grid: Grid,
    phases: Floats,
    haze: float,
    random: np.random.Generator,
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Frames and left-ventricle masks on ``grid``, which lies in the probe's frame.

    ``haze`` runs from 0, a good acoustic window, to 1, a poor one.
    """
    beams = sector.beams(detail=float(np.clip(grid.spacing.mean(), 1, 3)))
    brightness, cavity = _sweep(heart, probe_to_heart, beams, phases, haze, random)
    return _scan_convert(Sampler(torch.cat([brightness, cavity]), beams), sector, grid, len(phases))


def _sweep(
    heart: Heart,
    probe_to_heart: Matrix,
    beams: Grid,
    phases: Floats,
    haze: float,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(int(random.integers(2**31)))

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    def smooth_noise(sigma: ArrayLike) -> Tensor:
        field = blur(noise(*beams.shape), np.divide(sigma, beams.spacing))
        return field / field.std()

    across, up, distance, _ = all_points(beams, CPU)
    direction = torch.stack([across.tan(), up.tan(), torch.ones_like(up)])
    points = to_tensor(probe_to_heart) @ homogeneous(direction * (distance / direction.square().sum(0).sqrt()))
    # Sound speed varies with tissue, which bends each view a little in its own way.
    points[:3] += torch.stack([smooth_noise((0.3, 0.3, 45)).flatten() for _ in range(3)]) * distance / 220
    displacements = heart.displacements(points)
    across, up, distance = (axis.view(beams.shape) for axis in (across, up, distance))

    # Scatterers travel with the tissue, but add up differently from each direction.
    tissues = Sampler(torch.cat([heart.tissues, 1.8 * noise(2, *CHEST.shape)]), CHEST)
    reach = torch.exp(0.22 * smooth_noise((0.2, 0.2, 40)) - distance / random.uniform(220, 600))
    for _ in range(2):  # ribs and lung
        bearing, edge = random.uniform(0, 2 * np.pi), random.uniform(0.36, 0.62) - 0.14 * haze
        behind = torch.sigmoid((across * np.cos(bearing) + up * np.sin(bearing) - edge) / 0.035)
        reach *= 1 - random.uniform(0.5, 0.9) * behind * torch.sigmoid((distance - random.uniform(15, 60)) / 6)
    clutter = (0.9 * torch.exp(-distance / (9 + 14 * haze)) + 0.015 + 0.13 * haze) * noise(2, *beams.shape)
    clutter *= torch.exp(0.45 * smooth_noise((0.12, 0.12, 4)))
    systole, gain_db = random.uniform(0.33, 0.43), random.uniform(-3, 2)

    brightness, cavities = [], []
    for phase in phases:
        modes = to_tensor(contraction(phase + np.array([0.015, 0, -0.04]), systole))
        at_rest = homogeneous(points[:3] + torch.tensordot(modes, displacements, 1))
        sampled = tissues.at(at_rest).T.reshape(-1, *beams.shape)
        echo, cavity, closed, opened = sampled[:4]
        echo = torch.where(echo < 0.01, 0.35, echo) + closed.lerp(opened, float(valve_opening(phase, systole)))
        # Borders that face the probe reflect; those along the beam all but drop out.
        echo = echo + 1.5 * torch.gradient(echo, spacing=float(beams.spacing[2]), dim=0)[0].abs()
        signal = reach * echo * (sampled[4:] + 0.6 * noise(2, *beams.shape)) + clutter
        signal += (0.02 + 0.05 * haze) * noise(2, *beams.shape)
        power = blur(blur(signal, (0.7, 0.7, 0.55)).square().sum(0), (0.55, 0.55, 0.5))
        brightness.append((1 + (10 * power.clamp_min(1e-9).log10() + gain_db - 1.5) / _DYNAMIC_RANGE_DB).clamp(0, 1))
        cavities.append(cavity)
    return torch.stack(brightness) ** 1.35 * 255, torch.stack(cavities)


def _scan_convert(
    beams: Sampler, sector: Sector, grid: Grid, frame_count: int
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    frames = np.zeros((frame_count, *grid.shape), np.uint8)
    masks = np.zeros(frames.shape, np.bool_)
    for first in range(0, grid.shape[0], _SLICES_AT_ONCE):
        slab = slice(first, first + _SLICES_AT_ONCE)
        x, y, z, _ = all_points(grid.part((0, 0, first), 1, frames[0, slab].shape), CPU)
        polar = torch.stack([torch.atan2(x, z), torch.atan2(y, z), (x * x + y * y + z * z).sqrt()])
        seen = (polar.abs() <= to_tensor([*sector.half_angles, sector.depth])[:, None]).all(0)
        brightness, cavity = beams.at(homogeneous(polar[:, seen])).T.chunk(2)
        where = np.flatnonzero(to_array(seen)) + first * frames[0, 0].size
        frames.reshape(frame_count, -1)[:, where] = to_array(brightness.round().to(torch.uint8))
        masks.reshape(frame_count, -1)[:, where] = to_array(cavity > 0.5)
    return frames, masks

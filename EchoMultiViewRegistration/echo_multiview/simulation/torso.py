"""The heart and all around it, as a balanced steady-state MR sequence shows them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..core.grid import Grid
from ..numerics.tensors import to_tensor
from .heart import CHEST, Heart
from .shapes import ellipsoid, inside, smooth_noise

# Signals. Fat is out of phase with water, so a voxel that holds both is dark: organs get a black outline.
_BLOOD = 1.0
_MUSCLE = 0.24
_FAT = -1.25
_LIVER = 0.34
_LUNG = 0.03
_BONE = -0.12

# Rows: the patient's left, back and head, in the heart's frame. Places below are along these, from the heart's centre.
_BODY_AXES = np.array([[0.65, 0.38, -0.66], [0.76, -0.33, 0.56], [0, 0.87, 0.5]])
_PLACE_IN_THE_CHEST = 5  # mm, SD on each axis
_MIDLINE = -35
_RIB_CAGE_MIDDLE = 25  # towards the back
_RIB_CAGE_RADII = (128, 92)
_RIB_SPACING = 28
_CHEST_MUSCLE = 15
_SKIN_FATS = (5, 22)
_HEART_FATS = (1.5, 6)
_DIAPHRAGM_TOP = -30
_COIL_RANGES = (70, 140)  # mm from the chest's front at which the coil's sensitivity has halved


def heart_signal(heart: Heart, random: np.random.Generator) -> list[Tensor]:
    """On ``CHEST``: the signal of the heart with its uneven coat of fat, and the share of each voxel that they fill."""
    fat_thickness = random.uniform(*_HEART_FATS) * (1 + smooth_noise(CHEST, 35, random)).clamp_min(0)
    muscle = _MUSCLE * (1 + 0.1 * smooth_noise(CHEST, 12, random))
    blood = _BLOOD * (1 + 0.08 * smooth_noise(CHEST, 16, random))
    signal = _paint(torch.tensor(_FAT), heart.beyond_wall, muscle).lerp(blood, heart.blood)
    return [signal, inside(heart.beyond_wall - fat_thickness)]


def body_places(heart: Heart, points: Tensor, random: np.random.Generator) -> Tensor:
    """Points (3, P) of the heart's frame, along the body's axes."""
    centre = random.normal(heart.centre, _PLACE_IN_THE_CHEST)
    return to_tensor(_BODY_AXES) @ (points - to_tensor(centre[:, None]))


def body_signal(places: Tensor, grid: Grid, random: np.random.Generator) -> Tensor:
    """All but the heart, at the ``body_places`` of the grid's voxels."""
    left, back, up = (axis.view(grid.shape) + 3 * smooth_noise(grid, 45, random) for axis in places)
    fine = smooth_noise(grid, 5, random)
    coarse = smooth_noise(grid, 22, random)

    vessels = (fine - 1.6).clamp(0, 0.6)
    signal = _LUNG + vessels
    mediastinum = (left - _MIDLINE).abs() - 18
    signal = _paint(signal, mediastinum, _paint(torch.tensor(0.7 * _FAT), 6 * coarse, _MUSCLE))

    above_diaphragm = up - _DIAPHRAGM_TOP + ((left + 45) / 24).square() + ((back - 15) / 17).square()
    bowel = _paint(torch.tensor(0.7 * _FAT), 6 * (coarse - 0.2), _LIVER)
    abdomen = _paint(bowel, left - 5, _LIVER + vessels)
    stomach = ellipsoid((left, back, up), (42, 25, -88), random.uniform(24, 36, 3))
    abdomen = _paint(_paint(abdomen, stomach, _MUSCLE), stomach + 6, _BLOOD * random.uniform(0, 1.2))  # gas or fluid
    signal = _paint(_paint(signal, above_diaphragm, _MUSCLE), above_diaphragm + 4, abdomen)

    aorta = torch.hypot(left - _MIDLINE - 28, back - 72) - random.uniform(10, 14)
    signal = _paint(_paint(signal, aorta - 2.5, _MUSCLE), aorta, _BLOOD)
    spine = torch.hypot(left - _MIDLINE, back - 98) - 18
    signal = _paint(signal, spine, _BONE)

    reach = torch.hypot((left - _MIDLINE) / _RIB_CAGE_RADII[0], (back - _RIB_CAGE_MIDDLE) / _RIB_CAGE_RADII[1])
    into_wall = (reach - 1) * float(np.mean(_RIB_CAGE_RADII))
    between_ribs = (up - 0.4 * back) % _RIB_SPACING - _RIB_SPACING / 2  # they slope down towards the front
    ribs = torch.hypot(into_wall - 5, 0.7 * between_ribs) - 4.5
    signal = _paint(_paint(signal, -into_wall, _MUSCLE * (1 + 0.2 * fine)), ribs, _BONE)
    signal = _paint(signal, _CHEST_MUSCLE - into_wall, _FAT * (1 + 0.08 * fine))
    return _paint(signal, _CHEST_MUSCLE + random.uniform(*_SKIN_FATS) - into_wall, 0.0)


def coil_sensitivity(places: Tensor, random: np.random.Generator) -> Tensor:
    """Of a coil on the chest and a weaker one under the back; 1 at the heart's centre."""
    half_range = random.uniform(*_COIL_RANGES)
    front = to_tensor(random.normal((0, -100, 0), (25, 5, 25)))
    rear = to_tensor(random.normal((_MIDLINE, 160, 0), (25, 5, 25)))

    def sensitivity(at: Tensor) -> Tensor:
        from_front, from_rear = ((at - coil[:, None]).square().sum(0) / half_range**2 for coil in (front, rear))
        return 1 / (1 + from_front) + 0.5 / (1 + from_rear)

    return sensitivity(places) / sensitivity(torch.zeros(3, 1))


def _paint(signal: Tensor, shape: Tensor, tissue: Tensor | float) -> Tensor:
    return signal + (tissue - signal) * inside(shape)

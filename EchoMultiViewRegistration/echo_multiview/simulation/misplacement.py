"""What takes the heart from where one rigid pose would put it: breathing, stitching and bending."""

from __future__ import annotations

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..core.grid import Floats, affine
from ..numerics.sampler import homogeneous
from ..numerics.tensors import to_tensor
from .heart import Heart
from .scanner import Scanner

_BREATHING_IN = np.array([-0.3, -0.75, -0.59])  # where the diaphragm pulls the heart, in its own frame
_BREATH_TIMES = (3.0, 4.5)  # s
_FURTHEST_DRIFTS = (4.0, 6.0)  # mm from the mean position
_TURN_WITH_BREATHING = np.radians(0.25)  # for each mm of drift
_BREATH_HOLD_DEPTHS = (1.5, 3.0)  # mm, SD, at a haze of 0 and 1
_BREATH_HOLD_SCATTER = 0.7  # mm, SD on each axis
_SUB_VOLUMES = 4
_STITCHING_SHIFT = 2.0  # mm, SD on each axis
_BEND = 3.0  # mm RMS
_BEND_WAVES = 12
_BEND_WAVELENGTHS = (70, 160)  # mm


def breathing_poses(heart: Heart, times: Floats, random: np.random.Generator) -> Floats:
    """(frames, 4, 4) in the heart's frame: a shift with the diaphragm and a slight turn, both nil on average."""
    breaths = times / random.uniform(*_BREATH_TIMES) + random.uniform()
    inhaled = np.sin(np.pi * breaths) ** 4  # the chest rests longest when it has breathed out
    travel = inhaled - inhaled.mean()
    travel *= random.uniform(*_FURTHEST_DRIFTS) / abs(travel).max()
    direction = _breathing_direction(random)
    turns = Rotation.from_rotvec(np.outer(travel * _TURN_WITH_BREATHING, _unit(random.normal(size=3)))).as_matrix()
    centres = heart.centre + np.outer(travel, direction)
    return np.stack([affine(turn, centre - turn @ heart.centre) for turn, centre in zip(turns, centres, strict=True)])


def breath_hold_shifts(count: int, haze: float, random: np.random.Generator) -> Floats:
    """(count, 3) in the heart's frame, nil on average: no two breaths are held at the same depth."""
    depths = random.normal(0, np.interp(haze, (0, 1), _BREATH_HOLD_DEPTHS), count)
    shifts = random.normal(np.outer(depths, _breathing_direction(random)), _BREATH_HOLD_SCATTER)
    return shifts - shifts.mean(0)


def stitching_offsets(scanner: Scanner, random: np.random.Generator) -> Tensor:
    """(3, P) for the scanner's points: each wedge of beams is from its own beat, and the heart has moved between."""
    shifts = random.normal(0, _STITCHING_SHIFT, (3, _SUB_VOLUMES))
    shifts -= shifts.mean(1, keepdims=True)
    rows = scanner.beams.shape[1]
    wedge_of_row = torch.arange(rows) * _SUB_VOLUMES // rows
    return to_tensor(shifts)[:, wedge_of_row[:, None].expand(scanner.beams.shape).flatten()]


def bending_offsets(scanner: Scanner, random: np.random.Generator) -> Tensor:
    """(3, P) for the scanner's points: a sum of long waves, less the affine map that fits it best over the sector."""
    directions = _unit(random.normal(size=(_BEND_WAVES, 3)))
    wave_vectors = 2 * np.pi * directions / random.uniform(*_BEND_WAVELENGTHS, (_BEND_WAVES, 1))
    phases = to_tensor(random.uniform(0, 2 * np.pi, (_BEND_WAVES, 1)))
    amplitudes = to_tensor(random.normal(size=(3, _BEND_WAVES)))
    offsets = (amplitudes @ torch.sin(to_tensor(wave_vectors) @ scanner.points + phases)).double()

    # Beams spread, so a sample stands for a volume that grows with the square of its distance.
    weights = scanner.distance.flatten().double().square()
    weights /= weights.sum()
    basis = homogeneous(scanner.points).double()
    best_affine = torch.linalg.solve((basis * weights) @ basis.T, (basis * weights) @ offsets.T).T
    offsets -= best_affine @ basis
    size = (offsets.square().sum(0) @ weights).sqrt()
    return (offsets * _BEND / size).float()


def _breathing_direction(random: np.random.Generator) -> Floats:
    return _unit(random.normal(_BREATHING_IN, 0.25))


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

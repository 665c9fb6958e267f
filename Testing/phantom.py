"""A beating hollow ball in a sector, whose every property is known."""

import numpy as np
from scipy import ndimage

from echo_multiview import Clip, Grid

GRID = Grid.from_geometry((56, 52, 54), (2.4, 2.5, 2.3), origin=(-63.6, -63.75, 0))
CENTRE = np.array([0, 0, 75.0])
BLOOD, WALL, TISSUE = 30, 180, 100

X, Y, Z = (GRID.origin + np.moveaxis(np.indices(GRID.shape)[::-1], 0, -1) * GRID.spacing).transpose(3, 0, 1, 2)
SECTOR = (np.maximum(abs(X), abs(Y)) <= 0.9 * Z + 1) & (np.sqrt(X**2 + Y**2 + Z**2) < 126)


def distance(shift=(0, 0, 0)):
    """From the centre, moved by three numbers or three volumes."""
    return np.sqrt(
        sum((axis - middle - moved) ** 2 for axis, middle, moved in zip((X, Y, Z), CENTRE, shift, strict=True))
    )


def radius(phase):
    return 28 - 10 * np.sin(np.pi * np.asarray(phase)) ** 2


def step(beyond):
    return 0.5 + 0.5 * np.tanh(beyond / 1.5)


def ball(phase, shift=(0, 0, 0)):
    outside = distance(shift) - radius(phase)
    return BLOOD + (WALL - BLOOD) * step(outside) + (TISSUE - WALL) * step(outside - 9)


def balls(at_phases):
    return np.array([ball(phase) for phase in at_phases])


def clip_of(volumes, seed=None, name="clip"):
    """With speckle of its own, if a seed is given."""
    frames = np.array(volumes, np.float32)
    if seed is not None:
        frames += 25 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), 0.7)
    return Clip((frames.clip(1, 255).round() * SECTOR).astype(np.uint8), GRID, name)


def phases(count):
    return np.arange(count) / count

"""Telling the ultrasound sector from the padding around it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Voxels = NDArray[np.bool_]


def enclosed(has_echo: Voxels) -> Voxels:
    """The sector: the voxels that differ from the padding in some frame, and the dark blood between them.

    A sector is close to convex, so a voxel with echoes on both sides lies inside it. Asking for that along
    two axes keeps out the gaps and notches that are real, and still takes in a chamber that the edge cuts open.
    """
    echo = has_echo.view(np.uint8)
    enclosures = np.zeros(has_echo.shape, np.uint8)
    for axis, length in enumerate(has_echo.shape):
        forwards = np.arange(1, length + 1, dtype=np.min_scalar_type(length)).reshape(-1, *[1] * (2 - axis))
        backwards = forwards[::-1].copy()
        before_last = forwards <= (echo * forwards).max(axis, keepdims=True)
        after_first = backwards <= (echo * backwards).max(axis, keepdims=True)
        enclosures += (before_last & after_first).view(np.uint8)
    return enclosures >= 2


def grown(region: Voxels, steps: int = 1) -> Voxels:
    """With every voxel within that many of it along each axis."""
    region = region.copy()
    for axis in range(region.ndim):
        lines = np.moveaxis(region, axis, 0)
        for _ in range(steps):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return region


def without_specks(region: Voxels, radius: int = 1) -> Voxels:
    """Only the parts that are thicker than twice the radius."""
    core = ~grown(~region, radius)
    return grown(core, radius)

"""Telling the ultrasound sector from the padding around it."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..numerics.tensors import to_array, to_tensor

Voxels = NDArray[np.bool_]


def find_sector(has_echo: Tensor) -> Tensor:
    """The voxels that differ from the padding in some frame, and the dark blood between them.

    A sector is close to convex, so a voxel with echoes on both sides lies inside it. Asking for that along
    two axes keeps out the gaps and notches that are real, and still takes in a chamber that the edge cuts open.
    """
    echo = has_echo.to(torch.int16)
    enclosures = torch.zeros_like(has_echo, dtype=torch.uint8)
    for axis, length in enumerate(has_echo.shape):
        forwards = torch.arange(1, length + 1, dtype=torch.int16, device=echo.device).view(-1, *[1] * (2 - axis))
        backwards = forwards.flip(0)
        before_last = forwards <= (echo * forwards).amax(axis, keepdim=True)
        after_first = backwards <= (echo * backwards).amax(axis, keepdim=True)
        enclosures += (before_last & after_first).view(torch.uint8)
    return enclosures >= 2


def enclosed(has_echo: Voxels) -> Voxels:
    """``find_sector``, for an array."""
    return to_array(find_sector(to_tensor(has_echo.view(np.uint8)).bool()))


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

"""Separable filters over the last three axes, ``[k, j, i]``, of a tensor."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ..core.grid import Floats
from .tensors import to_tensor

_WIDE_REACH, _NARROW_REACH = 4, 2  # standard deviations, at which a kernel is cut
_SPARE_TAPS = 8  # so that a kernel wider than its axis still sums to about 1


def blur(volumes: Tensor, sigma: ArrayLike, step: int = 1) -> Tensor:
    """Gaussian blur with zeros outside, keeping every ``step``-th voxel. ``sigma`` is in voxels: one, or (i, j, k).

    On small volumes three dense matrix products beat a convolution, whatever the width.
    """
    widths = zip(volumes.shape[:-4:-1], np.broadcast_to(sigma, 3), strict=True)
    return separable(volumes, [to_tensor(_gaussian_matrix(*axis)[::step], volumes.device) for axis in widths])


def separable(volumes: Tensor, matrices: list[Tensor]) -> Tensor:
    """Apply a matrix (out, in) along each of i, j and k."""
    along_i, along_j, along_k = matrices
    planes = along_j @ (volumes @ along_i.T)
    return (along_k @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])


def shifted(volumes: Tensor, voxels: ArrayLike) -> Tensor:
    """What lies that many voxels (i, j, k) further on, interpolated linearly, with zeros outside."""
    matrices = []
    for length, shift in zip(volumes.shape[:-4:-1], np.broadcast_to(voxels, 3), strict=True):
        distance = abs(np.arange(length)[:, None] + shift - np.arange(length))
        matrices.append(to_tensor(np.maximum(1 - distance, 0), volumes.device))
    return separable(volumes, matrices)


def blur_inside(volumes: Tensor, inside: Tensor, sigma: ArrayLike, step: int = 1) -> Tensor:
    """Blur that averages only over ``inside``, so that nothing darkens towards its edge."""
    return blur(volumes * inside, sigma, step).div_(blur(inside, sigma, step).clamp_min_(1e-4))


def _gaussian_matrix(length: int, sigma: float) -> Floats:
    sigma = sigma if length > 1 else 0  # a single slice stands for all that lies beside it
    lags = np.arange(-length - _SPARE_TAPS, length + _SPARE_TAPS + 1)
    # Cut the tails: denormal numbers would slow the products a hundredfold.
    kernel = np.where(abs(lags) <= _WIDE_REACH * sigma + 0.5, np.exp(-0.5 * (lags / max(sigma, 1e-3)) ** 2), 0)
    index = np.arange(length)
    return (kernel / kernel.sum())[index[:, None] - index - lags[0]]


def smooth_and_skip(volume: Tensor, sigma: ArrayLike, skip: ArrayLike) -> Tensor:
    """A narrow Gaussian blur of a large volume, worked out only at every ``skip``-th voxel. Both are (i, j, k)."""
    for axis, width, step in zip((-3, -2, -1), np.flip(sigma), np.flip(skip).tolist(), strict=True):
        source = volume.movedim(axis, 0)
        reach = int(_NARROW_REACH * width + 0.5) if len(source) > 1 else 0
        taps = np.exp(-0.5 * (np.arange(reach + 1) / width) ** 2)
        taps /= 2 * taps.sum() - 1
        smooth = source[::step] * taps[0]
        for lag in range(1, reach + 1):
            ahead = source[lag::step]
            smooth[: len(ahead)].add_(ahead, alpha=taps[lag])
            behind = source[-lag % step :: step]
            later = smooth[math.ceil(lag / step) :]  # those that have a voxel that far behind them
            later.add_(behind[: len(later)], alpha=taps[lag])
        volume = smooth.movedim(0, axis)
    return volume


def erode(region: Tensor) -> Tensor:
    """Peel one voxel off a boolean volume, across faces. An axis one voxel long is left alone."""
    core = region.clone()
    for axis, length in enumerate(region.shape):
        if length > 2:
            core.narrow(axis, 1, length - 1).logical_and_(region.narrow(axis, 0, length - 1))
            core.narrow(axis, 0, length - 1).logical_and_(region.narrow(axis, 1, length - 1))
            core.select(axis, 0).zero_()
            core.select(axis, -1).zero_()
    return core

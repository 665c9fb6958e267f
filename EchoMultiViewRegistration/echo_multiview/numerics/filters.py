"""Separable filters over the last three axes, ``[k, j, i]``, of a tensor."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ..core.grid import Floats
from .devices import batch_size
from .tensors import to_tensor
from .workers import side_by_side

_WIDE_REACH, _NARROW_REACH = 4, 2  # standard deviations, at which a kernel is cut
_WIDE_SIGMA = 2.5  # voxels; such a blur is quicker by way of a coarser lattice
_NODE_GAP, _NODE_MARGIN = 0.8, 1.2  # of that lattice, in standard deviations
_MATRICES_KEPT = 64
_CACHES_TO_A_BLUR = 2
_MOST_BYTES_IN_A_SUM = 128  # for 16 bits


def blur(volumes: Tensor, sigma: ArrayLike, step: int = 1) -> Tensor:
    """Gaussian blur with zeros outside, keeping every ``step``-th voxel. ``sigma`` is in voxels: one, or (i, j, k).

    On small volumes three dense matrix products beat a convolution, whatever the width.
    """
    at_once = batch_size(volumes.device, volumes.shape[-3:].numel() // _CACHES_TO_A_BLUR)
    if volumes.shape[:-3].numel() > at_once:
        blurred = side_by_side(lambda some: blur(some, sigma, step), volumes.flatten(0, -4).split(at_once))
        return torch.cat(blurred).unflatten(0, volumes.shape[:-3])
    widths = np.broadcast_to(sigma, 3).tolist()
    stages = _in_two_halves if step == 1 and min(widths) > _WIDE_SIGMA else _at_once
    for matrices in zip(*map(stages, volumes.shape[:-4:-1], widths), strict=True):
        volumes = separable(volumes, [to_tensor(matrix[::step], volumes.device) for matrix in matrices])
    return volumes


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


@lru_cache(_MATRICES_KEPT)
def _at_once(length: int, sigma: float) -> tuple[Floats, ...]:
    return (_gaussian_matrix(np.arange(length), length, sigma),)


@lru_cache(_MATRICES_KEPT)
def _in_two_halves(length: int, sigma: float) -> tuple[Floats, ...]:
    """Onto a few nodes and back, each with half of the variance. That is the same blur to a thousandth."""
    if length == 1:
        return _at_once(length, sigma) * 2
    half, gap = sigma / np.sqrt(2), _NODE_GAP * sigma
    margin = _NODE_MARGIN * sigma
    onto_nodes = _gaussian_matrix(np.arange(-margin, length - 1 + margin + gap, gap), length, half)
    return onto_nodes, np.float32(gap) * onto_nodes.T


def _gaussian_matrix(places: NDArray[Any], length: int, sigma: float) -> Floats:
    """(places, length)."""

    def kernel(lags: NDArray[Any]) -> Floats:
        # Cut the tails: denormal numbers would slow the products a hundredfold.
        return np.where(abs(lags) <= _WIDE_REACH * sigma + 0.5, np.exp(-0.5 * (lags / max(sigma, 1e-3)) ** 2), 0)

    sigma = sigma if length > 1 else 0  # a single slice stands for all that lies beside it
    reach = int(_WIDE_REACH * sigma) + 1
    total = kernel(np.arange(-reach, reach + 1)).sum()
    return (kernel(places[:, None] - np.arange(length)) / total).astype(np.float32)


def smooth(volume: Tensor, sigma: ArrayLike) -> Tensor:
    """A narrow Gaussian blur of a large volume, with zeros outside. ``sigma`` is in voxels, (i, j, k)."""
    for axis, width in zip((-3, -2, -1), np.flip(sigma), strict=True):
        length = volume.shape[axis]
        if reach := min(int(_NARROW_REACH * width + 0.5), length - 1):
            taps = np.exp(-0.5 * (np.arange(reach + 1) / width) ** 2)
            taps /= 2 * taps.sum() - 1
            source, volume = volume, volume * taps[0]
            for lag in range(1, reach + 1):
                for here, there in ((0, lag), (lag, 0)):
                    neighbours = source.narrow(axis, there, length - lag)
                    volume.narrow(axis, here, length - lag).add_(neighbours, alpha=taps[lag])
    return volume


def block_sums(volumes: NDArray[Any], block: ArrayLike, taken: ArrayLike | None = None) -> NDArray[Any]:
    """Sum blocks of ``(i, j, k)`` voxels, dropping what is left over at the far ends. Bytes stay whole numbers.

    Along each axis, only as many as are ``taken`` count; they are spread evenly.
    """
    sides, counts = np.asarray(block), np.asarray(block if taken is None else taken)
    wide_type = np.int16 if volumes.itemsize == 1 and counts.prod() <= _MOST_BYTES_IN_A_SUM else np.float32
    for axis, side, count in zip((-3, -2, -1), sides.tolist()[::-1], counts.tolist()[::-1], strict=True):
        along = volumes.swapaxes(0, axis)
        total, *others = (along[n * side // count : len(along) // side * side : side] for n in range(count))
        if others:
            total = np.add(total, others.pop(), dtype=wide_type)
        for other in others:
            total += other
        volumes = total.swapaxes(0, axis)
    return volumes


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

"""The fused values in one box, from what each view sees of it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..preparation.carrying import Patch

_LEAST_WEIGHT = 1e-20


@dataclass(frozen=True)
class Layer:
    """One view's part in a box of N voxels, over F frames."""

    patch: Patch
    weight: Tensor  # (P,), at the patch's voxels
    presence: Tensor  # (F,); or (1,) for every view, if none fades


def coverage(layers: list[Layer], voxel_count: int) -> Tensor:
    """(N, F) or (N, 1): the presence of the most present view that sees each voxel; 0 where none does."""
    seen = layers[0].presence.new_zeros(voxel_count, len(layers[0].presence))
    for layer in layers:
        voxels = layer.patch.voxels
        seen.index_copy_(0, voxels, seen.index_select(0, voxels).maximum(layer.presence))
    return seen


def weighted_mean(layers: list[Layer], voxel_count: int) -> Tensor:
    """(N, F); 0 where no view sees."""
    values = layers[0].patch.values
    total = values.new_zeros(voxel_count, len(layers[0].presence))
    weights = [layer.weight.clamp_min(_LEAST_WEIGHT)[:, None] * layer.presence for layer in layers]
    for layer, weight in zip(layers, weights, strict=True):
        total.index_add_(0, layer.patch.voxels, weight)
    total.clamp_min_(torch.finfo(total.dtype).tiny)
    mean = values.new_zeros(voxel_count, values.shape[1])
    for layer, weight in zip(layers, weights, strict=True):
        share = weight.div_(total.index_select(0, layer.patch.voxels))
        mean.index_add_(0, layer.patch.voxels, layer.patch.values * share)
    return mean


def maximum(layers: list[Layer], mean: Tensor) -> Tensor:
    """As its weight falls from 1 towards its edge, a view may exceed the mean less and less, so it leaves no step."""
    largest = mean.clone()
    for layer in layers:
        voxels = layer.patch.voxels
        allowed = mean.index_select(0, voxels).lerp_(layer.patch.values, layer.weight[:, None] * layer.presence)
        largest.index_copy_(0, voxels, allowed.maximum(largest.index_select(0, voxels)))
    return largest

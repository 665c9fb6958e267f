"""The placed views of a study as one view, in which to look for one that meets none of them well enough."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ...core.grid import Floats, Grid, transform_points
from ...core.poses import FixedToMoving
from ...numerics.filters import blur
from ...numerics.sampler import Sampler, all_points
from ...numerics.tensors import to_array, to_tensor
from ...preparation.coarse_frames import CoarseFrames
from ...preparation.features import FeatureStore
from ...preparation.field_of_view import FieldOfView
from ...preparation.view import View

_FEATHER = 8.0  # mm; a seam would look like a wall
_WHOLLY_INSIDE = 0.9

Member = tuple[View, FixedToMoving, Floats]
"""A view, its pose from the fixed one, and weights (fixed frames, its frames)."""


def union_of(fixed: View, others: list[Member]) -> View:
    """With the fixed view's local frame, lattice, frames and timing. Only its coarse frames show the others."""
    members = [(fixed, np.eye(4), np.eye(fixed.frame_count)), *others]
    grid = _lattice_over(fixed.frames.grid, members)
    points = all_points(grid, fixed.device)
    sums = points.new_zeros(points.shape[1], fixed.frame_count)
    weights = points.new_zeros(points.shape[1], 1)
    for view, pose, pairing in members:
        sampled = _sampler(view, pairing)(to_tensor(pose[None], fixed.device), points)[0]
        frames, depth, inside = sampled.split([fixed.frame_count, 1, 1], 1)
        weight = depth * (inside > _WHOLLY_INSIDE)
        sums += weight * frames / inside.clamp_min(_WHOLLY_INSIDE)
        weights += weight
    values = (sums / weights.clamp_min(1e-9)).T.reshape(-1, *grid.shape)
    union = CoarseFrames(values, (weights > 0).view(grid.shape), grid)
    return replace(fixed, frames=union, field_of_view=FieldOfView(union.inside, grid), features=FeatureStore(union))


def _sampler(view: View, pairing: Floats) -> Sampler:
    """Of its partners for the fixed frames at a mean brightness of 1, of its weight in a blend, and of its sector."""
    inside = view.frames.inside.float()
    frames = view.frames.mix(np.where(pairing.any(1, keepdims=True), pairing, 1 / view.frame_count)) * inside
    frames /= frames.abs().mean(0).sum() / inside.sum() + 1e-20
    # A blurred sector is a half at its edge.
    depth = (2 * blur(inside, _FEATHER / view.frames.grid.spacing) - 1).clamp_min(0.02).square()
    return Sampler(torch.cat([frames, depth[None], inside[None]]), view.frames.grid)


def _lattice_over(lattice: Grid, members: list[Member]) -> Grid:
    to_index = np.linalg.inv(lattice.index_to_world)
    indices = np.concatenate(
        [
            transform_points(to_index @ np.linalg.inv(pose), to_array(view.field_of_view.points[:3].T))
            for view, pose, _ in members
        ]
    )
    margin = np.array([2, 2, 0 if lattice.is_planar else 2])
    low, high = indices.min(0).round() - margin, indices.max(0).round() + margin
    return lattice.part(low, 1, tuple((high - low + 1).astype(int)[::-1].tolist()))

"""Every frame of two aligned views at the same few thousand points, where the heart moves most."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...core.grid import Floats, Grid
from ...core.poses import FixedToMoving
from ...numerics.filters import blur_inside
from ...numerics.sampler import Sampler, homogeneous
from ...numerics.tensors import to_array, to_tensor
from ...preparation.coarse_frames import CoarseFrames
from ...preparation.features import BACKGROUND_SIGMA, FeatureLevel
from ..pair import TimedPair

FEWEST_POINTS = 30
_CANDIDATES, _MOST_POINTS = 4000, 750  # from each view


class FrameSampler:
    """Samples each frame with a shift of its own, by stacking the frames into one tall volume.

    Shifts (frames, 3) are millimetres along the columns of ``axes``.
    """

    def __init__(self, frames: CoarseFrames, points: Tensor, axes: Floats) -> None:
        self._frames, self._points, self._axes = frames, points, axes
        self._to_voxels = frames.grid.in_voxels(axes.T)
        volume = frames.values.flatten(0, 1)
        self._sampler = Sampler([volume], Grid(tuple(volume.shape), np.eye(4)), fades=False)

    @property
    def point_count(self) -> int:
        return self._points.shape[1]

    @property
    def places(self) -> Floats:
        """(3, points), in the view's local frame."""
        return to_array(self._points[:3])

    def at(self, shifts: Floats) -> Floats:
        """(frames, points)."""
        return to_array(self._sampler.at(self._stacked_points(shifts))).reshape(len(shifts), -1)

    def slopes(self, shifts: Floats) -> Floats:
        """(frames, 3, points), per millimetre of shift; those of the nearest voxels."""
        per_voxel = to_array(self._sampler.with_slopes(self._stacked_points(shifts))[1]).reshape(3, len(shifts), -1)
        if self._frames.grid.is_planar:  # what lies beside a slice is another frame
            per_voxel[2] = 0
        return self._to_voxels.astype(np.float32) @ per_voxel.swapaxes(0, 1)

    def detail_at(self, shifts: Floats) -> Floats:
        """As ``at``, of the frames less their background."""
        frames = self._frames
        background = blur_inside(frames.values, frames.inside.float(), BACKGROUND_SIGMA / frames.grid.spacing)
        return FrameSampler(replace(frames, values=frames.values - background), self._points, self._axes).at(shifts)

    def _stacked_points(self, shifts: Floats) -> Tensor:
        grid, device = self._frames.grid, self._points.device
        index = (to_tensor(np.linalg.inv(grid.index_to_world), device) @ self._points)[:3, None]
        index = index + to_tensor((shifts @ self._to_voxels).T[..., None], device)  # (3, frames, points)
        index = index.clamp_(min=0).minimum(to_tensor(grid.size - 1, device)[:, None, None])
        index[2] += torch.arange(len(shifts), device=device)[:, None] * grid.shape[0]
        return homogeneous(index.flatten(1))


def common_samplers(pair: TimedPair, pose: FixedToMoving) -> tuple[FrameSampler, FrameSampler]:
    """Both take shifts along the fixed view's axes."""
    fixed, moving = pair.features.fixed.fine, pair.features.moving.fine
    to_moving, to_fixed = (to_tensor(each, pair.fixed.device) for each in (pose, np.linalg.inv(pose)))
    points = torch.cat([_seen_points(fixed, moving, to_moving), to_fixed @ _seen_points(moving, fixed, to_fixed)], 1)
    return (
        FrameSampler(pair.fixed.frames, points, np.eye(3)),
        FrameSampler(pair.moving.frames, to_moving @ points, pose[:3, :3]),
    )


def _seen_points(ours: FeatureLevel, theirs: FeatureLevel, to_theirs: Tensor) -> Tensor:
    candidates = ours.points[:, :_CANDIDATES]
    is_seen = theirs.sampler.nearest(to_theirs[None], candidates)[0, :, -1] > 0
    return candidates[:, is_seen][:, :_MOST_POINTS]


def motion_of(samples: Floats) -> tuple[Floats, Floats]:
    """Samples (frames, points) less their mean over time, times a gain that evens out the points; and that gain."""
    motion = samples - samples.mean(0)
    variances = np.square(motion).mean(0)
    gain = 1 / np.sqrt(variances + variances.mean() + 1e-20)
    return motion * gain, gain

"""How good an alignment is, against a known transform, landmarks or masks."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.clip import Clip, Mask
from ..core.deformation import Deformation
from ..core.grid import Floats, Matrix, transform_points
from ..core.poses import degrees_between
from ..core.progress import Progress
from ..core.result import Result
from ..core.timing import beats_between, nearest_frame
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.tensors import CPU
from ..preparation.statistics import common_scale, inspect_clip
from ..preparation.view import View
from ..preparation.working_images import frames_image
from ..registration.pair import Pair

FAILURE_MM, FAILURE_DEGREES = 10.0, 10.0
_MOST_POINTS = 30_000


@dataclass(frozen=True)
class PoseError:
    tre: float  # the mean over the voxels that both views see, mm
    translation: float  # at the centre of the moving volume, mm
    rotation: float  # degrees

    @property
    def failed(self) -> bool:
        return self.tre > FAILURE_MM or self.rotation > FAILURE_DEGREES

    @property
    def failed_at_centre(self) -> bool:
        """The first paper's rule, which takes the translation in place of the TRE."""
        return self.translation > FAILURE_MM or self.rotation > FAILURE_DEGREES


class KnownPose:
    """A true moving-to-fixed matrix, to measure others against."""

    def __init__(self, fixed: Clip, moving: Clip, truth: Matrix) -> None:
        self._truth, self._centre = truth, moving.grid.centre
        sector, fixed_sector = inspect_clip(moving), inspect_clip(fixed)
        points = transform_points(sector.grid.index_to_world, np.argwhere(sector.sector)[:, ::-1])
        index = transform_points(np.linalg.inv(fixed_sector.grid.index_to_world) @ truth, points).round().astype(int)
        shared = np.asarray(((index >= 0) & (index < fixed_sector.grid.size)).all(1))
        shared[shared] = fixed_sector.sector[tuple(index[shared].T[::-1])]
        self._points = points[shared] if shared.any() else points

    def error(self, moving_to_fixed: Matrix) -> PoseError:
        return PoseError(
            landmark_error(transform_points(self._truth, self._points), self._points, moving_to_fixed),
            landmark_error(transform_points(self._truth, self._centre), self._centre, moving_to_fixed),
            float(degrees_between(self._truth, moving_to_fixed)),
        )


def landmark_error(fixed: Floats, moving: Floats, moving_to_fixed: Matrix) -> float:
    """The mean distance between corresponding points, in millimetres."""
    return float(np.linalg.norm(fixed - transform_points(moving_to_fixed, moving), axis=-1).mean())


@dataclass(frozen=True)
class Similarity:
    """Of one frame. ``ncc`` is the second paper's: squared, on the smoothed frames as they are, over the overlap."""

    ncc: float
    dice: float | None  # where both views see
    whole_dice: float | None


@dataclass(frozen=True)
class Evaluation:
    """Each pair of values is before and after. What there is nothing to measure against is ``None``."""

    pose_error: tuple[PoseError, PoseError] | None
    landmark_error: tuple[float, float] | None
    frames: dict[int, tuple[Similarity, Similarity]]  # the fixed view's frames that have masks, or else end-diastole
    by_iteration: list[Similarity]  # of the first of those frames; item 0 is before


class Evaluator:
    """Measures any number of results for one pair of clips. Pose and landmark errors are those of the rigid part."""

    def __init__(
        self,
        fixed: Clip,
        moving: Clip,
        *,
        truth: Matrix | None = None,
        landmarks: tuple[Floats, Floats] | None = None,
        fixed_mask: Mask | None = None,
        moving_mask: Mask | None = None,
    ) -> None:
        self._truth, self._landmarks = None if truth is None else KnownPose(fixed, moving, truth), landmarks
        inspected = [inspect_clip(fixed), inspect_clip(moving)]
        self._views = [
            View(clip, statistics, common_scale(inspected), CPU, mask=mask)
            for clip, statistics, mask in zip((fixed, moving), inspected, (fixed_mask, moving_mask), strict=True)
        ]
        self._known: dict[Hashable, Similarity] = {}  # every method has the same "before", and paths repeat poses
        self._images: dict[tuple[int, int], tuple[Tensor, Tensor, Sampler]] = {}

    def __call__(self, result: Result, one_frame: bool = False) -> Evaluation:
        """``one_frame`` scores end-diastole alone, which makes a rigid result comparable with one bent only there."""
        pair = Pair(self._views[0], self._views[1], result.fixed_timing, result.moving_timing)
        before, after = result.before, result.moving_to_fixed
        phases = pair.fixed_timing.phase(pair.fixed.frame_positions)
        drawn = [
            frame
            for frame in np.argsort(beats_between(phases, 0), kind="stable").tolist()
            if pair.drawings_at(phases[frame])
        ]
        frames = drawn or [nearest_frame(pair.fixed.frame_positions, pair.fixed_timing, 0.0)]
        if one_frame:
            frames = frames[:1]
        elif result.deformations:
            frames = [frame for frame in frames if frame in result.deformations] or frames
        return Evaluation(
            (self._truth.error(before), self._truth.error(after)) if self._truth else None,
            self._landmarks and (landmark_error(*self._landmarks, before), landmark_error(*self._landmarks, after)),
            {
                frame: (
                    self._compare(pair, frame, before),
                    self._compare(pair, frame, after, result.deformations.get(frame)),
                )
                for frame in sorted(frames)
            },
            [self._compare(pair, frames[0], matrix) for matrix in (before, *result.pose_history)],
        )

    def _compare(self, pair: Pair, frame: int, matrix: Matrix, deformation: Deformation | None = None) -> Similarity:
        if deformation is not None:
            return self._measure(pair, frame, matrix, deformation)
        key = pair.fixed_timing, pair.moving_timing, frame, matrix.tobytes()
        if key not in self._known:
            self._known[key] = self._measure(pair, frame, matrix, None)
        return self._known[key]

    def _measure(self, pair: Pair, frame: int, matrix: Matrix, deformation: Deformation | None) -> Similarity:
        phase, pose = float(pair.fixed_timing.phase(pair.fixed.frame_positions[frame])), pair.to_pose(matrix)
        frames = frame, nearest_frame(pair.moving.frame_positions, pair.moving_timing, phase)
        if frames not in self._images:
            fixed, moving = (
                frames_image(view, np.eye(len(view.frame_positions))[[number]], Progress()).trimmed()
                for view, number in zip(self._views, frames, strict=True)
            )
            voxels = fixed.sector.flatten().nonzero()[:, 0]
            voxels = voxels[:: 1 + len(voxels) // _MOST_POINTS]
            self._images[frames] = voxel_points(fixed.grid, voxels), fixed.channels.flatten()[voxels], moving.sampler()
        points, values, sampler = self._images[frames]
        moved, seen = sampler.at(pair.carry(points, pose, deformation)).T
        both = torch.stack([values, moved]).index_select(1, (seen > 0.5).nonzero()[:, 0])
        ncc = float(both.corrcoef()[0, 1].nan_to_num() ** 2) if both.shape[1] > 2 else 0.0
        drawings = pair.drawings_at(phase)
        return Similarity(ncc, *(pair.dice(pose, drawings, deformation) if drawings else (None, None)))

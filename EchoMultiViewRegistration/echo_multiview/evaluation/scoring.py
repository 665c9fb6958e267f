"""How good an alignment is, against a known transform, landmarks or masks."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.clip import Clip, Mask
from ..core.deformation import Deformation
from ..core.grid import Floats, Matrix, MovingToFixed, transform_points
from ..core.poses import degrees_between
from ..core.progress import Progress
from ..core.result import Result
from ..numerics.sampler import Sampler, voxel_points
from ..preparation.statistics import inspect_clip
from ..preparation.view import prepare_views
from ..preparation.working_images import frames_image
from ..registration.dice import carry, dice
from ..registration.pairing.paired_views import PairedViews
from ..registration.pairing.pairing import paired_as_in
from ..registration.verdict.rule import FAILURE_DEGREES, FAILURE_MM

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
        """Peressutti et al.'s rule, which takes the translation in place of the TRE."""
        return self.translation > FAILURE_MM or self.rotation > FAILURE_DEGREES


class KnownPose:
    """A true moving-to-fixed matrix, to measure others against."""

    def __init__(self, fixed: Clip, moving: Clip, truth: Matrix) -> None:
        self._truth = truth
        self._centre = moving.grid.centre
        sector = inspect_clip(moving)
        fixed_sector = inspect_clip(fixed)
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
    """Of one frame. As in Uruththirakodeeswaran et al., ``ncc`` is squared, of smoothed frames, over the overlap."""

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
        self._truth = None if truth is None else KnownPose(fixed, moving, truth)
        self._landmarks = landmarks
        masks = [fixed_mask and fixed_mask.for_clip(fixed), moving_mask and moving_mask.for_clip(moving)]
        self._fixed, self._moving = prepare_views([fixed, moving], masks=masks)
        self._known: dict[Hashable, Similarity] = {}  # every method has the same "before", and paths repeat poses
        self._images: dict[Hashable, tuple[Tensor, Tensor, Sampler]] = {}

    def __call__(self, result: Result, one_frame: bool = False) -> Evaluation:
        """``one_frame`` scores end-diastole alone, which makes a rigid result comparable with one bent only there."""
        pair = paired_as_in(result, self._fixed, self._moving)
        before, after = result.before, result.moving_to_fixed
        frames = [*pair.drawn_pairs] or [pair.pairing.end_diastole]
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

    def _compare(
        self, pair: PairedViews, frame: int, matrix: MovingToFixed, deformation: Deformation | None = None
    ) -> Similarity:
        drawn = pair.drawn_pairs.get(frame)
        frames = frame, int(pair.pairing.weights[frame].argmax()) if drawn is None else drawn
        if deformation is not None:
            return self._measure(pair, frames, matrix, deformation)
        key = frames, pair.pairing.fixed.drift.tobytes(), pair.pairing.moving.drift.tobytes(), matrix.tobytes()
        if key not in self._known:
            self._known[key] = self._measure(pair, frames, matrix, None)
        return self._known[key]

    def _measure(
        self, pair: PairedViews, frames: tuple[int, int], matrix: MovingToFixed, deformation: Deformation | None
    ) -> Similarity:
        pose = pair.to_local(matrix)
        points, values, sampler = self._images_of(frames)
        moved, seen = sampler.at(carry(pair, points, frames, pose, deformation)).T
        both = torch.stack([values, moved]).index_select(1, (seen > 0.5).nonzero()[:, 0])
        ncc = float(both.corrcoef()[0, 1].nan_to_num() ** 2) if both.shape[1] > 2 else 0.0
        if frames[0] not in pair.drawn_pairs:
            return Similarity(ncc, None, None)
        return Similarity(ncc, *dice(pair, frames, pose, deformation))

    def _images_of(self, frames: tuple[int, int]) -> tuple[Tensor, Tensor, Sampler]:
        """Points of the fixed frame, its values there, and a sampler of the moving frame; as they were recorded."""
        if frames not in self._images:
            fixed, moving = (
                frames_image(view, np.eye(1, view.frame_count, frame), np.zeros((view.frame_count, 3)), Progress())
                for view, frame in zip((self._fixed, self._moving), frames, strict=True)
            )
            voxels = fixed.trimmed().sector.flatten().nonzero()[:, 0]
            voxels = voxels[:: 1 + len(voxels) // _MOST_POINTS]
            points = voxel_points(fixed.grid, voxels)
            self._images[frames] = points, fixed.channels.flatten()[voxels], moving.trimmed().sampler()
        return self._images[frames]

"""Measuring the evidence: how much detail two views share at a pose, and how well it agrees."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ...core.evidence import Evidence
from ...core.kinds import MR
from ...core.poses import FixedToMoving
from ...numerics.tensors import to_array, to_tensor
from ...numerics.workers import both
from ..correlation import FeaturePair, phase_shift
from ..pairing.paired_views import PairedViews
from .parts import FEWEST_POINTS, Parts, free_the_parts, split, standard_errors
from .stretch import find_stretch

_MOST_POINTS = 5000
_PATCH = 12.0  # mm; features further apart than this are about independent
_PLANE_THICKNESS = 4.0  # mm


def weigh_evidence(pair: PairedViews, pose: FixedToMoving) -> Evidence:
    """With no rival and no mirror image yet: only the search knows those."""
    shared = _SharedDetail(pair.features, pose)
    image, motion = shared.agreements()

    def parts_and_overlap() -> tuple[Parts | None, float]:
        return both(shared.parts, lambda: pair.overlap(pose))

    measured, stretch = both(parts_and_overlap, lambda: find_stretch(pair.features.fine, pose))
    parts, overlap = measured
    evidence = Evidence(
        overlap=overlap,
        patches=shared.patches,
        image_agreement=image,
        motion_agreement=motion,
        rival=0.0,
        mirror=0.0,
        is_echo_with_mr=pair.kinds_differ and MR in (pair.fixed.statistics.kind, pair.moving.statistics.kind),
        paired_share=len(pair.pairing.paired_frames) / pair.fixed.frame_count,
        pairing_agreement=pair.pairing.agreement,
    )
    if parts is None:
        return evidence
    millimetres, degrees = standard_errors(parts.pose_covariance())
    stretch_error, stretch_share = parts.stretch_fit(stretch.strain)
    return replace(
        evidence,
        misfit=parts.misfit,
        standard_error_mm=millimetres * pair.fixed.scale,
        standard_error_degrees=degrees,
        stretch=stretch.size,
        stretch_error=stretch_error,
        stretch_share=stretch_share,
    )


def parts_of(pair: PairedViews, pose: FixedToMoving) -> Parts | None:
    return _SharedDetail(pair.features, pose).parts()


class _SharedDetail:
    """The fixed view's telling points that the moving view sees. Their channels: the image, its motion, the sector."""

    def __init__(self, features: FeaturePair, pose: FixedToMoving) -> None:
        self._fixed, self._moving, self._pose = features.fixed.fine, features.moving.fine.sampler, pose
        fixed, device = self._fixed, self._fixed.points.device
        self._to_moving = to_tensor(pose[None], device)
        self._to_moving_phase = to_tensor(phase_shift(-features.offset, fixed.values.shape[1]), device)
        seen = self._moving.nearest(self._to_moving, fixed.points)[0, :, -1].nonzero()[:, 0]
        self._seen = seen[:_MOST_POINTS]
        spacing = fixed.sampler.grid.spacing
        voxel_volume = spacing[0] * spacing[1] * (_PLANE_THICKNESS if fixed.is_planar else spacing[2])
        self.patches = float(len(seen) * voxel_volume / _PATCH**3)

    def agreements(self) -> tuple[float, float | None]:
        """Of the image, and of any motion."""
        moves = self._fixed.values.shape[1] > 2
        if len(self._seen) < FEWEST_POINTS:
            return 0.0, 0.0 if moves else None
        here = self._fixed.values[self._seen] @ self._to_moving_phase
        there = self._moving(self._to_moving, self._fixed.points[:, self._seen])[0]
        image = float(torch.cosine_similarity(here[:, 0], there[:, 0], 0))
        if not moves:
            return image, None
        return image, float(torch.cosine_similarity(here[:, 1:-1].flatten(), there[:, 1:-1].flatten(), 0))

    def parts(self) -> Parts | None:
        """None if there is too little to split."""
        fixed, seen = self._fixed, self._seen
        if len(seen) < FEWEST_POINTS:
            return None
        by_part = seen[to_tensor(split(to_array(fixed.points[:3, seen]).T, fixed.is_planar), seen.device).long()]
        values = fixed.values[by_part] @ self._to_moving_phase
        slopes = fixed.gradient[:, by_part] @ self._to_moving_phase
        return free_the_parts(fixed.points[:3, by_part], values, slopes, self._moving, self._pose, fixed.is_planar)


def distance_between(pair: PairedViews, first: FixedToMoving, second: FixedToMoving) -> float:
    """How far apart two poses put the moving view, in millimetres: over what both views see, or else all of it."""
    if np.array_equal(first, second):
        return 0.0
    points = pair.moving.field_of_view.points
    by_first, by_second = to_tensor(np.linalg.inv([first, second]), points.device) @ points
    distances = to_array((by_first - by_second).square_().sum(0).sqrt_())
    is_seen = to_array(pair.fixed.field_of_view.contains(by_second))
    return float((distances[is_seen] if is_seen.any() else distances).mean()) * pair.fixed.scale

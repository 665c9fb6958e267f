"""Measuring the evidence: how much detail two views share at a pose, and how well it agrees."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ...core.evidence import Evidence
from ...core.poses import FixedToMoving
from ...numerics.tensors import to_array, to_tensor
from ..correlation import phase_shift
from ..pairing.paired_views import PairedViews
from .parts import FEWEST_POINTS, free_the_parts, split

_MOST_POINTS = 5000
_PATCH = 12.0  # mm; features further apart than this are about independent
_PLANE_THICKNESS = 4.0  # mm


def weigh_evidence(pair: PairedViews, pose: FixedToMoving) -> Evidence:
    """With no rival and no mirror image yet: only the search knows those."""
    fixed, moving = pair.features.fixed.fine, pair.features.moving.fine
    device = fixed.points.device
    to_moving = to_tensor(pose[None], device)
    seen = moving.sampler.nearest(to_moving, fixed.points)[0, :, -1].nonzero()[:, 0]
    spacing = fixed.sampler.grid.spacing
    voxel_volume = spacing[0] * spacing[1] * (_PLANE_THICKNESS if fixed.is_planar else spacing[2])
    patches = float(len(seen) * voxel_volume / _PATCH**3)
    moves = fixed.values.shape[1] > 2
    evidence = Evidence(
        overlap=pair.overlap(pose),
        patches=patches,
        image_agreement=0.0,
        motion_agreement=0.0 if moves else None,
        rival=0.0,
        mirror=0.0,
        paired_share=len(pair.pairing.paired_frames) / pair.fixed.frame_count,
        pairing_agreement=pair.pairing.agreement,
    )
    if len(seen) < FEWEST_POINTS:
        return evidence

    seen = seen[:_MOST_POINTS]
    by_part = seen[to_tensor(split(to_array(fixed.points[:3, seen]).T, fixed.is_planar), device).long()]
    to_moving_phase = to_tensor(phase_shift(-pair.features.offset, fixed.values.shape[1]), device)
    points = fixed.points[:, by_part]  # (4, parts, n)
    values = fixed.values[by_part] @ to_moving_phase  # (parts, n, C): the image, its motion, and the sector
    slopes = fixed.gradient[:, by_part] @ to_moving_phase
    here, there = values.flatten(0, 1), moving.sampler(to_moving, points.flatten(1))[0]
    image = float(torch.cosine_similarity(here[:, 0], there[:, 0], 0))
    motion = float(torch.cosine_similarity(here[:, 1:-1].flatten(), there[:, 1:-1].flatten(), 0)) if moves else None

    parts = free_the_parts(points[:3], values, slopes, moving.sampler, pose, fixed.is_planar)
    millimetres, degrees = parts.pose_errors()
    stretch = parts.stretch(pose)
    return replace(
        evidence,
        image_agreement=image,
        motion_agreement=motion,
        misfit=parts.misfit,
        standard_error_mm=millimetres * pair.fixed.scale,
        standard_error_degrees=degrees,
        stretch=stretch.size,
        stretch_error=stretch.error,
        stretch_share=stretch.share,
    )


def distance_between(pair: PairedViews, first: FixedToMoving, second: FixedToMoving) -> float:
    """How far apart two poses put the moving view, in millimetres: over what both views see, or else all of it."""
    points = pair.moving.field_of_view.points
    by_first, by_second = to_tensor(np.linalg.inv([first, second]), points.device) @ points
    distances = to_array((by_first - by_second).norm(dim=0))
    is_seen = to_array(pair.fixed.field_of_view.contains(by_second))
    return float((distances[is_seen] if is_seen.any() else distances).mean()) * pair.fixed.scale

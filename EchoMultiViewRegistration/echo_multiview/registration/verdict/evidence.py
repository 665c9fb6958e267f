"""What speaks for or against a pose: how well the views agree, and whether every part of them wants that pose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ...numerics.sampler import homogeneous
from ...numerics.tensors import to_array, to_tensor
from ..correlation import CORRELATION_FLOOR, Correlation, phase_shift
from ..pairing.paired_views import PairedViews

_MOST_POINTS = 6000
_MOST_SPLITS = 5
_FEWEST_POINTS_IN_A_PART = 80
_STEPS = 3


@dataclass(frozen=True)
class Evidence:
    agreement: float  # the correlation of the coarse features, which noise lowers little
    rival: float  # the rank of the best different pose, over this one's
    mirror: float  # the same for the best mirror image
    drift: float  # mm: how far the parts of the overlap move, on average, when each may shift on its own
    gain: float  # the share by which that raises their correlation
    stretch: float  # the share of the drift that is a change of size: 0.1 for a moving view 10% too large
    overlap: float


def weigh_evidence(pair: PairedViews, pose: FixedToMoving, rival: float, mirror: float) -> Evidence:
    fixed, moving = pair.features.fixed, pair.features.moving
    agreement = Correlation(fixed.coarse, moving.coarse, pair.features.offset, _MOST_POINTS, robust=True).fit(
        pose[None]
    )
    return Evidence(float(agreement.correlation[0]), rival, mirror, *_free_the_parts(pair, pose), pair.overlap(pose))


def _free_the_parts(pair: PairedViews, pose: FixedToMoving) -> tuple[float, float, float]:
    """Drift, gain and stretch. Another heart, a mirror image or a wrong spacing fits only by bending."""
    fixed, moving = pair.features.fixed.fine, pair.features.moving.fine
    device = fixed.points.device
    to_moving = to_tensor(pose[None], device)
    candidates = fixed.points[:, :_MOST_POINTS]
    seen = np.flatnonzero(to_array(moving.sampler.nearest(to_moving, candidates)[0, :, -1]))
    if len(seen) < _FEWEST_POINTS_IN_A_PART:
        return np.inf, 0.0, 0.0
    parts = to_tensor(_split(to_array(candidates[:3]).T, seen), device).long()

    shift = to_tensor(phase_shift(-pair.features.offset, fixed.values.shape[1]), device)
    points, values = fixed.points[:3, parts], (fixed.values[parts] @ shift).flatten(1)
    slopes = (fixed.gradient[:, parts] @ shift).flatten(2).transpose(0, 1)
    hessian = to_array(slopes @ slopes.mT).astype(np.float64)
    # A flat wall says nothing about sliding along it.
    hessian += (0.05 * np.trace(hessian, axis1=1, axis2=2)[:, None, None] + 1e-6) * np.eye(3)
    shifts, correlations = np.zeros((len(parts), 3)), []
    for _ in range(_STEPS):
        moved = moving.sampler(to_moving, homogeneous((points + to_tensor(shifts.T[..., None], device)).flatten(1)))
        moved[..., -1] = 0
        moved = moved.view(values.shape)
        ratio = values.norm(dim=1) / moved.norm(dim=1).clamp_min(1e-6)
        correlation = torch.cosine_similarity(moved, values)
        residual = moved * (ratio / correlation.clamp_min(CORRELATION_FLOOR))[:, None] - values
        shifts -= np.linalg.solve(hessian, to_array(slopes @ residual[..., None]))[..., 0]
        correlations.append(to_array(correlation))

    arms = to_array(points.mean(2)).T
    arms -= arms.mean(0)
    gain = np.max(correlations, 0).mean() / max(correlations[0].mean(), 0.01) - 1
    return (
        float(np.linalg.norm(shifts, axis=1).mean()),
        float(gain),
        float(np.vdot(shifts, arms) / (np.vdot(arms, arms) + 1)),
    )


def _split(points: Floats, chosen: NDArray[np.intp]) -> NDArray[np.intp]:
    """(parts, n): the chosen points in compact parts of equal size, by halving along the longest axis."""
    splits = min(_MOST_SPLITS, int(np.log2(len(chosen) / _FEWEST_POINTS_IN_A_PART)))
    parts = chosen[None, : len(chosen) >> splits << splits]
    for _ in range(splits):
        longest = points[parts[:, ::8]].var(1).argmax(1)
        lower_half_first = points[parts, longest[:, None]].argpartition(parts.shape[1] // 2, 1)
        parts = np.take_along_axis(parts, lower_half_first, 1).reshape(2 * len(parts), -1)
    return parts

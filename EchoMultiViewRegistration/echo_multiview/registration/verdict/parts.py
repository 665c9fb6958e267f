"""Letting each part of the overlap shift on its own, to see how firmly they all hold one rigid pose.

Part p, centred at x_p, wants the shift s_p. It holds that with a stiffness K_p (3, 3), from its slopes and its
correlation: a flat wall says nothing about sliding along it. A model with parameters t moves it by J_p t, and

    A = sum J'KJ,    t = inv(A) sum J'Ks,    covariance of t = inv(A) sum r'Kr / freedom,    with r = s - J t.

So the parts' own disagreement sets the standard errors, and no model of the noise is needed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ...numerics.sampler import Sampler, homogeneous
from ...numerics.tensors import to_array, to_tensor
from ..correlation import CORRELATION_FLOOR

_FEWEST_SPLITS, _MOST_SPLITS = 3, 5
FEWEST_POINTS = 8 << _FEWEST_SPLITS
_POINTS_IN_A_PART, _POINTS_IN_A_PLANAR_PART = 40, 16  # at least, if there are enough
_STEPS = 3
_DAMPING = 0.05  # of a part's whole stiffness
_LEAST_TRUST = 0.05  # correlation
_RIDGE = 1e-6  # so that a direction which nothing holds, as out of a plane, can be solved for
_LEVER = 50.0  # mm from an axis, for a usual point of the heart
_IN_PLANE = np.array([0.0, 0, 1, 1, 1, 0])


@dataclass(frozen=True)
class Stretch:
    size: float
    error: float
    share: float  # of the squared misfit


@dataclass(frozen=True)
class Parts:
    """In the fixed view's local frame."""

    arms: Floats  # (parts, 3), from the middle of the overlap
    shifts: Floats  # (parts, 3)
    stiffness: Floats  # (parts, 3, 3); their traces add up to 1
    is_planar: bool

    @property
    def misfit(self) -> float:
        """The root mean square of the shifts, along the directions that the parts can tell."""
        return self._energy(self.shifts) ** 0.5

    def pose_errors(self) -> tuple[float, float]:
        """The pose's standard error: in millimetres, over a heart around the overlap; and in degrees."""
        _, covariance, _ = self._fit(self._rigid_motions())
        variances = np.diag(covariance) * (_IN_PLANE if self.is_planar else 1)
        turn, shift = np.sqrt(variances[:3].sum()), np.sqrt(variances[3:].sum())
        return float(np.hypot(shift, _LEVER * turn)), float(np.degrees(turn))

    def stretch(self, pose: FixedToMoving) -> Stretch:
        """What a wrong spacing would do: of a stretch along each axis of either grid, and along all, the best fit."""
        rigid = self._rigid_motions()
        strains = [np.outer(axis, axis) for axis in (*np.eye(3), *pose[:3, :3])] + [np.eye(3)]
        fits = [self._fit(np.dstack([rigid, self.arms @ strain])) for strain in strains]
        parameters, covariance, left_over = min(fits, key=lambda fit: fit[2])
        share = 1 - left_over / (self._fit(rigid)[2] + 1e-12)
        return Stretch(float(parameters[-1]), float(np.sqrt(covariance[-1, -1])), share)

    def _rigid_motions(self) -> Floats:
        """J (parts, 3, 6), for a twist."""
        turning = np.cross(np.eye(3), self.arms[:, None]).swapaxes(1, 2)
        return np.dstack([turning, np.broadcast_to(np.eye(3), turning.shape)])

    def _fit(self, motions: Floats) -> tuple[Floats, Floats, float]:
        """t, its covariance and sum r'Kr."""
        count = motions.shape[-1]
        weighted = (self.stiffness @ motions).reshape(-1, count)  # KJ
        inverse = np.linalg.inv(weighted.T @ motions.reshape(-1, count) + _RIDGE * np.eye(count))
        parameters = inverse @ weighted.T @ self.shifts.ravel()
        left_over = self._energy(self.shifts - motions @ parameters)
        freedom = len(motions) * (2 if self.is_planar else 3) - count
        return parameters, inverse * left_over / freedom, left_over

    def _energy(self, shifts: Floats) -> float:
        return max(float(np.einsum("pi,pij,pj", shifts, self.stiffness, shifts)), 0.0)


def split(points: Floats, is_planar: bool) -> NDArray[np.intp]:
    """(parts, n): the numbers of most points (P, 3), in compact parts of equal size, by halving the longest axis."""
    wanted = len(points) / (_POINTS_IN_A_PLANAR_PART if is_planar else _POINTS_IN_A_PART)
    splits = int(np.clip(np.log2(wanted), _FEWEST_SPLITS, _MOST_SPLITS))
    parts = np.arange(len(points) >> splits << splits)[None]
    for _ in range(splits):
        longest = points[parts[:, ::4]].var(1).argmax(1)
        lower_half_first = points[parts, longest[:, None]].argpartition(parts.shape[1] // 2, 1)
        parts = np.take_along_axis(parts, lower_half_first, 1).reshape(2 * len(parts), -1)
    return parts


def free_the_parts(
    points: Tensor, values: Tensor, slopes: Tensor, moving: Sampler, pose: FixedToMoving, is_planar: bool
) -> Parts:
    """From the fixed view's points (3, parts, n), its features (parts, n, C) and their slopes (3, parts, n, C)."""
    device = points.device
    to_moving = to_tensor(pose[None], device)
    values, slopes = values.flatten(1), slopes.flatten(2).transpose(0, 1)
    hessian = to_array(slopes @ slopes.mT).astype(np.float64)
    damped = hessian + (_DAMPING * np.trace(hessian, axis1=1, axis2=2)[:, None, None] + _RIDGE) * np.eye(3)
    shifts, trust = np.zeros((len(values), 3)), np.full(len(values), _LEAST_TRUST)
    for _ in range(_STEPS):
        moved = moving(to_moving, homogeneous((points + to_tensor(shifts.T[..., None], device)).flatten(1)))
        moved[..., -1] = 0
        moved = moved.view(values.shape)
        ratio = values.norm(dim=1) / moved.norm(dim=1).clamp_min(1e-6)
        correlation = torch.cosine_similarity(moved, values)
        residual = moved * (ratio / correlation.clamp_min(CORRELATION_FLOOR))[:, None] - values
        shifts -= np.linalg.solve(damped, to_array(slopes @ residual[..., None]))[..., 0]
        trust = np.maximum(trust, to_array(correlation))

    centres = to_array(points.mean(2)).T.astype(np.float64)
    stiffness = hessian * np.square(trust)[:, None, None]
    stiffness /= np.trace(stiffness.sum(0)) + 1e-30
    return Parts(centres - centres.mean(0), shifts, stiffness, is_planar)

"""Letting each part of the overlap shift on its own, to see how firmly they all hold one rigid pose.

Part p, centred at x_p, wants the shift s_p. It holds that with a stiffness K_p (3, 3), from its slopes and its
correlation: a flat wall says nothing about sliding along it. A model with parameters t moves it by J_p t, and

    A = sum J'KJ,    t = inv(A) sum J'Ks,    covariance of t = inv(A) sum r'Kr / freedom,    with r = s - J t.

So the parts' own disagreement sets the standard errors, and no model of the noise is needed.

Speckle has slopes too, and so K makes a tube look as firm along its length as across it. Only slopes that both views
show hold a pose. With the stiffness from those in B, as K is in A, the pose's covariance is inv(B) A inv(B) instead.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.grid import Floats, affine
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
_LEAST_SHARED = 0.05  # of the stiffness in any direction
_SLOPE_STEP = 3.0  # mm, to each side
_RIDGE = 1e-6  # so that a direction which nothing holds, as out of a plane, can be solved for
_LEVER = 50.0  # mm from an axis, for a usual point of the heart
_IN_PLANE = np.array([False, False, True, True, True, False])


@dataclass(frozen=True)
class Parts:
    """In the fixed view's local frame."""

    centre: Floats  # of the overlap
    arms: Floats  # (parts, 3), from there
    shifts: Floats  # (parts, 3)
    stiffness: Floats  # (parts, 3, 3); their traces add up to 1
    shared_stiffness: Floats  # the same, from one view's slopes times the other's
    is_planar: bool

    @property
    def misfit(self) -> float:
        """The root mean square of the shifts, along the directions that the parts can tell."""
        return self._energy(self.shifts) ** 0.5

    def pose_covariance(self) -> Floats:
        """(6, 6), of a twist about the centre."""
        is_free = _IN_PLANE if self.is_planar else np.full(6, True)
        motions = rigid_motions(self.arms)[..., is_free]
        *_, left_over = self._fit(motions)
        own, shared = (_normal_matrix(motions, each) for each in (self.stiffness, self.shared_stiffness))
        whitening = np.linalg.inv(np.linalg.cholesky(own))
        shares, whitened = np.linalg.eigh(whitening @ shared @ whitening.T)
        directions = whitening.T @ whitened  # so that inv(A) = directions directions'
        spreads = np.eye(6)[:, is_free] @ directions / shares.clip(_LEAST_SHARED, 1)
        return spreads @ spreads.T * left_over / self._freedom(motions)

    def stretch_fit(self, strain: Floats) -> tuple[float, float]:
        """For a change of size by that strain (3, 3): its standard error, and the share of the misfit it explains."""
        rigid = rigid_motions(self.arms)
        _, covariance, left_over = self._fit(np.dstack([rigid, self.arms @ strain]))
        return float(np.sqrt(covariance[-1, -1])), 1 - left_over / (self._fit(rigid)[2] + 1e-12)

    def _fit(self, motions: Floats) -> tuple[Floats, Floats, float]:
        """t, its covariance and sum r'Kr."""
        inverse = np.linalg.inv(_normal_matrix(motions, self.stiffness))
        parameters = inverse @ np.tensordot(self.shifts, self.stiffness @ motions, 2)
        left_over = self._energy(self.shifts - motions @ parameters)
        return parameters, inverse * left_over / self._freedom(motions), left_over

    def _freedom(self, motions: Floats) -> int:
        return len(motions) * (2 if self.is_planar else 3) - motions.shape[-1]

    def _energy(self, shifts: Floats) -> float:
        return max(float(np.einsum("pi,pij,pj", shifts, self.stiffness, shifts)), 0.0)


def rigid_motions(arms: Floats) -> Floats:
    """J (n, 3, 6): how a twist moves points."""
    turning = np.cross(np.eye(3), arms[:, None]).swapaxes(1, 2)
    return np.dstack([turning, np.broadcast_to(np.eye(3), turning.shape)])


def standard_errors(covariance: Floats) -> tuple[float, float]:
    """Of a pose: in millimetres, over a heart around the overlap; and in degrees."""
    turn, shift = np.sqrt(np.diag(covariance).reshape(2, 3).sum(1))
    return float(np.hypot(shift, _LEVER * turn)), float(np.degrees(turn))


def _normal_matrix(motions: Floats, stiffness: Floats) -> Floats:
    """sum J'KJ."""
    return (motions.swapaxes(1, 2) @ stiffness @ motions).sum(0) + _RIDGE * np.eye(motions.shape[-1])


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
    gains = []
    for _ in range(_STEPS):
        moved = moving(to_moving, homogeneous((points + to_tensor(shifts.T[..., None], device)).flatten(1)))
        moved[..., -1] = 0
        moved = moved.view(values.shape)
        correlation = torch.cosine_similarity(moved, values)
        gains.append(values.norm(dim=1) / moved.norm(dim=1).clamp_min(1e-6) / correlation.clamp_min(CORRELATION_FLOOR))
        residual = moved * gains[-1][:, None] - values
        shifts -= np.linalg.solve(damped, to_array(slopes @ residual[..., None]))[..., 0]
        trust = np.maximum(trust, to_array(correlation))

    moving_slopes = _slopes(moving, pose, homogeneous(points.flatten(1))).view(3, *values.shape).transpose(0, 1)
    crossed = to_array(slopes @ moving_slopes.mT * gains[0][:, None, None]).astype(np.float64)
    weights = np.square(trust)[:, None, None]
    weights /= np.trace((weights * hessian).sum(0)) + 1e-30
    centres = to_array(points.mean(2)).T.astype(np.float64)
    shared = (crossed + crossed.swapaxes(1, 2)) / 2
    return Parts(centres.mean(0), centres - centres.mean(0), shifts, weights * hessian, weights * shared, is_planar)


def _slopes(moving: Sampler, pose: FixedToMoving, points: Tensor) -> Tensor:
    """(3, P, C), along the fixed view's axes."""
    steps = np.stack([affine(shift=sign * _SLOPE_STEP * axis) for sign in (1, -1) for axis in np.eye(3)])
    around = moving(to_tensor(pose @ steps, points.device), points)
    return (around[:3] - around[3:]) / (2 * _SLOPE_STEP)

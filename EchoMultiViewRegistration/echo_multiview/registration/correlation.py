"""How well two views' features agree under a batch of poses, and which way each pose should move.

At P points x of the fixed view, with weights w, its features f(x) meet the moving view's m(T x). Both have C channels.

    correlation   r = sum w f.m / sqrt(sum w |f|^2  sum w |m|^2)
    cost          E(t) = 1/2 sum w |g m(T exp(t) x) - f(x)|^2,   for a twist t, and a gain g that matches m to f

Where the views agree, g m has the slopes of f. So the Jacobian of the residual is taken from the fixed view, once:

    J(x) = [x cross grad f, grad f]  (C, 6),   gradient = sum w J'(g m - f),   Hessian = sum w J'J.

A batch of B poses costs B P samples and two matrix products, O(B P (C + 49)).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..core.grid import Floats
from ..core.poses import FixedToMoving, Twists, adjoint
from ..numerics.devices import batch_size
from ..numerics.sampler import VALUES_IN_A_SAMPLE
from ..numerics.tensors import to_array, to_tensor
from ..numerics.workers import both, made_once, side_by_side
from ..preparation.beats import HARMONICS
from ..preparation.features import FeatureLevel, Features
from .gauss_newton import solve_normal_equations

CORRELATION_FLOOR = 0.35  # Gauss-Newton steps are divided by the correlation, but by no less than this
_COARSE_POINTS, _FINE_POINTS = 800, 8000
_TERMS = 7  # f, then the six columns of J
_LAGS = np.linspace(-0.25, 0.25, 251)  # beats


@dataclass(frozen=True)
class Fit:
    """For each of B poses: the correlation where the views meet, and Gauss-Newton's normal equations."""

    correlation: Floats
    share: Floats  # of the fixed view's features that the moving view sees
    gradient: Floats  # (B, 6)
    hessian: Floats  # (B, 6, 6)

    @property
    def score(self) -> Floats:
        """Higher is better. Chance correlation falls with the root of the overlap, so a sliver cannot win."""
        return self.correlation * np.sqrt(self.share)

    @property
    def rank(self) -> Floats:
        """For choosing among poses. Two hearts' walls fit loosely in many ways, so a close fit counts for most."""
        return self.score * np.square(self.correlation)

    @property
    def step(self) -> Twists:
        return solve_normal_equations(self.hessian, self.gradient)


def phase_shift(beats: float, channels: int) -> Floats:
    """The matrix that, multiplied on the right, makes a row of features start that many beats later.

    A row is the mean, each harmonic's cosine and sine parts, and the sector. Harmonic h turns by 2 pi h beats.
    """
    matrix = np.eye(channels)
    for harmonic in range(1, channels // 2):
        angle = 2 * np.pi * harmonic * beats
        parts = slice(2 * harmonic - 1, 2 * harmonic + 1)
        matrix[parts, parts] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return matrix


class Correlation:
    """The fixed level's first ``point_count`` points against the moving level, whose beat starts ``offset`` later.

    If ``robust``, the points that disagree most count least.
    """

    def __init__(
        self, fixed: FeatureLevel, moving: FeatureLevel, offset: float, point_count: int, robust: bool = False
    ) -> None:
        self._moving, self._robust = moving, robust
        self.points = fixed.points[:, :point_count].contiguous()
        shift = to_tensor(phase_shift(-offset, fixed.values.shape[1]), self.points.device)
        self._values = fixed.values[:point_count] @ shift  # (P, C)
        slopes = fixed.gradient[:, :point_count] @ shift  # (3, P, C)

        x, y, z = self.points[:3, :, None]
        along_x, along_y, along_z = slopes
        turning = [y * along_z - z * along_y, z * along_x - x * along_z, x * along_y - y * along_x]
        terms = torch.stack([self._values, *turning, *slopes])  # [f, J] as (7, P, C)
        self._slopes = slopes
        self._terms = terms.flatten(1).T  # (P C, 7)
        by_point = terms.transpose(0, 1)
        self._products = (by_point @ by_point.mT).flatten(1)  # [f, J]'[f, J] at each point: (P, 49)
        self._whole_energy = float(self._products[:, 0].sum()) + 1e-12

    def fit(self, poses: FixedToMoving) -> Fit:
        size = batch_size(self.points.device, self.points.shape[1] * VALUES_IN_A_SAMPLE)
        batches = (poses[first : first + size] for first in range(0, len(poses), size))
        sums = np.concatenate(side_by_side(self._sums, batches), dtype=np.float64)
        moving_energy = sums[:, 0] + 1e-9  # sum w |m|^2
        with_moving = sums[:, 1 : 1 + _TERMS]  # sum w [f, J]'m
        with_fixed = sums[:, 1 + _TERMS :].reshape(-1, _TERMS, _TERMS)  # sum w [f, J]'[f, J]
        fixed_energy = with_fixed[:, 0, 0] + 1e-9

        correlation = with_moving[:, 0] / np.sqrt(fixed_energy * moving_energy)
        gain = _gain(fixed_energy, moving_energy, correlation)
        gradient = gain[:, None] * with_moving[:, 1:] - with_fixed[:, 0, 1:]
        return Fit(correlation, fixed_energy / self._whole_energy, gradient, with_fixed[:, 1:, 1:])

    def affine_equations(self, pose: Floats) -> tuple[Floats, Floats]:
        """The gradient (12,) and Hessian (12, 12) for a motion x -> x + A x, by the entries of A (3, 4).

        The pose may be affine too. A point adds grad f (g m - f) times x' to the one, and grad f grad f' times x x' to
        the other.
        """
        (moved,), (weight,) = self._sample(pose[None])
        by_channel = moved.new_ones(moved.shape[1])
        with_moving = (
            torch.stack([each * moved for each in (self._values, *self._slopes)]) @ by_channel
        )  # (4, P): f.m, then grad f m
        weighted_points = self.points * weight
        moments = (weighted_points[:, None] * self.points).flatten(0, 1)  # w x x': (16, P)
        moving_energy = float(moved.square() @ by_channel @ weight) + 1e-9
        crossed = to_array(with_moving @ weighted_points.T).astype(np.float64)  # the last column is plain sums
        own = to_array(moments @ self._products).astype(np.float64).reshape(4, 4, _TERMS, _TERMS)
        fixed_energy = own[3, 3, 0, 0] + 1e-9
        gain = _gain(fixed_energy, moving_energy, crossed[0, 3] / np.sqrt(fixed_energy * moving_energy))
        gradient = gain * crossed[1:] - own[3, :, 0, -3:].T
        return gradient.ravel(), own[:, :, -3:, -3:].transpose(2, 0, 3, 1).reshape(12, 12)

    def best_lag(self, pose: FixedToMoving) -> float:
        """How much more offset, in beats, would make the motion agree best at this pose.

        With each harmonic h as a complex number, that is the most of Re sum_h conj(m_h) f_h e^(2 pi i h lag).
        """
        moved = self._moving.sampler(to_tensor(pose[None], self.points.device), self.points)[0]
        cross = to_array(moved.T @ self._values)  # (the moving view's channels, the fixed view's)
        harmonics = np.arange(1, HARMONICS + 1)
        cosine, sine = 2 * harmonics - 1, 2 * harmonics
        products = cross[cosine, cosine] + cross[sine, sine] + 1j * (cross[cosine, sine] - cross[sine, cosine])
        agreement = (np.exp(2j * np.pi * np.outer(_LAGS, harmonics)) @ products).real
        return float(_LAGS[agreement.argmax()])

    def _sums(self, poses: FixedToMoving) -> Floats:
        """In one array, so that a GPU is waited for once."""
        moved, weight = self._sample(poses)
        weighted = (moved * weight[..., None]).flatten(1)  # (B, P C)
        of_moving = (weighted * moved.flatten(1)).sum(1, keepdim=True)
        return to_array(torch.cat([of_moving, weighted @ self._terms, weight @ self._products], 1))

    def _sample(self, poses: FixedToMoving) -> tuple[Tensor, Tensor]:
        """m (B, P, C) and w (B, P), which is zero outside the moving view's sector."""
        moved = self._moving.sampler(to_tensor(poses, self.points.device), self.points)
        weight = moved[..., -1].clone()
        moved[..., -1] = 0
        if not self._robust:
            return moved, weight
        misfit = (moved - self._values).square_() @ moved.new_ones(moved.shape[-1])
        usual = (misfit * weight).sum(1, keepdim=True) / weight.sum(1, keepdim=True).clamp_min(1e-6)
        return moved, weight / (1 + misfit / (usual + 1e-4))  # Cauchy's weights


def _gain(fixed_energy: ArrayLike, moving_energy: ArrayLike, correlation: ArrayLike) -> Floats:
    """Noise in the fixed view inflates the Hessian by about 1 / correlation, which this makes up for."""
    return np.sqrt(np.divide(fixed_energy, moving_energy)) / np.clip(correlation, CORRELATION_FLOOR, 1)


class TwoWayCorrelation:
    """Each view's points against the other's volume, so that swapping the views changes nothing."""

    def __init__(self, fixed: FeatureLevel, moving: FeatureLevel, offset: float, point_count: int) -> None:
        self.forward, self.backward = both(
            lambda: Correlation(fixed, moving, offset, point_count, robust=True),
            lambda: Correlation(moving, fixed, -offset, point_count, robust=True),
        )

    def fit(self, poses: FixedToMoving) -> Fit:
        """A twist t of the pose T is a twist -adjoint(T) t of its inverse, so the two costs' derivatives add up."""
        forward = self.forward.fit(poses)
        backward = self.backward.fit(np.linalg.inv(poses))
        to_moving = np.stack([adjoint(pose) for pose in poses])  # (B, 6, 6)
        return Fit(
            correlation=(forward.correlation + backward.correlation) / 2,
            share=np.sqrt(forward.share * backward.share),
            gradient=forward.gradient - (backward.gradient[:, None] @ to_moving)[:, 0],
            hessian=forward.hessian + to_moving.swapaxes(1, 2) @ backward.hessian @ to_moving,
        )


@dataclass(frozen=True, eq=False)
class FeaturePair:
    """Two views' features, and their correlation at each resolution."""

    fixed: Features
    moving: Features
    offset: float = 0.0  # in beats, between the phases in which each view's harmonics were taken

    @made_once
    def coarse(self) -> Correlation:
        return Correlation(self.fixed.coarse, self.moving.coarse, self.offset, _COARSE_POINTS)

    @made_once
    def fine(self) -> TwoWayCorrelation:
        return TwoWayCorrelation(self.fixed.fine, self.moving.fine, self.offset, _FINE_POINTS)

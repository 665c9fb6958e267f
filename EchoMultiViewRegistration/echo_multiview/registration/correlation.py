"""How well two views' features agree under a batch of poses, and which way each pose should move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ..core.grid import Floats
from ..core.poses import Poses, adjoint, from_twists
from ..numerics.tensors import to_array, to_tensor
from ..preparation.features import FeatureLevel

CORRELATION_FLOOR = 0.35  # Gauss-Newton steps are divided by the correlation, but by no less than this


@dataclass(frozen=True)
class Fit:
    """For each pose: the correlation where the views meet, and Gauss-Newton's normal equations.

    The step ``-inv(hessian) @ gradient`` is a twist in the fixed view's frame.
    """

    correlation: Floats
    share: Floats  # of the fixed view's features that the moving view sees
    gradient: Floats
    hessian: Floats

    @property
    def score(self) -> Floats:
        """Higher is better. Chance correlation falls with the root of the overlap, so a sliver cannot win."""
        return self.correlation * np.sqrt(self.share)

    @property
    def rank(self) -> Floats:
        """For choosing among poses. Two hearts' walls fit loosely in many ways, so a close fit counts for most."""
        return self.score * np.square(self.correlation)

    @property
    def step(self) -> Floats:
        return -np.linalg.solve(self.hessian + 1e-3 * np.eye(6), self.gradient[..., None])[..., 0]


def phase_shift(beats: float, channels: int) -> Floats:
    """The matrix that, multiplied on the right, makes a row of features start that many beats later."""
    matrix = np.eye(channels)
    for harmonic in range(1, channels // 2):
        cos, sin = np.cos(2 * np.pi * harmonic * beats), np.sin(2 * np.pi * harmonic * beats)
        matrix[2 * harmonic - 1 : 2 * harmonic + 1, 2 * harmonic - 1 : 2 * harmonic + 1] = [[cos, -sin], [sin, cos]]
    return matrix


class Correlation:
    """The fixed level's first ``point_count`` points against the moving level, whose beat starts ``offset`` later.

    Poses take the fixed view's local frame to the moving view's.
    """

    def __init__(
        self, fixed: FeatureLevel, moving: FeatureLevel, offset: float, point_count: int, robust: bool = False
    ) -> None:
        self._moving, self._robust = moving, robust
        self.points = fixed.points[:, :point_count].contiguous()
        shift = to_tensor(phase_shift(-offset, fixed.values.shape[1]), self.points.device)
        self._values = fixed.values[:point_count] @ shift
        gradient = fixed.gradient[:, :point_count] @ shift
        (x, y, z), (along_x, along_y, along_z) = self.points[:3, :, None], gradient
        turning = [y * along_z - z * along_y, z * along_x - x * along_z, x * along_y - y * along_x]
        # The values and their derivatives by the twist: every sum below is a product with these or their products.
        terms = torch.stack([self._values, *turning, *gradient])
        self._terms = terms.flatten(1).T
        by_point = terms.transpose(0, 1)
        self._products = (by_point @ by_point.mT).flatten(1)
        self._energy = float(self._products[:, 0].sum()) + 1e-12

    def fit(self, poses: Poses) -> Fit:
        moved = self._moving.sampler(to_tensor(poses, self.points.device), self.points)
        weight = moved[..., -1].clone()
        moved[..., -1] = 0
        if self._robust:
            # Trust least the points that disagree most.
            misfit = (moved - self._values).square_() @ moved.new_ones(moved.shape[-1])
            usual = (misfit * weight).sum(1, keepdim=True) / weight.sum(1, keepdim=True).clamp_min(1e-6)
            weight = weight / (1 + misfit / (usual + 1e-4))
        weighted = moved * weight[..., None]
        moving_energy = (weighted.flatten(1) * moved.flatten(1)).sum(1, keepdim=True)
        sums = torch.cat([moving_energy, weighted.flatten(1) @ self._terms, weight @ self._products], 1)
        moving, cross, own = np.split(to_array(sums).astype(np.float64), [1, 8], 1)
        own = own.reshape(-1, 7, 7)
        fixed_energy, moving = own[:, 0, 0] + 1e-9, moving[:, 0] + 1e-9
        correlation = cross[:, 0] / np.sqrt(fixed_energy * moving)
        # Noise in the fixed view inflates the Hessian by about 1 / correlation; the gain makes up for it.
        gain = np.sqrt(fixed_energy / moving) / np.clip(correlation, CORRELATION_FLOOR, 1)
        gradient = gain[:, None] * cross[:, 1:] - own[:, 0, 1:]
        return Fit(correlation, fixed_energy / self._energy, gradient, own[:, 1:, 1:])

    def best_lag(self, pose: Poses) -> float:
        """How much more offset, in beats, would make the motion agree best at this pose."""
        moved = self._moving.sampler(to_tensor(pose[None], self.points.device), self.points)[0]
        cross = to_array(moved.T @ self._values)
        waves = cross[1:-1, 1:-1].reshape(2, 2, 2, 2)[[0, 1], :, [0, 1]]
        by_harmonic = waves[:, 0, 0] + waves[:, 1, 1] + 1j * (waves[:, 0, 1] - waves[:, 1, 0])
        lags = np.linspace(-0.25, 0.25, 251)
        return float(lags[(np.exp(2j * np.pi * np.outer(lags, [1, 2])) @ by_harmonic).real.argmax()])


class TwoWayCorrelation:
    """Each view's points against the other's volume, so that swapping the views changes nothing."""

    def __init__(self, fixed: FeatureLevel, moving: FeatureLevel, offset: float, point_count: int) -> None:
        self._forward = Correlation(fixed, moving, offset, point_count, robust=True)
        self._backward = Correlation(moving, fixed, -offset, point_count, robust=True)

    def fit(self, poses: Poses) -> Fit:
        there, back = self._forward.fit(poses), self._backward.fit(np.linalg.inv(poses))
        to_moving = np.stack([adjoint(pose) for pose in poses])
        return Fit(
            (there.correlation + back.correlation) / 2,
            np.sqrt(there.share * back.share),
            there.gradient - (back.gradient[:, None] @ to_moving)[:, 0],
            there.hessian + to_moving.swapaxes(1, 2) @ back.hessian @ to_moving,
        )


def descend(correlation: Correlation | TwoWayCorrelation, poses: Poses, steps: int) -> tuple[Poses, Fit]:
    """Gauss-Newton on all poses at once. The fit is the one from which the last step was taken."""
    for _ in range(steps):
        fit = correlation.fit(poses)
        poses = poses @ from_twists(fit.step)
    return poses, fit

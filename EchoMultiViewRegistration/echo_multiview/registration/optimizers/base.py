"""What an optimiser is given and what it returns."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...core.grid import Floats
from ...core.poses import FixedToMoving, from_euler
from ...core.progress import Progress
from ...core.result import Stop
from ...core.settings import Settings

_LEAST_CURVATURE = 0.05  # of the largest
_LONGEST_STEP = 2  # precisions
_LINE_SEARCH = (0, 0.25, 0.5, 1)
_AT_A_LIMIT = 0.97  # of it


class Objective(ABC):
    @abstractmethod
    def costs(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        """Lower is better, and infinite rules a pose out.

        ``precision`` says how many millimetres apart the poses are that must be told apart. The coarser it is,
        the rougher and quicker the answer may be, so only costs at one precision can be compared.
        """

    def newton_step(self, pose: FixedToMoving, precision: float, free: Floats) -> Floats:
        """A twist towards the least cost, from finite differences unless the objective knows better."""
        axes = np.eye(6)[free > 0] * precision  # (n, 6) in degrees and millimetres
        count = len(axes)
        pairs = list(itertools.combinations(range(count), 2))
        stencil = np.array([np.zeros(6), *axes, *-axes, *(axes[a] + axes[b] for a, b in pairs)])
        costs = self.costs(pose @ from_euler(stencil), precision)
        if not np.isfinite(costs).all():
            return np.zeros(6)
        rises = costs[1:] - costs[0]
        ahead, behind, diagonal = rises[:count], rises[count : 2 * count], rises[2 * count :]
        gradient = (ahead - behind) / 2
        hessian = np.diag(ahead + behind)
        for (a, b), rise in zip(pairs, diagonal, strict=True):
            hessian[a, b] = hessian[b, a] = rise - ahead[a] - ahead[b]
        # Away from a minimum some curvatures are negative or nil; the step must still lead downhill.
        curvatures, directions = np.linalg.eigh(hessian)
        curvatures = np.maximum(abs(curvatures), _LEAST_CURVATURE * abs(curvatures).max() + 1e-30)
        step = -directions @ (directions.T @ gradient / curvatures) @ axes
        trials = np.outer(_LINE_SEARCH, step.clip(-_LONGEST_STEP * precision, _LONGEST_STEP * precision))
        best = trials[self.costs(pose @ from_euler(trials), precision).argmin()]
        return np.concatenate([np.radians(best[:3]), best[3:]])


@dataclass(frozen=True)
class Problem:
    """Parameters are three Euler angles in degrees and three shifts in millimetres, applied before ``start``.

    One degree moves the far side of a heart by about a millimetre, so one step size serves both kinds.
    """

    objective: Objective
    start: FixedToMoving
    limits: Floats  # on each parameter, for the optimisers that are bounded
    free: Floats  # 1 for each parameter that may change; a 2D clip has three
    settings: Settings
    progress: Progress

    def poses(self, parameters: Floats) -> FixedToMoving:
        return self.start @ from_euler(parameters)

    def costs(self, parameters: Floats, precision: float) -> Floats:
        return self.objective.costs(self.poses(parameters), precision)

    def bounded_stop(self, parameters: Floats) -> Stop:
        """For an optimiser that runs a set number of iterations within the limits."""
        return "at a limit" if (abs(parameters) > _AT_A_LIMIT * self.limits).any() else "completed"


@dataclass(frozen=True)
class Run:
    path: list[FixedToMoving]  # the estimate after each iteration; the last is the answer
    stopped: Stop


def stay(problem: Problem) -> Run:
    """No registration."""
    return Run([problem.start], "not run")

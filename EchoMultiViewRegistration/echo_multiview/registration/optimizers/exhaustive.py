"""The baseline of Uruththirakodeeswaran et al.: a grid over the six parameters, then finer ones around the best."""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...core.progress import Progress
from .base import Problem, Run

_POSES_BETWEEN_REPORTS = 729
_FIRST_GRID_SHARE = 0.7  # of the progress bar
_FINER_GRID_POINTS, _SHRINKAGE = 3, 0.6
# The first grid has too many poses for a close look at each; the finer ones make up for that.
_FIRST_PRECISION, _FINER_PRECISION = 4.0, 1.0  # mm


def optimize(problem: Problem) -> Run:
    limits, settings = problem.limits * problem.free, problem.settings
    best = _best_on_grid(
        problem, np.zeros(6), limits, settings.grid_points, problem.progress.part(0, _FIRST_GRID_SHARE)
    )
    path = [problem.poses(best)]
    reach = limits / (settings.grid_points - 1)
    for level in range(settings.grid_refinements):
        progress = problem.progress.part(_FIRST_GRID_SHARE, 1).item(level, settings.grid_refinements)
        best = _best_on_grid(problem, best, reach * _SHRINKAGE**level, _FINER_GRID_POINTS, progress)
        path.append(problem.poses(best))
    return Run(path, problem.bounded_stop(best))


def _best_on_grid(problem: Problem, centre: Floats, reach: Floats, count: int, progress: Progress) -> Floats:
    axes = [
        np.unique((middle + half * np.linspace(-1, 1, count)).clip(-limit, limit))
        for middle, half, limit in zip(centre, reach, problem.limits, strict=True)
    ]
    shape = [len(axis) for axis in axes]
    total = int(np.prod(shape))
    gap = float(2 * reach.max() / (count - 1))
    precision = max(gap, _FINER_PRECISION if count == _FINER_GRID_POINTS else _FIRST_PRECISION)
    best, least = centre, np.inf
    for first in range(0, total, _POSES_BETWEEN_REPORTS):
        progress(first / total)
        indices = np.unravel_index(np.arange(first, min(first + _POSES_BETWEEN_REPORTS, total)), shape)
        parameters = np.stack([axis[index] for axis, index in zip(axes, indices, strict=True)], 1)
        costs = problem.costs(parameters, precision)
        if costs.min() < least:
            best, least = parameters[costs.argmin()], costs.min()
    return best

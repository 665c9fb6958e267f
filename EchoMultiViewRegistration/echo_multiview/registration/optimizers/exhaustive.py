"""The second paper's baseline: every pose on a grid over the six parameters, then finer grids around the best."""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...core.progress import Progress
from .base import Path, Problem

_POSES_BETWEEN_REPORTS = 729


def optimize(problem: Problem) -> Path:
    limits, settings = problem.limits * problem.free, problem.settings
    best = _best_on_grid(problem, np.zeros(6), limits, settings.grid_points, problem.progress.part(0, 0.7))
    path = [problem.poses(best)]
    reach = limits / (settings.grid_points - 1)
    for level in range(settings.grid_refinements):
        progress = problem.progress.part(0.7, 1).item(level, settings.grid_refinements)
        best = _best_on_grid(problem, best, reach * 0.6**level, 3, progress)
        path.append(problem.poses(best))
    return path


def _best_on_grid(problem: Problem, centre: Floats, reach: Floats, count: int, progress: Progress) -> Floats:
    axes = [
        np.unique((middle + half * np.linspace(-1, 1, count)).clip(-limit, limit))
        for middle, half, limit in zip(centre, reach, problem.limits, strict=True)
    ]
    shape = [len(axis) for axis in axes]
    total, precision = int(np.prod(shape)), float(2 * reach.max() / (count - 1))
    best, least = centre, np.inf
    for first in range(0, total, _POSES_BETWEEN_REPORTS):
        progress(first / total)
        places = np.unravel_index(np.arange(first, min(first + _POSES_BETWEEN_REPORTS, total)), shape)
        parameters = np.stack([axis[place] for axis, place in zip(axes, places, strict=True)], 1)
        # The first grid has too many poses for a close look at each; the finer ones make up for that.
        costs = problem.costs(parameters, max(precision, 1.0 if count == 3 else 4.0))
        if costs.min() < least:
            best, least = parameters[costs.argmin()], costs.min()
    return best

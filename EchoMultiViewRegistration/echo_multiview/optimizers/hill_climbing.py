"""The first paper's optimiser: step along the parameter that gains most, and halve the step when none gains."""

from __future__ import annotations

import numpy as np

from .base import Path, Problem

_STEPS = 4.0 / 2.0 ** np.arange(10)  # mm and degrees
_MOST_MOVES_AT_ONE_STEP = 60


def optimize(problem: Problem) -> Path:
    axes = np.eye(6)[problem.free > 0]
    moves = np.concatenate([np.zeros((1, 6)), axes, -axes])
    parameters, path = np.zeros(6), []
    for level, step in enumerate(_STEPS):
        for _ in range(_MOST_MOVES_AT_ONE_STEP):
            problem.progress(level / len(_STEPS))
            best = problem.costs(parameters + step * moves, step).argmin()
            parameters = parameters + step * moves[best]
            path.append(problem.poses(parameters))
            if best == 0:
                break
    return path

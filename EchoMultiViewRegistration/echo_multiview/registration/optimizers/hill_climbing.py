"""Peressutti et al.'s optimiser: step along the parameter that gains most, and halve the step when none gains."""

from __future__ import annotations

import numpy as np

from .base import Problem, Run

_STEPS = 4.0 / 2.0 ** np.arange(10)  # mm and degrees
_MOST_MOVES_AT_ONE_STEP = 60
_PRECISION = 0.25  # of the step; rough costs would send the long steps astray, for the short ones to crawl back
_FINE_STEP, _FLAT = 0.3, 2e-3  # below that step, costs that differ by under that share end the climb


def optimize(problem: Problem) -> Run:
    axes = np.eye(6)[problem.free > 0]
    moves = np.concatenate([np.zeros((1, 6)), axes, -axes])
    parameters, path = np.zeros(6), []
    for level, step in enumerate(_STEPS):
        known: dict[bytes, float] = {}  # steps are powers of two, so a place seen before has the very same bytes
        for _ in range(_MOST_MOVES_AT_ONE_STEP):
            problem.progress(level / len(_STEPS))
            around = parameters + step * moves
            if new := [place for place in around if place.tobytes() not in known]:
                new_costs = problem.costs(np.array(new), _PRECISION * step)
                known.update(zip(map(np.ndarray.tobytes, new), new_costs, strict=True))
            costs = np.array([known[place.tobytes()] for place in around])
            parameters = around[costs.argmin()]
            path.append(problem.poses(parameters))
            if costs.argmin() == 0:
                break
        if step < _FINE_STEP and not costs.max() > costs.min() + _FLAT * abs(costs.min()):
            break
    return Run(path, "converged" if costs.argmin() == 0 else "out of steps")

"""Newton steps, coarse to fine."""

from __future__ import annotations

from ...core.poses import from_twists, twist_size
from .base import Path, Problem

_PRECISIONS = (6.0, 2.0, 0.5)
_MOST_STEPS = 15


def optimize(problem: Problem) -> Path:
    path = [problem.start]
    for level, precision in enumerate(_PRECISIONS):
        for count in range(_MOST_STEPS):
            problem.progress((level + count / _MOST_STEPS) / len(_PRECISIONS))
            step = problem.objective.newton_step(path[-1], precision, problem.free)
            path.append(path[-1] @ from_twists(step))
            if twist_size(step) < precision / 25:
                break
    return path[1:]

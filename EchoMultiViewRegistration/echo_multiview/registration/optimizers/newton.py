"""Newton steps, coarse to fine."""

from __future__ import annotations

from functools import partial

from ...core.poses import FixedToMoving
from ...core.progress import Progress
from ..gauss_newton import Step, descend
from .base import Problem, Run

_PRECISIONS = (6.0, 2.0, 0.5)  # mm
_CONVERGED = 1 / 25  # of the precision
_MOST_STEPS = 15


def optimize(problem: Problem) -> Run:
    def linearise(precision: float, progress: Progress, pose: FixedToMoving) -> Step:
        progress()
        return Step(problem.objective.newton_step(pose, precision, problem.free))

    path = [problem.start]
    for level, precision in enumerate(_PRECISIONS):
        at_level = partial(linearise, precision, problem.progress.item(level, len(_PRECISIONS)))
        descent = descend(at_level, path[-1], _MOST_STEPS, _CONVERGED * precision)
        path += descent.path[1:]
    return Run(path[1:], descent.stopped)

"""The one Gauss-Newton loop on rigid poses: for a batch of candidates, for one pair, and for a whole study."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..core.grid import Floats
from ..core.poses import FixedToMoving, Twists, from_twists, in_millimetres, twist_size
from ..core.result import Stop

CONVERGED = 0.03  # mm
_FACTORS = (0.5, 2.5)  # by which a step may be shortened or stretched
_DAMPING = 1e-3  # keeps a direction that no point constrains, as in a 2D clip, from moving


class Linearisation(Protocol):
    @property
    def step(self) -> Twists:
        """For each pose, in the fixed view's frame."""


@dataclass(frozen=True)
class Step:
    """A linearisation of which nothing else is kept."""

    step: Twists


Linearised = TypeVar("Linearised", bound=Linearisation)


@dataclass(frozen=True)
class Descent(Generic[Linearised]):
    path: list[FixedToMoving]  # the start, then the poses after each step
    fits: list[Linearised]  # from which each step was taken
    stopped: Stop

    @property
    def poses(self) -> FixedToMoving:
        return self.path[-1]


def descend(
    linearise: Callable[[FixedToMoving], Linearised], start: FixedToMoving, most_steps: int, converged: float = 0.0
) -> Descent[Linearised]:
    """Step ``pose <- pose @ exp(step)``, until no step moves the heart by ``converged`` millimetres."""
    path, fits = [start], []
    relaxation = Relaxation()
    for _ in range(most_steps):
        fits.append(linearise(path[-1]))
        step = fits[-1].step
        factor = relaxation.factor(in_millimetres(step)) if converged else 1.0
        path.append(path[-1] @ from_twists(factor * step))
        if twist_size(step) < converged:
            return Descent(path, fits, "converged")
    return Descent(path, fits, "out of steps")


class Relaxation:
    """Between noisy views, each step falls short or goes too far by about the same share. Aitken's rule finds it."""

    def __init__(self) -> None:
        self._factor = 1.0
        self._previous: Floats | None = None

    def factor(self, step: Floats) -> float:
        """For this step: by the secant, the one that would have left the least to do after the previous step."""
        if self._previous is not None:
            change = self._previous - step
            best = self._factor * np.vdot(self._previous, change) / (np.vdot(change, change) + 1e-30)
            self._factor = float(np.clip(best, *_FACTORS)) if best > 0 else 1.0
        self._previous = step
        return self._factor


def solve_normal_equations(hessian: Floats, gradient: Floats) -> Floats:
    """The step ``-inv(hessian) @ gradient``, for shapes (..., n, n) and (..., n)."""
    damped = hessian + _DAMPING * np.eye(gradient.shape[-1])
    return -np.linalg.solve(damped, gradient[..., None])[..., 0]

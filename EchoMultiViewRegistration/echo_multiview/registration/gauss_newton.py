"""The one Gauss-Newton loop on rigid poses: for a batch of candidates, for one pair, and for a whole study."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..core.grid import Floats
from ..core.poses import FixedToMoving, Twists, from_twists, twist_size
from ..core.result import Stop

CONVERGED = 0.03  # mm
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
    for _ in range(most_steps):
        fits.append(linearise(path[-1]))
        step = fits[-1].step
        path.append(path[-1] @ from_twists(step))
        if twist_size(step) < converged:
            return Descent(path, fits, "converged")
    return Descent(path, fits, "out of steps")


def solve_normal_equations(hessian: Floats, gradient: Floats) -> Floats:
    """The step ``-inv(hessian) @ gradient``, for shapes (..., n, n) and (..., n)."""
    damped = hessian + _DAMPING * np.eye(gradient.shape[-1])
    return -np.linalg.solve(damped, gradient[..., None])[..., 0]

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
_MOST_STRETCH = 2.5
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
    """Step ``pose <- pose @ exp(step)``, until no step moves the heart by ``converged`` millimetres.

    Between noisy views each step falls short by about the same share. A descent that is to converge makes up for it.
    """
    path, fits = [start], []
    stretch, previous = 1.0, None
    for _ in range(most_steps):
        fits.append(linearise(path[-1]))
        step = fits[-1].step
        if converged and previous is not None:
            stretch = _renewed_stretch(stretch, in_millimetres(previous), in_millimetres(step))
        previous = step
        path.append(path[-1] @ from_twists(stretch * step))
        if twist_size(step) < converged:
            return Descent(path, fits, "converged")
    return Descent(path, fits, "out of steps")


def _renewed_stretch(stretch: float, previous: Floats, step: Floats) -> float:
    """Aitken's relaxation: by the secant, the stretch of the previous step that would have left the least to do."""
    change = previous - step
    best = stretch * np.vdot(previous, change) / (np.vdot(change, change) + 1e-30)
    return float(np.clip(best, 1, _MOST_STRETCH))


def solve_normal_equations(hessian: Floats, gradient: Floats) -> Floats:
    """The step ``-inv(hessian) @ gradient``, for shapes (..., n, n) and (..., n)."""
    damped = hessian + _DAMPING * np.eye(gradient.shape[-1])
    return -np.linalg.solve(damped, gradient[..., None])[..., 0]

"""Looking for a wrong spacing: the change of size, along one axis of either grid or along all, that fits best.

Each view is fitted to the other by a free affine motion A (3, 4), in Gauss-Newton steps. With that fit's Hessian H,
another motion M costs (A - M)' H (A - M) more. So each candidate, a rigid motion plus some amount of one strain, is a
small least-squares problem. A wall's brightest line depends on the beam, and pulls either fit alone by several
percent; the two together cancel most of that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ..correlation import TwoWayCorrelation
from ..gauss_newton import Relaxation, solve_normal_equations

_MOST_STEPS = 8
_SETTLED = 0.004  # a change of size in one step
_HARMLESS = 0.04  # a size that any two views may differ by, and that need not be known exactly
_STEPS_TO_COME = 3  # all later steps together are at most this many times the last
_LONGEST_STEP = 0.15  # a sliver holds hardly anything
_LEVERS = np.array([25.0, 25, 25, 1])  # mm that a usual point of the heart moves, for each column of A
_TURNS = [np.column_stack([np.cross(np.eye(3), axis), np.zeros(3)]) for axis in np.eye(3)]
_SHIFTS = [np.column_stack([np.zeros((3, 3)), axis]) for axis in np.eye(3)]


@dataclass(frozen=True)
class Stretch:
    size: float  # 0.1 if the moving view is a tenth too large
    strain: Floats  # (3, 3), in the fixed view's frame


def find_stretch(correlation: TwoWayCorrelation, pose: FixedToMoving) -> Stretch:
    rotation = pose[:3, :3]
    strains = np.array([*(np.outer(axis, axis) for axis in (*np.eye(3), *rotation)), np.eye(3)])
    ways = (
        (correlation.forward, pose, strains),
        (correlation.backward, np.linalg.inv(pose), -rotation @ strains @ rotation.T),
    )
    motions = np.zeros((2, 3, 4))
    relaxations = Relaxation(), Relaxation()
    size = 0.0
    for _ in range(_MOST_STEPS):
        fits = []
        for motion, relaxation, (one_way, start, own_strains) in zip(motions, relaxations, ways, strict=True):
            gradient, hessian = one_way.affine_equations(start + start[:, :3] @ motion)
            step = solve_normal_equations(hessian, gradient).reshape(3, 4)
            step = step * relaxation.factor(step * _LEVERS)
            motion += step / max(1, abs(step[:, :3]).max() / _LONGEST_STEP)
            fits.append(_fit_strains(motion, hessian, own_strains))
        sizes, costs = np.mean(fits, 0)
        best = costs.argmin()
        previous, size = size, float(sizes[best])
        change = abs(size - previous)
        if change < _SETTLED or abs(size) + _STEPS_TO_COME * change < _HARMLESS:
            break
    return Stretch(size, strains[best])


def _fit_strains(motion: Floats, hessian: Floats, strains: Floats) -> tuple[Floats, Floats]:
    """For each strain: how much of it, with a rigid motion, comes closest to the affine one; and the cost left."""
    models = np.array([[*_TURNS, *_SHIFTS, np.column_stack([strain, np.zeros(3)])] for strain in strains])
    models = models.reshape(len(strains), -1, motion.size)  # (strains, 7 parameters, 12)
    weighted = models @ hessian
    parameters = solve_normal_equations(weighted @ models.swapaxes(1, 2), -weighted @ motion.ravel())
    left = motion.ravel() - (parameters[:, None] @ models)[:, 0]
    return parameters[:, -1], (left @ hessian * left).sum(1)

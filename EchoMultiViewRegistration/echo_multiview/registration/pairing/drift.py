"""How breathing, or the probe, carries the heart away from its mean position in each frame.

For paired frames f and m, one Gauss-Newton step on their slopes G (3, P) gives how far the heart lies further on in
the moving frame: s = -inv(G G') G (y_m - x_f). The drifts d of the two clips then minimise

    sum over pairs |d_m - d_f - s|^2 + sum over clips (stiffness |second differences of d|^2 + restraint |d|^2).

A breath lasts several beats, so the stiffness keeps the heart's own motion out of the drift. What either clip could
explain goes mostly to the longer one, which has had more time to drift.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.rhythm import Rhythm
from ...numerics.array_algebra import inner_products

_SHORTEST_BREATH = 1.4  # beats
_RESTRAINT = 0.15  # of a clip of one beat, beside a pair's weight of 1; it falls with the square of the beats
_LEAST_CURVATURE = 0.15  # of the mean square slope; a flat wall says nothing about sliding along it


def shifts_between(slopes: Floats, other_slopes: Floats, contracting: Floats, residuals: Floats) -> Floats:
    """(pairs, 3), from the frames' slopes (pairs, 3, P) and the moving less the fixed frames (pairs, P).

    ``slopes`` are the steadier view's. Those of a view that drifts would hold it to its clutter, which does not.
    ``contracting`` (P,) is how the picture changes as the heart contracts. That much of the slopes is passed over, or
    frames that are not yet well paired would hide a drift.
    """
    direction = contracting / (np.linalg.norm(contracting) + 1e-20)
    slopes = slopes - (slopes @ direction)[..., None] * direction
    # Between the two views' slopes their noise cancels, which would otherwise shorten every step.
    cross = (slopes @ other_slopes.swapaxes(1, 2)).mean(0)
    curvatures, axes = np.linalg.eigh((cross + cross.T) / 2)
    floor = _LEAST_CURVATURE * np.square(slopes).sum(2).mean() + 1e-20
    gradients = (slopes @ residuals[..., None])[..., 0]
    return -gradients @ (axes / np.maximum(curvatures, floor)) @ axes.T


def smooth_drifts(
    fixed: Rhythm, moving: Rhythm, pairs: tuple[NDArray[np.intp], NDArray[np.intp]], shifts: Floats
) -> tuple[Floats, Floats]:
    """Of the fixed and the moving clip, (frames, 3) each and with a mean of zero."""
    fixed_count, moving_count = len(fixed.phases), len(moving.phases)
    differences = np.zeros((len(shifts), fixed_count + moving_count))
    differences[np.arange(len(shifts)), pairs[0]] = -1
    differences[np.arange(len(shifts)), fixed_count + pairs[1]] = 1
    differences -= differences.mean(0)  # a shift common to all pairs belongs to the pose
    normal = inner_products(differences.T, differences.T)
    normal[:fixed_count, :fixed_count] += _penalty(fixed)
    normal[fixed_count:, fixed_count:] += _penalty(moving)
    drifts = np.linalg.solve(normal, differences.T @ shifts)
    fixed_drift, moving_drift = drifts[:fixed_count], drifts[fixed_count:]
    return fixed_drift - fixed_drift.mean(0), moving_drift - moving_drift.mean(0)


def beats_in(rhythm: Rhythm) -> float:
    return float((np.diff(rhythm.phases[~np.isnan(rhythm.phases)]) % 1).sum())


def _penalty(rhythm: Rhythm) -> Floats:
    """(frames, frames). A wave of length L is halved by a stiffness of (L / 2 pi)^4."""
    count = len(rhythm.phases)
    beats = max(1.0, beats_in(rhythm))
    stiffness = (_SHORTEST_BREATH * count / beats / (2 * np.pi)) ** 4
    bending = np.diff(np.eye(count), 2, axis=0)
    return stiffness * bending.T @ bending + _RESTRAINT / beats**2 * np.eye(count)

"""Putting two contraction curves on one scale, when a clip may stop short of end-diastole or of end-systole.

Each curve runs from 0 to 1 over its own clip. Every way of laying one range over the other is scored by three things:
whether the walls travel equally far in both views, whether they lie in the same places, and whether the clip that is
said to stop short looks as if it does.

A wall that moves by u changes a view's picture x by -u . grad x, which depends on how brightly the view shows it. But
the sums of  (change of x) (n . grad y)  and of  (change of y) (n . grad x),  with n the direction of the motion, hold
the brightness of both views alike and the noise of neither. So they are equal if the walls travel equally far.

For F and M frames at P points this costs O(F M P), and then a look-up for each candidate.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...numerics.array_algebra import inner_products

_STEPS = 40  # into which a clip's range is divided
_LEAST_SHARED = 8  # of those steps
_STATES = np.linspace(0, 1, 5)  # that are compared, through the range that both clips show
_STATE_SIGMA = 0.15  # of a clip's range: the frames from which a state's picture is interpolated
_DIRECTION_SIGMA, _DIRECTION_NODES = 7.0, 128  # mm; and the points through which directions are smoothed
_TRAVEL_ERROR = 0.08  # by which the walls' travel seems to differ between two views of the same states
_PLACE_WEIGHT, _PERFECT_LIKENESS = 40.0, 0.999  # of log(1 - likeness^2)
_SHORTFALL_WEIGHT = 2.5  # of log(1 + shortfall / usual shortfall)

# By how much a clip's extreme usually falls short of the heart's.
_AT_A_TURN, _AT_A_GENTLE_END, _AT_A_STEEP_END = 0.02, 0.1, 5.0
_AT_AN_EXTREME = 0.1  # of the clip's range
_LEAST_RETURN = 0.12  # of the clip's range, on both sides of a turn; less is the pause before the atria contract
_GENTLE_STEP = 0.65  # of its largest step; a heart slows down before it turns


@dataclass(frozen=True)
class Pictures:
    """A view's frames at the common points, times the gain that evens those out."""

    motion: Floats  # (frames, P)
    slopes: Floats  # (frames, 3, P)


def on_one_scale(
    curves: tuple[Floats, Floats], pictures: tuple[Pictures, Pictures], places: Floats
) -> tuple[Floats, Floats]:
    """From 0 at the fullest state of either clip to 1 at the emptiest. The points' ``places`` are (3, P)."""
    usual = np.array([_usual_shortfalls(curve) for curve in curves])  # (view, end)
    if (usual == _AT_A_TURN).all():
        return curves
    cuts, states = _candidates()
    # What is cut off one clip's range is what the other falls short by.
    costs = _SHORTFALL_WEIGHT * np.log1p(cuts / usual[::-1]).sum((1, 2))
    costs += _misfits(curves, pictures, places, states)
    (fixed_low, fixed_high), (moving_low, moving_high) = abs(cuts[costs.argmin()] - (0, 1))
    moving = fixed_low + (curves[1] - moving_low) * (fixed_high - fixed_low) / (moving_high - moving_low)
    lowest, highest = min(0, moving.min()), max(1, moving.max())
    return (curves[0] - lowest) / (highest - lowest), (moving - lowest) / (highest - lowest)


def _usual_shortfalls(curve: Floats) -> tuple[float, float]:
    """Of end-diastole, at which scanners start a gated clip, and of end-systole."""
    is_gated = curve[0] < _AT_AN_EXTREME and _is_gentle(curve, 0)
    return _AT_A_TURN if is_gated else _usual_shortfall(curve), _usual_shortfall(1 - curve)


def _usual_shortfall(curve: Floats) -> float:
    """Of the curve's low end."""
    last = len(curve) - 1
    for frame in 1 + np.flatnonzero(curve[1:last] < _AT_AN_EXTREME):
        if min(curve[:frame].max(), curve[frame:].max()) - curve[frame] > _LEAST_RETURN:
            return _AT_A_TURN
    lowest = int(curve.argmin())
    is_steep = lowest in (0, last) and not _is_gentle(curve, min(lowest, last - 1))
    return _AT_A_STEEP_END if is_steep else _AT_A_GENTLE_END


def _is_gentle(curve: Floats, frame: int) -> bool:
    """Of the step from that frame to the next."""
    steps = abs(np.diff(curve))
    return bool(steps[frame] < _GENTLE_STEP * steps.max())


@cache
def _candidates() -> tuple[Floats, NDArray[np.intp]]:
    """What each cuts off the two ranges (N, view, end); and the steps at which it compares them (N, view, states)."""
    most = _STEPS - _LEAST_SHARED
    low, high = np.mgrid[-most : most + 1, -most : most + 1].reshape(2, -1)
    signed = np.stack([low, high], 1)[abs(low) + abs(high) <= most]
    cuts = np.stack([signed, -signed], 1).clip(min=0)
    first, last = cuts[..., :1], _STEPS - cuts[..., 1:]
    return cuts / _STEPS, np.rint(first + (last - first) * _STATES).astype(np.intp)


def _misfits(
    curves: tuple[Floats, Floats], pictures: tuple[Pictures, Pictures], places: Floats, states: NDArray[np.intp]
) -> Floats:
    """(N,): how far the walls' travel and their places speak against each candidate."""
    fixed, moving = pictures
    to_fixed_steps, to_moving_steps = map(_interpolation, curves)
    fixed_states, moving_states = states[:, 0], states[:, 1]

    def by_step(ours: Floats, theirs: Floats) -> Floats:
        return to_fixed_steps @ inner_products(ours, theirs) @ to_moving_steps.T

    def by_state(ours: Floats, theirs: Floats) -> Floats:
        """(N, fixed states, moving states)."""
        return by_step(ours, theirs)[fixed_states[:, :, None], moving_states[:, None]]

    directions = _directions(curves, pictures, places)
    fixed_along, moving_along = ((each.slopes * directions).sum(1) for each in pictures)
    change = _STATES - _STATES.mean()
    fixed_travel = by_state(fixed.motion, moving_along).sum(2) @ change
    moving_travel = by_state(fixed_along, moving.motion).sum(1) @ change
    difference = 2 * (moving_travel - fixed_travel) / (abs(fixed_travel) + abs(moving_travel) + 1e-20)

    likeness = by_step(_unit_rows(fixed.slopes), _unit_rows(moving.slopes))[fixed_states, moving_states].mean(1)
    unlikeness = np.log(1 - np.square(likeness.clip(0, _PERFECT_LIKENESS)))
    return np.square(difference / _TRAVEL_ERROR) / 2 + _PLACE_WEIGHT * unlikeness


def _directions(curves: tuple[Floats, Floats], pictures: tuple[Pictures, Pictures], places: Floats) -> Floats:
    """(3, P): unit vectors along the motion, from each view's change and the other's slopes."""
    flow = np.zeros_like(places)
    for curve, ours, theirs in zip(curves, pictures, pictures[::-1], strict=True):
        centred = curve - curve.mean()
        flow += (centred / (centred @ centred + 1e-20)) @ ours.motion * theirs.slopes.mean(0)
    nodes = places[:, :: max(1, places.shape[1] // _DIRECTION_NODES)]
    nearness = np.exp(np.square(nodes[:, :, None] - places[:, None]).sum(0) / (-2 * _DIRECTION_SIGMA**2))
    flow = flow @ nearness.T @ nearness
    return flow / (np.linalg.norm(flow, axis=0) + 1e-20)


def _interpolation(curve: Floats) -> Floats:
    """(steps, frames): the weights of a straight line through the frames around each step of the range."""
    steps = np.linspace(0, 1, _STEPS + 1)[:, None]
    weights = np.exp(np.square((steps - curve) / _STATE_SIGMA) / -2) + 1e-3
    weights /= weights.sum(1, keepdims=True)
    centres = (weights * curve).sum(1, keepdims=True)
    variances = (weights * np.square(curve - centres)).sum(1, keepdims=True) + 1e-3
    return weights * (1 + (curve - centres) * (steps - centres) / variances)


def _unit_rows(slopes: Floats) -> Floats:
    rows = slopes.reshape(len(slopes), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)

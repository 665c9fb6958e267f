"""How far the heart has contracted in each frame of two beating views, on one scale.

With the motion of F and M frames at P common points as X (F, P) and Y (M, P), the similarity X Y' holds only what the
views share: speckle, noise and clutter do not correlate between them. Its first singular vectors u and v pick out the
beat. Each view is then measured against its own picture of that change, since against the other's an error of the pose
would pass for contraction.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.grid import Floats
from ...numerics.array_algebra import eigh, inner_products
from ...preparation.beats import systole_evidence
from ...preparation.strokes import turning_points, unit_range
from ..pair import TimedPair

_AT_AN_EXTREME = 0.1  # of the clip's range
_GENTLE_STEP = 0.65  # of its largest step; a heart slows down before it turns
_LARGEST_STEP_FROM_A_PEAK = 0.2  # of the clip's range; the end of filling is gentle too, but not as gentle as that
_SPANS = np.linspace(0.25, 1, 16)  # of a whole contraction, that a part of a beat may have


def shared_curves(pair: TimedPair, fixed_motion: Floats, moving_motion: Floats) -> tuple[Floats, Floats]:
    """Each from 0, at the clip's fullest, to 1."""
    similarity = inner_products(fixed_motion, moving_motion)
    left = eigh(inner_products(similarity, similarity))[1][:, -1]
    right = left @ similarity
    right /= np.linalg.norm(right) or 1
    curves = fixed_motion @ (left @ fixed_motion), moving_motion @ (right @ moving_motion)
    if pair.fixed.timing_is_given:
        end_diastole = np.cos(2 * np.pi * pair.fixed_timing.phase(pair.fixed.frame_positions))
        evidence = -curves[0] @ end_diastole
    else:
        views = pair.fixed, pair.moving
        evidence = sum(
            systole_evidence(curve, view.statistics.brightness) for curve, view in zip(curves, views, strict=True)
        )
    fixed, moving = (unit_range(np.copysign(1, evidence) * curve) for curve in curves)
    return fixed, moving


def change_with(curve: Floats, motion: Floats) -> Floats:
    """(P,): how the picture changes as the curve rises. From frame to frame, a slow drift hardly shows in that."""
    return np.diff(curve).astype(motion.dtype) @ np.diff(motion, axis=0)


def levelled(curve: Floats) -> Floats:
    """With every end-diastole at 0. What is left of a drift tilts the curve, whereas the heart fills alike."""
    turns = turning_points(curve)
    lows = [turn for turn, other in zip(turns, [*turns[1:], *turns[-2:-1]], strict=False) if curve[turn] < curve[other]]
    lows = [turn for turn in lows if 0 < turn < len(curve) - 1]
    return unit_range(curve - np.interp(np.arange(len(curve)), lows, curve[lows])) if len(lows) > 1 else curve


def on_one_scale(curves: tuple[Floats, Floats], details: Callable[[], tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """A clip that stops short of end-diastole or end-systole spans less than the other.

    How much less shows in how much its picture changes. That needs the frames' ``details`` (frames, points), which
    are only made if a clip does stop short.
    """
    reached = [_extremes_reached(curve) for curve in curves]
    if all(map(all, reached)):
        return curves
    chords = _chords(curves, details())
    fuller = max((0, 1), key=lambda side: (all(reached[side]), chords[side](0.0, 1.0)))
    shorter = 1 - fuller
    has_diastole, has_systole = reached[shorter]
    lowest = np.zeros_like(_SPANS) if has_diastole else (1 - _SPANS) / (1 if has_systole else 2)
    candidates = [chords[fuller](low, low + span) for low, span in zip(lowest, _SPANS, strict=True)]
    best = abs(np.subtract(candidates, chords[shorter](0.0, 1.0))).argmin()
    scaled = lowest[best] + _SPANS[best] * curves[shorter]
    return (curves[0], scaled) if shorter else (scaled, curves[1])


def _extremes_reached(curve: Floats) -> tuple[bool, bool]:
    """Whether the clip's least and most contraction are where the heart turns, and not just where the clip ends."""
    last, steps = len(curve) - 1, abs(np.diff(curve))
    turns = [turn for turn in turning_points(curve) if 0 < turn < last]
    gentle = _GENTLE_STEP * steps.max()
    gentle_at_a_peak = min(gentle, _LARGEST_STEP_FROM_A_PEAK)
    if steps[0] < (gentle_at_a_peak if curve[0] > 0.5 else gentle):
        turns.append(0)
    # A gentle end to filling is only the pause before the atria contract.
    if steps[-1] < gentle_at_a_peak and curve[last] > 0.5:
        turns.append(last)
    return bool((curve[turns] < _AT_AN_EXTREME).any()), bool((curve[turns] > 1 - _AT_AN_EXTREME).any())


def _chords(curves: tuple[Floats, Floats], details: tuple[Floats, Floats]) -> list[Callable[[float, float], float]]:
    """For each view: how much its picture changes between two values of its curve, over its contrast."""
    fits = [np.linalg.pinv(np.vander(curve, 3)) for curve in curves]  # (3, frames): a parabola at each point
    parabolas = [fit @ detail for fit, detail in zip(fits, details, strict=True)]
    weights = np.sqrt(abs(parabolas[0][:2].sum(0) * parabolas[1][:2].sum(0)))  # where both views change

    def chord(side: int, low: float, high: float) -> float:
        detail, ends = details[side], np.diff(np.vander([low, high], 3), axis=0)[0]
        residuals = detail - np.vander(curves[side], 3) @ parabolas[side]
        noise = np.square(residuals).sum() / max(1, len(detail) - 3) * np.square(ends @ fits[side]).sum()
        change = max(np.square(ends @ parabolas[side]).sum() - noise, 0)
        return float(np.sqrt(change / (np.mean(weights * np.square(detail)) + 1e-20)))

    return [partial(chord, side) for side in (0, 1)]

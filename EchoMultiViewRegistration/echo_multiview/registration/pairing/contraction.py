"""How far the heart has contracted in each frame of two beating views.

With the motion of F and M frames at P common points as X (F, P) and Y (M, P), the similarity X Y' holds only what the
views share: speckle, noise and clutter do not correlate between them. Its first singular vectors u and v pick out the
beat. Each view is then measured against its own picture of that change, since against the other's an error of the pose
would pass for contraction.
"""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...numerics.array_algebra import eigh, inner_products
from ...preparation.beats import systole_evidence
from ...preparation.strokes import turning_points, unit_range
from ..pair import TimedPair

_SAME_CURVE = 0.95  # correlation
_TURNS_OF_TWO_BEATS = 5


def shared_curves(pair: TimedPair, fixed_motion: Floats, moving_motion: Floats) -> tuple[Floats, Floats]:
    """Each from 0, at the clip's fullest, to 1."""
    similarity = inner_products(fixed_motion, moving_motion)
    motions = fixed_motion, moving_motion
    curves = _along(motions, _first_singular_vectors(similarity))
    # A breath that both clips share can outweigh the beat, but it is too slow to do so from one frame to the next.
    of_steps = _first_singular_vectors(np.diff(np.diff(similarity, axis=0), axis=1))
    quick = _along(motions, [-np.diff(vector, prepend=0, append=0) for vector in of_steps])
    if min(map(_likeness, curves, quick)) < _SAME_CURVE and all(map(_has_several_beats, quick)):
        curves = quick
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


def _first_singular_vectors(similarity: Floats) -> list[Floats]:
    left = eigh(inner_products(similarity, similarity))[1][:, -1]
    right = left @ similarity
    return [left, right / (np.linalg.norm(right) or 1)]


def _along(motions: tuple[Floats, Floats], mixes: list[Floats]) -> list[Floats]:
    """How much each frame of a view shows of that mix of its frames."""
    return [motion @ (mix.astype(motion.dtype) @ motion) for motion, mix in zip(motions, mixes, strict=True)]


def _likeness(curve: Floats, other: Floats) -> float:
    return float(abs(curve @ other) / (np.linalg.norm(curve) * np.linalg.norm(other) + 1e-20))


def _has_several_beats(curve: Floats) -> bool:
    return len(turning_points(unit_range(curve))) >= _TURNS_OF_TWO_BEATS


def change_with(curve: Floats, motion: Floats) -> Floats:
    """(P,): how the picture changes as the curve rises. From frame to frame, a slow drift hardly shows in that."""
    return np.diff(curve).astype(motion.dtype) @ np.diff(motion, axis=0)


def levelled(curve: Floats) -> Floats:
    """With every end-diastole at 0. What is left of a drift tilts the curve, whereas the heart fills alike."""
    turns = turning_points(curve)
    lows = [turn for turn, other in zip(turns, [*turns[1:], *turns[-2:-1]], strict=False) if curve[turn] < curve[other]]
    lows = [turn for turn in lows if 0 < turn < len(curve) - 1]
    return unit_range(curve - np.interp(np.arange(len(curve)), lows, curve[lows])) if len(lows) > 1 else curve

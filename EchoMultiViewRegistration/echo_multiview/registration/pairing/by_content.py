"""Pairing the frames of two beating views by what the heart is doing in them, while taking out their drift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.grid import Floats
from ...core.rhythm import Rhythm
from ...numerics.array_algebra import inner_products
from ...numerics.workers import both
from ...preparation.strokes import find_rhythm
from ...preparation.view import View
from ..pair import TimedPair
from .common_scale import Pictures, on_one_scale
from .contraction import change_with, levelled, shared_curves
from .drift import beats_in, shifts_between, smooth_drifts
from .partners import Partners
from .samples import FrameSampler, motion_of

_MOST_ROUNDS, _ROUNDS_TO_AGREE = 6, 3
_LEAST_AGREEMENT = 0.16  # for a drift to be believed
_SMALLEST_DRIFT = 1.0  # mm, root mean square; views of a steady heart seem to drift by less
_SETTLED = 0.25  # mm


@dataclass(frozen=True)
class Comparison:
    """Of two clips' frames. The rhythms' drifts are along the fixed view's axes."""

    fixed: Rhythm
    moving: Rhythm
    partners: Partners
    agreement: float | None = None  # the correlation of the paired frames' motion


def compare_beating(pair: TimedPair, samplers: tuple[FrameSampler, FrameSampler]) -> Comparison:
    """Pair, measure the drift between the pairs, take it out and pair again, until it settles."""
    drifts: tuple[Floats, Floats] = np.zeros((pair.fixed.frame_count, 3)), np.zeros((pair.moving.frame_count, 3))
    rounds: list[Comparison] = []
    while len(rounds) < _MOST_ROUNDS:
        comparison, found = _compare_at(pair, samplers, drifts)
        rounds.append(comparison)
        fixed, moving = (drift * (_size(drift) > _SMALLEST_DRIFT) for drift in found)
        has_settled = max(_size(fixed - drifts[0]), _size(moving - drifts[1])) < _SETTLED
        if has_settled or (len(rounds) >= _ROUNDS_TO_AGREE and not _agrees(comparison)):
            break
        drifts = fixed, moving
    # At a wrong pose the drift runs away, and would make that pose look good.
    return rounds[-1] if _agrees(rounds[-1]) else rounds[0]


def _agrees(comparison: Comparison) -> bool:
    return (comparison.agreement or 0.0) >= _LEAST_AGREEMENT


def rhythm_of(view: View, curve: Floats, drift: Floats) -> Rhythm:
    return find_rhythm(np.where(view.statistics.usable, curve, np.nan), view.statistics.clip.frame_positions, drift)


def _compare_at(
    pair: TimedPair, samplers: tuple[FrameSampler, FrameSampler], drifts: tuple[Floats, Floats]
) -> tuple[Comparison, tuple[Floats, Floats]]:
    """The comparison with those drifts taken out, and better drifts."""
    pictures = both(lambda: _pictures(samplers[0], drifts[0]), lambda: _pictures(samplers[1], drifts[1]))
    fixed_motion, moving_motion = (each.motion for each in pictures)
    curves = shared_curves(pair, fixed_motion, moving_motion)
    fixed_curve, moving_curve = (levelled(c) if drift.any() else c for c, drift in zip(curves, drifts, strict=True))
    curves = on_one_scale((fixed_curve, moving_curve), pictures, samplers[0].places)
    fixed = rhythm_of(pair.fixed, curves[0], drifts[0])
    moving = rhythm_of(pair.moving, curves[1], drifts[1])

    # The clips need not dwell on the same states, so each one's mean is taken again, over frames that are paired.
    fixed_frames, moving_frames = Partners(fixed, moving).best_pairs()
    fixed_motion -= fixed_motion[fixed_frames].mean(0)
    moving_motion -= moving_motion[moving_frames].mean(0)
    energies = np.square(fixed_motion).sum(1)[:, None] + np.square(moving_motion).sum(1)
    likeness = 2 * inner_products(fixed_motion, moving_motion) / (energies + 1e-20)
    partners = Partners(fixed, moving, likeness)

    pairs = partners.best_pairs()
    ours, theirs = fixed_motion[pairs[0]], moving_motion[pairs[1]]
    agreement = float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-20))
    fixed_slopes, moving_slopes = pictures[0].slopes[pairs[0]], pictures[1].slopes[pairs[1]]
    fixed_is_steadier = beats_in(fixed) <= beats_in(moving)
    slopes = (fixed_slopes, moving_slopes) if fixed_is_steadier else (moving_slopes, fixed_slopes)
    contracting = change_with(curves[0], fixed_motion) + change_with(curves[1], moving_motion)
    steps = shifts_between(*slopes, contracting, theirs - ours)
    shifts = drifts[1][pairs[1]] - drifts[0][pairs[0]] + steps
    return Comparison(fixed, moving, partners, agreement), smooth_drifts(fixed, moving, pairs, shifts)


def _pictures(sampler: FrameSampler, drift: Floats) -> Pictures:
    motion, gain = motion_of(sampler.at(drift))
    return Pictures(motion, sampler.slopes(drift) * gain)


def _size(drift: Floats) -> float:
    return float(np.sqrt(np.square(drift).sum(1).mean()))

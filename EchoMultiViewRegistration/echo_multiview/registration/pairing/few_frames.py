"""Pairing where a view shows no beat: a single volume, end-diastole and end-systole alone, or a frozen clip."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.rhythm import Beat, Rhythm
from ...preparation.beats import contraction_curve
from ...preparation.strokes import unit_range
from ...preparation.view import View
from ..pair import TimedPair
from .by_content import Comparison, rhythm_of
from .partners import Partners
from .samples import FrameSampler


def compare_still(pair: TimedPair, samplers: tuple[FrameSampler, FrameSampler]) -> Comparison:
    """The view that shows more states leads, and each frame of the other takes the state of its likest frame."""
    views = pair.fixed, pair.moving
    fixed_leads = _state_count(pair.fixed) >= _state_count(pair.moving)
    leader, follower = views if fixed_leads else views[::-1]
    led = own_rhythm(leader)
    likest = np.zeros(follower.frame_count, int) + leader.statistics.usable.argmax()
    if _state_count(leader) > 1:
        fixed, moving = (_standardised(view, sampler) for view, sampler in zip(views, samplers, strict=True))
        likest = _likest(moving @ fixed.T if fixed_leads else fixed @ moving.T, leader, follower)
    is_usable = follower.statistics.usable
    following = Rhythm(
        phases=np.where(is_usable, led.phases[likest], np.nan),
        contraction=np.where(is_usable, led.contraction[likest], np.nan),
        drift=np.zeros((follower.frame_count, 3)),
        beats=(),
    )
    fixed_rhythm, moving_rhythm = (led, following) if fixed_leads else (following, led)
    return Comparison(fixed_rhythm, moving_rhythm, Partners(fixed_rhythm, moving_rhythm))


def own_rhythm(view: View) -> Rhythm:
    """From the clip alone, with no drift."""
    statistics, steady = view.statistics, np.zeros((view.frame_count, 3))
    if _state_count(view) == 1:
        return rhythm_of(view, np.zeros(view.frame_count), steady)
    curve = unit_range(contraction_curve(statistics.gram, statistics.brightness))
    if view.frame_count == 2:
        return Rhythm(curve / 2, curve, steady, (Beat(int(curve.argmin()), int(curve.argmax())),))
    return rhythm_of(view, curve, steady)


def _state_count(view: View) -> int:
    return 1 if view.statistics.is_frozen else int(view.statistics.usable.sum())


def _standardised(view: View, sampler: FrameSampler) -> Floats:
    """(frames, points), such that a product of two rows is their correlation."""
    detail = sampler.detail_at(np.zeros((view.frame_count, 3)))
    detail -= detail.mean(1, keepdims=True)
    return detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 1e-20)


def _likest(correlations: Floats, leader: View, follower: View) -> NDArray[np.intp]:
    """For each of the follower's frames, from correlations (its frames, the leader's)."""
    if _state_count(follower) == 1:
        correlations = np.broadcast_to(correlations.mean(0), correlations.shape)
    else:  # what both of its frames share says nothing about which is which
        correlations = correlations - correlations.mean(0)
    return np.where(leader.statistics.usable, correlations, -np.inf).argmax(1)

"""Pairing the frames of two aligned views."""

from __future__ import annotations

import numpy as np

from ...core.poses import FixedToMoving
from ...core.result import Result
from ...core.rhythm import Rhythm
from ...core.timing import Timing, pair_by_timing
from ...preparation.view import View
from ..pair import TimedPair
from .by_clock import with_timing
from .paired_views import FramePairing, PairedViews


def pair_frames(pair: TimedPair, pose: FixedToMoving) -> PairedViews:
    fixed, moving = (_rhythm(view, timing) for view, timing in pair.sides)
    weights = pair_by_timing(
        pair.fixed.frame_positions, pair.fixed_timing, pair.moving.frame_positions, pair.moving_timing
    )
    pairing = FramePairing(weights, fixed, moving, pair.fixed_timing, pair.moving_timing)
    return PairedViews(pair.fixed, pair.moving, pairing, pair.features, is_regular=True)


def pair_through(first: PairedViews, second: PairedViews) -> PairedViews:
    """The fixed view of ``first`` with the moving view of ``second``, through the view that they share."""
    pairing = first.pairing.then(second.pairing)
    features = TimedPair(first.fixed, second.moving, pairing.fixed_timing, pairing.moving_timing).features
    return PairedViews(first.fixed, second.moving, pairing, features, first.is_regular and second.is_regular)


def paired_as_in(result: Result, fixed: View, moving: View) -> PairedViews:
    """The views with a result's own pairing. One of format 1 has only timings to go by."""
    pair = TimedPair(fixed, moving, result.fixed_timing, result.moving_timing)
    if result.frame_pairing is None or result.fixed_rhythm is None or result.moving_rhythm is None:
        return pair_frames(pair, pair.to_local(result.moving_to_fixed))
    pairing = FramePairing(
        result.frame_pairing,
        result.fixed_rhythm.moved(np.linalg.inv(fixed.to_world)),
        result.moving_rhythm.moved(np.linalg.inv(moving.to_world)),
        result.fixed_timing,
        result.moving_timing,
    )
    return PairedViews(fixed, moving, pairing, pair.features, is_regular=True)


def _rhythm(view: View, timing: Timing) -> Rhythm:
    gram, start = view.statistics.gram, int(timing.phase(view.frame_positions).argmin())
    distance = np.sqrt(np.maximum(np.diag(gram) + gram[start, start] - 2 * gram[start], 0))
    unpaced = Rhythm(np.zeros(len(gram)), distance / (distance.max() or 1), np.zeros((len(gram), 3)), ())
    return with_timing(unpaced, view.frame_positions, timing)

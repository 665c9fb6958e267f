"""Pairing the frames of two aligned views: by their content, unless the user has given the timing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.grid import Floats, affine
from ...core.poses import FixedToMoving
from ...core.result import Result
from ...core.rhythm import Rhythm
from ...core.timing import Timing
from ...preparation.view import View
from ..pair import TimedPair
from .by_clock import clock_phases, pair_by_phase, with_timing
from .by_content import Comparison, compare_beating
from .few_frames import compare_still, own_rhythm
from .paired_features import features_of_pairs
from .paired_views import FramePairing, PairedViews
from .samples import FEWEST_POINTS, common_samplers

_REGULAR_MISMATCH = 0.11  # contraction, root mean square, between frames that the clock pairs
_FRAMES_FOR_EVERY_STATE = 10  # in a whole, regular beat


def pair_frames(pair: TimedPair, pose: FixedToMoving) -> PairedViews:
    if pair.moving.timing_is_given:
        return _by_clock(pair)
    samplers = common_samplers(pair, pose)
    if samplers[0].point_count < FEWEST_POINTS:  # the views do not meet
        return _by_clock(pair)
    comparison = compare_still(pair, samplers) if pair.is_still else compare_beating(pair, samplers)
    fixed = comparison.fixed
    moving = comparison.moving.moved(affine(pose[:3, :3]))
    is_regular = _clock_agrees(pair, comparison)
    features = pair.features if is_regular else features_of_pairs(pair, fixed, moving, comparison.partners.best_pairs())
    if pair.fixed.timing_is_given:
        fixed = with_timing(fixed, pair.fixed.frame_positions, pair.fixed_timing)
    shows_every_state = is_regular and not pair.is_still and pair.moving_timing.beat_frames >= _FRAMES_FOR_EVERY_STATE
    weights = comparison.partners.weights(every_row=shows_every_state)
    if is_regular:
        timings = pair.fixed_timing, pair.moving_timing
    elif pair.is_still:
        timings = pair.fixed_timing, _timing_in_step(pair, weights)
    else:
        timings = (
            _usual_timing(pair.fixed, fixed, pair.fixed_timing),
            _usual_timing(pair.moving, moving, pair.moving_timing),
        )
    pairing = FramePairing(weights, fixed, moving, *timings, comparison.agreement)
    return PairedViews(pair.fixed, pair.moving, pairing, features, is_regular)


def pair_through(first: PairedViews, second: PairedViews) -> PairedViews:
    """The fixed view of ``first`` with the moving view of ``second``, through the view that they share."""
    pairing = first.pairing.then(second.pairing)
    pair = TimedPair(first.fixed, second.moving, pairing.fixed_timing, pairing.moving_timing)
    if not pairing.paired_frames:
        return _by_clock(pair)
    return PairedViews(pair.fixed, pair.moving, pairing, pair.features, first.is_regular and second.is_regular)


def paired_as_in(result: Result, fixed: View, moving: View) -> PairedViews:
    """The views with a result's own pairing. One of format 1 has only timings to go by."""
    pair = TimedPair(fixed, moving, result.fixed_timing, result.moving_timing)
    if result.frame_pairing is None or result.fixed_rhythm is None or result.moving_rhythm is None:
        return _by_clock(pair)
    pairing = FramePairing(
        result.frame_pairing,
        result.fixed_rhythm.moved(np.linalg.inv(fixed.to_world)),
        result.moving_rhythm.moved(np.linalg.inv(moving.to_world)),
        result.fixed_timing,
        result.moving_timing,
    )
    return PairedViews(fixed, moving, pairing, pair.features, is_regular=True)


def _by_clock(pair: TimedPair) -> PairedViews:
    """Systole and diastole are stretched separately only if a timing says where they part."""
    rhythms, phases = [], []
    states_systole = any(timing.end_systole is not None for _, timing in pair.sides)
    for view, timing in pair.sides:
        rhythm = own_rhythm(view)
        if view.timing_is_given:
            rhythm = with_timing(_lowest_at_end_diastole(rhythm, view, timing), view.frame_positions, timing)
        rhythms.append(rhythm)
        evenly = clock_phases(rhythm, view.frame_positions, timing, view.timing_is_given)
        phases.append(rhythm.phases if states_systole else evenly)
    weights = pair_by_phase(phases[0], phases[1], pair.moving_timing.beat_frames)
    pairing = FramePairing(weights, rhythms[0], rhythms[1], pair.fixed_timing, pair.moving_timing)
    return PairedViews(pair.fixed, pair.moving, pairing, pair.features, is_regular=True)


def _lowest_at_end_diastole(rhythm: Rhythm, view: View, timing: Timing) -> Rhythm:
    """Which extreme is end-systole has only been guessed from the images, and a given timing knows better."""
    nearness = np.cos(2 * np.pi * timing.phase(view.frame_positions))
    is_inverted = np.nansum((rhythm.contraction - np.nanmean(rhythm.contraction)) * nearness) > 0
    return replace(rhythm, contraction=1 - rhythm.contraction) if is_inverted else rhythm


def _clock_agrees(pair: TimedPair, comparison: Comparison) -> bool:
    """Whether the frames with which the pose was found do show the same states, and stay in place."""
    if pair.is_still:
        fixed_frames, moving_frames = pair.still_frames
        return bool(fixed_frames[0] @ comparison.partners.weights() @ moving_frames[0] > 0)
    if pair.is_retimed or comparison.fixed.drift.any() or comparison.moving.drift.any():
        return False
    fixed_phases, moving_phases = (timing.phase(view.frame_positions) for view, timing in pair.sides)
    fixed, moving = comparison.fixed.contraction, comparison.moving.contraction
    mismatches = (
        _mismatch(fixed_phases, fixed, moving_phases, moving),
        _mismatch(moving_phases, moving, fixed_phases, fixed),
    )
    return max(mismatches) < _REGULAR_MISMATCH


def _mismatch(phases: Floats, contraction: Floats, other_phases: Floats, other_contraction: Floats) -> float:
    known = ~np.isnan(other_contraction)
    expected = np.interp(phases, other_phases[known], other_contraction[known], period=1)
    return float(np.sqrt(np.nanmean(np.square(contraction - expected))))


def _timing_in_step(pair: TimedPair, weights: Floats) -> Timing:
    """The moving view's timing, shifted so that on average the paired frames are at one phase."""
    fixed, moving = (timing.phase(view.frame_positions) for view, timing in pair.sides)
    lead = np.angle(np.sum(weights * np.exp(2j * np.pi * (moving - fixed[:, None])))) / (2 * np.pi)
    return pair.moving_timing.later(float(lead))


def _usual_timing(view: View, rhythm: Rhythm, guess: Timing) -> Timing:
    """The regular rhythm nearest to the beats that were found."""
    if view.timing_is_given:
        return guess
    positions = view.statistics.clip.frame_positions
    starts = [positions[beat.end_diastole] for beat in rhythm.beats if beat.end_diastole is not None]
    peaks = [positions[beat.end_systole] for beat in rhythm.beats if beat.end_systole is not None]
    lengths = np.concatenate([np.diff(starts), np.diff(peaks)])
    beat_frames = float(np.median(lengths)) if len(lengths) else guess.beat_frames
    return Timing(beat_frames, float(starts[0]) if starts else guess.end_diastole)

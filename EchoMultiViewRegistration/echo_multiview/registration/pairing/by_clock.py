"""Pairing frames by a timing that the user gave."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.grid import Floats
from ...core.mapping import normalise_rows
from ...core.rhythm import END_SYSTOLE, Beat, Rhythm
from ...core.timing import ROUNDING, Timing, beats_between

_FURTHEST_PHASE = 0.15  # beats, from a frame to its partner


def with_timing(rhythm: Rhythm, positions: Floats, timing: Timing) -> Rhythm:
    """The rhythm with its beats and phases as the timing says. End-systole, unless given, is the most contraction."""
    is_usable = ~np.isnan(rhythm.contraction)
    end_systole = positions[np.nanargmax(rhythm.contraction)] if timing.end_systole is None else timing.end_systole
    systole = float(timing.phase(end_systole)) or END_SYSTOLE  # its share of the beat
    phases = np.interp(timing.phase(positions), [0, systole, 1], [0, END_SYSTOLE, 1])

    def frame_at(position: float) -> int | None:
        return int(abs(positions - position).argmin()) if -0.5 <= position < positions[-1] + 0.5 else None

    first = timing.end_diastole % timing.beat_frames - timing.beat_frames
    starts = np.arange(first, positions[-1] + 0.5, timing.beat_frames)
    beats = (Beat(frame_at(start), frame_at(start + systole * timing.beat_frames)) for start in starts)
    shown = tuple(beat for beat in beats if beat != Beat(None, None))
    return replace(rhythm, phases=np.where(is_usable, phases, np.nan), beats=shown)


def clock_phases(rhythm: Rhythm, positions: Floats, timing: Timing, is_given: bool) -> Floats:
    """Phases that run evenly from one end-diastole to the next: by the timing, or through the beats that were found."""
    starts = positions[[beat.end_diastole for beat in rhythm.beats if beat.end_diastole is not None]]
    if is_given or len(starts) < 2:
        phases = timing.phase(positions)
    else:
        reach = len(positions)  # in beats of the usual length, before the first start and after the last
        usual = np.median(np.diff(starts))
        knots = [starts[0] - reach * usual, *starts, starts[-1] + reach * usual]
        phases = np.interp(positions, knots, [-reach, *range(len(starts)), len(starts) - 1 + reach]) % 1
    return np.where(np.isnan(rhythm.phases), np.nan, phases)


def pair_by_phase(fixed_phases: Floats, moving_phases: Floats, moving_beat_frames: float) -> Floats:
    """Each fixed frame with the moving frame nearest in phase, and with those of other beats that are about as near."""
    gaps = np.nan_to_num(beats_between(fixed_phases[:, None], moving_phases), nan=np.inf)
    around = np.pad(gaps, ((0, 0), (1, 1)), constant_values=np.inf)
    is_nearest_in_its_beat = (gaps < around[:, :-2]) & (gaps <= around[:, 2:])
    near_enough = np.maximum(gaps.min(1, keepdims=True), (0.5 - ROUNDING) / moving_beat_frames)
    furthest = max(_FURTHEST_PHASE, gaps.min())  # so that at least one frame has a partner
    return normalise_rows((is_nearest_in_its_beat & (gaps <= np.minimum(near_enough, furthest))).astype(np.float64))

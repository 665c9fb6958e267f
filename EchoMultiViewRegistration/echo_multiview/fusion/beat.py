"""When the fused frames lie, and how much of each view they show."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.grid import Floats
from ..core.mapping import ViewMapping, normalise_rows
from ..core.rhythm import Rhythm
from ..core.timing import Timing

_FADE = 0.15  # of a beat
_SAME_STATE = 0.08  # in contraction, between two beats at one phase
_LONGEST_STEP_TO_LOOP = 2.0  # from the last frame to the first, over the longest step within the clip


def regular_rhythm(clip: Clip, timing: Timing) -> Rhythm:
    """For a clip of which only the timing is known: its beats are taken to be alike."""
    count = len(clip.frames)
    return Rhythm(timing.phase(clip.frame_positions), np.zeros(count), np.zeros((count, 3)), beats=())


def presence(mapping: ViewMapping, usable: NDArray[np.bool_], frames_to_a_beat: float) -> Floats:
    """By fused frame: 0 where the view never shows that state, and rising smoothly to 1 away from there.

    A fused frame that is not ``usable``, being black or corrupt in the fixed view, does not dim its neighbours.
    """
    is_paired = mapping.frame_pairing.any(1)
    count = len(usable)
    apart = abs(np.arange(count)[:, None] - np.flatnonzero(usable & ~is_paired))
    to_gap = np.minimum(apart, count - apart).min(1, initial=count)  # the clip plays in a loop
    rise = np.minimum(to_gap / min(count, 1 + _FADE * frames_to_a_beat), 1)
    return is_paired * np.sin(rise * np.pi / 2) ** 2


class BeatClock:
    """How many beats have passed at each frame of the fixed view, counted so that end-diastole is a whole number.

    A *time* is a fractional frame number. In a clip of whole beats it runs on to the first frame's return.
    """

    def __init__(self, clip: Clip, rhythm: Rhythm) -> None:
        self._rhythm = rhythm
        self._count = len(clip.frames)
        self._times = np.flatnonzero(np.isfinite(rhythm.phases))
        self._beats = np.maximum.accumulate(np.unwrap(rhythm.phases[self._times], period=1))
        self._positions = clip.frame_positions[self._times]
        back_to_first = (self._beats[0] - self._beats[-1]) % 1 or float(self._count == 1)
        longest_step = np.diff(self._beats).max(initial=0) or 1
        if 0 < back_to_first <= _LONGEST_STEP_TO_LOOP * longest_step and np.ptp(self._beats) < 1:
            self._positions = np.append(self._positions, clip.frame_positions[-1] + 1 + self._positions[0])
            self._beats = np.append(self._beats, self._beats[-1] + back_to_first)
            self._times = np.append(self._times, self._count + self._times[0])
        self.has_whole_beat = bool(np.ptp(self._beats) > 1 - 1e-6)

    @property
    def frames_to_a_beat(self) -> float:
        return float(np.ptp(self._times) / (np.ptp(self._beats) or 1))

    def one_beat(self, frame_count: int) -> tuple[Floats, float]:
        """Evenly spaced times through the beat of middle length, from end-diastole on; and its length in frames."""
        first, last = self._beats[[0, -1]]
        if not self.has_whole_beat:
            positions = np.linspace(self._positions[0], self._positions[-1], frame_count)
            length = np.ptp(self._positions) * frame_count / max(1, frame_count - 1)
            return np.interp(positions, self._positions, self._times), float(length)
        starts = np.arange(np.ceil(first - 1e-6), last - 1 + 1e-6)
        starts = starts if len(starts) else np.array([first])  # the beat's two ends then lie in different beats
        begins, ends = (np.interp(starts + step, self._beats, self._positions) for step in (0, 1))
        middle = np.argsort(ends - begins)[len(starts) // 2]
        length = ends[middle] - begins[middle]
        end_diastole = np.interp(np.ceil(starts[middle] - 1e-6), self._beats, self._positions)
        since_begin = (end_diastole - begins[middle] + length * np.arange(frame_count) / frame_count) % length
        return np.interp(begins[middle] + since_begin, self._positions, self._times), float(length)

    def alike(self, time: float) -> Floats:
        """The times in all beats that have this one's phase and state."""
        beats = np.interp(time, self._times, self._beats)
        others = beats + np.arange(np.ceil(self._beats[0] - beats), np.floor(self._beats[-1] - beats) + 1)
        times = np.interp(others[others != beats], self._beats, self._times)
        contraction = self._rhythm.contraction[self._times % self._count]
        difference = np.interp(times, self._times, contraction) - np.interp(time, self._times, contraction)
        return np.array([time, *times[(abs(difference) <= _SAME_STATE) & (times <= self._count - 1)]])


@dataclass(frozen=True)
class OneBeat:
    mappings: list[ViewMapping]
    frame_times: tuple[float, ...] | None


def one_beat(fixed: Clip, clock: BeatClock, mappings: list[ViewMapping], frame_count: int) -> OneBeat:
    """The mappings, the fixed view's own first, for that many frames through one beat at the heart's mean position."""
    times, length = clock.one_beat(frame_count)
    own, *moving = mappings
    usable = np.isfinite(own.fixed_rhythm.phases) if own.fixed_rhythm else True
    pairings = [np.array([_around(clock.alike(time), len(fixed.frames)).sum(0) * usable for time in times])]
    pairings += [np.array([_row_at(mapping, time) for time in times]) for mapping in moving]
    at_rest = np.zeros((frame_count, 3))
    retimed = [
        replace(mapping, frame_pairing=normalise_rows(pairing), fixed_drift=at_rest, fixed_rhythm=None)
        for mapping, pairing in zip(mappings, pairings, strict=True)
    ]
    if fixed.frame_times is None or len(fixed.frames) == 1:
        return OneBeat(retimed, None)
    frame_interval = (fixed.frame_times[-1] - fixed.frame_times[0]) / fixed.frame_positions[-1]
    return OneBeat(retimed, tuple((np.arange(frame_count) * length * frame_interval / frame_count).tolist()))


def _row_at(mapping: ViewMapping, time: float) -> Floats:
    """The pairing between two fixed frames. Each beat of the moving clip runs on through its own frames meanwhile."""
    fixed_count, count = mapping.frame_pairing.shape
    frame, fraction = int(time + 1e-6), max(0.0, (time + 1e-6) % 1 - 2e-6)
    before, after = (mapping.moments(each % fixed_count) for each in (frame, frame + 1))
    row = np.zeros(count)
    if fraction and after:
        later = np.array([moment.frame + moment.fraction for moment in after])
        for moment in before:
            start = moment.frame + moment.fraction
            steps = (later - start + 0.5) % count - 0.5  # a small step back is the pairing's noise
            if steps.min() <= max(2, 3 * count / fixed_count / len(before)):
                row += moment.weight * _around(np.array([start + fraction * steps.min()]), count)[0]
    return row if row.any() else mapping.frame_pairing[round(time) % fixed_count]


def _around(times: Floats, count: int) -> Floats:
    """(times, frames): linear weights on the two frames around each time."""
    distance = abs((times.round(4)[:, None] - np.arange(count) + count / 2) % count - count / 2)
    return np.maximum(1 - distance, 0).round(4)

"""When the fused frames lie, and how much of each view they show."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.grid import Floats
from ..core.mapping import ViewMapping, normalise_rows
from ..core.rhythm import Rhythm

_FADE = 0.15  # of a beat
_SAME_STATE = 0.08  # in contraction, between two beats at one phase
_DETOUR = 0.2  # in contraction, beyond that at both ends of a step; more is on the way to another beat
_LONGEST_BRIDGE = 2  # fixed frames without a partner
_LONGEST_STEP = 3.0  # of a moving clip from one fixed frame to the next, over its usual one
_LONGEST_STEP_TO_LOOP = 2.0  # from the last frame to the first, over the longest step within the clip


@dataclass(frozen=True)
class FusedFrames:
    mappings: list[ViewMapping]  # from these frames into each view, the fixed one first
    presences: list[Floats]  # of each view in each frame, 0 to 1
    usable: NDArray[np.bool_]  # not black or corrupt in the fixed view
    times: tuple[float, ...] | None
    notes: tuple[str, ...]


def fused_frames(
    fixed: Clip, rhythm: Rhythm, usable: NDArray[np.bool_], mappings: list[ViewMapping], beat_frames: int | None
) -> FusedFrames:
    """The fixed view's frames; or that many through one of its beats, at the heart's mean position."""
    usable = usable if usable.any() else ~usable
    clock = _BeatClock(fixed, rhythm, usable)
    mappings = [*map(_bridged, mappings)]
    if beat_frames is None:
        presences = [_presence(mapping, usable, clock.frames_to_a_beat) for mapping in mappings]
        return FusedFrames(mappings, presences, usable, fixed.frame_times, ())

    times, length = clock.one_beat(beat_frames)
    pairings = [np.array([clock.own_row(time) for time in times])]
    pairings += [np.array([_row_at(mapping, time, usable) for time in times]) for mapping in mappings[1:]]
    at_rest = np.zeros((beat_frames, 3))
    mappings = [
        replace(mapping, frame_pairing=normalise_rows(pairing), fixed_drift=at_rest, fixed_rhythm=None)
        for mapping, pairing in zip(mappings, pairings, strict=True)
    ]
    usable = np.ones(beat_frames, bool)
    frame_times = None
    if fixed.frame_times is not None and len(fixed.frames) > 1:
        interval = (fixed.frame_times[-1] - fixed.frame_times[0]) / fixed.frame_positions[-1]
        frame_times = tuple(np.linspace(0, length * interval, beat_frames, endpoint=False).tolist())
    notes = () if clock.has_whole_beat else (f"'{fixed.name}' shows less than a beat, and so does the fused clip.",)
    presences = [_presence(mapping, usable, beat_frames) for mapping in mappings]
    return FusedFrames(mappings, presences, usable, frame_times, notes)


def _presence(mapping: ViewMapping, usable: NDArray[np.bool_], frames_to_a_beat: float) -> Floats:
    """0 where the view never shows that state, and rising smoothly to 1 away from there.

    A frame that is black or corrupt in the fixed view does not dim its neighbours.
    """
    is_paired = mapping.frame_pairing.any(1)
    count = len(usable)
    apart = abs(np.arange(count)[:, None] - np.flatnonzero(usable & ~is_paired))
    to_gap = np.minimum(apart, count - apart).min(1, initial=count)  # the clip plays in a loop
    rise = np.minimum(to_gap / min(count, 1 + _FADE * frames_to_a_beat), 1)
    return is_paired * np.sin(rise * np.pi / 2) ** 2


class _BeatClock:
    """How many beats have passed at each frame of the fixed view, counted so that end-diastole is a whole number.

    A *time* is a fractional frame number. In a clip of whole beats it runs on to the first frame's return.
    """

    def __init__(self, clip: Clip, rhythm: Rhythm, usable: NDArray[np.bool_]) -> None:
        self._rhythm = rhythm
        self._count = len(clip.frames)
        self._times = np.flatnonzero(np.isfinite(rhythm.phases) & usable)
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

    def own_row(self, time: float) -> Floats:
        """Weights on the clip's own frames: around that time, and in every other beat that has its phase and state."""
        beats = np.interp(time, self._times, self._beats)
        steps = np.arange(np.ceil(self._beats[0] - beats), np.floor(self._beats[-1] - beats) + 1)
        others = np.interp(beats + steps[steps != 0], self._beats, self._times)
        contraction = self._rhythm.contraction[self._times % self._count]
        difference = np.interp(others, self._times, contraction) - np.interp(time, self._times, contraction)
        alike = others[(abs(difference) <= _SAME_STATE) & (others <= self._count - 1)]
        # Between the usable frames alone, so that a black one is bridged.
        places = np.interp([time, *alike], self._times, range(len(self._times))).round(4)
        weights = np.maximum(1 - abs(places[:, None] - np.arange(len(self._times))), 0).sum(0)
        return np.bincount(self._times % self._count, weights, self._count).astype(np.float64)


def _bridged(mapping: ViewMapping) -> ViewMapping:
    """With a frame or two filled in where the heart only passes from one recorded state to the next."""
    paired = mapping.frame_pairing.sum(1) > 0
    if mapping.fixed_rhythm is None or mapping.moving_rhythm is None or paired.all():
        return mapping
    contraction, count = mapping.fixed_rhythm.contraction, len(paired)
    pairing = mapping.frame_pairing.copy()
    for frame in np.flatnonzero(~paired):
        first, second = _known_around(paired, int(frame))
        change = contraction[second % count] - contraction[first % count]
        if second - first <= _LONGEST_BRIDGE + 1 and abs(change) > _SAME_STATE:
            fraction = (contraction[frame] - contraction[first % count]) / change
            if 0 < fraction < 1:
                for beat in _beats_between(mapping, first, second, fraction):
                    if abs(_contraction(mapping.moving_rhythm, beat) - contraction[frame]) <= _SAME_STATE:
                        pairing[frame] += beat
    return replace(mapping, frame_pairing=normalise_rows(pairing))


def _row_at(mapping: ViewMapping, time: float, usable: NDArray[np.bool_]) -> Floats:
    """The pairing at a time between two fixed frames; failing that, the nearer one's."""
    time = round(time, 4)
    first, second = _known_around(usable, time)
    fraction = (time - first) / (second - first)
    if fraction and (beats := _beats_between(mapping, first, second, fraction)):
        return np.sum(beats, axis=0)
    return mapping.frame_pairing[(first if fraction <= 0.5 else second) % len(usable)]


def _known_around(known: NDArray[Any], time: float) -> tuple[int, int]:
    """The last known frame up to that time, and the next. They may lie in the loop before or after."""
    frames = np.flatnonzero(np.tile(known, 4)) - len(known)
    return int(frames[frames <= time][-1]), int(frames[frames > time][0])


def _beats_between(mapping: ViewMapping, first: int, second: int, fraction: float) -> list[Floats]:
    """Weights on the moving frames, for each beat that runs straight from one fixed frame's partner to the other's."""
    fixed_count, count = mapping.frame_pairing.shape
    before, after = (mapping.moments(frame % fixed_count) for frame in (first, second))
    ends = np.array([moment.frame + moment.fraction for moment in after])
    beats = []
    for moment in before:
        start = moment.frame + moment.fraction
        step = ((ends - start + 0.5) % count - 0.5).min(initial=np.inf)  # a small step back is the pairing's noise
        usual_step = (second - first) * count / fixed_count / len(before)
        if step > max(2, _LONGEST_STEP * usual_step):
            continue
        rows = [_around(start + part * step, count) for part in (0, fraction, 1)]
        if mapping.moving_rhythm is not None:
            at_start, between, at_end = (_contraction(mapping.moving_rhythm, row) for row in rows)
            if not min(at_start, at_end) - _DETOUR <= between <= max(at_start, at_end) + _DETOUR:
                continue
        beats.append(moment.weight * rows[1])
    return beats


def _contraction(rhythm: Rhythm, weights: Floats) -> float:
    """NaN if a black or corrupt frame has any weight."""
    used = weights > 0
    return float(np.average(rhythm.contraction[used], weights=weights[used]))


def _around(time: float, count: int) -> Floats:
    """Linear weights on the two frames around that time, in a loop of ``count`` frames."""
    distance = abs((time - np.arange(count) + count / 2) % count - count / 2)
    return np.maximum(1 - distance, 0).round(4)

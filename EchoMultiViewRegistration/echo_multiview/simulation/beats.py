"""How far the heart has contracted at each moment: in a steady rhythm, or beat by beat. Times are seconds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.grid import Floats

RESTING_INTERVAL = 0.85
# How far each of the heart's three modes of motion runs ahead of the contraction, in resting beats.
_MODE_LEADS = np.array([0.015, 0, -0.04])

_SYSTOLE_RATE_EXPONENT = 0.5  # systole ~ interval ** this, so it shortens far less than diastole does
_BEAT_TO_BEAT_EXPONENT = 0.15  # and less still after one odd interval, which the muscle has no time to adapt to
_RAPID_FILLING_TIME = 0.4  # as a share of systole's length
_LEFT_BY_RAPID_FILLING = 0.27  # as a share of the beat's peak
_SLOW_FILLING_TIME = 1.2
_SLOW_FILLING_TIME_IN_FIBRILLATION = 0.35  # raised atrial pressure makes up for part of the lost kick
_KICK_TIME = 0.15
_LARGEST_KICK = 0.18


@dataclass(frozen=True, eq=False)
class HeartStates:
    """The heart in each frame of a clip."""

    times: Floats  # from the first frame
    modes: Floats  # (frames, 3): the weights of ``Heart.displacements``
    valves: Floats  # 0 when the inflow valves are shut and 1 when wide open
    emptying: NDArray[np.bool_]

    @property
    def contraction(self) -> Floats:
        """0 at end-diastole and 1 at a normal end-systole."""
        return self.modes[:, 1]


@dataclass(frozen=True)
class Heartbeat:
    """One beat, from the start of its systole to the start of the next."""

    interval: float
    systole: float
    peak: float = 1.0  # the contraction at its end-systole
    kick: bool = True  # whether the atria top the ventricle up before the next beat
    slow_filling_time: float = _SLOW_FILLING_TIME

    def contraction(self, elapsed: ArrayLike, start: float) -> Floats:
        """Rising from ``start``, where the last beat's filling left off."""
        emptying = start + (self.peak - start) * _ease(np.divide(elapsed, self.systole))
        filling = self._passive_filling(elapsed)
        if self.kick:
            size = min(_LARGEST_KICK, float(self._passive_filling(self.interval)))
            filling = filling - size * _ease(1 + np.subtract(elapsed, self.interval) / _KICK_TIME)
        return np.where(np.less(elapsed, self.systole), emptying, filling)

    def valve_opening(self, elapsed: Floats) -> Floats:
        filling = (elapsed - self.systole) / (self.interval - self.systole)
        return _valve_opening(filling, self.kick)

    def _passive_filling(self, elapsed: ArrayLike) -> Floats:
        since_systole = np.maximum(np.subtract(elapsed, self.systole), 0)
        rapid = np.exp(-np.square(since_systole / (_RAPID_FILLING_TIME * self.systole)))
        slow = _LEFT_BY_RAPID_FILLING * np.exp(-since_systole / self.slow_filling_time)
        return self.peak * (rapid + (1 - rapid) * slow)


def draw_systole(random: np.random.Generator) -> float:
    """The share of a resting beat that systole takes."""
    return random.uniform(0.33, 0.43)


def steady_states(elapsed_beats: Floats, systole: float, start_phase: float = 0.0) -> HeartStates:
    """Equal resting beats, of which ``systole`` is a share."""
    phases = elapsed_beats + start_phase
    within_beat = np.mod(phases, 1)
    return HeartStates(
        times=RESTING_INTERVAL * elapsed_beats,
        modes=_steady_contraction(phases[:, None] + _MODE_LEADS, systole),
        valves=_valve_opening((within_beat - systole) / (1 - systole), kick=True),
        emptying=within_beat < systole,
    )


def beat_by_beat_states(beats: Sequence[Heartbeat], times: Floats) -> HeartStates:
    """At ``times`` from the start of the first beat. The beats repeat, so the last also comes before the first."""
    ends = np.cumsum([beat.interval for beat in beats])
    mode_times = np.mod(times[:, None] + _MODE_LEADS * RESTING_INTERVAL, ends[-1])
    frame_times = np.mod(times, ends[-1])
    modes = np.zeros(mode_times.shape)
    valves = np.zeros(len(times))
    emptying = np.zeros(len(times), np.bool_)
    for number, beat in enumerate(beats):
        before = beats[number - 1]
        unfilled = float(before.contraction(before.interval, start=0))
        begins = ends[number - 1] if number else 0.0
        # Each beat overwrites all that follows its start, until the next one does.
        modes = np.where(mode_times >= begins, beat.contraction(mode_times - begins, unfilled), modes)
        valves = np.where(frame_times >= begins, beat.valve_opening(frame_times - begins), valves)
        emptying = np.where(frame_times >= begins, frame_times - begins < beat.systole, emptying)
    return HeartStates(times - times[0], modes, valves, emptying)


def racing_beat(systole: float, random: np.random.Generator) -> Heartbeat:
    """A beat at 125 to 145 a minute. Here and below, ``systole`` is its share of a resting beat."""
    interval = 60 / random.uniform(125, 145)
    return Heartbeat(interval, _systole_time(systole, interval, _SYSTOLE_RATE_EXPONENT))


def fibrillating_beats(systole: float, random: np.random.Generator) -> list[Heartbeat]:
    """Four beats at random intervals, with no atrial kick. One that has had little time to fill is weak."""
    shortest, longest = 0.45, 1.15
    # One interval from each quarter of the range, so that every draw is irregular.
    intervals = shortest + (longest - shortest) * (random.permutation(4) + random.uniform(size=4)) / 4
    beats = []
    for interval, before in zip(intervals, np.roll(intervals, 1), strict=True):
        peak = np.interp(before, [shortest, RESTING_INTERVAL, longest], [0.72, 1, 1.06]) + random.normal(0, 0.03)
        systole_time = _systole_time(systole, before, _BEAT_TO_BEAT_EXPONENT)
        beats.append(Heartbeat(interval, systole_time, peak, False, _SLOW_FILLING_TIME_IN_FIBRILLATION))
    return beats


def ectopic_beats(systole: float, random: np.random.Generator) -> list[Heartbeat]:
    """A normal beat, one cut short, the early weak beat that cut it, and the strong beat after the pause."""
    coupling = RESTING_INTERVAL * random.uniform(0.58, 0.72)
    pause = 2 * RESTING_INTERVAL - coupling  # the sinus node keeps its own time
    usual = systole * RESTING_INTERVAL
    return [
        Heartbeat(RESTING_INTERVAL, usual),
        Heartbeat(coupling, usual, kick=False),
        Heartbeat(pause, _systole_time(systole, coupling, _BEAT_TO_BEAT_EXPONENT), peak=random.uniform(0.55, 0.72)),
        Heartbeat(RESTING_INTERVAL, usual, peak=random.uniform(1.02, 1.1)),
    ]


def _systole_time(systole: float, interval: float, exponent: float) -> float:
    return systole * RESTING_INTERVAL * (interval / RESTING_INTERVAL) ** exponent


def _steady_contraction(phase: Floats, systole: float) -> Floats:
    """Emptying, rapid filling, diastasis and the atrial kick, each eased from one level to the next."""
    diastole = 1 - systole
    stage_starts = [0, systole, systole + 0.42 * diastole, systole + 0.7 * diastole, 1]
    levels = np.array([0, 1, 0.24, 0.18, 0])
    stage, progress = np.divmod(np.interp(np.mod(phase, 1), stage_starts, range(len(levels))), 1)
    start = levels[stage.astype(int)]
    end = levels[(stage.astype(int) + 1) % len(levels)]
    return start + (end - start) * _ease(progress)


def _valve_opening(filling: Floats, kick: bool) -> Floats:
    """The E wave, then the A wave if the atria kick; ``filling`` is the share of diastole gone by."""
    return np.interp(filling, [0.04, 0.22, 0.55, 0.82, 0.98], [0, 1, 0.4, 0.8 if kick else 0.3, 0])


def _ease(progress: Floats) -> Floats:
    """From 0 to 1, starting and ending at rest."""
    return (1 - np.cos(np.pi * np.clip(progress, 0, 1))) / 2

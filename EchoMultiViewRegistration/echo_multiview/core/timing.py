"""Regular rhythms: where each frame falls in the beat, by the clock. Here *phase* counts beats from end-diastole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .grid import Floats

SECONDS_BY_UNIT = {"s": 1.0, "ms": 0.001}  # the units of frame times that are understood
ROUNDING = 0.01  # frames
# In usual frame intervals. Frame times show dropped frames only if all their steps lie between these.
_SHORTEST_STEP, _LONGEST_STEP = 0.5, 4.5
_STEP_OVER_A_GAP = 1.5


@dataclass(frozen=True)
class Timing:
    """A clip's rhythm, in frames: the length of a beat, and the frame of an end-diastole (0 is the first).

    With the frame of an ``end_systole`` too, systole and diastole are stretched separately.
    """

    beat_frames: float
    end_diastole: float = 0.0
    end_systole: float | None = None

    def __post_init__(self) -> None:
        try:
            is_possible = self.beat_frames >= 1 and bool(np.isfinite([self.beat_frames, self.end_diastole]).all())
            is_possible = is_possible and (self.end_systole is None or 0 < float(self.phase(self.end_systole)) < 1)
        except TypeError:
            is_possible = False
        if not is_possible:
            systole = "" if self.end_systole is None else f" and end-systole at {self.end_systole!r}"
            raise InputError(
                f"A beat of {self.beat_frames!r} frames with end-diastole at frame {self.end_diastole!r}{systole} "
                "is impossible."
            )

    @classmethod
    def one_beat(cls, positions: Floats) -> Timing:
        """Of a gated clip with those frame positions, in which dropped frames count."""
        return cls(float(positions[-1] + 1))

    def phase(self, position: ArrayLike) -> Floats:
        return (np.asarray(position) - self.end_diastole) / self.beat_frames % 1

    def later(self, beats: float) -> Timing:
        """The same rhythm with end-diastole that much later, named by its position in the first beat."""
        position = (self.end_diastole + beats * self.beat_frames + 0.5) % self.beat_frames - 0.5
        return replace(self, end_diastole=float(position))


def beats_between(first: ArrayLike, second: ArrayLike) -> Floats:
    """How far apart two phases are, the shorter way round."""
    return abs((np.subtract(first, second) + 0.5) % 1 - 0.5)


def frame_positions(count: int, times: Sequence[float] | None) -> Floats:
    """When each frame was taken, in usual frame intervals, which makes the unit of the frame times irrelevant.

    Times count only where they show dropped frames; rounded, constant or disordered ones are ignored.
    """
    steps = np.diff(times or [0.0])
    if len(steps) > 1 and np.isfinite(steps).all() and steps.min() > 0:
        steps = steps / np.median(steps)
        if _STEP_OVER_A_GAP < steps.max() < _LONGEST_STEP and steps.min() > _SHORTEST_STEP:
            return np.concatenate([[0], np.cumsum(steps)])
    return np.arange(count, dtype=np.float64)


def whole_beats(positions: Floats, timing: Timing) -> int:
    """A beat that lacks half a frame counts as whole."""
    return max(1, int((positions[-1] + 1.5) / timing.beat_frames))


def frame_weights(positions: Floats, timing: Timing, phases: ArrayLike, smooth: bool = False, beats: int = 0) -> Floats:
    """(phases, frames): how to mix frames into each phase, over the first ``beats`` or else all whole beats.

    A phase takes the nearest frame of each beat or, if ``smooth``, a blend of the two around it.
    """
    beats = beats or whole_beats(positions, timing)
    in_first_beat = (np.atleast_1d(phases) * timing.beat_frames + timing.end_diastole) % timing.beat_frames
    wanted = in_first_beat[:, None] + timing.beat_frames * np.arange(beats)  # (phases, beats)
    end = beats * timing.beat_frames  # where the first frame comes round again
    used = int((positions < end - ROUNDING).sum())
    before, part = np.divmod(np.interp(wanted, [*positions[:used], end], range(used + 1)), 1)
    part = part if smooth else np.floor(part + 0.5)
    weights = np.zeros((len(wanted), len(positions)))
    rows = np.arange(len(wanted))[:, None]
    np.add.at(weights, (rows, before.astype(int) % used), 1 - part)
    np.add.at(weights, (rows, (before.astype(int) + 1) % used), part)
    return weights / beats


def nearest_frame(positions: Floats, timing: Timing, phase: float) -> int:
    """The frame of the first beat that shows ``phase``."""
    return int(frame_weights(positions, timing, phase, beats=1).argmax())


def pair_by_timing(
    fixed_positions: Floats, fixed_timing: Timing, moving_positions: Floats, moving_timing: Timing, smooth: bool = False
) -> Floats:
    """(fixed frames, moving frames): the pairing of two regular rhythms."""
    return frame_weights(moving_positions, moving_timing, fixed_timing.phase(fixed_positions), smooth)

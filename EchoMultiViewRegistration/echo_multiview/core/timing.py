"""Where each frame falls in the heartbeat, found from how alike the frames are.

*Phase* counts beats from end-diastole. A clip's Gram matrix, the inner products of its frames, barely depends
on where the probe is, so everything here works before the views are aligned.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .grid import Floats

_SHORTEST_BEAT = 4  # frames
_PHASES = 48


@dataclass(frozen=True)
class Timing:
    """A clip's rhythm, in frames: the length of a beat, and the place of an end-diastole (0 is the first frame)."""

    beat_frames: float
    end_diastole: float = 0.0
    end_systole: float | None = None

    def __post_init__(self) -> None:
        if not (self.beat_frames >= 1 and np.isfinite([self.beat_frames, self.end_diastole]).all()):
            raise InputError(
                f"A beat of {self.beat_frames} frames with end-diastole at frame {self.end_diastole} is impossible."
            )

    @classmethod
    def one_beat(cls, positions: Floats) -> Timing:
        """Of a gated clip with those frame positions, in which dropped frames count."""
        return cls(float(positions[-1] + 1))

    def phase(self, place: ArrayLike) -> Floats:
        return (np.asarray(place) - self.end_diastole) / self.beat_frames % 1

    def later(self, beats: float) -> Timing:
        """The same rhythm with end-diastole that much later, named by its place in the first beat."""
        place = (self.end_diastole + beats * self.beat_frames + 0.5) % self.beat_frames - 0.5
        return replace(self, end_diastole=float(place))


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
        if 1.5 < steps.max() < 4.5 and steps.min() > 0.5:
            return np.concatenate([[0], np.cumsum(steps)])
    return np.arange(count, dtype=np.float64)


def whole_beats(places: Floats, timing: Timing) -> int:
    return max(1, int((places[-1] + 1.5) / timing.beat_frames))


def frame_weights(places: Floats, timing: Timing, phases: ArrayLike, smooth: bool = False, beats: int = 0) -> Floats:
    """(phases, frames): how to mix frames into each phase, over the first ``beats`` or else all whole beats.

    A phase takes the nearest frame of each beat or, if ``smooth``, a blend of the two around it.
    """
    beats = beats or whole_beats(places, timing)
    first = (np.atleast_1d(phases) * timing.beat_frames + timing.end_diastole) % timing.beat_frames
    wanted = first[:, None] + timing.beat_frames * np.arange(beats)
    end = beats * timing.beat_frames  # where the first frame comes round again
    used = int((places < end - 0.01).sum())
    before, part = np.divmod(np.interp(wanted, [*places[:used], end], range(used + 1)), 1)
    part = part if smooth else np.floor(part + 0.5)
    one_frame = np.eye(used, len(places))
    blend = (1 - part[..., None]) * one_frame[before.astype(int) % used]
    return (blend + part[..., None] * one_frame[(before.astype(int) + 1) % used]).mean(1)


def nearest_frame(places: Floats, timing: Timing, phase: float) -> int:
    """The frame of the first beat that shows ``phase``."""
    return int(frame_weights(places, timing, phase, beats=1).argmax())


def pair_by_timing(
    fixed_positions: Floats, fixed_timing: Timing, moving_positions: Floats, moving_timing: Timing, smooth: bool = False
) -> Floats:
    """(fixed frames, moving frames): the pairing of two regular rhythms."""
    return frame_weights(moving_positions, moving_timing, fixed_timing.phase(fixed_positions), smooth)


def harmonic_weights(places: Floats, timing: Timing) -> Floats:
    """(5, frames): the mean and two harmonics, as cosine and sine parts, that best fit a voxel's whole beats."""
    used = places < whole_beats(places, timing) * timing.beat_frames - 0.01
    count = min(2, int(min(used.sum(), timing.beat_frames) - 1) // 2)
    weights = np.zeros((5, len(places)))
    weights[: 1 + 2 * count, used] = np.linalg.pinv(_harmonics(timing.phase(places[used]), count), 0.05)
    return weights


def _harmonics(phases: Floats, count: int) -> Floats:
    waves = [wave(2 * np.pi * n * phases) for n in range(1, count + 1) for wave in (np.cos, np.sin)]
    return np.stack([np.ones_like(phases), *waves], -1)


def find_timing(gram: Floats, brightness: Floats, places: Floats) -> Timing:
    rhythm = Timing(_beat_length(gram, places))
    frames = np.flatnonzero(places < rhythm.beat_frames - 0.01)
    curve = _contraction_curve(gram, brightness)
    curve = frame_weights(places, rhythm, rhythm.phase(places[frames])) @ curve
    # Scanners start a gated clip at end-diastole, so the first frame wins a close call.
    return (
        rhythm
        if curve[0] - curve.min() < 0.12 * np.ptp(curve)
        else replace(rhythm, end_diastole=float(places[curve.argmin()]))
    )


def find_end_systole(gram: Floats, places: Floats, timing: Timing) -> float:
    """The phase at which the heart looks least as it does at end-diastole."""
    phases = np.arange(_PHASES) / _PHASES
    weights = frame_weights(places, timing, phases, smooth=True)
    change = weights - weights[0]
    distance = np.einsum("pi,ij,pj->p", change, _without_noise(gram), change)
    return float(phases[distance.argmax()])


def _contraction_curve(gram: Floats, brightness: Floats) -> Floats:
    """The first principal component, signed to peak at end-systole."""
    curve = np.linalg.eigh(gram)[1][:, -1] * np.sqrt(len(gram))
    # In systole muscle takes the place of dark blood; and systole is the briefer extreme.
    brightening = curve @ brightness / (np.linalg.norm(brightness) * np.sqrt(len(gram)) + 1e-30)
    return curve * np.copysign(1, brightening + np.mean(curve**3))


def _beat_length(gram: Floats, places: Floats) -> float:
    """The first lag at which the frames repeat, or the whole clip if they never do."""
    whole_clip = float(places[-1] + 1)
    energy = np.diag(gram)
    distance = energy[:, None] + energy - 2 * gram
    lags = np.round(places - places[:, None]).astype(int)
    counts = np.bincount(lags[lags > 0])
    known = np.flatnonzero(counts)
    if len(known) <= _SHORTEST_BEAT:
        return whole_clip
    by_lag = np.bincount(lags[lags > 0], distance[lags > 0])[known] / counts[known]
    for n in range(_SHORTEST_BEAT - 1, len(known) - 1):
        rise_before, rise_after = by_lag[:n].max() - by_lag[n], by_lag[n + 1 :].max() - by_lag[n]
        is_dip = by_lag[n] < by_lag[n - 1] and by_lag[n] <= by_lag[n + 1]
        if is_dip and rise_before > 0.4 * (by_lag.max() - by_lag[0]) and rise_after > 0.12 * rise_before:
            lengths = known[n] + np.linspace(-0.7, 0.7, 71)
            bases = np.linalg.qr(_harmonics(places / lengths[:, None], min(4, (known[n] - 2) // 2)))[0]
            return float(lengths[(bases * (gram @ bases)).sum((1, 2)).argmax()].round(2))
    return whole_clip


def rhythm_signature(gram: Floats, places: Floats, timing: Timing) -> Floats:
    """The Gram matrix of one beat from end-diastole on, at a size that is the same for every clip."""
    weights = frame_weights(places, timing, np.arange(_PHASES) / _PHASES, smooth=True)
    weights -= weights.mean(0)
    return weights @ _without_noise(gram) @ weights.T


def likely_offsets(fixed_signature: Floats, moving_signature: Floats) -> list[float]:
    """By how many beats the moving clip's end-diastole may have to move, the likeliest first."""
    fit = np.array([np.vdot(fixed_signature, np.roll(moving_signature, -n, (0, 1))) for n in range(_PHASES)])
    peaks = np.flatnonzero((fit >= np.roll(fit, 1)) & (fit >= np.roll(fit, -1)))
    return (peaks[np.argsort(-fit[peaks])] / _PHASES).tolist()


def _without_noise(gram: Floats) -> Floats:
    """Noise adds the same to every eigenvalue, and most of the small ones are little else."""
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.maximum(values - values[len(values) // 3], 0)) @ vectors.T

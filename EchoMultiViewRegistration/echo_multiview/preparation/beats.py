"""A first, regular guess at a clip's rhythm, from how alike its frames are.

A clip's Gram matrix, the inner products of its frames, barely depends on where the probe is. So all of this works
before the views are aligned, and is near enough to find the pose. The frames are then paired by their content.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.grid import Floats
from ..core.rhythm import END_SYSTOLE
from ..core.timing import ROUNDING, Timing, frame_weights, whole_beats
from ..numerics.array_algebra import eigh
from .strokes import find_rhythm, unit_range

HARMONICS = 2  # of the beat, in the motion features
_SHORTEST_BEAT = 4  # frames
_SIGNATURE_PHASES = 48
_WEAKEST_HARMONIC = 0.05  # of the strongest singular value, below which the frames do not determine one
_CLOSE_TO_END_DIASTOLE = 0.12  # of the whole contraction
# A lag is a beat if the frames' distance has first risen by this share of its range, and then rises again.
_LEAST_RISE_BEFORE, _LEAST_RISE_AFTER = 0.4, 0.12
_FRACTIONS_OF_A_FRAME = np.linspace(-0.7, 0.7, 71)  # tried around a whole lag
_HARMONICS_IN_A_PERIOD_FIT = 4
_MOST_UNEXPLAINED = 0.15  # of a curve's variance, by the harmonics of a regular beat
_FEWEST_UNEVEN_BEATS = 1.2
_USUAL_SYSTOLE = 0.38  # of a beat


def find_timing(gram: Floats, brightness: Floats, positions: Floats) -> Timing:
    timing = Timing(_beat_length(gram, positions))
    first_beat = positions[positions < timing.beat_frames - ROUNDING]
    curve = frame_weights(positions, timing, timing.phase(first_beat)) @ contraction_curve(gram, brightness)
    # Scanners start a gated clip at end-diastole, so the first frame wins a close call.
    if curve[0] - curve.min() < _CLOSE_TO_END_DIASTOLE * np.ptp(curve):
        return timing
    return replace(timing, end_diastole=float(first_beat[curve.argmin()]))


def harmonic_weights(positions: Floats, timing: Timing) -> Floats:
    """(1 + 2 HARMONICS, frames): the mean, then each harmonic's cosine and sine, that best fit the whole beats."""
    used = positions < whole_beats(positions, timing) * timing.beat_frames - ROUNDING
    count = min(HARMONICS, int(min(used.sum(), timing.beat_frames) - 1) // 2)
    weights = np.zeros((1 + 2 * HARMONICS, len(positions)))
    weights[: 1 + 2 * count, used] = np.linalg.pinv(_harmonics(timing.phase(positions[used]), count), _WEAKEST_HARMONIC)
    return weights


def rhythm_signature(gram: Floats, positions: Floats, timing: Timing) -> Floats:
    """The Gram matrix of one beat from end-diastole on, at a size that is the same for every clip."""
    weights = frame_weights(positions, timing, np.arange(_SIGNATURE_PHASES) / _SIGNATURE_PHASES, smooth=True)
    weights -= weights.mean(0)
    return weights @ _without_noise(gram) @ weights.T


def likely_offsets(fixed_signature: Floats, moving_signature: Floats) -> list[float]:
    """By how many beats the moving clip's end-diastole may have to move, the likeliest first."""
    rolled = (np.roll(moving_signature, -lag, (0, 1)) for lag in range(_SIGNATURE_PHASES))
    fit = np.array([np.vdot(fixed_signature, signature) for signature in rolled])
    peaks = np.flatnonzero((fit >= np.roll(fit, 1)) & (fit >= np.roll(fit, -1)))
    return (peaks[np.argsort(-fit[peaks])] / _SIGNATURE_PHASES).tolist()


def _harmonics(phases: Floats, count: int) -> Floats:
    """(..., 1 + 2 count): a constant, then the cosine and sine of each harmonic."""
    waves = [wave(2 * np.pi * n * phases) for n in range(1, count + 1) for wave in (np.cos, np.sin)]
    return np.stack([np.ones_like(phases), *waves], -1)


def contraction_curve(gram: Floats, brightness: Floats) -> Floats:
    """The frames' first principal component, signed to peak at end-systole."""
    curve = eigh(gram)[1][:, -1]
    return curve * np.copysign(1, systole_evidence(curve, brightness))


def systole_evidence(curve: Floats, brightness: Floats) -> float:
    """Positive if the curve peaks at end-systole: the briefer extreme, where muscle takes the place of dark blood."""
    standard = (curve - curve.mean()) / (curve.std() + 1e-30)
    brightening = standard @ brightness / (np.linalg.norm(brightness) * np.sqrt(len(curve)) + 1e-30)
    skewness = np.mean(standard**3)
    return float(brightening + skewness)


def even_beats(gram: Floats, brightness: Floats, positions: Floats, timing: Timing) -> tuple[Floats, Timing] | None:
    """If a clip has several beats that ``timing`` does not describe: frame positions at which they are all alike.

    The curve is that of the first principal component of the changes from frame to frame. Breathing can outweigh
    the beat in the frames themselves, but it is too slow to do so in their changes.
    """
    signal, changes = _without_noise(gram), np.diff(np.eye(len(gram)), axis=0)
    curve = signal @ changes.T @ np.linalg.eigh(changes @ signal @ changes.T)[1][:, -1]
    curve *= np.copysign(1, systole_evidence(curve, brightness))
    waves = _harmonics(timing.phase(positions), HARMONICS)
    unexplained = np.var(curve - waves @ np.linalg.lstsq(waves, curve, rcond=None)[0])
    if unexplained <= _MOST_UNEXPLAINED * np.var(curve):
        return None
    phases = find_rhythm(unit_range(curve), positions, np.zeros((len(curve), 3))).phases
    beats = np.unwrap(np.interp(phases, [0, END_SYSTOLE, 1], [0, _USUAL_SYSTOLE, 1]), period=1)
    if beats[-1] - beats[0] < _FEWEST_UNEVEN_BEATS:
        return None
    beat_frames = float(positions[-1] / (beats[-1] - beats[0]))
    return (beats - beats[0]) * beat_frames, Timing(beat_frames, float(-beats[0] % 1 * beat_frames))


def _beat_length(gram: Floats, positions: Floats) -> float:
    """The first lag at which the frames repeat, or the whole clip if they never do."""
    lags, distance = _distance_by_lag(gram, positions)
    for n in range(_SHORTEST_BEAT - 1, len(lags) - 1):
        rise_before = distance[:n].max() - distance[n]
        rise_after = distance[n + 1 :].max() - distance[n]
        is_dip = distance[n] < distance[n - 1] and distance[n] <= distance[n + 1]
        is_deep = rise_before > _LEAST_RISE_BEFORE * (distance.max() - distance[0])
        if is_dip and is_deep and rise_after > _LEAST_RISE_AFTER * rise_before:
            return _best_period(gram, positions, lags[n])
    return Timing.one_beat(positions).beat_frames


def _distance_by_lag(gram: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """The lags that occur, and the mean squared distance between frames that far apart."""
    energy = np.diag(gram)
    distance = energy[:, None] + energy - 2 * gram
    lags = np.round(positions - positions[:, None]).astype(int)
    counts = np.bincount(lags[lags > 0])
    known = np.flatnonzero(counts)
    return known.astype(np.float64), np.bincount(lags[lags > 0], distance[lags > 0])[known] / counts[known]


def _best_period(gram: Floats, positions: Floats, lag: float) -> float:
    """Near ``lag``, the period whose harmonics Q explain most of the frames' variance: trace(Q' gram Q)."""
    periods = lag + _FRACTIONS_OF_A_FRAME
    count = min(_HARMONICS_IN_A_PERIOD_FIT, int(lag - 2) // 2)
    bases = np.linalg.qr(_harmonics(positions / periods[:, None], count))[0]  # (periods, frames, waves)
    explained = (bases * (gram @ bases)).sum((1, 2))
    return float(periods[explained.argmax()].round(2))


def _without_noise(gram: Floats) -> Floats:
    """Noise adds the same to every eigenvalue, and the smallest third are little else."""
    values, vectors = eigh(gram)
    return (vectors * np.maximum(values - values[len(values) // 3], 0)) @ vectors.T

"""From a clip's contraction curve to its beats and phases. A *stroke* is one emptying, or one filling."""

from __future__ import annotations

import itertools

import numpy as np

from ..core.grid import Floats
from ..core.rhythm import END_SYSTOLE, Beat, Rhythm

_WEAKEST_STROKE = 0.17  # of a usual contraction; less is noise, or the pause before the atria contract
_CLOSE_CALL = 0.08  # scanners start a gated clip at end-diastole, so the first frame wins by this much
_FULL = 0.2  # a clip that starts by emptying from at most this contraction starts at end-diastole


def find_rhythm(contraction: Floats, positions: Floats, drift: Floats) -> Rhythm:
    """The phase runs evenly in time through each stroke, so every systole and diastole is stretched on its own."""
    frames = np.flatnonzero(~np.isnan(contraction))
    curve = contraction[frames]
    turns = turning_points(curve)
    phases = np.full(len(contraction), np.nan)
    if len(turns) < 2:
        phases[frames] = _phase_at(float(curve.mean()), is_emptying=True)
        return Rhythm(phases, contraction, drift, ())
    first_empties = bool(curve[turns[1]] > curve[turns[0]])
    knots, knot_phases = _knots(curve, turns, first_empties)
    phases[frames] = np.interp(positions[frames], positions[frames[knots]], knot_phases) % 1

    # A turning point at either end of the clip may only be where the recording stopped.
    named: list[int | None] = [int(frames[turn]) if 0 < turn < len(curve) - 1 else None for turn in turns]
    if first_empties and curve[turns[0]] <= _FULL:
        named[0] = int(frames[turns[0]])
    if not first_empties:
        named.insert(0, None)
    beats = tuple(Beat(*ends) for ends in zip(named[::2], named[1::2], strict=False))
    return Rhythm(phases, contraction, drift, beats)


def unit_range(curve: Floats) -> Floats:
    return (curve - curve.min()) / (np.ptp(curve) or 1)


def turning_points(curve: Floats) -> list[int]:
    """Alternately the least and the most contraction, each a whole stroke from the next."""
    turns: list[int] = []
    lowest = highest = 0  # since the last turn
    direction = 0
    for frame, value in enumerate(curve):
        lowest = frame if value < curve[lowest] else lowest
        highest = frame if value > curve[highest] else highest
        if direction <= 0 and value - curve[lowest] > _WEAKEST_STROKE:
            turns.append(lowest if turns or curve[0] - curve[lowest] > _CLOSE_CALL else 0)
            direction, highest = 1, frame
        elif direction >= 0 and curve[highest] - value > _WEAKEST_STROKE:
            turns.append(highest)
            direction, lowest = -1, frame
    return [*turns, highest if direction > 0 else lowest] if turns else []


def _knots(curve: Floats, turns: list[int], first_empties: bool) -> tuple[list[int], Floats]:
    """The frames whose phase is known, and those phases, counted on through the beats."""
    last = len(curve) - 1
    first_phase = 0.0 if first_empties else END_SYSTOLE
    phases = dict(zip(turns, itertools.count(first_phase, END_SYSTOLE)))
    # Each end of the clip lies somewhere in a stroke, and only its contraction says where.
    if not (turns[0] == 0 and first_empties and curve[0] <= _FULL):
        phases[0] = _phase_in_stroke(curve[0], first_phase if turns[0] == 0 else first_phase - END_SYSTOLE)
    phases[last] = _phase_in_stroke(curve[last], phases[turns[-1]] - (END_SYSTOLE if turns[-1] == last else 0))
    knots = sorted(phases)
    return knots, np.array([phases[knot] for knot in knots])


def _phase_in_stroke(contraction: float, stroke_start: float) -> float:
    beat, start = divmod(stroke_start, 1)
    return beat + _phase_at(contraction, is_emptying=start == 0)


def _phase_at(contraction: float, is_emptying: bool) -> float:
    """A heart empties at an even pace, and does most of its filling early."""
    contraction = float(np.clip(contraction, 0, 1))
    return END_SYSTOLE * contraction if is_emptying else END_SYSTOLE + (1 - END_SYSTOLE) * (1 - contraction) ** 2

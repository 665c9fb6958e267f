"""A result in words, for the terminal, the pictures and the pages."""

from __future__ import annotations

import numpy as np

from ..core.grid import transform_points
from ..core.kinds import DESCRIPTIONS, ECHO
from ..core.poses import degrees_between
from ..core.result import Result
from ..core.rhythm import Rhythm
from ..core.volumes import Volumes

AT_THE_EDGE = "The ventricle touches the edge of what the traced views saw, so it may be larger."


def status(result: Result) -> str:
    return "reliable" if result.reliable else "doubtful"


def verdict(result: Result) -> str:
    word = "reliable" if result.reliable else "DOUBTFUL"
    if result.uncertainty_mm is None:
        return f"{word}. {result.reason}"
    return f"{word}. {result.reason} Uncertainty {uncertainty(result)}."


def uncertainty(result: Result) -> str:
    """A doubtful pose may be anywhere, so its figure must not read as a bound."""
    return f"{result.uncertainty_mm:.1f} mm" + ("" if result.reliable else " or more")


def beats(rhythm: Rhythm) -> str:
    """Such as ``2 beats; end-diastole in frames 0, 12; end-systole in frame 5``."""
    count = counted(len(rhythm.beats), "beat")
    are_parts = rhythm.beats and all(None in (beat.end_diastole, beat.end_systole) for beat in rhythm.beats)
    parts = [f"only part of {count}" if are_parts else count]
    moments = {
        "end-diastole": [beat.end_diastole for beat in rhythm.beats],
        "end-systole": [beat.end_systole for beat in rhythm.beats],
    }
    for moment, frames in moments.items():
        if seen := [str(frame) for frame in frames if frame is not None]:
            parts.append(f"{moment} in {'frame' if len(seen) == 1 else 'frames'} {', '.join(seen)}")
    return "; ".join(parts)


def circumstances(result: Result) -> list[str]:
    """Sentences on the kinds of the two clips, unless both are plain echo, and on any landmarks."""
    sentences = []
    if {result.fixed_kind, result.moving_kind} != {ECHO}:
        sentences.append(f"It is {DESCRIPTIONS[result.moving_kind]}, aligned to {DESCRIPTIONS[result.fixed_kind]}.")
    if fit := result.landmarks:
        sentences.append(
            f"Its {fit.count} landmarks fit to {fit.residual_mm:.1f} mm alone, "
            f"and to {fit.final_residual_mm:.1f} mm under this pose."
        )
    return sentences


def what_to_look_for(result: Result) -> str:
    if (result.fixed_kind == ECHO) == (result.moving_kind == ECHO):
        return "Where the two agree, their walls move as one."
    return "Where the two agree, the bright blood of one fills the dark cavity of the other."


def correction(result: Result) -> tuple[float, float]:
    """From before to after: the degrees by which the view was turned, and the millimetres that its heart moved."""
    heart = np.array(result.heart_centre or (0.0, 0.0, 0.0))
    was_at = transform_points(result.before @ np.linalg.inv(result.moving_to_fixed), heart)
    return float(degrees_between(result.before, result.moving_to_fixed)), float(np.linalg.norm(heart - was_at))


def ejection_fraction(volumes: Volumes) -> str:
    if volumes.ejection_fraction is None:
        return "No ejection fraction: that needs tracings of both end-diastole and end-systole."
    caveat = ", of a ventricle that may be cut off" if volumes.is_ejection_cut else ""
    return f"Ejection fraction {volumes.ejection_fraction:.0%}{caveat}."


def planes(are_cardiac: bool) -> str:
    if are_cardiac:
        return "The planes follow the traced ventricle: along its axis with the apex up, and across it from the apex."
    return "The planes follow the fixed view's own axes. Give a mask of the ventricle for long- and short-axis planes."


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count or 'no'} {noun}s"

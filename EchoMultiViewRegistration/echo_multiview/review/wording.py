"""A result in words, for the terminal and the pictures."""

from __future__ import annotations

from ..core.result import Result
from ..core.rhythm import Rhythm


def verdict(result: Result) -> str:
    word = "reliable" if result.reliable else "DOUBTFUL"
    if result.uncertainty_mm is None:
        return f"{word}. {result.reason}"
    return f"{word}. {result.reason} Uncertainty {result.uncertainty_mm:.1f} mm."


def beats(rhythm: Rhythm) -> str:
    """Such as ``2 beats; end-diastole in frames 0, 12; end-systole in frame 5``."""
    parts = [_counted(len(rhythm.beats), "beat")]
    moments = {
        "end-diastole": [beat.end_diastole for beat in rhythm.beats],
        "end-systole": [beat.end_systole for beat in rhythm.beats],
    }
    for moment, frames in moments.items():
        if seen := [str(frame) for frame in frames if frame is not None]:
            parts.append(f"{moment} in {'frame' if len(seen) == 1 else 'frames'} {', '.join(seen)}")
    return "; ".join(parts)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count or 'no'} {noun}s"

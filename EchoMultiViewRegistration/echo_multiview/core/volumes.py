"""The ventricle's volumes in the phases that were traced, and its ejection fraction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .mapping import ViewMapping
from .rhythm import END_SYSTOLE
from .timing import beats_between

END_DIASTOLE_NAME, END_SYSTOLE_NAME = "end-diastole", "end-systole"
# A tracing counts for one end of the stroke if it is near to it both in contraction and in phase, or next to it.
_NEAR_IN_CONTRACTION = 0.12
_NEAR_IN_PHASE = 0.2
_NEXT_IN_PHASE = 0.09


@dataclass(frozen=True)
class TracedPhase:
    frame: int  # of the fused clip
    volume_ml: float
    touches_edge: bool  # of what the traced views saw, so the true volume may be larger
    views: Sequence[str]  # whose tracings it holds
    name: str = ""  # for the two from which the ejection fraction comes, or would


@dataclass(frozen=True, eq=False)
class Volumes:
    phases: Sequence[TracedPhase]
    ejection_fraction: float | None  # 0 to 1; only if both end-diastole and end-systole were traced
    notes: Sequence[str]

    @property
    def is_ejection_cut(self) -> bool:
        """Whether either of its two volumes touches the edge."""
        return any(phase.touches_edge for phase in self.phases if phase.name)


def name_phases(phases: Sequence[TracedPhase], own: ViewMapping) -> tuple[tuple[TracedPhase, ...], float | None]:
    """The phases with end-diastole and end-systole named, and the ejection fraction between those.

    ``own`` leads from the fused frames to the fixed view's. The two are taken from one beat if any has both.
    """
    rhythm = own.moving_rhythm
    if rhythm is None or np.isnan(rhythm.phases).all():
        return tuple(phases), None
    usable = np.flatnonzero(np.isfinite(rhythm.phases))
    beats = np.full(len(rhythm.phases), np.nan)
    beats[usable] = np.unwrap(rhythm.phases[usable], period=1)
    frames = [own.partner(phase.frame) for phase in phases]
    traced = [(phase, frame) for phase, frame in zip(phases, frames, strict=True) if frame is not None]

    def near(turns: list[int | None], turn_phase: float) -> list[tuple[TracedPhase, float]]:
        """The traced phases at such a turning point, each with its time in beats."""
        levels = rhythm.contraction[[turn for turn in turns if turn is not None]]
        gaps = beats_between(rhythm.phases, turn_phase)
        is_level = (abs(levels[:, None] - rhythm.contraction) <= _NEAR_IN_CONTRACTION).any(0)
        counts = (is_level & (gaps <= _NEAR_IN_PHASE)) | (gaps <= _NEXT_IN_PHASE)
        return [(phase, float(beats[frame])) for phase, frame in traced if counts[frame] and len(levels)]

    full = near([beat.end_diastole for beat in rhythm.beats], 0.0)
    empty = near([beat.end_systole for beat in rhythm.beats], END_SYSTOLE)
    # Where a view is missing, a ventricle that reaches the edge may be small only because less of it was seen.
    most_views = max((len(phase.views) for phase, _ in empty), default=0)
    empty = [(phase, time) for phase, time in empty if len(phase.views) == most_views or not phase.touches_edge]
    diastole = max(full, key=lambda each: each[0].volume_ml, default=None)
    following = [each for each in empty if diastole and 0 < each[1] - diastole[1] < 1]
    systole = min(following or empty, key=lambda each: each[0].volume_ml, default=None)
    if diastole and systole and systole[0].volume_ml >= diastole[0].volume_ml:
        # The tracings know better than the images which end is which, unless they are of different views.
        diastole, systole = (systole, diastole) if systole[0].views == diastole[0].views else (None, None)

    names = {each[0].frame: name for each, name in ((diastole, END_DIASTOLE_NAME), (systole, END_SYSTOLE_NAME)) if each}
    named = tuple(replace(phase, name=names.get(phase.frame, "")) for phase in phases)
    if diastole is None or systole is None:
        return named, None
    return named, 1 - systole[0].volume_ml / diastole[0].volume_ml

"""Finding the fixed frames for a view that is drawn on in only some of its frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.grid import Floats
from ..core.mapping import ViewMapping
from ..core.timing import beats_between

# Two frames of a view show one state while they differ by less than this.
_SAME_CONTRACTION = 0.15
_SAME_PHASE = 0.2
_SAME_PHASE_BY_THE_CLOCK = 0.1  # where the contraction is not known
_MOSTLY = 0.5  # of the way between two frames


def mismatches(mapping: ViewMapping, drawn: Sequence[int]) -> Floats:
    """(fixed frames, drawn frames): 0 for a pair; else up to 1 while the drawing shows the state of a partner."""
    count = mapping.frame_pairing.shape[1]
    rhythm = mapping.moving_rhythm
    phases = np.arange(count) / count if rhythm is None else rhythm.phases
    phase_gaps = beats_between(phases[:, None], phases[list(drawn)])  # (moving frames, drawn frames)
    if rhythm is None or not np.nan_to_num(rhythm.contraction).any():
        differences = phase_gaps / _SAME_PHASE_BY_THE_CLOCK
    else:
        contraction_gaps = rhythm.contraction[:, None] - rhythm.contraction[list(drawn)]
        differences = np.hypot(phase_gaps / _SAME_PHASE, contraction_gaps / _SAME_CONTRACTION)
    differences = np.nan_to_num(differences, nan=np.inf).clip(min=np.finfo(float).eps)
    differences[list(drawn), range(len(drawn))] = 0

    found = np.full((len(mapping.frame_pairing), len(drawn)), np.inf)
    for fixed_frame, row in enumerate(found):
        for moment in mapping.moments(fixed_frame):
            partner = (moment.frame + (moment.fraction > _MOSTLY)) % count
            np.minimum(row, differences[partner], out=row)
    return np.where(found <= 1, found, np.inf)


def landings(mismatch: Floats) -> dict[int, int]:
    """By fixed frame, the column of the drawing that it takes.

    That is a partner of its own. A drawing that is no frame's partner goes to the free frame that is most like it.
    """
    taken = {frame: int(row.argmin()) for frame, row in enumerate(mismatch) if row.min() == 0}
    for drawing in np.argsort(mismatch.min(0)).tolist():
        frame = int(mismatch[:, drawing].argmin())
        if np.isfinite(mismatch[frame, drawing]) and frame not in taken:
            taken[frame] = drawing
    return dict(sorted(taken.items()))


def homeless_note(name: str, mapping: ViewMapping, drawn: Sequence[int]) -> list[str]:
    """A sentence, if some of those frames show a state that no fixed frame does."""
    is_homeless = np.isinf(mismatches(mapping, drawn).min(0))
    listed = ", ".join(str(frame) for frame in np.compress(is_homeless, drawn))
    return (
        [f"These frames of '{name}' show a state that has no partner, and were not used: {listed}."] if listed else []
    )


def paired_with(mapping: ViewMapping, drawn: Sequence[int], drawings: dict[int, int]) -> ViewMapping:
    """The mapping in which only those fixed frames have partners, each among them the drawing in that column."""
    mismatch = mismatches(mapping, drawn)
    pairing = np.zeros_like(mapping.frame_pairing)
    for frame, drawing in drawings.items():
        if mismatch[frame, drawing] == 0:
            pairing[frame] = mapping.frame_pairing[frame]
        else:
            pairing[frame, drawn[drawing]] = 1
    return replace(mapping, frame_pairing=pairing)


def for_drawings(mapping: ViewMapping, drawn: Sequence[int]) -> ViewMapping:
    """The mapping that takes the drawings on those moving frames to the fixed frames in which they belong."""
    return paired_with(mapping, drawn, landings(mismatches(mapping, drawn)))

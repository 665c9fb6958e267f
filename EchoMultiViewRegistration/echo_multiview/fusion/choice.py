"""What a caller asks of fusion: the options, and which views take part."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.assignment import Placed, assign_results
from ..core.clip import Clip
from ..core.errors import InputError
from ..core.grid import MovingToFixed
from ..core.kinds import DESCRIPTIONS
from ..core.limits import MOST_FRAMES
from ..core.mapping import ViewMapping
from ..core.result import Result
from ..core.rhythm import Rhythm, blend_between_frames
from ..core.settings import FUSION_MODES
from ..core.timing import Timing

_VOXEL_SIZES = (0.05, 10.0)  # mm
_BARELY_BEYOND = 0.06  # in contraction, past the fullest or the emptiest state that a view recorded


def check_fusion_options(mode: str, bend: bool, beat_frames: int | None, voxel_size: float | None) -> None:
    if mode not in FUSION_MODES:
        raise InputError(f"The fusion mode must be one of {', '.join(FUSION_MODES)}, not {mode!r}.")
    if bend not in (True, False):
        raise InputError(f"bend must be True or False, not {bend!r}.")
    if beat_frames is not None and not (isinstance(beat_frames, numbers.Integral) and 2 <= beat_frames <= MOST_FRAMES):
        raise InputError(f"The frames to a beat must be a whole number from 2 to {MOST_FRAMES}, not {beat_frames!r}.")
    smallest, largest = _VOXEL_SIZES
    if voxel_size is not None and not (isinstance(voxel_size, numbers.Real) and smallest <= voxel_size <= largest):
        raise InputError(f"The fused voxel size must be from {smallest} to {largest:g} mm, not {voxel_size!r}.")


@dataclass(frozen=True)
class Choice:
    clips: list[Clip]  # the fixed one first
    mappings: list[ViewMapping]  # the fixed view's own first
    fixed_rhythm: Rhythm
    left_out: tuple[str, ...]
    notes: tuple[str, ...]


def choose_views(views: Sequence[Clip], results: Sequence[Placed], include_doubtful: bool) -> Choice:
    assigned = assign_results(views, results)
    fixed = views[0]
    clips, mappings, left_out, notes = [fixed], [], [], []
    offered, trusted = [], []
    timing = Timing.one_beat(fixed.frame_positions)
    for clip, placed in zip(views[1:], assigned, strict=True):
        mapping = placed.mapping(fixed.frame_positions, clip.frame_positions) if isinstance(placed, Result) else placed
        offered.append(mapping)
        if isinstance(placed, Result):
            timing = placed.fixed_timing
            if placed.reliable and placed.moving_kind == placed.fixed_kind:
                trusted.append(mapping)
            if placed.moving_kind != placed.fixed_kind:
                left_out.append(clip.name)
                notes.append(_other_kind_note(placed))
                continue
            if not (placed.reliable or include_doubtful):
                left_out.append(clip.name)
                continue
        mapping = _at_recorded_moments(mapping)
        if not mapping.frame_pairing.any():
            left_out.append(clip.name)
            notes.append(f"'{clip.name}' is left out: none of its frames shows a state that '{fixed.name}' does.")
            continue
        clips.append(clip)
        mappings.append(mapping)
    witness = _best_witness(trusted or mappings or offered)
    rhythm = witness.fixed_rhythm if witness and witness.fixed_rhythm else _regular_rhythm(fixed, timing)
    drift = witness.fixed_drift if witness and mappings else np.zeros((len(fixed.frames), 3))
    own = ViewMapping(
        MovingToFixed(np.eye(4)), np.eye(len(fixed.frames)), drift, drift, fixed_rhythm=rhythm, moving_rhythm=rhythm
    )
    return Choice(clips, [own, *mappings], rhythm, tuple(left_out), tuple(notes))


def _best_witness(mappings: list[ViewMapping]) -> ViewMapping | None:
    """Each pair finds the fixed view's rhythm anew. A view that shares few of its frames says little about it."""

    def knowledge(mapping: ViewMapping) -> tuple[bool, int]:
        return mapping.fixed_rhythm is not None, int(mapping.frame_pairing.any(1).sum())

    return max(mappings, key=knowledge, default=None)


def _other_kind_note(result: Result) -> str:
    return (
        f"'{result.name}' is left out: it is {DESCRIPTIONS[result.moving_kind]}, "
        f"and '{result.fixed_view.name}' is {DESCRIPTIONS[result.fixed_kind]}."
    )


def _at_recorded_moments(mapping: ViewMapping) -> ViewMapping:
    """Registration pairs the nearest frames. Fusion wants the very moment, and none if the view stops short of it."""
    pairing = mapping.frame_pairing
    if mapping.fixed_rhythm and mapping.moving_rhythm:
        pairing = blend_between_frames(pairing, mapping.fixed_rhythm, mapping.moving_rhythm)
        wanted, recorded = mapping.fixed_rhythm.contraction, mapping.moving_rhythm.contraction
        beyond = abs(wanted - wanted.clip(np.nanmin(recorded), np.nanmax(recorded)))
        pairing[beyond > _BARELY_BEYOND] = 0
    return replace(mapping, frame_pairing=pairing, bend=None, motion={})


def _regular_rhythm(clip: Clip, timing: Timing) -> Rhythm:
    """For a clip of which only the timing is known: its beats are taken to be alike."""
    count = len(clip.frames)
    return Rhythm(timing.phase(clip.frame_positions), np.zeros(count), np.zeros((count, 3)), beats=())

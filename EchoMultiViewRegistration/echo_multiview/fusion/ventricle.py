"""One ventricle from the tracings of all the fused views, and its volumes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip, Mask, as_clips
from ..core.errors import InputError
from ..core.grid import Grid, transform_points
from ..core.mapping import ViewMapping
from ..core.progress import Progress, ProgressCallback
from ..core.volumes import TracedPhase, Volumes, name_phases
from ..numerics.filters import blur, blur_inside
from ..numerics.resampling import Box, bounding_box, box_grid
from ..numerics.tensors import to_array, to_tensor
from ..numerics.workers import side_by_side, worker_threads
from ..preparation.carrying import carry_mask
from ..preparation.sector import Voxels, grown
from ..preparation.source import Source
from .drawn_frames import homeless_note, landings, mismatches, paired_with

_MARGIN = 12.0  # mm around the tracings; it covers the drift and the bend
_VOTING_SIGMA = 3.0  # mm
_FAR_FROM_A_TRACING = 0.02  # of its blurred value: 6 mm outside it
_MOST_MISSED = 0.05  # of the ventricle; a tracing that misses more of what its view sees is a partial one
_LEAST_WEIGHT = 0.05  # at a sector's edge, and of a tracing beyond it
_EDGE_CONTACT = 0.004  # of the ventricle's volume, within a voxel of what no view saw

_SectorOf = Callable[[Clip], Voxels]


class FusedViews(Protocol):
    """A ``Fused`` clip, or the ``Fusion`` that is making one."""

    @property
    def grid(self) -> Grid: ...
    @property
    def view_names(self) -> tuple[str, ...]: ...
    @property
    def left_out(self) -> tuple[str, ...]: ...
    @property
    def mappings(self) -> tuple[ViewMapping, ...]: ...


@dataclass(frozen=True, eq=False)
class Ventricle(Volumes):
    """``mask`` is on the fused clip's grid and frames, with a drawing for each phase."""

    mask: Mask


@dataclass(frozen=True)
class _Tracings:
    """One view's mask and sector, and how they reach the fused clip."""

    name: str
    mask: Mask
    sector: Mask
    mapping: ViewMapping

    def on(self, grid: Grid, frame: int, drawing: int) -> tuple[Voxels, Voxels]:
        """Where that drawing lies in that fused frame, and what the view sees there."""
        number = self.mask.frame_numbers[drawing]
        mapping = paired_with(self.mapping, [number], {frame: 0}).of_frames([frame])
        drawn = Mask(self.mask.voxels[drawing : drawing + 1], self.mask.grid, self.mask.name, (number,))
        sector = replace(self.sector, frame_numbers=(number,))
        return carry_mask(drawn, mapping, grid).voxels[0], carry_mask(sector, mapping, grid).voxels[0]


def merge_ventricle(
    views: Sequence[Clip], masks: Sequence[Mask | None], fused: FusedViews, progress: ProgressCallback | None = None
) -> Ventricle | None:
    """``views`` are as given to ``fuse``, with a mask or ``None`` for each. ``None`` if no fused view has one.

    Where one view sees, its tracing counts. Where several do, the wall lies between theirs.
    """
    return merge_tracings(views, masks, fused, lambda view: Source.of(view).sector, Progress(progress))


def merge_tracings(
    views: Sequence[Clip], masks: Sequence[Mask | None], fused: FusedViews, sector_of: _SectorOf, progress: Progress
) -> Ventricle | None:
    """``merge_ventricle``, for a caller that knows the views' sectors."""
    tracings = _tracings(views, masks, fused, sector_of)
    if not tracings or fused.grid.is_planar:
        return None
    chosen = _choose_drawings(tracings)
    if not chosen:
        raise InputError("No mask is drawn in a state of the heart that the fused clip shows.")
    box = _box_around(tracings, fused.grid)
    grid = box_grid(fused.grid, box)
    voxels = np.zeros((len(chosen), *fused.grid.shape), bool)
    frames = [*chosen]

    def merge(number: int) -> tuple[TracedPhase, set[str]]:
        """Fills that item of ``voxels``. Returns its phase, and the views whose tracings are partial in it."""
        frame = frames[number]
        names = tuple(tracings[view].name for view in chosen[frame])
        carried = [tracings[view].on(grid, frame, drawing) for view, drawing in chosen[frame].items()]
        drawn, seen = (np.stack(each) for each in zip(*carried, strict=True))
        merged, is_partial = _vote(drawn, seen, grid)
        voxels[number][box] = merged
        millilitres = float(np.count_nonzero(merged) * grid.voxel_volume / 1000)
        phase = TracedPhase(frame, millilitres, _touches_edge(merged, seen.max(0), grid), names)
        return phase, {name for name, flag in zip(names, is_partial, strict=True) if flag}

    with worker_threads():
        outcomes = side_by_side(merge, range(len(frames)), progress.part(0, 1, "Merging the ventricle"))
    phases = [phase for phase, _ in outcomes]
    partial = {name for _, names in outcomes for name in names}
    notes = [note for each in tracings for note in homeless_note(each.mask.name, each.mapping, each.mask.frame_numbers)]
    notes += [
        f"The tracing of '{name}' leaves out a part that others have, which was kept." for name in sorted(partial)
    ]
    rhythm = fused.mappings[0].moving_rhythm
    if len(phases) > 1 and not (rhythm and rhythm.beats):
        notes.append(f"The results do not hold the beats of '{fused.view_names[0]}', so no phase is named.")
    mask = Mask(voxels, fused.grid, "ventricle", tuple(chosen))
    return Ventricle(*name_phases(phases, fused.mappings[0]), tuple(notes), mask)


def _tracings(
    views: Sequence[Clip], masks: Sequence[Mask | None], fused: FusedViews, sector_of: _SectorOf
) -> list[_Tracings]:
    views = as_clips(views)
    if not getattr(fused, "mappings", ()):
        raise InputError("The ventricle needs the clip that fuse returned, or one read with its .mappings.npz file.")
    if not isinstance(masks, list | tuple) or not all(isinstance(mask, Mask | None) for mask in masks):
        raise InputError("The masks must be a list with a Mask, as read_mask returns, or None for each view.")
    if len(masks) != len(views):
        raise InputError(f"{len(views)} views take {len(views)} masks, or None in their place, not {len(masks)}.")
    fixed, *moving = zip(views, masks, strict=True)
    used = [fixed, *((view, mask) for view, mask in moving if view.name not in fused.left_out)]
    if tuple(view.name for view, _ in used) != fused.view_names:
        raise InputError(
            f"The fused clip was made of {', '.join(fused.view_names)}; give those views in that order, "
            "each with a name of its own."
        )
    tracings = []
    for (view, mask), mapping in zip(used, fused.mappings, strict=True):
        if len(view.frames) != len(mapping.moving_drift):
            raise InputError(f"'{view.name}' has other frames than the view that was fused in its place.")
        if mask is not None:
            mask = mask.for_clip(view).drawings()
            if max(mask.frame_numbers) >= len(view.frames):
                raise InputError(f"The mask '{mask.name}' is drawn on a frame that '{view.name}' does not have.")
            sector = Mask(sector_of(view)[None], view.grid, view.name)
            tracings.append(_Tracings(view.name, mask, sector, mapping))
    return tracings


def _box_around(tracings: list[_Tracings], grid: Grid) -> Box:
    corners = []
    for each in tracings:
        drawn = bounding_box(each.mask.voxels.max(0))
        assert drawn is not None
        to_indices = np.linalg.inv(grid.index_to_world) @ each.mapping.moving_to_fixed
        corners.append(transform_points(to_indices, box_grid(each.mask.grid, drawn).corners))
    margin = _MARGIN / grid.spacing
    low = np.clip(np.min(corners, (0, 1)) - margin, 0, grid.size - 1).astype(int)
    high = np.clip(np.max(corners, (0, 1)) + margin + 1, low + 1, grid.size).astype(int)
    return tuple(map(slice, low[::-1].tolist(), high[::-1].tolist()))


def _choose_drawings(tracings: list[_Tracings]) -> dict[int, dict[int, int]]:
    """By fused frame, the drawing that each view gives to it.

    Views traced at end-systole may disagree by a frame on when that is. So a frame on which one view's drawing lands
    also takes the others' drawings of that state, and frames that then have the same drawings count once.
    """
    mismatch = [mismatches(each.mapping, each.mask.frame_numbers) for each in tracings]
    landed = [landings(each) for each in mismatch]
    chosen: dict[int, dict[int, int]] = {}
    for own in landed:
        for frame in own:
            drawings = {view: int(each[frame].argmin()) for view, each in enumerate(mismatch) if each[frame].min() <= 1}
            is_new = not any(drawings.items() <= others.items() for others in chosen.values())
            if is_new or len(own) == len(mismatch[0]):  # a view traced throughout gives every frame
                chosen[frame] = drawings
    return dict(sorted(chosen.items()))


def _vote(drawn: Voxels, seen: Voxels, grid: Grid) -> tuple[Voxels, NDArray[np.bool_]]:
    """For ``[view, k, j, i]``: the merged ventricle, and which of the tracings are partial.

    A view's vote is +1 or -1, plus its blurred tracing from -1 to 1, which puts the wall halfway between two that
    differ. Its weight fades towards the edge of its sector, so that no step is left there.
    """
    if len(drawn) == 1:
        return drawn[0], np.zeros(1, bool)
    sigma = _VOTING_SIGMA / grid.spacing
    inside = to_tensor(drawn.view(np.uint8))
    has_say = to_tensor((seen | drawn).view(np.uint8))
    soft = blur_inside(inside, has_say, sigma)
    weights = (2 * blur(to_tensor(seen.view(np.uint8)), sigma) - 1).clamp_(min=_LEAST_WEIGHT) * has_say
    union = inside.amax(0)
    missed = ((soft < _FAR_FROM_A_TRACING) * has_say * union).sum((1, 2, 3))
    is_partial = missed > _MOST_MISSED * union.sum()
    weights[is_partial] *= inside[is_partial]
    return to_array((weights * (inside + soft - 1)).sum(0) > 0), to_array(is_partial)


def _touches_edge(merged: Voxels, seen: Voxels, grid: Grid) -> bool:
    near_unseen = grown(np.pad(~seen, 1, constant_values=True))[1:-1, 1:-1, 1:-1]
    # On thick slices, a voxel's depth would swell the contact.
    contact = np.count_nonzero(merged & near_unseen) / grid.voxel_volume ** (1 / 3)
    return bool(contact > _EDGE_CONTACT * np.count_nonzero(merged))

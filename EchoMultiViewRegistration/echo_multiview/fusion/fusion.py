"""Fusing aligned views: by default on the fixed view's grid (extended), in its frames and in its space."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.assignment import Placed, assign_results
from ..core.clip import Clip
from ..core.errors import InputError
from ..core.grid import Matrix, MovingToFixed
from ..core.limits import MOST_FRAMES
from ..core.mapping import ViewMapping
from ..core.progress import Progress, ProgressCallback
from ..core.result import Result
from ..core.settings import FUSION_MODES, Settings
from ..core.timing import Timing
from ..numerics.devices import run_on_device
from ..numerics.filters import blur_inside
from ..numerics.resampling import Box, box_grid, in_box, stretched, tiles, to_type
from ..numerics.splines import displacements_of
from ..numerics.tensors import to_tensor
from ..preparation.carrying import Carrier, Patch, frame_groups, table_bytes
from ..preparation.source import Source
from ..preparation.statistics import common_scale
from .beat import BeatClock, one_beat, presence, regular_rhythm
from .bending import evenly, fit_bend, fit_motion
from .blending import Layer, coverage, maximum, weighted_mean
from .grey_scale import match_tones
from .lattice import extended_grid, fitting_grid, with_voxels
from .sketches import Sketch, sketch
from .weights import view_weights

# Lengths are millimetres in an adult heart.
_THINNED_VOXEL = 2.0
_LATTICE_VOXEL = 3.0
_APPROXIMATION_SIGMA = 2.0  # of the wavelet's low band
_SKETCHED_FRAMES = 8
_VOXEL_SIZES = (0.05, 10.0)


@dataclass(frozen=True, eq=False, repr=False)
class Fused(Clip):
    """The fused clip, and what went into it. ``mappings`` and ``bends_mm`` are in the order of ``view_names``."""

    view_names: tuple[str, ...] = ()  # the fixed view's first
    left_out: tuple[str, ...] = ()  # doubtful views, and any that a note explains
    field_of_view_gain: float = 1.0  # the volume that it shows, over the fixed view's
    mappings: tuple[ViewMapping, ...] = ()  # from this clip's space and frames into each view, with its bend
    bends_mm: tuple[float, ...] = ()  # root mean square, where the view meets the fixed one

    def moved(self, matrix: Matrix) -> Fused:
        mappings = tuple(mapping.with_fixed_moved(matrix) for mapping in self.mappings)
        return replace(self, grid=self.grid.moved(matrix), mappings=mappings)


def fuse(
    views: Sequence[Clip],
    results: Sequence[Placed],
    *,
    mode: str = "weighted",
    include_doubtful: bool = False,
    bend: bool = True,
    beat_frames: int | None = None,
    voxel_size: float | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
) -> Fused:
    """One clip over the union of the sectors.

    Args:
        views: The fixed view, then the others, as given to ``register_views``.
        results: What that returned. A moving-to-fixed matrix may stand in for a result if both clips are gated.
        mode: ``weighted`` by local quality, ``mean``, ``maximum`` or ``wavelet``.
        include_doubtful: Also use views whose result is not reliable.
        bend: Bend each view smoothly onto the fixed one, whose shapes never change.
        beat_frames: Make one beat of that many frames, from end-diastole on, in place of the fixed view's frames.
        voxel_size: Make cubes of that many millimetres, in place of the fixed view's voxels.
    """

    def job(chosen: torch.device) -> tuple[Fusion, NDArray[Any]]:
        options: dict[str, Any] = {"bend": bend, "beat_frames": beat_frames, "voxel_size": voxel_size}
        fusion = Fusion(views, results, mode, include_doubtful, chosen, Progress(progress), **options)
        return fusion, fusion.all_frames()

    (fusion, frames), device_notes = run_on_device(Settings(device=device).device, job)
    return Fused(
        frames,
        fusion.grid,
        "fused",
        fusion.frame_times,
        views[0].time_unit,
        notes=(*fusion.notes, *device_notes),
        view_names=fusion.view_names,
        left_out=fusion.left_out,
        field_of_view_gain=fusion.field_of_view_gain,
        mappings=fusion.mappings,
        bends_mm=fusion.bends_mm,
    )


class Fusion:
    """Bends, grey scales and weights are worked out first; ``frames`` then makes the clip a few frames at a time.

    It has the attributes of ``Fused``. ``field_of_view_gain`` is known once the first frame has been made.
    """

    field_of_view_gain: float

    def __init__(
        self,
        views: Sequence[Clip],
        results: Sequence[Placed],
        mode: str,
        include_doubtful: bool,
        device: torch.device,
        progress: Progress,
        *,
        bend: bool = True,
        beat_frames: int | None = None,
        voxel_size: float | None = None,
    ) -> None:
        check_fusion_options(mode, bend, beat_frames, voxel_size)
        self._mode = mode
        self._device = device
        self._progress = progress
        clips, mappings, self.left_out, self.notes = _choose(views, results, include_doubtful)
        self.view_names = tuple(clip.name for clip in clips)
        fixed = clips[0]
        self.dtype = np.dtype(np.float32) if fixed.frames.dtype.kind == "b" else fixed.frames.dtype

        self._sources = []
        for number, clip in enumerate(clips):
            progress.part(0, 0.1).item(number, len(clips), f"Preparing {clip.name}")
            self._sources.append(Source.of(clip, device))
        self._scale = common_scale([source.statistics for source in self._sources])
        self._thinned = [source.thinned(_THINNED_VOXEL * self._scale) for source in self._sources]
        if bend:
            mappings = self._bent(mappings, progress.part(0.1, 0.3))
        mappings = self._in_time(fixed, mappings, beat_frames)
        self.mappings = self._with_motion(mappings, progress.part(0.3, 0.35, "Following the motion"))

        extended = extended_grid(self._sources, mappings)
        wanted = extended if voxel_size is None else with_voxels(extended, voxel_size)
        self.grid, size_notes = fitting_grid(wanted, self.frame_count, self._sources)
        self.notes += size_notes
        self._lattice = with_voxels(extended, _LATTICE_VOXEL * self._scale)
        self._weigh(progress.part(0.35, 0.45, "Weighing the views"))

    def frames(self) -> Iterator[NDArray[Any]]:
        for group, progress in self._groups(math.prod(self.grid.shape) * self.dtype.itemsize):
            frames = np.empty((group.stop - group.start, *self.grid.shape), self.dtype)
            self._fill(frames, group, progress)
            yield from frames

    def all_frames(self) -> NDArray[Any]:
        frames = np.empty((self.frame_count, *self.grid.shape), self.dtype)
        for group, progress in self._groups(0):
            self._fill(frames[group], group, progress)
        return frames

    def _bent(self, mappings: list[ViewMapping], progress: Progress) -> list[ViewMapping]:
        bent = mappings[:1]
        for number, mapping in enumerate(mappings[1:], 1):
            step = progress.item(number - 1, len(mappings) - 1, f"Bending {self.view_names[number]}")
            sources = self._thinned[0], self._thinned[number]
            bent.append(replace(mapping, bend=fit_bend(sources, (mappings[0], mapping), self._scale, step)))
        return bent

    def _in_time(self, fixed: Clip, mappings: list[ViewMapping], beat_frames: int | None) -> list[ViewMapping]:
        """Sets the fused frames, and how present each view is in them."""
        assert mappings[0].fixed_rhythm is not None
        clock = BeatClock(fixed, mappings[0].fixed_rhythm)
        self.frame_times = fixed.frame_times
        usable = self._sources[0].statistics.usable
        if beat_frames is not None:
            beat = one_beat(fixed, clock, mappings, beat_frames)
            mappings, self.frame_times = beat.mappings, beat.frame_times
            usable = np.ones(beat_frames, bool)
            if not clock.has_whole_beat:
                self.notes += (f"'{fixed.name}' shows less than a whole beat, and so does the fused clip.",)
        self.frame_count = len(usable)
        frames_to_a_beat = beat_frames or clock.frames_to_a_beat
        self._presence = np.array([presence(mapping, usable, frames_to_a_beat) for mapping in mappings])
        return mappings

    def _with_motion(self, mappings: list[ViewMapping], progress: Progress) -> tuple[ViewMapping, ...]:
        return tuple(
            replace(mapping, motion=fit_motion(source, mapping, self._scale, progress.item(number, len(mappings))))
            for number, (source, mapping) in enumerate(zip(self._thinned, mappings, strict=True))
        )

    def _weigh(self, progress: Progress) -> None:
        chosen = evenly(np.flatnonzero(self._presence[0]), _SKETCHED_FRAMES)
        sketches = []
        for number, (source, mapping) in enumerate(zip(self._thinned, self.mappings, strict=True)):
            progress.item(number, len(self.mappings) + 1)
            sketches.append(sketch(source, mapping, self._lattice, chosen))
        self.bends_mm = tuple(
            self._bend_size(mapping, each.sector * sketches[0].sector)
            for mapping, each in zip(self.mappings, sketches, strict=True)
        )
        self._tones = match_tones(sketches, [source.statistics.padding for source in self._sources])
        for each, tone in zip(sketches, self._tones, strict=True):
            each.frames.mul_(tone.gain).add_(each.sector, alpha=tone.offset)
        self._weights = view_weights(sketches, self._lattice.spacing / self._scale, self._mode == "weighted")

    def _bend_size(self, mapping: ViewMapping, overlap: Tensor) -> float:
        if mapping.bend is None:
            return 0.0
        squared = displacements_of(mapping.bend, self._lattice, self._device).square().sum(0)
        return math.sqrt((squared * overlap).sum() / overlap.sum().clamp_min(1))

    def _groups(self, output_bytes: int) -> Iterator[tuple[slice, Progress]]:
        tabled = self._sources[1:] if self.grid.shares_lattice(self._sources[0].grid) else self._sources
        groups = frame_groups(
            self.frame_count, output_bytes + sum(table_bytes(source, self.dtype.itemsize == 1) for source in tabled)
        )
        for number, group in enumerate(groups):
            yield group, self._progress.part(0.45, 1).item(number, len(groups), "Fusing")

    def _fill(self, frames: NDArray[Any], group: slice, progress: Progress) -> None:
        carriers: list[Carrier] = []
        for source, mapping, tone in zip(self._sources, self.mappings, self._tones, strict=True):
            progress.part(0, 0.2).item(len(carriers), len(self._sources))
            carriers.append(Carrier(source, mapping, self.grid, group, tone, for_bytes=self.dtype.itemsize == 1))
        shown = self._presence[:, group]
        presences = to_tensor(shown[:, :1] if (shown == 1).all() else shown, self._device)
        excess = self._low_band_excess(group, presences) if self._mode == "wavelet" else None
        boxes = tiles(self.grid, self._device)
        seen_by_fixed = seen_by_any = 0
        for number, box in enumerate(boxes):
            progress.part(0.2, 1)(number / len(boxes))
            patches = [carrier.patch(box) for carrier in carriers]
            seen_by_fixed += len(patches[0].voxels) if patches[0] else 0
            seen_by_any += self._fill_tile(in_box(frames, box), box, patches, presences, excess)
        self.field_of_view_gain = seen_by_any / max(1, seen_by_fixed)

    def _fill_tile(
        self, tile: NDArray[Any], box: Box, patches: list[Patch | None], presences: Tensor, excess: Tensor | None
    ) -> int:
        """Returns the number of voxels that some view sees."""
        fixed = self._sources[0].statistics
        grid, count = box_grid(self.grid, box), tile[0].size
        if not any(patches):
            tile[:] = fixed.padding
            return 0
        layers = _layers(patches, stretched(self._weights, self._lattice, grid), presences)
        fused = weighted_mean(layers, count)
        if self._mode == "maximum":
            fused = maximum(layers, fused)
        if excess is not None:
            fused += stretched(excess, self._lattice, grid).flatten(1).T
        if fixed.padding <= fixed.darkest:  # then it is black, and matched gains must not go below it
            fused.clamp_(min=fixed.padding)
        opacity = coverage(layers, count)
        fused.mul_(opacity)
        if fixed.padding:
            fused.add_(1 - opacity, alpha=fixed.padding)
        tile[:] = to_type(fused, self.dtype).T.reshape(tile.shape)
        return int(opacity.any(1).sum())

    def _low_band_excess(self, group: slice, presences: Tensor) -> Tensor:
        """Rajpoot et al. take the largest approximation, which is tissue, and the mean of the details, which are noisy.

        That is the mean, plus what the largest approximation has over their mean: ``[frame, *lattice]``.
        """
        sigma = _APPROXIMATION_SIGMA * self._scale / self._lattice.spacing
        patches: list[Patch | None] = []
        for source, mapping, tone in zip(self._thinned, self.mappings, self._tones, strict=True):
            each: Sketch = sketch(source, mapping, self._lattice, [*range(self.frame_count)][group])
            voxels = each.sector.flatten().nonzero()[:, 0]
            low_band = blur_inside(each.frames, each.sector, sigma).flatten(1).index_select(1, voxels)
            patches.append(Patch(voxels, low_band.T * tone.gain + tone.offset))
        layers = _layers(patches, self._weights, presences)
        mean = weighted_mean(layers, math.prod(self._lattice.shape))
        return (maximum(layers, mean) - mean).T.reshape(-1, *self._lattice.shape)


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


def _layers(patches: list[Patch | None], weights: Tensor, presences: Tensor) -> list[Layer]:
    return [
        Layer(patch, weight.flatten().index_select(0, patch.voxels), shown)
        for patch, weight, shown in zip(patches, weights, presences, strict=True)
        if patch
    ]


def _choose(
    views: Sequence[Clip], results: Sequence[Placed], include_doubtful: bool
) -> tuple[list[Clip], list[ViewMapping], tuple[str, ...], tuple[str, ...]]:
    """The views to fuse and their mappings, the fixed view's own first; the names left out; and notes on those."""
    assigned = assign_results(views, results)
    fixed = views[0]
    clips, mappings, left_out, notes = [fixed], [], [], []
    timing = Timing.one_beat(fixed.frame_positions)
    for clip, placed in zip(views[1:], assigned, strict=True):
        if isinstance(placed, Result):
            timing = placed.fixed_timing
            if not (placed.reliable or include_doubtful):
                left_out.append(clip.name)
                continue
        mapping = placed.mapping(fixed.frame_positions, clip.frame_positions) if isinstance(placed, Result) else placed
        if not mapping.frame_pairing.any():
            left_out.append(clip.name)
            notes.append(f"'{clip.name}' is left out: none of its frames shows a state that '{fixed.name}' does.")
            continue
        clips.append(clip)
        mappings.append(mapping)
    rhythm = next((each.fixed_rhythm for each in mappings if each.fixed_rhythm), regular_rhythm(fixed, timing))
    drift = mappings[0].fixed_drift if mappings else rhythm.drift
    own = ViewMapping(MovingToFixed(np.eye(4)), np.eye(len(fixed.frames)), drift, drift, fixed_rhythm=rhythm)
    return clips, [own, *mappings], tuple(left_out), tuple(notes)

"""Fusing aligned views: by default on the fixed view's grid (extended), in its frames and in its space."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.assignment import Placed
from ..core.clip import Clip
from ..core.errors import InputError
from ..core.grid import Matrix
from ..core.identity import ViewIdentity
from ..core.mapping import ViewMapping
from ..core.progress import Progress, ProgressCallback
from ..core.settings import Settings
from ..numerics.devices import run_on_device
from ..numerics.splines import displacements_of
from ..numerics.workers import side_by_side
from ..preparation.carrier import Tone, frame_groups, table_bytes
from ..preparation.scanned import writing_note
from ..preparation.source import Source
from ..preparation.statistics import common_scale
from .beat import fused_frames
from .bending import fit_bend, fit_motion
from .choice import check_fusion_options, choose_views
from .grey_scale import clearing_tone, match_tones
from .lattice import extended_grid, fitting_grid, weighing_lattice, with_voxels
from .painting import Painter, PlacedView
from .sketches import Mixes, Sketches, Summary, probe_distances, sketch, stand_ins, summarise
from .weights import Weights, feathers, weigh_by_quality

# Millimetres in an adult heart.
_THINNED_VOXEL = 2.0
_LATTICE_VOXEL = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Fused(Clip):
    """The fused clip, and what went into it. ``mappings`` and ``bends_mm`` are in the order of ``view_names``."""

    view_names: tuple[str, ...] = ()  # the fixed view's first
    left_out: tuple[str, ...] = ()  # doubtful views, and any that a note explains
    field_of_view_gain: float = 1.0  # the volume that it shows, over the fixed view's
    mappings: tuple[ViewMapping, ...] = ()  # from this clip's space and frames into each view, with its bend
    bends_mm: tuple[float, ...] = ()  # root mean square, where the view meets the fixed one
    view_identities: tuple[ViewIdentity, ...] = ()  # with the headers that they had when they were fused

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
        view_identities=fusion.view_identities,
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
        known: Mapping[Clip, Source] | None = None,  # of views whose sectors the caller has found already
    ) -> None:
        check_fusion_options(mode, bend, beat_frames, voxel_size)
        self._mode = mode
        self._progress = progress
        choice = choose_views(views, results, include_doubtful)
        fixed = choice.clips[0]
        self.view_names = tuple(clip.name for clip in choice.clips)
        self.view_identities = tuple(map(ViewIdentity.of, choice.clips))
        self.left_out = choice.left_out
        self.dtype: np.dtype[Any] = np.dtype(np.float32) if fixed.frames.dtype.kind == "b" else fixed.frames.dtype

        def source_of(clip: Clip) -> Source:
            return replace(known[clip], device=device) if known else Source.of(clip, device)

        sources = side_by_side(source_of, choice.clips, progress.part(0, 0.1, "Preparing the views"))
        if not sources[0].sector.any():
            raise InputError(f"'{fixed.name}' is blank: it shows nothing to fuse the other views onto.")
        widest = max((source.statistics for source in sources), key=lambda statistics: statistics.size)
        self._scale = common_scale([widest])  # a zoom says nothing of the heart's size
        self._thinned = [source.thinned(_THINNED_VOXEL * self._scale) for source in sources]

        frames = fused_frames(fixed, choice.fixed_rhythm, sources[0].statistics.usable, choice.mappings, beat_frames)
        self.frame_times = frames.times
        self.frame_count = len(frames.presences[0])
        extended = extended_grid(sources, choice.mappings)
        wanted = extended if voxel_size is None else with_voxels(extended, voxel_size)
        self.grid, size_notes = fitting_grid(wanted, self.frame_count, sources)
        written = [name for name, source in zip(self.view_names, sources, strict=True) if source.statistics.had_writing]
        self.notes = (*choice.notes, *map(writing_note, written), *frames.notes, *size_notes)

        mappings = frames.mappings
        pairs = self._summaries(mappings, Mixes.over(frames.usable, self._thinned[0], mappings[0]))
        if bend:
            mappings = self._bent(mappings, pairs, progress.part(0.1, 0.3, "Bending the views"))
        self.mappings = self._with_motion(mappings, progress.part(0.3, 0.35, "Following the motion"))

        progress.part(0.35, 0.45, "Weighing the views")()
        self._lattice = weighing_lattice(extended, _LATTICE_VOXEL * self._scale)
        sketches = sketch(pairs, mappings, self._lattice)
        overlaps = sketches.sectors * sketches.sectors[0]
        self.bends_mm = tuple(map(self._bend_size, mappings, overlaps))
        tones, self._weights = self._weigh(sketches, [own for _, own in pairs])
        self._views = [*map(PlacedView, sources, self.mappings, tones, frames.presences)]
        del self._thinned

    def frames(self) -> Iterator[NDArray[Any]]:
        for group in self._groups(math.prod(self.grid.shape) * self.dtype.itemsize):
            frames = self._blank(group.stop - group.start)
            self._paint(frames, group)
            yield from frames

    def all_frames(self) -> NDArray[Any]:
        frames = self._blank(self.frame_count)
        for group in self._groups(0):
            self._paint(frames[group], group)
        return frames

    def _summaries(self, mappings: list[ViewMapping], mixes: Mixes) -> list[tuple[Summary, Summary]]:
        """For each view: the fixed view's summary and its own, of the states that both show."""
        fixed = self._thinned[0], mappings[0]
        shown = [mixes, *(stand_ins(mapping, mixes) for mapping in mappings[1:])]
        own = side_by_side(lambda view: summarise(*view), zip(self._thinned, mappings, shown, strict=True))
        of_fixed = [own[0] if each.frames == mixes.frames else summarise(*fixed, each) for each in shown]
        return [*zip(of_fixed, own, strict=True)]

    def _bent(
        self, mappings: list[ViewMapping], pairs: list[tuple[Summary, Summary]], progress: Progress
    ) -> list[ViewMapping]:
        def bent(number: int) -> ViewMapping:
            mapping = mappings[number]
            both_move = not any(self._thinned[view].statistics.is_still for view in (0, number))
            bend = fit_bend(*pairs[number], mapping.moving_to_fixed, both_move, self._scale, Progress())
            return replace(mapping, bend=bend)

        return [mappings[0], *side_by_side(bent, range(1, len(mappings)), progress)]

    def _with_motion(self, mappings: list[ViewMapping], progress: Progress) -> tuple[ViewMapping, ...]:
        return tuple(
            replace(mapping, motion=fit_motion(source, mapping, self._scale, progress.item(number, len(mappings))))
            for number, (source, mapping) in enumerate(zip(self._thinned, mappings, strict=True))
        )

    def _bend_size(self, mapping: ViewMapping, overlap: Tensor) -> float:
        if mapping.bend is None:
            return 0.0
        squared = displacements_of(mapping.bend, self._lattice, overlap.device).square().sum(0)
        return math.sqrt((squared * overlap).sum() / overlap.sum().clamp_min(1))

    def _weigh(self, sketches: Sketches, summaries: list[Summary]) -> tuple[list[Tone], Weights]:
        tones = match_tones(sketches)
        sketches = sketches.toned(tones)
        spacing = self._lattice.spacing / self._scale
        if self._mode == "weighted":
            views = zip(summaries, self.mappings, strict=True)
            distances = torch.stack([probe_distances(*view, self._lattice) for view in views])
            weights = weigh_by_quality(sketches, distances, spacing)
        else:
            weights = Weights.of(feathers(sketches.sectors, spacing))
        statistics = [source.statistics for source in self._thinned]
        blacks = [tone(min(each.padding, each.darkest)) for tone, each in zip(tones, statistics, strict=True)]
        brightest_allowed = np.iinfo(self.dtype).max if self.dtype.kind in "ui" else math.inf
        clearing = clearing_tone(weights.fused_summary(sketches), blacks, brightest_allowed)
        return [tone.then(clearing) for tone in tones], weights.scaled(clearing.gain)

    def _blank(self, frame_count: int) -> NDArray[Any]:
        frames = np.zeros((frame_count, *self.grid.shape), self.dtype)  # which costs nothing until it is written
        if padding := self._views[0].source.statistics.padding:
            frames[:] = padding
        return frames

    def _groups(self, output_bytes: int) -> list[slice]:
        return frame_groups(self.frame_count, output_bytes + self._table_bytes())

    def _table_bytes(self) -> float:
        """For each frame."""
        is_on_voxels = self.grid.shares_lattice(self._views[0].source.grid)
        tabled = self._views[1:] if is_on_voxels else self._views
        return sum(table_bytes(view.source, view.mapping, self.dtype.itemsize == 1) for view in tabled)

    def _paint(self, frames: NDArray[Any], group: slice) -> None:
        fusing = self._progress.part(0.45, 1, "Fusing")
        progress = fusing.part(group.start / self.frame_count, group.stop / self.frame_count)
        painter = Painter(self._views, self._weights, self._lattice, self.grid, self._mode, group)
        self.field_of_view_gain = painter.paint(frames, len(frames) * self._table_bytes(), progress)

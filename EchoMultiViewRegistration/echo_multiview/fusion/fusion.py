"""Fusing aligned views, on the fixed view's grid (extended) and its timing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.assignment import Placed, assign_results
from ..core.clip import Clip
from ..core.errors import InputError
from ..core.grid import Floats, Grid, transform_points
from ..core.limits import check_size
from ..core.progress import Progress, ProgressCallback
from ..core.result import Result
from ..core.settings import FUSION_MODES, Settings
from ..numerics.devices import run_on_device
from ..numerics.filters import smooth_and_skip
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import zeros
from ..preparation.full_resolution import Resampler, Source, frame_groups, to_frames, within_sector
from ..preparation.statistics import common_scale
from .weights import LATTICE_VOXEL, Sketch, blend, feather, match_gains, quality

_SKETCHED_FRAMES = 5
_SKETCH_SIGMA = 1.5  # mm for an adult heart
_APPROXIMATION_SIGMA = 2.0  # the same; that of the wavelet's low band


@dataclass(frozen=True, eq=False, repr=False)
class Fused(Clip):
    """The fused clip, and what went into it."""

    view_names: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # the doubtful views
    field_of_view_gain: float = 1.0  # the volume that it shows, over the fixed view's


def fuse(
    views: Sequence[Clip],
    results: Sequence[Placed],
    *,
    mode: str = "weighted",
    include_doubtful: bool = False,
    device: str = "auto",
    progress: ProgressCallback | None = None,
) -> Fused:
    """One clip over the union of the sectors.

    Args:
        views: The fixed view, then the others, as given to ``register_views``.
        results: What that returned. A moving-to-fixed matrix may stand in for a result if both clips are gated.
        mode: ``weighted`` by local quality and agreement, ``mean``, ``maximum`` or ``wavelet``.
        include_doubtful: Also use views whose result is not reliable.
    """

    def job(chosen: torch.device) -> tuple[Fusion, NDArray[Any]]:
        fusion = Fusion(views, results, mode, include_doubtful, chosen, Progress(progress))
        frames = np.empty((len(views[0].frames), *fusion.grid.shape), fusion.dtype)
        for number, frame in enumerate(fusion.frames()):
            frames[number] = frame
        return fusion, frames

    (fusion, frames), notes = run_on_device(Settings(device=device).device, job)
    clip = (frames, fusion.grid, "fused", views[0].frame_times, views[0].time_unit, notes, "")
    return Fused(*clip, fusion.view_names, fusion.left_out, fusion.field_of_view_gain)


@dataclass
class _Layer:
    """One view's part in the fusion. The tensors have an entry for each voxel that it covers."""

    resampler: Resampler
    timing: Floats  # (fused frames, its frames)
    slots: Tensor  # the voxels' places in the union
    share: Tensor  # of the weighted mean
    feather: Tensor | None
    gain: float
    offset: float


class Fusion:
    """Weights and gains are worked out first; ``frames`` then makes the clip a few frames at a time."""

    def __init__(
        self,
        views: Sequence[Clip],
        results: Sequence[Placed],
        mode: str,
        include_doubtful: bool,
        device: torch.device,
        progress: Progress,
    ) -> None:
        if mode not in FUSION_MODES:
            raise InputError(f"The fusion mode must be one of {', '.join(FUSION_MODES)}, not {mode!r}.")
        self._mode, self._progress = mode, progress
        clips, timings, self.left_out = _choose(views, results, include_doubtful)
        self.view_names = tuple(clip.name for clip in clips)
        sources = []
        for number, clip in enumerate(clips):
            progress.part(0, 0.1).item(number, len(clips), f"Preparing {clip.name}")
            sources.append(Source(clip, device))
        self.grid = _extended_grid(sources)
        self.dtype = np.dtype(np.float32) if clips[0].frames.dtype.kind == "b" else clips[0].frames.dtype
        check_size("fused", self.grid.shape, len(clips[0].frames))
        self._scale = common_scale([source.statistics for source in sources])
        self._layers, self._union = self._weigh(sources, timings)
        self.field_of_view_gain = len(self._union) / max(1, len(self._layers[0].slots))

    def frames(self) -> Iterator[NDArray[Any]]:
        fixed = self._layers[0].resampler.source
        copies = {"maximum": 2, "wavelet": 3}.get(self._mode, 1)
        groups = frame_groups(len(fixed.clip.frames), 1 + copies * len(self._union))
        for number, group in enumerate(groups):
            progress = self._progress.part(0.35, 1).item(number, len(groups), "Fusing")
            fused = self._fuse(group, progress)
            if (
                fixed.statistics.padding <= fixed.statistics.darkest
            ):  # then it is black, and matched gains must not go below it
                fused.clamp_(min=fixed.statistics.padding)
            yield from to_frames(fused, self._union, self.grid, self.dtype, fixed.statistics.padding)
            del fused  # before the next group takes as much again

    def _fuse(self, group: slice, progress: Progress) -> Tensor:
        """(voxels of the union, frames)."""
        mean = self._weighted_mean(group, progress, low_band=False)
        if self._mode == "maximum":
            return self._maximum(mean, group, progress, low_band=False)
        if self._mode == "wavelet":
            # Rajpoot et al.: the largest approximation, which is tissue, and the mean of the details, which are noisy.
            low = self._weighted_mean(group, progress, low_band=True)
            return mean.add_(self._maximum(low, group, progress, low_band=True)).sub_(low)
        return mean

    def _weighted_mean(self, group: slice, progress: Progress, low_band: bool) -> Tensor:
        mean = zeros((len(self._union), group.stop - group.start), self._union.device)
        for layer, stretch, values in self._values(group, progress, low_band):
            mean.index_add_(0, layer.slots[stretch].long(), values.mul_(layer.share[stretch]))
        return mean

    def _maximum(self, mean: Tensor, group: slice, progress: Progress, low_band: bool) -> Tensor:
        """Towards its edge a view may exceed the mean less and less, so that it leaves no step."""
        largest = mean.clone()
        for layer, stretch, values in self._values(group, progress, low_band):
            assert layer.feather is not None
            slots = layer.slots[stretch].long()
            values = mean.index_select(0, slots).lerp_(values, layer.feather[stretch])
            largest.index_copy_(0, slots, values.maximum(largest.index_select(0, slots)))
        return largest

    def _values(self, group: slice, progress: Progress, low_band: bool) -> Iterator[tuple[_Layer, slice, Tensor]]:
        for layer in self._layers:
            resampler, weights = layer.resampler, layer.timing[group]
            samples: Iterator[tuple[slice, Tensor]]
            if low_band:
                sampler = self._smoothed(resampler.source, weights, _APPROXIMATION_SIGMA)
                samples = ((stretch, within_sector(sampler.at(points))) for stretch, points in resampler.stretches())
            else:
                samples = resampler.frames(weights)
            for stretch, values in samples:
                progress()
                yield layer, stretch, values.mul_(layer.gain).add_(layer.offset)

    def _smoothed(self, source: Source, weights: Floats, sigma: float) -> Sampler:
        """Of blurred mixes of the frames, then of the sector blurred alike; in the source's indices."""
        widths = sigma * self._scale / source.clip.grid.spacing
        skip = np.maximum(np.round(1.3 * widths), 1).astype(int)
        volumes = [smooth_and_skip(source.mix(row), widths, skip) for row in weights]
        volumes.append(smooth_and_skip(source.sector.float(), widths, skip))
        return Sampler(volumes, Grid(source.clip.grid.shape, np.eye(4)).part(0, skip, tuple(volumes[0].shape)))

    def _weigh(self, sources: list[Source], timings: list[Floats]) -> tuple[list[_Layer], Tensor]:
        progress = self._progress.part(0.1, 0.35, "Weighing the views")
        step = np.where(self.grid.size > 1, LATTICE_VOXEL * self._scale / self.grid.spacing, 1)
        lattice = self.grid.part(0, step, tuple((np.ceil((self.grid.size - 1) / step).astype(int) + 1)[::-1].tolist()))
        sketches = []
        for number, (source, timing) in enumerate(zip(sources, timings, strict=True)):
            progress.part(0, 0.3).item(number, len(sources))
            sketches.append(self._sketch(source, timing, lattice))
        gains, offsets = match_gains(sketches)
        spacing = lattice.spacing / self._scale
        feathers = weights = [feather(sketch, spacing) for sketch in sketches]
        if self._mode == "weighted":
            for sketch, gain, offset in zip(sketches, gains, offsets, strict=True):
                sketch.frames.mul_(gain).add_(offset)
            weights = blend(feathers, quality(sketches, spacing))
        del sketches

        layers, total = [], zeros([self.grid.size.prod()], sources[0].device)
        for number, source in enumerate(sources):
            progress.part(0.4, 1).item(number, len(sources))
            resampler = Resampler(source, self.grid)
            in_indices = lattice.moved(np.linalg.inv(source.clip.grid.index_to_world))
            maps = [weights[number], *[feathers[number]] * (self._mode in ("maximum", "wavelet"))]
            sampler = Sampler(maps, in_indices)
            sampled = [total.new_zeros(0, len(maps)), *(sampler.at(points) for _, points in resampler.stretches())]
            share, *edge = torch.cat(sampled).clamp_min_(1e-12).split(1, 1)
            total.index_add_(0, resampler.covered, share[:, 0])
            parts = (timings[number], resampler.covered, share, edge[0] if edge else None)
            layers.append(_Layer(resampler, *parts, float(gains[number]), float(offsets[number])))
        slots = total.bool().cumsum(0, dtype=torch.int32).sub_(1)
        for layer in layers:
            layer.share /= total.index_select(0, layer.resampler.covered)[:, None]
            layer.slots = slots.index_select(0, layer.resampler.covered)
        return layers, total.nonzero()[:, 0]

    def _sketch(self, source: Source, timing: Floats, lattice: Grid) -> Sketch:
        chosen = np.unique(np.arange(_SKETCHED_FRAMES) * len(timing) // _SKETCHED_FRAMES)
        points = all_points(lattice.moved(np.linalg.inv(source.clip.grid.index_to_world)), source.device)
        sampled = self._smoothed(source, timing[chosen], _SKETCH_SIGMA).at(points)
        frames = within_sector(sampled).T.reshape(-1, *lattice.shape)
        return Sketch(frames.contiguous(), (sampled[:, -1] > 0.5).float().view(lattice.shape))


def _choose(
    views: Sequence[Clip], results: Sequence[Placed], include_doubtful: bool
) -> tuple[list[Clip], list[Floats], tuple[str, ...]]:
    """The views to fuse, in place; which of their frames show each of the fixed view's; and the names left out."""
    assigned = assign_results(views, results)
    fixed = views[0]
    timings: list[Floats] = [np.eye(len(fixed.frames))]
    clips, left_out = [fixed], []
    for clip, result in zip(views[1:], assigned, strict=True):
        if isinstance(result, Result) and not (result.reliable or include_doubtful):
            left_out.append(clip.name)
            continue
        mapping = result.mapping(fixed.frame_positions, clip.frame_positions) if isinstance(result, Result) else result
        clips.append(clip.moved(mapping.moving_to_fixed))
        timings.append(mapping.frame_pairing)
    return clips, timings, tuple(left_out)


def _extended_grid(sources: list[Source]) -> Grid:
    """The fixed view's grid, grown by whole voxels until it holds every sector."""
    fixed = sources[0].clip.grid
    low, high = np.zeros(3), fixed.size - 1.0
    for source in sources[1:]:
        to_fixed = np.linalg.inv(fixed.index_to_world) @ source.clip.grid.index_to_world
        outline = transform_points(to_fixed, source.outline).round(3)
        if len(outline):
            low, high = np.minimum(low, np.floor(outline.min(0))), np.maximum(high, np.ceil(outline.max(0)))
    return fixed.part(low, 1, tuple((high - low + 1).astype(int)[::-1].tolist()))

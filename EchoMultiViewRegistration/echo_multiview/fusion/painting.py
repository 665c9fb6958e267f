"""Making the fused frames, a tile at a time, from views that have been placed and weighed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid
from ..core.mapping import ViewMapping
from ..core.progress import Progress
from ..numerics.filters import blur_inside
from ..numerics.resampling import Box, Stretcher, in_box, store, tiles, whole
from ..numerics.tensors import to_tensor, zeros
from ..numerics.workers import side_by_side
from ..preparation.carrier import Carrier, Patch, Tone, bands
from ..preparation.source import Source
from .weights import Weights

_APPROXIMATION_SIGMA = 0.5  # of the wavelet's low band, in steps of the lattice
_LEAST_WEIGHT = 1e-20
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class PlacedView:
    source: Source
    mapping: ViewMapping
    tone: Tone
    presence: Floats  # by fused frame, 0 to 1


@dataclass(frozen=True)
class _Layer:
    """One view's part in a tile. Its tensors are ``[k, j, i, frame]``, with one frame for all unless a view fades."""

    patch: Patch
    lines: slice  # the part of the tile's lines that it lies in
    presence: Tensor  # 0 where it does not see
    weight: Tensor  # the same; it leaves the presence out, until ``_faded`` takes that in
    lift: Tensor


class Painter:
    """Of one group of fused frames. It holds the views' tables for them, which take most of fusion's memory."""

    def __init__(
        self, views: list[PlacedView], weights: Weights, lattice: Grid, grid: Grid, mode: str, group: slice
    ) -> None:
        self._views = views
        self._weights = weights
        self._lattice = lattice
        self._grid = grid
        self._mode = mode
        self._group = group
        self._fixed = views[0].source
        presence = np.array([view.presence[group] for view in views])
        self._fades = bool((presence < 1).any())
        self._presence = to_tensor(presence if self._fades else presence[:, :1], self._fixed.device)

    def paint(self, frames: NDArray[Any], table_size: float, progress: Progress) -> float:
        """Into frames that hold padding. Returns the volume that they show, over the fixed view's."""

        def carrier_of(view: PlacedView) -> Carrier:
            return Carrier(view.source, view.mapping, self._grid, self._group, view.tone, frames.itemsize == 1)

        def paint_tile(tile: Box) -> tuple[int, int]:
            patches = [carrier.patch(tile) for carrier in carriers]
            seen_by_fixed = int(patches[0].scale.count_nonzero()) if patches[0] else 0
            return seen_by_fixed, self._paint_patches(frames, patches, stretch, excess) if any(patches) else 0

        carriers = side_by_side(carrier_of, self._views, progress.part(0, 0.05))
        excess = self._low_band_excess() if self._mode == "wavelet" else None
        stretch = Stretcher(self._lattice, self._grid, self._fixed.device)
        all_bands = bands(carriers, tiles(self._grid, self._fixed.device), table_size)
        counts = []
        for number, band in enumerate(all_bands):
            step = progress.part(0.05, 1).item(number, len(all_bands))
            for count, carrier in enumerate(carriers):
                step.part(0, 0.25)(count / len(carriers))
                carrier.load(slice(band[0][0].start, band[-1][0].stop), is_last=band is all_bands[-1])
            counts += side_by_side(paint_tile, band, step.part(0.25, 1))
        seen_by_fixed, seen_by_any = np.sum(counts, 0).tolist()
        return float(seen_by_any / max(1, seen_by_fixed))

    def _paint_patches(
        self, frames: NDArray[Any], patches: list[Patch | None], stretch: Stretcher, excess: Tensor | None
    ) -> int:
        """Returns the number of voxels that some view sees."""
        padding = self._fixed.statistics.padding
        box, layers = self._layers(patches, stretch)
        opacity = _opacity(layers, box)
        fused = _weighted_mean(_faded(layers, box) if self._fades else layers, box)
        if self._mode == "maximum":
            fused = _maximum(layers, fused)
        if excess is not None:
            fused.addcmul_(stretch(excess, box).movedim(0, -1), opacity.sign())
        if self._fades:  # where a fading view alone sees, the picture fades with it
            fused.mul_(opacity)
        if padding:
            fused.add_(1 - opacity, alpha=padding)
        if padding <= self._fixed.statistics.darkest:  # then it is black, and matched tones must not go below it
            fused.clamp_(min=padding)
        store(fused, in_box(frames, box))
        return int(opacity.sum(-1).count_nonzero())

    def _layers(self, patches: list[Patch | None], stretch: Stretcher) -> tuple[Box, list[_Layer]]:
        """With the box that holds them all."""
        boxes = [patch.box for patch in patches if patch]
        start, stop = min(box[2].start for box in boxes), max(box[2].stop for box in boxes)
        layers = []
        for patch, maps, shown in zip(patches, self._weights.maps, self._presence, strict=True):
            if patch:
                share, lift = stretch(maps, patch.box)[..., None]
                seen = patch.scale.sign()
                lines = slice(patch.box[2].start - start, patch.box[2].stop - start)
                weight = share.clamp_min_(_LEAST_WEIGHT) * seen
                layers.append(_Layer(patch, lines, seen * shown, weight, lift))
        box = (*boxes[0][:2], slice(start, stop))
        return box, layers

    def _low_band_excess(self) -> Tensor:
        """Rajpoot et al. take the largest approximation, which is tissue, and the mean of the details, which are noisy.

        That is the mean, plus what the largest approximation has over their mean: ``[frame, *lattice]``.
        """
        lattice, device = self._lattice, self._fixed.device
        patches = []
        for view in self._views:
            thinned = view.source.thinned(lattice.spacing.min() / 2)
            carrier = Carrier(thinned, view.mapping, lattice, self._group, view.tone)
            carrier.load(whole(lattice)[0])
            patch = carrier.patch(whole(lattice))
            if patch:
                seen = patch.scale.sign()
                low_band = blur_inside(patch.values.movedim(-1, 0), seen[..., 0], _APPROXIMATION_SIGMA)
                patch = Patch(patch.box, low_band.movedim(0, -1), seen)
            patches.append(patch)
        excess = zeros((self._group.stop - self._group.start, *lattice.shape), device)
        if any(patches):
            box, layers = self._layers(patches, Stretcher(lattice, lattice, device))
            mean = _weighted_mean(_faded(layers, box), box)
            in_box(excess, box)[:] = (_maximum(layers, mean) - mean).movedim(-1, 0)
        return excess


def _zeros(box: Box, like: Tensor) -> Tensor:
    return like.new_zeros(*(side.stop - side.start for side in box), like.shape[-1])


def _faded(layers: list[_Layer], box: Box) -> list[_Layer]:
    """With the weights at which a view's share s of the mean becomes its presence a times s.

    That takes a factor a (1 - s) / (1 - a s). With a alone, a far better view would hold on, and then go at once.
    """
    total = _zeros(box, layers[0].weight)
    for layer in layers:
        total[:, :, layer.lines].add_(layer.weight)
    faded = []
    for layer in layers:
        share = layer.weight / (total[:, :, layer.lines] + _LEAST_WEIGHT)
        share = share.clamp_(_LEAST_SHARE, 1 - _LEAST_SHARE)  # or rounding would leave nobody to take over
        factor = layer.presence * (1 - share) / (1 - layer.presence * share)
        faded.append(replace(layer, weight=factor.mul_(share)))
    return faded


def _opacity(layers: list[_Layer], box: Box) -> Tensor:
    """The presence of the most present view that sees each voxel; 0 where none does."""
    opacity = _zeros(box, layers[0].presence)
    for layer in layers:
        opacity[:, :, layer.lines].clamp_(min=layer.presence)
    return opacity


def _weighted_mean(layers: list[_Layer], box: Box) -> Tensor:
    """Of the lifted views; 0 where none sees."""
    total, lift = _zeros(box, layers[0].weight), _zeros(box, layers[0].weight)
    for layer in layers:
        total[:, :, layer.lines].add_(layer.weight)
        lift[:, :, layer.lines].addcmul_(layer.weight, layer.lift)
    total.clamp_min_(torch.finfo(total.dtype).tiny)
    mean = lift.div_(total).expand(-1, -1, -1, layers[0].patch.sums.shape[-1]).contiguous()
    for layer in layers:
        share = layer.weight / total[:, :, layer.lines]
        mean[:, :, layer.lines].addcmul_(layer.patch.sums, share.mul_(layer.patch.scale))
    return mean


def _maximum(layers: list[_Layer], mean: Tensor) -> Tensor:
    """As its weight falls from 1 towards its edge, a view may exceed the mean less and less, so it leaves no step."""
    largest = mean.clone()
    for layer in layers:
        allowed = mean[:, :, layer.lines].lerp(layer.patch.values, layer.weight * layer.presence)
        largest[:, :, layer.lines].clamp_(min=allowed)
    return largest

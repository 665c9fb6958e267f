"""The views on one coarse lattice, from which their grey scales and weights are worked out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid, affine, transform_points
from ..core.mapping import ViewMapping
from ..numerics.array_algebra import eigh
from ..numerics.devices import batch_size
from ..numerics.resampling import bounding_box, box_around, box_grid, even_parts, in_box
from ..numerics.sampler import Sampler, all_points, homogeneous
from ..numerics.tensors import to_tensor, zeros
from ..numerics.workers import side_by_side
from ..preparation.carrier import Tone, places_in
from ..preparation.paired_frames import PairedFrames
from ..preparation.source import Source

_MOST_FRAMES = 12
_MOTION_COMPONENTS = 3
_TIP = 0.1  # of a sector's length
_THINNEST_TIP = 0.3  # its width there, over the greatest


@dataclass(frozen=True)
class Summary:
    """A view's beat in a few volumes on its own grid: the mean, then the principal components of the motion.

    Each is a mix of fused frames, the same for every view, so that they correspond. A component's square is its
    share of a voxel's variance over the beat.
    """

    channels: Tensor
    sector: Tensor  # 0 or 1
    grid: Grid


@dataclass(frozen=True)
class Sketches:
    """Every view's summary on one lattice."""

    channels: Tensor  # [view, channel, k, j, i]; zero outside the view's sector
    sectors: Tensor  # [view, k, j, i]
    unrecorded: dict[int, Tensor]  # by view: what the fixed view's channels owe to states that this view lacks

    def toned(self, tones: list[Tone]) -> Sketches:
        """On the fixed view's grey scale, and each as if it showed the whole beat."""
        channels = torch.stack([each * tone.gain for each, tone in zip(self.channels, tones, strict=True)])
        for view, (sector, tone) in enumerate(zip(self.sectors, tones, strict=True)):
            channels[view, 0].add_(sector, alpha=tone.offset)
            if view in self.unrecorded:
                channels[view].addcmul_(self.unrecorded[view], sector)
        return Sketches(channels, self.sectors, {})


@dataclass(frozen=True)
class Mixes:
    frames: list[int]  # fused ones
    weights: Floats  # (channels, frames)

    @classmethod
    def over(cls, shown: NDArray[np.bool_], fixed: Source, own_mapping: ViewMapping) -> Mixes:
        """The mean and the components of the fixed view, over some of the fused frames that are ``shown``."""
        candidates = np.flatnonzero(shown)
        count = min(_MOST_FRAMES, len(candidates))
        frames = candidates[np.arange(count) * len(candidates) // count].tolist()
        pairing = own_mapping.frame_pairing[frames]
        centred = pairing - pairing.mean(0)
        _, vectors = eigh(centred @ fixed.statistics.gram @ centred.T)
        components = vectors[:, ::-1].T[: min(_MOTION_COMPONENTS, count - 1)]
        components = components - components.mean(1, keepdims=True)  # those of a frozen clip are arbitrary
        return cls(frames, np.concatenate([np.full((1, count), 1 / count), components / np.sqrt(count)]))


def stand_ins(mapping: ViewMapping, mixes: Mixes) -> Mixes:
    """Where the view never shows a frame's state, the nearest frame that it does show stands in."""
    paired = np.flatnonzero(mapping.frame_pairing.any(1))
    return replace(mixes, frames=paired[abs(np.subtract.outer(mixes.frames, paired)).argmin(1)].tolist())


def summarise(source: Source, mapping: ViewMapping, mixes: Mixes) -> Summary:
    frames = PairedFrames(source, mapping.of_frames(mixes.frames), mixes=mixes.weights)
    box = bounding_box(frames.sector, margin=1) or (slice(0, 1),) * 3
    sector = to_tensor(frames.sector[box].view(np.uint8), source.device)
    channels = sector.new_empty(frames.count, *sector.shape)
    for slab in even_parts(len(sector), batch_size(source.device, len(mixes.frames) * sector[0].numel())):
        along_k = slice(box[0].start + slab.start, box[0].start + slab.stop)
        torch.mul(frames.read((along_k, *box[1:])), sector[slab], out=channels[:, slab])
    return Summary(channels, sector, box_grid(source.grid, box))


def sketch(pairs: list[tuple[Summary, Summary]], mappings: list[ViewMapping], lattice: Grid) -> Sketches:
    """``pairs`` hold the fixed view's summary and each view's own, of the same states."""
    views = zip((own for _, own in pairs), mappings, strict=True)
    sampled = torch.stack(side_by_side(lambda view: _on_lattice(*view, lattice), views))
    whole_beat = pairs[0][0]
    unrecorded = {
        view: (sampled[0] - _on_lattice(fixed, mappings[0], lattice))[:-1]
        for view, (fixed, _) in enumerate(pairs)
        if fixed is not whole_beat
    }
    return Sketches(sampled[:, :-1], sampled[:, -1].round(), unrecorded)


def _on_lattice(summary: Summary, mapping: ViewMapping, lattice: Grid) -> Tensor:
    """The channels, then the sector."""
    device = summary.sector.device
    box = box_around(lattice, summary.grid.moved(mapping.moving_to_fixed).corners, mapping.greatest_departure())
    sampler = Sampler([*summary.channels, summary.sector], Grid(summary.grid.shape, np.eye(4)))
    sums = sampler.at(homogeneous(places_in(summary.grid, mapping, box_grid(lattice, box), device))).T
    values = sums * ((sums[-1] > 0.5) / sums[-1].clamp_min(0.5))
    volumes = zeros((len(values), *lattice.shape), device)
    in_box(volumes, box)[:] = values.reshape(in_box(volumes, box).shape)
    return volumes


def probe_distances(summary: Summary, mapping: ViewMapping, lattice: Grid) -> Tensor:
    """From the tip of the view's sector, in lengths of that sector; 1 everywhere for a crop, which has no tip."""
    sector, device = summary.sector, summary.sector.device
    dimensions = sum(length > 1 for length in sector.shape)
    narrowest, tip, length = _THINNEST_TIP ** (dimensions - 1), None, 1.0
    for axis in range(3):
        areas = sector.movedim(axis, 0).flatten(1).sum(1)
        filled = areas.nonzero()[:, 0].tolist()
        for layers in (filled, filled[::-1]) if filled else ():
            area = float(areas[layers[int(_TIP * len(layers))]] / areas.max())
            if area < narrowest:
                middle = sector.select(axis, layers[0]).nonzero().float().mean(0).tolist()
                narrowest = area
                tip = [*middle[:axis], layers[0], *middle[axis:]][::-1]
                length = len(layers) * summary.grid.spacing[2 - axis]
    if tip is None:
        return torch.ones(lattice.shape, device=device)
    probe = transform_points(mapping.moving_to_fixed @ summary.grid.index_to_world, tip)
    from_probe = lattice.moved(affine(shift=-probe))
    return all_points(from_probe, device)[:3].square().sum(0).sqrt().view(lattice.shape) / length

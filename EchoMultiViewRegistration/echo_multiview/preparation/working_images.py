"""A view's frames or mask as the papers' metrics take them: smoothed, and on voxels of about 2 mm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid, affine
from ..core.progress import Progress
from ..numerics.filters import block_sums, blur, blur_inside, erode, shifted, smooth
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import to_tensor, zeros
from ..numerics.workers import side_by_side
from .view import View

WORKING_VOXEL = 2.0  # mm
_SMOOTHING_SIGMA = 1.0  # mm
_WHOLLY_SEEN = 0.99


@dataclass(frozen=True)
class WorkingImage:
    """Channels on a grid in a view's local frame."""

    channels: Tensor
    sector: Tensor
    grid: Grid

    def sampler(self) -> Sampler:
        """Of the channels, then the sector."""
        return Sampler([*self.channels, self.sector], self.grid)

    def trimmed(self) -> WorkingImage:
        """Without the sector's outer voxels, which smoothing has mixed with the padding."""
        return WorkingImage(self.channels, erode(self.sector.bool()).float(), self.grid)

    def blurred(self, sigma: float, step: int = 1) -> WorkingImage:
        sector = self.sector[::step, ::step, ::step]
        channels = blur_inside(self.channels, self.sector, sigma / self.grid.spacing, step)
        return WorkingImage(channels, sector, self.grid.part(0, step, tuple(sector.shape)))

    def less_background(self, sigma: float) -> WorkingImage:
        return WorkingImage(self.channels - self.blurred(sigma).channels, self.sector, self.grid)


def frames_image(
    view: View, weights: Floats, drift: Floats, progress: Progress, voxel: float = WORKING_VOXEL
) -> WorkingImage:
    """One channel for each row of ``weights``, a mix of the frames, with the clip's brightness scaled to 0..1.

    Bright blood is turned dark, so that any two clips compare.
    Each frame's ``drift`` is taken out, and the sector is what all of them then show.
    """
    block, grid, sector = _working_grid(view, voxel)
    statistics, frames = view.statistics, view.statistics.clip.frames
    # Averaging a block does part of the smoothing, and variances add up.
    variance_left = (_SMOOTHING_SIGMA / view.grid.spacing) ** 2 - (block**2 - 1) / 12
    sigma = np.sqrt(variance_left.clip(min=0)) / block
    black, white = statistics.darkest, statistics.brightest
    black, white = (white, black) if statistics.has_bright_blood else (black, white)

    def smoothed(frame: int) -> Tensor:
        sums = smooth(to_tensor(block_sums(statistics.finite(frames[frame]), block), view.device), sigma)
        return shifted(sums, grid.in_voxels(drift[frame])) if drift[frame].any() else sums

    used = np.flatnonzero(weights.any(0)).tolist()
    volumes = dict(zip(used, side_by_side(smoothed, used, progress), strict=True))
    channels = zeros((len(weights), *grid.shape), view.device)

    def mix(channel: int) -> None:
        channels[channel].fill_(-black / (white - black))
        for frame in np.flatnonzero(weights[channel]).tolist():
            channels[channel].add_(volumes[frame], alpha=weights[channel, frame] / block.prod() / (white - black))

    side_by_side(mix, range(len(weights)))
    seen_in_all = sector
    for shift in drift[used][drift[used].any(1)]:
        seen_in_all = seen_in_all * (shifted(sector, grid.in_voxels(shift)) > _WHOLLY_SEEN)
    return WorkingImage(channels, seen_in_all, grid)


def sharp_sampler(view: View, frame: int, drift: Floats) -> Sampler:
    """Of one frame on the clip's own voxels, less its drift."""
    statistics, frames = view.statistics, view.statistics.clip.frames
    volume = statistics.tensor(frames[frame], view.device)
    contrast = (statistics.brightest - statistics.darkest) * (-1 if statistics.has_bright_blood else 1)
    return Sampler([volume / contrast], view.grid.moved(affine(shift=-drift[frame])))


def mask_image(view: View, frame: int, drift: Floats) -> WorkingImage:
    """Of the drawing on that frame, less its drift."""
    _, grid, sector = _working_grid(view, WORKING_VOXEL)
    points = all_points(grid.moved(affine(shift=drift[frame])), view.device)
    inside = view.drawings[frame].at(points).view(1, *grid.shape)
    return WorkingImage(blur(inside, _SMOOTHING_SIGMA / grid.spacing), sector, grid).trimmed()


def _working_grid(view: View, voxel: float) -> tuple[NDArray[np.int64], Grid, Tensor]:
    """How many voxels along i, j and k are taken together, the grid of those blocks, and the sector on it."""
    # A whole number of the clip's voxels, so that interpolation adds no blur of its own.
    block = np.clip(np.round(voxel / view.grid.spacing), 1, view.grid.size).astype(np.int64)
    grid = view.grid.part((block - 1) / 2, block, tuple((view.grid.size // block)[::-1].tolist()))
    return block, grid, view.field_of_view.on(grid).float()

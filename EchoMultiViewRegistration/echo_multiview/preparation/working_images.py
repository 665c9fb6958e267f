"""A view's frames or mask as the papers' metrics take them: smoothed, and on voxels of about 2 mm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.grid import Floats, Grid, affine
from ..core.progress import Progress
from ..numerics.filters import blur, blur_inside, erode, shifted, smooth_and_skip
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import zeros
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
    skip, grid, sector = _working_grid(view, voxel)
    used = np.flatnonzero(weights.any(0))
    channels = zeros((len(weights), *grid.shape), view.device)
    statistics, frames = view.statistics, view.statistics.clip.frames
    seen_in_all = sector
    for count, frame in enumerate(used):
        progress(count / len(used))
        volume = statistics.tensor(frames[frame], view.device)
        volume = smooth_and_skip(volume, _SMOOTHING_SIGMA / view.grid.spacing, skip)
        if drift[frame].any():
            volume, seen = shifted(torch.stack([volume, sector]), grid.in_voxels(drift[frame]))
            seen_in_all = seen_in_all * (seen > _WHOLLY_SEEN)
        for channel in np.flatnonzero(weights[:, frame]):
            channels[channel].add_(volume, alpha=weights[channel, frame])
    channels.sub_(statistics.darkest).div_(statistics.brightest - statistics.darkest)
    return WorkingImage(1 - channels if statistics.has_bright_blood else channels, seen_in_all, grid)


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


def _working_grid(view: View, voxel: float) -> tuple[Floats, Grid, Tensor]:
    """Every how many voxels are taken, their grid, and the sector on it."""
    # A whole number of the clip's voxels, so that interpolation adds no blur of its own.
    skip = np.maximum(np.round(voxel / view.grid.spacing), 1).astype(int)
    grid = view.grid.part(0, skip, tuple(((view.grid.size - 1) // skip + 1)[::-1].tolist()))
    sector = view.field_of_view
    seen = sector.voxels if grid.matches(sector.grid) else sector.contains(all_points(grid, view.device))
    return skip, grid, seen.view(grid.shape).float()

"""A view's frames or mask as the papers' metrics take them: smoothed, and on voxels of about 2 mm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..core.grid import Floats, Grid
from ..core.progress import Progress
from ..numerics.filters import blur, blur_inside, erode, smooth_and_skip
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import to_tensor, zeros
from .view import View

_SMOOTHING_SIGMA = 1.0  # mm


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


def frames_image(view: View, weights: Floats, progress: Progress, voxel: float = 2.0) -> WorkingImage:
    """One channel for each row of ``weights``, a mix of the frames, with the clip's brightness scaled to 0..1."""
    skip, grid, sector = _working_grid(view, voxel)
    used = np.flatnonzero(weights.any(0))
    channels = zeros((len(weights), *grid.shape), view.device)
    statistics, frames = view.statistics, view.clip.frames
    for count, frame in enumerate(used):
        progress(count / len(used))
        volume = statistics.without_nan(to_tensor(frames[frame], view.device), frames)
        volume = smooth_and_skip(volume, _SMOOTHING_SIGMA / view.grid.spacing, skip)
        for channel in np.flatnonzero(weights[:, frame]):
            channels[channel].add_(volume, alpha=weights[channel, frame])
    return WorkingImage(channels.sub_(statistics.darkest).div_(statistics.brightest - statistics.darkest), sector, grid)


def sharp_sampler(view: View, weights: Floats) -> Sampler:
    """Of one mix of the frames, on the clip's own voxels."""
    statistics = view.statistics
    return Sampler(
        [statistics.mix(view.clip.frames, weights, view.device) / (statistics.brightest - statistics.darkest)],
        view.grid,
    )


def mask_image(view: View, drawing: int, voxel: float = 2.0) -> WorkingImage:
    _, grid, sector = _working_grid(view, voxel)
    inside = view.drawing(drawing).at(all_points(grid, view.device)).view(1, *grid.shape)
    return WorkingImage(blur(inside, _SMOOTHING_SIGMA / grid.spacing), sector, grid).trimmed()


def _working_grid(view: View, voxel: float) -> tuple[Floats, Grid, Tensor]:
    # A whole number of the clip's voxels, so that interpolation adds no blur of its own.
    skip = np.maximum(np.round(voxel / view.grid.spacing), 1).astype(int)
    grid = view.grid.part(0, skip, tuple(((view.grid.size - 1) // skip + 1)[::-1].tolist()))
    seen = view.sector if np.array_equal(skip, view.skip) else view.sees(all_points(grid, view.device))
    return skip, grid, seen.view(grid.shape).float()

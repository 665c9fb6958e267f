"""Motion features: what each piece of tissue does in a beat, whatever the gain, shadows and clutter."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from ..core.grid import Grid
from ..numerics.filters import blur, blur_inside, erode
from ..numerics.sampler import Sampler, voxel_points

FEATURE_VOXEL = 4.0  # mm, like every length here
_BACKGROUND_SIGMA = 7.0
_CONTRAST_SIGMA = 12.0
_COARSE_SIGMA = 4.5
# The mean image helps to find the heart, but it depends on the beam's angle and so misplaces walls.
_MEAN_WEIGHT_COARSE, _MEAN_WEIGHT_FINE = 0.7, 0.25


class FeatureLevel:
    """Features at one resolution: a volume to sample, and its telling points with what Gauss-Newton needs there.

    The last channel is the sector. The others can be trusted up to one voxel outside it.
    """

    def __init__(self, features: Tensor, sector: Tensor, grid: Grid) -> None:
        self.is_planar = grid.is_planar
        self.sampler = Sampler([*features, sector], grid)
        energy = features.square().sum(0) * sector
        telling = (energy > 0.6 * energy.sum() / sector.sum()).flatten().nonzero()[:, 0]
        # In this order the first few are spread over the whole view too.
        order = (telling * 40503 % 65536).argsort(stable=True)
        self.points = voxel_points(grid, telling[order])
        self.values, self.gradient = self.sampler.with_slopes(self.points)
        self.values[:, -1] = self.gradient[..., -1] = 0


class Features:
    """From ``volumes``: the mean image (or one frame), then any harmonics of the voxels' time curves."""

    def __init__(self, volumes: Tensor, inside: Tensor, grid: Grid) -> None:
        self._grid, self._inside = grid, inside
        self._sector = sector = inside.float()
        detail = (volumes - blur_inside(volumes, sector, _BACKGROUND_SIGMA / grid.spacing)) * sector
        energy = torch.stack([detail[0].square(), detail[1:].square().sum(0)])
        usual = energy.sum((1, 2, 3), keepdim=True) / sector.sum()
        # Even out the contrast, but not so far that plain noise would look like structure.
        gain = (blur_inside(energy, sector, _CONTRAST_SIGMA / grid.spacing) + usual + 1e-20).rsqrt()
        detail[0] *= gain[0]
        detail[1:] *= gain[1]
        self._detail = detail

    @cached_property
    def fine(self) -> FeatureLevel:
        return FeatureLevel(self._weighted(self._detail, _MEAN_WEIGHT_FINE), erode(self._inside).float(), self._grid)

    @cached_property
    def coarse(self) -> FeatureLevel:
        sigma = _COARSE_SIGMA / self._grid.spacing
        features = blur(self._detail, sigma, step=2) / blur(self._sector, sigma, step=2).clamp_min(0.05)
        sector = self._sector[::2, ::2, ::2]
        grid = self._grid.part(0, 2, tuple(sector.shape))
        return FeatureLevel(self._weighted(features, _MEAN_WEIGHT_COARSE), sector, grid)

    @staticmethod
    def _weighted(features: Tensor, mean_weight: float) -> Tensor:
        return torch.cat([features[:1] * mean_weight, features[1:]])

"""Motion features: what each piece of tissue does in a beat, whatever the gain, shadows and clutter."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.grid import Floats, Grid
from ..numerics.filters import blur, blur_inside, erode
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.tensors import sum_of_squares
from ..numerics.workers import made_once
from .coarse_frames import CoarseFrames

BACKGROUND_SIGMA = 7.0  # mm, like every length here
_CONTRAST_SIGMA = 12.0
_COARSE_SIGMA = 4.5
# The mean image helps to find the heart, but it depends on the beam's angle and so misplaces walls.
_MEAN_WEIGHT_COARSE, _MEAN_WEIGHT_FINE = 0.7, 0.25
_SOFTENING_SIGMA = 2.0
_SOFT_MEAN_WEIGHT_COARSE, _SOFT_MEAN_WEIGHT_FINE = 0.9, 0.5
_TELLING_ENERGY = 0.6  # of the sector's mean
_LEAST_SECTOR_UNDER_A_BLUR = 0.05
_GOLDEN_STEP, _GOLDEN_RANGE = 40503, 65536  # their ratio is the golden one, which scatters consecutive numbers


class FeatureLevel:
    """Features at one resolution: a volume to sample, and its telling points with what Gauss-Newton needs there.

    The sampler's last channel is the sector. The others can be trusted up to one voxel outside it.
    """

    def __init__(self, features: list[Tensor], sector: Tensor, grid: Grid) -> None:
        self.is_planar = grid.is_planar
        self.sampler = Sampler([*features, sector], grid)
        energy = sum_of_squares(features, sector).mul_(sector)
        telling = (energy > _TELLING_ENERGY * energy.sum() / sector.sum()).flatten().nonzero()[:, 0]
        # In this order the first few are spread over the whole view too.
        order = (telling * _GOLDEN_STEP % _GOLDEN_RANGE).argsort(stable=True)
        self.points = voxel_points(grid, telling[order])  # (4, P)
        self.values, self.gradient = self.sampler.with_slopes(self.points)  # (P, C + 1) and (3, P, C + 1)
        self.values[:, -1] = 0
        self.gradient[..., -1] = 0


class Features:
    """From ``volumes``: the mean image (or one frame), then any components of the voxels' time curves.

    Clips of different kinds share only the outline of the blood, so theirs are ``soft``: blurred, and with more of
    the mean image.
    """

    def __init__(self, volumes: Tensor, inside: Tensor, grid: Grid, soft: bool = False) -> None:
        self._grid, self._inside, self._is_soft = grid, inside, soft
        self._sector = sector = inside.float()
        if soft:
            volumes = blur_inside(volumes, sector, _SOFTENING_SIGMA / grid.spacing)
        background = blur_inside(volumes, sector, BACKGROUND_SIGMA / grid.spacing)
        detail = torch.sub(volumes, background, out=background).mul_(sector)
        energy = torch.stack([detail[0].square(), sum_of_squares(detail[1:], sector)])  # the image, the motion
        usual = energy.sum((1, 2, 3), keepdim=True) / sector.sum()
        # Even out the contrast, but not so far that plain noise would look like structure.
        gain = blur_inside(energy, sector, _CONTRAST_SIGMA / grid.spacing).add_(usual + 1e-20).rsqrt_()
        detail[0] *= gain[0]
        detail[1:] *= gain[1]
        self._detail = detail

    @classmethod
    def of_mixes(cls, frames: CoarseFrames, weights: Floats, soft: bool) -> Features:
        return cls(frames.mix(weights), frames.inside, frames.grid, soft)

    @made_once
    def fine(self) -> FeatureLevel:
        mean_weight = _SOFT_MEAN_WEIGHT_FINE if self._is_soft else _MEAN_WEIGHT_FINE
        return FeatureLevel(_weighted(self._detail, mean_weight), erode(self._inside).float(), self._grid)

    @made_once
    def coarse(self) -> FeatureLevel:
        sigma = _COARSE_SIGMA / self._grid.spacing
        share_inside = blur(self._sector, sigma, step=2).clamp_min(_LEAST_SECTOR_UNDER_A_BLUR)
        features = blur(self._detail, sigma, step=2) / share_inside
        sector = self._sector[::2, ::2, ::2]
        grid = self._grid.part(0, 2, tuple(sector.shape))
        mean_weight = _SOFT_MEAN_WEIGHT_COARSE if self._is_soft else _MEAN_WEIGHT_COARSE
        return FeatureLevel(_weighted(features, mean_weight), sector, grid)


class FeatureStore:
    """A view's features of any mixes of its frames, each made once however many views it is compared with."""

    def __init__(self, frames: CoarseFrames) -> None:
        self._frames = frames
        self._made: dict[tuple[bytes, bool], Features] = {}

    def of_mixes(self, weights: Floats, soft: bool) -> Features:
        key = weights.tobytes(), soft
        if key not in self._made:
            self._made[key] = Features.of_mixes(self._frames, weights, soft)
        return self._made[key]


def _weighted(features: Tensor, mean_weight: float) -> list[Tensor]:
    return [features[0] * mean_weight, *features[1:]]

"""What every metric offers, and the sampling that those on images share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ...core.progress import Progress
from ...core.settings import Settings
from ...numerics.devices import batch_size
from ...numerics.resampling import even_parts
from ...numerics.sampler import VALUES_IN_A_SAMPLE, voxel_points
from ...numerics.tensors import to_array, to_tensor, transposed
from ...numerics.workers import made_once, side_by_side
from ...preparation.working_images import WorkingImage
from ..optimizers.base import Objective
from ..pairing.paired_views import Mixes, PairedViews

_MOST_POINTS = 2**15
_POINTS_AT_1_MM = 2048
_FEWEST_AT_ONCE = 512  # points
_BLURRED_ABOVE = 4.0  # mm of precision; and the blur's sigma and voxel
_LONGEST_STRIDE = 64
_SMALLEST_OVERLAP = 0.1  # of the fixed sector
_MOST_TICKETS = 4096  # of a voxel, in the draw of points
_GOLDEN_RATIO = 0.6180339887498949


class Metric(Objective):
    higher_is_better: bool

    def __init__(self, pair: PairedViews, settings: Settings, progress: Progress) -> None:
        self.pair, self.settings, self.progress = pair, settings, progress

    @abstractmethod
    def scores(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        """The metric itself; NaN where the views barely meet."""

    def costs(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        scores = self.scores(poses, precision)
        return np.where(np.isnan(scores), np.inf, -scores if self.higher_is_better else scores)


@dataclass(frozen=True)
class Samples:
    """Both images at some of the points, for a batch of poses."""

    fixed: Tensor  # (P, C)
    sampled: Tensor  # (B, P, C + 1): the moving image, then its sector; unlike ``moving`` it is contiguous
    weight: Tensor  # (B, P): the voxels that a point stands for; 0 where the moving view does not see it
    full_weight: Tensor  # (P,): the same if it saw everything

    @property
    def moving(self) -> Tensor:
        return self.sampled[..., :-1]


@dataclass(frozen=True)
class Totals:
    """A metric's sums over the whole overlap, for each pose."""

    poses: FixedToMoving
    sums: Floats  # (B, ...)
    voxels: Floats  # (B,), in the overlap
    sector_voxels: float  # of the fixed view

    def mean(self, sums: Floats) -> Floats:
        """NaN where the overlap is a sliver."""
        return sums / np.where(self.voxels > _SMALLEST_OVERLAP * self.sector_voxels, self.voxels, np.nan)


class ImageMetric(Metric, ABC):
    """A metric on sums over the overlap of two images. A subclass makes the images and says what to sum."""

    @abstractmethod
    def images(self) -> tuple[WorkingImage, WorkingImage]: ...

    @abstractmethod
    def sums(self, samples: Samples) -> Tensor:
        """(B, ...): weighted sums over the points, which add up from one lot of samples to the next."""

    @abstractmethod
    def measure(self, totals: Totals) -> Floats: ...

    def importance(self, fixed: WorkingImage) -> Tensor:
        """Where points are best spent. It changes the noise of the sums, not what they estimate."""
        return torch.ones_like(fixed.sector)

    def frames(self, mixes: Mixes, voxel: float | None = None) -> tuple[WorkingImage, WorkingImage]:
        return self.pair.images(mixes, self.progress, voxel or self.settings.voxel_size)

    def scores(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        return self.measure(self.totals(poses, precision))

    def totals(self, poses: FixedToMoving, precision: float) -> Totals:
        points = self._blurred if precision > _BLURRED_ABOVE else self.points
        wanted_stride = np.clip(precision * _MOST_POINTS / _POINTS_AT_1_MM, 1, _LONGEST_STRIDE)
        stride = 2 ** int(np.log2(wanted_stride).round())
        return points.totals(poses, stride, self.sums)

    @made_once
    def _images(self) -> tuple[WorkingImage, WorkingImage]:
        return self.images()

    @made_once
    def points(self) -> Points:
        fixed, moving = self._images
        return Points(fixed, moving, self.importance(fixed))

    @made_once
    def _blurred(self) -> Points:
        fixed, moving = (
            image.blurred(_BLURRED_ABOVE, max(1, round(_BLURRED_ABOVE / image.grid.spacing.mean())))
            for image in self._images
        )
        return Points(fixed, moving, self.importance(fixed))


class Points:
    """Points of the fixed image, stratified by importance, so that every ``stride``-th is a fair sample too."""

    def __init__(self, fixed: WorkingImage, moving: WorkingImage, importance: Tensor) -> None:
        # Whole numbers add up the same way on every device.
        relative = importance / importance.max().clamp_min(1e-20)
        tickets = ((relative * _MOST_TICKETS).ceil().clamp_min(1) * fixed.sector).long()
        running = tickets.flatten().cumsum(0)
        share = int(running[-1]) / _MOST_POINTS
        # Golden-ratio offsets within the strata keep the points from lining up with the grid's rows.
        order = torch.arange(_MOST_POINTS, dtype=torch.float64)
        draws = ((order + order * _GOLDEN_RATIO % 1) * share).long().to(running.device)
        chosen = torch.searchsorted(running, draws, right=True)
        self._points = voxel_points(fixed.grid, chosen)
        self.values = transposed(fixed.channels.flatten(1).index_select(1, chosen))
        self.weights = share / tickets.flatten()[chosen]
        self._moving = moving.sampler()

    def totals(self, poses: FixedToMoving, stride: int, sums_of: Callable[[Samples], Tensor]) -> Totals:
        """Many poses at a few points at a time: nearby poses read the same voxels, which then stay in the cache."""
        points = self._points[:, ::stride].contiguous()
        values = self.values[::stride].contiguous()
        weights = self.weights[::stride] * stride
        device = points.device
        width = max(VALUES_IN_A_SAMPLE, values.shape[1])

        def sums_over(batch: Tensor, part: slice) -> tuple[Tensor, Tensor]:
            moved = self._moving(batch, points[:, part])
            samples = Samples(values[part], moved, moved[..., -1] * weights[part], weights[part])
            return sums_of(samples), samples.weight.sum(1)

        def totals_of(batch: Tensor) -> list[Tensor]:
            parts = even_parts(len(values), batch_size(device, len(batch) * width))
            by_part = side_by_side(partial(sums_over, batch), parts)
            return [torch.stack(each).sum(0, dtype=torch.float64) for each in zip(*by_part, strict=True)]

        batches = to_tensor(poses, device).split(batch_size(device, min(len(values), _FEWEST_AT_ONCE) * width))
        sums, voxels = (to_array(torch.cat(each)) for each in zip(*side_by_side(totals_of, batches), strict=True))
        return Totals(poses, sums, voxels, float(weights.sum()))

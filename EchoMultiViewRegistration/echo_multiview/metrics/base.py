"""What every metric offers, and the sampling that those on images share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..devices import batch_size
from ..grid import Floats
from ..images import Image, frames_image
from ..optimizers.base import Objective
from ..pair import Pair
from ..poses import Poses
from ..progress import Progress
from ..sampler import voxel_points
from ..settings import Settings
from ..tensors import to_array, to_tensor
from ..timing import frame_weights

_MOST_POINTS = 2**15
_POINTS_AT_1_MM = 2048
_BLURRED_ABOVE = 4.0  # mm of precision


class Metric(Objective):
    higher_is_better: bool

    def __init__(self, pair: Pair, settings: Settings, progress: Progress) -> None:
        self.pair, self.settings, self.progress = pair, settings, progress

    @abstractmethod
    def scores(self, poses: Poses, precision: float = 0.0) -> Floats:
        """The metric itself; NaN where the views barely meet."""

    def costs(self, poses: Poses, precision: float = 0.0) -> Floats:
        scores = self.scores(poses, precision)
        return np.where(np.isnan(scores), np.inf, -scores if self.higher_is_better else scores)


@dataclass(frozen=True)
class Samples:
    """Both images at the same points, for a batch of poses. A weighted sum estimates the sum over the overlap."""

    poses: Poses
    fixed: Tensor  # (P, C)
    sampled: Tensor  # (B, P, C + 1): the moving image, then its sector; unlike ``moving`` it is contiguous
    weight: Tensor  # (B, P): the voxels that a point stands for; 0 where the moving view does not see it
    full_weight: Tensor  # (P,): the same if it saw everything

    @property
    def moving(self) -> Tensor:
        return self.sampled[..., :-1]

    def mean(self, values: Tensor) -> Floats:
        """Of values (B, P) over the overlap; NaN where that is under a tenth of the fixed sector."""
        voxels = self.weight.sum(1)
        means = ((values * self.weight).sum(1) / voxels).where(voxels > 0.1 * self.full_weight.sum(), torch.nan)
        return to_array(means).astype(np.float64)


class ImageMetric(Metric, ABC):
    """A metric on sums over the overlap of two images. A subclass makes the images and says what to sum."""

    @abstractmethod
    def images(self) -> tuple[Image, Image]: ...

    @abstractmethod
    def measure(self, samples: Samples) -> Floats: ...

    def importance(self, fixed: Image) -> Tensor:
        """Where points are best spent. It changes the noise of the sums, not what they estimate."""
        return torch.ones_like(fixed.sector)

    def frames_at(self, phases: Floats, voxel: float | None = None) -> tuple[Image, Image]:
        smooth, voxel = self.settings.time_interpolation == "smooth", voxel or self.settings.voxel_size
        fixed, moving = (
            frames_image(view, frame_weights(view.places, timing, phases, smooth), self.progress.item(side, 2), voxel)
            for side, (view, timing) in enumerate(self.pair.sides)
        )
        return fixed, moving

    def scores(self, poses: Poses, precision: float = 0.0) -> Floats:
        return np.concatenate([self.measure(samples) for samples in self.sample(poses, precision)])

    def sample(self, poses: Poses, precision: float) -> Iterator[Samples]:
        points = self._blurred if precision > _BLURRED_ABOVE else self._sharp
        stride = 2 ** int(np.clip(np.log2(precision * _MOST_POINTS / _POINTS_AT_1_MM + 1e-9).round(), 0, 6))
        return points.sample(poses, stride)

    @cached_property
    def _images(self) -> tuple[Image, Image]:
        return self.images()

    @cached_property
    def _sharp(self) -> _Points:
        fixed, moving = self._images
        return _Points(fixed, moving, self.importance(fixed))

    @cached_property
    def _blurred(self) -> _Points:
        fixed, moving = (image.blurred(4.0, max(1, round(4 / image.grid.spacing.mean()))) for image in self._images)
        return _Points(fixed, moving, self.importance(fixed))


class _Points:
    """Points of the fixed image, stratified by importance, so that every ``stride``-th is a fair sample too."""

    def __init__(self, fixed: Image, moving: Image, importance: Tensor) -> None:
        # Whole numbers add up the same way on every device.
        tickets = ((importance / importance.max().clamp_min(1e-20) * 4096).ceil().clamp_min(1) * fixed.sector).long()
        running = tickets.flatten().cumsum(0)
        share = int(running[-1]) / _MOST_POINTS
        # Golden-ratio offsets within the strata keep the points from lining up with the grid's rows.
        order = torch.arange(_MOST_POINTS, dtype=torch.float64)
        draws = ((order + order * 0.6180339887498949 % 1) * share).long().to(running.device)
        chosen = torch.searchsorted(running, draws, right=True)
        self._points = voxel_points(fixed.grid, chosen)
        self._values = fixed.channels.flatten(1)[:, chosen].T
        self._weights = share / tickets.flatten()[chosen]
        self._moving = moving.sampler()

    def sample(self, poses: Poses, stride: int) -> Iterator[Samples]:
        points, values = self._points[:, ::stride].contiguous(), self._values[::stride].contiguous()
        weights = self._weights[::stride] * stride
        size = batch_size(points.device, len(values) * max(8, values.shape[1]))
        for first in range(0, len(poses), size):
            batch = poses[first : first + size]
            moved = self._moving(to_tensor(batch, points.device), points)
            yield Samples(batch, values, moved, moved[..., -1] * weights, weights)

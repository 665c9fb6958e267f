"""The first paper's plainest baseline: squared differences of brightness, over all frames."""

from __future__ import annotations

from ..grid import Floats
from ..images import Image
from .base import ImageMetric, Samples


class SquaredDifference(ImageMetric):
    """A mean rather than a sum, which would be least where the views do not meet at all."""

    higher_is_better = False

    def images(self) -> tuple[Image, Image]:
        fixed, moving = self.frames_at(self.pair.phases)
        return fixed.trimmed(), moving.trimmed()

    def measure(self, samples: Samples) -> Floats:
        difference = samples.moving - samples.fixed
        return samples.mean(difference.square_().mean(-1))

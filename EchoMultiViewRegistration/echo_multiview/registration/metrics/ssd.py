"""The plainest baseline of Peressutti et al.: squared differences of brightness, over all frames."""

from __future__ import annotations

from torch import Tensor

from ...core.grid import Floats
from ...preparation.working_images import WorkingImage
from .base import ImageMetric, Samples, Totals


class SquaredDifference(ImageMetric):
    """A mean rather than a sum, which would be least where the views do not meet at all."""

    higher_is_better = False

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        fixed, moving = self.frames(self.pair.pairing.one_beat())
        return fixed.trimmed(), moving.trimmed()

    def sums(self, samples: Samples) -> Tensor:
        return ((samples.moving - samples.fixed).square_().mean(-1) * samples.weight).sum(1)

    def measure(self, totals: Totals) -> Floats:
        return totals.mean(totals.sums)

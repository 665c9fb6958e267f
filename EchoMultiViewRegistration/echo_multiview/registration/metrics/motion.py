"""Our own metric: the correlation of motion features, times the root of the share of them that both views see."""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...core.poses import Poses
from ...numerics.devices import batch_size
from ..correlation import Fit
from .base import Metric

_COARSE_ABOVE = 2.0  # mm of precision


class MotionMetric(Metric):
    higher_is_better = True

    def scores(self, poses: Poses, precision: float = 0.0) -> Floats:
        return np.concatenate([fit.score for fit in self._fits(poses, precision)])

    def costs(self, poses: Poses, precision: float = 0.0) -> Floats:
        # Close to the answer, the reward for overlap would only pull the sectors together.
        fits = self._fits(poses, precision)
        return -np.concatenate(
            [fit.correlation * np.sqrt(np.minimum(fit.share, 1 if precision > _COARSE_ABOVE else 0.3)) for fit in fits]
        )

    def newton_step(self, pose: Poses, precision: float, free: Floats) -> Floats:
        return self._fits(pose[None], precision)[0].step[0] * free

    def _fits(self, poses: Poses, precision: float) -> list[Fit]:
        correlation = self.pair.coarse if precision > _COARSE_ABOVE else self.pair.fine
        size = batch_size(self.pair.fixed.device, 20_000)
        return [correlation.fit(poses[first : first + size]) for first in range(0, len(poses), size)]

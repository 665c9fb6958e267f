"""Our own metric: the correlation of motion features, times the root of the share of them that both views see."""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ...numerics.devices import batch_size
from ..correlation import Fit
from .base import Metric

_COARSE_ABOVE = 2.0  # mm of precision
_AMPLE_SHARE = 0.3
_VALUES_FOR_A_POSE = 20_000


class MotionMetric(Metric):
    higher_is_better = True

    def scores(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        return np.concatenate([fit.score for fit in self._fits(poses, precision)])

    def costs(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        # Close to the answer, the reward for overlap would only pull the sectors together.
        fits = self._fits(poses, precision)
        ample = 1.0 if precision > _COARSE_ABOVE else _AMPLE_SHARE
        return -np.concatenate([fit.correlation * np.sqrt(np.minimum(fit.share, ample)) for fit in fits])

    def newton_step(self, pose: FixedToMoving, precision: float, free: Floats) -> Floats:
        return self._fits(pose[None], precision)[0].step[0] * free

    def _fits(self, poses: FixedToMoving, precision: float) -> list[Fit]:
        correlation = self.pair.features.coarse if precision > _COARSE_ABOVE else self.pair.features.fine
        size = batch_size(self.pair.fixed.device, _VALUES_FOR_A_POSE)
        return [correlation.fit(poses[first : first + size]) for first in range(0, len(poses), size)]

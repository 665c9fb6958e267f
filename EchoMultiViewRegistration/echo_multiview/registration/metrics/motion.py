"""Our own metric: the correlation of motion features, times the root of the share of them that both views see."""

from __future__ import annotations

import numpy as np

from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ..correlation import Fit
from .base import Metric

_COARSE_ABOVE = 2.0  # mm of precision
_AMPLE_SHARE = 0.3


class MotionMetric(Metric):
    higher_is_better = True

    def scores(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        return self._fit(poses, precision).score

    def costs(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        # Close to the answer, the reward for overlap would only pull the sectors together.
        fit = self._fit(poses, precision)
        ample = 1.0 if precision > _COARSE_ABOVE else _AMPLE_SHARE
        return -fit.correlation * np.sqrt(np.minimum(fit.share, ample))

    def newton_step(self, pose: FixedToMoving, precision: float, free: Floats) -> Floats:
        return self._fit(pose[None], precision).step[0] * free

    def _fit(self, poses: FixedToMoving, precision: float) -> Fit:
        features = self.pair.features
        return (features.coarse if precision > _COARSE_ABOVE else features.fine).fit(poses)

"""Choosing each frame's partners, once both rhythms are on one scale.

A pair of frames costs (difference in contraction / 0.1)^2; more if one empties while the other fills, or if they lie
far apart in phase; and less the more alike their pictures are. That last term decides between copies of one clip,
whose pictures are nearly equal, and matters little between true views, whose noise outweighs it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.mapping import normalise_rows
from ...core.rhythm import END_SYSTOLE, Rhythm
from ...core.timing import beats_between

_CONTRACTION_SCALE, _PHASE_SCALE = 0.1, 0.2  # differences that cost 1
_COST_OF_OPPOSITE_STROKES = 4.0
_PICTURE_WEIGHT = 12.0  # of log(1 - likeness)
_LIKENESS_OF_VIEWS, _PERFECT_LIKENESS = 0.45, 0.999  # up to the first, it says more about noise than about the heart
_ALMOST_AS_GOOD = 0.4  # cost; another beat's frame contributes if it is within this of the best
_SAME_STATE = 0.14  # contraction
_SAME_PICTURE = 0.85  # likeness
_NEAR_A_TURN = 0.15  # contraction; there a heart hardly moves either way


class Partners:
    """``likeness`` (fixed frames, moving frames) is 1 for equal pictures and 0 for unrelated ones."""

    def __init__(self, fixed: Rhythm, moving: Rhythm, likeness: Floats | None = None) -> None:
        gaps = abs(fixed.contraction[:, None] - moving.contraction)
        are_opposite = _strokes(fixed)[:, None] * _strokes(moving) < 0
        costs = np.square(gaps / _CONTRACTION_SCALE) + _COST_OF_OPPOSITE_STROKES * are_opposite
        costs += np.square(beats_between(fixed.phases[:, None], moving.phases) / _PHASE_SCALE)
        is_mid_stroke = abs(fixed.contraction - 0.5) < 0.5 - _NEAR_A_TURN
        self._are_alike = (gaps <= _SAME_STATE) & ~(are_opposite & is_mid_stroke[:, None])
        if likeness is not None:
            costs += _PICTURE_WEIGHT * np.log(1 - likeness.clip(_LIKENESS_OF_VIEWS, _PERFECT_LIKENESS))
            self._are_alike |= (likeness > _SAME_PICTURE) & (likeness == likeness.max(1, keepdims=True))
        self._costs = np.nan_to_num(costs, nan=np.inf)
        self._are_alike &= np.isfinite(self._costs)
        self._are_alike.flat[self._costs.argmin()] = True  # so that there is always one pair to compare

    def weights(self, every_row: bool = False) -> Floats:
        """Over the best frame of each good beat. With ``every_row``, a usable frame gets its best however poor."""
        costs = self._costs if every_row else np.where(self._are_alike, self._costs, np.inf)
        around = np.pad(costs, ((0, 0), (1, 1)), constant_values=np.inf)
        is_best_in_its_beat = (costs < around[:, :-2]) & (costs <= around[:, 2:])
        least = np.nan_to_num(costs.min(1, keepdims=True), posinf=0)
        excess = costs - least
        return normalise_rows(np.exp(-excess) * (is_best_in_its_beat & (excess <= _ALMOST_AS_GOOD)))

    def best_pairs(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The fixed and the moving frames' numbers: every frame of either clip with its best partner, if it has one."""
        costs = np.where(self._are_alike, self._costs, np.inf)
        is_best = (costs == costs.min(0)) | (costs == costs.min(1, keepdims=True))
        fixed, moving = np.nonzero(is_best & self._are_alike)
        return fixed, moving


def _strokes(rhythm: Rhythm) -> Floats:
    """1 while the heart empties, -1 while it fills, and 0 where it turns."""
    return np.sign(rhythm.phases) * np.sign(END_SYSTOLE - rhythm.phases)

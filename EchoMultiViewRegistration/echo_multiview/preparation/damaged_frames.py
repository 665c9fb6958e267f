"""Finding the frames of a clip that are black or corrupt."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.grid import Floats

_MOST_SAMPLES = 1500
_BLANK_VARIANCE = 0.02  # of that of a usual frame
# A corrupt frame differs from the median frame by more than both of these, in mean square. The one systolic frame of a
# slow clip can reach 4.6 and 0.43.
_MOST_OVER_USUAL_CHANGE = 5.0
_MOST_OVER_CONTRAST = 0.5
_USUAL_PERCENTILE = 70


def find_usable_frames(samples: Floats) -> NDArray[np.bool_]:
    """From voxels (frames, samples) of the sector. No heartbeat changes as much of the picture as damage does."""
    samples = samples[:, :: 1 + samples.shape[1] // _MOST_SAMPLES]
    variances = samples.var(1)
    usable = variances >= _BLANK_VARIANCE * np.percentile(variances, _USUAL_PERCENTILE)
    median_frame = np.sort(samples[usable], 0)[usable.sum() // 2]
    changes = np.square(samples - median_frame).mean(1)
    usual_change = np.percentile(changes[usable], _USUAL_PERCENTILE)
    limit = max(_MOST_OVER_USUAL_CHANGE * usual_change, _MOST_OVER_CONTRAST * median_frame.var())
    return usable & (changes <= limit)


def stand_ins(usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each frame, the number of the nearest usable one."""
    candidates = np.flatnonzero(usable)
    return candidates[abs(np.arange(len(usable))[:, None] - candidates).argmin(1)]


def usable_frames(frames: NDArray[Any], usable: NDArray[np.bool_]) -> NDArray[Any]:
    """Or all, if none is. They are copied only if some are left out."""
    return frames if usable.all() or not usable.any() else frames[usable]

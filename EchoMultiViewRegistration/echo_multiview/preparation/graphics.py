"""Taking the text, scales and traces off a 2D cine. Speckle never stands still, and they do, or are thin."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sector import Voxels, enclosed, grown, without_specks

_LINE_RADIUS = 1 / 150  # of the picture's longer side: what is no thicker than twice this is drawn, not scanned
_SMALLEST_PART = 0.1  # of the largest moving part; a clock or a counter is smaller
_SMALLEST_SECTOR = 0.1  # of the picture
_LEAST_PLAIN_SURROUND = 0.7  # the share of the sector's rim that is background
# Shares of the clip's contrast.
_MOST_FROM_BACKGROUND = 0.02
_FAINTEST_GRAPHIC = 0.2


def without_graphics(frames: NDArray[Any]) -> NDArray[Any] | None:
    """A copy with only background outside the sector. None if it has no graphics, or no sector on a plain ground."""
    darkest, brightest = frames.min(0), frames.max(0)
    radius = max(1, round(_LINE_RADIUS * max(darkest.shape)))
    sector = enclosed(_large_parts(without_specks(brightest > darkest, radius)))
    rim = grown(sector, radius) & ~sector
    if sector.mean() < _SMALLEST_SECTOR or not rim.any():
        return None
    background = np.quantile(brightest[rim].astype(np.float64), 0.5, method="lower")
    contrast = float(brightest[sector].max()) - float(darkest[sector].min())
    from_background = abs(brightest.astype(np.float32) - background) / contrast
    # Otherwise still tissue surrounds what moves, as in a rendering without noise.
    is_on_plain_ground = (from_background[rim] <= _MOST_FROM_BACKGROUND).mean() >= _LEAST_PLAIN_SURROUND
    has_graphics = (from_background[~sector & ~rim] > _FAINTEST_GRAPHIC).any()
    if not (is_on_plain_ground and has_graphics):
        return None
    return np.where(sector, frames, frames.dtype.type(background))


def _large_parts(region: Voxels) -> Voxels:
    from scipy import ndimage  # slow to import, and needed for 2D alone

    parts, _ = ndimage.label(region)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return region & (sizes >= _SMALLEST_PART * sizes.max())[parts]

"""Making padding that is nearly constant exactly so, since all later steps know the sector by that.

Stray values, ringing, a noise floor and frames scaled one by one all leave the padding flat in the mean of the
frames, where even dark blood is not. The corners of the box, which a sector does not reach, tell its level and noise.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.grid import Floats, Grid
from .kind import has_thick_slices
from .sector import Voxels, enclosed, grown, without_specks

# Shares of the clip's contrast.
_FAINTEST_ECHO = 0.002  # half a grey level in 255
_MOST_NOISE = 0.04  # the padding's standard deviation in one frame
_SURELY_ECHO = 0.1  # kept however thin it is

_CONTRAST_PERCENTILES = (0.5, 99.5)
_CORNER_SHARE = 1 / 8  # of each side
_NOISE_WIDTHS = 4.0  # standard deviations of the padding's mean, beyond which a voxel holds an echo
_MOST_CORNER_NOISE = 2.0  # over that of the quietest corner
_MAD_TO_DEVIATION = 1.4826
_LEAST_FALSE_SECTOR = 0.01  # of the box
_FEWEST_STRAYS = 0.0005  # of the box; fewer enclose next to nothing
_LEAST_OPPOSITE_ECHO = 0.1  # of the strong echoes, for the padding to be a middle grey


@dataclass(frozen=True)
class _Padding:
    levels: Floats  # by frame
    steady: NDArray[np.bool_]  # the frames in which it is flat; the others are corrupt
    mean: float  # over those frames
    threshold: float  # how far the mean of an echo is from that
    contrast: float
    varies_by_frame: bool
    value: float  # that it is given

    def deviation(self, frames: NDArray[Any]) -> Floats:
        """The mean of the steady frames, less the padding."""
        total = np.zeros(frames.shape[1:], np.float32)
        for number in np.flatnonzero(self.steady):
            total += frames[number]
        return np.nan_to_num(total / self.steady.sum() - self.mean)

    def echoes(self, deviation: Floats) -> Voxels:
        brighter = np.count_nonzero(deviation > _SURELY_ECHO * self.contrast)
        darker = np.count_nonzero(deviation < -_SURELY_ECHO * self.contrast)
        if min(brighter, darker) > _LEAST_OPPOSITE_ECHO * (brighter + darker):
            strength = abs(deviation)
        else:  # what lies beyond the padding, on the side away from the echoes, is ringing
            strength = deviation if brighter >= darker else -deviation
        return without_specks(strength > self.threshold) | (strength > _SURELY_ECHO * self.contrast)


def with_constant_padding(
    frames: NDArray[Any], samples: NDArray[Any], grid: Grid, sector: Voxels
) -> NDArray[Any] | None:
    """A copy of the frames with one value outside the true sector. None if that is so already, or there is no padding.

    ``samples`` are finite voxels on a coarse lattice, and ``sector`` is theirs if the padding is taken as exact.
    """
    if has_thick_slices(grid):  # MR, whose air and lungs are data
        return None
    padding = _measure(_corners(samples), samples)
    if padding is None:
        return None
    true_sector = enclosed(padding.echoes(padding.deviation(samples)))
    if not true_sector.any() or not _is_worth_cleaning(sector, true_sector):
        return None

    outside = ~enclosed(padding.echoes(padding.deviation(frames)))
    cleaned = np.array(frames, order="C")
    for frame, level in zip(cleaned, padding.levels, strict=True):
        if padding.varies_by_frame:
            frame[...] = _within_type(frame + np.float32(padding.value - level), frame.dtype)
        np.putmask(frame, outside, _within_type(np.array(padding.value), frame.dtype))
    return cleaned


def _is_worth_cleaning(sector: Voxels, true_sector: Voxels) -> bool:
    """A faint fringe on a clean sector is not. Lone strays are, as they enclose far more at full resolution."""
    false_sector = sector & ~grown(true_sector)
    if false_sector.mean() >= _LEAST_FALSE_SECTOR:
        return True
    places = np.argwhere(false_sector)
    if len(places) < _FEWEST_STRAYS * sector.size:
        return False
    neighbours = places[:, None] + np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    has_neighbour = np.pad(sector, 1)[tuple((neighbours + 1).T)].any(0)
    return bool(np.count_nonzero(~has_neighbour) >= _FEWEST_STRAYS * sector.size)


def _corners(samples: NDArray[Any]) -> Floats:
    """(corners, frames, voxels)."""
    ends = []
    for length in samples.shape[1:]:
        side = max(1, round(length * _CORNER_SHARE))
        ends.append([slice(side), slice(-side, None)] if length > 1 else [slice(None)])
    blocks = [samples[(slice(None), *box)] for box in itertools.product(*ends)]
    return np.stack(blocks).reshape(len(blocks), len(samples), -1).astype(np.float32)


def _measure(corners: Floats, samples: NDArray[Any]) -> _Padding | None:
    """None unless at least half of the corners are flat and alike."""
    low, high = np.percentile(samples[:, ::2, ::2, ::2].astype(np.float32), _CONTRAST_PERCENTILES)
    contrast = float(high - low)
    faintest = _FAINTEST_ECHO * contrast

    means = corners.mean(1)  # (corners, voxels)
    centres = np.median(means, 1)
    spreads = _deviation(means)
    is_flat = spreads <= _MOST_CORNER_NOISE * spreads.min() + faintest
    tolerance = spreads.min() + faintest
    is_alike = (abs(centres[:, None] - centres) <= tolerance) & is_flat & is_flat[:, None]
    chosen = is_alike[is_alike.sum(1).argmax()]
    if contrast == 0 or 2 * chosen.sum() < len(corners):
        return None

    values = np.concatenate(corners[chosen], 1)  # (frames, voxels)
    noise = _deviation(values)
    steady = noise <= _MOST_NOISE * contrast
    if 2 * steady.sum() <= len(steady):
        return None
    levels = np.median(values, 1)
    usual_level = float(np.median(levels[steady]))
    usual_noise = float(np.median(noise))
    mean = values[steady].mean(0)
    # Rounding alone moves the median of a noise floor by a grey level from frame to frame.
    varies_by_frame = bool(np.ptp(levels[steady]) > 2 * values[steady].std(1).min())
    is_noise_on_black = not varies_by_frame and abs(usual_level) <= _NOISE_WIDTHS * usual_noise + faintest
    return _Padding(
        levels=levels,
        steady=steady,
        mean=float(np.median(mean)),
        threshold=max(faintest, _NOISE_WIDTHS * float(_deviation(mean))),
        contrast=contrast,
        varies_by_frame=varies_by_frame,
        value=0.0 if is_noise_on_black else usual_level,
    )


def _deviation(values: Floats) -> Floats:
    """The standard deviation along the last axis, from the median, so that a sector's tip or some text is ignored."""
    return _MAD_TO_DEVIATION * np.median(abs(values - np.median(values, -1, keepdims=True)), -1)


def _within_type(values: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)

"""From colour frames to B-mode: a scanner's tint is undone, and colour flow is taken out.

A tint gives each brightness one colour, which changes smoothly from dark to bright. Flow is any strong colour away
from that curve. A *shade* is a colour divided by its brightest channel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .grid import Floats

RGB_OR_RGBA = (3, 4)  # values to a voxel

_SAMPLES_PER_FRAME = 8000
_BANDS = 16  # of brightness, each with its own tint
_FEWEST_IN_A_BAND = 20
_DARK = 0.125  # of white; below it, compression decides the colour
_LEAST_SATURATION = 0.35  # white text on a tinted picture is not flow
_MOST_TINT_ERROR = 0.3  # in any channel of a shade
_COLOUR_NOISE = 0.04  # of white
_LEAST_FLOW = 0.002  # of the pixels that are not dark
_BLOOD_PERCENTILE = 10  # of B-mode


def to_grey(colour: NDArray[Any]) -> NDArray[Any]:
    """The brightest of red, green and blue, which leaves grey as it is and undoes a scanner's tint."""
    return np.maximum(np.maximum(colour[..., 0], colour[..., 1]), colour[..., 2])


def to_b_mode(frames: Sequence[NDArray[Any]] | NDArray[Any]) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Grey frames from RGB or RGBA ones, with dark blood where they showed flow, and the notes for the clip."""
    grey = np.stack([to_grey(frame) for frame in frames])
    samples = _sample(frames)
    brightness = to_grey(samples)
    white = float(brightness.max(initial=0))
    lit = samples[brightness > _DARK * white]
    if not len(lit):
        return grey, ()
    tints = _find_tints(lit, white)
    flow_share = _is_flow(lit, tints, white).mean()
    if flow_share < _LEAST_FLOW:
        return grey, ()

    blood = np.percentile(brightness[brightness > 0], _BLOOD_PERCENTILE)
    # Never brighter than the pixel is at other times, so that an ECG trace leaves nothing in the padding.
    filling = np.fmin(grey.min(0), min(blood, _DARK * white)).astype(grey.dtype)
    for colour, frame in zip(frames, grey, strict=True):
        suspects = (frame > _DARK * white) & (_dimmest(colour) < (1 - _LEAST_SATURATION) * frame)
        suspects[suspects] = _is_flow(colour[suspects][:, :3].astype(np.float32), tints, white)
        frame[suspects] = filling[suspects]
    return grey, (f"Colour flow or graphics cover {flow_share:.1%} of the picture, and were read as dark blood.",)


def _sample(frames: Sequence[NDArray[Any]] | NDArray[Any]) -> Floats:
    """(pixels, 3), from scattered places that are the same on every run."""
    shape = frames[0].shape[:-1]
    places = tuple(np.random.default_rng(0).integers(0, shape, (_SAMPLES_PER_FRAME, len(shape))).T)
    samples = np.concatenate([frame[places][:, :3] for frame in frames]).astype(np.float32)
    return samples[np.isfinite(samples).all(1)]


def _find_tints(colours: Floats, white: float) -> Floats:
    """(bands, 3): the shade of B-mode, followed upwards from the dark half, where flow is rare."""
    brightness = to_grey(colours)
    shades = colours / brightness[:, None]
    bands = _band(brightness, white)
    tint = np.median(shades[brightness <= np.median(brightness)], 0)
    tints = np.empty((_BANDS, 3), np.float32)
    for band in range(_BANDS):
        in_band = shades[bands == band]
        alike = in_band[abs(in_band - tint).max(1) < _MOST_TINT_ERROR]
        if len(alike) >= _FEWEST_IN_A_BAND:
            tint = np.median(alike, 0)
        tints[band] = tint
    return tints


def _is_flow(colours: Floats, tints: Floats, white: float) -> NDArray[np.bool_]:
    brightness = to_grey(colours)
    expected = tints[_band(brightness, white)] * brightness[:, None]
    is_off_tint = to_grey(abs(colours - expected)) > _MOST_TINT_ERROR * brightness + _COLOUR_NOISE * white
    return is_off_tint & (_dimmest(colours) < (1 - _LEAST_SATURATION) * brightness)


def _band(brightness: Floats, white: float) -> NDArray[np.intp]:
    return np.minimum(brightness * (_BANDS / white), _BANDS - 1).astype(np.intp)


def _dimmest(colour: NDArray[Any]) -> NDArray[Any]:
    return np.minimum(np.minimum(colour[..., 0], colour[..., 1]), colour[..., 2])

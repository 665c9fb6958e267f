"""Telling plain echo, whose blood is dark, from contrast echo and cine MR, whose blood is bright."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.grid import Floats, Grid
from ..core.kinds import CONTRAST, ECHO, MR
from ..numerics.array_algebra import eigh

_THICKEST_ECHO_SLICE = 3.0  # pixels
# However coarse its pixels, a stack has slices of at least this many millimetres, and this many pixels.
_THINNEST_MR_SLICE, _LEAST_SLICE_OVER_PIXEL = 4.9, 1.5
_SLIGHT_DOUBT = 0.05
_FULL_BOX = 0.9  # share of it with data; no sector has that much
# Of the evidence for dark blood, which is about 0.5 in a resting heart and less in a fast or failing one.
_BRIGHT_BELOW, _SURELY_DARK = -0.3, 0.3


@dataclass(frozen=True)
class KindGuess:
    kind: str
    doubt: float = 0.0  # above 0, the opposite brightness of blood is worth a try; the more, the sooner


def has_thick_slices(grid: Grid) -> bool:
    """As cine MR has. Echo that was made coarse is so along all its axes."""
    finest, pixel, thickness = np.sort(grid.spacing)
    is_coarse_stack = thickness >= max(_THINNEST_MR_SLICE, _LEAST_SLICE_OVER_PIXEL * pixel)
    return not grid.is_planar and bool(is_coarse_stack or thickness > _THICKEST_ECHO_SLICE * finest)


def guess_kind(grid: Grid, filled: float, evidence: float) -> KindGuess:
    """``filled`` is the share of the box that is not padding. ``evidence`` is that for dark blood."""
    if has_thick_slices(grid) and filled > _FULL_BOX:
        return KindGuess(MR)
    if has_thick_slices(grid):  # MR that has been cut, or echo that has been resampled
        return KindGuess(ECHO if evidence > _SURELY_DARK else MR, _SLIGHT_DOUBT)
    if evidence < _BRIGHT_BELOW:
        return KindGuess(MR if filled > _FULL_BOX else CONTRAST, max(_SLIGHT_DOUBT, 1 + evidence))
    return KindGuess(ECHO, max(0.0, _SURELY_DARK - evidence) / (_SURELY_DARK - _BRIGHT_BELOW))


def dark_blood_evidence(gram: Floats, brightness: Floats) -> float:
    """Systole is the briefer extreme of a beat, and in it muscle takes the place of blood.

    So this is the skewness of the frames' first principal component, times its correlation with their brightness.
    """
    curve = eigh(gram)[1][:, -1] * np.sqrt(len(gram))
    brightening = curve @ brightness / (np.linalg.norm(brightness) * np.sqrt(len(gram)) + 1e-30)
    return float(np.clip(brightening * np.mean(curve**3), -1, 1))

"""A first look at a clip through a few thousand of its voxels: its padding, size, brightness and rhythm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.clip import Clip
from ..core.grid import Floats, Grid
from ..numerics.tensors import to_array, to_tensor
from .sector import find_sector

_SAMPLES_PER_AXIS = 32
_ADULT_SECTOR_SIZES = (105.0, 175.0)  # mm


@dataclass(frozen=True)
class Survey:
    padding: float  # the value outside the sector
    darkest: float
    brightest: float
    sector: NDArray[np.bool_]
    grid: Grid  # of that coarse sector
    size: float  # the side of a cube (in 2D, a square) as large as the sector, mm
    gram: Floats  # inner products of the frames, less their mean
    brightness: Floats  # of the moving tissue, by frame

    @cached_property
    def is_still(self) -> bool:
        """Too few frames for a beat, or a frozen one."""
        if len(self.gram) < 3:
            return True
        variances = np.linalg.eigvalsh(self.gram)[1:]  # noise spreads evenly over these, and motion does not
        return bool(variances[-1] <= 1.12 * np.median(variances[:-1]))

    def without_nan(self, voxels: Tensor, source: NDArray[Any]) -> Tensor:
        """``voxels``, taken from ``source``, with padding wherever they are not finite."""
        return voxels.nan_to_num(self.padding, self.padding, self.padding) if source.dtype.kind == "f" else voxels

    def mix(self, frames: NDArray[Any], weights: Floats, device: torch.device) -> Tensor:
        """Of the frames, or of a box cut from them. It may share their memory, so never write to it."""
        mixed, *others = (self.without_nan(to_tensor(frames[n], device), frames) for n in np.flatnonzero(weights))
        if not others:
            return mixed
        return torch.tensordot(to_tensor(weights[weights != 0], device), torch.stack([mixed, *others]), 1)


def survey(clip: Clip) -> Survey:
    step_k, step_j, step_i = steps = [max(1, length // _SAMPLES_PER_AXIS) for length in clip.grid.shape]
    samples = np.array(clip.frames[:, ::step_k, ::step_j, ::step_i], order="C")
    padding = _padding_value(samples[0])
    if samples.dtype.kind == "f":
        finite = np.isfinite(samples)
        padding = padding if np.isfinite(padding) else float(samples[finite].min(initial=0))
        samples[~finite] = padding
    darkest, brightest = samples.min(0), samples.max(0)
    if darkest.min() == brightest.max():
        padding = 0.0  # one value fills the box, so there is no padding
    sector = to_array(find_sector(to_tensor((darkest != padding) | (brightest != padding)).bool()))
    inside = samples.reshape(len(samples), -1).take(np.flatnonzero(sector), 1).astype(np.float32)
    if inside.size == 0:
        inside = samples[:, :1, 0, 0].astype(np.float32)
    cell = (clip.grid.spacing * steps[::-1])[: 2 if clip.grid.is_planar else 3]
    motion = (inside - inside[0]) / (np.ptp(inside) or 1)
    motion -= motion.mean(0)
    return Survey(
        padding=padding,
        darkest=float(inside.min()),
        brightest=float(inside.max()),
        sector=sector,
        grid=clip.grid.part(0, steps[::-1], sector.shape),
        size=float((sector.sum() * cell.prod()) ** (1 / len(cell))),
        gram=(motion @ motion.T).astype(np.float64),
        brightness=(motion @ np.square(motion).mean(0)).astype(np.float64),
    )


def common_scale(surveys: list[Survey]) -> float:
    """1 for sectors of the usual size; less for a fetal or zoomed study, in proportion."""
    size = np.exp(np.mean(np.log([survey.size or 1 for survey in surveys])))
    return float(size / np.clip(size, *_ADULT_SECTOR_SIZES))


def _padding_value(volume: NDArray[Any]) -> float:
    """From the faces of the box, most of which lie outside a sector: the darkest if common, or the commonest."""
    faces = np.concatenate(
        [volume.take([0, -1], axis).ravel() for axis in range(3) if volume.shape[axis] > 1] or [volume.ravel()]
    )
    values, counts = np.unique(faces, return_counts=True)
    return float(values[0 if counts[0] > 0.2 * len(faces) else counts.argmax()])

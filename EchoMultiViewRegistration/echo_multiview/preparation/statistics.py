"""A first look at a clip through a few thousand of its voxels: its padding, size, brightness and rhythm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.clip import Clip
from ..core.grid import Floats, Grid
from ..core.kinds import ECHO, MR
from ..numerics.array_algebra import eigh, inner_products
from ..numerics.tensors import to_tensor
from ..numerics.workers import made_once
from .damaged_frames import find_usable_frames, stand_ins
from .kind import dark_blood_evidence, guess_kind
from .padding import with_constant_padding
from .scanned import without_writing
from .sector import Voxels, enclosed

FEWEST_FRAMES_IN_MOTION = 3
_SAMPLES_PER_AXIS = 32
_ADULT_SECTOR_SIZES = (105.0, 175.0)  # mm
_LEAST_MOTION_OVER_NOISE = 1.12  # the largest variance among the frames, over the usual one
_COMMON_SHARE_OF_FACES = 0.2


@dataclass(frozen=True, eq=False)
class ClipStatistics:
    clip: Clip  # the one to work on
    padding: float  # the value outside the sector
    darkest: float
    brightest: float
    sector: NDArray[np.bool_]
    grid: Grid  # of that coarse sector
    size: float  # the side of a cube (in 2D, a square) as large as the sector, mm
    usable: NDArray[np.bool_]  # by frame; in the next two, a neighbour stands in for a black or corrupt one
    gram: Floats  # inner products of the frames, less their mean
    brightness: Floats  # of the moving tissue, by frame
    kind: str = ECHO
    kind_doubt: float = 0.0  # as in KindGuess
    had_writing: bool = False  # outside the sector; it may name a patient, so it is gone from ``clip``

    @property
    def has_bright_blood(self) -> bool:
        return self.kind != ECHO

    def with_kind(self, kind: str | None) -> ClipStatistics:
        """As given, or else as guessed."""
        if kind is not None:
            return replace(self, kind=kind)
        evidence = 0.0 if self.is_still else dark_blood_evidence(self.gram, self.brightness)
        guess = guess_kind(self.clip.grid, float(self.sector.mean()), evidence)
        return replace(self, kind=guess.kind, kind_doubt=guess.doubt)

    def without_writing(self) -> ClipStatistics:
        """Itself, or those of a cleaned copy if there is writing outside the sector."""
        plain = without_writing(self.clip.frames, self.usable, self.padding, self.brightest - self.darkest)
        return self if plain is None else replace(_inspect(replace(self.clip, frames=plain)), had_writing=True)

    def with_rhythm_of(self, samples: Floats) -> ClipStatistics:
        """With the rhythm that other samples (frames, n) of the same frames show."""
        gram, brightness = _rhythm_statistics(samples)
        return replace(self, gram=gram, brightness=brightness)

    @made_once
    def is_still(self) -> bool:
        """Too few frames for a beat, or a frozen one."""
        if self.usable.sum() < FEWEST_FRAMES_IN_MOTION:
            return True
        # Noise spreads evenly over the eigenvalues, and motion does not. Removing the mean has made the first zero.
        variances = eigh(self.gram[np.ix_(self.usable, self.usable)])[0][1:]
        return bool(variances[-1] <= _LEAST_MOTION_OVER_NOISE * np.median(variances[:-1]))

    @property
    def is_frozen(self) -> bool:
        """Enough frames for a beat, but all of one moment."""
        return self.is_still and bool(self.usable.sum() >= FEWEST_FRAMES_IN_MOTION)

    def finite(self, voxels: NDArray[Any]) -> NDArray[Any]:
        """Voxels of the clip, with padding wherever they are not finite."""
        if voxels.dtype.kind != "f" or (is_finite := np.isfinite(voxels)).all():
            return voxels
        return np.where(is_finite, voxels, voxels.dtype.type(self.padding))

    def tensor(self, voxels: NDArray[Any], device: torch.device) -> Tensor:
        """The same as floats. It may share their memory, so never write to it."""
        return to_tensor(self.finite(voxels), device)

    def differs_from_padding(self, frames: NDArray[Any]) -> Voxels:
        """For each voxel, in any of those frames."""
        padding = np.array(self.padding).astype(frames.dtype)
        differs = np.fmax.reduce(frames) > padding
        if frames.dtype.kind != "u" or padding > 0:
            differs |= np.fmin.reduce(frames) < padding
        return differs

    def mix(self, frames: NDArray[Any], weights: Floats, device: torch.device) -> Tensor:
        """Of the frames, or of a box cut from them. It may share their memory, so never write to it."""
        mixed, *others = (self.tensor(frames[n], device) for n in np.flatnonzero(weights))
        if not others:
            return mixed
        return torch.tensordot(to_tensor(weights[weights != 0], device), torch.stack([mixed, *others]), 1)


def inspect_clip(clip: Clip) -> ClipStatistics:
    """Its ``clip`` is a cleaned copy if the padding is only nearly constant, or if a 2D cine has writing on it."""
    statistics = _inspect(clip)
    return statistics.without_writing() if clip.grid.is_planar else statistics


def _inspect(clip: Clip) -> ClipStatistics:
    samples, padding, sector = _sample(clip)
    cleaned = with_constant_padding(clip.frames, samples, clip.grid, sector)
    if cleaned is not None:
        clip = replace(clip, frames=cleaned)
        samples, padding, sector = _sample(clip)
    steps = _sampling_steps(clip.grid)
    inside = samples.reshape(len(samples), -1).take(np.flatnonzero(sector), 1).astype(np.float32)
    if inside.size == 0:
        inside = samples[:, :1, 0, 0].astype(np.float32)
    usable = find_usable_frames(inside)
    inside = inside[stand_ins(usable)]
    cell = (clip.grid.spacing * steps[::-1])[: 2 if clip.grid.is_planar else 3]
    gram, brightness = _rhythm_statistics(inside)
    return ClipStatistics(
        clip=clip,
        padding=padding,
        darkest=float(inside.min()),
        brightest=float(inside.max()),
        sector=sector,
        grid=clip.grid.part(0, steps[::-1], sector.shape),
        size=float((sector.sum() * cell.prod()) ** (1 / len(cell))),
        usable=usable,
        gram=gram,
        brightness=brightness,
    )


def common_scale(clips: list[ClipStatistics]) -> float:
    """1 for sectors of the usual size; less for a fetal or zoomed study, in proportion."""
    sectors = [statistics for statistics in clips if statistics.kind != MR] or clips  # MR shows far more than a heart
    size = np.exp(np.mean(np.log([statistics.size or 1 for statistics in sectors])))
    return float(size / np.clip(size, *_ADULT_SECTOR_SIZES))


def _rhythm_statistics(samples: Floats) -> tuple[Floats, Floats]:
    """The Gram matrix and the brightness of samples (frames, n)."""
    motion = (samples - samples[0]) / (np.ptp(samples) or 1)
    motion -= motion.mean(0)
    brightness = inner_products(motion, np.square(motion).mean(0, keepdims=True))[:, 0]
    return inner_products(motion, motion).astype(np.float64), brightness.astype(np.float64)


def _sampling_steps(grid: Grid) -> list[int]:
    return [max(1, length // _SAMPLES_PER_AXIS) for length in grid.shape]


def _sample(clip: Clip) -> tuple[NDArray[Any], float, Voxels]:
    """The frames on a coarse lattice, with padding where they are not finite; that padding; and their sector."""
    step_k, step_j, step_i = _sampling_steps(clip.grid)
    samples = np.array(clip.frames[:, ::step_k, ::step_j, ::step_i], order="C")
    padding = _padding_value(samples[0])
    if samples.dtype.kind == "f":
        finite = np.isfinite(samples)
        padding = padding if np.isfinite(padding) else float(samples[finite].min(initial=0))
        samples[~finite] = padding
    darkest, brightest = samples.min(0), samples.max(0)
    if darkest.min() == brightest.max():
        padding = 0.0  # one value fills the box, so there is no padding
    return samples, padding, enclosed((darkest != padding) | (brightest != padding))


def _padding_value(volume: NDArray[Any]) -> float:
    """From the faces of the box, most of which lie outside a sector: the darkest if common, or the commonest."""
    faces = np.concatenate(
        [volume.take([0, -1], axis).ravel() for axis in range(3) if volume.shape[axis] > 1] or [volume.ravel()]
    )
    values, counts = np.unique(faces, return_counts=True)
    return float(values[0 if counts[0] > _COMMON_SHARE_OF_FACES * len(faces) else counts.argmax()])

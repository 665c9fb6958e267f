"""Telling what was scanned from the text, scales and traces that are burnt in around it, and may name a patient.

Speckle never stands still, and fills one large, thick region. Writing is still, or thin, and is set apart. Regions
are worked out on a coarse lattice, so a clip without writing costs little more than two passes over it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .damaged_frames import usable_frames
from .sector import Voxels, enclosed, grown, without_specks

_COARSE_LENGTH, _COARSE_LENGTH_IN_2D = 64, 128  # voxels along an axis
_NEAR = 2  # steps of the coarse lattice
_SMALLEST_SECTOR = 0.1  # of the box
_LEAST_PLAIN_RIM = 0.7  # the share of a sector's rim that is ground
_DARK_ECHO_PERCENTILE = 10
_SMALLEST_WRITING = 20  # voxels
_LEAST_SHARE_OF_AN_INK = 0.1  # of the voxels of writing, which have one value; the rest are its soft edges
# Shares of the clip's contrast.
_MOST_FROM_THE_GROUND = 0.02
_FAINTEST_WRITING = 0.2
_FAINTEST_BESIDE_MOTION = 0.05  # which leaves no doubt where the sector is
_MOST_FLICKER = 0.02  # of still writing, as compression causes it


def without_writing(
    frames: NDArray[Any], usable: NDArray[np.bool_], padding: float, contrast: float
) -> NDArray[Any] | None:
    """A copy of a recording with only plain ground outside its sector. None if nothing is written there.

    ``usable`` marks the frames that are neither black nor corrupt.
    """
    is_planar = frames.shape[1] == 1
    spans = _Spans.of(usable_frames(frames, usable), padding)
    lattice = _Lattice(frames.shape[1:])
    coarse = spans.on(lattice)

    ground = _ground_around_the_motion(coarse, padding, contrast)
    is_live = ground is not None
    if ground is None:  # the clip is still, a crop, or a rendering without noise
        ground = padding
    # In a volume, what is still but thick and joined to the sector is tissue. On a screen it is a banner.
    body = _bulk(coarse.changes if is_live and is_planar else coarse.differs_from(ground))
    if not body.any():
        return None
    marks = spans.differs_from(ground, (_FAINTEST_BESIDE_MOTION if is_live else _FAINTEST_WRITING) * contrast)
    marks &= ~lattice.near(body)
    if not is_planar and marks.any():  # what changes there is a thin fringe of echoes, unless it is of one ink
        marks &= ~spans.changes | np.isin(spans.highest, _inks(spans.highest[marks]))
    if np.count_nonzero(marks) < _SMALLEST_WRITING:
        return None
    scanned = spans.changes & lattice.near(_bulk(coarse.changes)) if is_live else spans.differs_from(ground)
    return np.where(enclosed(scanned & lattice.near(body)), frames, frames.dtype.type(ground))


def channel_without_writing(frames: NDArray[Any], padding: float) -> NDArray[Any] | None:
    """The same for measured values, such as flow, which may lie in thin and scattered patches.

    So whatever changes is kept, and so is any thick region that is joined to it.
    """
    spans = _Spans.of(frames, padding)
    contrast = float(spans.highest.max()) - float(spans.lowest.min())
    changes = spans.highest.astype(np.float32) - spans.lowest > _MOST_FLICKER * contrast
    lattice = _Lattice(frames.shape[1:])
    has_value = spans.differs_from(padding)
    thick = without_specks(lattice.thinned(has_value))
    seeds = without_specks(lattice.thinned(changes))
    body = _joined(seeds, thick) if seeds.any() else _bulk(thick)
    is_still = has_value & ~changes
    apart = is_still & ~lattice.near(body)
    marks = spans.highest[apart & spans.differs_from(padding, _FAINTEST_WRITING * contrast)]
    if len(marks) < _SMALLEST_WRITING:
        return None
    writing = is_still & grown(np.isin(spans.highest, _inks(marks))) & ~lattice.near(body, steps=0)
    # In a single volume a patch of flow stands still too, and only its many values tell it from writing.
    if changes.any() or body.mean() >= _SMALLEST_SECTOR:
        writing |= apart
    return np.where(writing, frames.dtype.type(padding), frames) if writing.any() else None


def writing_note(name: str) -> str:
    return f"The writing outside the sector of '{name}' is left out."


@dataclass(frozen=True)
class _Spans:
    """Each voxel's lowest and highest value in some frames."""

    lowest: NDArray[Any]
    highest: NDArray[Any]

    @classmethod
    def of(cls, frames: NDArray[Any], padding: float) -> _Spans:
        lowest, highest = np.fmin.reduce(frames), np.fmax.reduce(frames)
        if lowest.dtype.kind != "f":
            return cls(lowest, highest)
        return cls(np.where(np.isfinite(lowest), lowest, padding), np.where(np.isfinite(highest), highest, padding))

    def on(self, lattice: _Lattice) -> _Spans:
        return _Spans(lattice.thinned(self.lowest), lattice.thinned(self.highest))

    @property
    def changes(self) -> Voxels:
        return self.highest > self.lowest

    def differs_from(self, value: float, by_more_than: float = 0.0) -> Voxels:
        above, below = value + by_more_than, value - by_more_than
        if self.highest.dtype.kind in "iu":  # bounds of the voxels' own type spare a conversion of them all
            limits = np.iinfo(self.highest.dtype)
            above, below = min(int(np.floor(above)), limits.max), max(int(np.ceil(below)), limits.min)
        return (self.highest > above) | (self.lowest < below)


class _Lattice:
    """Every few voxels of a box."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        longest = _COARSE_LENGTH_IN_2D if shape[0] == 1 else _COARSE_LENGTH
        self._shape = shape
        self._steps = [-(-length // longest) for length in shape]

    def thinned(self, volume: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(volume[tuple(slice(None, None, step) for step in self._steps)])

    def near(self, region: Voxels, steps: int = _NEAR) -> Voxels:
        """The box's own voxels that lie in a region of the lattice, in its holes, or within some steps of it."""
        near = grown(enclosed(region), steps)
        for axis in (2, 1, 0):
            near = near.repeat(self._steps[axis], axis)
        return near[tuple(map(slice, self._shape))]


def _inks(marks: NDArray[Any]) -> NDArray[Any]:
    """The values that many of the marks share, as those of speckle and flow do not."""
    values, counts = np.unique(marks, return_counts=True)
    return values[counts >= max(_SMALLEST_WRITING, _LEAST_SHARE_OF_AN_INK * len(marks))]


def _ground_around_the_motion(spans: _Spans, padding: float, contrast: float) -> float | None:
    """The one value that surrounds the part that changes, if there is one; then that part is a sector."""
    sector = enclosed(_bulk(spans.changes))
    rim = grown(sector, _NEAR) & ~grown(sector)
    if sector.mean() < _SMALLEST_SECTOR or not rim.any():
        return None
    ground = float(np.quantile(spans.highest[rim].astype(np.float64), 0.5, method="lower"))
    is_plain = 1 - spans.differs_from(ground, _MOST_FROM_THE_GROUND * contrast)[rim].mean() >= _LEAST_PLAIN_RIM
    # A screen may have a border of another grey than its ground; but even tissue is not darker than blood.
    is_ground = ground == padding or ground <= np.percentile(spans.highest[sector], _DARK_ECHO_PERCENTILE)
    return ground if is_plain and is_ground else None


def _bulk(region: Voxels) -> Voxels:
    """Its parts that are at least a third as thick as the thickest. A line of text, or a banner, is not."""
    thick = without_specks(region)
    rim = [(1, 1) if length > 1 else (0, 0) for length in region.shape]
    peeled = [np.pad(thick, rim)]
    while (inner := ~grown(~peeled[-1])).any() and len(peeled) < max(region.shape):
        peeled.append(inner)
    within = tuple(slice(before, before + length) for (before, _), length in zip(rim, region.shape, strict=True))
    return _joined(peeled[len(peeled) // 3][within], thick)


def _joined(seeds: Voxels, region: Voxels) -> Voxels:
    """The parts of the region that hold a seed."""
    while not np.array_equal(reached := grown(seeds) & region, seeds):
        seeds = reached
    return seeds

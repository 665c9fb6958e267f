"""The part of a clip that an output may show: what was scanned, and none of the text around it."""

from __future__ import annotations

import numpy as np

from .sector import Voxels, enclosed, grown, without_specks
from .statistics import ClipStatistics

_FRAMES_COMPARED = 3
_LEAST_MOVING_SHARE = 0.5  # of the echoes; with less, the clip is still, or is a rendering without noise
_FAINTEST_WRITING = 0.2  # of the clip's contrast
_SMALLEST_WRITING = 20  # voxels
_COARSE_LENGTH = 64  # voxels along an axis
_COARSE_LENGTH_IN_2D = 128


def scanned_region(statistics: ClipStatistics) -> tuple[Voxels, bool]:
    """The sector, and whether there is writing outside it.

    Speckle never stands still, and fills one large, thick region. Writing is still, or thin, and is set apart.
    """
    frames = statistics.clip.frames
    usable = np.flatnonzero(statistics.usable) if statistics.usable.any() else np.arange(len(frames))
    first, *others = (frames[usable[len(usable) * number // _FRAMES_COMPARED]] for number in range(_FRAMES_COMPARED))
    padding = np.array(statistics.padding).astype(frames.dtype)
    has_echo, changes = first != padding, np.zeros(first.shape, bool)
    for other in others:
        has_echo |= other != padding
        changes |= other != first
    if frames.dtype.kind == "f":
        has_echo &= np.isfinite(first)
        changes &= has_echo
    is_live = np.count_nonzero(changes) >= _LEAST_MOVING_SHARE * np.count_nonzero(has_echo)
    echoes = changes if is_live else has_echo
    near = _near_the_bulk(echoes)
    marks = has_echo & ~near & ~changes
    if np.count_nonzero(marks) >= _SMALLEST_WRITING:
        marks &= ~_near_the_bulk(has_echo)  # which is tissue that stands still
    contrasts = abs(first[marks].astype(np.float32) - statistics.padding)
    is_written = contrasts > _FAINTEST_WRITING * (statistics.brightest - statistics.darkest)
    return enclosed(echoes & near), bool(np.count_nonzero(is_written) >= _SMALLEST_WRITING)


def _near_the_bulk(echoes: Voxels) -> Voxels:
    """Worked out on a coarse lattice. All of the box, if nothing is thick enough to be a bulk."""
    longest = _COARSE_LENGTH_IN_2D if len(echoes) == 1 else _COARSE_LENGTH
    steps = [-(-length // longest) for length in echoes.shape]
    coarse = echoes[:: steps[0], :: steps[1], :: steps[2]]
    thick = without_specks(coarse)
    if not thick.any():
        return np.ones(echoes.shape, bool)
    bulk = _cores(thick)
    while not np.array_equal(connected := grown(bulk) & thick, bulk):
        bulk = connected
    near = grown(enclosed(bulk), 2)
    for axis in (2, 1, 0):
        near = near.repeat(steps[axis], axis)
    return near[tuple(map(slice, echoes.shape))]


def _cores(region: Voxels) -> Voxels:
    """The middles of its parts that are at least a third as thick as the thickest. A banner along an edge is not."""
    rim = [(1, 1) if length > 1 else (0, 0) for length in region.shape]
    peeled = [np.pad(region, rim)]
    while (inner := ~grown(~peeled[-1])).any() and len(peeled) < max(region.shape):
        peeled.append(inner)
    within = tuple(slice(before, before + length) for (before, _), length in zip(rim, region.shape, strict=True))
    return peeled[len(peeled) // 3][within]

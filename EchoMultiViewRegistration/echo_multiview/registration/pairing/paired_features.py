"""Motion features from paired frames, for rhythms that the harmonics of a regular beat do not describe."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.rhythm import END_SYSTOLE, Rhythm
from ...numerics.filters import shifted
from ...preparation.coarse_frames import CoarseFrames
from ...preparation.features import Features
from ..correlation import FeaturePair
from ..pair import Pair

_WEAKEST_COMPONENT = 0.1  # of the strongest
_RARE_MISS = 0.9  # a voxel counts as seen if it is in this share of the frames


def features_of_pairs(
    pair: Pair, fixed: Rhythm, moving: Rhythm, frames: tuple[NDArray[np.intp], NDArray[np.intp]]
) -> FeaturePair:
    """The same mixes of both views' paired ``frames``: their mean, and how they change with the heart's state."""
    contraction = (fixed.contraction[frames[0]] + moving.contraction[frames[1]]) / 2
    mixes = _components(contraction, fixed.phases[frames[0]] < END_SYSTOLE)
    fixed_features, moving_features = (
        Features.of_mixes(
            _steadied(view.frames, rhythm.drift), mixes @ np.eye(view.frame_count)[numbers], pair.kinds_differ
        )
        for view, rhythm, numbers in zip((pair.fixed, pair.moving), (fixed, moving), frames, strict=True)
    )
    return FeaturePair(fixed_features, moving_features)


def _components(contraction: Floats, is_emptying: NDArray[np.bool_]) -> Floats:
    """(1 + components, pairs), orthogonal and as large as harmonics: a cubic in the contraction, and the stroke."""
    count = len(contraction)
    centred = 2 * contraction - 1
    stroke = np.where(is_emptying, 1, -1) * (1 - np.square(centred))
    curves = np.stack([centred, centred**2, centred**3, stroke])
    _, strengths, directions = np.linalg.svd(curves - curves.mean(1, keepdims=True), full_matrices=False)
    directions = directions[strengths > max(_WEAKEST_COMPONENT * strengths[0], 1e-6)]
    return np.vstack([np.full(count, 1 / count), directions * np.sqrt(2 / count)])


def _steadied(frames: CoarseFrames, drift: Floats) -> CoarseFrames:
    """With each frame's drift taken out. Where that brings the padding in, the mean of the others stands in."""
    if not drift.any():
        return frames
    sector = frames.inside.float()
    both = [
        shifted(torch.stack([volume * sector, sector]), frames.grid.in_voxels(shift))
        for volume, shift in zip(frames.values, drift, strict=True)
    ]
    values, seen = torch.stack(both, 1)
    mean = values.sum(0) / seen.sum(0).clamp_min(1e-6)
    share_seen = seen.mean(0)
    # A thin slab can drift clear of itself, so at least what is seen most often stays.
    inside = share_seen >= min(_RARE_MISS, float(share_seen[frames.inside].median()))
    return replace(frames, values=values + (1 - seen) * mean, inside=inside)

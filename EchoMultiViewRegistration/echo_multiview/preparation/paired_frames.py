"""A moving view as it looks in each fixed frame, still on its own grid."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.grid import Floats, Grid
from ..core.mapping import Moment, ViewMapping
from ..numerics.filters import erode
from ..numerics.resampling import (
    Box,
    cut,
    shifted_sharply,
    store,
    whole,
)
from ..numerics.tensors import to_array, to_tensor
from .between_frames import UNSEEN_SHIFT, frame_between
from .source import Source


@dataclass(frozen=True)
class _Term:
    """A recorded frame, or one between two, shifted to make up for the drift."""

    frame: int
    fraction: float
    whole_shift: tuple[int, ...]  # voxels (i, j, k)
    fine_shift: tuple[float, ...]  # the rest, if it would show


class PairedFrames:
    """Each of the ``fixed_frames`` is a weighted sum of terms.

    The ``sector`` is what every term of the whole mapping sees, so that its edge stands still.
    """

    def __init__(
        self, source: Source, mapping: ViewMapping, fixed_frames: slice = slice(None), mixes: Floats | None = None
    ) -> None:
        """With ``mixes`` (any number, fixed frames), it reads those in place of the frames themselves."""
        self._source = source
        rows = [_terms(mapping, source.grid, fixed_frame) for fixed_frame in range(len(mapping.frame_pairing))]
        self.sector = _common_sector(source, {term for row in rows for term in row})
        rows = rows[fixed_frames]
        terms = [*dict.fromkeys(term for row in rows for term in row)] or [_Term(0, 0.0, (0, 0, 0), ())]
        self._volumes = [(_volume(source, mapping, term), term.whole_shift) for term in terms]
        weights = np.array([[row.get(term, 0.0) for term in terms] for row in rows])
        weights = weights if mixes is None else mixes @ weights
        self.count = len(weights)
        is_identity = np.array_equal(weights, np.eye(self.count))
        self._weights = None if is_identity else to_tensor(weights, source.device).to_sparse()

    def release(self) -> None:
        """After the last ``read``: frees the frames that had to be worked out."""
        self._volumes.clear()

    def read(self, box: Box, offset: tuple[int, ...] = (0, 0, 0)) -> Tensor:
        """A new tensor ``[fixed frame, k, j, i]``, from that far (i, j, k) on; zero in a frame that has no partner."""
        cuts = [cut(volume, box, tuple(map(operator.add, shift, offset))) for volume, shift in self._volumes]
        terms = self._source.tensor(np.stack(cuts))
        if self._weights is None:
            return terms
        return torch.sparse.mm(self._weights, terms.flatten(1)).unflatten(1, terms.shape[1:])


def _terms(mapping: ViewMapping, grid: Grid, fixed_frame: int) -> dict[_Term, float]:
    """With their weights."""
    terms = {}
    for moment in mapping.moments(fixed_frame):
        if moment.fraction and moment.frame in mapping.motion:
            parts = [moment]
        else:
            parts = [Moment(frame, 0.0, moment.weight * share) for frame, share in frame_shares(mapping, moment)]
        for part in parts:
            shift = moment_shift(mapping, grid, fixed_frame, part)
            whole_shift = np.round(shift).astype(int)
            rest = shift - whole_shift
            fine_shift = tuple(rest.tolist()) if (abs(rest) * grid.spacing > UNSEEN_SHIFT).any() else ()
            terms[_Term(part.frame, part.fraction, tuple(whole_shift.tolist()), fine_shift)] = part.weight
    return terms


def _volume(source: Source, mapping: ViewMapping, term: _Term) -> NDArray[Any]:
    """All but the whole shift, which costs nothing when a box is cut."""
    if not term.fraction and not term.fine_shift:
        return source.frames[term.frame]
    if term.fraction:
        volume = frame_between(source, term.frame, term.fraction, mapping.motion[term.frame])
    else:
        volume = source.tensor(source.frames[term.frame])
    if term.fine_shift:
        volume = shifted_sharply(volume, term.fine_shift)
    stored = np.empty((1, *source.grid.shape), np.uint8 if source.frames.dtype == np.uint8 else np.float32)
    store(volume[..., None], stored)
    return stored[0]


def _common_sector(source: Source, terms: set[_Term]) -> NDArray[np.bool_]:
    sector = source.sector
    if any(term.fine_shift for term in terms):  # which mixes the outermost voxels with the padding
        sector = to_array(erode(to_tensor(sector.view(np.uint8)).bool()))
    shifts = {term.whole_shift for term in terms}
    if shifts == {(0, 0, 0)}:
        return sector
    common = np.full(sector.shape, bool(terms))
    for shift in shifts:
        common &= cut(sector, whole(source.grid), shift)
    return common


def frame_shares(mapping: ViewMapping, moment: Moment) -> list[tuple[int, float]]:
    """The one or two recorded frames around the moment, each with its share."""
    following = (moment.frame + 1) % len(mapping.moving_drift)
    shares = [(moment.frame, 1 - moment.fraction), (following, moment.fraction)]
    return [(frame, share) for frame, share in shares if share > 0]


def moment_shift(mapping: ViewMapping, grid: Grid, fixed_frame: int, moment: Moment) -> Floats:
    """What both views' drift adds to a place in the moving clip, in voxels (i, j, k)."""
    moving_drift = sum(share * mapping.moving_drift[frame] for frame, share in frame_shares(mapping, moment))
    fixed_drift = np.linalg.solve(mapping.moving_to_fixed[:3, :3], mapping.fixed_drift[fixed_frame])
    return np.linalg.solve(grid.index_to_world[:3, :3], moving_drift - fixed_drift) * (grid.size > 1)

"""Knowing a view again by its content, whatever it is called and wherever its file has gone."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from .clip import QLAB, Clip
from .errors import InputError
from .grid import RAS_TO_LPS, Grid, Matrix, is_rigid

_SAMPLES_PER_AXIS = 16  # in every frame; hashing all voxels would take as long as registering them
_FINGERPRINT_BYTES = 16


@dataclass(frozen=True, eq=False)
class ViewIdentity:
    """A view as it was registered. Format 1 stored only the name."""

    name: str
    fingerprint: str | None = None
    grid: Grid | None = None

    @classmethod
    def of(cls, clip: Clip) -> ViewIdentity:
        step_k, step_j, step_i = (max(1, length // _SAMPLES_PER_AXIS) for length in clip.grid.shape)
        samples = np.nan_to_num(clip.frames[:, ::step_k, ::step_j, ::step_i].astype("<f4", order="C"))
        content = np.array(clip.frames.shape, "<i8").tobytes() + samples.tobytes()
        return cls(clip.name, hashlib.blake2b(content, digest_size=_FINGERPRINT_BYTES).hexdigest(), clip.grid)

    def is_same_view(self, other: ViewIdentity) -> bool:
        return self.fingerprint == other.fingerprint if self.fingerprint else self.name == other.name

    def motion_since(self, clip: Clip) -> Matrix:
        """How the header of ``clip``, which is this view, has moved since it was registered."""
        if self.grid is None:
            # Format 1 read the axes of a QLAB export as LPS, where they are RAS.
            return RAS_TO_LPS if clip.source_format == QLAB else np.eye(4)
        return self.motion_to(clip.grid)

    def motion_to(self, grid: Grid | None) -> Matrix:
        """From its header to another of the same view. The identity, if either is not known."""
        motion = np.eye(4) if self.grid is None or grid is None else motion_between(self.grid, grid)
        if motion is None:
            raise InputError(
                f"'{self.name}' had another spacing or handedness when it was registered; read it as it was read then."
            )
        return motion

    def moved(self, matrix: Matrix) -> ViewIdentity:
        return self if self.grid is None else replace(self, grid=self.grid.moved(matrix))


def motion_between(earlier: Grid, later: Grid) -> Matrix | None:
    """How a header has been moved; ``None`` if the voxels' number, size or handedness has changed."""
    if earlier.matches(later):
        return np.eye(4)
    motion = later.index_to_world @ np.linalg.inv(earlier.index_to_world)
    return motion if earlier.shape == later.shape and is_rigid(motion) else None

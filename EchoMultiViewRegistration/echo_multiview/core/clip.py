"""The inputs: a clip and a mask, as plain arrays with their geometry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .grid import Floats, Grid, Matrix
from .limits import check_size
from .mask_times import MaskTimes
from .timing import frame_positions

QLAB = "qlab"


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    """One view of the heart: ``frames[t, k, j, i]`` on a grid in LPS millimetres.

    A single volume is a clip of one frame. ``frame_times`` are as the file gave them; their unit is only passed on.
    """

    frames: NDArray[Any]
    grid: Grid
    name: str = "clip"
    frame_times: tuple[float, ...] | None = None
    time_unit: str = ""
    notes: tuple[str, ...] = ()  # what the user should know about how it was read or made
    source_format: str = ""  # QLAB for a Philips export, whose results of format 1 must be converted
    header_grid: Grid | None = field(default=None, kw_only=True)  # the file's own, if a spacing was given by hand

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.name}': {len(self.frames)} frames of {self.frames.dtype} on {self.grid}>"

    def __post_init__(self) -> None:
        _check_layout(self.name, self.frames, self.grid)
        if self.frame_times is not None and len(self.frame_times) != len(self.frames):
            raise InputError(f"'{self.name}' has {len(self.frames)} frames but {len(self.frame_times)} frame times.")

    @staticmethod
    def from_array(
        voxels: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike = 0.0,
        direction: ArrayLike = (1, 0, 0, 0, 1, 0, 0, 0, 1),
        *,
        name: str = "clip",
    ) -> Clip:
        """From ``voxels[t, k, j, i]`` or one volume ``[k, j, i]``, with ITK's geometry, in (i, j, k) order and LPS."""
        array = np.asarray(voxels)
        grid = Grid.from_geometry(array.shape, spacing, origin, direction)
        return Clip(array if array.ndim == 4 else array[None], grid, name)

    @property
    def frame_positions(self) -> Floats:
        """When each frame was taken, counted in frames."""
        return frame_positions(len(self.frames), self.frame_times)

    def moved(self, matrix: Matrix) -> Clip:
        """The same voxels, placed elsewhere."""
        return replace(self, grid=self.grid.moved(matrix))


@dataclass(frozen=True, eq=False, repr=False)
class Mask:
    """The left ventricle in some frames of a clip: ``voxels[n]`` belongs to frame ``frame_numbers[n]``.

    Its grid need not be the clip's. While it has ``times``, its frame numbers are provisional: see ``for_clip``.
    """

    voxels: NDArray[np.bool_]
    grid: Grid
    name: str = "mask"
    frame_numbers: tuple[int, ...] = (0,)
    times: MaskTimes | None = None

    def __post_init__(self) -> None:
        if not self.voxels.any():
            raise InputError(f"The mask '{self.name}' is empty: no voxel is labelled.")
        _check_layout(self.name, self.voxels, self.grid)
        if len(self.frame_numbers) != len(self.voxels):
            raise InputError(
                f"The mask '{self.name}' has {len(self.voxels)} frames but {len(self.frame_numbers)} frame numbers."
            )

    def __repr__(self) -> str:
        return f"<Mask '{self.name}': drawn in {len(self.voxels)} frames on {self.grid}>"

    @classmethod
    def from_frames(cls, voxels: NDArray[np.bool_], grid: Grid, name: str, frame_numbers: Sequence[int]) -> Mask:
        """Leaving out the frames in which nothing is drawn."""
        drawn = [index for index, frame in enumerate(voxels) if frame.any()]
        kept = voxels if len(drawn) == len(voxels) else voxels[drawn]
        return cls(kept, grid, name, tuple(frame_numbers[index] for index in drawn))

    def drawings(self) -> Mask:
        """As true or false, and without its blank frames: those are not traced, which is not to say empty."""
        voxels = self.voxels.astype(bool, copy=False)
        return Mask.from_frames(voxels, self.grid, self.name, self.frame_numbers)

    def for_clip(self, clip: Clip) -> Mask:
        """With each drawing on the frame of ``clip`` that was taken at its time."""
        if self.times is None:
            return self
        frames = self.times.frames_in(len(clip.frames), clip.frame_times, clip.time_unit)
        if frames is None:
            raise InputError(
                f"The mask '{self.name}' is drawn at times when '{clip.name}' has no frame; "
                "save the two with the same frame times."
            )
        return replace(self, frame_numbers=frames, times=None)

    def moved(self, matrix: Matrix) -> Mask:
        return replace(self, grid=self.grid.moved(matrix))


def as_clips(views: Sequence[Clip]) -> list[Clip]:
    """A caller's views, checked to be a list of clips."""
    if not isinstance(views, list | tuple) or not views:
        raise InputError(f"The views must be a list of clips, the fixed one first, not {views!r:.80}.")
    for view in views:
        if not isinstance(view, Clip):
            raise InputError(f"A view must be a Clip, as read_sequence returns, not a {type(view).__name__}.")
    return [*views]


def _check_layout(name: str, voxels: NDArray[Any], grid: Grid) -> None:
    if not isinstance(voxels, np.ndarray) or not isinstance(grid, Grid):
        raise InputError(
            f"'{name}' needs a numpy array and a Grid, not a {type(voxels).__name__} and a {type(grid).__name__}."
        )
    if voxels.ndim != 4 or voxels.shape[1:] != grid.shape or voxels.size == 0:
        raise InputError(
            f"'{name}' has voxels of shape {voxels.shape}, but its grid needs (frames, *{grid.shape}); "
            "a grid's shape is in the array's order, (k, j, i), which is the reverse of ITK's size."
        )
    check_size(name, grid.shape, len(voxels))
    if voxels.dtype.kind not in "buif":
        raise InputError(f"'{name}' has {voxels.dtype} voxels, but brightness must be a real number.")
    if not np.isfinite(grid.index_to_world).all() or grid.voxel_volume == 0:
        raise InputError(f"'{name}' has no usable geometry: its spacing or directions are zero or not finite.")

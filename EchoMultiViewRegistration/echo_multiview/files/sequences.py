"""Writing clips and masks, a frame at a time, in the format that the extension names.

SimpleITK cannot write Slicer's list axis or a time unit, needs the whole clip in memory, and can miss a full disk. So
the short headers are our own.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Grid
from .compression import as_gzip, as_zlib
from .names import PathLike, extension
from .output import whole_file
from .sequence_headers import Layout, metaimage_header, nifti_header, nrrd_header


def write_sequence(clip: Clip | Mask, path: PathLike, *, times_of: Clip | None = None) -> None:
    """As ``.seq.nrrd``, ``.nrrd``, ``.nii.gz``, ``.nii`` or ``.mha``: only voxels, geometry and frame times.

    Args:
        clip: A mask is written as 0 and 1, with an empty frame wherever it has no drawing.
        times_of: The clip that a mask belongs to, whose frames and frame times it then has.
    """
    if not isinstance(clip, Clip | Mask):
        raise InputError(f"Only a Clip or a Mask can be written as a sequence, not a {type(clip).__name__}.")
    if isinstance(clip, Clip):
        write_frames(clip.frames, clip.grid, path, clip.frame_times, clip.time_unit)
    elif times_of is None:
        write_frames(mask_frames(clip, max(clip.frame_numbers) + 1), clip.grid, path, None, "")
    else:
        write_frames(mask_frames(clip, len(times_of.frames)), clip.grid, path, times_of.frame_times, times_of.time_unit)


def write_frames(
    frames: Iterable[NDArray[Any]], grid: Grid, path: PathLike, times: Sequence[float] | None, time_unit: str
) -> None:
    write = _WRITERS.get(extension(Path(path)))
    if write is None:
        raise InputError(f"'{path}' names no format that can be written; end it in .seq.nrrd, .nii.gz, .nii or .mha.")
    # The header needs the frames' number and type, so they wait on disk until the last one is there.
    with whole_file(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as waiting, draft.open("wb") as file:
        count = 0
        for frame in frames:
            stored = np.ascontiguousarray(frame, stored_type(frame.dtype))
            waiting.write(stored.data)
            count += 1
        write(file, _Waiting(waiting, Layout(draft.name, count, stored.dtype, grid, times, time_unit)))


@dataclass(frozen=True)
class _Waiting:
    """Frames on disk, one after another."""

    file: IO[bytes]
    layout: Layout

    def time_last(self) -> Iterator[bytes]:
        for frame in range(self.layout.count):
            for k in range(self.layout.grid.shape[0]):
                yield self._slice(frame, k)

    def time_first(self) -> Iterator[bytes]:
        """With time varying fastest."""
        slices, rows, columns = self.layout.grid.shape
        through_time = np.empty((rows * columns, self.layout.count), self.layout.dtype)
        for k in range(slices):
            for frame in range(self.layout.count):
                through_time[:, frame] = np.frombuffer(self._slice(frame, k), self.layout.dtype)
            yield through_time.tobytes()

    def _slice(self, frame: int, k: int) -> bytes:
        slices, rows, columns = self.layout.grid.shape
        length = rows * columns * self.layout.dtype.itemsize
        self.file.seek((frame * slices + k) * length)
        return self.file.read(length)


def _write_nrrd(file: IO[bytes], frames: _Waiting) -> None:
    file.write(nrrd_header(frames.layout))
    file.writelines(as_gzip(frames.time_first()))


def _write_nifti(file: IO[bytes], frames: _Waiting) -> None:
    file.writelines(_nifti(frames))


def _write_packed_nifti(file: IO[bytes], frames: _Waiting) -> None:
    file.writelines(as_gzip(_nifti(frames)))


def _write_metaimage(file: IO[bytes], frames: _Waiting) -> None:
    header_length = file.write(metaimage_header(frames.layout, packed_length=0))
    file.writelines(as_zlib(frames.time_last()))
    packed_length = file.tell() - header_length
    file.seek(0)
    file.write(metaimage_header(frames.layout, packed_length))


_WRITERS: dict[str, Callable[[IO[bytes], _Waiting], None]] = {
    ".nrrd": _write_nrrd,
    ".nii": _write_nifti,
    ".nii.gz": _write_packed_nifti,
    ".mha": _write_metaimage,
}


def _nifti(frames: _Waiting) -> Iterator[bytes]:
    yield nifti_header(frames.layout)
    yield from frames.time_last()


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """No format has truth values or half precision."""
    widened = {"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name)
    return np.dtype(widened).newbyteorder("<")


def mask_frames(mask: Mask, count: int) -> list[NDArray[np.bool_]]:
    drawn = dict(zip(mask.frame_numbers, mask.voxels, strict=True))
    for number in drawn:
        if not 0 <= number < count:
            raise InputError(f"The mask '{mask.name}' is drawn in frame {number}, which its clip does not have.")
    empty = np.zeros(mask.grid.shape, bool)
    return [drawn.get(number, empty) for number in range(count)]

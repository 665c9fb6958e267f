"""Writing Slicer's ``.seq.nrrd``, a frame at a time.

SimpleITK cannot write the list axis, its label or its unit, so this writes the short header itself.
The list axis comes first, which is the one layout whose frame times every Slicer reads.
"""

from __future__ import annotations

import tempfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.grid import Grid
from .names import PathLike
from .output import whole_file

_GZIP = 16 + zlib.MAX_WBITS
_TYPE_NAMES = {"float32": "float", "float64": "double"}


def write_sequence(clip: Clip, path: PathLike) -> None:
    """Nothing is written but the voxels, their geometry and the frame times."""
    write_frames(clip.frames, clip.grid, path, clip.frame_times, clip.time_unit)


def write_frames(
    frames: Iterable[NDArray[Any]], grid: Grid, path: PathLike, times: Sequence[float] | None, time_unit: str
) -> None:
    # Time varies fastest in the file, so the frames wait on disk until the last one is there.
    with whole_file(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as waiting, draft.open("wb") as file:
        count = 0
        for frame in frames:
            stored = np.ascontiguousarray(frame, np.uint8 if frame.dtype == bool else frame.dtype.newbyteorder("<"))
            waiting.write(stored.data)
            count += 1
        file.write(_header(count, stored.dtype, grid, times, time_unit).encode("ascii"))
        plane = np.empty((stored[0].size, count), stored.dtype)
        # Speckle never repeats and padding always does, so looking only for runs packs as well in half the time.
        packer = zlib.compressobj(1, wbits=_GZIP, strategy=zlib.Z_RLE)
        for k in range(grid.shape[0]):
            for number in range(count):
                waiting.seek(number * stored.nbytes + k * stored[0].nbytes)
                plane[:, number] = np.frombuffer(waiting.read(stored[0].nbytes), stored.dtype)
            file.write(packer.compress(plane.data))
        file.write(packer.flush())


def _header(count: int, dtype: np.dtype[Any], grid: Grid, times: Sequence[float] | None, time_unit: str) -> str:
    *axes, origin = ("({!r},{!r},{!r})".format(*column) for column in grid.index_to_world[:3].T.tolist())
    # Slicer merges frames whose index values lie within 0.001, and sorts the rest.
    timed = times is not None and bool((np.diff(times) > 0.001).all())
    values = times if times is not None and timed else range(count)
    lines = [
        "NRRD0005",
        f"type: {_TYPE_NAMES.get(dtype.name, dtype.name)}",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {count} {' '.join(map(str, grid.size))}",
        f"space directions: none {' '.join(axes)}",
        "kinds: list domain domain domain",
        f'labels: "{"time" if timed else "frame"}" "" "" ""',
        f'units: "{time_unit if timed and time_unit in ("s", "ms") else ""}" "" "" ""',
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        "axis 0 index type:=numeric",
        f"axis 0 index values:={' '.join(f'{value:.12g}' for value in values)}",
    ]
    return "\n".join(lines) + "\n\n"

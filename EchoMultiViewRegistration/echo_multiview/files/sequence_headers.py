"""The headers of 4D NRRD, NIfTI-1 and MetaImage files, for little-endian voxels."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.grid import RAS_TO_LPS, Grid, affine, nearest_orthogonal
from ..core.timing import SECONDS_BY_UNIT

_LEAST_TIME_STEP = 0.001  # Slicer merges frames that lie closer, and sorts the rest
_ROUNDING_IN_A_TIME = 0.2  # of the frame interval
_NIFTI_HEADER_BYTES, _NIFTI_DATA_OFFSET = 348, 352
_NIFTI_MILLIMETRES, _NIFTI_SCANNER_SPACE = 2, 1
_NIFTI_TIME_UNITS = {"s": 8, "ms": 16}


@dataclass(frozen=True)
class _VoxelType:
    nrrd: str
    nifti: int
    metaimage: str


_VOXEL_TYPES = {
    "uint8": _VoxelType("uint8", 2, "MET_UCHAR"),
    "int8": _VoxelType("int8", 256, "MET_CHAR"),
    "uint16": _VoxelType("uint16", 512, "MET_USHORT"),
    "int16": _VoxelType("int16", 4, "MET_SHORT"),
    "uint32": _VoxelType("uint32", 768, "MET_UINT"),
    "int32": _VoxelType("int32", 8, "MET_INT"),
    "uint64": _VoxelType("uint64", 1280, "MET_ULONG_LONG"),
    "int64": _VoxelType("int64", 1024, "MET_LONG_LONG"),
    "float32": _VoxelType("float", 16, "MET_FLOAT"),
    "float64": _VoxelType("double", 64, "MET_DOUBLE"),
}


@dataclass(frozen=True)
class Layout:
    """All that a header says."""

    name: str
    count: int
    dtype: np.dtype[Any]
    grid: Grid
    frame_times: Sequence[float] | None
    time_unit: str

    @property
    def is_timed(self) -> bool:
        return self.frame_times is not None and bool((np.diff(self.frame_times) > _LEAST_TIME_STEP).all())

    @property
    def times(self) -> Sequence[float]:
        """The frames' numbers stand in for times that are missing or out of order."""
        return self.frame_times if self.frame_times is not None and self.is_timed else range(self.count)

    @property
    def unit(self) -> str:
        return self.time_unit if self.is_timed and self.time_unit in SECONDS_BY_UNIT else ""

    @property
    def mean_interval(self) -> float:
        return (self.times[-1] - self.times[0]) / (self.count - 1) if self.count > 1 else 1.0


def nrrd_header(layout: Layout) -> bytes:
    """The list axis comes first, which is the one layout whose frame times every Slicer reads."""
    *axes, origin = ("({!r},{!r},{!r})".format(*column) for column in layout.grid.index_to_world[:3].T.tolist())
    lines = [
        "NRRD0005",
        f"type: {_VOXEL_TYPES[layout.dtype.name].nrrd}",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {layout.count} {_listed(layout.grid.size)}",
        f"space directions: none {' '.join(axes)}",
        "kinds: list domain domain domain",
        f'labels: "{"time" if layout.is_timed else "frame"}" "" "" ""',
        f'units: "{layout.unit}" "" "" ""',
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        "axis 0 index type:=numeric",
        f"axis 0 index values:={_listed(layout.times)}",
    ]
    return ("\n".join(lines) + "\n\n").encode("ascii")


def metaimage_header(layout: Layout, packed_length: int) -> bytes:
    """Its own length does not depend on ``packed_length``, so it can be written again once that is known."""
    grid = layout.grid
    lines = [
        "ObjectType = Image",
        "NDims = 4",
        "BinaryData = True",
        "BinaryDataByteOrderMSB = False",
        "CompressedData = True",
        f"CompressedDataSize = {packed_length:015d}",
        f"TransformMatrix = {_listed(affine(grid.direction).T.ravel())}",
        f"Offset = {_listed([*grid.origin, layout.times[0]])}",
        f"ElementSpacing = {_listed([*grid.spacing, layout.mean_interval])}",
        f"DimSize = {_listed([*grid.size, layout.count])}",
    ]
    if layout.is_timed:  # the format has only an interval, so the times go under the key that Slicer's NRRD has
        lines.append(f"axis 3 index values = {_listed(layout.times)}")
    if layout.unit:
        lines.append(f"axis 3 index unit = {layout.unit}")
    lines += [f"ElementType = {_VOXEL_TYPES[layout.dtype.name].metaimage}", "ElementDataFile = LOCAL"]
    return ("\n".join(lines) + "\n").encode("ascii")


def nifti_header(layout: Layout) -> bytes:
    from scipy.spatial.transform import Rotation  # slow to import

    _check_even_times(layout)
    to_ras = RAS_TO_LPS @ layout.grid.index_to_world
    axes = nearest_orthogonal(to_ras[:3, :3] / layout.grid.spacing)
    handedness = np.sign(np.linalg.det(axes))
    quaternion = Rotation.from_matrix(axes * (1, 1, handedness)).as_quat(canonical=True)  # x, y, z, and w >= 0
    units = _NIFTI_MILLIMETRES + _NIFTI_TIME_UNITS.get(layout.unit, 0)
    fields: list[tuple[int, str, Iterable[Any]]] = [  # offset, type and values, with their names in nifti1.h
        (0, "i", [_NIFTI_HEADER_BYTES]),  # sizeof_hdr
        (40, "8h", [4, *layout.grid.size, layout.count, 1, 1, 1]),  # dim
        (70, "2h", [_VOXEL_TYPES[layout.dtype.name].nifti, 8 * layout.dtype.itemsize]),  # datatype, bitpix
        (76, "5f", [handedness, *layout.grid.spacing, layout.mean_interval]),  # pixdim
        (108, "3f", [_NIFTI_DATA_OFFSET, 1, 0]),  # vox_offset, scl_slope, scl_inter
        (123, "B", [units]),  # xyzt_units
        (136, "f", [layout.times[0]]),  # toffset
        (252, "2h", [_NIFTI_SCANNER_SPACE, _NIFTI_SCANNER_SPACE]),  # qform_code, sform_code
        (256, "6f", [*quaternion[:3], *to_ras[:3, 3]]),  # quatern_b to qoffset_z
        (280, "12f", to_ras[:3].ravel()),  # srow_x to srow_z
        (344, "4s", [b"n+1"]),  # magic
    ]
    header = bytearray(_NIFTI_DATA_OFFSET)
    for offset, kind, values in fields:
        struct.pack_into("<" + kind, header, offset, *values)
    return bytes(header)


def _check_even_times(layout: Layout) -> None:
    even = layout.times[0] + layout.mean_interval * np.arange(layout.count)
    if np.abs(even - layout.times).max() > _ROUNDING_IN_A_TIME * layout.mean_interval:
        raise InputError(
            f"'{layout.name}' cannot hold this clip's uneven frame times, as NIfTI has one interval for all frames; "
            "write it as .seq.nrrd or .mha."
        )


def _listed(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.15g}" for number in numbers)

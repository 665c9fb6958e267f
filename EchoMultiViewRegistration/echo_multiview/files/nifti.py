"""NIfTI headers, and the two sound kinds of file that ITK refuses: NIfTI-2, and axes a hair from orthogonal."""

from __future__ import annotations

import gzip
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.grid import nearest_orthogonal
from ..core.limits import check_size
from .headers import LONGEST_HEADER, Header
from .names import extension
from .payload import Packing, Payload

_NIFTI_1_BYTES, _NIFTI_2_BYTES = 348, 540
_NO_EXTENSIONS = bytes(4)
# The type and offset of each field that describes the image: in NIfTI-1, and in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "intent_code": (("i2", 68), ("i4", 504)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "slope_and_intercept": (("2f4", 112), ("2f8", 176)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quaternion_and_offset": (("6f4", 256), ("6f8", 352)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
    "magic": (("S4", 344), ("S4", 4)),
}
_COLOUR_CHANNELS = {128: 3, 2304: 4}  # by datatype
_TIME_UNIT_BITS = 0x38
_TIME_UNITS = (8, 16, 24)  # s, ms and µs, all of which ITK gives in seconds
_MOST_SKEW = 0.5  # degrees; squaring such axes moves the edge of a clip by about half a millimetre


class NiftiHeader(Header):
    itk_reader = "NiftiImageIO"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        suffix = path.name[-len(extension(path)) :]
        if suffix not in (suffix.lower(), suffix.upper()):
            raise InputError(
                f"'{path}' mixes cases in its extension, which NIfTI forbids; rename it to end in {suffix.lower()}."
            )
        with path.open("rb") as file:
            self._is_packed = file.read(2) == b"\x1f\x8b"
        with self._open() as file:
            self._fields = fields = _parse(file.read(_NIFTI_2_BYTES))
            if not 0 <= fields["vox_offset"] <= LONGEST_HEADER:
                raise ValueError("the voxels begin too late")
            self._voxels_start = max(int(fields["vox_offset"]), int(fields["sizeof_hdr"]))
            file.seek(0)
            preamble = file.read(self._voxels_start)
        self.payload = Payload(path, Packing.GZIP if self._is_packed else Packing.RAW, preamble=preamble)
        self.is_unknown_to_itk = bool(fields["sizeof_hdr"] == _NIFTI_2_BYTES)
        self.is_colour = int(fields["datatype"]) in _COLOUR_CHANNELS
        self.components_vary_slowest = not self.is_colour
        self.bytes_per_value = int(fields["bitpix"]) // (8 * _COLOUR_CHANNELS.get(int(fields["datatype"]), 1))
        self.time_unit = "s" if int(fields["xyzt_units"]) & _TIME_UNIT_BITS in _TIME_UNITS else ""

        spacing = fields["pixdim"][1:4]
        if fields["sform_code"] > 0:
            self.states_spacing = True
        elif fields["qform_code"] > 0:
            self.states_spacing = bool(spacing[:2].all())
        else:  # writers fill in 1 where they were told nothing
            self.states_spacing = bool(spacing[:2].all()) and not np.isin(spacing, (0, 1)).all()

    def mended_copy(self, folder: Path) -> Path | None:
        """As NIfTI-1, with orthogonal axes."""
        is_placed_by_sform = self._fields["sform_code"] > 0 and self._fields["qform_code"] <= 0
        if not self.is_unknown_to_itk and not is_placed_by_sform:
            return None
        axis_count, *lengths = self._fields["dim"].tolist()
        check_size(str(self.path), lengths[: min(axis_count, 3)] or [0], math.prod(lengths[3:axis_count]))
        byte_order = self._fields.dtype["sizeof_hdr"].byteorder
        mended = np.zeros((), _layout(_NIFTI_1_BYTES, byte_order))
        with np.errstate(over="ignore"):
            for name in _FIELDS:
                mended[name] = self._fields[name]
        if (mended["dim"] != self._fields["dim"]).any():
            return None
        mended["sizeof_hdr"] = _NIFTI_1_BYTES
        mended["magic"] = b"n+1"
        mended["vox_offset"] = _NIFTI_1_BYTES + len(_NO_EXTENSIONS)
        if is_placed_by_sform:
            mended["srow"][:, :3] = self._squared_axes()
        copy = folder / "mended.nii"
        with self._open() as source, copy.open("wb") as target:
            target.write(mended.tobytes() + _NO_EXTENSIONS)
            source.seek(self._voxels_start)
            shutil.copyfileobj(source, target)  # gzip checks its checksum on the way
        self.payload = Payload(copy, Packing.RAW, start=int(mended["vox_offset"]))
        return copy

    def _squared_axes(self) -> NDArray[np.float64]:
        axes = self._fields["srow"][:, :3].astype(np.float64)
        spacing = np.linalg.norm(axes, axis=0)
        if not (np.isfinite(spacing) & (spacing > 0)).all():
            raise ValueError("an axis has no length")
        directions = axes / spacing
        cosines = directions.T @ directions - np.eye(3)
        skew = np.degrees(np.arcsin(min(1, abs(cosines).max())))
        if skew > _MOST_SKEW:
            raise InputError(
                f"The axes of '{self.path}' are {skew:.2g}° from perpendicular; resample it onto a rectangular grid."
            )
        return nearest_orthogonal(directions) * spacing

    def _open(self) -> Any:
        return gzip.open(self.path) if self._is_packed else self.path.open("rb")


def _parse(head: bytes) -> Any:
    """The first field, the header's own length, tells both the version and the byte order."""
    for length in (_NIFTI_1_BYTES, _NIFTI_2_BYTES):
        for byte_order in "<>":
            if np.frombuffer(head, f"{byte_order}i4", 1)[0] == length:
                return np.frombuffer(head, _layout(length, byte_order), 1)[0]
    raise ValueError("not a NIfTI file")


def _layout(length: int, byte_order: str) -> np.dtype[Any]:
    version = 0 if length == _NIFTI_1_BYTES else 1
    formats, offsets = zip(*(places[version] for places in _FIELDS.values()), strict=True)
    layout = np.dtype({"names": [*_FIELDS], "formats": formats, "offsets": offsets, "itemsize": length})
    return layout.newbyteorder(byte_order)  # type: ignore[arg-type]

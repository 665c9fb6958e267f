"""Ultrasound DICOM through pydicom: Philips QLAB's Cartesian export, and 2D cines."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.errors import InvalidDicomError

from ..core.clip import QLAB
from ..core.errors import InputError
from ..core.grid import RAS_TO_LPS, Grid
from ..core.limits import check_size
from .stack import Stack, even_times

_QLAB_CARTESIAN = "1.2.840.113543.6.6.1.3.10002"
_QLAB_SLICES = 0x30011001
_QLAB_SLICE_SPACING = 0x30011003
_MM_PER_CM = 10
_PHILIPS_EXPORT = "export it from QLAB as Cartesian DICOM"
_GE_EXPORT = "import it with SlicerHeart, which for cardiac clips needs Windows and GE's library, and save a .seq.nrrd"
# The private blocks in which scanners hide their 3D data.
_PROPRIETARY = {
    "Philips US Imaging DD 033": _PHILIPS_EXPORT,
    "KRETZ_US": _GE_EXPORT,
    "GEMS_Ultrasound_MovieGroup_001": _GE_EXPORT,
}
# Standard objects whose frames are slices, and which would pass for a cine.
_NOT_CINES = {
    "1.2.840.10008.5.1.4.1.1.6.2": "a DICOM Enhanced US Volume, which is not read; convert it to NRRD or NIfTI",
    "1.2.840.10008.5.1.4.1.1.66.4": "a DICOM segmentation, not a clip; save it as .seg.nrrd and give it as a mask",
}


def read_dicom(path: Path, planar: bool) -> Stack:
    """Only geometry, frame times and pixels are taken: nothing about the patient."""
    try:
        data = pydicom.dcmread(path, defer_size="64 KB")
        sop_class = data.get("SOPClassUID")
        if sop_class == _QLAB_CARTESIAN:
            return _read_qlab(path, data)
        if sop_class in _NOT_CINES:
            raise InputError(f"'{path}' is {_NOT_CINES[sop_class]}.")
        if not planar:
            _refuse_other_volumes(path, data)
        return _read_cine(path, data)
    except InvalidDicomError:
        if path.suffix.lower() in (".vol", ".4dv"):
            raise InputError(f"'{path}' is in GE's own closed format; {_GE_EXPORT}.") from None
        raise InputError(f"'{path}' is not a NRRD, NIfTI, MetaImage or DICOM image.") from None
    except InputError:
        raise
    except Exception:  # pydicom meets a damaged file with errors of almost any type
        raise InputError(
            f"'{path}' is a DICOM file that is truncated or holds no readable image; export it again."
        ) from None


def _refuse_other_volumes(path: Path, data: pydicom.Dataset) -> None:
    creators = [data[tag].value for tag in data.keys() if tag.is_private_creator]  # noqa: SIM118 - items would be read
    for creator, remedy in _PROPRIETARY.items():
        if creator in creators:
            raise InputError(f"'{path}' keeps any 3D data in the scanner's own closed format; {remedy}.")
    if "PerFrameFunctionalGroupsSequence" in data:
        raise InputError(f"'{path}' is an enhanced multi-frame DICOM, which is not read; convert it to NRRD or NIfTI.")


def _read_qlab(path: Path, data: pydicom.Dataset) -> Stack:
    if "PixelData" in data and _QLAB_SLICES not in data:
        raise InputError(
            f"'{path}' is a QLAB export that has lost the private tags with its slice count and spacing; "
            "anonymise it again, keeping group 3001."
        )
    shape = (int(_private(data, _QLAB_SLICES, "<u4")), int(data.Rows), int(data.Columns))
    count = int(data.get("NumberOfFrames", 1))
    check_size(str(path), shape, count)
    needed = count * math.prod(shape)
    if len(data.PixelData) < needed:
        raise InputError(
            f"'{path}' is truncated: it holds {len(data.PixelData):,} of its {needed:,} voxels; export it again."
        )
    volumes = np.frombuffer(data.PixelData, np.uint8, needed).reshape(count, *shape).copy()

    between_slices = _private(data, _QLAB_SLICE_SPACING, "<f8") if _QLAB_SLICE_SPACING in data else 0
    centimetres = np.array([data.get("PhysicalDeltaX", 0), data.get("PhysicalDeltaY", 0), between_slices], float)
    states_spacing = bool(np.isfinite(centimetres).all() and centimetres.all())
    # The file states no directions. SlicerHeart lays its axes along R, A and S, and transforms must fit it there.
    in_ras = Grid.from_geometry(shape, _MM_PER_CM * centimetres if states_spacing else 1.0)
    return Stack(volumes, in_ras.moved(RAS_TO_LPS), states_spacing, _frame_times(data, count), "s", source_format=QLAB)


def _read_cine(path: Path, data: pydicom.Dataset) -> Stack:
    shape = (1, int(data.Rows), int(data.Columns))
    count = int(data.get("NumberOfFrames", 1))
    check_size(str(path), shape, count)
    pixels = _as_displayed(data).reshape(count, *shape, -1)
    volumes = pixels if pixels.shape[-1] > 1 else pixels[..., 0]
    # Exports are often resized without their region's pixel size being updated, so that is not trusted.
    return Stack(volumes, Grid.from_geometry(shape), False, _frame_times(data, count), "s")


def _as_displayed(data: pydicom.Dataset) -> NDArray[Any]:
    """Grey levels with black lowest, or RGB, however the file stores its colours."""
    pixels = data.pixel_array
    stored_as = data.PhotometricInterpretation  # only now, as decoding may change it
    is_old = pydicom.__version__.startswith("2.")  # as in Slicer 5.10
    colours = importlib.import_module("pydicom.pixel_data_handlers.util" if is_old else "pydicom.pixels")
    if stored_as == "PALETTE COLOR":
        return colours.apply_color_lut(pixels, data)
    if stored_as == "MONOCHROME1":
        return pixels.max() - pixels
    if is_old and stored_as.startswith("YBR_FULL"):  # later versions convert it themselves
        return colours.convert_color_space(pixels, "YBR_FULL", "RGB")
    return pixels


def _private(data: pydicom.Dataset, tag: int, dtype: str) -> float:
    """An anonymiser that does not know a private element leaves it as raw bytes."""
    value = data[tag].value
    return float(np.frombuffer(value, dtype)[0] if isinstance(value, bytes) else value)


def _frame_times(data: pydicom.Dataset, count: int) -> tuple[float, ...] | None:
    milliseconds = float(data.get("FrameTime") or 0)
    return even_times(count, milliseconds / 1000) if milliseconds > 0 else None

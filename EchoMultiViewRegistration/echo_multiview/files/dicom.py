"""Ultrasound DICOM through pydicom: Philips QLAB's Cartesian export, and 2D cines."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.errors import InvalidDicomError

from ..core.errors import InputError
from ..core.grid import Grid
from ..core.limits import check_size
from .itk_images import Stack

_QLAB_CARTESIAN = "1.2.840.113543.6.6.1.3.10002"
_QLAB_SLICES, _QLAB_SLICE_SPACING = 0x30011001, 0x30011003
_PHILIPS_EXPORT = "export it from QLAB as Cartesian DICOM"
_GE_EXPORT = "import it with SlicerHeart and save it as .seq.nrrd"
# The private blocks in which scanners hide their 3D data.
_PROPRIETARY = {
    "Philips US Imaging DD 033": _PHILIPS_EXPORT,
    "KRETZ_US": _GE_EXPORT,
    "GEMS_Ultrasound_MovieGroup_001": _GE_EXPORT,
}


def read_dicom(path: Path, planar: bool) -> Stack:
    """Only geometry, frame times and pixels are taken: nothing about the patient."""
    try:
        data = pydicom.dcmread(path, defer_size="64 KB")
        if data.get("SOPClassUID") == _QLAB_CARTESIAN:
            return _read_qlab(path, data)
        creators = [data[tag].value for tag in data.keys() if tag.is_private_creator]  # noqa: SIM118 - items would be read
        remedy = next((_PROPRIETARY[creator] for creator in _PROPRIETARY if creator in creators), None)
        if remedy and not planar:
            raise InputError(f"'{path}' keeps any 3D data in the scanner's own closed format; {remedy}.")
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


def _read_qlab(path: Path, data: pydicom.Dataset) -> Stack:
    slices, slice_spacing = _private(data, _QLAB_SLICES, "<u4"), _private(data, _QLAB_SLICE_SPACING, "<f8")
    shape, count = (int(slices), int(data.Rows), int(data.Columns)), int(data.get("NumberOfFrames", 1))
    check_size(str(path), shape, count)
    needed = count * int(np.prod(shape))
    if len(data.PixelData) < needed:
        raise InputError(
            f"'{path}' is truncated: it holds {len(data.PixelData):,} of its {needed:,} voxels; export it again."
        )
    centimetres = np.array([data.get("PhysicalDeltaX", 0), data.get("PhysicalDeltaY", 0), slice_spacing], float)
    grid = Grid.from_geometry(shape, 10 * centimetres if centimetres.all() else 1.0)
    volumes = np.frombuffer(data.PixelData, np.uint8, needed).reshape(count, *shape).copy()
    return Stack(volumes, grid, bool(centimetres.all()), _frame_times(data, count), "s")


def _read_cine(path: Path, data: pydicom.Dataset) -> Stack:
    shape, count = (1, int(data.Rows), int(data.Columns)), int(data.get("NumberOfFrames", 1))
    check_size(str(path), shape, count)
    pixels = _as_displayed(data).reshape(count, *shape, -1)
    # Exports are often resized without their region's pixel size being updated, so that is not trusted.
    volumes = pixels if pixels.shape[-1] > 1 else pixels[..., 0]
    return Stack(volumes, Grid.from_geometry(shape), False, _frame_times(data, count), "s")


def _as_displayed(data: pydicom.Dataset) -> NDArray[Any]:
    """Grey levels with black lowest, or RGB, however the file stores its colours."""
    pixels, stored_as = data.pixel_array, data.PhotometricInterpretation  # in this order, as decoding may change it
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
    return tuple(frame * milliseconds / 1000 for frame in range(count)) if milliseconds > 0 else None

"""NRRD, NIfTI and MetaImage files through SimpleITK, with the checks that it leaves out."""

from __future__ import annotations

import gzip
import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.grid import Grid
from ..core.limits import check_size
from .names import extension

READERS = {
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".nii", ".nii.gz"), "NiftiImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_LONGEST_HEADER = 2**22


@dataclass(frozen=True)
class Stack:
    """A file's content. ``volumes[n, k, j, i]`` are frames or a segmentation's layers; colour is a last axis."""

    volumes: NDArray[Any]
    grid: Grid
    states_spacing: bool = True
    frame_times: tuple[float, ...] | None = None
    time_unit: str = ""


class ImageFile:
    """An image whose header has been read, so that it can be refused before its voxels are."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader = reader = sitk.ImageFileReader()
        reader.SetImageIO(READERS[extension(path)])
        reader.SetFileName(str(path))
        self._is_nifti = reader.GetImageIO() == "NiftiImageIO"
        try:
            with self._open() as file:
                self._head = file.read(_LONGEST_HEADER if not self._is_nifti else 544)
            if reader.GetImageIO() == "MetaImageIO" and b"ElementDataFile" not in self._head:
                raise EOFError
            reader.ReadImageInformation()
        except (RuntimeError, EOFError, OSError, zlib.error) as error:
            raise InputError(self._header_fault(str(error))) from None
        self.keys: dict[str, str] = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}

        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        self._is_colour = components in (3, 4) and (
            len(size) == 4 or self.keys.get("datatype") in ("128", "2304") or bool(self._field("kinds:.*(RGB|color)"))
        )
        if not 2 <= len(size) <= 4 or (len(size) == 4 and components > 1 and not self._is_colour):
            raise InputError(f"'{path}' has more axes than three of space and one of time; save one clip to a file.")
        self.shape = (*size[:3], 1)[2::-1]
        self.count = size[3] if len(size) == 4 else 1 if self._is_colour else components
        check_size(str(path), self.shape, self.count)

    def read(self) -> Stack:
        try:
            self._check_is_whole()
            image = self._reader.Execute()
        except (RuntimeError, EOFError, OSError, zlib.error):
            raise InputError(f"'{self.path}' is truncated or damaged; copy or export it again.") from None
        voxels, dimension = sitk.GetArrayFromImage(image), image.GetDimension()
        if self._is_colour:
            volumes = voxels.reshape(self.count, *self.shape, -1)
        elif dimension == 4:
            volumes = voxels
        else:
            volumes = np.moveaxis(voxels.reshape(*self.shape, self.count), -1, 0)
        direction, space = np.eye(3), min(dimension, 3)
        direction[:space, :space] = np.reshape(image.GetDirection(), (dimension, -1))[:space, :space]
        spacing = (*image.GetSpacing(), image.GetSpacing()[0])[:3]
        grid = Grid.from_geometry(self.shape, spacing, (*image.GetOrigin(), 0)[:3], direction)
        return Stack(volumes, grid, self._states_spacing(), *self._times(image))

    def _times(self, image: sitk.Image) -> tuple[tuple[float, ...] | None, str]:
        listed = self.keys.get("axis 0 index values") or self.keys.get("axis 3 index values")
        if listed:
            unit = self._field(r'units:.*"(s|ms)"')
            try:
                times = tuple(map(float, listed.split()))
            except ValueError:  # a sequence indexed by text
                return None, ""
            return (times, unit[1].decode() if unit else "") if len(times) == self.count else (None, "")
        if image.GetDimension() == 4 and image.GetSpacing()[3] != 1:
            return tuple(image.GetSpacing()[3] * frame for frame in range(self.count)), ""
        return None, ""

    def _states_spacing(self) -> bool:
        """SimpleITK reports a missing spacing as 1 mm, so only the header itself can tell."""
        if self._is_nifti:
            pixdim = self._head[80:88] if 348 in (self._head[0] + 256, self._head[3] + 256) else self._head[112:128]
            return any(pixdim) or self.keys.get("sform_code", "0") != "0"
        return bool(self._field(r"(space directions:.*\(|spacings:.*\d|Element(Spacing|Size)\s*=)"))

    def _field(self, pattern: str) -> re.Match[bytes] | None:
        """In the text header, which ends at an empty line in NRRD and at the data's name in MetaImage."""
        header = re.split(rb"\n\r?\n|ElementDataFile", self._head, maxsplit=1)[0]
        return re.search(b"(?m)^" + pattern.encode(), header)

    def _check_is_whole(self) -> None:
        """SimpleITK fills the missing part of a NIfTI file with zeros in silence, and of a MetaImage says too much."""
        if local := re.search(rb"ElementDataFile *= *LOCAL\r?\n", self._head):
            packed = self._field(r"CompressedDataSize *= *(\d+)")
            least = (
                int(packed[1])
                if packed
                else 0
                if self._field("CompressedData *= *True")
                else self.count * math.prod(self.shape)
            )
            if self.path.stat().st_size < local.end() + least:
                raise EOFError
        if not self._is_nifti:
            return
        lengths = [int(self.keys[f"dim[{axis + 1}]"]) for axis in range(int(self.keys["dim[0]"]))]
        needed = int(float(self.keys["vox_offset"])) + math.prod(lengths) * int(self.keys["bitpix"]) // 8
        if extension(self.path) == ".nii.gz":
            with self.path.open("rb") as file:
                file.seek(-4, 2)
                if int.from_bytes(file.read(), "little") == needed % 2**32:  # gzip ends with its content's length
                    return
        with self._open() as file:
            file.seek(needed - 1)
            if not file.read(1):
                raise EOFError

    def _open(self) -> Any:
        return gzip.open(self.path) if extension(self.path) == ".nii.gz" else self.path.open("rb")

    def _header_fault(self, message: str) -> str:
        suffix = self.path.name[-len(extension(self.path)) :]
        if "nii" in suffix.lower() and suffix not in (suffix.lower(), suffix.upper()):
            return (
                f"'{self.path}' mixes cases in its extension, which NIfTI forbids; "
                f"rename it to end in {suffix.lower()}."
            )
        if "number of domain axes" in message:
            return (
                f"'{self.path}' has a time axis that ITK cannot read; change that axis's kind to 'list' in its header."
            )
        return (
            f"'{self.path}' is damaged, or is not the kind of image that its extension says: its header cannot be read."
        )

"""NRRD, NIfTI and MetaImage files through SimpleITK, with the checks that it leaves out."""

from __future__ import annotations

import math
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from ..core.colour import RGB_OR_RGBA
from ..core.errors import InputError
from ..core.grid import Grid
from ..core.limits import check_size
from .headers import Header, MetaImageHeader, NrrdHeader
from .names import extension
from .nifti import NiftiHeader
from .stack import Stack, even_times

HEADERS: dict[str, type[Header]] = {
    ".nrrd": NrrdHeader,
    ".nhdr": NrrdHeader,
    ".nii": NiftiHeader,
    ".nii.gz": NiftiHeader,
    ".mha": MetaImageHeader,
    ".mhd": MetaImageHeader,
}
_READ_ERRORS = (RuntimeError, ValueError, OverflowError, EOFError, OSError, zlib.error)


@contextmanager
def open_image(path: Path, planar: bool = False) -> Iterator[ImageFile]:
    """With ``planar``, the third axis of a 3D image is time."""
    with ExitStack() as cleanup:
        try:
            header = HEADERS[extension(path)](path)
            reader = _read_information(header, cleanup)
        except InputError:
            raise
        except _READ_ERRORS:
            raise InputError(f"'{path}' is damaged, or is not the kind of image that its extension says.") from None
        yield ImageFile(header, reader, planar)


def _read_information(header: Header, cleanup: ExitStack) -> sitk.ImageFileReader:
    """Of the file itself or, if ITK refuses that, of a mended copy that lasts as long as ``cleanup``."""
    if not header.is_unknown_to_itk:
        with suppress(RuntimeError):
            return _reader(header.path, header)
    scratch = cleanup.enter_context(tempfile.TemporaryDirectory())
    copy = header.mended_copy(Path(scratch))
    if copy is None:
        raise ValueError("ITK cannot read the header")
    return _reader(copy, header)


def _reader(path: Path, header: Header) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(header.itk_reader)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


class ImageFile:
    """An image whose header has been read, so that it can be refused before its voxels are.

    Axes are numbered as ITK does, from the fastest. Its *components*, the values in one voxel, are colours or frames.
    """

    def __init__(self, header: Header, reader: sitk.ImageFileReader, planar: bool) -> None:
        self.path = header.path
        names = [name for name in reader.GetMetaDataKeys() if name.isascii()]  # SimpleITK trips over some others
        self.keys: dict[str, str] = {name: reader.GetMetaData(name) for name in names}
        self._header = header
        self._reader = reader
        self._notes: list[str] = []
        self._size: tuple[int, ...] = reader.GetSize()
        self._components: int = reader.GetNumberOfComponents()
        self._is_colour = self._has_colour(planar)
        has_frames_as_components = self._components > 1 and not self._is_colour
        self._time_axis = None if has_frames_as_components else self._find_time_axis(planar)

        other_axes = [axis for axis in range(len(self._size)) if axis != self._time_axis]
        self._space_axes = other_axes[:3]
        if len(other_axes) < 2 or any(self._size[axis] > 1 for axis in other_axes[3:]):
            raise InputError(
                f"'{self.path}' does not have two or three axes of space and at most one of time; "
                "save one clip to a file."
            )
        columns, rows, *slices = (self._size[axis] for axis in self._space_axes)
        self.shape = (slices[0] if slices else 1, rows, columns)
        if self._time_axis is not None:
            self.count = self._size[self._time_axis]
        else:
            self.count = self._components if has_frames_as_components else 1
        check_size(str(self.path), self.shape, self.count)

    def read(self) -> Stack:
        voxels = self._read_voxels()
        if self._time_axis is not None:
            voxels = np.moveaxis(voxels, len(self._size) - 1 - self._time_axis, 0)
        elif self.count > 1:
            voxels = np.moveaxis(voxels, -1, 0)
        channels = [self._components] if self._is_colour else []
        volumes = voxels.reshape(self.count, *self.shape, *channels)
        times = self._frame_times()
        unit = self._header.time_unit if times else ""
        return Stack(volumes, self._grid(), self._header.states_spacing, times, unit, tuple(self._notes))

    def _has_colour(self, planar: bool) -> bool:
        """MetaImage cannot say so, but where another axis holds the frames, the components are not frames."""
        axis_count = len(self._size)
        has_axis_for_time = axis_count > 3 or (planar and axis_count == 3 and self._size[2] > 1)
        return self._components in RGB_OR_RGBA and (self._header.is_colour or has_axis_for_time)

    def _find_time_axis(self, planar: bool) -> int | None:
        axis_count = len(self._size)
        if self._header.time_axis is not None and self._header.axis_count == axis_count:
            return self._header.time_axis
        if axis_count == 5 and self._size[3] == 1:
            return 4
        if axis_count > 3 and not (planar and self._size[2] > 1 and self._size[3] == 1):
            return 3
        if planar and axis_count > 2 and self._size[2] > 1:
            self._notes.append(f"The third axis was read as time: {self._size[2]} frames.")
            return 2
        return None

    def _read_voxels(self) -> NDArray[Any]:
        payload = self._header.payload
        damaged = InputError(f"'{self.path}' is truncated or damaged; copy or export it again.")
        try:
            value_bytes = self._header.bytes_per_value or _bytes_per_value(self._reader)
            stored_bytes = math.prod(self._size) * self._components * value_bytes
            if payload and not payload.has_room_for(stored_bytes):
                raise damaged
            image = self._reader.Execute()
            voxels = np.array(sitk.GetArrayViewFromImage(image))  # unlike SimpleITK's copy, this releases the GIL
        except _READ_ERRORS:
            raise damaged from None
        is_reordered = self._components > 1 and self._header.components_vary_slowest
        if payload and not payload.is_intact(np.moveaxis(voxels, -1, 0) if is_reordered else voxels, stored_bytes):
            raise damaged
        return voxels

    def _grid(self) -> Grid:
        axis_count = len(self._size)
        cosines = np.reshape(self._reader.GetDirection(), (axis_count, axis_count))
        coordinates = [*range(axis_count)]
        if self._time_axis is not None and not (axis_count == 3 and self._time_axis == 2):
            coordinates.remove(int(abs(cosines[:, self._time_axis]).argmax()))
        coordinates = coordinates[:3]

        spacing = np.take(self._reader.GetSpacing(), self._space_axes)
        origin = np.zeros(3)
        origin[: len(coordinates)] = np.take(self._reader.GetOrigin(), coordinates)
        direction = np.zeros((3, 3))
        direction[: len(coordinates), : len(self._space_axes)] = cosines[np.ix_(coordinates, self._space_axes)]
        if len(self._space_axes) == 2:  # a plane is given a normal, and the thickness of a pixel
            direction[:, 2] = np.cross(direction[:, 0], direction[:, 1]) if len(coordinates) == 3 else (0, 0, 1)
            spacing = np.append(spacing, spacing[0])
        if not np.isfinite([*spacing, *origin, *direction.ravel()]).all() or np.linalg.det(direction * spacing) == 0:
            raise InputError(f"'{self.path}' has no usable geometry: its spacing or directions are zero or not finite.")
        return Grid.from_geometry(self.shape, spacing, origin, direction)

    def _frame_times(self) -> tuple[float, ...] | None:
        listed = self.keys.get("axis 0 index values") or self.keys.get("axis 3 index values")
        if listed:
            try:
                times = tuple(float(value) for value in listed.split())
            except ValueError:  # a sequence indexed by text
                return None
            return times if len(times) == self.count and np.isfinite(times).all() else None
        step = 1 if self._time_axis is None else self._reader.GetSpacing()[self._time_axis]
        return even_times(self.count, step) if step != 1 and 0 < step < math.inf else None


def _bytes_per_value(reader: sitk.ImageFileReader) -> int:
    return sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()

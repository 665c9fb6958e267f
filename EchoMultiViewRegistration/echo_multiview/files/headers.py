"""What NRRD and MetaImage headers say and SimpleITK does not pass on."""

from __future__ import annotations

import re
from pathlib import Path

from ..core.errors import InputError
from ..core.timing import SECONDS_BY_UNIT
from .payload import Packing, Payload

LONGEST_HEADER = 2**22  # bytes

_MOST_AXES = 10  # in MetaImage
_NRRD_PACKINGS = {"raw": Packing.RAW, "gzip": Packing.GZIP, "gz": Packing.GZIP}
_NRRD_SPATIAL_KINDS = ("domain", "space", "???", "none")
_NRRD_TIME_LABELS = ("t", "time", "frame", "frames")


class Header:
    """A header that cannot be parsed raises ValueError."""

    itk_reader: str
    states_spacing: bool  # SimpleITK reports a missing spacing as 1 mm
    payload: Payload | None = None  # None where the voxels are text, or spread over several files
    is_colour = False
    time_axis: int | None = None  # counted from the fastest, if the header names one
    axis_count = 0  # among which that is counted; ITK has one fewer if it takes one for components
    time_unit = ""
    bytes_per_value: int | None = None  # where it is not that of the type that ITK reports
    components_vary_slowest = False
    is_unknown_to_itk = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def mended_copy(self, folder: Path) -> Path | None:
        """The same image, written into ``folder`` in a way that ITK accepts, if we know what it objects to."""
        return None

    def _data_file(self, name: str) -> Path | None:
        """None for a list or a pattern of names."""
        if name.split()[:1] == ["LIST"] or re.search(r"%\d*d", name):
            return None
        found = self.path.parent / name
        if not found.is_file():
            raise InputError(
                f"'{self.path}' is only a header, and its data file {name!r} is missing; keep the two together."
            )
        return found


class NrrdHeader(Header):
    itk_reader = "NrrdImageIO"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            head = file.read(LONGEST_HEADER)
        if not head.startswith(b"NRRD"):
            raise ValueError("not a NRRD file")
        blank_line = re.search(rb"\n\r?\n", head)
        self._length = blank_line.end() if blank_line else len(head)
        self._lines = head[: self._length].decode(errors="surrogateescape").strip().split("\n")
        fields = [line.partition(": ") for line in self._lines]
        self._fields = {_nrrd_key(name): value.strip() for name, _, value in fields}

        self.axis_count = len(self._per_axis("sizes"))
        self._kinds = self._per_axis("kinds")
        self.is_colour = any(kind.endswith("color") for kind in self._kinds)
        self.components_vary_slowest = bool(self._kinds) and self._kinds[-1] not in _NRRD_SPATIAL_KINDS
        spacings = self._per_axis("spacings")
        self.time_axis = self._find_time_axis()
        spatial_spacings = [step for axis, step in enumerate(spacings) if axis != self.time_axis and step != "nan"]
        self.states_spacing = "(" in self._fields.get("spacedirections", "") or bool(spatial_spacings)
        self.time_unit = next((unit for unit in self._per_axis("units") if unit in SECONDS_BY_UNIT), "")
        self._data_path = self._data_file(self._fields["datafile"]) if "datafile" in self._fields else path
        self.payload = self._find_payload()

    def mended_copy(self, folder: Path) -> Path | None:
        """ITK takes an axis with no direction only if its kind is 'list'. The voxels stay where they are."""
        if self.time_axis is None or self.payload is None:
            return None
        kinds = self._kinds or ["domain"] * self.axis_count
        kinds = ["list" if axis == self.time_axis else kind for axis, kind in enumerate(kinds)]
        self.components_vary_slowest = self.time_axis == len(kinds) - 1
        lines = [line for line in self._lines if _nrrd_key(line.partition(": ")[0]) not in ("kinds", "datafile")]
        lines.append(f"kinds: {' '.join(kinds)}")
        if self._data_path == self.path:
            lines.append(f"line skip: {len(self._lines) + 1}")
        lines.append(f"data file: {self.payload.path.resolve().as_posix()}")
        copy = folder / "mended.nhdr"
        copy.write_bytes("\n".join([*lines, ""]).encode(errors="surrogateescape"))
        return copy

    def _per_axis(self, field: str) -> list[str]:
        """The entries of a field, which are words, quoted texts or vectors in brackets."""
        entries = re.findall(r'"[^"]*"|\([^()]*\)|\S+', self._fields.get(field, "").lower())
        return [entry.strip('"') for entry in entries]

    def _find_time_axis(self) -> int | None:
        for kind in ("time", "list"):
            if kind in self._kinds:
                return self._kinds.index(kind)
        labels = self._per_axis("labels")
        directions = self._per_axis("spacedirections")
        for axis in range(self.axis_count):
            is_undecided = axis >= len(self._kinds) or self._kinds[axis] in _NRRD_SPATIAL_KINDS
            has_time_label = axis < len(labels) and labels[axis] in _NRRD_TIME_LABELS
            has_no_direction = axis < len(directions) and directions[axis] == "none"
            if is_undecided and (has_time_label or has_no_direction):
                return axis
        return None

    def _find_payload(self) -> Payload | None:
        encoding = self._fields.get("encoding", "").lower()
        if encoding in ("bzip2", "bz2"):
            raise InputError(f"'{self.path}' is compressed with bzip2, which ITK cannot read; save it with gzip.")
        skips_data = any(self._fields.get(field, "0") != "0" for field in ("lineskip", "byteskip"))
        if self._data_path is None or encoding not in _NRRD_PACKINGS or skips_data:
            return None
        start = self._length if self._data_path == self.path else 0
        return Payload(self._data_path, _NRRD_PACKINGS[encoding], start)


class MetaImageHeader(Header):
    itk_reader = "MetaImageIO"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            head = file.read(LONGEST_HEADER)
        last_line = re.search(rb"ElementDataFile[ \t]*=.*\n?", head)
        if last_line is None:
            raise ValueError("not a MetaImage file")
        self._length = last_line.end()
        fields = [line.partition("=") for line in head[: self._length].decode(errors="surrogateescape").split("\n")]
        self._fields = {name.strip(): value.strip() for name, _, value in fields}
        self.axis_count = int(self._fields.get("NDims", 0))
        if not 1 <= self.axis_count <= _MOST_AXES or self.axis_count != len(self._fields.get("DimSize", "").split()):
            raise ValueError("ITK would crash on this count of axes")
        self.states_spacing = "ElementSpacing" in self._fields or "ElementSize" in self._fields
        unit = self._fields.get("axis 3 index unit", "")
        self.time_unit = unit if unit in SECONDS_BY_UNIT else ""
        self.payload = self._find_payload()

    def _find_payload(self) -> Payload | None:
        name = self._fields.get("ElementDataFile", "")
        is_local = name.upper() == "LOCAL"
        data_path = self.path if is_local else self._data_file(name)
        if data_path is None or not self._is_true("BinaryData", default=True):
            return None
        start = max(int(self._fields.get("HeaderSize", 0)), self._length if is_local else 0)
        if not self._is_true("CompressedData", default=False):
            return Payload(data_path, Packing.RAW, start)
        length = int(self._fields.get("CompressedDataSize", 0))
        if is_local and length <= 0:
            raise InputError(
                f"'{self.path}' states no CompressedDataSize, without which ITK misreads it; save it again."
            )
        return Payload(data_path, Packing.ZLIB, start, length or None)

    def _is_true(self, field: str, default: bool) -> bool:
        return self._fields[field].startswith(("T", "t", "1")) if field in self._fields else default


def _nrrd_key(name: str) -> str:
    """Fields may be spelled in any case, with or without their space."""
    return name.replace(" ", "").lower()

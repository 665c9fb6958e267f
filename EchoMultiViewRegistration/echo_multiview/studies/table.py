"""A table of studies, as ``batch`` and ``evaluate`` take it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import InputError
from ..core.kinds import KINDS
from ..files.names import distinct
from ..files.tables import Row, Table, read_table
from .columns import ACCEPT, CLIP, FIXED, REJECT, Column, Columns, is_header
from .request import TIMING_FORM, StudyRequest, ViewFiles, start_choice

SUMMARY_FILE = "summary.csv"
INDEX_FILE = "index.html"

_LONGEST_FOLDER_NAME = 60
_LONGEST_FRAME_NUMBER = 9  # digits
_UNSAFE_IN_A_FOLDER_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?i:con|prn|aux|nul|com\d|lpt\d)$')
_FILE_DETAILS = (CLIP, "mask", "start", "landmarks", "truth")


@dataclass(frozen=True)
class Entry:
    """One row. A faulty one is kept, so that it can be reported without stopping the rest."""

    name: str
    folder_name: str
    files: tuple[Path, ...]  # all that it names
    request: StudyRequest | None = None
    fault: str = ""
    truth: Path | None = None  # of its first moving view


@dataclass(frozen=True)
class Cohort:
    path: Path
    entries: list[Entry]
    unused_columns: list[str]
    scoring_columns: list[str]  # which only ``evaluate`` and ``experiments`` use


def read_studies(path: Path, template: StudyRequest, encoding: str) -> Cohort:
    """``template`` has one view, whose choices hold wherever a row makes none."""
    table = read_table(path, is_header, "fixed and moving", encoding)
    columns = Columns(table, str(path))
    names = [columns.name(row.cells) or f"study{number}" for number, row in enumerate(table.rows, 1)]
    folders = distinct(
        [_UNSAFE_IN_A_FOLDER_NAME.sub("_", name[:_LONGEST_FOLDER_NAME]) for name in names], [SUMMARY_FILE, INDEX_FILE]
    )
    entries = [
        _RowReader(path, table, columns, row).entry(name, folder, template)
        for row, name, folder in zip(table.rows, names, folders, strict=True)
    ]
    return Cohort(path, entries, columns.unused, columns.headings_of("truth"))


@dataclass(frozen=True)
class _RowReader:
    source: Path
    table: Table
    columns: Columns
    row: Row

    def entry(self, name: str, folder_name: str, template: StudyRequest) -> Entry:
        all_views = [Column(FIXED), *self.columns.moving_views]
        files = tuple(path for view in all_views for detail in _FILE_DETAILS if (path := self._path(view, detail)))
        try:
            views = self._given(all_views)
            request = replace(
                template,
                views=tuple(self._view(view, template.views[0]) for view in views),
                accept=self._decided(ACCEPT),
                reject=self._decided(REJECT),
                name=name,
            )
        except InputError as error:
            return Entry(name, folder_name, files, fault=f"Line {self.row.line} of '{self.source.name}': {error}")
        return Entry(name, folder_name, files, request, truth=self._path(views[1], "truth"))

    def _given(self, all_views: list[Column]) -> list[Column]:
        """The views that this row has a clip for."""
        if any(self.row.cells[len(self.table.headings) :]):
            raise InputError("it has more cells than the header; quote any that holds a separator.")
        views = [view for view in all_views if self._text(view, CLIP)]
        if Column(FIXED) not in views:
            raise InputError("it names no fixed view.")
        if len(views) == 1:
            raise InputError("it names no moving view.")
        for view in all_views:
            if view not in views and self._text(view, "mask"):
                raise InputError(f"it has a mask for moving view {view.number or 1}, but no clip.")
        marked = [bool(self._text(view, "landmarks")) for view in views]
        if marked[0] != any(marked[1:]):
            raise InputError("it needs landmarks both for the fixed view and for a moving one, or for neither.")
        return views

    def _view(self, view: Column, defaults: ViewFiles) -> ViewFiles:
        start = self._text(view, "start")
        return ViewFiles(
            clip=self._located(self._text(view, CLIP)),
            mask=self._path(view, "mask"),
            mask_label=self._text(view, "masklabel") or defaults.mask_label,
            mask_frame=_mask_frame(self._text(view, "maskframe")),
            spacing=_spacing(self._text(view, "spacing")) or defaults.spacing,
            timing=_timing(self._text(view, "timing"), self.table.separator),
            start=start_choice(start, self._located(start)) if start else defaults.start,
            kind=_kind(self._text(view, "kind")),
            landmarks=self._landmarks(view),
        )

    def _landmarks(self, view: Column) -> tuple[Path, ...]:
        fixed = self._path(Column(FIXED), "landmarks")
        own = self._path(view, "landmarks")
        if view.role == FIXED or own is None:
            return ()
        assert fixed is not None
        return fixed, own

    def _decided(self, decision: str) -> tuple[str, ...]:
        cell = self.columns.decided(self.row.cells, decision)
        return (cell,) if cell else ()

    def _text(self, view: Column, detail: str) -> str:
        return self.columns.cell(self.row.cells, view, detail)

    def _path(self, view: Column, detail: str) -> Path | None:
        text = self._text(view, detail)
        return self._located(text) if text else None

    def _located(self, text: str) -> Path:
        return self.source.absolute().parent / text.replace("\\", "/")  # a table made on Windows has backslashes


def _kind(cell: str) -> str | None:
    if cell and cell.lower() not in KINDS:
        raise InputError(f"the kind {cell!r} is not one of {', '.join(KINDS)}.")
    return cell.lower() or None


def _mask_frame(cell: str) -> int:
    digits = re.sub(r"[.,]0{1,2}$", "", cell) or "0"  # pandas writes 4.0 in a column that has an empty cell
    if not digits.isdecimal() or len(digits) > _LONGEST_FRAME_NUMBER:
        raise InputError(f"the mask's frame {cell!r} is not a whole number.")
    return int(digits)


def _spacing(cell: str) -> tuple[float, ...] | None:
    if not cell:
        return None
    try:
        return _decimals(re.split(r",?[\sxX\u00d7]+", cell.removesuffix("mm").strip()))
    except ValueError:
        raise InputError(f"the spacing {cell!r} is not millimetres such as 0.9 x 1.1 x 0.8.") from None


def _timing(cell: str, separator: str) -> tuple[float, ...] | None:
    """Values are parted by spaces or, as on the command line, by commas alone."""
    if not cell:
        return None
    parts = re.split(r",?\s+", cell)
    if len(parts) == 1:
        parts = cell.split(",")
        if len(parts) == 2 and separator != "," and "." not in cell:
            raise InputError(f"the timing {cell!r} could be one number or two; use a decimal point, or a space.")
    fault = InputError(f"the timing {cell!r} is not {TIMING_FORM} in frames, such as 24 3 11.")
    if len(parts) > len(TIMING_FORM.split(",")):
        raise fault
    try:
        return _decimals(parts)
    except ValueError:
        raise fault from None


def _decimals(parts: list[str]) -> tuple[float, ...]:
    numbers = tuple(float(part.replace(",", ".")) for part in parts)
    if not all(map(math.isfinite, numbers)):
        raise ValueError(parts)
    return numbers

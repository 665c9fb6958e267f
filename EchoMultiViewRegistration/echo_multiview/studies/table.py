"""A table of studies, as ``batch`` and ``evaluate`` take it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import InputError
from ..files.names import distinct, natural_order
from ..files.tables import Row, read_table
from .request import StudyRequest, ViewFiles, start_choice

_NAME_COLUMNS = ("study", "name", "id")
_MOVING = re.compile(r"moving\d*")
_UNSAFE_IN_A_FOLDER_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?i:con|prn|aux|nul|com\d|lpt\d)$')


@dataclass(frozen=True)
class Entry:
    """One row. A faulty one is kept, so that it can be reported without stopping the rest."""

    name: str
    folder_name: str
    request: StudyRequest | None
    fault: str
    files: dict[str, Path]  # every cell, taken as a path


def read_studies(table: Path, template: StudyRequest, encoding: str) -> list[Entry]:
    """``template`` has one view, whose choices hold wherever a row makes none."""
    rows = read_table(
        table, lambda names: "fixed" in names and any(map(_MOVING.fullmatch, names)), "fixed and moving", encoding
    )
    names = [
        next((row.cells[key] for key in _NAME_COLUMNS if key in row.cells), f"study{n}")
        for n, row in enumerate(rows, 1)
    ]
    folders = distinct([_UNSAFE_IN_A_FOLDER_NAME.sub("_", name[:60]) for name in names], ["summary.csv"])
    entries = []
    for row, name, folder in zip(rows, names, folders, strict=True):
        # A table made on Windows has backslashes.
        files = {key: table.absolute().parent / Path(cell.replace("\\", "/")) for key, cell in row.cells.items()}
        try:
            request, fault = replace(template, views=_views(row, files, template.views[0])), ""
        except InputError as error:
            request, fault = None, f"Line {row.line} of '{table}': {error}"
        entries.append(Entry(name, folder, request, fault, files))
    return entries


def _views(row: Row, files: dict[str, Path], defaults: ViewFiles) -> tuple[ViewFiles, ...]:
    if row.is_too_long:
        raise InputError("it has more cells than the header; quote any that holds a separator.")
    moving = sorted(filter(_MOVING.fullmatch, row.cells), key=lambda key: natural_order(Path(key)))
    if "fixed" not in row.cells or not moving:
        raise InputError(f"it names no {'moving' if 'fixed' in row.cells else 'fixed'} view.")
    views = []
    for column in ["fixed", *moving]:
        mask, frame, spacing, start = (
            _column(row, column, detail) for detail in ("mask", "maskframe", "spacing", "start")
        )
        if frame in row.cells and not row.cells[frame].isdecimal():
            raise InputError(f"the mask's frame '{row.cells[frame]}' is not a whole number.")
        start = start if start in row.cells else "start"
        view = ViewFiles(
            clip=files[column],
            mask=files.get(mask),
            mask_label=row.cells.get("masklabel", defaults.mask_label),
            mask_frame=int(row.cells.get(frame, 0)),
            spacing=_spacing(row.cells.get(spacing) or row.cells.get("spacing")) or defaults.spacing,
            start=start_choice(row.cells[start], files[start]) if start in row.cells else defaults.start,
        )
        views.append(view)
    return tuple(views)


def _column(row: Row, view: str, detail: str) -> str:
    """``moving 2 mask`` and ``moving mask 2`` are one column."""
    return view + detail if view + detail in row.cells else re.sub(r"(\d*)$", detail + r"\1", view, count=1)


def _spacing(cell: str | None) -> tuple[float, ...] | None:
    """Values are parted by spaces or x, so a comma is a decimal one."""
    try:
        return tuple(float(part.replace(",", ".")) for part in re.split(r"[\sx\u00d7]+", cell)) if cell else None
    except ValueError:
        raise InputError(f"the spacing '{cell}' is not millimetres such as 0.9 x 1.1 x 0.8.") from None

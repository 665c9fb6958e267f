"""Tables as spreadsheets save them and open them."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .names import PathLike, existing
from .output import whole_file

_SEPARATORS = ",;\t|"
_FORMULA_STARTS = tuple("=+-@\t\r")
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_LARGEST_TABLE = 20 * 2**20  # bytes
_MOST_TITLE_ROWS = 1000
_MOST_ROWS = 10_000
_MOST_LINES = 2**20 + _MOST_TITLE_ROWS  # a spreadsheet may save all its empty rows
_LONGEST_LINE = 2**16

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Row:
    line: int  # on which it begins
    cells: list[str]


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[Row]  # none is empty, but one may have fewer or more cells than there are headings
    separator: str


def read_table(path: PathLike, is_header: IsHeader, needed: str, encoding: str = "utf-8-sig") -> Table:
    """The rows below the first one that satisfies ``is_header``, under any usual separator.

    ``needed`` names the header's columns, for a refusal.
    """
    path = existing(path)
    lines = _read_lines(path, encoding)
    for separator in _SEPARATORS:
        header = _find_header(lines, separator, is_header)
        if header is None:
            continue
        filled = (row for row in _checked_rows(path, lines, separator, header) if any(row.cells))
        below_header = (row for row in filled if not is_header(row.cells))  # tables that were joined repeat it
        rows = list(itertools.islice(below_header, _MOST_ROWS + 1))
        if len(rows) > _MOST_ROWS:
            raise InputError(f"'{path}' has more than {_MOST_ROWS:,} rows; split it.")
        if not rows:
            raise InputError(f"'{path}' has no rows below its header.")
        return Table(header.cells, rows, separator)
    fault = f"'{path}' has no header row with the columns {needed}"
    for number, line in enumerate(lines[:_MOST_TITLE_ROWS], 1):
        if line.count('"') % 2:
            raise InputError(f"{fault}, or line {number} opens a quote that hides it.")
    raise InputError(f"{fault}.")


def _read_lines(path: Path, encoding: str) -> list[str]:
    if not path.is_file() or path.stat().st_size > _LARGEST_TABLE or path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"'{path}' is not a text table of at most {_LARGEST_TABLE // 2**20} MB; save it as CSV UTF-8.")
    try:
        text = path.read_text(encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"'{path}' is not {encoding.removesuffix('-sig')} text; save it as CSV UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    if text.count("\n") > _MOST_LINES:
        raise InputError(f"'{path}' has more than {_MOST_ROWS:,} rows; split it.")
    lines = io.StringIO(text + "\n").readlines()  # so that a quote left open always takes in a line break
    if max(map(len, lines)) > _LONGEST_LINE:
        raise InputError(
            f"'{path}' has a line of more than {_LONGEST_LINE:,} characters, so it is not a table of studies."
        )
    return lines


def _find_header(lines: list[str], separator: str, is_header: IsHeader) -> Row | None:
    reader = csv.reader(lines[:_MOST_TITLE_ROWS], delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if is_header(cells):
                return Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        pass
    return None


def _checked_rows(path: Path, lines: list[str], separator: str, header: Row) -> Iterator[Row]:
    """The header and all below it. A cell may span lines, unless it seems to have swallowed rows."""
    lines = lines[header.line - 1 :]
    # In prose a space follows each comma; so it does between the cells only if the header is typed like that.
    is_spaced = f"{separator} " in lines[0]
    between_cells = re.compile(re.escape(separator) + ("" if is_spaced else "(?! )"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if broken := [cell for cell in cells if "\n" in cell]:
                holds_a_row = any(len(between_cells.findall(cell)) >= len(header.cells) - 1 for cell in broken)
                if holds_a_row or not _is_well_quoted(lines[done : reader.line_num], separator):
                    raise InputError(
                        f"Line {header.line + done} of '{path}' opens a quote that it does not close, "
                        "so the lines below would be lost in that cell; close or remove the quote."
                    )
            yield Row(header.line + done, [cell.strip() for cell in cells])
            done = reader.line_num
    except csv.Error:
        raise InputError(
            f"Line {header.line + done} of '{path}' opens a quote that it does not close, or is not text."
        ) from None


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with whole_file(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            writer.writerow([_cell(row.get(column)) for column in columns])


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return "'" + text if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return f"{value:.6g}" if isinstance(value, float) else value

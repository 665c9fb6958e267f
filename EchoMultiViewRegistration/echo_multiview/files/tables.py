"""Tables as spreadsheets save them and open them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError
from .names import PathLike, existing
from .output import whole_file

_SEPARATORS = ",;\t|"
_FORMULA_STARTS = tuple("=+-@\t\r")
_LARGEST_TABLE = 20 * 2**20  # bytes


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # the filled ones, by their column's plain name
    is_too_long: bool


def read_table(
    path: PathLike, is_header: Callable[[list[str]], bool], needed: str, encoding: str = "utf-8-sig"
) -> list[Row]:
    """The rows below the first line whose plain names satisfy ``is_header``, under any usual separator.

    A plain name is in lower case with nothing but letters and digits: ``Moving mask 2`` is ``movingmask2``.
    """
    path = existing(path)
    if not path.is_file() or path.stat().st_size > _LARGEST_TABLE or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"'{path}' is not a text table of at most 20 MB; save it as CSV UTF-8.")
    try:
        text = path.read_text(encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"'{path}' is not {encoding.removesuffix('-sig')} text; save it as CSV UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                names = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
                if is_header(names):
                    return _rows(str(path), names, [(reader.line_num, cells) for cells in reader], is_header)
        except csv.Error:
            continue
    raise InputError(f"'{path}' has no header row with the columns {needed}.")


def _rows(
    table: str, names: list[str], lines: list[tuple[int, list[str]]], is_header: Callable[[list[str]], bool]
) -> list[Row]:
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(
                f"'{table}' has two columns called '{name}'; number them, as in 'moving 1' and 'moving 2'."
            )
    rows = []
    for line, cells in lines:
        filled = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name and cell.strip()}
        if filled and not is_header([cell.casefold() for cell in filled.values()]):
            rows.append(Row(line, filled, any(cell.strip() for cell in cells[len(names) :])))
    if not rows:
        raise InputError(f"'{table}' has no rows below its header.")
    return rows


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with whole_file(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return "'" + text if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def _cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, str) else f"{value:.6g}" if isinstance(value, float) else value

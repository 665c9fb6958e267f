"""Paths, and the names that outputs take from them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import InputError

PathLike = str | os.PathLike[str]

_EXTENSIONS = re.compile(r"(\.(seq|seg|igs|mrk))*\.(nrrd|nhdr|nii\.gz|nii|mha|mhd|dcm|json|fcsv)$", re.IGNORECASE)


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not os.path.exists(found):  # noqa: PTH110 - unlike Path.exists, it never raises
        raise InputError(f"'{path}' does not exist.")
    if not os.access(found, os.R_OK):
        raise InputError(f"'{path}' cannot be read: permission is denied.")
    return found


def extension(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def view_name(path: Path) -> str:
    """The file's name without its extensions. Other dots, as in ``scan.1.mha``, stay."""
    return _EXTENSIONS.sub("", os.path.basename(os.path.abspath(path))) or "view"  # noqa: PTH100, PTH119 - keeps links


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Number the repeats, even those that differ only in case, as many file systems would merge them."""
    names = list(names)
    used = {name.casefold() for name in taken}
    asked = {name.casefold() for name in names}
    last_numbers: dict[str, int] = {}  # so that many repeats do not each count up from 2
    chosen = []
    for name in names:
        free = name
        while free.casefold() in used or (free != name and free.casefold() in asked):
            number = last_numbers[name.casefold()] = last_numbers.get(name.casefold(), 1) + 1
            free = f"{name}_{number}"
        used.add(free.casefold())
        chosen.append(free)
    return chosen

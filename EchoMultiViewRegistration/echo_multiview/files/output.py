"""Writing a file whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import InputError
from .names import PathLike

_DRAFT_PREFIX = ".unfinished-"


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """A draft, which takes the place of ``path`` once it is written."""
    path = Path(path).expanduser()
    with scratch_in(path.parent) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A folder for drafts, on the same disk as ``folder`` so that they can move there in one step."""
    with writing_into(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=folder) as scratch:
            yield Path(scratch)


@contextmanager
def writing_into(folder: Path) -> Iterator[None]:
    """Turns the system's refusals into a sentence."""
    try:
        yield
    except OSError as error:
        shown = folder.parent if folder.name.startswith(_DRAFT_PREFIX) else folder
        cause = error.strerror or "unknown error"
        raise InputError(f"Cannot write into '{shown}': {cause.lower()}.") from None


def remove_drafts(folder: Path) -> None:
    """What a killed run left."""
    for draft in folder.glob(_DRAFT_PREFIX + "*"):
        shutil.rmtree(draft, ignore_errors=True)

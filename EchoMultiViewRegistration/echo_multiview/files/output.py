"""Writing outputs whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .names import PathLike

_DRAFT_PREFIX = ".unfinished-"


@contextmanager
def whole_folder(folder: PathLike, inputs: Iterable[PathLike] = (), last: str = "") -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written, and never over one of ``inputs``.

    The file named ``last`` leaves first and arrives last, so that where it stands the others are its own.
    """
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=folder) as scratch:
            yield Path(scratch)
            drafts = sorted(Path(scratch).iterdir(), key=lambda draft: draft.name == last)
            refuse_to_overwrite([folder / draft.name for draft in drafts], inputs)
            if last:
                (folder / last).unlink(missing_ok=True)
            for draft in drafts:
                draft.replace(folder / draft.name)
    except OSError as error:
        raise InputError(f"Cannot write into '{folder}': {(error.strerror or 'unknown error').lower()}.") from None


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    with whole_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def remove_drafts(folder: Path) -> None:
    """What a killed run left."""
    for draft in folder.glob(_DRAFT_PREFIX + "*"):
        shutil.rmtree(draft, ignore_errors=True)


def refuse_to_overwrite(targets: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    sources = [source for each in inputs if (source := Path(each).expanduser()).exists()]
    for target in targets:
        if target.is_dir():
            raise InputError(f"The output '{target}' would replace a folder; choose another output folder.")
        for source in sources:
            if target.exists() and target.samefile(source):
                raise InputError(f"The output '{target}' would overwrite an input; choose another output folder.")
            if target.parent.exists() and target.parent.samefile(source):
                raise InputError(
                    f"The outputs would land among the frames in '{source}'; choose another output folder."
                )

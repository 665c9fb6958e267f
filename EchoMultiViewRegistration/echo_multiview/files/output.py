"""Writing outputs whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import InputError
from .names import PathLike

_DRAFT_PREFIX = ".unfinished-"


@contextmanager
def whole_folder(
    folder: PathLike, inputs: Sequence[PathLike] = (), last: str = "", stale: Iterable[str] = ()
) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` once all are written, and never over one of ``inputs``.

    The file named ``last`` leaves first and arrives last, so that where it stands the others are its own.
    The ``stale`` files, of an earlier run, leave with it.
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
            for name in stale:
                if (folder / name).is_file() and not _is_input(folder / name, inputs):
                    (folder / name).unlink()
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


def refuse_to_overwrite(targets: Iterable[Path], inputs: Sequence[PathLike]) -> None:
    for target in targets:
        if target.is_dir():
            raise InputError(f"The output '{target}' would replace a folder; choose another output folder.")
        if _is_input(target, inputs):
            raise InputError(f"The output '{target}' would overwrite an input; choose another output folder.")
        if _is_input(target.parent, inputs):
            raise InputError(f"The outputs would land among the frames in '{target.parent}'; choose another folder.")


def _is_input(path: Path, inputs: Sequence[PathLike]) -> bool:
    return path.exists() and any(os.path.exists(each) and path.samefile(each) for each in inputs)  # noqa: PTH110

"""A command's outputs in a folder that may also hold the user's files.

A hidden ledger beside the outputs has their checksums. A file is ours only while it matches the ledger, and nothing
else is ever replaced, moved or removed.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from .names import distinct
from .output import scratch_in, whole_file, writing_into

_OUTDATED = "outdated"
_BLOCK_BYTES = 2**20

Recognise = Callable[[Path], Iterable[str]]
"""Names our files in a folder that has no ledger, as those of version 0.1.0 have none."""


@dataclass(frozen=True)
class Changes:
    """What became of an earlier run's files."""

    replaced: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()  # the user has changed them, or given them as inputs

    def sentences(self) -> list[str]:
        groups = {
            "Replaced from an earlier run": self.replaced,
            "Removed, as outputs of an earlier run that this one does not make": self.removed,
            "Not part of this result, but kept because you changed them or gave them as inputs": self.left,
        }
        return [f"{heading}: {', '.join(names)}." for heading, names in groups.items() if names]


class Drafts:
    """Outputs in the making."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.names: list[str] = []

    def add(self, name: str) -> Path:
        """Where to write the output of that name."""
        if name.casefold() in (other.casefold() for other in self.names):
            raise InputError(f"Two outputs would be called '{name}'; rename the input that one is named after.")
        self.names.append(name)
        return self._scratch / name

    @contextmanager
    def group(self) -> Iterator[list[str]]:
        """The list then has the names that the block added. If the block fails, they are discarded."""
        before = len(self.names)
        added: list[str] = []
        try:
            yield added
        except BaseException:
            for name in self.names[before:]:
                (self._scratch / name).unlink(missing_ok=True)
            del self.names[before:]
            raise
        added.extend(self.names[before:])


class OutputFolder:
    """The set of outputs that the file named ``index`` describes, such as a study's ``result.json``.

    The index leaves first and arrives last, so that wherever it stands, the other outputs are its own.
    """

    def __init__(self, path: Path, index: str, inputs: Sequence[Path] = (), recognise: Recognise | None = None) -> None:
        self.path = path
        self._index = index
        self._inputs = [each for each in inputs if os.path.exists(each)]  # noqa: PTH110 - it never raises
        self._ledger = path / f".{index}.checksums"
        with writing_into(path):
            listed = self._read_ledger()
            if listed is None:
                listed = dict.fromkeys(recognise(path)) if recognise else {}
            present = {file.name for file in path.iterdir()} if path.is_dir() else set()
            self._earlier = sorted(present & listed.keys())
            self._ours = self._unchanged({name: listed[name] for name in self._earlier})
        self._found = dict(self._ours)

    def check(self, names: Iterable[str]) -> None:
        """Refuse unless files of these names may be written. ``replacing`` does so too, but only after the work."""
        with writing_into(self.path):
            if self._is_input(self.path):
                raise InputError(f"The outputs would land among the frames in '{self.path}'; choose another folder.")
            for name in names:
                if obstacle := self._obstacle(self.path / name):
                    raise InputError(
                        f"The output '{self.path / name}' would {obstacle}; move that, or choose another folder."
                    )

    @contextmanager
    def replacing(self, keep: Collection[str] = ()) -> Iterator[Drafts]:
        """Once all the drafts are written, they take the place of all ours but those to ``keep``."""
        with scratch_in(self.path) as scratch:
            drafts = Drafts(scratch)
            yield drafts
            new = {name: _checksum(scratch / name) for name in drafts.names}
            self.check(new)
            # Should the process die from here on, both old and new files are still known as ours.
            self._write_ledger([*self._ours.items(), *new.items()])
            for name in self._index_first(self._ours.keys() - keep):
                (self.path / name).unlink(missing_ok=True)
                del self._ours[name]
            for name in reversed(self._index_first(new)):
                (scratch / name).replace(self.path / name)
            self._ours |= new
            self._write_ledger(self._ours.items())

    def set_aside(self) -> str | None:
        """Move our files into a new subfolder, and return its name; ``None`` if there are none."""
        if not self._ours:
            return None
        with writing_into(self.path):
            (name,) = distinct([_OUTDATED], [file.name for file in self.path.iterdir()])
            (self.path / name).mkdir()
            for file in self._index_first(self._ours):
                (self.path / file).replace(self.path / name / file)
            self._ours = {}
            self._ledger.unlink(missing_ok=True)
        return name

    @property
    def changes(self) -> Changes:
        return self.changes_since(self)

    def changes_since(self, start: OutputFolder) -> Changes:
        """Since that object was made. A file that was kept, or came out the same again, is no change."""
        found = start._found
        return Changes(
            replaced=tuple(sorted(name for name in found.keys() & self._ours if found[name] != self._ours[name])),
            removed=tuple(sorted(found.keys() - self._ours)),
            left=tuple(name for name in start._earlier if name not in found),
        )

    def _unchanged(self, listed: Mapping[str, list[str] | None]) -> dict[str, str]:
        """The checksums of the listed files that are as we wrote them, and no input."""
        checksums = {}
        for name, expected in listed.items():
            file = self.path / name
            if file.is_file() and not file.is_symlink() and not self._is_input(file):
                checksum = _checksum(file)
                if expected is None or checksum in expected:
                    checksums[name] = checksum
        return checksums

    def _obstacle(self, target: Path) -> str | None:
        if not os.path.lexists(target):
            return None
        if target.is_dir():
            return "replace a folder"
        if self._is_input(target):
            return "overwrite an input"
        # Where the file system ignores case, 'B.tfm' is also found as 'b.tfm'.
        spellings = [name for name in self._ours if name.casefold() == target.name.casefold()]
        if not target.is_symlink() and _is_among(target, [self.path / name for name in spellings]):
            return None
        if target.name in self._earlier:
            return "overwrite changes made to that file since it was written"
        return "overwrite a file that is not among this program's outputs there"

    def _is_input(self, path: Path) -> bool:
        return _is_among(path, self._inputs)

    def _index_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: name != self._index)

    def _read_ledger(self) -> dict[str, list[str] | None] | None:
        try:
            return {name: list(checksums) for name, checksums in json.loads(self._ledger.read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def _write_ledger(self, entries: Iterable[tuple[str, str]]) -> None:
        ledger: dict[str, list[str]] = {}
        for name, checksum in entries:
            ledger.setdefault(name, []).append(checksum)
        with whole_file(self._ledger) as draft:
            draft.write_text(json.dumps(ledger, indent=2) + "\n")


def by_opening(openings: Mapping[str, str]) -> Recognise:
    """Knows each file of those names by the text that it opens with."""

    def recognise(folder: Path) -> Iterator[str]:
        for name, opening in openings.items():
            if (folder / name).is_file():
                with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
                    if file.read(len(opening)) == opening:
                        yield name

    return recognise


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()

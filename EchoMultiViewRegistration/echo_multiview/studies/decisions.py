"""Which views the user has accepted or rejected."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..files.names import view_name
from ..files.record import ACCEPTED, REJECTED
from .request import StudyRequest


def decide(request: StudyRequest, names: Sequence[str]) -> dict[str, str]:
    """By view. ``names`` are those of all the study's views, the fixed one first."""
    decisions: dict[str, str] = {}
    for decision, texts in ((ACCEPTED, request.accept), (REJECTED, request.reject)):
        for text in texts:
            for name in _listed_views(text, names):
                if decisions.setdefault(name, decision) != decision:
                    raise InputError(f"'{name}' is both accepted and rejected.")
    return decisions


def find_view(text: str, names: Sequence[str]) -> str | None:
    """The name that the text gives, as it is or as its file's, in any case."""
    spellings = text.strip().casefold(), view_name(Path(text.strip().replace("\\", "/"))).casefold()
    return next((name for spelling in spellings for name in names if name.casefold() == spelling), None)


def _listed_views(text: str, names: Sequence[str]) -> list[str]:
    """A name may itself hold a comma or a space, so the text is split only where that gives names."""
    moving = names[1:]
    for parts in (re.split(r"[;,|\s]", text), re.split(r"[;,|]", text), [text]):
        found = [find_view(part, moving) for part in parts if part.strip()]
        if None not in found:
            return [name for name in found if name]
    raise InputError(
        f"'{text}' cannot be accepted or rejected, as it is not among the moving views: {', '.join(moving)}."
    )

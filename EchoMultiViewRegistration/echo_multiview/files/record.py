"""The record that an earlier run left in a folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .results import RESULT_FILE


def files_of(record: dict[str, Any]) -> list[str]:
    """The names of the outputs that it lists."""
    return [Path(name).name for part in [*record["views"], record.get("fusion", {})] for name in part.get("files", ())]


def read_record(folder: Path) -> dict[str, Any]:
    """The record of an earlier run, or an empty one if there is none that can be read."""
    try:
        record = json.loads((folder / RESULT_FILE).read_text())
        files_of(record)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {"views": []}
    return record

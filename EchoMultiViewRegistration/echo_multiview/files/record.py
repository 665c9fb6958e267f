"""Results as the plain data of ``result.json``. docs/formats.md describes it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import __version__
from ..result import Result

RESULT_FILE = "result.json"
FORMAT_VERSION = 1


def study_record(fixed_name: str, results: Sequence[Result]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "fixed": {"name": fixed_name, "timing": asdict(results[0].fixed_timing)},
        "views": [view_record(result) for result in results],
    }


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


def view_record(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "moving_to_fixed": result.moving_to_fixed.tolist(),
        "reliable": result.reliable,
        "reason": result.reason,
        "scores": {
            "metric": result.metric,
            "higher_is_better": result.higher_is_better,
            "before": result.score_before,
            "after": result.score_after,
            "by_iteration": [*result.score_history],
            "overlap": result.overlap,
            "dice": None if result.dice is None else asdict(result.dice),
        },
        "settings": asdict(result.settings),
        "start": result.start.tolist(),
        "timing": asdict(result.moving_timing),
        "placed_through": result.placed_through,
        "device": result.device,
        "seconds": result.seconds,
        "seed": result.seed,
        "notes": [*result.notes],
    }

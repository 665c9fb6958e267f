"""Results as the plain data of ``result.json``. docs/formats.md describes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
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

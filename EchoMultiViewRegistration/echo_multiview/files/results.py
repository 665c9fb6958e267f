"""A ``Result`` as plain data and back, for ``result.json`` and for Slicer's scenes. docs/outputs.md has the keys."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..core.errors import InputError
from ..core.evidence import Evidence
from ..core.grid import Floats, Grid, MovingToFixed
from ..core.identity import ViewIdentity
from ..core.kinds import ECHO
from ..core.landmarks import LandmarkFit
from ..core.result import Dice, Result
from ..core.rhythm import Beat, Rhythm
from ..core.settings import Settings
from ..core.timing import Timing
from .names import PathLike, existing

RESULT_FILE = "result.json"
FORMAT_VERSION = 2
Record = dict[str, Any]

_DEFORMATION_FILE = re.compile(r".*\.nonrigid-frame(\d+)\.tfm", re.DOTALL)


def read_results(path: PathLike) -> list[Result]:
    """The results in a ``result.json`` of any version, or in the folder that holds one; as from ``register_views``."""
    path = existing(path)
    path = existing(path / RESULT_FILE) if path.is_dir() else path
    try:
        record = json.loads(path.read_bytes())
        results = decode_results(record, str(path))
        files = [view.get("files", ()) for view in record["views"]]
        return [_with_deformations(result, path.parent, names) for result, names in zip(results, files, strict=True)]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"'{path}' is damaged, or is not a {RESULT_FILE} of this program.") from None


def deformation_file(view_name: str, frame: int) -> str:
    """B-splines are too large for the record, so each has a file beside it, listed in its view's ``files``."""
    return f"{view_name}.nonrigid-frame{frame}.tfm"


def encode_results(results: Sequence[Result]) -> Record:
    """Of one study, whose results share their fixed view."""
    first = results[0]
    return {
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "fixed": _encode_identity(first.fixed_view)
        | {"timing": asdict(first.fixed_timing), "heart_centre": first.heart_centre, "kind": first.fixed_kind},
        "views": [*map(_encode_view, results)],
    }


def decode_results(record: Record, source: str) -> list[Result]:
    """Without their B-splines. ``source`` names the record in a message."""
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"'{source}' is of format {record['format_version']}, from a later version of this program.")
    if "views" not in record:  # a scene of format 1 stored one view's entry, with the fixed view's keys added
        fixed = {"name": "", "timing": record["fixed_timing"], "heart_centre": record["heart_centre"]}
        return [_decode_view(record, fixed)]
    return [_decode_view(view, record["fixed"]) for view in record["views"]]


def _encode_view(result: Result) -> Record:
    return _encode_identity(result.moving_view) | {
        "moving_to_fixed": result.moving_to_fixed.tolist(),
        "reliable": result.reliable,
        "reason": result.reason,
        "uncertainty_mm": result.uncertainty_mm,
        "evidence": result.evidence and asdict(result.evidence),
        "stopped": result.stopped,
        "landmarks": result.landmarks and asdict(result.landmarks),
        "kind": result.moving_kind,
        "scores": {
            "metric": result.metric,
            "higher_is_better": result.higher_is_better,
            "before": result.score_before,
            "after": result.score_after,
            "by_iteration": [*result.score_history],
            "overlap": result.overlap,
            "dice": result.dice and asdict(result.dice),
        },
        "settings": asdict(result.settings),
        "before": result.before.tolist(),
        "start": result.start.tolist(),
        "pose_history": [pose.tolist() for pose in result.pose_history],
        "timing": asdict(result.moving_timing),
        "fixed_timing": asdict(result.fixed_timing),
        "frame_pairing": None if result.frame_pairing is None else _encode_pairing(result.frame_pairing),
        "rhythm": result.moving_rhythm and _encode_rhythm(result.moving_rhythm),
        "fixed_rhythm": result.fixed_rhythm and _encode_rhythm(result.fixed_rhythm),
        "placed_through": result.placed_through,
        "device": result.device,
        "seconds": result.seconds,
        "seed": result.seed,
        "notes": [*result.notes],
    }


def _decode_view(view: Record, fixed: Record) -> Result:
    """The keys that format 1 lacks are those read with ``get``."""
    scores = view["scores"]
    moving_rhythm = _decode_rhythm(view.get("rhythm"))
    return Result(
        fixed_view=_decode_identity(fixed),
        moving_view=_decode_identity(view),
        moving_to_fixed=_decode_matrix(view["moving_to_fixed"]),
        reliable=view["reliable"] is True,
        reason=view["reason"],
        uncertainty_mm=view.get("uncertainty_mm"),
        evidence=Evidence(**view["evidence"]) if view.get("evidence") else None,
        stopped=view.get("stopped"),
        landmarks=LandmarkFit(**view["landmarks"]) if view.get("landmarks") else None,
        fixed_kind=fixed.get("kind", ECHO),
        moving_kind=view.get("kind", ECHO),
        metric=scores["metric"],
        higher_is_better=scores["higher_is_better"],
        score_before=scores["before"],
        score_after=scores["after"],
        score_history=tuple(scores["by_iteration"]),
        overlap=scores["overlap"],
        dice=scores["dice"] and Dice(**scores["dice"]),
        settings=Settings(**view["settings"]),
        before=_decode_matrix(view.get("before", np.eye(4))),
        start=_decode_matrix(view["start"]),
        pose_history=tuple(map(_decode_matrix, view.get("pose_history", ()))),
        fixed_timing=Timing(**(view.get("fixed_timing") or fixed["timing"])),
        moving_timing=Timing(**view["timing"]),
        frame_pairing=_decode_pairing(view["frame_pairing"], len(moving_rhythm.phases)) if moving_rhythm else None,
        fixed_rhythm=_decode_rhythm(view.get("fixed_rhythm")),
        moving_rhythm=moving_rhythm,
        heart_centre=tuple(fixed.get("heart_centre") or ()) or None,
        placed_through=view["placed_through"],
        device=view["device"],
        seconds=view["seconds"],
        notes=tuple(view["notes"]),
        deformations={},
    )


def _with_deformations(result: Result, folder: Path, names: Sequence[str]) -> Result:
    paths = {int(found[1]): folder / Path(name).name for name in names if (found := _DEFORMATION_FILE.fullmatch(name))}
    if not paths:
        return result
    from .transforms import read_deformation  # needs SimpleITK, which the panel never loads

    deformations = {frame: read_deformation(path) for frame, path in paths.items() if path.exists()}
    missing = [f"The B-spline '{path.name}' is missing." for frame, path in paths.items() if frame not in deformations]
    return replace(result, deformations=deformations, notes=(*result.notes, *missing))


def _decode_matrix(rows: Any) -> MovingToFixed:
    return MovingToFixed(np.array(rows, np.float64).reshape(4, 4))


def _encode_identity(identity: ViewIdentity) -> Record:
    grid = identity.grid and {"shape": identity.grid.shape, "index_to_world": identity.grid.index_to_world.tolist()}
    return {"name": identity.name, "fingerprint": identity.fingerprint, "grid": grid}


def _decode_identity(view: Record) -> ViewIdentity:
    stored = view.get("grid")
    grid = Grid(tuple(stored["shape"]), _decode_matrix(stored["index_to_world"])) if stored else None
    return ViewIdentity(view["name"], view.get("fingerprint"), grid)


def _encode_pairing(pairing: Floats) -> list[Record]:
    """Most weights are zero, so each fixed frame lists only its partners."""
    return [{"frames": np.flatnonzero(row).tolist(), "weights": row[row != 0].tolist()} for row in pairing]


def _decode_pairing(rows: list[Record], moving_frame_count: int) -> Floats:
    pairing = np.zeros((len(rows), moving_frame_count))
    for weights, row in zip(pairing, rows, strict=True):
        weights[row["frames"]] = row["weights"]
    return pairing


def _encode_rhythm(rhythm: Rhythm) -> Record:
    return {
        "beats": [*map(asdict, rhythm.beats)],
        "phases": _with_nulls(rhythm.phases),
        "contraction": _with_nulls(rhythm.contraction),
        "drift": rhythm.drift.tolist(),
    }


def _decode_rhythm(record: Record | None) -> Rhythm | None:
    if record is None:
        return None
    return Rhythm(
        phases=np.array(record["phases"], np.float64),
        contraction=np.array(record["contraction"], np.float64),
        drift=np.array(record["drift"], np.float64),
        beats=tuple(Beat(**beat) for beat in record["beats"]),
    )


def _with_nulls(values: Floats) -> list[float | None]:
    """JSON has no NaN."""
    return [None if np.isnan(value) else value for value in values.tolist()]

"""A fused clip's mappings, stored beside it, so that ``apply`` can later bend data just as the views were bent."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.clip import Clip
from ..core.deformation import Deformation
from ..core.grid import Grid
from ..core.identity import ViewIdentity, motion_between
from ..core.mapping import ViewMapping
from ..core.rhythm import Beat, Rhythm
from .names import view_name

_LAYOUT = "layout"  # the archive's entry that says how its arrays fit together
_CLASSES = {each.__name__: each for each in (ViewMapping, Deformation, Grid, Rhythm, Beat, ViewIdentity)}


@dataclass(frozen=True, eq=False)
class FusedFrom:
    """The fields that a ``Fused`` adds to a ``Clip``."""

    view_names: Sequence[str]
    left_out: Sequence[str]
    field_of_view_gain: float
    mappings: Sequence[ViewMapping]
    bends_mm: Sequence[float]
    view_identities: Sequence[ViewIdentity] = ()


def mappings_file(clip_name: str) -> str:
    return f"{clip_name}.mappings.npz"


def write_mappings(origin: FusedFrom, grid: Grid, path: Path) -> None:
    arrays: dict[str, Any] = {}
    content = {field.name: getattr(origin, field.name) for field in fields(origin)} | {"grid": grid}
    layout = json.dumps({name: _pack(value, arrays) for name, value in content.items()})
    arrays[_LAYOUT] = np.array(layout)
    np.savez_compressed(path, **arrays)


def with_stored_mappings(clip: Clip, path: Path) -> Clip:
    """A ``Fused``, if its mappings lie beside its file; or else the clip itself. Its header may have been moved."""
    beside = path.parent / mappings_file(view_name(path))
    if not beside.is_file():
        return clip
    try:
        with np.load(beside) as archive:
            content = {name: _unpack(value, archive) for name, value in json.loads(str(archive[_LAYOUT])).items()}
        grid = content.pop("grid")
        origin = FusedFrom(**content)
        motion = motion_between(grid, clip.grid)
        frame_count = len(origin.mappings[0].frame_pairing)
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile, zlib.error):
        return _without_bends(clip, f"'{beside.name}' is damaged")
    if motion is None or frame_count != len(clip.frames):
        return _without_bends(clip, f"'{beside.name}' is for other voxels or frames")
    from ..fusion.fusion import Fused  # needs torch

    content["mappings"] = tuple(mapping.with_fixed_moved(motion) for mapping in origin.mappings)
    return Fused(**{field.name: getattr(clip, field.name) for field in fields(clip)}, **content)


def _without_bends(clip: Clip, cause: str) -> Clip:
    return replace(clip, notes=(*clip.notes, f"{cause}, so data cannot bend onto this clip."))


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """As plain data for JSON. Each array is left in ``arrays``, and named in its place."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if is_dataclass(value):
        parts = {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
        return {"class": type(value).__name__, "fields": parts}
    if isinstance(value, dict):
        return {"items": [_pack(item, arrays) for item in value.items()]}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(packed: Any, archive: Any) -> Any:
    match packed:
        case {"array": name}:
            return archive[name]
        case {"class": name, "fields": parts}:
            return _CLASSES[name](**{field: _unpack(part, archive) for field, part in parts.items()})
        case {"items": items}:
            return dict(_unpack(items, archive))
        case list():
            return tuple(_unpack(item, archive) for item in packed)
        case _:
            return packed

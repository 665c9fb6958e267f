"""Points from Slicer's markups files."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.grid import Floats
from .names import PathLike, existing

Points = Floats
MARKUPS_EXTENSIONS = {".json": ".mrk.json", ".fcsv": ".fcsv"}  # a file's last, and its whole

_SIGNS_TO_LPS = {"RAS": (-1, -1, 1), "0": (-1, -1, 1), "LPS": (1, 1, 1), "1": (1, 1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 0.001}
_MADE_OF_POINTS = ("Fiducial", "Line", "Angle", "Curve", "ClosedCurve")
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_FCSV_HEADER = (
    "# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_FCSV_UNTURNED_AND_VISIBLE = (0, 0, 0, 1, 1, 1, 0)
_FCSV_LABEL_COLUMN = 11
_FCSV_STATUS_COLUMN = 14
_FCSV_NOT_PLACED = ("0", "1", "3")  # undefined, being placed, skipped


class _NotAPositionError(ValueError):
    pass


@dataclass(frozen=True)
class Landmark:
    label: str
    position: Floats | None  # LPS millimetres; None if it is not placed
    markup: tuple[int, str] = (0, "Fiducial")  # the number and the type of the one that it belongs to

    @property
    def key(self) -> str:
        """The label without what varies between two typings of it."""
        return re.sub(r"[\s_-]+", " ", self.label).strip().casefold()


def read_landmarks(path: PathLike) -> tuple[Points, list[str]]:
    """The placed points of a ``.mrk.json`` or ``.fcsv`` file, in LPS millimetres, and their labels."""
    placed = _placed(_read(path))
    return _positions(placed), [landmark.label for landmark in placed]


def read_landmark_pairs(fixed_path: PathLike, moving_path: PathLike) -> tuple[Points, Points]:
    return pair_landmarks(_read(fixed_path), _read(moving_path), str(fixed_path), str(moving_path))


def pair_landmarks(
    all_fixed: list[Landmark], all_moving: list[Landmark], fixed_name: str, moving_name: str
) -> tuple[Points, Points]:
    """Paired by label, in any case, if both lists use the same ones; otherwise in order, unless a label says not to."""
    fixed, moving = _placed(all_fixed), _placed(all_moving)
    if len(fixed) != len(moving) or not fixed:
        raise InputError(
            f"'{fixed_name}' has {len(fixed)} placed points and '{moving_name}' {len(moving)}, so they are not pairs."
        )
    moving_by_key = {landmark.key: landmark for landmark in moving}
    fixed_keys = {landmark.key for landmark in fixed}
    if fixed_keys == moving_by_key.keys() and len(fixed_keys) == len(fixed):
        return _positions(fixed), _positions([moving_by_key[landmark.key] for landmark in fixed])

    for one, other in zip(fixed, moving, strict=True):
        if one.key != other.key and one.key and one.key in moving_by_key:
            raise InputError(
                f"'{fixed_name}' and '{moving_name}' have {one.label!r} at different places in their lists, but not "
                "all labels in common; give each pair one label of its own."
            )
    if len(all_fixed) == len(all_moving) and _placed_slots(all_fixed) != _placed_slots(all_moving):
        raise InputError(f"'{fixed_name}' and '{moving_name}' leave different points unplaced, so they are not pairs.")
    return _positions(fixed), _positions(moving)


def moved_markups(path: Path, move: Callable[[Points], Points]) -> str:
    """The file's text with its placed points moved, in LPS. Only their labels and the markups' types are copied."""
    landmarks = _placed(_read(path))
    if not landmarks:
        raise InputError(f"'{path}' has no placed point.")
    if others := {landmark.markup[1] for landmark in landmarks} - {*_MADE_OF_POINTS}:
        raise InputError(f"'{path}' holds a {others.pop()}; only points, lines, angles and curves can be carried.")
    moved = zip(landmarks, move(_positions(landmarks)).tolist(), strict=True)
    if path.suffix.lower() == ".fcsv":
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for number, (each, place) in enumerate(moved, 1):
            writer.writerow([number, *place, *_FCSV_UNTURNED_AND_VISIBLE, each.label, "", ""])
        return _FCSV_HEADER + text.getvalue()
    points: dict[tuple[int, str], list[dict[str, object]]] = {}
    for each, place in moved:
        points.setdefault(each.markup, []).append({"label": each.label, "position": place, "positionStatus": "defined"})
    markups = [{"type": kind, "coordinateSystem": "LPS", "controlPoints": own} for (_, kind), own in points.items()]
    return json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": markups}, indent=2) + "\n"


def _placed(landmarks: list[Landmark]) -> list[Landmark]:
    return [landmark for landmark in landmarks if landmark.position is not None]


def _placed_slots(landmarks: list[Landmark]) -> list[bool]:
    return [landmark.position is not None for landmark in landmarks]


def _positions(landmarks: list[Landmark]) -> Points:
    return np.array([landmark.position for landmark in landmarks], np.float64).reshape(len(landmarks), 3)


def _read(path: PathLike) -> list[Landmark]:
    path = existing(path)
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        return _from_fcsv(text) if path.suffix.lower() == ".fcsv" else _from_json(text)
    except _NotAPositionError as error:
        raise InputError(f"'{path}' is not usable as markups: {error} is not a position of three numbers.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"'{path}' is not a Slicer markups file: line {error.lineno} is not valid JSON.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OSError, RecursionError, csv.Error):
        raise InputError(f"'{path}' is not a Slicer markups file (.mrk.json or .fcsv) in RAS or LPS.") from None


def _from_json(text: str) -> list[Landmark]:
    landmarks = []
    for number, markup in enumerate(json.loads(text)["markups"]):
        owner = number, str(markup.get("type", "Fiducial"))
        unit = markup.get("coordinateUnits", "mm")  # a name, or a coded entry that begins with it
        scale = _MILLIMETRES[unit if isinstance(unit, str) else unit[0]]
        system = markup.get("coordinateSystem", "LPS")
        for point in markup.get("controlPoints", []):
            is_placed = point.get("positionStatus", "defined") == "defined"
            position = scale * _in_lps(point["position"], system) if is_placed else None
            landmarks.append(Landmark(str(point.get("label") or ""), position, owner))
    return landmarks


def _from_fcsv(text: str) -> list[Landmark]:
    stated = re.search(r"CoordinateSystem\s*=\s*(\w+)", text, re.IGNORECASE)
    system = stated[1] if stated else "RAS"
    landmarks = []
    for row in csv.reader(text.splitlines(), strict=True):
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells[0].startswith("#"):
            continue
        label = cells[_FCSV_LABEL_COLUMN] if len(cells) > _FCSV_LABEL_COLUMN else cells[0]  # first, in Slicer 3
        is_placed = len(cells) <= _FCSV_STATUS_COLUMN or cells[_FCSV_STATUS_COLUMN] not in _FCSV_NOT_PLACED
        landmarks.append(Landmark(label, _in_lps(cells[1:4], system) if is_placed else None))
    if not landmarks and not stated:
        raise ValueError("neither a header nor a point")
    return landmarks


def _in_lps(coordinates: list[float] | list[str], system: str) -> Floats:
    signs = _SIGNS_TO_LPS[system.upper()]
    with suppress(ValueError):
        position = np.array(coordinates, np.float64)
        if position.shape == (3,) and np.isfinite(position).all():
            return position * signs
    raise _NotAPositionError(f"{coordinates!r:.60}")

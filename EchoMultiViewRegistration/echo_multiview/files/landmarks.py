"""Points from Slicer's markups files."""

from __future__ import annotations

import csv
import json
import re

import numpy as np

from ..core.errors import InputError
from ..core.grid import Floats
from .names import PathLike, existing

Points = Floats


def read_landmarks(path: PathLike) -> tuple[Points, list[str]]:
    """The placed points of a ``.mrk.json`` or ``.fcsv`` file, in LPS millimetres, and their labels."""
    path = existing(path)
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        points, labels, system = _from_fcsv(text) if path.suffix.lower() == ".fcsv" else _from_json(text)
        signs = {"RAS": (-1, -1, 1), "0": (-1, -1, 1), "LPS": (1, 1, 1), "1": (1, 1, 1)}[system]
        return np.array(points, np.float64).reshape(len(points), 3) * signs, labels
    except (ValueError, KeyError, IndexError, TypeError, OSError, csv.Error):
        raise InputError(f"'{path}' is not a Slicer markups file (.mrk.json or .fcsv) in RAS or LPS.") from None


def read_landmark_pairs(fixed_path: PathLike, moving_path: PathLike) -> tuple[Points, Points]:
    """Paired by label if both files use the same ones, and otherwise in order."""
    (fixed, fixed_labels), (moving, moving_labels) = read_landmarks(fixed_path), read_landmarks(moving_path)
    if len(fixed) != len(moving) or not len(fixed):
        raise InputError(
            f"'{fixed_path}' has {len(fixed)} points and '{moving_path}' {len(moving)}, so they are not pairs."
        )
    if set(fixed_labels) == set(moving_labels) and len(set(fixed_labels)) == len(fixed):
        moving = moving[[moving_labels.index(label) for label in fixed_labels]]
    return fixed, moving


def _from_json(text: str) -> tuple[list[list[float]], list[str], str]:
    markup = json.loads(text)["markups"][0]
    placed = [point for point in markup["controlPoints"] if point.get("positionStatus", "defined") == "defined"]
    return (
        [point["position"] for point in placed],
        [point.get("label", "") for point in placed],
        markup.get("coordinateSystem", "LPS"),
    )


def _from_fcsv(text: str) -> tuple[list[list[float]], list[str], str]:
    system = re.search(r"CoordinateSystem *= *(\w+)", text)
    rows = [*csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#"))]
    labels = [row[11] if len(row) > 11 else row[0] for row in rows]  # Slicer 3 put the label first
    return [[float(cell) for cell in row[1:4]] for row in rows], labels, system[1] if system else "RAS"

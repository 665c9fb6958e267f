"""The rows of a table as pairs for ``evaluate`` and ``experiments``."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..evaluation.cases import Case, Cases
from ..files.landmarks import read_landmark_pairs
from ..files.transforms import read_transform
from .reading import Study
from .table import Entry


def table_cases(table: Path, entries: list[Entry]) -> Cases:
    inputs = [table, *(path for entry in entries for path in entry.files.values())]
    names = [entry.name for entry in entries]
    loaders = {
        name if names.count(name) == 1 else entry.folder_name: partial(_load, entry)
        for name, entry in zip(names, entries, strict=True)
    }
    return Cases(f"The clips are the {len(entries)} pairs of a table.", {**loaders}, inputs)


def _load(entry: Entry) -> Case:
    if entry.request is None:
        raise InputError(entry.fault)
    if len(entry.request.views) > 2:
        raise InputError("It has several moving views; give each pair a row of its own.")
    study, files = Study.read(entry.request), entry.files
    marked = [files[key] for key in ("fixedlandmarks", "movinglandmarks") if key in files]
    if len(marked) == 1:
        raise InputError("It has landmarks for only one of its views.")
    truth = read_transform(files["truth"]) if "truth" in files else None
    start = None if isinstance(study.starts[0], str) and study.starts[0] == "search" else study.starts[0]
    return Case(
        fixed=study.clips[0],
        moving=study.clips[1],
        fixed_mask=study.masks[0],
        moving_mask=study.masks[1],
        truth=truth,
        landmarks=read_landmark_pairs(*marked) if marked else None,
        start=np.eye(4) if isinstance(start, str) else start,
    )

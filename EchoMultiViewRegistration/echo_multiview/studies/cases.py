"""The rows of a table as pairs for ``evaluate`` and ``experiments``."""

from __future__ import annotations

from collections import Counter
from functools import partial

import numpy as np

from ..core.errors import InputError
from ..core.grid import Matrix
from ..evaluation.cases import Case, Cases
from ..files.transforms import read_transform
from .reading import Study
from .table import Cohort, Entry


def table_cases(cohort: Cohort) -> Cases:
    entries = cohort.entries
    inputs = [cohort.path, *(path for entry in entries for path in entry.files)]
    repeats = Counter(entry.name for entry in entries)
    names = [entry.name if repeats[entry.name] == 1 else entry.folder_name for entry in entries]
    loaders = {name: partial(_load, entry) for name, entry in zip(names, entries, strict=True)}
    return Cases(f"The clips are the {len(entries)} pairs of a table.", {**loaders}, inputs)


def _load(entry: Entry) -> Case:
    if entry.request is None:
        raise InputError(entry.fault)
    if len(entry.request.views) > 2:
        raise InputError("It has several moving views; give each pair a row of its own.")
    study = Study.read(entry.request)
    return Case(
        fixed=study.clips[0],
        moving=study.clips[1],
        fixed_mask=study.masks[0],
        moving_mask=study.masks[1],
        truth=read_transform(entry.truth) if entry.truth else None,
        landmarks=study.landmarks[0],
        start=_start_matrix(study.starts[0]),
        fixed_timing=study.timings[0],
        moving_timing=study.timings[1],
        fixed_kind=entry.request.views[0].kind,
        moving_kind=entry.request.views[1].kind,
    )


def _start_matrix(start: str | Matrix) -> Matrix | None:
    if not isinstance(start, str):
        return start
    return np.eye(4) if start == "current" else None

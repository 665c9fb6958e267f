"""Pairs to try methods on: the user's, from a table, or the simulator's. Each is loaded only when its turn comes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Matrix
from ..files.landmarks import Points, read_landmark_pairs
from ..simulation import SimulatedView, simulate_study
from ..studies.table import Entry

_NEAR_WINDOWS = ("apical", "offaxis1", "offaxis2", "narrow")
_HAZES = (0.1, 0.4, 0.7)


@dataclass(frozen=True)
class Case:
    fixed: Clip
    moving: Clip
    fixed_mask: Mask | None = None
    moving_mask: Mask | None = None
    truth: Matrix | None = None
    landmarks: tuple[Points, Points] | None = None
    start: Matrix | None = None  # the row's own

    @classmethod
    def between(cls, fixed: SimulatedView, moving: SimulatedView) -> Case:
        return cls(fixed.clip, moving.clip, fixed.mask, moving.mask, moving.true_pose(fixed))

    def swapped(self) -> Case:
        truth, start = (None if matrix is None else np.linalg.inv(matrix) for matrix in (self.truth, self.start))
        landmarks = self.landmarks and (self.landmarks[1], self.landmarks[0])
        return Case(self.moving, self.fixed, self.moving_mask, self.fixed_mask, truth, landmarks, start)


@dataclass(frozen=True)
class Cases:
    source: str  # a sentence for the report
    loaders: dict[str, Callable[[], Case]]
    inputs: list[Path] = field(default_factory=list)

    def both_ways(self) -> Cases:
        def load_swapped(name: str) -> Case:
            return self.loaders[name]().swapped()

        pairs = (
            ((name, load), (f"{name}, swapped", partial(load_swapped, name))) for name, load in self.loaders.items()
        )
        return replace(self, loaders=dict(item for pair in pairs for item in pair))


def simulated_cases(subjects: int) -> Cases:
    """Apical pairs, as in both papers, through good, fair and poor windows in turn."""

    @lru_cache(1)
    def study(subject: int) -> list[SimulatedView]:
        return simulate_study(_NEAR_WINDOWS, seed=subject, haze=_HAZES[subject % len(_HAZES)])

    def load(subject: int, view: int) -> Case:
        return Case.between(study(subject)[0], study(subject)[view])

    loaders = {
        f"subject {s} {_NEAR_WINDOWS[view]}": partial(load, s, view) for s in range(subjects) for view in (1, 2, 3)
    }
    return Cases(f"The clips are {len(loaders)} simulated pairs, three to a subject.", {**loaders})


def table_cases(table: Path, entries: list[Entry]) -> Cases:
    inputs = [table, *(path for entry in entries for path in entry.files.values())]
    names = [entry.name for entry in entries]
    loaders = {
        name if names.count(name) == 1 else entry.folder_name: partial(_load, entry)
        for name, entry in zip(names, entries, strict=True)
    }
    return Cases(f"The clips are the {len(entries)} pairs of a table.", {**loaders}, inputs)


def _load(entry: Entry) -> Case:
    from ..files.transforms import read_transform
    from ..studies.reading import Study  # simulated cases need no SimpleITK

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

"""Pairs to try methods on. Each is loaded only when its turn comes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ..core.clip import Clip, Mask
from ..core.grid import Matrix
from ..core.timing import Timing
from ..files.landmarks import Points
from ..simulation import SimulatedView, simulate_study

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
    fixed_timing: Timing | None = None
    moving_timing: Timing | None = None
    fixed_kind: str | None = None
    moving_kind: str | None = None

    @classmethod
    def between(cls, fixed: SimulatedView, moving: SimulatedView) -> Case:
        return cls(fixed.clip, moving.clip, fixed.mask, moving.mask, moving.true_pose(fixed))

    def swapped(self) -> Case:
        return Case(
            fixed=self.moving,
            moving=self.fixed,
            fixed_mask=self.moving_mask,
            moving_mask=self.fixed_mask,
            truth=None if self.truth is None else np.linalg.inv(self.truth),
            landmarks=self.landmarks and (self.landmarks[1], self.landmarks[0]),
            start=None if self.start is None else np.linalg.inv(self.start),
            fixed_timing=self.moving_timing,
            moving_timing=self.fixed_timing,
            fixed_kind=self.moving_kind,
            moving_kind=self.fixed_kind,
        )


@dataclass(frozen=True)
class Cases:
    source: str  # a sentence for the report
    loaders: dict[str, Callable[[], Case]]
    inputs: list[Path] = field(default_factory=list)

    def both_ways(self) -> Cases:
        def load_swapped(name: str) -> Case:
            return self.loaders[name]().swapped()

        loaders = {}
        for name, load in self.loaders.items():
            loaders[name] = load
            loaders[f"{name}, swapped"] = partial(load_swapped, name)
        return replace(self, loaders=loaders)


def simulated_cases(subjects: int) -> Cases:
    """Apical pairs, as in both papers, through good, fair and poor windows in turn."""

    @lru_cache(1)
    def study(subject: int) -> list[SimulatedView]:
        return simulate_study(_NEAR_WINDOWS, seed=subject, haze=_HAZES[subject % len(_HAZES)])

    def load(subject: int, view: int) -> Case:
        return Case.between(study(subject)[0], study(subject)[view])

    loaders = {
        f"subject {subject} {_NEAR_WINDOWS[view]}": partial(load, subject, view)
        for subject in range(subjects)
        for view in range(1, len(_NEAR_WINDOWS))
    }
    return Cases(f"The clips are {len(loaders)} simulated pairs, three to a subject.", {**loaders})

"""What a registration returns: plain data, which needs no torch."""

from __future__ import annotations

from dataclasses import dataclass, field

from .deformation import Deformation
from .grid import Matrix
from .settings import Settings
from .timing import Timing


@dataclass(frozen=True)
class Dice:
    """A mask ends where its sector does, so only ``before`` and ``after``, taken where both views see, can reach 1.

    The whole masks' Dice is what the papers report.
    """

    before: float
    after: float
    whole_before: float
    whole_after: float
    after_nonrigid: float | None = None


@dataclass(frozen=True, eq=False)
class ViewPose:
    """Where and when a moving view lies in the fixed one: all that fusion needs to know of a result."""

    moving_to_fixed: Matrix
    fixed_timing: Timing
    moving_timing: Timing
    smooth: bool = False  # blend between frames


@dataclass(frozen=True, eq=False)
class Result:
    """One moving view's place in the fixed view. Matrices are 4x4, moving to fixed, in LPS millimetres.

    *Before* is where the headers put the views, or the start matrix if one was given.
    """

    name: str
    moving_to_fixed: Matrix
    reliable: bool
    reason: str
    metric: str
    higher_is_better: bool
    score_before: float | None  # None where the views did not meet
    score_after: float | None
    overlap: float  # the volume that both sectors see, over the smaller sector's
    dice: Dice | None
    device: str
    seconds: float  # for the whole call
    settings: Settings  # with the metric, optimiser and limits that were used
    fixed_timing: Timing
    moving_timing: Timing
    placed_through: str | None  # the view that it was aligned to and scored against, if not the fixed one
    notes: tuple[str, ...]
    heart_centre: tuple[float, ...] = field(repr=False)  # in the fixed view
    before: Matrix = field(repr=False)
    start: Matrix = field(repr=False)  # where the optimiser began
    pose_history: tuple[Matrix, ...] = field(repr=False)  # after each iteration
    score_history: tuple[float | None, ...] = field(repr=False)
    deformations: dict[int, Deformation] = field(repr=False)  # by the fixed view's frame; none unless asked for

    @property
    def seed(self) -> int:
        return self.settings.seed

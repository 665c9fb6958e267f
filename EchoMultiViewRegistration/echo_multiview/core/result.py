"""What a registration returns: plain data, which needs no torch."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .deformation import Deformation
from .evidence import Evidence
from .grid import Floats, Matrix, MovingToFixed, transform_points
from .identity import ViewIdentity
from .kinds import ECHO
from .landmarks import LandmarkFit
from .mapping import ViewMapping
from .rhythm import Rhythm
from .settings import Settings
from .timing import Timing, pair_by_timing

Stop = Literal["converged", "out of steps", "at a limit", "completed", "not run"]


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


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One moving view's place in the fixed view. Matrices are 4x4, in LPS millimetres.

    *Before* is where the headers put the views, or the start matrix if one was given. The fields that have a default
    keep it in a result of format 1, which did not store them.
    """

    fixed_view: ViewIdentity
    moving_view: ViewIdentity
    moving_to_fixed: MovingToFixed
    reliable: bool
    reason: str
    metric: str
    higher_is_better: bool
    score_before: float | None  # None where the views did not meet
    score_after: float | None
    score_history: tuple[float | None, ...]  # after each iteration
    overlap: float  # the volume that both sectors see, over the smaller sector's
    dice: Dice | None
    device: str
    seconds: float  # for the whole call
    settings: Settings  # with the metric, optimiser and limits that were used
    fixed_timing: Timing
    moving_timing: Timing
    placed_through: str | None  # the view that it was aligned to and scored against, if not the fixed one
    notes: tuple[str, ...]
    before: MovingToFixed
    start: MovingToFixed  # where the optimiser began
    deformations: dict[int, Deformation]  # by the fixed view's frame; none unless asked for
    pose_history: tuple[MovingToFixed, ...] = ()  # after each iteration
    heart_centre: tuple[float, ...] | None = None  # in the fixed view
    frame_pairing: Floats | None = None  # (fixed frames, moving frames); a row sums to 1, or is empty
    fixed_rhythm: Rhythm | None = None
    moving_rhythm: Rhythm | None = None
    uncertainty_mm: float | None = None  # the TRE is below this in at least 9 of 10 reliable results
    evidence: Evidence | None = None
    stopped: Stop | None = None  # why the optimiser did
    landmarks: LandmarkFit | None = None
    fixed_kind: str = ECHO
    moving_kind: str = ECHO

    @property
    def name(self) -> str:
        return self.moving_view.name

    @property
    def seed(self) -> int:
        return self.settings.seed

    def __repr__(self) -> str:
        verdict = "reliable" if self.reliable else "doubtful"
        return f"<Result '{self.name}' to '{self.fixed_view.name}', {verdict}: {self.reason}>"

    def mapping(self, fixed_positions: Floats, moving_positions: Floats) -> ViewMapping:
        """For clips with those ``frame_positions``, by which a result of format 1 pairs their frames."""
        if self.frame_pairing is not None and self.fixed_rhythm and self.moving_rhythm:
            drifts = self.fixed_rhythm.drift, self.moving_rhythm.drift
            return ViewMapping(
                self.moving_to_fixed,
                self.frame_pairing,
                *drifts,
                fixed_rhythm=self.fixed_rhythm,
                moving_rhythm=self.moving_rhythm,
            )
        smooth = self.settings.time_interpolation == "smooth"
        pairing = pair_by_timing(fixed_positions, self.fixed_timing, moving_positions, self.moving_timing, smooth)
        return ViewMapping.steady(self.moving_to_fixed, pairing)

    def moved(self, fixed_motion: Matrix, moving_motion: Matrix) -> Result:
        """The same alignment, for views whose headers have been moved by those matrices."""

        def converted(pose: MovingToFixed) -> MovingToFixed:
            return MovingToFixed(fixed_motion @ pose @ np.linalg.inv(moving_motion))

        return replace(
            self,
            fixed_view=self.fixed_view.moved(fixed_motion),
            moving_view=self.moving_view.moved(moving_motion),
            moving_to_fixed=converted(self.moving_to_fixed),
            before=converted(self.before),
            start=converted(self.start),
            pose_history=tuple(map(converted, self.pose_history)),
            deformations={frame: each.moved(fixed_motion) for frame, each in self.deformations.items()},
            heart_centre=self.heart_centre and tuple(transform_points(fixed_motion, self.heart_centre).tolist()),
            fixed_rhythm=self.fixed_rhythm and self.fixed_rhythm.moved(fixed_motion),
            moving_rhythm=self.moving_rhythm and self.moving_rhythm.moved(moving_motion),
        )

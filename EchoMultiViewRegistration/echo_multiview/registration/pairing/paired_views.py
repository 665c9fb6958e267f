"""Two views whose frames have been paired: what the metrics, Dice and the B-spline compare."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.grid import Floats
from ...core.mapping import normalise_rows
from ...core.progress import Progress
from ...core.rhythm import Rhythm, blend_between_frames
from ...core.timing import Timing, beats_between
from ...preparation.working_images import WORKING_VOXEL, WorkingImage, frames_image
from ..correlation import FeaturePair
from ..pair import Pair

# Two drawings show one state if their frames are paired, or differ by no more than both of these.
_SAME_PHASE, _SAME_CONTRACTION = 0.15, 0.25

Mixes = tuple[Floats, Floats]
"""Weights (n, fixed frames) and (n, moving frames), whose rows show the same states."""


@dataclass(frozen=True, eq=False)
class FramePairing:
    """The rhythms' drifts are in the views' local frames."""

    weights: Floats  # (fixed frames, moving frames); a row sums to 1 or is empty, and at least one is not
    fixed: Rhythm
    moving: Rhythm
    fixed_timing: Timing
    moving_timing: Timing
    agreement: float | None = None  # the correlation of the paired frames' motion, if they were paired by it

    def smoothed(self) -> FramePairing:
        return replace(self, weights=blend_between_frames(self.weights, self.fixed, self.moving))

    def then(self, onward: FramePairing) -> FramePairing:
        """With a third view, which ``onward`` pairs with this one's moving view."""
        weights = normalise_rows(self.weights @ onward.weights)
        return replace(self, weights=weights, moving=onward.moving, moving_timing=onward.moving_timing)

    @property
    def paired_frames(self) -> list[int]:
        """Of the fixed view."""
        return np.flatnonzero(self.weights.any(1)).tolist()

    @property
    def end_diastole(self) -> int:
        """The first such frame of the fixed view that has a partner; or else the fullest that has."""
        paired = self.paired_frames
        end_diastoles = {beat.end_diastole for beat in self.fixed.beats}
        fullest = min(paired, key=lambda frame: self.fixed.contraction[frame])
        return next((frame for frame in paired if frame in end_diastoles), fullest)

    @property
    def end_systole(self) -> int:
        return max(self.paired_frames, key=lambda frame: self.fixed.contraction[frame])

    def mixes(self, fixed_frames: list[int]) -> Mixes:
        return np.eye(len(self.weights))[fixed_frames], self.weights[fixed_frames]

    def one_beat(self) -> Mixes:
        """The states that both views show, in the order of a beat and at the frames of the clip that has more."""
        if self.fixed_timing.beat_frames >= self.moving_timing.beat_frames:
            return self.mixes(_fullest_beat(self.weights, self.fixed, self.fixed_timing))
        # A frame that no fixed frame has chosen lies between the partners of its neighbours.
        partners = self.weights.T
        of_neighbours = np.roll(partners, 1, 0) + np.roll(partners, -1, 0)
        partners = normalise_rows(np.where(partners.any(1, keepdims=True), partners, of_neighbours))
        partners[np.isnan(self.moving.phases)] = 0
        frames = _fullest_beat(partners, self.moving, self.moving_timing)
        return partners[frames], np.eye(len(partners))[frames]


def _fullest_beat(weights: Floats, rhythm: Rhythm, timing: Timing) -> list[int]:
    """Of all stretches one beat long, the paired frames of that which has most; from end-diastole on."""
    is_paired = weights.sum(1) > 0
    length = min(round(timing.beat_frames), len(weights))
    first = int(np.convolve(is_paired, np.ones(length), "valid").argmax())
    frames = first + np.flatnonzero(is_paired[first : first + length])
    return np.roll(frames, -beats_between(rhythm.phases[frames], 0).argmin()).tolist()


@dataclass(frozen=True, eq=False)
class PairedViews(Pair):
    pairing: FramePairing
    features: FeaturePair
    is_regular: bool  # if so, the features are still those of the clock, with which the pose was found

    def images(
        self, mixes: Mixes, progress: Progress, voxel: float = WORKING_VOXEL
    ) -> tuple[WorkingImage, WorkingImage]:
        return (
            frames_image(self.fixed, mixes[0], self.pairing.fixed.drift, progress.item(0, 2), voxel),
            frames_image(self.moving, mixes[1], self.pairing.moving.drift, progress.item(1, 2), voxel),
        )

    @property
    def drawn_pairs(self) -> dict[int, int]:
        """The fixed and the moving frames on which masks show one state, the nearest to end-diastole first."""
        fixed, moving = self.pairing.fixed, self.pairing.moving
        candidates = np.array(self.moving.drawings.frames, int)
        pairs = {}
        for frame in sorted(self.fixed.drawings.frames, key=lambda frame: beats_between(fixed.phases[frame], 0)):
            weights = self.pairing.weights[frame, candidates]
            phase_gaps = beats_between(moving.phases[candidates], fixed.phases[frame])
            contraction_gaps = abs(moving.contraction[candidates] - fixed.contraction[frame])
            is_near = (phase_gaps <= _SAME_PHASE) & (contraction_gaps <= _SAME_CONTRACTION)
            if weights.any():
                pairs[frame] = int(candidates[weights.argmax()])
            elif is_near.any():
                pairs[frame] = int(candidates[is_near][phase_gaps[is_near].argmin()])
        return pairs

"""Finding one view in another with no start pose: search, refine ever fewer candidates, pair the frames, weigh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.poses import FixedToMoving, degrees_between, shift_between
from ...core.progress import Progress
from ...core.timing import beats_between
from ...preparation.beats import likely_offsets, rhythm_signature
from ..correlation import Correlation, FeaturePair, Fit
from ..gauss_newton import CONVERGED, Descent, descend
from ..pair import TimedPair
from ..pairing.paired_views import PairedViews
from ..pairing.pairing import pair_frames
from ..verdict.evidence import Evidence, weigh_evidence
from ..verdict.rule import doubt
from .fourier import QUICK, THOROUGH, Effort, FourierSearch

_COARSE_STEPS, _FINALIST_STEPS, _MOST_FINE_STEPS = 3, 4, 12
_FINALIST_POINTS = 1500
# Of the search's candidates, one in so many is kept after the first steps, and then as a finalist.
_KEPT_ONE_IN, _FINALIST_ONE_IN, _FEWEST_FINALISTS = 3, 16, 3
_KEPT_MIRRORED, _FINALISTS_MIRRORED = 3, 1
_SAME_POSE_DEGREES, _SAME_POSE_MM = 12, 10
_CLOSE_TO_THE_BEST = 0.8  # of the best attempt's rank
_OTHER_OFFSETS = np.array([0.5, 0.25, -0.25])  # beats, from the likeliest
_SAME_OFFSET = 0.12  # beats
_PHASES_FOR_A_STILL_VIEW = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Match:
    pair: PairedViews
    descent: Descent[Fit]  # the last refinement, of a batch of one pose
    evidence: Evidence

    @property
    def pose(self) -> FixedToMoving:
        return self.descent.poses[0]

    @property
    def rank(self) -> float:
        return float(self.descent.fits[-1].rank[0])

    @property
    def is_reliable(self) -> bool:
        return doubt(self.evidence) is None


def match(pair: TimedPair, progress: Progress, hint: FixedToMoving | None = None) -> Match:
    """A quick attempt settles most pairs; only a doubtful one pays for more candidates and other timings.

    ``hint`` is one more candidate, such as the user's own start.
    """
    attempts: list[Match] = []
    for number, (timed_pair, effort) in enumerate(_plans(pair)):
        step = progress.part(1 - 0.5**number, 1 - 0.5 ** (number + 1))
        attempts.append(_attempt(timed_pair, effort, hint, step))
        best = max(attempts, key=lambda attempt: attempt.rank)
        if attempts[-1].is_reliable and attempts[-1].rank >= _CLOSE_TO_THE_BEST * best.rank:
            return attempts[-1]
    return best


def _plans(pair: TimedPair) -> Iterator[tuple[TimedPair, Effort]]:
    first, *others = _with_offsets(pair)
    yield first, QUICK
    if evened := pair.with_even_beats():
        first, *others = _with_offsets(evened)
        yield first, QUICK
    yield first, THOROUGH
    for other in others:
        yield other, QUICK


def _with_offsets(pair: TimedPair) -> list[TimedPair]:
    return [pair.later(offset) if offset else pair for offset in _offsets(pair)]


def _offsets(pair: TimedPair) -> list[float]:
    """By how many beats the moving view's end-diastole may have to move, the likeliest first."""
    if pair.moving.timing_is_given:
        return [0.0]
    if pair.is_still:
        # A single volume is usually, but not always, at end-diastole.
        if pair.fixed.statistics.is_still != pair.moving.statistics.is_still:
            return [0.0, *_PHASES_FOR_A_STILL_VIEW]
        has_two_phases = 2 in (pair.fixed.frame_count, pair.moving.frame_count)
        return [0.0, 0.5] if has_two_phases else [0.0]
    signatures = (rhythm_signature(view.statistics.gram, view.frame_positions, timing) for view, timing in pair.sides)
    likeliest, *less_likely = likely_offsets(*signatures)
    offsets = [likeliest]
    for offset in [*less_likely[:1], *(likeliest + _OTHER_OFFSETS)]:
        if all(beats_between(offsets, offset) > _SAME_OFFSET):
            offsets.append(offset)
    return offsets


def _attempt(pair: TimedPair, effort: Effort, hint: FixedToMoving | None, progress: Progress) -> Match:
    progress()
    features = pair.features
    poses = FourierSearch(features.fixed.coarse, features.moving.coarse, features.offset, effort).candidates()
    if hint is not None:
        poses = np.concatenate([poses, hint[None]])
    progress(0.4)
    finalists = Correlation(features.fixed.fine, features.moving.fine, features.offset, _FINALIST_POINTS)
    pose, rival, mirror = _choose(features, finalists, poses, effort)
    progress(0.8)
    if not (pair.is_still or pair.moving.timing_is_given):
        pair = pair.later(finalists.best_lag(pose))
    descent = descend(pair.features.fine.fit, pose[None], _MOST_FINE_STEPS, CONVERGED)

    paired = pair_frames(pair, descent.poses[0])
    if not paired.is_regular:
        descent = descend(paired.features.fine.fit, descent.poses, _MOST_FINE_STEPS, CONVERGED)
        paired = pair_frames(pair, descent.poses[0])  # a better pose pairs better
    return Match(paired, descent, weigh_evidence(paired, descent.poses[0], rival, mirror))


def _choose(
    features: FeaturePair, finalists: Correlation, poses: FixedToMoving, effort: Effort
) -> tuple[FixedToMoving, float, float]:
    """The best pose; and, over its rank, those of the best different pose and of the best mirror image.

    A few mirror images run along, since a heart is symmetric enough for a flipped view to fit quite well.
    """
    descent = descend(features.coarse.fit, poses, _COARSE_STEPS)
    kept = _shortlist(descent, effort.candidates // _KEPT_ONE_IN, _KEPT_MIRRORED)
    descent = descend(features.coarse.fit, kept, _COARSE_STEPS)
    kept = _shortlist(descent, _FEWEST_FINALISTS + effort.candidates // _FINALIST_ONE_IN, _FINALISTS_MIRRORED)
    descent = descend(finalists.fit, kept, _FINALIST_STEPS)

    poses, ranks = descent.poses, descent.fits[-1].rank
    is_mirrored = _are_mirrored(poses)
    best = np.where(is_mirrored, -np.inf, ranks).argmax()
    relative_ranks = ranks / max(ranks[best], 1e-9)
    is_rival = ~is_mirrored & ~_are_close(poses, poses[best])
    return (
        poses[best],
        float(relative_ranks[is_rival].max(initial=0)),
        float(relative_ranks[is_mirrored].max(initial=0)),
    )


def _shortlist(descent: Descent[Fit], count: int, mirrored_count: int) -> FixedToMoving:
    """The best, leaving out any pose that lies close to a better one."""
    poses = descent.poses[np.argsort(-descent.fits[-1].rank, kind="stable")]
    is_close_to_a_better = np.tril(_are_close(poses[:, None], poses), -1).any(1)
    poses = poses[~is_close_to_a_better]
    is_mirrored = _are_mirrored(poses)
    return np.concatenate([poses[~is_mirrored][:count], poses[is_mirrored][:mirrored_count]])


def _are_mirrored(poses: Floats) -> NDArray[np.bool_]:
    return np.linalg.det(poses) < 0


def _are_close(first: FixedToMoving, second: FixedToMoving) -> NDArray[np.bool_]:
    return (degrees_between(first, second) < _SAME_POSE_DEGREES) & (shift_between(first, second) < _SAME_POSE_MM)

"""Finding one view in another with no start pose: search, refine ever fewer candidates, pair the frames, weigh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...core.evidence import Evidence
from ...core.grid import Floats
from ...core.poses import FixedToMoving, degrees_between, shift_between
from ...core.progress import Progress
from ...core.timing import beats_between
from ...numerics.workers import both, made_once
from ...preparation.beats import likely_offsets, rhythm_signature
from ..correlation import Correlation, FeaturePair, Fit
from ..gauss_newton import CONVERGED, Descent, descend
from ..pair import TimedPair
from ..pairing.paired_views import PairedViews
from ..pairing.pairing import pair_frames
from ..verdict.evidence import weigh_evidence
from ..verdict.rule import FAILURE_DEGREES, RULE
from .fourier import QUICK, THIN, THOROUGH, Effort, FourierSearch

_COARSE_STEPS, _FINALIST_STEPS, _MOST_FINE_STEPS = 3, 4, 12
# Of the search's candidates, one in so many is kept after the first steps, and then as a finalist.
_KEPT_ONE_IN, _FINALIST_ONE_IN, _FEWEST_FINALISTS = 3, 16, 3
_KEPT_MIRRORED, _FINALISTS_MIRRORED = 3, 1
_SAME_POSE_DEGREES, _SAME_POSE_MM = 12, 10
_CONTENDING, _MOST_CONTENDERS = 0.5, 4  # the share of the best rank by which one may fall short
_WORTH_REFINING = 0.6  # of the best finalist so far, by rank
_CLEARLY_BETTER = 1.02  # by rank, for a later match to replace an earlier one
_UNSEEN_RIVAL = 0.3  # a quick attempt may have missed one as good as this
_UNRIVALLED, _AMPLE_OVERLAP = 0.4, 0.42
_MOST_PAIRINGS, _SETTLED_MM = 3, 1.5  # a pose that moves further has been paired from too far off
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

    @made_once
    def rank(self) -> float:
        """With the frames as they are paired in the end. A poorer pairing, of a few frames, may have fitted closer."""
        return float(self.pair.features.fine.fit(self.descent.poses).rank[0])

    @property
    def is_reliable(self) -> bool:
        return not RULE.doubts(self.evidence)


@dataclass(frozen=True)
class _Finalists:
    """The best few poses of an attempt, in the coarse search's order, with some mirror images at the end."""

    poses: FixedToMoving
    ranks: Floats

    @property
    def best_rank(self) -> float:
        return float(self.ranks[~_are_mirrored(self.poses)].max())

    @property
    def contenders(self) -> FixedToMoving:
        """The best; any too close to it to be told apart on so few points; and the coarse search's favourite."""
        is_close = ~_are_mirrored(self.poses) & (self.ranks >= self.best_rank - _CONTENDING * abs(self.best_rank))
        close = np.flatnonzero(is_close)[np.argsort(-self.ranks[is_close], kind="stable")[:_MOST_CONTENDERS]]
        return self.poses[[*dict.fromkeys([*close.tolist(), 0])]]


def match(pair: TimedPair, progress: Progress, hint: FixedToMoving | None = None) -> Match:
    """A quick attempt settles most pairs; only a doubtful one pays for more candidates and other timings.

    The best pose of all attempts is judged against the rivals of all. ``hint`` is one more candidate, such as the
    user's own start.
    """
    best: Match | None = None
    attempts: list[_Finalists] = []
    is_thorough = False
    for number, (timed_pair, effort) in enumerate(_plans(pair)):
        if best and effort is THIN and best.evidence.rival < _UNRIVALLED and best.evidence.overlap > _AMPLE_OVERLAP:
            break  # the pose is plain, and the doubt has another cause
        step = progress.part(1 - 0.5**number, 1 - 0.5 ** (number + 1))
        finalists, correlation = _search(timed_pair, effort, hint, step)
        rank_to_beat = max((each.best_rank for each in attempts), default=0)
        attempts.append(finalists)
        if best is None or finalists.best_rank >= _WORTH_REFINING * rank_to_beat:
            winner = _play_off(timed_pair, finalists.contenders[: 1 if effort is QUICK else None])
            found = _refine(timed_pair, correlation, winner)
            if best is None or _displaces(found, best):
                best, origin = found, winner
        best = _with_rivals(best, origin, attempts)

        is_thorough |= effort is THOROUGH
        rival = best.evidence.rival if is_thorough else max(best.evidence.rival, _UNSEEN_RIVAL)
        if not RULE.doubts(replace(best.evidence, rival=rival)):
            break
    assert best is not None
    return best


def _displaces(found: Match, best: Match) -> bool:
    """A sliver that could turn freely may correlate well by chance. It stays a rival, and so still casts doubt."""

    def is_held(match: Match) -> bool:
        error = match.evidence.standard_error_degrees
        return error is not None and error < FAILURE_DEGREES

    return found.rank > _CLEARLY_BETTER * best.rank and (is_held(found) or not is_held(best))


def match_near(pair: TimedPair, pose: FixedToMoving, progress: Progress) -> Match:
    """With no search, at whichever timing fits best there."""
    evened = pair.with_even_beats()
    timed_pairs = _with_offsets(pair) + (_with_offsets(evened) if evened else [])
    descents = []
    for number, each in enumerate(timed_pairs):
        progress(number / len(timed_pairs))
        descents.append(descend(each.features.fine.fit, pose[None], _FINALIST_STEPS))
    best = int(np.argmax([descent.fits[-1].rank[0] for descent in descents]))
    return _refine(timed_pairs[best], _for_finalists(timed_pairs[best], THIN), descents[best].poses[0])


def _plans(pair: TimedPair) -> Iterator[tuple[TimedPair, Effort]]:
    first, *others = _with_offsets(pair)
    by_the_clock = first
    yield first, QUICK
    if evened := pair.with_even_beats():
        first, *others = _with_offsets(evened)
        yield first, QUICK
    yield first, THOROUGH
    for other in others:
        yield other, QUICK
    if not (pair.is_still or pair.fixed.grid.is_planar):  # or a slab would hold too little to be sure of
        yield by_the_clock, THIN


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


def _search(
    pair: TimedPair, effort: Effort, hint: FixedToMoving | None, progress: Progress
) -> tuple[_Finalists, Correlation]:
    """The finalists, and the correlation that ranked them.

    A few mirror images run along, since a heart is symmetric enough for a flipped view to fit quite well.
    """
    progress()
    features = pair.features
    coarse = both(lambda: features.fixed.coarse, lambda: features.moving.coarse)
    candidates = FourierSearch(*coarse, features.offset, effort).candidates()
    progress(0.4)
    kept, correlation = both(lambda: _narrow(features, candidates, effort, hint), lambda: _for_finalists(pair, effort))
    descent = descend(correlation.fit, kept, _FINALIST_STEPS)
    progress(0.8)
    return _Finalists(descent.poses, descent.fits[-1].rank), correlation


def _narrow(features: FeaturePair, poses: FixedToMoving, effort: Effort, hint: FixedToMoving | None) -> FixedToMoving:
    """The candidates that hold up under a few steps on the coarse features."""
    if hint is not None:
        poses = np.concatenate([poses, hint[None]])
    descent = descend(features.coarse.fit, poses, _COARSE_STEPS)
    kept = _shortlist(descent, effort.candidates // _KEPT_ONE_IN, _KEPT_MIRRORED)
    descent = descend(features.coarse.fit, kept, _COARSE_STEPS)
    kept = _shortlist(descent, _FEWEST_FINALISTS + effort.candidates // _FINALIST_ONE_IN, _FINALISTS_MIRRORED)
    # The coarse steps lead away from a thin overlap.
    return kept if hint is None else np.concatenate([kept, hint[None]])


def _for_finalists(pair: TimedPair, effort: Effort) -> Correlation:
    features = pair.features
    fine = both(lambda: features.fixed.fine, lambda: features.moving.fine)
    return Correlation(*fine, features.offset, effort.finalist_points)


def _play_off(pair: TimedPair, contenders: FixedToMoving) -> FixedToMoving:
    """The one that does best on all points both ways, and on the coarse features, which hold more of the image."""
    if len(contenders) == 1:
        return contenders[0]
    descent = descend(pair.features.fine.fit, contenders, _FINALIST_STEPS)
    fine, coarse = descent.fits[-1].rank, pair.features.coarse.fit(descent.poses).rank
    return contenders[(fine * coarse.clip(min=1e-9)).argmax()]


def _refine(pair: TimedPair, correlation: Correlation, pose: FixedToMoving) -> Match:
    if not (pair.is_still or pair.moving.timing_is_given):
        pair = pair.later(correlation.best_lag(pose))
    descent = descend(pair.features.fine.fit, pose[None], _MOST_FINE_STEPS, CONVERGED)

    paired = pair_frames(pair, descent.poses[0])
    for _ in range(0 if paired.is_regular else _MOST_PAIRINGS):
        descent = descend(paired.features.fine.fit, descent.poses, _MOST_FINE_STEPS, CONVERGED)
        paired = pair_frames(pair, descent.poses[0])  # a better pose pairs better
        if shift_between(descent.path[0], descent.poses)[0] < _SETTLED_MM:
            break
    return Match(paired, descent, weigh_evidence(paired, descent.poses[0]))


def _with_rivals(found: Match, origin: FixedToMoving, attempts: list[_Finalists]) -> Match:
    """``origin`` is the finalist from which it was refined."""
    poses = np.concatenate([each.poses for each in attempts])
    ranks = np.concatenate([each.ranks for each in attempts])
    is_mirrored = _are_mirrored(poses)
    is_own = _are_close(poses, origin) | _are_close(poses, found.pose)
    relative_ranks = ranks / max(ranks[is_own].max(), 1e-9)
    rival = float(relative_ranks[~is_mirrored & ~is_own].max(initial=0))
    mirror = float(relative_ranks[is_mirrored].max(initial=0))
    return replace(found, evidence=replace(found.evidence, rival=rival, mirror=mirror))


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

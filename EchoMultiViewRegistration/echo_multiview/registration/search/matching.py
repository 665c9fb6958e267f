"""Finding one view in another with no start pose: search, then refine ever fewer candidates ever more finely."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from ...core.poses import Poses, degrees_between, from_twists, shift_between, twist_size
from ...core.progress import Progress
from ...core.timing import beats_between, likely_offsets, rhythm_signature
from ..correlation import Correlation, descend
from ..pair import Pair
from ..verdict.evidence import Evidence, weigh_evidence
from ..verdict.rule import doubt
from .fourier import QUICK, THOROUGH, Effort, search

_FINALIST_POINTS = 1500
_MOST_STEPS = 12
_CONVERGED = 0.03  # mm


@dataclass(frozen=True)
class Match:
    pair: Pair  # with the moving view's timing as found
    path: list[Poses]  # of the last refinement
    scores: list[float]  # of each pose in the path but the last
    rank: float
    evidence: Evidence

    @property
    def pose(self) -> Poses:
        return self.path[-1]

    @property
    def is_reliable(self) -> bool:
        return doubt(self.evidence) is None


def match(pair: Pair, progress: Progress, hint: Poses | None = None) -> Match:
    """A quick attempt settles most pairs; only a doubtful one pays for more candidates and other timings.

    ``hint`` is one more candidate, such as the user's own start.
    """
    attempts: list[Match] = []
    for number, (timed_pair, effort) in enumerate(_plans(pair)):
        step = progress.part(1 - 0.5**number, 1 - 0.5 ** (number + 1))
        attempts.append(_attempt(timed_pair, effort, hint, step))
        if attempts[-1].is_reliable and attempts[-1].rank >= 0.8 * max(attempt.rank for attempt in attempts):
            return attempts[-1]
    return max(attempts, key=lambda attempt: attempt.rank)


def _plans(pair: Pair) -> Iterator[tuple[Pair, Effort]]:
    offsets = [0.0]
    if _timing_is_open(pair):
        fixed, moving = (
            rhythm_signature(view.statistics.gram, view.frame_positions, timing) for view, timing in pair.sides
        )
        likely = likely_offsets(fixed, moving)
        offsets = likely[:1]
        for offset in [*likely[1:2], *(likely[0] + np.array([0.5, 0.25, -0.25]))]:
            if all(beats_between(offsets, offset) > 0.12):
                offsets.append(offset)
    elif pair.fixed.statistics.is_still != pair.moving.statistics.is_still and not pair.moving.timing_is_given:
        offsets += [0.2, 0.4, 0.6, 0.8]  # a single volume is usually, but not always, at end-diastole
    first, *others = (pair.later(offset) if offset else pair for offset in offsets)
    yield first, QUICK
    yield first, THOROUGH
    for other in others:
        yield other, QUICK


def _timing_is_open(pair: Pair) -> bool:
    return not (pair.is_still or pair.moving.timing_is_given)


def _attempt(pair: Pair, effort: Effort, hint: Poses | None, progress: Progress) -> Match:
    progress()
    fixed, moving = pair.features
    # A few mirror-image poses run along, since a heart is symmetric enough for a flipped view to fit quite well.
    poses = search(fixed.coarse, moving.coarse, pair.offset, effort)
    progress(0.4)
    poses, fit = descend(pair.coarse, poses if hint is None else np.concatenate([poses, hint[None]]), steps=3)
    poses, fit = descend(pair.coarse, _shortlist(poses, fit.rank, effort.candidates // 3, 3), steps=3)

    progress(0.7)
    finalists = Correlation(fixed.fine, moving.fine, pair.offset, _FINALIST_POINTS)
    poses, fit = descend(finalists, _shortlist(poses, fit.rank, 3 + effort.candidates // 16, 1), steps=4)
    mirrored = _are_mirrored(poses)
    best = np.where(mirrored, -np.inf, fit.rank).argmax()
    ranks = fit.rank / max(fit.rank[best], 1e-9)
    rivals = ranks[~mirrored & ~_are_close(poses, poses[best])].max(initial=0), ranks[mirrored].max(initial=0)
    if _timing_is_open(pair):
        pair = pair.later(finalists.best_lag(poses[best]))

    path, scores = [poses[best]], []
    for _ in range(_MOST_STEPS):
        fit = pair.fine.fit(path[-1][None])
        path.append(path[-1] @ from_twists(fit.step[0]))
        scores.append(float(fit.score[0]))
        if twist_size(fit.step) < _CONVERGED:
            break
    return Match(pair, path, scores, float(fit.rank[0]), weigh_evidence(pair, path[-1], *map(float, rivals)))


def _shortlist(poses: Poses, ranks: Floats, count: int, mirrored_count: int) -> Poses:
    """The best, leaving out any pose that lies close to a better one."""
    poses = poses[np.argsort(-ranks, kind="stable")]
    poses = poses[~np.tril(_are_close(poses[:, None], poses), -1).any(1)]
    mirrored = _are_mirrored(poses)
    return np.concatenate([poses[~mirrored][:count], poses[mirrored][:mirrored_count]])


def _are_mirrored(poses: Poses) -> NDArray[np.bool_]:
    return np.linalg.det(poses) < 0


def _are_close(first: Poses, second: Poses) -> NDArray[np.bool_]:
    return (degrees_between(first, second) < 12) & (shift_between(first, second) < 10)

"""Gauss-Newton on the poses of all views at once, over the features of every two that meet.

With T_v from the fixed view into view v, a *tie* between views a and b scores the pose T_b inv(T_a). Twists t_a and
t_b of the two, both in the fixed view's frame, are to that pose the twist A (t_b - t_a), where A = adjoint(T_a). So a
tie with gradient g and Hessian H adds A'g to view b's gradient and takes it from a's, and adds A'HA to the two views'
diagonal blocks and takes it from the two between them. The fixed view does not move.
"""

from __future__ import annotations

import itertools

import numpy as np

from ..core.poses import FixedToMoving, Twists, adjoint
from ..core.progress import Progress
from ..preparation.view import View
from .correlation import FeaturePair
from .gauss_newton import CONVERGED, Step, descend, solve_normal_equations
from .pair import TimedPair
from .pairing.paired_views import PairedViews
from .pairing.pairing import pair_frames

Ends = tuple[int, int]

_NEIGHBOURS = 5  # that each view is tied to, so that the work grows no faster than the study
_SMALLEST_OVERLAP = 0.1
_WEAKEST_TIE = 0.2  # correlation
_MOST_STEPS = 8
_TYING_SHARE = 0.4  # of the progress bar


def refine_together(
    views: list[View], poses: dict[int, FixedToMoving], matches: dict[Ends, PairedViews], progress: Progress
) -> FixedToMoving:
    """(views, 4, 4), from the ``poses`` of those that are placed and the ``matches`` that placed them."""
    start = np.stack([poses.get(number, np.eye(4)) for number in range(len(views))])
    ties = _ties(views, start, matches, progress.part(0, _TYING_SHARE))
    steps_taken = itertools.count()

    def linearise(current: FixedToMoving) -> Step:
        progress.part(_TYING_SHARE, 1)(next(steps_taken) / _MOST_STEPS)
        return Step(joint_step(ties, current))

    return descend(linearise, start, _MOST_STEPS, CONVERGED).poses


def joint_step(ties: dict[Ends, FeaturePair], poses: FixedToMoving) -> Twists:
    count = len(poses)
    gradient = np.zeros((count, 6))
    hessian = np.zeros((count, 6, count, 6))
    for (a, b), features in ties.items():
        fit = features.fine.fit((poses[b] @ np.linalg.inv(poses[a]))[None])
        to_a = adjoint(poses[a])
        pull = to_a.T @ fit.gradient[0]
        stiffness = to_a.T @ fit.hessian[0] @ to_a
        gradient[b] += pull
        gradient[a] -= pull
        hessian[a, :, a] += stiffness
        hessian[b, :, b] += stiffness
        hessian[a, :, b] -= stiffness
        hessian[b, :, a] -= stiffness
    unknowns = 6 * (count - 1)
    steps = solve_normal_equations(hessian[1:, :, 1:].reshape(unknowns, unknowns), gradient[1:].ravel())
    return np.concatenate([np.zeros((1, 6)), steps.reshape(-1, 6)])


def _ties(
    views: list[View], poses: FixedToMoving, matches: dict[Ends, PairedViews], progress: Progress
) -> dict[Ends, FeaturePair]:
    """The matches, and then the other pairs, from the largest overlap down, until each view has enough."""
    ties = {ends: pair.features for ends, pair in matches.items()}
    timings = {0: views[0].timing} | {moving: pair.pairing.moving_timing for (_, moving), pair in matches.items()}
    others = {
        (a, b): TimedPair(views[a], views[b], timings[a], timings[b])
        for a, b in itertools.combinations(timings, 2)
        if (a, b) not in ties
    }
    between = {(a, b): poses[b] @ np.linalg.inv(poses[a]) for a, b in others}
    overlaps = {ends: pair.overlap(between[ends]) for ends, pair in others.items()}
    is_regular = {0: True} | {moving: pair.is_regular for (_, moving), pair in matches.items()}
    for count, ends in enumerate(sorted(overlaps, key=overlaps.__getitem__, reverse=True)):
        progress(count / len(overlaps))
        is_wanted = any(sum(end in tie for tie in ties) < _NEIGHBOURS for end in ends)
        if is_wanted and overlaps[ends] > _SMALLEST_OVERLAP:
            pair, pose = others[ends], between[ends]
            features = pair.features if all(map(is_regular.get, ends)) else pair_frames(pair, pose).features
            if features.fine.fit(pose[None]).correlation[0] > _WEAKEST_TIE:
                ties[ends] = features
    return ties

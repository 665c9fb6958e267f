"""Running the chosen metric and optimiser on one pair, from a start to the rigid pose."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Matrix
from ..core.methods import METHODS, METRICS, OPTIMIZERS, load
from ..core.poses import Poses
from ..core.progress import Progress
from ..core.settings import Settings
from .metrics.base import Metric
from .optimizers.base import Path, Problem
from .pair import Pair
from .search.matching import Match

_LIMITS_AFTER_SEARCH, _LIMITS_OTHERWISE = (2.0, 2.5), (45.0, 60.0)  # degrees, mm
_REPORTED_PRECISION = 0.25  # mm
_PLANAR_FREEDOM = np.array([0.0, 0, 1, 1, 1, 0])


@dataclass(frozen=True)
class Climb:
    settings: Settings  # with nothing left automatic
    higher_is_better: bool
    before: Matrix  # moving to fixed: the start that was given, or else the headers' pose
    first: Poses  # where the optimiser began
    path: Path
    scores: list[float | None]  # before, then along the path; None where the views barely meet


def climb(
    pair: Pair, start: Matrix | None, found: Match, searched: Poses, settings: Settings, progress: Progress
) -> Climb:
    """From ``start`` or else from ``searched``, which is the pose of ``found`` once all views are placed."""
    settings = _resolve(settings, pair, start is None)
    metric: Metric = load(METRICS[settings.metric_name()])(pair, settings, progress.part(0, 0.4))
    before = np.eye(4) if start is None else start
    first = searched if start is None and settings.optimizer != "none" else pair.to_pose(before)
    if start is None and (settings.metric, settings.optimizer) == METHODS["auto"]:
        # The search has ended with this very method, and on all views together.
        path = [*found.path[1:-1], searched]
        first_and_last = metric.scores(np.stack([pair.to_pose(before), searched]))
        scores = np.insert(first_and_last, 1, found.scores[1:])
    else:
        scores = metric.scores(pair.to_pose(before)[None], _REPORTED_PRECISION)  # which also prepares the images
        path = _optimize(metric, first, settings, progress.part(0.4, 1))
        scores = np.append(scores, metric.scores(np.stack(path), _REPORTED_PRECISION))
    known = [float(score) if np.isfinite(score) else None for score in scores]
    return Climb(settings, metric.higher_is_better, before, first, path, known)


def _resolve(settings: Settings, pair: Pair, after_search: bool) -> Settings:
    """Fill in what was left automatic."""
    rotation, translation = _LIMITS_AFTER_SEARCH if after_search else _LIMITS_OTHERWISE
    if settings.translation_limit is None:
        settings = replace(settings, translation_limit=min(translation * pair.fixed.scale, 300))
    if settings.rotation_limit is None:
        settings = replace(settings, rotation_limit=rotation)
    with_masks = settings.metric is None and pair.drawings is not None
    return replace(settings, metric=settings.metric_name(with_masks), optimizer=settings.optimizer_name)


def _optimize(metric: Metric, start: Poses, settings: Settings, progress: Progress) -> Path:
    view = metric.pair.fixed
    limits = np.repeat(np.array([settings.rotation_limit, settings.translation_limit], float) / (1, view.scale), 3)
    free = _PLANAR_FREEDOM if view.grid.is_planar else np.ones(6)
    return load(OPTIMIZERS[settings.optimizer_name])(Problem(metric, start, limits, free, settings, progress))

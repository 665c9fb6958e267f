"""Running the chosen metric and optimiser on one pair, from a start to the rigid pose."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.methods import METHODS, METRICS, OPTIMIZERS, load
from ..core.poses import FixedToMoving
from ..core.progress import Progress
from ..core.result import Stop
from ..core.settings import OPTIONS, Settings
from .dice import dice
from .metrics.base import Metric
from .optimizers.base import Problem, Run
from .pairing.paired_views import PairedViews
from .start import Start

_LIMITS_AFTER_SEARCH, _LIMITS_OTHERWISE = (2.0, 2.5), (45.0, 60.0)  # degrees, mm
_REPORTED_PRECISION = 0.25  # mm
_PLANAR_FREEDOM = np.array([0.0, 0, 1, 1, 1, 0])  # a turn about z, and shifts along x and y
_LEAST_DICE_OF_ONE_CAVITY = 0.4
_PREPARING_SHARE = 0.4  # of the progress bar


@dataclass(frozen=True)
class Refinement:
    settings: Settings  # with nothing left automatic
    higher_is_better: bool
    path: list[FixedToMoving]
    stopped: Stop
    score_before: float | None  # None where the views barely meet
    scores: list[float | None]  # along the path
    notes: tuple[str, ...]


def refine_pose(pair: PairedViews, start: Start, settings: Settings, progress: Progress) -> Refinement:
    aligns_masks = settings.metric_name(with_masks=bool(pair.drawn_pairs)) != settings.metric_name()
    notes: tuple[str, ...] = ()
    if aligns_masks and start.match.is_reliable:
        where_images_agree, _ = dice(pair, next(iter(pair.drawn_pairs.items())), start.match.pose)
        if where_images_agree < _LEAST_DICE_OF_ONE_CAVITY:
            aligns_masks = False
            notes = (
                f"Where the images agree, the masks do not (Dice {where_images_agree:.2f}), "
                "so the images were aligned instead; check that both masks are of the left ventricle.",
            )
    settings = _resolve(settings, pair, start.is_searched, aligns_masks)
    metric: Metric = load(METRICS[settings.metric_name()])(pair, settings, progress.part(0, _PREPARING_SHARE))
    if start.is_searched and (settings.metric, settings.optimizer) == METHODS["auto"]:
        # The search has ended with this very method, and on all views together.
        descent = start.match.descent
        run = Run([*(poses[0] for poses in descent.path[1:-1]), start.pose], descent.stopped)
        before, last = metric.scores(np.stack([start.before, start.pose]))
        scores = [*(fit.score[0] for fit in descent.fits[1:]), last]
    else:
        (before,) = metric.scores(start.before[None], _REPORTED_PRECISION)  # which also prepares the images
        run = _optimize(metric, start.pose, settings, progress.part(_PREPARING_SHARE, 1))
        scores = [*metric.scores(np.stack(run.path), _REPORTED_PRECISION)]
    known_scores = [*map(_if_known, scores)]
    return Refinement(settings, metric.higher_is_better, run.path, run.stopped, _if_known(before), known_scores, notes)


def _if_known(score: float) -> float | None:
    return float(score) if np.isfinite(score) else None


def _resolve(settings: Settings, pair: PairedViews, after_search: bool, with_masks: bool) -> Settings:
    """Fill in what was left automatic."""
    rotation, translation = _LIMITS_AFTER_SEARCH if after_search else _LIMITS_OTHERWISE
    if settings.translation_limit is None:
        largest = OPTIONS["translation_limit"].limits[1]
        settings = replace(settings, translation_limit=min(translation * pair.fixed.scale, largest))
    if settings.rotation_limit is None:
        settings = replace(settings, rotation_limit=rotation)
    return replace(settings, metric=settings.metric_name(with_masks), optimizer=settings.optimizer_name)


def _optimize(metric: Metric, start: FixedToMoving, settings: Settings, progress: Progress) -> Run:
    view = metric.pair.fixed
    assert settings.rotation_limit is not None
    assert settings.translation_limit is not None
    limits = np.repeat([settings.rotation_limit, settings.translation_limit / view.scale], 3)
    free = _PLANAR_FREEDOM if view.grid.is_planar else np.ones(6)
    return load(OPTIMIZERS[settings.optimizer_name])(Problem(metric, start, limits, free, settings, progress))

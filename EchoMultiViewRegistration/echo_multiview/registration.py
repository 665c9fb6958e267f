"""The engine's front door: prepare, find a start, optimise, judge."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .clip import Clip, Mask
from .deformation import Deformation
from .devices import run_on_device
from .errors import InputError
from .grid import Matrix, rigid
from .limits import check_view_count
from .methods import METHODS, METRICS, OPTIMIZERS, load
from .metrics.base import Metric
from .nonrigid import refine
from .optimizers.base import Problem
from .pair import Pair
from .placement import Placement, place_views
from .poses import Poses
from .progress import Progress, ProgressCallback
from .result import Dice, Result
from .settings import Settings
from .survey import common_scale, survey
from .timing import Timing
from .verdict import judge
from .view import View

Start = str | ArrayLike

_LIMITS_AFTER_SEARCH, _LIMITS_OTHERWISE = (2.0, 2.5), (45.0, 60.0)  # degrees, mm
_REPORTED_PRECISION = 0.25  # mm
_PLANAR_FREEDOM = np.array([0.0, 0, 1, 1, 1, 0])


def register(
    fixed: Clip,
    moving: Clip,
    *,
    start: Start = "search",
    fixed_mask: Mask | None = None,
    moving_mask: Mask | None = None,
    fixed_timing: Timing | None = None,
    moving_timing: Timing | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Result:
    """Align ``moving`` to ``fixed``.

    Args:
        start: ``"search"`` over all poses, ``"current"`` for where the headers put the views,
            or a rigid 4x4 moving-to-fixed matrix.
        fixed_mask, moving_mask: Left ventricles, for Dice. ``particle-filter`` and ``exhaustive`` align them.
        fixed_timing, moving_timing: In place of the timing found from the images.
        progress: Called with the fraction done and a message. Raise ``Cancelled`` in it to stop.
        settings: Any field of ``Settings``, such as ``method="pca"`` or ``device="cpu"``.

    Raises:
        InputError: With one sentence that names the input and the cause.
    """
    masks, timings = [fixed_mask, moving_mask], [fixed_timing, moving_timing]
    return register_views([fixed, moving], start=[start], masks=masks, timings=timings, progress=progress, **settings)[
        0
    ]


def register_views(
    views: Sequence[Clip],
    *,
    start: str | Sequence[Start] = "search",
    masks: Sequence[Mask | None] | None = None,
    timings: Sequence[Timing | None] | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> list[Result]:
    """Align every view to the first, all together, and return a result for each view after the first.

    ``masks`` and ``timings`` have an entry for each view, and a list of starts one for each moving view.
    The rest is as for ``register``.
    """
    began = time.perf_counter()
    chosen = Settings.from_keywords(settings)
    inputs = _check_inputs(views, start, masks, timings)
    with torch.no_grad():
        results, notes = run_on_device(chosen.device, lambda device: _run(inputs, chosen, device, Progress(progress)))
    seconds = time.perf_counter() - began
    return [replace(result, seconds=seconds, notes=notes + result.notes) for result in results]


@dataclass(frozen=True)
class _Input:
    clip: Clip
    mask: Mask | None
    timing: Timing | None
    start: Matrix | None  # None to search


def _check_inputs(
    clips: Sequence[Clip],
    start: str | Sequence[Start],
    masks: Sequence[Mask | None] | None,
    timings: Sequence[Timing | None] | None,
) -> list[_Input]:
    count = len(clips)
    check_view_count(count)
    starts = [start] * (count - 1) if isinstance(start, str) else start
    masks, timings = masks or [None] * count, timings or [None] * count
    for name, given, needed in (("starts", starts, count - 1), ("masks", masks, count), ("timings", timings, count)):
        if len(given) != needed:
            raise InputError(f"{count} views need {needed} {name}, not {len(given)}.")
    for clip, mask in zip(clips, masks, strict=True):
        if not isinstance(clip, Clip):
            raise InputError(f"A view must be a Clip, as read_sequence returns, not a {type(clip).__name__}.")
        if not isinstance(mask, Mask | None):
            raise InputError(
                f"The mask of '{clip.name}' must be a Mask, as read_mask returns, not a {type(mask).__name__}."
            )
        if clip.grid.is_planar != clips[0].grid.is_planar:
            raise InputError(
                f"Of '{clips[0].name}' and '{clip.name}', one is 2D and the other 3D, so they cannot be aligned."
            )
        if mask is not None and not all(0 <= frame < len(clip.frames) for frame in mask.frame_numbers):
            raise InputError(
                f"The mask '{mask.name}' is drawn on frame {max(mask.frame_numbers, key=abs)}, "
                f"but '{clip.name}' has frames 0 to {len(clip.frames) - 1}."
            )
    matrices = [None, *map(_start_matrix, starts)]
    return [_Input(*parts) for parts in zip(clips, masks, timings, matrices, strict=True)]


def _start_matrix(start: Start) -> Matrix | None:
    if not isinstance(start, str):
        return rigid(start, "The start")
    if start not in ("search", "current"):
        raise InputError(f"The start must be 'search', 'current' or a 4x4 matrix, not {start!r}.")
    return np.eye(4) if start == "current" else None


def _run(inputs: list[_Input], settings: Settings, device: torch.device, progress: Progress) -> list[Result]:
    views = _prepare(inputs, settings, device, progress.part(0, 0.1))
    hints = [
        None if each.start is None else Pair(views[0], view, views[0].timing, view.timing).to_pose(each.start)
        for each, view in zip(inputs, views, strict=True)
    ]
    searched = 0.9 if settings.metric_name() == "motion" and settings.nonrigid == "off" else 0.3
    placements = place_views(views, hints, progress.part(0.1, searched))
    results: dict[int, Result] = {}
    for count, number in enumerate([*placements][1:]):
        step = progress.part(searched, 1).item(count, len(views) - 1, f"Aligning {views[number].clip.name}")
        results[number] = _align(views, placements, results, number, inputs[number].start, settings, step)
    progress.part(1, 1, "Done")()
    return [results[number] for number in range(1, len(views))]


def _prepare(inputs: list[_Input], settings: Settings, device: torch.device, progress: Progress) -> list[View]:
    surveys = [survey(each.clip) for each in inputs]
    scale, views = common_scale(surveys), []
    for number, (each, first_look) in enumerate(zip(inputs, surveys, strict=True)):
        progress.item(number, len(inputs), f"Preparing {each.clip.name}")
        timing = each.timing or (None if settings.align_time else Timing(len(each.clip.frames)))
        views.append(View(each.clip, first_look, scale, device, timing, each.mask))
    return views


def _align(
    views: list[View],
    placements: dict[int, Placement],
    earlier: dict[int, Result],
    number: int,
    start: Matrix | None,
    settings: Settings,
    progress: Progress,
) -> Result:
    """Run the chosen method on one view, against its anchor if the search found the start."""
    placement, view = placements[number], views[number]
    found = placement.match
    assert found is not None
    with_fixed = Pair(views[0], view, placements[0].timing, placement.timing) if placement.anchor else found.pair
    anchor = placement.anchor if start is None else 0
    pair = found.pair if start is None else with_fixed
    anchor_to_fixed = earlier[anchor].moving_to_fixed if anchor else np.eye(4)
    searched = placement.pose @ np.linalg.inv(placements[anchor].pose)

    rigid_part = 1.0 if settings.nonrigid == "off" else 0.3
    settings = _resolve(settings, pair, start is None)
    metric: Metric = load(METRICS[settings.metric_name()])(pair, settings, progress.part(0, 0.4 * rigid_part))
    before = np.eye(4) if start is None else start
    first = searched if start is None and settings.optimizer != "none" else pair.to_pose(before)
    if start is None and (settings.metric, settings.optimizer) == METHODS["auto"]:
        # The search has ended with this very method, and on all views together.
        path = [*found.path[1:-1], searched]
        first_and_last = metric.scores(np.stack([pair.to_pose(before), searched]))
        scores = np.insert(first_and_last, 1, found.scores[1:])
    else:
        scores = metric.scores(pair.to_pose(before)[None], _REPORTED_PRECISION)  # which also prepares the images
        path = _optimize(metric, first, settings, progress.part(0.4 * rigid_part, rigid_part))
        scores = np.append(scores, metric.scores(np.stack(path), _REPORTED_PRECISION))

    matrices = [anchor_to_fixed @ pair.to_world(pose) for pose in path]
    pose = with_fixed.to_pose(matrices[-1])
    reliable, reason = judge(found.evidence, with_fixed, pose, placement.pose, placement.blames_fixed)
    score_before, *score_history = (float(score) if np.isfinite(score) else None for score in scores)
    deformations = {}
    if settings.nonrigid != "off":
        deformations = refine(with_fixed, pose, settings, progress.part(rigid_part, 1, f"Bending {view.clip.name}"))
    dice, notes = _dice(with_fixed, with_fixed.to_pose(before), pose, deformations)
    return Result(
        name=view.clip.name,
        moving_to_fixed=matrices[-1],
        reliable=reliable,
        reason=reason,
        metric=settings.metric_name(),
        higher_is_better=metric.higher_is_better,
        score_before=score_before,
        score_after=score_history[-1],
        overlap=with_fixed.overlap(pose),
        dice=dice,
        device=view.device.type,
        seconds=0.0,
        settings=settings,
        fixed_timing=with_fixed.fixed_timing,
        moving_timing=placement.timing,
        placed_through=views[anchor].clip.name if anchor else None,
        notes=notes,
        heart_centre=tuple(views[0].to_world[:3, 3].tolist()),
        before=before,
        start=anchor_to_fixed @ pair.to_world(first),
        pose_history=tuple(matrices),
        score_history=tuple(score_history),
        deformations=deformations,
    )


def _resolve(settings: Settings, pair: Pair, after_search: bool) -> Settings:
    """Fill in what was left automatic."""
    rotation, translation = _LIMITS_AFTER_SEARCH if after_search else _LIMITS_OTHERWISE
    if settings.translation_limit is None:
        settings = replace(settings, translation_limit=min(translation * pair.fixed.scale, 300))
    if settings.rotation_limit is None:
        settings = replace(settings, rotation_limit=rotation)
    with_masks = settings.metric is None and pair.drawings is not None
    return replace(settings, metric=settings.metric_name(with_masks), optimizer=settings.optimizer_name)


def _optimize(metric: Metric, start: Poses, settings: Settings, progress: Progress) -> list[Poses]:
    view = metric.pair.fixed
    limits = np.repeat(np.array([settings.rotation_limit, settings.translation_limit], float) / (1, view.scale), 3)
    free = _PLANAR_FREEDOM if view.grid.is_planar else np.ones(6)
    return load(OPTIMIZERS[settings.optimizer_name])(Problem(metric, start, limits, free, settings, progress))


def _dice(
    pair: Pair, before: Poses, after: Poses, deformations: dict[int, Deformation]
) -> tuple[Dice | None, tuple[str, ...]]:
    if pair.drawings is not None:
        (seen_before, whole_before), (seen, whole) = (pair.dice(pose, pair.drawings) for pose in (before, after))
        assert pair.fixed.mask is not None
        deformation = deformations.get(pair.fixed.mask.frame_numbers[pair.drawings[0]])
        bent = None if deformation is None else pair.dice(after, pair.drawings, deformation)[0]
        return Dice(seen_before, seen, whole_before, whole, bent), ()
    if pair.fixed.mask and pair.moving.mask:
        return None, ("The masks are drawn at different phases of the beat, so they were neither aligned nor scored.",)
    return None, ("Only one of the two views has a mask, so it was not used.",) * bool(
        pair.fixed.mask or pair.moving.mask
    )

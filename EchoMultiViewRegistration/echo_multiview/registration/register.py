"""The engine's front door: prepare, find a start, optimise, judge."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..core.clip import Clip, Mask
from ..core.deformation import Deformation
from ..core.grid import Matrix, MovingToFixed
from ..core.identity import ViewIdentity
from ..core.poses import Poses
from ..core.progress import Progress, ProgressCallback
from ..core.result import Dice, Result
from ..core.settings import Settings
from ..core.timing import Timing
from ..numerics.devices import run_on_device
from ..preparation.statistics import common_scale, inspect_clip
from ..preparation.view import View
from .inputs import Input, Start, check_inputs
from .many_views import Placement, place_views
from .nonrigid import refine
from .pair import Pair
from .refinement import climb
from .verdict.rule import judge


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
    (result,) = register_views(
        [fixed, moving], start=[start], masks=masks, timings=timings, progress=progress, **settings
    )
    return result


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
    inputs = check_inputs(views, start, masks, timings)
    with torch.no_grad():
        results, notes = run_on_device(chosen.device, lambda device: _run(inputs, chosen, device, Progress(progress)))
    seconds = time.perf_counter() - began
    return [replace(result, seconds=seconds, notes=notes + result.notes) for result in results]


def _run(inputs: list[Input], settings: Settings, device: torch.device, progress: Progress) -> list[Result]:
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


def _prepare(inputs: list[Input], settings: Settings, device: torch.device, progress: Progress) -> list[View]:
    inspected = [inspect_clip(each.clip) for each in inputs]
    scale, views = common_scale(inspected), []
    for number, (each, statistics) in enumerate(zip(inputs, inspected, strict=True)):
        progress.item(number, len(inputs), f"Preparing {each.clip.name}")
        timing = each.timing or (None if settings.align_time else Timing(len(each.clip.frames)))
        views.append(View(each.clip, statistics, scale, device, timing, each.mask))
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
    rigid = climb(pair, start, found, searched, settings, progress.part(0, rigid_part))
    matrices = [MovingToFixed(anchor_to_fixed @ pair.to_world(pose)) for pose in rigid.path]
    pose, deformations = with_fixed.to_pose(matrices[-1]), {}
    reliable, reason = judge(found.evidence, with_fixed, pose, placement.pose, placement.blames_fixed)
    if settings.nonrigid != "off":
        deformations = refine(with_fixed, pose, settings, progress.part(rigid_part, 1, f"Bending {view.clip.name}"))
    dice, notes = _dice(with_fixed, with_fixed.to_pose(rigid.before), pose, deformations)
    return Result(
        fixed_view=ViewIdentity.of(views[0].clip),
        moving_view=ViewIdentity.of(view.clip),
        moving_to_fixed=matrices[-1],
        reliable=reliable,
        reason=reason,
        metric=rigid.settings.metric_name(),
        higher_is_better=rigid.higher_is_better,
        score_before=rigid.scores[0],
        score_after=rigid.scores[-1],
        overlap=with_fixed.overlap(pose),
        dice=dice,
        device=view.device.type,
        seconds=0.0,
        settings=rigid.settings,
        fixed_timing=with_fixed.fixed_timing,
        moving_timing=placement.timing,
        placed_through=views[anchor].clip.name if anchor else None,
        notes=notes,
        heart_centre=tuple(views[0].to_world[:3, 3].tolist()),
        before=MovingToFixed(rigid.before),
        start=MovingToFixed(anchor_to_fixed @ pair.to_world(rigid.first)),
        pose_history=tuple(matrices),
        score_history=tuple(rigid.scores[1:]),
        deformations=deformations,
    )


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
    if pair.fixed.mask or pair.moving.mask:
        return None, ("Only one of the two views has a mask, so it was not used.",)
    return None, ()

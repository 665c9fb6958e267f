"""The engine's front door: prepare, find a start, refine, judge."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ..core.clip import Clip, Mask
from ..core.progress import Progress, ProgressCallback
from ..core.result import Result
from ..core.settings import Settings
from ..numerics.devices import run_on_device
from .inputs import LandmarkChoice, StartChoice, TimingChoice, check_inputs
from .study import register_study


def register(
    fixed: Clip,
    moving: Clip,
    *,
    start: StartChoice = "search",
    fixed_mask: Mask | None = None,
    moving_mask: Mask | None = None,
    fixed_timing: TimingChoice = None,
    moving_timing: TimingChoice = None,
    fixed_kind: str | None = None,
    moving_kind: str | None = None,
    fixed_landmarks: ArrayLike | None = None,
    moving_landmarks: ArrayLike | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Result:
    """Align ``moving`` to ``fixed``.

    Args:
        start: ``"search"`` over all poses, ``"current"`` for where the headers put the views,
            or a rigid 4x4 moving-to-fixed matrix, or an earlier result.
        fixed_mask, moving_mask: Left ventricles, for Dice. ``particle-filter`` and ``exhaustive`` align them.
        fixed_timing, moving_timing: In place of the timing found from the images.
        fixed_kind, moving_kind: ``"echo"``, ``"contrast"`` or ``"mr"``, in place of the kind found from the images.
        fixed_landmarks, moving_landmarks: Three or more pairs of points, (n, 3) in LPS millimetres, as the start.
        progress: Called with the fraction done and a message. Raise ``Cancelled`` in it to stop.
        settings: Any field of ``Settings``, such as ``method="pca"`` or ``device="cpu"``.

    Raises:
        InputError: With one sentence that names the input and the cause.
    """
    (result,) = register_views(
        [fixed, moving],
        start=[start],
        masks=[fixed_mask, moving_mask],
        timings=[fixed_timing, moving_timing],
        kinds=[fixed_kind, moving_kind],
        landmarks=[(fixed_landmarks, moving_landmarks)],
        progress=progress,
        **settings,
    )
    return result


def register_views(
    views: Sequence[Clip],
    *,
    start: StartChoice | Sequence[StartChoice] = "search",
    masks: Sequence[Mask | None] | None = None,
    timings: Sequence[TimingChoice] | None = None,
    kinds: Sequence[str | None] | None = None,
    landmarks: Sequence[LandmarkChoice] | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> list[Result]:
    """Align every view to the first, all together, and return a result for each view after the first.

    ``masks``, ``timings`` and ``kinds`` have an entry for each view. A list of starts has one for each moving view,
    and so has ``landmarks``: ``None``, or the fixed view's points and that view's. The rest is as for ``register``.
    """
    began = time.perf_counter()
    chosen = Settings.from_keywords(settings)
    inputs = check_inputs(views, start, masks, timings, kinds, landmarks)
    results, notes = run_on_device(
        chosen.device, lambda device: register_study(inputs, chosen, device, Progress(progress))
    )
    seconds = time.perf_counter() - began
    return [replace(result, seconds=seconds, notes=notes + result.notes) for result in results]

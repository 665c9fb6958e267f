"""Running methods on pairs, and measuring each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .. import __version__
from ..core.clip import Clip
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.result import Result
from ..core.settings import OPTIONS, Settings
from ..registration.register import register
from .cases import Cases
from .scoring import Evaluation, Evaluator

DrawOverlay = Callable[[Clip, Clip, Result], bytes]  # a JPEG of the fixed and the moving view, before and after


@dataclass(frozen=True)
class Variant:
    label: str
    settings: Settings
    start: str | None  # None for the pair's own, or else the search
    sees_masks: bool = False  # otherwise they only score it

    @classmethod
    def parse(cls, text: str, base: Settings) -> Variant:
        """From ``method`` or ``method:setting=value,...``, where ``start`` and ``masks`` count as settings.

        A method is given the masks only if it asks for them: by ``masks=true``, or by the metric ``mask-ncc``.
        """
        method, _, rest = text.partition(":")
        changes = {}
        for part in filter(None, rest.split(",")):
            name, _, value = part.partition("=")
            changes[name.strip().replace("-", "_")] = value.strip()
        start = changes.pop("start", None)
        if start not in (None, "search", "current"):
            raise InputError(f"The start in '{text}' must be search or current.")
        masks = changes.pop("masks", "false").lower()
        if masks not in ("true", "false"):
            raise InputError(f"The setting masks in '{text}' must be true or false.")
        values = {name: OPTIONS[name].parse(value) if name in OPTIONS else value for name, value in changes.items()}
        settings = Settings.from_keywords(asdict(base) | {"method": method} | values)
        return cls(text, settings, start, sees_masks=masks == "true" or settings.metric == "mask-ncc")


@dataclass(frozen=True)
class Trial:
    pair: str
    variant: str
    values: dict[str, Any]  # a row of the CSV
    evaluation: Evaluation
    picture: bytes | None  # JPEG


def run_trials(
    cases: Cases, variants: Sequence[Variant], progress: Progress, draw_overlay: DrawOverlay | None = None
) -> tuple[list[Trial], list[str]]:
    """The trials, and a sentence for each that its inputs ruled out."""
    trials = []
    faults = []
    one_frame = any(variant.settings.nonrigid == "end-diastole" for variant in variants)
    for number, (name, load) in enumerate(cases.loaders.items()):
        step = progress.item(number, len(cases.loaders), name)
        try:
            case = load()
            masks: dict[str, Any] = {"fixed_mask": case.fixed_mask, "moving_mask": case.moving_mask}
            evaluate = Evaluator(case.fixed, case.moving, truth=case.truth, landmarks=case.landmarks, **masks)
        except InputError as error:
            faults.append(f"{name}: {error}")
            continue
        told: dict[str, Any] = {"fixed_timing": case.fixed_timing, "moving_timing": case.moving_timing}
        told |= {"fixed_kind": case.fixed_kind, "moving_kind": case.moving_kind}
        for count, variant in enumerate(variants):
            step(count / len(variants))
            start = variant.start or ("search" if case.start is None else case.start)
            given = masks if variant.sees_masks else {}
            try:
                result = register(case.fixed, case.moving, start=start, **given, **told, **asdict(variant.settings))
            except InputError as error:
                faults.append(f"{name}, {variant.label}: {error}")
                continue
            evaluation = evaluate(result, one_frame)
            values = _values(result, evaluation) | _provenance(result, variant.sees_masks and all(masks.values()))
            picture = draw_overlay(case.fixed, case.moving, result) if draw_overlay and "dice_after" in values else None
            trials.append(Trial(name, variant.label, values, evaluation, picture))
    return trials, faults


def _provenance(result: Result, was_given_masks: bool) -> dict[str, Any]:
    return {
        "metric": result.metric,
        "optimizer": result.settings.optimizer_name,
        "seed": result.seed,
        "given_masks": was_given_masks,
        "version": __version__,
    }


def _values(result: Result, evaluation: Evaluation) -> dict[str, Any]:
    values: dict[str, Any] = {
        "reliable": result.reliable,
        "uncertainty_mm": result.uncertainty_mm,
        "overlap": result.overlap,
        "seconds": result.seconds,
        "device": result.device,
    }
    for side, when in enumerate(("before", "after")):
        if evaluation.pose_error:
            values |= {f"{name}_{when}": value for name, value in asdict(evaluation.pose_error[side]).items()}
            values["failed"] = evaluation.pose_error[1].failed
            values["failed_at_centre"] = evaluation.pose_error[1].failed_at_centre
        if evaluation.landmark_error:
            values[f"landmarks_{when}"] = evaluation.landmark_error[side]
        frames = [asdict(both[side]) for both in evaluation.frames.values()]
        for name, value in frames[0].items():
            if value is not None:
                values[f"{name}_{when}"] = float(np.mean([frame[name] for frame in frames]))
    return values

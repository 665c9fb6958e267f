"""``echo-multiview evaluate``, and the two papers' experiments, most of which are evaluations with set methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import torch

from ..core.errors import InputError
from ..core.grid import Floats
from ..core.progress import Progress
from ..core.settings import Settings
from ..files.output_folder import OutputFolder
from ..registration.register import register
from ..simulation.reposing import same_view_pair
from . import charts, report
from .cases import Case, Cases
from .landscape import STEPS, TRUE_POSE, landscape
from .trials import DrawOverlay, Variant, run_trials


@dataclass(frozen=True)
class Experiment:
    text: str
    methods: Sequence[str]
    cases: Callable[[Cases, int], Cases] = lambda cases, _runs: cases


def _from_both_starts(*methods: str) -> list[str]:
    variants = []
    for start in ("current", "search"):
        for method in methods:
            has_settings = ":" in method
            variants.append(f"{method},start={start}" if has_settings else f"{method}:start={start}")
    return variants


def same_view_cases(cases: Cases, runs: int) -> Cases:
    """The runs are spread evenly over the moving clips."""
    names = [*cases.loaders]
    load_pair = lru_cache(1)(lambda name: cases.loaders[name]())

    def load(run: int) -> Case:
        return Case.between(*same_view_pair(load_pair(names[run * len(names) // runs]).moving, run))

    return replace(cases, loaders={f"run {run + 1}": partial(load, run) for run in range(runs)})


_PERESSUTTI_METHODS = ("ssd", "phase", "phase:phase_frames=all", "pca", "pca:form=printed")
_FILTERS = ("particle-filter:metric=ncc", "particle-filter:metric=mask-ncc")
_EXPERIMENTS = {
    "same-view": Experiment(
        "Each clip against a copy moved by up to 20 mm and 30 degrees along and about each axis.",
        ["none", *_from_both_starts(*_PERESSUTTI_METHODS), "auto"],
        same_view_cases,
    ),
    "multi-view": Experiment(
        "Each pair in both directions.",
        ["none", *_from_both_starts(*_PERESSUTTI_METHODS), "auto"],
        lambda cases, _: cases.both_ways(),
    ),
    "gamma": Experiment(
        "The PCA metric as the weight of its distance term runs from 0 to 1.",
        _from_both_starts(
            *(f"pca:form={form},gamma={gamma / 5}" for form in ("authors", "printed") for gamma in range(6))
        ),
    ),
    "masks": Experiment(
        "The particle filter and the exhaustive search, on images and on masks. flatten=false is the paper's own NCC.",
        [
            "none",
            *_from_both_starts(
                "particle-filter:metric=ncc,flatten=false",
                *_FILTERS,
                "exhaustive:metric=ncc",
                "exhaustive:metric=mask-ncc",
            ),
        ],
    ),
    "nonrigid": Experiment(
        "The particle filter without and with a B-spline, which is given the masks.",
        _from_both_starts(
            *(f"{method},nonrigid={choice}" for method in _FILTERS for choice in ("off", "end-diastole,masks=true"))
        ),
    ),
    "devices": Experiment(
        "The particle filter on the CPU and on the GPU.",
        _from_both_starts(*(f"{method},device={device}" for method in _FILTERS for device in ("cpu", "cuda"))),
    ),
}


def evaluate(
    cases: Cases,
    methods: Sequence[str],
    start: str,
    base: Settings,
    folder: OutputFolder,
    progress: Progress,
    draw_overlay: DrawOverlay,
) -> list[str]:
    """Returns a sentence for each run that its inputs ruled out."""
    variants = [Variant.parse(method, base) for method in dict.fromkeys(methods)]
    if start != "search":
        variants = [replace(variant, start=variant.start or start) for variant in variants]
    trials, faults = run_trials(cases, variants, progress, draw_overlay)
    section = report.section("Methods compared", f"The default start is '{start}'.", report.comparison(trials))
    report.write_report(folder, cases, [section], {"evaluate": trials}, faults)
    return faults


def run_experiments(
    cases: Cases,
    names: Sequence[str],
    runs: int,
    base: Settings,
    folder: OutputFolder,
    progress: Progress,
    draw_overlay: DrawOverlay,
) -> list[str]:
    sections = []
    trials = {}
    faults = []
    for number, name in enumerate(names):
        step = progress.item(number, len(names), name)
        if name == "landscape":
            try:
                sections.append(_landscape(cases))
            except InputError as error:
                faults.append(f"{name}: {error}")
        elif name == "devices" and not torch.cuda.is_available():
            sections.append(report.section(name, "Not run: PyTorch finds no GPU."))
        else:
            experiment = _EXPERIMENTS[name]
            variants = [Variant.parse(method, base) for method in experiment.methods]
            trials[name], new_faults = run_trials(experiment.cases(cases, runs), variants, step, draw_overlay)
            sections.append(report.section(name, experiment.text, report.comparison(trials[name])))
            faults += new_faults
        report.write_report(folder, cases, sections, trials, faults)  # so that an interruption loses only one
    return faults


def _landscape(cases: Cases) -> str:
    name, load = next(iter(cases.loaders.items()))
    case = load()
    result = register(case.fixed, case.moving, fixed_timing=case.fixed_timing, moving_timing=case.moving_timing)
    costs = landscape(case.fixed, case.moving, result, case.truth)
    basis = "auto's result" if case.truth is None else "the true pose"
    minima = "; ".join(f"{metric} at {_place_of_least(cost)}" for metric, cost in costs.items())
    text = f"One plane of '{name}', aligned by {basis} and then set 20 mm apart along x. "
    text += f"The least costs (x, y, angle): {minima}."
    return report.section("landscape", text, report.image(charts.landscapes(costs, TRUE_POSE), "Metric landscapes"))


def _place_of_least(cost: Floats) -> tuple[int, ...]:
    return tuple(int(STEPS[index]) for index in np.unravel_index(np.nanargmin(cost), cost.shape))

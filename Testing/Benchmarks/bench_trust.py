"""When the search fails, and whether the verdict knows. docs/verdict.md has the method."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import head, needs_shared_data, row
from scipy.stats import spearmanr
from verdict_cases import TEST
from verdict_outcomes import outcomes as outcomes_of

import hard_cases
from echo_multiview import register
from echo_multiview.simulation import WINDOWS, simulate_study
from echo_multiview.simulation.reposing import random_pose
from shared_data import FAR, NEAR, error, pairs


def fresh_subjects(first, count):
    for seed in range(first, first + count):
        yield dict(zip(WINDOWS, simulate_study([*WINDOWS], seed=seed, haze=seed % 5 / 5), strict=True))


def outcome(fixed, moving):
    """Right, reliable, and the TRE."""
    result = register(fixed.clip, moving.clip)
    found = error(fixed, moving, result.moving_to_fixed)
    return not found.failed, result.reliable, found.tre


def counts(outcomes):
    right, reliable = np.array(outcomes)[:, :2].T.astype(bool)
    return [len(outcomes), *(int(each.sum()) for each in (right, right & reliable, ~right & reliable))]


COUNTS = ("Cases", "Right", "Right and reliable", "Wrong but reliable")


def robustness():
    random, outcomes = np.random.default_rng(0), {}
    for views in fresh_subjects(500, 14):
        for names in itertools.combinations(views, 2):
            pose, moving = random_pose(random, shift=100), views[names[1]]
            moving = replace(moving, clip=moving.clip.moved(pose), to_heart=moving.to_heart @ np.linalg.inv(pose))
            outcomes.setdefault("near" if names in NEAR else "far" if names in FAR else "other", []).append(
                outcome(views[names[0]], moving)
            )
    outcomes["all"] = [*itertools.chain(*outcomes.values())]
    head("Fresh pairs", *COUNTS, "Median TRE (mm)")
    for name, group in outcomes.items():
        row(name, *counts(group), float(np.median([tre for *_, tre in group])))


@needs_shared_data
def verdict():
    """On subjects that the rule was not fitted to."""
    cases = outcomes_of(TEST)
    head("Kind", *COUNTS)
    for kind in sorted({each.kind for each in cases}):
        row(kind, *counts([(each.is_right, each.reliable) for each in cases if each.kind == kind]))
    row("all", *counts([(each.is_right, each.reliable) for each in cases]))

    reliable = [each for each in cases if each.reliable and each.is_possible]
    groups = {
        "all": reliable,
        "simulated, auto": [each for each in reliable if each.method == "auto" and not each.kind.startswith("real")],
        "simulated, other methods": [each for each in reliable if each.method != "auto"],
        "real": [each for each in reliable if each.kind.startswith("real")],
    }
    head("Reliable results", "Cases", "TRE within it", "Median uncertainty", "Median TRE", "Rank correlation")
    for name, group in groups.items():
        bounds, errors = np.transpose([(each.uncertainty_mm, each.tre) for each in group])
        within = f"{np.mean(errors <= bounds):.0%}"
        row(name, len(group), within, np.median(bounds), np.median(errors), spearmanr(bounds, errors)[0])


@needs_shared_data
def overlap():
    from matplotlib.figure import Figure

    random, levels, table = np.random.default_rng(2), [60, 50, 40, 30, 20, 15, 10, 5], []
    head("Overlap (%)", *COUNTS)
    for level in levels:
        table.append(
            counts([outcome(*hard_cases.with_overlap(*case, level / 100, random)) for case in pairs(NEAR + FAR)])
        )
        row(level, *table[-1])
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes, (cases, *columns) = figure.subplots(), np.transpose(table)
    for label, column in zip(COUNTS[1:], columns, strict=True):
        axes.plot(levels, 100 * column / cases, "o-", label=label)
    axes.set(xlabel="Overlap (% of the smaller sector)", ylabel="% of pairs")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(Path(__file__).parents[2] / "Resources/Screenshots/overlap.png", dpi=110)

"""When the search fails, and whether the verdict knows. No subject here was used to set the verdict's thresholds,
apart from the outside ones of the overlap sweep."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import head, needs_shared_data, row

import hard_cases
from echo_multiview import register
from echo_multiview.simulation import WINDOWS, simulate_study
from echo_multiview.simulation.reposing import random_pose
from shared_data import FAR, NEAR, error, pairs


def fresh_subjects(first, count):
    for seed in range(first, first + count):
        yield dict(zip(WINDOWS, simulate_study([*WINDOWS], seed=seed, haze=seed % 5 / 5), strict=True))


def outcome(fixed, moving, possible=True):
    """Right, reliable, and the TRE. Where no rigid pose is right, every result is a failure."""
    result = register(fixed.clip, moving.clip)
    found = error(fixed, moving, result.moving_to_fixed)
    return possible and not found.failed, result.reliable, found.tre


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


def verdict():
    random, outcomes = np.random.default_rng(1), {}
    for other, views in itertools.pairwise(fresh_subjects(800, 6)):
        for first, second in NEAR + FAR:
            fixed, moving = views[first], views[second]
            shared = random.choice([0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0])
            cases = {
                "as simulated": (fixed, moving),
                "single volumes": [hard_cases.with_frames(view, view.clip.frames[:1]) for view in (fixed, moving)],
                "added noise": (fixed, hard_cases.noisy(moving, random.uniform(20, 120), random)),
                "frozen": (fixed, hard_cases.frozen(moving, random)),
                "overlap from 50% down to none": (*hard_cases.with_overlap(fixed, moving, shared, random), shared > 0),
                "clutter alone": (fixed, hard_cases.clutter_only(moving, random), False),
                "mirrored": (fixed, hard_cases.mirrored(moving, random), False),
                "spacing 20% wrong": (
                    fixed,
                    hard_cases.with_wrong_spacing(moving, random.choice([0.8, 1.2], 3)),
                    False,
                ),
                "another heart": (fixed, other[second], False),
            }
            for name, case in cases.items():
                outcomes.setdefault(name, []).append(outcome(*case))
    outcomes["all"] = [*itertools.chain(*outcomes.values())]
    head("Kind", *COUNTS)
    for name, group in outcomes.items():
        row(name, *counts(group))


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

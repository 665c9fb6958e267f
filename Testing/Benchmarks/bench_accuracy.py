"""Accuracy on the outside data: an independent simulator's three subjects, and real clips."""

from dataclasses import replace

import numpy as np
from measuring import failures_and_tre, head, needs_shared_data, row

from echo_multiview import Grid, register, register_views
from echo_multiview.evaluation import Evaluator
from echo_multiview.simulation.reposing import reposed_pair, same_view_pair
from hard_cases import retimed
from shared_data import FAR, NEAR, REAL_CLIPS, SUBJECTS, error, off_the_truth, pairs, real_clip, subject


def run(cases, start="search", masks=False, **settings):
    results = []
    for seed, (fixed, moving) in enumerate(cases):
        starts = {"off": off_the_truth(fixed, moving, seed), "truth": moving.true_pose(fixed)}
        given = {"fixed_mask": fixed.mask, "moving_mask": moving.mask} if masks else {}
        results.append(register(fixed.clip, moving.clip, start=starts.get(start, start), **given, **settings))
    return results


def summary(cases, results):
    wrongly_trusted = sum(
        result.reliable and error(*case, result.moving_to_fixed).failed
        for case, result in zip(cases, results, strict=True)
    )
    counts = f"{sum(not result.reliable for result in results)} doubtful, {wrongly_trusted} wrongly trusted"
    return f"{failures_and_tre(cases, [result.moving_to_fixed for result in results])}; {counts}"


def upright(view):
    """The peers' wrappers take no directions, so such a view's are moved into its true pose."""
    grid = view.clip.grid
    signs = np.array([1, 1, np.sign(np.linalg.det(grid.direction))], int)
    turned = grid.part((grid.size - 1) * (signs < 0), signs, grid.shape)
    plain = Grid.from_geometry(grid.shape, grid.spacing)
    clip = replace(view.clip, frames=view.clip.frames[:, :: signs[2]].copy(), grid=plain)
    return replace(
        view, clip=clip, to_heart=view.to_heart @ turned.index_to_world @ np.linalg.inv(plain.index_to_world)
    )


@needs_shared_data
def accuracy():
    import peers

    groups = [
        pairs(NEAR),
        pairs(FAR),
        [reposed_pair(real_clip(name), seed) for name in REAL_CLIPS for seed in range(10)],
    ]
    head("Method", "Near pairs", "Far pairs", "Real clips, re-posed")
    row("auto", *(summary(cases, run(cases)) for cases in groups))
    row("pca", *(summary(cases, run(cases, method="pca")) for cases in groups[:2]), "")
    tools = {"elastix": peers.elastix, "greedy": peers.greedy}
    groups[2] = [[*map(upright, case)] for case in groups[2]]
    for name, tool in tools.items():
        row(
            name,
            *(
                failures_and_tre(cases, [tool(fixed.clip, moving.clip)[0] for fixed, moving in cases])
                for cases in groups
            ),
        )


@needs_shared_data
def papers():
    near = pairs(NEAR)
    head("Near pairs", "From the search", "From 5 mm and 5 degrees off", "From the headers")
    row(
        "the start",
        "",
        summary(near, run(near, "off", method="none")),
        summary(near, run(near, "current", method="none")),
    )
    methods = {name: {"method": name} for name in ("pca", "particle-filter", "ssd", "phase")}
    methods["pca metric, particle filter"] = {"metric": "pca", "optimizer": "particle-filter"}
    for name, settings in methods.items():
        row(name, *(summary(near, run(near, start, **settings)) for start in ("search", "off", "current")))

    head("On masks", "Result", "Mean Dice where both see", "Of whole masks")
    for name, cases, start, method in [
        ("near pairs, the true pose", near, "truth", "none"),
        ("near pairs, particle-filter from the headers", near, "current", "particle-filter"),
        ("near pairs, exhaustive from the headers", near, "current", "exhaustive"),
        ("all pairs, particle-filter from the search", pairs(NEAR + FAR), "search", "particle-filter"),
    ]:
        results = run(cases, start, masks=True, method=method)
        row(
            name,
            summary(cases, results),
            *np.mean([(each.dice.after, each.dice.whole_after) for each in results], 0).tolist(),
        )

    head("B-spline, masks withheld, all pairs", "Mean Dice where both see")
    dice = []
    for (fixed, moving), result in zip(pairs(NEAR + FAR), run(pairs(NEAR + FAR), nonrigid="end-diastole"), strict=True):
        evaluation = Evaluator(fixed.clip, moving.clip, fixed_mask=fixed.mask, moving_mask=moving.mask)(result)
        dice.append((evaluation.by_iteration[-1].dice, evaluation.frames[0][1].dice))
    for name, mean in zip(("rigid", "bent"), np.mean(dice, 0), strict=True):
        row(name, f"{mean:.4f}")


@needs_shared_data
def same_view():
    clips, errors = [real_clip(name) for name in REAL_CLIPS], {"search": [], "current": []}
    for seed in range(170):
        case = same_view_pair(clips[seed % len(clips)], seed)
        for start, found in errors.items():
            found.append(error(*case, run([case], start, method="pca")[0].moving_to_fixed))
    head("pca on real clips, 170 runs", "Failed at the centre", "Median mm", "Median degrees")
    for start, found in errors.items():
        medians = np.median([(each.translation, each.rotation) for each in found], 0)
        row(start, sum(each.failed_at_centre for each in found), *medians.tolist())


@needs_shared_data
def timing():
    cases, random = pairs(NEAR + FAR), np.random.default_rng(0)
    head("Moving clips, all pairs", "Result")
    row("as they are, time alignment off", summary(cases, run(cases, align_time=False)))
    changes = {
        "as they are": lambda view: view,
        "rolled at random": lambda view: retimed(view, roll=random.integers(1, len(view.clip.frames))),
        "rolled by half a beat": lambda view: retimed(view, roll=len(view.clip.frames) // 2),
        "repeated to 2.6 beats": lambda view: retimed(view, beats=2.6),
        "every second frame": lambda view: retimed(view, step=2),
        "all three at once": lambda view: retimed(view, random.integers(1, 11), 2.6, 2),
    }
    for name, change in changes.items():
        changed = [(fixed, change(moving)) for fixed, moving in cases]
        row(name, summary(changed, run(changed)))


@needs_shared_data
def views():
    together, alone, gaps = [], [], []
    for name in SUBJECTS:
        fixed, *others = subject(name).values()
        clips = [view.clip for view in (fixed, *others)]
        results = register_views(clips)
        for view, result in zip(others, results, strict=True):
            forwards, backwards = (
                register(*both).moving_to_fixed for both in ((fixed.clip, view.clip), (view.clip, fixed.clip))
            )
            together.append(error(fixed, view, result.moving_to_fixed).tre)
            alone.append(error(fixed, view, forwards).tre)
            gaps.append(error(fixed, replace(view, to_heart=fixed.to_heart @ forwards), np.linalg.inv(backwards)).tre)
    head("Six views", "Mean TRE (mm)", "Worst")
    row("together", float(np.mean(together)), max(together))
    row("one pair at a time", float(np.mean(alone)), max(alone))
    row("A to B against B to A", float(np.mean(gaps)), max(gaps))

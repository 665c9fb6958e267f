"""Time and memory, beside the peers."""

import statistics
from collections import namedtuple
from dataclasses import replace
from functools import partial

import numpy as np
import peers
import SimpleITK as sitk
from measuring import (
    CLINICAL_SIZE,
    busy_processes,
    clinical_pair,
    fresh_pairs,
    head,
    median_and_range,
    peak_megabytes,
    row,
    small_pair,
    timed,
    warm_median,
)
from writers import volume_image

from echo_multiview import Settings, fuse, register, register_views
from echo_multiview.core.grid import transform_points
from echo_multiview.simulation import WINDOWS, simulate_study
from known_deformation import KnownDeformation
from shared_data import error

PEERS = {"elastix": peers.elastix, "greedy": peers.greedy}
METHODS = "auto", "pca", "particle-filter", "ssd", "phase", "exhaustive"

Run = namedtuple("Run", "seconds error reliable megabytes", defaults=("", ""))


def peer_median(peer, fixed, moving, runs=3):
    matrices, seconds = zip(*(peer(fixed.clip, moving.clip) for _ in range(runs + 1)), strict=True)
    return statistics.median(seconds[1:]), matrices[-1]


def speed():
    """Medians over the pairs, with their ranges."""
    side_by_side(*small_pair(), measures_memory=False)  # every library's first call is slow
    columns = "Seconds", "Times as fast as elastix", "As greedy", "TRE (mm)"
    head("Pairs", "Method", *columns, "Failed", "Reliable", "Peak MB")
    for name, size in (("Clinical", CLINICAL_SIZE), ("2 mm", None)):
        runs = []
        for views in fresh_pairs(size):
            runs.append(side_by_side(*views, measures_memory=not runs))
        seconds = {method: np.array([run[method].seconds for run in runs]) for method in runs[0]}
        for method, first in runs[0].items():
            errors = [run[method].error for run in runs]
            figures = [seconds[method], *(seconds[peer] / seconds[method] for peer in PEERS)]
            cells = [median_and_range(each) for each in figures]
            reliable = "" if method in PEERS else sum(run[method].reliable for run in runs)
            tre = float(np.median([each.tre for each in errors]))
            row(name, method, *cells, tre, sum(each.failed for each in errors), reliable, first.megabytes)


def side_by_side(fixed, moving, measures_memory):
    """Each method's run. Ours get new copies of the clips every time, so that nothing can be kept between runs."""
    runs = {}
    for name, peer in PEERS.items():
        matrix, seconds = peer(fixed.clip, moving.clip)
        runs[name] = Run(seconds, error(fixed, moving, matrix))
    for method in METHODS:
        times = []
        for _ in range(5 if method == "auto" else 1):
            clips = [replace(view.clip, frames=view.clip.frames.copy()) for view in (fixed, moving)]
            work = partial(register, *clips, method=method, device="cpu")
            seconds, result = timed(work)
            times.append(seconds)
        megabytes = round(peak_megabytes(work)[0]) if measures_memory else ""
        mistake = error(fixed, moving, result.moving_to_fixed)
        runs[method] = Run(statistics.median(times), mistake, result.reliable, megabytes)
    return runs


def busy():
    """Medians over the clinical pairs, with their ranges."""
    runs = {method: [] for method in ("auto", "pca", "particle-filter")}
    for views in fresh_pairs(CLINICAL_SIZE):
        for method, own in runs.items():
            work = partial(register, *(view.clip for view in views), method=method, device="cpu")
            idle, alone = warm_median(work, 3)
            with busy_processes():
                crowded, beside = warm_median(work, 3)
            own.append((idle, crowded, crowded / idle, np.array_equal(alone.moving_to_fixed, beside.moving_to_fixed)))
    head("Method", "Idle (s)", "Beside a busy process on each core (s)", "Times as long", "Same poses")
    for method, own in runs.items():
        *figures, are_same = zip(*own, strict=True)
        row(method, *map(median_and_range, figures), all(are_same))


def bspline():
    head("Frame", "B-spline", "Seconds", "Share of a 5 mm deformation removed")
    for name, views in (("2 mm", small_pair()), ("clinical", clinical_pair())):
        known = KnownDeformation(views[0].clip, seed=1)
        seconds, result = warm_median(
            partial(register, known.fixed, known.moving, nonrigid="end-diastole", device="cpu"), 2
        )
        moved = transform_points(np.linalg.inv(result.moving_to_fixed), result.deformations[0](known.points))
        row(name, "ours, rigid step included", seconds, known.removed(moved))
        runs = [peers.elastix_bspline(known.fixed, known.moving, Settings().control_spacing) for _ in range(2)]
        row(name, "elastix", runs[-1][1], known.removed(runs[-1][0](known.points)))
        two_views = partial(register, *(view.clip for view in views), nonrigid="end-diastole", device="cpu")
        row(name, "ours, on two beating views", warm_median(two_views, 2)[0], "")


def fusing():
    """Medians over the pairs, with their ranges."""
    head("Pairs", "fuse (s)", "SimpleITK, resampling the moving view (s)", "Times as fast")
    for name, size in (("Clinical", CLINICAL_SIZE), ("2 mm", None)):
        runs = []
        for views in fresh_pairs(size):
            clips = [view.clip for view in views]
            result = register(*clips)
            ours, fused = warm_median(partial(fuse, clips, [result], device="cpu", include_doubtful=True), 3)
            theirs = np.median([resampling_seconds([clips[1].moved(result.moving_to_fixed)], fused) for _ in range(3)])
            runs.append((ours, theirs, theirs / ours))
        row(name, *map(median_and_range, zip(*runs, strict=True)))


def study():
    head("Six views of 22 frames", "Job", "Seconds", "Peak MB beyond inputs and output")
    for name, size in (("2 mm", None), ("clinical", CLINICAL_SIZE)):
        views = [
            replace(simulate_study([window], seed=14, size=size, frame_count=22)[0], mask=None) for window in WINDOWS
        ]
        clips = [view.clip for view in views]
        # Memory is watched in runs of its own, since the watcher takes a core from the work.
        align = partial(register_views, clips, device="cpu")
        megabytes, results = peak_megabytes(align)
        reliable = sum(each.reliable for each in results)
        row(name, f"register_views ({reliable} of 5 reliable)", warm_median(align, 3)[0], round(megabytes))
        two_pairs = sum(peer_median(peers.elastix, views[0], view, 1)[0] for view in views[1:3])
        row(name, "elastix, two pairs", two_pairs, "")
        work = partial(fuse, clips, results, device="cpu")
        megabytes, fused = peak_megabytes(work)
        placed = [clips[0], *(clip.moved(each.moving_to_fixed) for clip, each in zip(clips[1:], results, strict=True))]
        ours, theirs = np.median([(timed(work)[0], resampling_seconds(placed, fused)) for _ in range(3)], 0).tolist()
        row(name, "fuse", ours, round(megabytes - fused.frames.nbytes / 1e6))
        row(name, "SimpleITK, resampling those frames", theirs, "")


def resampling_seconds(clips, onto):
    reference = volume_image(onto.frames[0], onto.grid)
    images = (volume_image(frame, clip.grid) for clip in clips for frame in clip.frames)
    return sum(timed(partial(sitk.Resample, image, reference))[0] for image in images)

"""Time and memory, beside the peers."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import peers
import psutil
import SimpleITK as sitk
from measuring import CLINICAL_SIZE, clinical_pair, head, peak_megabytes, row, small_pair, timed, warm_median
from writers import volume_image, write_4d

from echo_multiview import Settings, fuse, register, register_views
from echo_multiview.core.grid import transform_points
from echo_multiview.simulation import WINDOWS, simulate_study
from known_deformation import KnownDeformation
from shared_data import error

COMMAND = [sys.executable, "-m", "echo_multiview"]


def peer_median(peer, fixed, moving, runs=3):
    matrices, seconds = zip(*(peer(fixed.clip, moving.clip) for _ in range(runs + 1)), strict=True)
    return statistics.median(seconds[1:]), matrices[-1]


def speed():
    head("Pair", "Method", "Seconds", "Times faster than elastix", "than greedy", "TRE (mm)", "Reliable", "Peak MB")
    pairs = [
        ("clinical", clinical_pair, ["auto", "pca", "particle-filter", "ssd", "phase", "exhaustive"]),
        ("2 mm", small_pair, ["auto", "pca", "particle-filter"]),
        ("272x208x240, 21 frames", partial(clinical_pair.__wrapped__, 13, (272, 208, 240), 21), ["auto"]),
    ]
    for name, make, methods in pairs:
        fixed, moving = make()
        theirs = {
            "elastix": peer_median(peers.elastix, fixed, moving),
            "greedy": peer_median(peers.greedy, fixed, moving, 1),
        }
        for peer, (seconds, matrix) in theirs.items():
            row(name, peer, seconds, "", "", error(fixed, moving, matrix).tre, "", "")
        for method in methods:
            work = partial(register, fixed.clip, moving.clip, method=method, device="cpu")
            seconds, result = warm_median(work, 9 if method == "auto" else 3)
            ratios = [each[0] / seconds for each in theirs.values()]
            row(
                name,
                method,
                seconds,
                *ratios,
                error(fixed, moving, result.moving_to_fixed).tre,
                result.reliable,
                round(peak_megabytes(work)[0]),
            )


def busy():
    head("Clinical pair", "Idle (s)", "Beside a busy process on each core", "Times as long", "Same pose")
    clips = [view.clip for view in clinical_pair()]
    for method in ("auto", "pca", "particle-filter"):
        work = partial(register, *clips, method=method, device="cpu")
        idle, alone = warm_median(work, 5)
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(psutil.cpu_count())]
        try:
            crowded, beside = warm_median(work, 5)
        finally:
            for other in others:
                other.kill()
                other.wait()
        row(method, idle, crowded, crowded / idle, np.array_equal(alone.moving_to_fixed, beside.moving_to_fixed))


def write_pair(views, folder):
    return [
        write_4d(view.clip.frames, view.clip.grid, Path(folder, f"{view.clip.name}.mha"), compress=True)
        for view in views
    ]


def call(*words):
    return subprocess.run([*map(str, words)], capture_output=True, check=False).returncode


def command():
    head("Command", "Seconds", "Exit status")
    for words in (["--help"], ["register"]):
        row(*words, *warm_median(partial(call, *COMMAND, *words)))
    for name, views in (("2 mm", small_pair()), ("clinical", clinical_pair())):
        with tempfile.TemporaryDirectory() as folder:
            files, out = write_pair(views, folder), Path(folder, "out")
            Path(folder, "t.csv").write_text("fixed,moving\n" + ",".join(map(str, files)))
            row(f"register, {name}", *warm_median(partial(call, *COMMAND, "register", *files, "-o", out), 2))
            row(
                f"a minimal elastix script, {name}",
                *warm_median(partial(call, sys.executable, peers.__file__, *files, out / "a.txt"), 1),
            )
            row(f"register --fuse, {name}", *timed(partial(call, *COMMAND, "register", *files, "-o", out, "--fuse")))
            row(
                f"evaluate, one pair, four methods, {name}",
                *timed(partial(call, *COMMAND, "evaluate", Path(folder, "t.csv"), "-o", out)),
            )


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


def batch():
    head("Batch", "Seconds", "Exit status", "Peak MB in each quarter of the run")
    for name, views in (("2 mm", small_pair()), ("clinical", clinical_pair())):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "t.csv").write_text(
                "fixed,moving\n" + (",".join(map(str, write_pair(views, folder))) + "\n") * 66
            )
            began, sizes = time.perf_counter(), []
            process = psutil.Popen(
                [*COMMAND, "batch", f"{folder}/t.csv", "-o", f"{folder}/out"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            while process.poll() is None:
                time.sleep(0.05)
                with contextlib.suppress(psutil.Error):
                    sizes.append(sum(each.memory_info().rss for each in [process, *process.children()]))
            row(
                f"66 pairs, {name}",
                time.perf_counter() - began,
                process.returncode,
                [round(max(part) / 1e6) for part in np.array_split(sizes, 4)],
            )

    head("A clinical pair of 150 frames", "Seconds", "TRE (mm)", "Peak MB")
    views = clinical_pair()
    for name, order in (("ten beats", np.arange(150) % 15), ("one beat", np.arange(150) // 10)):
        clips = [replace(view.clip, frames=view.clip.frames[order], frame_times=None) for view in views]
        work = partial(register, *clips, device="cpu")
        megabytes, result = peak_megabytes(work)
        row(name, timed(work)[0], error(*views, result.moving_to_fixed).tre, round(megabytes))

"""The command, timed as a whole process from files to results."""

import compileall
import contextlib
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
from measuring import (
    CLINICAL_SIZE,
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
from writers import write_4d

import echo_multiview
from echo_multiview import register
from shared_data import error

COMMAND = [sys.executable, "-m", "echo_multiview"]
# What any program that registers with torch must do before it can begin.
BASELINE = """
import sys
import torch
import SimpleITK

images = [SimpleITK.ReadImage(path) for path in sys.argv[1:]]
"""


def write_pair(views, folder):
    return [
        write_4d(view.clip.frames, view.clip.grid, Path(folder, f"{view.clip.name}.mha"), compress=True)
        for view in views
    ]


def call(*words):
    return subprocess.run([*map(str, words)], capture_output=True, check=False).returncode


def command():
    """Medians over the pairs, with their ranges. The files are compressed."""
    compileall.compile_dir(Path(echo_multiview.__file__).parent, quiet=1)  # as pip leaves it, and has left torch
    head("Pairs", "Importing torch and reading the files (s)", "register (s)", "Times as long", "Exit statuses")
    for name, size in (("Clinical", CLINICAL_SIZE), ("2 mm", None)):
        baseline, ours, statuses = np.transpose([beside_the_baseline(views) for views in fresh_pairs(size)])
        row(name, *map(median_and_range, (baseline, ours, ours / baseline)), statuses.astype(int).tolist())
    other_commands()


def beside_the_baseline(views, rounds=3):
    """The baseline's seconds, those of ``register``, and its exit status. The two take turns."""
    with tempfile.TemporaryDirectory() as folder:
        files = write_pair(views, folder)
        baseline, ours = [], []
        for number in range(rounds):
            seconds, _ = timed(partial(subprocess.run, [sys.executable, "-c", BASELINE, *files], check=True))
            baseline.append(seconds)
            seconds, status = timed(partial(call, *COMMAND, "register", *files, "-o", Path(folder, f"out{number}")))
            ours.append(seconds)
    return np.median(baseline), np.median(ours), status


def other_commands():
    head("Command", "Seconds", "Exit status")
    for words in (["--help"], ["register"]):
        row(*words, *warm_median(partial(call, *COMMAND, *words)))
    for name, views in (("2 mm", small_pair()), ("clinical", clinical_pair())):
        with tempfile.TemporaryDirectory() as folder:
            files, out = write_pair(views, folder), Path(folder, "out")
            Path(folder, "t.csv").write_text("fixed,moving\n" + ",".join(map(str, files)))
            row(f"register --fuse, {name}", *timed(partial(call, *COMMAND, "register", *files, "-o", out, "--fuse")))
            row(
                f"a minimal elastix script, {name}",
                *warm_median(partial(call, sys.executable, peers.__file__, *files, out / "a.txt"), 1),
            )
            row(
                f"evaluate, one pair, four methods, {name}",
                *timed(partial(call, *COMMAND, "evaluate", Path(folder, "t.csv"), "-o", out)),
            )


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

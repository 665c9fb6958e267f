"""Carried masks, the merged ventricle, and what the review page costs."""

import contextlib
import cProfile
import io
import pstats
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import CLINICAL_SIZE, head, row

import clinic_cases
from echo_multiview import apply, fuse, merge_ventricle, register, write_sequence
from echo_multiview.cli import main
from echo_multiview.simulation import WINDOWS, simulate_recording, simulate_study
from shared_data import DATA, SUBJECTS, error, subject
from tracings import cut_off, dice_where_both_see, only_frames, volumes_ml

SEEDS = range(200, 208)
SHARE_SEEN = 0.7


def carrying():
    cases = {
        "Simulated": [
            (simulate_study(["apical"], seed=n)[0], simulate_recording("fibrillation", seed=n)) for n in SEEDS
        ]
    }
    if DATA.is_dir():
        cases["Outside"] = clinic_cases.pairs("fibrillation")
    head("Fibrillation masks on the apical clip", "Frames", "Least Dice", "Median", "Under 0.9")
    for name, pairs in cases.items():
        scores = []
        for fixed, moving in pairs:
            result = register(fixed.clip, moving.clip)
            scores += [*dice_where_both_see(fixed, moving, result, apply(result, moving.mask, onto=fixed.clip))]
        row(name, len(scores), min(scores), float(np.median(scores)), sum(score < 0.9 for score in scores))


def ventricle():
    """Each view is cut down by a plane through the ventricle. The truth is the apical view's mask before that."""
    cases = {f"Simulated {seed}": simulate_study(["apical", "offaxis1"], seed=seed) for seed in SEEDS}
    if DATA.is_dir():
        cases |= {f"Outside {name}": [subject(name)["apical"], subject(name)["offaxis1"]] for name in SUBJECTS}
    head("Subject", "Verdict", "TRE (mm)", "Volume errors by traced phase (%)", "The same from the true pose")
    for name, whole in cases.items():
        views = [cut_off(view, SHARE_SEEN, side) for view, side in zip(whole, (1, -1), strict=True)]
        clips = [view.clip for view in views]
        ends = [sorted({int(pick(volumes_ml(view.mask))) for pick in (np.argmax, np.argmin)}) for view in whole]
        traced = [only_frames(view.mask, frames) for view, frames in zip(views, ends, strict=True)]
        result = register(*clips)
        cells = []
        for each in (result, replace(result, moving_to_fixed=views[1].true_pose(views[0]))):
            merged = merge_ventricle(clips, traced, fuse(clips, [each], include_doubtful=True)).mask
            errors = volumes_ml(merged) / volumes_ml(only_frames(whole[0].mask, merged.frame_numbers)) - 1
            cells.append(", ".join(f"{100 * share:+.1f}" for share in errors))
        row(name, "reliable" if result.reliable else "doubtful", error(*views, result.moving_to_fixed).tre, *cells)


def review():
    """Processor time within the command, by the profiler; so run it on one thread."""
    views = simulate_study([*WINDOWS], seed=11, size=CLINICAL_SIZE, frame_count=22)
    head("Clinical views", "Masks", "Seconds in all", "Of which drawing", "Added", "Page (MB)", "GIF (MB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for view in views:
            write_sequence(view.clip, folder / f"{view.clip.name}.mha")
        write_sequence(only_frames(views[0].mask, [0]), folder / "lv.mha")
        for count, mask in (
            (2, []),
            (2, ["--fixed-mask", folder / "lv.mha"]),
            (6, ["--fixed-mask", folder / "lv.mha"]),
        ):
            clips = [folder / f"{view.clip.name}.mha" for view in views[:count]]
            total, drawing = profiled(["register", *clips, *mask, "--fuse", "-o", folder / "out"])
            sizes = [(folder / "out" / each).stat().st_size / 1e6 for each in ("review.html", "fused.gif")]
            row(count, bool(mask), total, drawing, f"{drawing / (total - drawing):.0%}", *sizes)


def profiled(words):
    """Seconds in all, and in all drawing, the stills included."""
    profile = cProfile.Profile(time.process_time)
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        profile.runcall(main, [*map(str, words)])
    total = time.process_time() - began
    drawing = 0.0
    for (file, _, function), (*_, callers) in pstats.Stats(profile).stats.items():
        for (caller_file, _, caller), (*_, seconds) in callers.items():
            is_entered = Path(file).parent.name == "review" and Path(caller_file).parent.name != "review"
            if (is_entered and function != "watch") or (caller == "watch" and function == "__call__"):
                drawing += seconds
    return total, drawing

"""How well frames are paired, and what that costs. No subject here was used for tuning but the outside ones."""

from dataclasses import replace
from functools import partial

import numpy as np
from measuring import head, needs_shared_data, peak_megabytes, row, warm_median

import clinic_cases
from echo_multiview import register
from echo_multiview.core.timing import pair_by_timing
from echo_multiview.simulation import simulate_recording, simulate_study
from shared_data import REAL_CLIPS, error, real_clip

KINDS = ("fast", "fibrillation", "ectopic", "breathing", "part-beat", "slow")
FRESH_SEEDS = range(2110, 2120)
WINDOWS = ("offaxis1", "offaxis2", "parasternal", "subcostal", "narrow")
CINES = [f"sunnybrook-cine-mr/SCD0000{number}01_cine.mha" for number in (1, 3, 4)]
COLUMNS = ("Runs", "Median error", "Worst", "By the clock", "Unpaired", "Same way", "Median TRE (mm)", "Failed")


def pairing():
    head("Fresh subjects, each way round", *COLUMNS)
    for kind in ("clean", *KINDS):
        row(kind, *summary([fresh_pair(kind, seed, WINDOWS[(seed + len(kind)) % 5]) for seed in FRESH_SEEDS]))
    outside()
    growth()


def fresh_pair(kind, seed, window):
    options = {"seed": seed, "haze": seed % 5 / 5, "spacing": 2.5}
    if kind == "clean":
        return simulate_study(["apical", window], **options)
    return simulate_study(["apical"], **options)[0], simulate_recording(kind, window=window, **options)


def summary(cases):
    errors, by_clock, unpaired, poses, same_way = [], [], [], [], np.zeros(2)
    for fixed, moving in [*cases, *(case[::-1] for case in cases)]:
        result = register(fixed.clip, moving.clip)
        errors.append(clinic_cases.pairing_error(result.frame_pairing, fixed, moving))
        timed = pair_by_timing(
            fixed.clip.frame_positions, result.fixed_timing, moving.clip.frame_positions, result.moving_timing
        )
        by_clock.append(clinic_cases.pairing_error(timed, fixed, moving))
        unpaired.append(1 - result.frame_pairing.any(1).mean())
        same_way += clinic_cases.same_way_weights(result.frame_pairing, fixed, moving)
        poses.append(error(fixed, moving, result.moving_to_fixed))
    return (
        len(errors),
        *(f"{value:.3f}" for value in (np.median(errors), max(errors), np.median(by_clock))),
        f"{np.mean(unpaired):.0%} (at most {max(unpaired):.0%})",
        f"{same_way[0] / same_way[1]:.0%}",
        float(np.median([pose.tre for pose in poses])),
        sum(pose.failed for pose in poses),
    )


@needs_shared_data
def outside():
    head("Outside subjects, each way round", *COLUMNS)
    for kind in KINDS:
        row(kind, *summary(clinic_cases.pairs(kind)))

    head("Real clips against re-timed copies, each way round", "Runs", "Weight on the source frame", "Worst run")
    for name in (*REAL_CLIPS, *CINES):
        shares = []
        for seed in range(20, 23):
            original, copy, sources = clinic_cases.retimed_copy(real_clip(name), seed)
            count = len(original.clip.frames)
            apart = abs((np.arange(count)[:, None] - sources + count // 2) % count - count // 2)
            is_source = apart <= (1 if name in CINES else 0)
            for fixed, moving, right in ((original, copy, is_source), (copy, original, is_source.T)):
                weights = register(fixed.clip, moving.clip).frame_pairing
                shares.append((weights * right).sum(1)[right.any(1)].mean())
        row(name, len(shares), f"{np.mean(shares):.0%}", f"{min(shares):.0%}")


def growth():
    head("Two fibrillating clips, repeated to", "Seconds", "Peak MB")
    clips = [simulate_recording("fibrillation", window=window, seed=2100).clip for window in ("apical", "offaxis1")]
    for count in (20, 50, 100, 200):
        longer = [
            replace(clip, frames=clip.frames[np.arange(count) % len(clip.frames)], frame_times=None) for clip in clips
        ]
        work = partial(register, *longer, device="cpu")
        row(f"{count} frames", warm_median(work, 3)[0], round(peak_megabytes(work)[0]))

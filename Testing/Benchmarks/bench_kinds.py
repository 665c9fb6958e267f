"""Cine MR and contrast echo against plain echo. No fresh subject here was used for tuning; the outside ones were."""

import numpy as np
from bench_pairing import CINES, WINDOWS, fresh_pair
from measuring import head, needs_shared_data, row

import clinic_cases
from echo_multiview import register
from shared_data import error, real_clip

FRESH_SEEDS = range(2200, 2212)
COLUMNS = ("Runs", "Failed", "Median TRE (mm)", "Right and reliable", "Failed but reliable", "Kinds found")


def kinds():
    head("Fresh subjects, half of them each way round", *COLUMNS)
    for kind in ("mr", "contrast"):
        cases = [fresh_pair(kind, seed, WINDOWS[seed // 2 % 5]) for seed in FRESH_SEEDS]
        row(kind, *summary([case[:: 1 if number % 2 else -1] for number, case in enumerate(cases)], kind))
    outside()


@needs_shared_data
def outside():
    head("Outside data", *COLUMNS)
    for kind in ("mr", "contrast"):
        cases = clinic_cases.pairs(kind)
        row(f"{kind}, each way round", *summary([*cases, *(case[::-1] for case in cases)], kind))
    cines = [*map(real_clip, CINES)]
    copies = [[clinic_cases.echo_like_copy(cine, 100 + seed) for seed in range(10)] for cine in cines]
    cases = [case[:: 1 if seed % 2 else -1] for of_cine in copies for seed, case in enumerate(of_cine)]
    row("real cines against echo-like copies", *summary(cases, "mr"))
    strangers = [(cine, copies[other][own][1].clip) for own, cine in enumerate(cines) for other in {0, 1, 2} - {own}]
    trusted = sum(register(*clips).reliable for clips in strangers)
    row("against another patient's copy", len(strangers), len(strangers), "", "", trusted, "")


def summary(cases, kind):
    results = [register(fixed.clip, moving.clip) for fixed, moving in cases]
    errors = [error(*case, result.moving_to_fixed) for case, result in zip(cases, results, strict=True)]
    failed, reliable = np.array([each.failed for each in errors]), np.array([each.reliable for each in results])
    return (
        len(cases),
        failed.sum(),
        float(np.median([each.tre for each in errors])),
        (reliable & ~failed).sum(),
        (reliable & failed).sum(),
        sum({each.fixed_kind, each.moving_kind} == {"echo", kind} for each in results),
    )

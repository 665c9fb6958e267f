"""The accuracy that the benchmark reports, on clips from an independent simulator and on real ones."""

import numpy as np
import pytest

from echo_multiview import read_sequence, register
from echo_multiview.simulation.reposing import reposed_pair, same_view_pair
from shared_data import DATA, FAR, NEAR, REAL_CLIPS, error, off_the_truth, pairs, real_clip

pytestmark = pytest.mark.shared


def run(cases, masks=False, start=lambda *_: "search", **settings):
    results = [
        register(
            fixed.clip,
            moving.clip,
            start=start(fixed, moving, seed),
            **settings,
            **({"fixed_mask": fixed.mask, "moving_mask": moving.mask} if masks else {}),
        )
        for seed, (fixed, moving) in enumerate(cases)
    ]
    errors = [error(*case, result.moving_to_fixed) for case, result in zip(cases, results, strict=True)]
    assert not any(each.failed and result.reliable for each, result in zip(errors, results, strict=True))
    return results, np.median([each.tre for each in errors]), sum(each.failed for each in errors)


@pytest.mark.parametrize(("windows", "limit"), [(NEAR, 1.1), (FAR, 1.8)])
def test_auto(windows, limit):
    results, median, failures = run(pairs(windows))
    assert failures == 0
    assert median < limit
    assert all(result.reliable for result in results)


@pytest.mark.parametrize("name", [*REAL_CLIPS, "sunnybrook-cine-mr/SCD0000301_cine.mha"])
def test_auto_on_real_clips_reposed(name):
    clip = real_clip(name)
    results, median, failures = run([reposed_pair(clip, seed) for seed in range(4 if name in REAL_CLIPS else 1)])
    assert failures == 0
    assert median < 0.5
    assert all(result.reliable for result in results)


def test_a_real_2d_cine_reposed():
    clip = read_sequence(DATA / "real/pydicom-us-cine/examples_ybr_color.dcm", planar=True, spacing=0.8)
    assert run([same_view_pair(clip, seed) for seed in range(3)])[1] < 0.3


def test_pca_from_the_search():
    _, median, failures = run(pairs(NEAR + FAR), method="pca")
    assert failures == 0
    assert median < 1.9


@pytest.mark.parametrize("method", ["pca", "particle-filter"])
def test_the_papers_methods_do_their_own_work(method):
    cases = pairs(NEAR)
    before = np.median([error(*case, off_the_truth(*case, seed)).tre for seed, case in enumerate(cases)])
    assert run(cases, start=off_the_truth, method=method)[1] < before / 2


def test_the_filter_from_the_headers_on_images():
    assert run(pairs(NEAR), start=lambda *_: "current", method="particle-filter")[2] <= 2


def test_the_filter_from_the_headers_on_masks():
    found = run(pairs(NEAR), masks=True, start=lambda *_: "current", method="particle-filter")[0]
    true = run(pairs(NEAR), masks=True, start=lambda fixed, moving, _: moving.true_pose(fixed), method="none")[0]
    assert np.mean([each.dice.after for each in found]) > np.mean([each.dice.after for each in true]) - 0.03


def test_masks_do_not_turn_a_right_pose_wrong():
    assert run(pairs(NEAR + FAR), masks=True, method="particle-filter")[2] == 0

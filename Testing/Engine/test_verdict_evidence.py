"""The verdict's evidence, its uncertainty and its reasons."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hard_cases
from echo_multiview import Clip, Mask, Timing, register
from echo_multiview.core.evidence import Evidence
from echo_multiview.core.grid import affine
from echo_multiview.files.results import decode_results, encode_results
from echo_multiview.registration.verdict.parts import Parts, standard_errors
from echo_multiview.registration.verdict.rule import RULE, Doubt
from echo_multiview.simulation import SimulatedView, simulate_recording
from echo_multiview.simulation.reposing import reposed_pair
from shared_data import error, real_clip

GOOD = Evidence(
    overlap=0.8,
    patches=300,
    image_agreement=0.8,
    motion_agreement=0.6,
    rival=0.1,
    mirror=0.1,
    standard_error_mm=0.7,
    standard_error_degrees=0.7,
    stretch=0.01,
    stretch_error=0.01,
)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        ({"patches": 3}, Doubt.TOO_LITTLE),
        ({"standard_error_mm": None}, Doubt.TOO_LITTLE),
        ({"image_agreement": 0.99, "rival": 0.95}, Doubt.AMBIGUOUS),
        ({"image_agreement": 0.99, "mirror": 0.95}, Doubt.AMBIGUOUS),
        ({"image_agreement": 0.99, "standard_error_degrees": 4}, Doubt.LOOSE),
        ({"image_agreement": 0.6, "rival": 0.6}, Doubt.UNSUPPORTED),
        ({"misfit": 4.0}, Doubt.BENT),
        ({"stretch": -0.1}, Doubt.STRETCHED),
        ({"motion_agreement": -0.3}, Doubt.OUT_OF_STEP),
    ],
)
def test_each_check_refuses_on_its_own(change, doubt):
    assert not RULE.doubts(GOOD)
    assert RULE.doubts(replace(GOOD, **change)) == {doubt}
    assert RULE.uncertainty(replace(GOOD, **change)) >= 10 > RULE.uncertainty(GOOD)


def random_parts(random, extent, shifts_of):
    arms = random.uniform(-1, 1, (32, 3)) * extent
    arms -= arms.mean(0)
    stiffness = np.tile(np.eye(3) / 96, (32, 1, 1))
    return Parts(np.zeros(3), arms, shifts_of(arms), stiffness, stiffness, is_planar=False)


def test_the_standard_error_is_that_of_the_best_turn():
    random = np.random.default_rng(0)
    turns, stated = [], []
    for _ in range(200):
        parts = random_parts(random, (50, 15, 8), lambda arms: random.normal(size=arms.shape))
        inertia = np.square(parts.arms).sum() * np.eye(3) - parts.arms.T @ parts.arms
        turns.append(np.degrees(np.linalg.solve(inertia, np.cross(parts.arms, parts.shifts).sum(0))))
        stated.append(standard_errors(parts.pose_covariance())[1])
    assert np.mean(stated) == pytest.approx(np.sqrt(np.square(turns).sum(1).mean()), rel=0.1)


@pytest.mark.parametrize("factors", [(1.1, 1, 1), (1, 0.9, 1), (1, 1, 1.14), (0.88, 0.88, 0.88), (1, 1, 1)])
def test_a_copys_wrong_spacing_is_measured_at_any_pose(study, factors):
    fixed, moving = reposed_pair(study[0].clip, seed=2)
    stretched = Clip(moving.clip.frames, moving.clip.grid.with_spacing(moving.clip.grid.spacing * factors))
    evidence = register(fixed.clip, stretched).evidence
    assert evidence.stretch == pytest.approx(max(np.log(factors), key=abs), abs=0.015)
    assert evidence.stretch_error < 0.01


def test_the_uncertainty_bounds_the_error_of_each_methods_own_pose(study, result):
    assert error(*study[:2], result.moving_to_fixed).tre < result.uncertainty_mm < 4
    assert result.stopped == "converged"
    for shift, is_reliable in [(2.0, True), (4.8, False)]:
        start = affine(shift=(0, shift, 0)) @ result.moving_to_fixed
        left = register(study[0].clip, study[1].clip, method="none", start=start)
        assert (left.reliable, left.stopped) == (is_reliable, "not run")
        assert left.uncertainty_mm == pytest.approx(result.uncertainty_mm + shift, abs=0.1)
        assert f" {shift:.1f} mm" in left.reason


def test_the_evidence_is_stored(result):
    (stored,) = decode_results(json.loads(json.dumps(encode_results([result]), allow_nan=False)), "a test")
    assert (stored.evidence, stored.stopped) == (result.evidence, "converged")


def test_an_optimiser_held_back_by_its_limits_says_so(study, result):
    start = affine(shift=(0, 6, 0)) @ result.moving_to_fixed
    limits = {"translation_limit": 1, "rotation_limit": 1, "grid_points": 3}
    assert register(study[0].clip, study[1].clip, method="exhaustive", start=start, **limits).stopped == "at a limit"


def test_a_mask_that_is_no_ventricle_drags_nothing(study):
    fixed, moving = study[:2]
    speck = np.zeros_like(moving.mask.voxels[:1])
    speck[(0, *np.argwhere(moving.mask.voxels[0])[0])] = True
    masks = {"fixed_mask": fixed.mask, "moving_mask": Mask(speck, moving.mask.grid)}
    result = register(fixed.clip, moving.clip, method="particle-filter", **masks)
    assert result.metric == "ncc"
    assert any("the masks do not (Dice 0.00)" in note for note in result.notes)
    assert error(fixed, moving, result.moving_to_fixed).tre < 3


@pytest.mark.parametrize("factors", [(1.12, 1, 1), (1, 1, 0.88)])
def test_a_wrong_spacing_on_one_axis_is_named(study, factors):
    result = register(study[0].clip, hard_cases.with_wrong_spacing(study[1], factors).clip)
    assert not result.reliable
    assert f"looks {'larger' if max(factors) > 1 else 'smaller'}" in result.reason
    assert "spacing" in result.reason


def test_a_timing_that_is_half_a_beat_off_is_named(study):
    count = len(study[1].clip.frames)
    result = register(study[0].clip, study[1].clip, moving_timing=Timing(count, count / 2))
    assert not result.reliable
    assert "timing" in result.reason


def test_a_heart_that_has_bent_is_still_one_heart(study):
    bent = simulate_recording("bent", "offaxis2", seed=3, spacing=2.5)
    result = register(study[0].clip, bent.clip)
    assert result.reliable
    assert error(study[0], bent, result.moving_to_fixed).tre < result.uncertainty_mm


@pytest.mark.parametrize("kind", ["zooms", "planes"])
def test_small_parts_of_another_heart_are_doubtful(study, stranger, kind):
    random = np.random.default_rng(0)
    for _ in range(3):
        if kind == "zooms":
            views = hard_cases.one_frame(study[0]), hard_cases.cropped(hard_cases.one_frame(stranger), 0.4, random)
        else:
            views = [
                hard_cases.as_plane(view, hard_cases.long_axis_plane(view, random), random)
                for view in (study[0], stranger)
            ]
        assert not register(*(view.clip for view in views)).reliable


@pytest.mark.shared
def test_real_volumes_of_different_hearts_are_doubtful():
    clips = map(real_clip, ["neuralcmf-apical/even_planes.mha", "greedy-tee/img4d.nii.gz"])
    assert not register(*(replace(clip, frames=clip.frames[:1], frame_times=None) for clip in clips)).reliable


@pytest.mark.shared
def test_two_phases_of_one_real_scan_do_not_blame_the_spacing():
    view = SimulatedView(real_clip("neuralcmf-apical/even_planes.mha"), None, np.eye(4))
    assert "spacing" not in register(*(hard_cases.one_frame(view, frame).clip for frame in (0, 3))).reason

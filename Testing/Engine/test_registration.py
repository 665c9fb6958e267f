from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from echo_multiview import Cancelled, Clip, InputError, Mask, register, register_views
from echo_multiview.core.grid import affine
from echo_multiview.core.methods import METHODS, METRICS, OPTIMIZERS
from echo_multiview.registration import register as registration
from echo_multiview.simulation import SimulatedView
from echo_multiview.simulation.reposing import random_pose, repose, reposed_pair, same_view_pair
from hard_cases import with_frames
from shared_data import error, off_the_truth


def test_auto_finds_near_and_far_views(study):
    for moving in study[1:]:
        result = register(study[0].clip, moving.clip)
        assert result.reliable
        assert error(study[0], moving, result.moving_to_fixed).tre < 2.5
        assert result.higher_is_better
        assert result.score_after > result.score_before
        assert 0.4 < result.overlap < 0.95


@pytest.mark.parametrize("frame_counts", [(1, 1), (1, 99), (99, 1)])
def test_single_volumes_register(study, frame_counts):
    fixed, moving = (
        with_frames(view, view.clip.frames[:count]) for view, count in zip(study[::2], frame_counts, strict=True)
    )
    result = register(fixed.clip, moving.clip)
    assert result.reliable
    assert error(fixed, moving, result.moving_to_fixed).tre < 3


@pytest.mark.parametrize("method", [name for name in METHODS if name != "none"])
def test_each_method_improves_on_a_start_that_is_off(study, method):
    start = off_the_truth(*study[:2], seed=0)
    result = register(study[0].clip, study[1].clip, method=method, start=start, rotation_limit=10, translation_limit=10)
    assert error(*study[:2], result.moving_to_fixed).tre < error(*study[:2], start).tre / 2
    assert (result.score_after > result.score_before) == result.higher_is_better
    assert len(result.score_history) == len(result.pose_history) > 1
    np.testing.assert_allclose(result.start, start, atol=1e-6)


@pytest.mark.parametrize("optimizer", [name for name in OPTIMIZERS if name != "none"])
@pytest.mark.parametrize("metric", METRICS)
def test_any_metric_works_with_any_optimizer(study, metric, optimizer):
    fixed, moving = study[:2]
    start = off_the_truth(fixed, moving, seed=1)
    small = {
        "particles": 200,
        "iterations": 15,
        "grid_points": 3,
        "grid_refinements": 1,
        "rotation_limit": 5,
        "translation_limit": 5,
    }
    masks = {"fixed_mask": fixed.mask, "moving_mask": moving.mask}
    result = register(fixed.clip, moving.clip, metric=metric, optimizer=optimizer, start=start, **masks, **small)
    assert (result.metric, result.settings.optimizer) == (metric, optimizer)
    assert result.dice.after > result.dice.before


def test_no_registration_leaves_the_headers_pose_and_doubts_it(study):
    result = register(study[0].clip, study[2].clip, method="none")
    np.testing.assert_allclose(result.moving_to_fixed, np.eye(4), atol=1e-9)
    assert not result.reliable


def test_the_filter_aligns_masks_when_it_has_both_and_keeps_to_its_limits(study):
    fixed, moving = study[:2]
    masks = {"fixed_mask": fixed.mask, "moving_mask": moving.mask, "method": "particle-filter", "start": "current"}
    free = register(fixed.clip, moving.clip, **masks)
    assert free.metric == "mask-ncc"
    assert free.dice.after > 0.9 > free.dice.before
    assert len(free.score_history) == 30
    held = register(fixed.clip, moving.clip, rotation_limit=0, **masks)
    np.testing.assert_allclose(held.moving_to_fixed[:3, :3], np.eye(3), atol=1e-9)


def test_masks_that_start_far_apart_align(study):
    far = affine(shift=(400, -300, 200))
    masks = {"fixed_mask": study[0].mask, "moving_mask": study[2].mask.moved(far)}
    result = register(study[0].clip, study[2].clip.moved(far), method="particle-filter", **masks)
    assert (result.dice.before, result.score_before) == (0, None)
    assert result.dice.after > 0.9


def test_the_seed_decides_the_result(study):
    first, again, other = (
        register(study[0].clip, study[1].clip, method="particle-filter", iterations=5, seed=seed).moving_to_fixed
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(4))
def test_moving_a_header_moves_the_answer_by_just_that(study, result, seed):
    random = np.random.default_rng(seed)
    first, second = (random_pose(random, shift=5000) for _ in range(2))
    moved = register(study[0].clip.moved(first), study[1].clip.moved(second))
    np.testing.assert_allclose(np.linalg.inv(first) @ moved.moving_to_fixed @ second, result.moving_to_fixed, atol=0.05)


@pytest.mark.parametrize("method", ["auto", "pca", "particle-filter"])
def test_a_view_against_itself_gives_the_identity(study, method):
    result = register(study[2].clip, study[2].clip, method=method)
    assert error(study[2], study[2], result.moving_to_fixed).tre < 0.3
    assert result.reliable
    assert result.overlap == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("seed", "method"), [(0, "auto"), (1, "auto"), (2, "pca"), (3, "particle-filter")])
def test_a_reposed_copy_started_at_the_truth_stays_there(study, seed, method):
    fixed, moving = same_view_pair(study[0].clip, seed)
    result = register(fixed.clip, moving.clip, method=method, start=moving.true_pose(fixed))
    assert error(fixed, moving, result.moving_to_fixed).tre < 0.3


def test_swapping_the_views_gives_the_inverse(study, result):
    backwards = register(study[1].clip, study[0].clip)
    forwards = replace(study[1], to_heart=study[0].to_heart @ result.moving_to_fixed)
    assert error(study[0], forwards, np.linalg.inv(backwards.moving_to_fixed)).tre < 0.2


@pytest.mark.parametrize("scale", [0.2, 0.45, 1.5])
def test_hearts_from_fetal_to_dilated(study, scale):
    fixed, moving = reposed_pair(study[0].clip.moved(affine(scale * np.eye(3))), seed=5)
    result = register(fixed.clip, moving.clip)
    assert result.reliable
    assert error(fixed, moving, result.moving_to_fixed).tre < 0.5 * scale


def test_a_zoomed_clip_is_found_in_a_whole_one(study):
    clip = study[0].clip
    part = clip.frames[:, 14:56, 18:50, 22:62]
    zoomed = Clip(part, clip.grid.part((22, 18, 14), 1, part.shape[1:]))
    random = np.random.default_rng(6)
    pose = random_pose(random)
    moving = SimulatedView(repose(zoomed, pose, random, 0.04), None, study[0].to_heart @ np.linalg.inv(pose))
    assert error(study[0], moving, register(clip, moving.clip).moving_to_fixed).tre < 1


@pytest.mark.parametrize("method", ["auto", "pca", "particle-filter", "ssd", "phase", "exhaustive"])
def test_2d_clips_move_only_in_their_plane(study, method):
    frames = study[0].clip.frames[:, None, :, 33]
    clip = Clip(frames, type(study[0].clip.grid).from_geometry(frames.shape[1:], study[0].clip.grid.spacing[[0, 2, 1]]))
    fixed, moving = same_view_pair(clip, 7)
    result = register(fixed.clip, moving.clip, method=method)
    assert result.reliable
    assert error(fixed, moving, result.moving_to_fixed).tre < 0.6
    np.testing.assert_allclose(result.moving_to_fixed[2], [0, 0, 1, 0], atol=1e-4)


def test_progress_rises_to_one_and_can_cancel(study):
    fractions = []
    clips = [view.clip for view in study]
    register_views(clips, method="ssd", progress=lambda fraction, _: fractions.append(fraction))
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == 1

    def cancel(fraction, _message):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        register_views(clips, method="ssd", progress=cancel)


def test_a_failing_gpu_hands_the_job_to_the_cpu(study, result, monkeypatch):
    real_run = registration.register_study

    def run(inputs, settings, device, progress):
        if device.type == "cuda":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return real_run(inputs, settings, device, progress)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(registration, "register_study", run)
    fallen = register(study[0].clip, study[1].clip)
    assert (fallen.device, fallen.notes) == (
        "cpu",
        ("The GPU failed (CUDA out of memory), so the job ran on the CPU.",),
    )
    assert np.array_equal(fallen.moving_to_fixed, result.moving_to_fixed)


def test_an_error_of_ours_is_not_blamed_on_the_gpu(study, monkeypatch):
    def run(inputs, settings, device, progress):
        raise RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(registration, "register_study", Mock(side_effect=run))
    with pytest.raises(RuntimeError, match="same device"):
        register(study[0].clip, study[1].clip)
    registration.register_study.assert_called_once()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "best"}, "method must be one of auto, "),
        ({"gamma": 2}, "gamma must be a number from 0.0 to 1.0, not 2"),
        ({"particles": 10.5}, "particles must be a whole number"),
        ({"optimiser": "newton"}, "did you mean optimizer"),
        ({"start": "header"}, "'search', 'current' or a 4x4 matrix"),
        ({"start": np.diag([2.0, 2, 2, 1])}, "not rigid"),
        ({"start": np.diag([-1.0, 1, 1, 1])}, "not rigid"),
        ({"start": np.eye(3)}, "4x4"),
        ({"metric": "mask-ncc"}, "needs masks of 'apical' and 'offaxis1'"),
        ({"fixed_mask": "lv.nrrd"}, "must be a Mask"),
        ({"moving_timing": "12,0"}, "must be Timing"),
        ({"moving_timing": ("twelve", 0)}, "is impossible"),
        ({"moving_timing": (12, 3, 15)}, "end-systole at 15 is impossible"),
        ({"start": [[1, 0], [0]]}, "4x4"),
    ],
)
def test_bad_choices_are_named(study, keywords, message):
    with pytest.raises(InputError, match=message):
        register(study[0].clip, study[1].clip, **keywords)


def test_bad_inputs_are_named(study):
    fixed, moving = study[0].clip, study[1].clip
    for value in (0, 7, np.nan):
        with pytest.raises(InputError, match="'offaxis1' is blank"):
            register(fixed, replace(moving, frames=np.full(moving.frames.shape, value)))
    with pytest.raises(InputError, match="'offaxis1' has only 1 frame, and pca needs"):
        register(fixed, with_frames(study[1], moving.frames[:1]).clip, method="pca")
    with pytest.raises(InputError, match="'lv' is empty"):
        Mask(np.zeros((1, *fixed.grid.shape), bool), fixed.grid, "lv")
    with pytest.raises(InputError, match="'lv' is drawn on frame 99"):
        register(fixed, moving, fixed_mask=Mask(study[0].mask.voxels[:1], fixed.grid, "lv", (99,)))
    with pytest.raises(InputError, match="'lv' lies outside the sector of 'apical'"):
        register(
            fixed,
            moving,
            fixed_mask=replace(study[0].mask.moved(affine(shift=900)), name="lv"),
            moving_mask=study[1].mask,
        )
    with pytest.raises(InputError, match="from 2 to 32 views, not 40"):
        register_views([fixed] * 40)

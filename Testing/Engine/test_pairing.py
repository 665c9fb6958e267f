"""Frames are paired by what the heart is doing."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import clinic_cases
from clinic_cases import pairing_error, retimed_copy, same_way_weights
from echo_multiview import Timing, fuse, register, register_views
from echo_multiview.core.grid import affine
from echo_multiview.core.rhythm import Beat, Rhythm, blend_between_frames
from echo_multiview.fusion.choice import choose_views
from echo_multiview.preparation.strokes import find_rhythm
from echo_multiview.preparation.view import prepare_views
from echo_multiview.registration.pair import TimedPair
from echo_multiview.registration.pairing.pairing import pair_frames
from echo_multiview.simulation import simulate_recording, simulate_study
from hard_cases import retimed, sector_of, with_frames
from shared_data import REAL_CLIPS, error, real_clip

SUBJECT = {"seed": 40, "spacing": 3.0}
LIMITS = dict.fromkeys(
    ("fast", "fibrillation", "ectopic", "breathing"), (0.11, 0.15)
)  # of one run; the benchmark gives medians
LIMITS |= dict.fromkeys(("part-beat", "slow"), (0.12, 0.5))


@cache
def recording(kind, window="offaxis2"):
    return simulate_study(["apical"], **SUBJECT)[0] if kind == "clean" else simulate_recording(kind, window, **SUBJECT)


@cache
def registered(kind):
    return register(recording("clean").clip, recording(kind).clip)


def check_pairing(fixed, moving, result, kind):
    weights = result.frame_pairing
    assert weights.shape == (len(fixed.clip.frames), len(moving.clip.frames))
    assert set(weights.sum(1).round(9)) <= {0, 1}
    assert weights.min() >= 0
    assert pairing_error(weights, fixed, moving) < LIMITS[kind][0]
    assert 1 - weights.any(1).mean() <= LIMITS[kind][1]
    same_way, all_ways = same_way_weights(weights, fixed, moving)
    assert same_way >= 0.85 * all_ways
    assert error(fixed, moving, result.moving_to_fixed).tre < 3


@pytest.mark.parametrize("kind", LIMITS)
def test_troubled_rhythms_each_way_round(kind):
    clean, troubled = recording("clean"), recording(kind)
    check_pairing(clean, troubled, registered(kind), kind)
    check_pairing(troubled, clean, register(troubled.clip, clean.clip), kind)


@pytest.mark.shared
@pytest.mark.parametrize("kind", LIMITS)
def test_the_outside_recordings(kind):
    for fixed, moving in clinic_cases.pairs(kind):
        check_pairing(fixed, moving, register(fixed.clip, moving.clip), kind)


@pytest.mark.parametrize("kinds", [("fibrillation", "ectopic"), ("breathing", "fibrillation")])
def test_both_views_may_be_irregular(kinds):
    fixed, moving = recording(kinds[0], "apical"), recording(kinds[1])
    check_pairing(fixed, moving, register(fixed.clip, moving.clip), kinds[0])


def test_clean_beats_pair_in_order_and_have_nothing_to_note(study, result):
    partners = result.frame_pairing.argmax(1)
    assert pairing_error(result.frame_pairing, *study[:2]) < 0.08
    assert partners[0] == 0
    assert (np.diff(partners) >= 0).all()
    assert (result.notes, result.moving_rhythm.drift.any(), result.fixed_rhythm.drift.any()) == ((), False, False)
    (beat,) = result.moving_rhythm.beats
    assert beat.end_diastole == 0
    assert study[1].contraction[beat.end_systole] > 0.9


def test_the_beats_are_told_and_several_contribute():
    result, truth = registered("fibrillation"), recording("fibrillation").contraction
    peaks = np.flatnonzero((truth[1:-1] > truth[:-2]) & (truth[1:-1] > truth[2:]) & (truth[1:-1] > 0.5)) + 1
    found = [beat.end_systole for beat in result.moving_rhythm.beats if beat.end_systole is not None]
    np.testing.assert_allclose(found, peaks, atol=1)
    assert all(truth[beat.end_diastole] < 0.3 for beat in result.moving_rhythm.beats if beat.end_diastole is not None)
    assert (result.frame_pairing > 0).sum(1).mean() > 1.8


def test_breathing_is_measured_by_frame_and_dice_is_taken_without_it():
    clean, breathing = recording("clean"), recording("breathing")
    drift = registered("breathing").moving_rhythm.drift
    assert np.linalg.norm(drift - breathing.drift) < 0.35 * np.linalg.norm(breathing.drift)
    assert "drifts by up to" in registered("breathing").notes[0]
    furthest = int(np.linalg.norm(breathing.drift, axis=1).argmax())
    drawn = replace(breathing.mask, voxels=breathing.mask.voxels[[furthest]], frame_numbers=(furthest,))
    assert register(clean.clip, breathing.clip, fixed_mask=clean.mask, moving_mask=drawn).dice.after > 0.92


def test_a_breath_that_both_clips_share_is_not_taken_for_the_beat(study):
    def breathing(view):
        count = len(view.clip.frames)
        numbers = np.arange(3 * count) % count
        shifts = np.outer(np.cos(np.linspace(0, 5, len(numbers))), (5, 0, 6)) @ view.to_heart[:3, :3]
        voxels = view.clip.grid.in_voxels(shifts)[:, ::-1]
        frames = np.stack(
            [ndimage.shift(*each, order=1) for each in zip(view.clip.frames[numbers], voxels, strict=True)]
        )
        return replace(with_frames(view, frames * sector_of(view)), contraction=view.contraction[numbers])

    fixed, moving = map(breathing, study[:2])
    result = register(fixed.clip, moving.clip)
    assert np.corrcoef(result.fixed_rhythm.contraction, fixed.contraction)[0, 1] > 0.95
    assert pairing_error(result.frame_pairing, fixed, moving) < 0.1


def test_no_drift_is_found_at_a_wrong_pose():
    clean, ectopic = recording("clean"), recording("ectopic")
    turn = affine(np.roll(np.eye(3), 1, 0))
    pairing = pair_frames(TimedPair.of(*prepare_views([ectopic.clip, clean.clip])), turn).pairing
    assert not pairing.fixed.drift.any()
    assert not pairing.moving.drift.any()


def test_a_probe_that_slides_during_one_beat(study):
    frames = study[1].clip.frames
    slid = np.stack([np.roll(frame, round(5 * (n / len(frames) - 0.5)), 2) for n, frame in enumerate(frames)])
    result = register(study[0].clip, with_frames(study[1], slid * sector_of(study[1])).clip)
    relative = result.mapping(study[0].clip.frame_positions, study[1].clip.frame_positions)
    first, last = (relative.to_moving(study[0].clip.grid.centre, frame, frame) for frame in (0, -1))
    np.testing.assert_allclose(last - first, (4.6 * study[1].clip.grid.spacing[0], 0, 0), atol=3.5)


@pytest.mark.parametrize("method", ["pca", "ssd", "phase", "particle-filter"])
def test_every_metric_compares_the_paired_frames(method):
    clean, ectopic = recording("clean"), recording("ectopic")
    result = register(ectopic.clip, clean.clip, method=method)
    assert error(ectopic, clean, result.moving_to_fixed).tre < 3


def test_a_state_that_is_never_shown_has_an_empty_row_and_a_note(study):
    fixed, moving = study[:2]
    early = moving.contraction.argmax() // 2 + 1
    part = with_frames(moving, np.concatenate([moving.clip.frames[-5:], moving.clip.frames[:early]]))
    result = register(fixed.clip, part.clip)
    assert not result.frame_pairing[fixed.contraction.argmax()].any()
    assert result.frame_pairing[0].any()
    assert "'offaxis1' never shows the heart as 'apical' does in frames" in result.notes[0]


@pytest.mark.parametrize("frames", [slice(-5, 2), slice(-8, 0), slice(2, 8)])
def test_part_of_a_beat_spans_what_it_recorded_and_is_fused_into_no_other_state(study, frames):
    fixed, moving = study[:2]
    kept = np.arange(frames.start, frames.stop)
    clips, recorded = [fixed.clip, with_frames(moving, moving.clip.frames[kept]).clip], moving.contraction[kept]
    result = register(*clips)
    np.testing.assert_allclose(result.moving_rhythm.contraction, recorded, atol=0.12)
    pairing = choose_views(clips, [result], include_doubtful=False).mappings[1].frame_pairing
    shown = pairing.any(1)
    assert shown.sum() >= 5
    np.testing.assert_allclose(pairing[shown] @ recorded, fixed.contraction[shown], atol=0.1)


@pytest.mark.parametrize(("frame", "damage"), [(-1, "black"), (0, "black"), (4, "noise"), (6, "half")])
def test_a_damaged_frame_is_paired_with_nothing(study, result, frame, damage):
    frames = study[1].clip.frames.copy()
    noise = np.random.default_rng(0).integers(1, 256, frames.shape[1:]) * sector_of(study[1])
    half = frames[frame] * (np.arange(frames.shape[3]) < frames.shape[3] // 2)
    frames[frame] = {"black": 0, "noise": noise, "half": half}[damage]
    damaged = replace(study[1].clip, frames=frames)
    found = register(study[0].clip, damaged)
    assert not found.frame_pairing[:, frame].any()
    assert f"Left out of 'offaxis1' as black or corrupt: frame {frame % len(frames)}." in found.notes
    assert error(*study[:2], found.moving_to_fixed).tre < error(*study[:2], result.moving_to_fixed).tre + 0.3
    assert not register(damaged, study[0].clip).frame_pairing[frame].any()


@pytest.mark.parametrize(
    ("kind", "window", "seed", "haze"),
    [
        pytest.param("slow", "narrow", 2100, 0.0, id="one systolic frame is not corrupt"),
        pytest.param("part-beat", "offaxis2", 2102, 0.4, id="diastole alone is not a whole beat"),
    ],
)
def test_a_clip_that_hardly_shows_systole(kind, window, seed, haze):
    subject = {"seed": seed, "haze": haze, "spacing": 2.5}
    fixed, moving = simulate_study(["apical"], **subject)[0], simulate_recording(kind, window, **subject)
    result = register(fixed.clip, moving.clip)
    assert not np.isnan(result.moving_rhythm.contraction).any()
    assert pairing_error(result.frame_pairing, fixed, moving) < 0.1


def test_a_black_frame_darkens_no_fused_frame(study):
    clips = [study[0].clip, study[1].clip]
    frames = clips[1].frames.copy()
    frames[-1] = 0
    damaged = [clips[0], replace(clips[1], frames=frames)]
    clean, fused = (fuse(each, register_views(each), bend=False).frames.mean((1, 2, 3)) for each in (clips, damaged))
    np.testing.assert_allclose(fused, clean, rtol=0.04)


@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize("window", [0, 1])
def test_end_diastole_and_end_systole_find_a_single_volume_of_either(study, phase, window):
    two = with_frames(study[0], study[0].clip.frames[[0, study[0].contraction.argmax()]])
    one = with_frames(study[window], study[window].clip.frames[[phase * study[window].contraction.argmax()]])
    there, back = register(two.clip, one.clip), register(one.clip, two.clip)
    assert error(two, one, there.moving_to_fixed).tre < 3
    assert error(one, two, back.moving_to_fixed).tre < 3
    assert there.frame_pairing[:, 0].tolist() == back.frame_pairing[0].tolist() == np.eye(2)[phase].tolist()


def test_a_single_volume_is_paired_with_its_own_state_alone(study):
    one = with_frames(study[1], study[1].clip.frames[[study[1].contraction.argmax()]])
    paired = register(study[0].clip, one.clip).frame_pairing.any(1)
    assert study[0].contraction[paired].min() > 0.6


@pytest.mark.shared
@pytest.mark.parametrize("name", REAL_CLIPS)
def test_a_real_clips_frames_find_their_copies(name):
    original, copy, sources = retimed_copy(real_clip(name), seed=7)
    weights = register(copy.clip, original.clip).frame_pairing
    assert weights[np.arange(len(sources)), sources].mean() >= 0.9


def test_a_timing_given_by_hand_wins_and_may_part_systole_from_diastole(study):
    clip = study[0].clip
    count = len(clip.frames)
    wrong = register(clip, clip, moving_timing=Timing(count, 3))
    assert np.array_equal(wrong.frame_pairing, np.roll(np.eye(count), 3, 1))
    parted = register(clip, clip, fixed_timing=Timing(count, 0, 4), moving_timing=Timing(count, 0, 8))
    assert parted.frame_pairing.argmax(1)[:5].tolist() == [0, 2, 4, 6, 8]
    assert parted.moving_rhythm.beats == (Beat(0, 8),)


def test_without_time_alignment_dropped_frames_count(study):
    clip = retimed(study[0]).clip
    kept = np.delete(np.arange(len(clip.frames)), [3, 4, 7])
    dropped = replace(clip, frames=clip.frames[kept], frame_times=tuple(0.05 * kept))
    result = register(dropped, clip, align_time=False)
    assert result.fixed_timing.beat_frames == pytest.approx(len(clip.frames))
    assert result.frame_pairing.argmax(1).tolist() == kept.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_phases_run_forwards_through_any_curve(seed):
    random = np.random.default_rng(seed)
    count = random.integers(3, 60)
    curve = np.sin(np.cumsum(random.uniform(0.1, 1.2, count)) + random.uniform(0, 7)) ** 2 + random.normal(
        0, 0.03, count
    )
    rhythm = find_rhythm(curve, np.arange(count, dtype=float), np.zeros((count, 3)))
    assert ((rhythm.phases >= 0) & (rhythm.phases < 1)).all()
    assert (np.diff(rhythm.phases).round(9) % 1 <= 0.5).all()
    whole = [beat for beat in rhythm.beats if None not in (beat.end_diastole, beat.end_systole)]
    assert all(curve[beat.end_systole] > curve[beat.end_diastole] for beat in whole)


def test_blending_meets_the_fixed_frames_contraction_on_the_right_side_of_a_turn():
    def rhythm(phases, contraction):
        return Rhythm(np.array(phases), np.array(contraction), np.zeros((len(phases), 3)), ())

    fixed, moving = rhythm([0.1, 0.4, 0.6], [0.2, 0.9, 0.9]), rhythm([0, 0.25, 0.5, 0.75], [0, 0.6, 1, 0.5])
    blended = blend_between_frames(np.eye(4)[[0, 2, 2]], fixed, moving)
    np.testing.assert_allclose(blended, [[2 / 3, 1 / 3, 0, 0], [0, 0.25, 0.75, 0], [0, 0, 0.8, 0.2]])
    a_frame_off = blend_between_frames(np.eye(4)[[0]], rhythm([0.26], [0.62]), moving)
    assert a_frame_off.tolist() == [[0, 1, 0, 0]]

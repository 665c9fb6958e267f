from dataclasses import replace

import numpy as np
import pytest

from echo_multiview import Mask, Timing, register
from echo_multiview.core.timing import beats_between, frame_positions, frame_weights
from echo_multiview.simulation import simulate_study
from hard_cases import retimed, with_frames
from shared_data import error


@pytest.mark.parametrize(
    ("roll", "beats", "step"),
    [(1, 1, 1), (6, 1, 1), (9, 1, 1), (0, 2.6, 1), (4, 2.6, 1), (5, 1.4, 1), (0, 1, 2), (3, 2.6, 2)],
)
def test_other_starts_lengths_and_frame_rates(study, result, roll, beats, step):
    count, moving = len(study[1].clip.frames), retimed(study[1], roll, beats, step)
    found = register(study[0].clip, moving.clip)
    assert found.reliable
    assert error(study[0], moving, found.moving_to_fixed).tre < error(*study[:2], result.moving_to_fixed).tre + 0.3
    assert found.moving_timing.beat_frames == pytest.approx(count / step, abs=0.55)
    assert beats_between((found.moving_timing.end_diastole * step + roll) / count, 0) < 0.06


def test_a_beat_of_no_whole_number_of_frames_with_fresh_speckle_in_each():
    fixed = simulate_study(["apical"], seed=8, spacing=3)[0]
    moving = simulate_study(["offaxis2"], seed=8, spacing=3, frame_count=25, beats=2.3, start_phase=0.4)[0]
    found = register(fixed.clip, retimed(moving, step=2).clip)
    assert found.moving_timing.beat_frames == pytest.approx(12.5, abs=0.2)
    assert beats_between(found.moving_timing.phase(0), 0.4) < 0.06
    assert found.reliable


def test_the_fixed_views_end_diastole_is_found_for_the_filter(study):
    fixed, moving = retimed(study[0], roll=5), retimed(study[1], roll=2)
    found = register(fixed.clip, moving.clip, method="particle-filter")
    assert beats_between(found.fixed_timing.phase(len(fixed.clip.frames) - 5), 0) < 0.08
    assert error(fixed, moving, found.moving_to_fixed).tre < 2.5


def test_a_given_timing_is_kept(study):
    count = len(study[1].clip.frames)
    assert register(study[0].clip, study[1].clip, moving_timing=Timing(count, 1)).moving_timing == Timing(count, 1)
    assert register(study[0].clip, retimed(study[1], 6).clip, align_time=False).moving_timing == Timing(count, 0)


def test_masks_at_different_phases_are_not_a_pair(study):
    fixed, moving = study[:2]
    systole = Mask(moving.mask.voxels[5:6], moving.mask.grid, frame_numbers=(5,))
    diastole = Mask(fixed.mask.voxels[:1], fixed.mask.grid)
    apart = register(
        fixed.clip, moving.clip, method="particle-filter", iterations=3, fixed_mask=diastole, moving_mask=systole
    )
    assert (apart.metric, apart.dice) == ("ncc", None)
    assert "different phases" in apart.notes[0]
    assert register(fixed.clip, moving.clip, fixed_mask=fixed.mask, moving_mask=systole).dice.after > 0.85


@pytest.mark.parametrize("unit", [1, 1000, 1e-3])
def test_frame_times_show_dropped_frames_in_any_unit(study, unit):
    kept = [number for number in range(len(study[1].clip.frames)) if number not in (3, 4, 7)]
    clip = replace(study[1].clip, frames=study[1].clip.frames[kept], frame_times=tuple(0.05 * unit * np.array(kept)))
    np.testing.assert_allclose(clip.frame_positions, kept)
    assert register(study[0].clip, clip).moving_timing.beat_frames == pytest.approx(len(study[1].clip.frames))


@pytest.mark.parametrize("times", [(0, 0, 0, 0), (3, 1, 2, 0), (0, 1, 2, 900), (0, np.nan, 2, 3), None])
def test_insane_frame_times_are_ignored(times):
    assert frame_positions(4, times).tolist() == [0, 1, 2, 3]


def test_nearest_and_smooth_frames_use_all_whole_beats():
    places, timing = np.arange(10.0), Timing(4, 1)
    assert frame_weights(places, timing, 0.3)[0].tolist() == [0, 0, 0.5, 0, 0, 0, 0.5, 0, 0, 0]
    np.testing.assert_allclose(frame_weights(places[:4], timing, 0.6, smooth=True)[0], [0.4, 0, 0, 0.6])


def test_a_single_volume_at_end_systole_is_matched_to_that_phase(study):
    systole = with_frames(study[2], study[2].clip.frames[[round(0.38 * len(study[2].clip.frames))]])
    found = register(study[0].clip, systole.clip)
    assert found.reliable
    assert error(study[0], systole, found.moving_to_fixed).tre < 3
    assert beats_between(found.moving_timing.phase(0), 0.38) < 0.25

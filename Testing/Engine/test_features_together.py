"""Where registration, stored results, fusion, apply and the ventricle meet."""

import json
from dataclasses import replace

import numpy as np
import pytest

from echo_multiview import Clip, InputError, Timing, apply, fuse, merge_ventricle, register_views
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.rhythm import Beat, Rhythm
from echo_multiview.core.volumes import TracedPhase, name_phases
from echo_multiview.files.results import decode_results, encode_results
from echo_multiview.simulation import simulate_study
from tracings import only_frames


@pytest.fixture(scope="module")
def views():
    return simulate_study(seed=3, spacing=4.0, frame_count=10)


@pytest.fixture(scope="module")
def clips(views):
    return [view.clip for view in views]


@pytest.fixture(scope="module")
def results(clips):
    return [replace(result, reliable=True) for result in register_views(clips)]


@pytest.fixture(scope="module")
def fused(clips, results):
    return fuse(clips[:2], results, bend=False)


def test_each_result_reads_back_with_its_own_fixed_timing(results):
    stored = [results[0], replace(results[1], fixed_timing=Timing(7.5, 2.0))]
    record = json.loads(json.dumps(encode_results(stored)))
    assert [each.fixed_timing for each in decode_results(record, "")] == [each.fixed_timing for each in stored]


def test_the_fixed_views_beats_are_known_though_all_others_are_left_out(views, clips, results):
    alone = fuse(clips[:2], [replace(results[0], reliable=False)])
    volumes = views[0].mask.voxels.sum((1, 2, 3))
    ventricle = merge_ventricle(clips[:2], [views[0].mask, None], alone)
    assert ventricle.ejection_fraction == pytest.approx(1 - volumes.min() / volumes.max(), abs=0.02)


def test_the_fixed_rhythm_is_from_the_view_that_shares_most_frames(clips, results):
    one_frame = results[0].frame_pairing * (np.arange(10) == 0)[:, None]
    first = replace(results[0], frame_pairing=one_frame, fixed_rhythm=replace(results[0].fixed_rhythm, beats=()))
    own = fuse(clips, [first, results[1]], bend=False).mappings[0]
    assert own.moving_rhythm.beats == results[1].fixed_rhythm.beats != ()


def test_a_ventricle_fused_by_a_matrix_says_why_no_phase_is_named(views, clips, results):
    by_matrix = fuse(clips[:2], [results[0].moving_to_fixed], bend=False)
    ventricle = merge_ventricle(clips[:2], [only_frames(views[0].mask, [0, 4]), None], by_matrix)
    assert ventricle.ejection_fraction is None
    assert "do not hold the beats of 'apical'" in ventricle.notes[-1]


@pytest.mark.parametrize("inside", [True, np.uint8(255), np.float32(2)])
def test_blank_frames_of_a_mask_are_not_tracings(views, clips, results, fused, inside):
    mask = views[1].mask
    sparse = only_frames(mask, [0, 4])
    dense = replace(mask, voxels=(mask.voxels & np.isin(range(10), [0, 4])[:, None, None, None]) * inside)
    assert np.array_equal(*(apply(results[0], each, onto=fused).voxels for each in (sparse, dense)))
    first, second = (merge_ventricle(clips[:2], [None, each], fused) for each in (sparse, dense))
    assert first.phases == second.phases


def test_merging_refuses_what_is_not_its_input(views, clips, fused):
    shorter = Clip(clips[1].frames[:6], clips[1].grid, clips[1].name)
    for given, masks, onto, cause in [
        (clips[:2], [views[0].mask, None], clips[0], "that fuse returned"),
        (clips[:2], [views[0].mask.voxels, None], fused, "list with a Mask"),
        ([clips[0], shorter], [views[0].mask, None], fused, "other frames"),
    ]:
        with pytest.raises(InputError, match=cause):
            merge_ventricle(given, masks, onto)


def test_a_view_left_out_does_not_take_the_frames_of_a_fused_one_with_its_pose(views, clips, results, fused):
    rhythm = results[0].moving_rhythm
    later = replace(
        results[0],
        moving_view=replace(results[0].moving_view, name="later"),
        frame_pairing=np.roll(results[0].frame_pairing, 4, 1),
        moving_rhythm=replace(rhythm, phases=np.roll(rhythm.phases, 4), contraction=np.roll(rhythm.contraction, 4)),
    )
    mask = only_frames(views[1].mask, [4])
    assert apply(later, mask, onto=fused).frame_numbers == apply(later, mask, onto=clips[0]).frame_numbers


@pytest.mark.parametrize(("is_cut", "end_systolic_ml"), [(False, 50), (True, 56)])
def test_end_systole_may_be_a_frame_that_one_view_lacks_unless_the_ventricle_is_cut_off_there(is_cut, end_systolic_ml):
    rhythm = Rhythm(np.array([0, 0.5, 0.55]), np.array([0, 1, 0.93]), np.zeros((3, 3)), (Beat(0, 1),))
    own = replace(ViewMapping.steady(np.eye(4), np.eye(3)), moving_rhythm=rhythm)
    phases = [TracedPhase(0, 100, False, "ab"), TracedPhase(1, 50, is_cut, "a"), TracedPhase(2, 56, False, "ab")]
    assert name_phases(phases, own)[1] == pytest.approx(1 - end_systolic_ml / 100)

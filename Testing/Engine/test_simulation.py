"""The simulator's truths, held against what its own clips and masks show."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import clinic_cases
from echo_multiview import InputError
from echo_multiview.core.grid import transform_points
from echo_multiview.simulation import RECORDINGS, SimulatedView, beats, simulate_recording, simulate_study
from echo_multiview.simulation.heart import Heart
from echo_multiview.simulation.misplacement import bending_offsets, stitching_offsets
from echo_multiview.simulation.study import WINDOWS, set_up_scanner

SEED = 2
SIZE = (50, 44, 48)


@cache
def recording(kind):
    if kind == "apical":
        return simulate_study(["apical"], seed=SEED, size=SIZE)[0]
    return simulate_recording(kind, seed=SEED, size=SIZE)


def cavity_points(view, frame):
    return transform_points(view.mask.grid.index_to_world, np.argwhere(view.mask.voxels[frame])[:, ::-1])


def cavity_volumes(view):
    return view.mask.voxels.sum((1, 2, 3)) * view.mask.grid.voxel_volume


def cavity_over_wall(view):
    cavity = view.mask.voxels[0]
    wall = ndimage.binary_dilation(cavity, np.ones((1, 3, 3)), 2) & ~ndimage.binary_dilation(cavity, np.ones((1, 3, 3)))
    return np.median(view.clip.frames[0][cavity]) / np.median(view.clip.frames[0][wall])


@pytest.fixture(scope="module")
def scanner():
    random = np.random.default_rng(0)
    return set_up_scanner(Heart(random), WINDOWS["apical"], 4.0, None, 0.2, random)[0]


@pytest.mark.parametrize("kind", ["apical", *RECORDINGS])
def test_the_cavity_shrinks_as_the_stated_contraction_grows(kind):
    view = recording(kind)
    count = len(view.clip.frames)
    assert view.mask.frame_numbers == tuple(range(count))
    assert view.contraction.shape == view.emptying.shape == (count,)
    assert view.drift.shape == (count, 3)
    assert view.drift.any() == (kind == "breathing")
    assert np.corrcoef(view.contraction, cavity_volumes(view))[0, 1] < -0.97


@pytest.mark.parametrize("kind", [kind for kind in RECORDINGS if kind != "zoomed"])
def test_the_true_pose_lays_the_cavity_on_that_of_the_same_seeds_study(kind):
    fixed = recording("apical")
    moving = recording(kind)
    frame = moving.contraction.argmin()
    in_fixed = transform_points(moving.true_pose(fixed), cavity_points(moving, frame) - moving.drift[frame])
    indices = transform_points(np.linalg.inv(fixed.mask.grid.index_to_world), in_fixed)
    partner = abs(fixed.contraction - moving.contraction[frame]).argmin()
    within = ndimage.map_coordinates(fixed.mask.voxels[partner], indices.T[::-1], order=0)
    assert within.mean() > 0.8


def test_the_drift_is_how_far_the_cavity_has_moved():
    view = recording("breathing")
    centres = np.array([cavity_points(view, frame).mean(0) for frame in range(len(view.drift))])
    beating = np.vander(view.contraction, 3)

    def unexplained(places):
        return np.sqrt(np.linalg.lstsq(beating, places, rcond=None)[1].sum() / len(places))

    assert unexplained(centres - view.drift) < 0.3 * unexplained(centres)
    assert view.drift.mean(0) == pytest.approx(0, abs=1e-9)
    assert 4 <= np.linalg.norm(view.drift, axis=1).max() <= 6


@pytest.mark.parametrize("draw", [beats.fibrillating_beats, beats.ectopic_beats])
def test_irregular_beats_join_up_and_vary_mostly_in_diastole(draw):
    for seed in range(20):
        random = np.random.default_rng(seed)
        run = draw(beats.draw_systole(random), random)
        states = beats.beat_by_beat_states(run, np.arange(0, 5, 0.002))
        steps = np.diff(states.contraction)
        assert abs(steps).max() < 0.03
        assert (steps[states.emptying[:-1] & states.emptying[1:]] > 0).all()
        assert (steps[~states.emptying[:-1] & ~states.emptying[1:]] < 0).all()

        systoles = [beat.systole for beat in run]
        diastoles = [beat.interval - beat.systole for beat in run]
        assert np.ptp(systoles) < 0.15 * np.ptp(diastoles)
        unfilled = [beat.contraction(beat.interval, start=0) for beat in run]
        shortest = int(np.argmin(diastoles))
        assert unfilled[shortest] > unfilled[np.argmax(diastoles)] + 0.05
        assert run[(shortest + 1) % len(run)].peak < 0.95


def test_systole_takes_more_of_a_fast_beat():
    assert recording("fast").emptying.mean() > recording("apical").emptying.mean() + 0.05


def test_dropped_frames_leave_gaps_in_time_and_doubled_ones_do_not():
    dropped = recording("dropped").clip
    assert dropped.frame_positions[-1] + 1 - len(dropped.frames) == pytest.approx(3)
    doubled = recording("doubled").clip
    assert (doubled.frames[1:] == doubled.frames[:-1]).all((1, 2, 3)).sum() == 3
    assert np.ptp(np.diff(doubled.frame_times)) < 1e-9


def test_a_bend_has_its_stated_size_and_no_affine_part(scanner):
    offsets = bending_offsets(scanner, np.random.default_rng(1)).numpy().T
    # Drawn evenly through the sector's volume.
    volumes = scanner.distance.flatten().double().numpy() ** 2
    drawn = np.random.default_rng(2).choice(len(offsets), 20_000, p=volumes / volumes.sum())
    basis = np.c_[scanner.points.numpy().T[drawn], np.ones(len(drawn))]
    affine_part = basis @ np.linalg.lstsq(basis, offsets[drawn], rcond=None)[0]
    assert np.sqrt((offsets[drawn] ** 2).sum(1).mean()) == pytest.approx(3, abs=0.1)
    assert np.sqrt((affine_part**2).sum(1).mean()) < 0.15


def test_stitching_shifts_four_wedges_about_their_mean(scanner):
    shifts = np.unique(stitching_offsets(scanner, np.random.default_rng(1)).numpy().T, axis=0)
    assert len(shifts) == 4
    assert shifts.mean(0) == pytest.approx(0, abs=1e-5)


def test_blood_is_bright_only_with_contrast_and_in_mr():
    assert cavity_over_wall(recording("apical")) < 0.7
    assert cavity_over_wall(recording("contrast")) > 1.1
    assert cavity_over_wall(recording("mr")) > 1.5


def test_the_mr_has_thick_slices_across_the_long_axis_and_no_sector():
    view = recording("mr")
    assert view.clip.grid.spacing[2] == pytest.approx(8)
    assert abs(view.clip.grid.moved(view.to_heart).direction[2, 2]) > 0.95
    assert (view.clip.frames > 0).any(0).all()


def test_a_seed_gives_the_same_recording_again():
    assert np.array_equal(simulate_recording("slow", seed=SEED, size=SIZE).clip.frames, recording("slow").clip.frames)


def test_a_seed_gives_the_study_that_version_0_1_gave():
    view = recording("apical")
    assert view.to_heart[:3, 3] == pytest.approx([-122.952, -93.901, -27.49], abs=1e-3)
    assert len(view.clip.frames) == 16
    assert view.clip.frames.mean() == pytest.approx(31.87, rel=0.03)


@pytest.mark.parametrize(("arguments", "named"), [(["flutter"], "fibrillation"), (["fast", "side"], "parasternal")])
def test_an_unknown_kind_or_window_is_refused_with_the_choices(arguments, named):
    with pytest.raises(InputError, match=named):
        simulate_recording(*arguments)


def test_the_pairing_error_weighs_partners_and_passes_over_empty_rows():
    fixed = SimulatedView(None, None, np.eye(4), np.array([0, 1, 0.5]))
    moving = SimulatedView(None, None, np.eye(4), np.array([0, 0.4]))
    error = clinic_cases.pairing_error([[0.75, 0.25], [0, 0], [0, 1]], fixed, moving)
    assert error == pytest.approx(np.sqrt((0.25 * 0.4**2 + 0.1**2) / 2))


@pytest.mark.shared
def test_an_outside_recording_empties_while_its_cavity_shrinks():
    view = clinic_cases.recording("subject5", "fast")
    assert np.corrcoef(view.contraction, cavity_volumes(view))[0, 1] < -0.97
    assert view.emptying[1:6].all()
    assert not view.emptying[7:].any()

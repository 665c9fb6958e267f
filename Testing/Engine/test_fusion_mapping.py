"""Fusion along the whole mapping, on a phantom: the bend, the drift, the time between frames, and the output."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from echo_multiview import Clip, Grid, InputError, Mask, fuse
from echo_multiview.core.deformation import Deformation
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.rhythm import Rhythm
from echo_multiview.fusion import lattice
from echo_multiview.numerics.splines import lattice_over
from echo_multiview.preparation import carrier, carrying
from echo_multiview.preparation.carrying import carry_frames, carry_mask
from fusion_quality import on_fixed_grid, smallest_jacobian
from phantom import CENTRE, GRID, SECTOR, X, Y, Z, ball, balls, clip_of, distance, phases, radius

IN_PLACE = np.eye(4)
HEART = distance() < 40


@pytest.fixture(scope="module")
def fixed():
    return replace(clip_of(balls(phases(8)), name="fixed"), frame_times=tuple(phases(8)), time_unit="s")


def error(frames, truth, where=HEART):
    """By frame, root mean square."""
    return np.sqrt(np.mean((np.asarray(frames, float) - truth)[:, where] ** 2, 1))


@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_carrying_follows_to_moving_through_pose_bend_and_drift(interpolation):
    random = np.random.default_rng(0)
    turned = Rotation.random(2, random_state=1).as_matrix()
    moving = Grid.from_geometry((44, 50, 47), (2.1, 1.9, 2.3), (900, -40, 7), turned[0])
    grid = Grid.from_geometry((17, 19, 21), (1.7, 2.2, 1.5), (-300, 20, 50), turned[1])
    slope = random.normal(size=3)

    def ramp(points):
        return 500 + (points - moving.centre) @ slope

    def points_of(each):
        return transform_points(each.index_to_world, np.indices(each.shape).reshape(3, -1)[::-1].T)

    frames = (ramp(points_of(moving)).reshape(moving.shape) + np.arange(3)[:, None, None, None] * 100).astype("f4")
    frames[:, 0] = frames[:, -1] = frames[:, :, 0] = 0  # padding
    controls = lattice_over(grid, 20)
    pose = affine(shift=grid.centre) @ affine(turned[1].T) @ affine(shift=-moving.centre)
    pairing = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0], [0.25, 0.75, 0]])
    drifts = random.normal(0, 2, (4, 3)), random.normal(0, 2, (3, 3))
    mapping = ViewMapping(pose, pairing, *drifts, Deformation(random.normal(0, 2, (3, *controls.shape)), controls))
    carried = [*carry_frames(Clip(frames, moving), mapping, grid, interpolation)]
    weights = pairing if interpolation == "linear" else pairing.round()
    for number, frame in enumerate(carried):
        shown = [ramp(mapping.to_moving(points_of(grid), number, m)) + 100 * m for m in range(3)]
        misfit = frame.ravel() - weights[number] @ shown
        assert abs(misfit).max() < (0.6 if interpolation == "linear" else 2.2) * np.linalg.norm(slope)
        assert abs(misfit.mean()) < 0.5 * np.linalg.norm(slope)


def test_a_bent_view_is_bent_back_and_its_mask_with_it(fixed):
    wave = 3 * np.stack([np.sin(Z / 25), np.cos(X / 25), np.sin(Y / 25)])
    bent = clip_of([ball(phase, wave) for phase in phases(8)])
    cavities = np.array([distance(wave) < radius(phase) for phase in phases(8)])
    fused, rigid = (fuse([fixed, bent], [IN_PLACE], bend=bend) for bend in (True, False))
    assert error(on_fixed_grid(fused, fixed), fixed.frames).max() < 0.3 * error(rigid.frames, fixed.frames).min()
    assert (rigid.bends_mm, rigid.mappings[1].bend, fused.bends_mm[0]) == ((0, 0), None, 0)
    assert 1.5 < fused.bends_mm[1] < 4
    assert smallest_jacobian(fused.mappings[1].bend) > 0.5
    far_off = CENTRE + np.array([[200, 0, 0], [0, 0, -220]])
    assert np.allclose(fused.mappings[1].bend(far_off), far_off)

    elsewhere = affine(Rotation.from_rotvec([0.3, 0.2, -1]).as_matrix(), (40, -10, 5))
    for onto in (fused, fused.moved(elsewhere)):
        mask = carry_mask(Mask(cavities[[0, 4]], GRID, frame_numbers=(0, 4)), onto.mappings[1], onto.grid)
        assert mask.frame_numbers == (0, 4)
        for carried, phase in zip(mask.voxels, (0, 0.5), strict=True):
            truth = distance() < radius(phase)
            assert carried.sum() == pytest.approx(truth.sum(), rel=0.03)
            assert (carried & truth).sum() > 0.93 * truth.sum()


def test_drift_of_either_view_is_followed():
    drifts = np.random.default_rng(0).normal(0, 2.5, (2, 8, 3))
    clips = [clip_of([ball(*each) for each in zip(phases(8), drift, strict=True)]) for drift in drifts]
    fused = fuse(clips, [ViewMapping(IN_PLACE, np.eye(8), *drifts)], mode="mean", bend=False)
    assert error(fused.frames, clips[0].frames).max() < 2.5
    assert error(fuse(clips, [IN_PLACE], mode="mean", bend=False).frames, clips[0].frames).min() > 6


def test_every_beat_adds_to_the_picture(fixed):
    noise = np.random.default_rng(0).normal(0, 8, (24, *GRID.shape))
    long_clip = clip_of(balls(np.arange(24) / 8) + noise)
    one, three = (ViewMapping.steady(IN_PLACE, rows) for rows in (np.eye(8, 24), np.tile(np.eye(8), 3) / 3))
    errors = [
        error(fuse([fixed, long_clip], [each], mode="mean", bend=False).frames, fixed.frames) for each in (one, three)
    ]
    assert errors[1].mean() == pytest.approx(errors[0].mean() / 3**0.5, rel=0.1)


def test_between_distant_frames_there_is_one_wall_and_not_two():
    slow = clip_of(balls([0, 0.5, 0.5, 0]))
    fused = fuse([slow], [], beat_frames=8)
    halfway = clip_of(balls([0.25])).frames
    assert np.array_equal(fused.frames[::2], slow.frames)
    assert error(fused.frames[[1, 5]], halfway).max() < 0.3 * error([slow.frames[:2].mean(0)], halfway)[0]
    drawn = Mask(np.array([distance() < radius(phase) for phase in (0, 0.5)]), GRID, frame_numbers=(0, 1))
    carried = carry_mask(drawn, fused.mappings[0], fused.grid)
    assert carried.voxels[1].sum() == pytest.approx((distance() < radius(0.25)).sum(), rel=0.08)


def test_a_mask_between_two_drawings_has_the_volume_between_theirs():
    drawn = Mask(np.array([distance() < 20, distance() < 24]), GRID, frame_numbers=(0, 1))
    carried = carry_mask(drawn, ViewMapping.steady(IN_PLACE, np.array([[1, 0, 0], [0.6, 0.4, 0], [0, 0, 1]])), GRID)
    assert carried.frame_numbers == (0, 1)
    assert np.array_equal(carried.voxels[0], drawn.voxels[0])
    assert carried.voxels[1].sum() == round(drawn.voxels.sum((1, 2, 3)) @ [0.6, 0.4])
    assert distance()[carried.voxels[1]].max() < distance()[~carried.voxels[1]].min() + 1.2  # a ball, to half a voxel


def test_a_view_fades_out_where_it_recorded_nothing():
    clip = clip_of(balls(phases(16)))
    pairing = np.eye(16)
    pairing[6:11] = 0
    fused = fuse([replace(clip, frames=clip.frames * (X < 20)), clip], [ViewMapping.steady(IN_PLACE, pairing)])
    alone = SECTOR & (X > 42)
    shown = fused.frames[:, alone].mean(1) / clip.frames[:, alone].mean(1)
    assert not shown[6:11].any()
    assert shown[[14, 15, 0, 1, 2]] == pytest.approx(1, abs=0.01)
    assert abs(np.diff(shown)).max() < 0.5
    assert error(fused.frames, clip.frames, SECTOR & (X < 20)).max() < 1


def test_a_far_better_view_hands_over_gradually():
    whole = balls(phases(16))
    dropout = distance((28, 0, 0)) < 22
    pairing = np.eye(16)
    pairing[6:11] = 0
    views = [clip_of(np.where(dropout, 60, whole), seed=0), clip_of(whole, seed=1)]
    fused = fuse(views, [ViewMapping.steady(IN_PLACE, pairing)], bend=False)
    kept = []
    for frame, truth in zip(fused.frames, whole, strict=True):
        middle = distance((25, 0, 0)) < 10
        kept.append(np.polyfit(truth[middle], frame[middle], 1)[0])
    assert kept[0] > 0.9
    assert abs(np.diff(kept)).max() < 0.5


def test_a_state_between_two_recorded_ones_is_filled_in_and_no_other(fixed):
    def filled(recorded, partners):
        rhythms = [
            Rhythm(at, np.sin(np.pi * at) ** 2, np.zeros((len(at), 3)), ()) for at in (phases(8), phases(8)[recorded])
        ]
        pairing = np.equal.outer(partners, range(len(recorded))) * 1.0
        mapping = replace(ViewMapping.steady(IN_PLACE, pairing), fixed_rhythm=rhythms[0], moving_rhythm=rhythms[1])
        return fuse([fixed, Clip(fixed.frames[recorded], GRID)], [mapping], bend=False).mappings[1].frame_pairing

    pairing = filled([0, 1, 3, 5, 6, 7], partners=[0, 1, -1, 2, -1, 3, 4, 5])
    assert pairing[2] == pytest.approx([0, 0.5, 0.5, 0, 0, 0])
    assert not pairing[4].any()  # end-systole
    # From the partner before the gap to the one after, this clip goes through end-diastole.
    assert not filled([1, 4, 7, 0, 6], partners=[3, 0, -1, -1, 1, -1, 4, 2])[5].any()


def test_a_view_with_no_partner_at_all_is_left_out_with_a_note(fixed):
    fused = fuse([fixed, replace(fixed, name="other")], [ViewMapping.steady(IN_PLACE, np.zeros((8, 8)))])
    assert (fused.view_names, fused.left_out) == (("fixed",), ("other",))
    assert "'other' is left out" in fused.notes[0]


def test_more_frames_to_a_beat_come_from_the_faster_views_own(fixed):
    fast = clip_of(balls(phases(24)))
    fused = fuse([replace(fixed, frames=fixed.frames * (X < -5)), fast], [IN_PLACE], beat_frames=24, bend=False)
    assert fused.frame_times == pytest.approx(phases(24))
    assert np.allclose(fused.mappings[1].frame_pairing, np.eye(24), atol=1e-3)
    for frame, recorded in zip(fused.frames, fast.frames, strict=True):
        assert np.corrcoef(frame[HEART & (X > 15)], recorded[HEART & (X > 15)])[0, 1] > 0.998


def test_one_beat_of_a_long_clip_starts_at_end_diastole_and_uses_its_like_beats():
    at = (np.arange(26) + 3) / 8 % 1
    contraction = np.sin(np.pi * at) ** 2 * np.where(np.arange(26) >= 21, 0.5, 1)  # the last beat is weak
    clip = clip_of(balls(at))
    rhythm = Rhythm(at, contraction, np.zeros((26, 3)), ())
    fused = fuse([clip, clip], [replace(ViewMapping.steady(IN_PLACE, np.eye(26)), fixed_rhythm=rhythm)], beat_frames=4)
    used = [np.flatnonzero(row).tolist() for row in fused.mappings[0].frame_pairing]
    assert used == [[5, 13, 21], [7, 15], [1, 9, 17], [3, 11, 19]]
    assert error(fused.frames, clip_of(balls(phases(4))).frames).max() < 1


def test_the_voxel_size_is_the_callers(fixed):
    fused = fuse([fixed, fixed], [IN_PLACE], voxel_size=3.5, bend=False)
    assert fused.grid.spacing == pytest.approx(3.5)
    assert (fused.notes, fused.field_of_view_gain) == ((), 1)
    places = np.indices(fused.grid.shape) * (3.5 / GRID.spacing[::-1, None, None, None])
    inside = ndimage.map_coordinates(SECTOR * 1.0, places, order=1) > 0.999
    assert abs(fused.frames[3] - ndimage.map_coordinates(fixed.frames[3] * 1.0, places, order=1))[inside].max() < 1


def test_a_fine_zoom_with_a_wide_view_fuses_at_a_size_that_fits(fixed, monkeypatch):
    monkeypatch.setattr(lattice, "_USUAL_MEMORY", 4e6)
    monkeypatch.setattr(lattice, "_GROWTH_ALLOWED", 0)
    fine = Grid.from_geometry((60, 60, 60), 0.2, CENTRE + np.array([18, -6, -6]))  # the whole would be 640 cubed
    zoom = Clip(np.stack([*carrying.resample_frames(clip_of(balls(phases(8)), seed=0), fine)]), fine)
    fused = fuse([zoom, fixed], [IN_PLACE])
    assert 3.5e6 < fused.frames.nbytes <= 4e6
    assert "would be too large" in fused.notes[0]
    assert np.count_nonzero(fused.frames[0]) * fused.grid.voxel_volume == pytest.approx(
        SECTOR.sum() * GRID.voxel_volume, rel=0.03
    )


def test_frames_made_in_groups_are_the_same(fixed, monkeypatch):
    drift = np.random.default_rng(0).normal(0, 3, (8, 3))
    pairing = np.eye(8) * (np.arange(8) != 2)
    turn = affine(shift=CENTRE) @ affine(Rotation.from_rotvec([0.4, 0, 0.3]).as_matrix()) @ affine(shift=-CENTRE)
    views, mappings = [fixed, clip_of(balls(phases(8)), seed=1)], [ViewMapping(turn, pairing, 0 * drift, drift)]
    together = fuse(views, mappings, bend=False)
    monkeypatch.setattr(carrier, "_BYTES_AT_ONCE", 4e5)
    assert abs(fuse(views, mappings, bend=False).frames - together.frames.astype(int)).max() <= 1


def test_a_blank_fixed_view_is_refused(fixed):
    with pytest.raises(InputError, match="'fixed' is blank"):
        fuse([replace(fixed, frames=0 * fixed.frames), fixed], [IN_PLACE])


@pytest.mark.parametrize(
    "options",
    [{"beat_frames": 1}, {"beat_frames": 7.5}, {"voxel_size": 0}, {"voxel_size": "1"}, {"bend": "no"}, {"mode": "sum"}],
)
def test_impossible_options_are_refused(fixed, options):
    with pytest.raises(InputError, match="must be"):
        fuse([fixed, fixed], [IN_PLACE], **options)

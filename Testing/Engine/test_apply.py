"""Carrying data onto the fixed and the fused clip, the merged ventricle, and the cardiac planes."""

from dataclasses import replace

import numpy as np
import pytest

import clinic_cases
import shared_data
from echo_multiview import Clip, Grid, InputError, Mask, apply, fuse, merge_ventricle, read_mask, register
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.core.planes import cardiac_planes
from echo_multiview.core.rhythm import Beat, Rhythm
from echo_multiview.simulation import simulate_recording
from echo_multiview.simulation.reposing import random_pose
from tracings import cut_off, dice_where_both_see, only_frames, volumes_ml


@pytest.fixture(scope="module")
def fused(study, result):
    return fuse([view.clip for view in study[:2]], [result])


def centre_of(voxels, grid):
    return transform_points(grid.index_to_world, np.argwhere(voxels).mean(0)[::-1])


def test_points_take_the_pose_and_the_drift_of_both_frames(result):
    random = np.random.default_rng(0)
    fixed, moving = (
        replace(rhythm, drift=random.normal(0, 4, rhythm.drift.shape))
        for rhythm in (result.fixed_rhythm, result.moving_rhythm)
    )
    drifting = replace(result, fixed_rhythm=fixed, moving_rhythm=moving)
    points = random.normal(60, 30, (5, 3))
    np.testing.assert_allclose(apply(drifting, points), transform_points(result.moving_to_fixed, points))
    expected = transform_points(result.moving_to_fixed, points - moving.drift[3]) + fixed.drift[2]
    np.testing.assert_allclose(apply(drifting, points, frame=3, onto_frame=2), expected)


def test_points_and_images_bend_alike_onto_the_fused_clip(study, result, fused):
    """Each voxel of the channel holds its own x, so the carried image says where its values came from."""
    grid = study[1].clip.grid
    x = transform_points(grid.index_to_world, np.moveaxis(np.indices(grid.shape)[::-1], 0, -1))[..., 0]
    channel = Clip(np.stack([x.astype(np.float32) - 50] * len(study[1].clip.frames)), grid, "velocity")
    still = replace(fused, mappings=tuple(replace(mapping, motion={}) for mapping in fused.mappings))
    carried = apply(result, channel, onto=still)
    assert (carried.grid, carried.frame_times, carried.frames.dtype) == (fused.grid, fused.frame_times, np.float32)

    heart = np.linalg.solve(fused.grid.index_to_world, [*result.heart_centre, 1])[:3]
    voxels = (heart + np.random.default_rng(0).uniform(-8, 8, (50, 3))).astype(int)
    places = transform_points(fused.grid.index_to_world, voxels)
    origins = fused.mappings[1].to_moving(places)
    np.testing.assert_allclose(carried.frames[0][tuple(voxels.T[::-1])], origins[:, 0] - 50, atol=0.05)
    np.testing.assert_allclose(apply(result, origins, onto=fused), places, atol=1e-3)
    assert abs(apply(result, origins) - places).max() > 0.3  # which is rigid


def test_a_label_map_keeps_all_its_labels_and_gains_none(study, result):
    moving = study[1]
    segments = (np.indices(moving.clip.grid.shape)[0] // 2 % 17 + 1) * 3
    labels = Clip((moving.mask.voxels * segments).astype(np.int16), moving.clip.grid, "segments")
    carried = apply(result, labels, onto=study[0].clip)
    assert np.array_equal(np.unique(carried.frames), np.unique(labels.frames))
    as_mask = apply(result, moving.mask, onto=study[0].clip)
    assert np.array_equal(carried.frames[list(as_mask.frame_numbers)] > 0, as_mask.voxels)
    assert min(dice_where_both_see(study[0], moving, result, as_mask)) > 0.9


def test_padding_is_not_blended_into_a_channel(study, result):
    clip = study[1].clip
    velocity = np.where(clip.frames.any(0), 200, 128).astype(np.uint8)  # 128 is no flow
    channel = replace(clip, frames=np.stack([velocity] * len(clip.frames)))
    assert np.unique(apply(result, channel, onto=study[0].clip, interpolation="linear").frames).tolist() == [128, 200]


def test_a_drawing_on_a_frame_that_is_nobodys_partner_still_lands(study, result):
    count = len(study[1].clip.frames)
    phases = np.arange(count) / count
    rhythm = Rhythm(phases, 0.5 - 0.5 * np.cos(2 * np.pi * phases), np.zeros((count, 3)), (Beat(0, count // 2),))
    pairing = np.zeros_like(result.frame_pairing)
    pairing[4, count // 2 - 1] = pairing[0, 0] = 1
    sparse = replace(result, frame_pairing=pairing, moving_rhythm=rhythm)
    assert apply(sparse, only_frames(study[1].mask, [0, count // 2]), onto=study[0].clip).frame_numbers == (0, 4)
    labels = Clip(
        study[1].mask.voxels * np.isin(range(count), [0, 3 * count // 4])[:, None, None, None], study[1].mask.grid
    )
    assert f"were not used: {3 * count // 4}." in apply(sparse, labels, onto=study[0].clip).notes[1]
    with pytest.raises(InputError, match="No drawing"):
        apply(sparse, only_frames(study[1].mask, [3 * count // 4]), onto=study[0].clip)


def test_data_follow_a_fixed_header_that_has_moved(study, result):
    motion, drawn = random_pose(np.random.default_rng(2), shift=200), only_frames(study[1].mask, [0])
    here, there = (apply(result, drawn, onto=clip) for clip in (study[0].clip, study[0].clip.moved(motion)))
    assert (here.voxels != there.voxels).mean() < 1e-5


@pytest.mark.parametrize("is_left_out", [False, True])
def test_data_reach_a_clip_that_was_fused_after_the_headers_had_moved(study, result, is_left_out):
    random, clips = np.random.default_rng(2), [view.clip for view in study[:2]]
    motions = [random_pose(random, shift=200) for _ in clips]
    result = replace(result, reliable=not is_left_out)
    here, there = (fuse(views, [result], bend=False) for views in (clips, [*map(Clip.moved, clips, motions)]))
    points, drawn = random.normal(60, 20, (4, 3)), only_frames(study[1].mask, [0])
    expected = transform_points(motions[0], apply(result, points, onto=here))
    np.testing.assert_allclose(apply(result, points, onto=there), expected, atol=1e-6)
    expected = transform_points(motions[0], centre_of(apply(result, drawn, onto=here).voxels[0], here.grid))
    for mask in [drawn] if is_left_out else [drawn, drawn.moved(motions[1])]:
        np.testing.assert_allclose(centre_of(apply(result, mask, onto=there).voxels[0], there.grid), expected, atol=0.1)


def test_a_result_for_another_fixed_view_does_not_go_onto_the_fused_clip(study, result, fused):
    with pytest.raises(InputError, match="not the fused clip's fixed view"):
        apply(replace(result, fixed_view=result.moving_view), study[1].mask, onto=fused)


def test_a_view_that_was_not_fused_and_the_fixed_views_own_data_reach_the_fused_clip(study, result):
    alone = fuse([view.clip for view in study[:2]], [replace(result, reliable=False)], voxel_size=3)
    places = [
        centre_of(apply(each, only_frames(view.mask, [0]), onto=alone).voxels[0], alone.grid)
        for each, view in ((None, study[0]), (result, study[1]))
    ]
    assert np.linalg.norm(np.subtract(places, centre_of(study[0].mask.voxels[0], study[0].mask.grid)), axis=1).max() < 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fixed, moving: {"data": moving.clip}, "onto="),
        (lambda fixed, moving: {"data": moving.mask, "onto": moving.clip}, "is the moving view"),
        (
            lambda fixed, moving: {"data": moving.mask.moved(affine(shift=900)), "onto": fixed.clip},
            "not lie on its view",
        ),
        (
            lambda fixed, moving: {"data": Clip(moving.clip.frames[:3], moving.clip.grid), "onto": fixed.clip},
            "has 3 fr",
        ),
        (lambda fixed, moving: {"data": moving.mask, "onto": Clip(fixed.clip.frames[:3], fixed.clip.grid)}, "has 3 fr"),
        (lambda fixed, moving: {"data": moving.clip, "onto": fixed.clip, "interpolation": "cubic"}, "must be one of"),
        (lambda fixed, moving: {"data": np.zeros((4, 2))}, "shape"),
        (lambda fixed, moving: {"data": np.zeros((4, 3)), "frame": 99}, "no frame 99"),
    ],
)
def test_what_cannot_be_carried_is_refused(study, result, change, cause):
    with pytest.raises(InputError, match=cause):
        apply(result, **change(*study[:2]))


def test_the_masks_of_a_fibrillating_view_fit_in_every_paired_frame(study):
    moving = simulate_recording("fibrillation", seed=3, spacing=2.5)
    result = register(study[0].clip, moving.clip)
    carried = apply(result, moving.mask, onto=study[0].clip)
    assert carried.frame_numbers == tuple(np.flatnonzero(result.frame_pairing.any(1)))
    assert min(dice_where_both_see(study[0], moving, result, carried)) >= 0.9


@pytest.mark.shared
def test_so_do_those_of_the_outside_recording():
    ((fixed, moving),) = clinic_cases.pairs("fibrillation")
    result = register(fixed.clip, moving.clip)
    assert min(dice_where_both_see(fixed, moving, result, apply(result, moving.mask, onto=fixed.clip))) >= 0.9


@pytest.fixture(scope="module")
def halves(study, result):
    """Two views that each see 65% of the ventricle, traced at end-diastole and end-systole; and their fusion."""
    views = [cut_off(view, 0.65, side) for view, side in zip(study[:2], (1, -1), strict=True)]
    clips = [view.clip for view in views]
    masks = [only_frames(view.mask, [0, int(view.contraction.argmax())]) for view in views]
    return clips, masks, fuse(clips, [result.mapping(*(clip.frame_positions for clip in clips))])


def test_two_parts_merge_into_the_whole_ventricle(study, halves):
    ventricle = merge_ventricle(*halves)
    truth = volumes_ml(study[0].mask)
    assert [(phase.name, phase.touches_edge) for phase in ventricle.phases] == [
        ("end-diastole", False),
        ("end-systole", False),
    ]
    assert [phase.volume_ml for phase in ventricle.phases] == pytest.approx([truth.max(), truth.min()], rel=0.05)
    assert volumes_ml(ventricle.mask) == pytest.approx([phase.volume_ml for phase in ventricle.phases])
    assert ventricle.ejection_fraction == pytest.approx(1 - truth.min() / truth.max(), abs=0.03)


def test_one_part_alone_is_marked_and_one_phase_gives_no_ejection_fraction(study, halves):
    clips, masks, fused = halves
    ventricle = merge_ventricle(clips, [only_frames(study[0].mask, [0]), None], fused)
    assert ventricle.ejection_fraction is None
    assert [phase.touches_edge for phase in merge_ventricle(clips, [masks[0], None], fused).phases] == [True, True]
    halfway = int(study[0].contraction.argmax()) // 2
    assert merge_ventricle(clips, [only_frames(study[0].mask, [0, halfway]), None], fused).ejection_fraction is None
    assert merge_ventricle(clips, [None, None], fused) is None


def test_a_tracing_that_stops_short_does_not_erase_the_others(study, fused):
    masks = [only_frames(mask, [0]) for mask in (study[0].mask, cut_off(study[1], 0.5, 1).mask)]
    ventricle = merge_ventricle([view.clip for view in study[:2]], masks, fused)
    assert ventricle.phases[0].volume_ml == pytest.approx(volumes_ml(masks[0])[0], rel=0.05)
    assert "'offaxis1' leaves out a part" in ventricle.notes[0]


@pytest.mark.parametrize("frames", [[0], [0, 5]])
def test_the_cardiac_planes_follow_the_ventricle_with_its_apex_up(study, frames):
    for view in study:
        pose = random_pose(np.random.default_rng(1), shift=300)
        planes = cardiac_planes(only_frames(view.mask, frames).moved(pose))
        in_heart = [view.to_heart @ np.linalg.inv(pose) @ plane.to_world for plane in planes]  # z runs from the apex
        assert all(matrix[2, 1] < -0.97 for matrix in in_heart[:3])
        assert all(matrix[2, 2] < -0.97 for matrix in in_heart[3:])
        assert abs(in_heart[0][:3, 0] @ in_heart[1][:3, 0]) == pytest.approx(0.5)
        base, middle, apex = (matrix[2, 3] for matrix in in_heart[3:])
        assert base > middle + 20 > apex + 40


def test_the_axis_of_a_ventricle_that_is_wider_than_long():
    grid = Grid.from_geometry((30, 50, 60), (1.2, 1.5, 2.0), (-36, -37, -6))
    x, y, z = np.moveaxis(
        transform_points(grid.index_to_world, np.moveaxis(np.indices(grid.shape)[::-1], 0, -1)), -1, 0
    )
    dome = Mask(((np.hypot(np.hypot(x, y) / 30, z / 45) < 1) & (z > 0))[None], grid)
    assert cardiac_planes(dome)[0].up[2] > 0.97


@pytest.mark.shared
def test_real_tracings_point_to_the_left_front_and_feet():
    for path in (shared_data.DATA / "real/sunnybrook-cine-mr").glob("*_labels.mha"):
        mask = read_mask(path, label=1)
        up = cardiac_planes(mask)[0].up
        assert np.sign(up).tolist() == [1, -1, -1]
        assert abs(up @ mask.grid.direction[:, 2]) > 0.98  # the slices were planned across the axis

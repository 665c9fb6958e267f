import numpy as np
import pytest
import torch
from scipy import ndimage

from echo_multiview import Clip
from echo_multiview.core.grid import Grid, transform_points
from echo_multiview.core.poses import adjoint, degrees_between, from_euler, from_twists, spread_rotations
from echo_multiview.numerics.filters import block_sums, blur, smooth
from echo_multiview.numerics.sampler import Sampler, all_points, homogeneous, voxel_points
from echo_multiview.numerics.tensors import CPU, to_array, to_tensor
from echo_multiview.preparation.coarse_frames import reduce_clip
from echo_multiview.preparation.sector import enclosed
from echo_multiview.preparation.statistics import inspect_clip
from echo_multiview.simulation.reposing import random_pose


@pytest.mark.parametrize("seed", range(5))
def test_sampler_matches_scipy_on_oblique_left_handed_grids(seed):
    random = np.random.default_rng(seed)
    volume = random.normal(size=(3, 7, 9, 11))
    grid = Grid.from_geometry((7, 9, 11), (1.0, 1.7, 2.3), -8, random_pose(random)[:3, :3] * (1, -1, 1))
    poses = np.stack([random_pose(random, grid.centre, 3) for _ in range(4)])
    points = grid.centre + random.normal(0, 6, (300, 3))
    sampled = to_array(Sampler(to_tensor(volume), grid)(to_tensor(poses), homogeneous(to_tensor(points.T))))
    for pose, values in zip(poses, sampled, strict=True):
        index = transform_points(np.linalg.inv(grid.index_to_world) @ pose, points).T[::-1]
        expected = [ndimage.map_coordinates(channel, index, order=1, mode="grid-constant") for channel in volume]
        np.testing.assert_allclose(values.T, expected, atol=5e-3)


@pytest.mark.parametrize("shape", [(7, 9, 11), (1, 9, 11)])
def test_a_sampler_that_does_not_fade_continues_its_outermost_voxels(shape):
    random = np.random.default_rng(0)
    volume, places = random.normal(size=shape), random.uniform(-3, 13, (3, 300))
    sampler = Sampler([to_tensor(volume)], Grid(shape, np.eye(4)), fades=False)
    expected = ndimage.map_coordinates(volume, places[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(to_array(sampler.at(homogeneous(to_tensor(places))))[:, 0], expected, atol=1e-2)


def test_slopes_are_per_millimetre_on_an_oblique_grid():
    grid = Grid.from_geometry((7, 9, 11), (1.0, 1.7, 2.3), -8, random_pose(np.random.default_rng(1))[:3, :3])
    points = all_points(grid, CPU)
    ramp = (to_tensor([0.5, -2, 3, 1]) @ points).view(grid.shape)
    inner = points.view(4, *grid.shape)[:, 1:-1, 1:-1, 1:-1].flatten(1)
    values, slopes = Sampler([ramp], grid).with_slopes(inner)
    np.testing.assert_allclose(to_array(values[:, 0]), to_array(ramp[1:-1, 1:-1, 1:-1].flatten()))
    np.testing.assert_allclose(to_array(slopes[..., 0]).T - [0.5, -2, 3], 0, atol=1e-4)


def test_voxel_points_follow_the_arrays_order():
    grid = Grid.from_geometry((3, 4, 5), (1, 2, 3), (10, 20, 30))
    assert to_array(voxel_points(grid, torch.tensor([1 + 5 * 2 + 20 * 1])))[:, 0].tolist() == [11, 24, 33, 1]
    assert torch.equal(all_points(grid, CPU), voxel_points(grid, torch.arange(60)))


def test_filters_match_scipy():
    volume = np.random.default_rng(0).normal(size=(13, 14, 17))
    wide = ndimage.gaussian_filter(volume, (2.0, 1.5, 1.0), mode="constant")
    np.testing.assert_allclose(to_array(blur(to_tensor(volume), (1.0, 1.5, 2.0), 2)), wide[::2, ::2, ::2], atol=1e-4)
    narrow = ndimage.gaussian_filter(volume, (1.4, 0.5, 1.0), mode="constant", truncate=2)
    np.testing.assert_allclose(to_array(smooth(to_tensor(volume), (1.0, 0.5, 1.4))), narrow, atol=1e-5)
    sums = volume[:12, :, :15].reshape(6, 2, 14, 5, 3).sum((1, 4))
    np.testing.assert_allclose(block_sums(volume, (3, 1, 2)), sums, atol=1e-5)
    for side in (5, 6):  # the second would overflow 16 bits
        assert block_sums(np.full((side,) * 3, 255, np.uint8), (side,) * 3).item() == 255 * side**3


@pytest.mark.parametrize("spacing", [(0.8, 0.57, 1.0), (1.3, 2.0, 0.66), (4.0, 0.9, 0.45)])
def test_coarse_voxels_and_the_sector_lie_where_the_clips_own_do(spacing):
    random = np.random.default_rng(0)
    shape = tuple((61 / np.array(spacing)[::-1]).astype(int))
    grid = Grid.from_geometry(shape, spacing, 7.0, random_pose(random)[:3, :3])
    slope = np.array([0.3, -0.5, 0.7, 200])
    points = to_array(all_points(grid, CPU))
    ball = np.linalg.norm(points[:3].T - grid.centre, axis=1) < 28
    statistics = inspect_clip(Clip((slope @ points * ball).reshape(1, *shape), grid))
    frames, field_of_view = reduce_clip(statistics, 1.0, CPU)
    inside = to_array(frames.inside).ravel()
    values = to_array(frames.values).ravel()
    expected = slope @ to_array(all_points(frames.grid, CPU))
    samples = np.prod([2 if side > 3 else side for side in np.round(4 / grid.spacing)])
    contrast = statistics.brightest - statistics.darkest
    np.testing.assert_allclose(values[inside] * contrast / samples, expected[inside], atol=0.01)
    seen = to_array(all_points(field_of_view.grid, CPU)[:3, field_of_view.voxels.flatten()])
    np.testing.assert_allclose(seen.mean(1), grid.centre, atol=0.2)


def test_dark_blood_is_inside_the_sector_and_padding_is_not(study):
    frames = study[0].clip.frames
    sector = frames.max(0) > 0
    thresholded = frames[0] * ~study[0].mask.voxels[0]
    found = enclosed(thresholded > 0)
    assert found[study[0].mask.voxels[0]].mean() > 0.99
    assert (found & ~sector).sum() < 0.002 * sector.sum()


def test_pose_algebra():
    np.testing.assert_allclose(from_euler(np.array([0, 0, 90.0, 1, 2, 3])) @ [1, 0, 0, 1], [1, 3, 3, 1], atol=1e-12)
    random = np.random.default_rng(1)
    pose, twist = random_pose(random), random.normal(0, 1e-4, 6)
    np.testing.assert_allclose(pose @ from_twists(twist), from_twists(adjoint(pose) @ twist) @ pose, atol=1e-5)


def test_the_searched_rotations_leave_no_wide_gap():
    random = np.random.default_rng(2)
    anywhere = np.stack([random_pose(random) for _ in range(300)])
    assert degrees_between(anywhere[:, None], spread_rotations(500)).min(1).max() < 28

"""Points that were clicked in both views, as a start."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from echo_multiview import Grid, InputError, register
from echo_multiview.core.grid import transform_points
from echo_multiview.core.landmarks import Landmarks
from echo_multiview.simulation.reposing import random_pose
from shared_data import error

CORNERS = np.array([[30.0, 0, -20], [-25, 20, -15], [0, -30, -10], [5, 5, 35]])


def clicks(study, seed, spread):
    """Around the middle of the apical view, and in the parasternal one with an error of ``spread`` on each axis."""
    fixed = study[0].clip.grid.centre + CORNERS
    moving = transform_points(np.linalg.inv(study[2].true_pose(study[0])), fixed)
    return fixed, moving + np.random.default_rng(seed).normal(0, spread, moving.shape)


@pytest.mark.parametrize("seed", range(30))
def test_their_pose_is_the_least_squares_one_however_sloppy_the_clicks(study, seed):
    random = np.random.default_rng(seed)
    fixed = CORNERS[: 3 + seed % 2] + random.normal(0, 3, (3 + seed % 2, 3))
    moving = transform_points(random_pose(random, shift=500), fixed) + random.normal(0, 3, fixed.shape)
    pose = Landmarks.between(study[0].clip, study[1].clip, fixed, moving).pose
    rotation, _ = Rotation.align_vectors(fixed - fixed.mean(0), moving - moving.mean(0))
    np.testing.assert_allclose(pose[:3, :3], rotation.as_matrix(), atol=1e-9)
    np.testing.assert_allclose(transform_points(pose, moving).mean(0), fixed.mean(0), atol=1e-9)


def test_the_images_refine_it_and_the_residuals_are_reported(study):
    fixed, moving = clicks(study, seed=1, spread=3)
    result = register(study[0].clip, study[2].clip, fixed_landmarks=fixed.tolist(), moving_landmarks=moving)
    assert result.reliable
    assert error(study[0], study[2], result.moving_to_fixed).tre < min(
        2.5, error(study[0], study[2], result.before).tre
    )
    for pose, residual in (
        (result.before, result.landmarks.residual_mm),
        (result.moving_to_fixed, result.landmarks.final_residual_mm),
    ):
        assert residual == pytest.approx(np.sqrt(np.square(transform_points(pose, moving) - fixed).sum(1).mean()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points[:2], "too few landmarks: 2"),
        (lambda points: None, "too few landmarks: 0"),
        (lambda points: points[:3], "4 and 3 landmarks"),
        (lambda points: points[0] + np.outer([0, 1, 2, 3], [10, 20, 5]), "collinear"),
        (lambda points: points * (1, -1, 1), "mirrored"),
        (lambda points: points * 3, "mm apart under any pose"),
        (lambda points: points[:, :2], r"an \(n, 3\) array"),
        (lambda points: points * np.nan, r"an \(n, 3\) array"),
        (lambda points: "points.mrk.json", r"an \(n, 3\) array"),
    ],
)
def test_points_that_fix_no_pose_are_refused_by_name(study, change, cause):
    fixed, moving = clicks(study, seed=0, spread=1)
    with pytest.raises(InputError, match=f"'parasternal'.*{cause}"):
        register(study[0].clip, study[2].clip, fixed_landmarks=fixed, moving_landmarks=change(moving))


def test_they_do_not_go_with_another_start(study):
    fixed, moving = clicks(study, seed=0, spread=1)
    with pytest.raises(InputError, match="no other start"):
        register(study[0].clip, study[2].clip, fixed_landmarks=fixed, moving_landmarks=moving, start="current")


def test_mirrored_points_do_not_turn_a_2d_clip_over(study):
    frames = study[0].clip.frames[:, None, :, 33]
    plane = replace(study[0].clip, frames=frames, grid=Grid.from_geometry(frames.shape, 2))
    points = CORNERS[:3] * (1, 1, 0)
    assert Landmarks.between(plane, plane, points, -points).pose[2, 2] == pytest.approx(1)
    with pytest.raises(InputError, match="mirrored"):
        Landmarks.between(plane, plane, points, points * (-1, 1, 1))

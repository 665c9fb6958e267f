"""The fast mathematics against slow and plain versions of it, on smooth random features."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from echo_multiview.core.grid import Grid, affine, transform_points
from echo_multiview.core.poses import degrees_between, from_twists, shift_between
from echo_multiview.numerics.tensors import to_array, to_tensor
from echo_multiview.preparation.features import FeatureLevel
from echo_multiview.registration.correlation import Correlation, TwoWayCorrelation, phase_shift
from echo_multiview.registration.gauss_newton import Step, descend
from echo_multiview.registration.joint_refinement import joint_step
from echo_multiview.registration.search.fourier import QUICK, FourierSearch
from echo_multiview.simulation.reposing import random_pose

CHANNELS = 5


class Blobs:
    """Features that can be evaluated anywhere: Gaussian blobs within about 45 mm of the origin."""

    def __init__(self, seed, width):
        random = np.random.default_rng(seed)
        self.centres, self.width = random.uniform(-30, 30, (25, 3)), width
        self.heights = random.normal(size=(25, CHANNELS))

    def __call__(self, points):
        squared_distances = np.square(points[:, None] - self.centres).sum(-1)
        return np.exp(-squared_distances / 2 / self.width**2) @ self.heights

    def level(self, pose=None, spacing=(4.0, 4.4, 3.7), later=0.0):
        """As a view sees them into whose frame ``pose`` leads, and whose beat starts that much later."""
        grid = Grid.from_geometry((40, 34, 38), spacing)
        grid = grid.moved(affine(shift=-grid.centre))
        points = transform_points(grid.index_to_world, np.argwhere(np.ones(grid.shape))[:, ::-1])
        values = self(points if pose is None else transform_points(np.linalg.inv(pose), points))
        values = values @ phase_shift(-later, CHANNELS + 1)[:-1, :-1]
        return FeatureLevel(to_tensor(values.T.reshape(-1, *grid.shape)), torch.ones(grid.shape), grid)


def interpolated(level, points):
    """By scipy, from the values at the level's own voxels."""
    grid = level.sampler.grid
    voxels = np.argwhere(np.ones(grid.shape))[:, ::-1]
    centres = np.vstack([transform_points(grid.index_to_world, voxels).T, np.ones(len(voxels))])
    volumes = to_array(level.sampler.nearest_at(to_tensor(centres))).astype(float).T[:-1].reshape(-1, *grid.shape)
    index = transform_points(np.linalg.inv(grid.index_to_world), points).T[::-1]
    return np.stack([ndimage.map_coordinates(volume, index, order=1) for volume in volumes], 1)


@pytest.mark.parametrize("seed", range(2))
def test_the_gradient_and_hessian_are_those_of_finite_differences(seed):
    blobs, truth = Blobs(seed, 9), random_pose(np.random.default_rng(seed), shift=5)
    fixed, moving = blobs.level(), blobs.level(truth)
    pose = truth @ from_twists(np.array([0.03, -0.02, 0.04, 2, -1, 1.5]))
    fit = Correlation(fixed, moving, 0.0, 600).fit(pose[None])

    points = to_array(fixed.points)[:3, :600].T.astype(float)
    ours, theirs = interpolated(fixed, points), interpolated(moving, transform_points(pose, points))
    correlation = np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
    residual = theirs * np.linalg.norm(ours) / np.linalg.norm(theirs) / correlation - ours
    columns = []
    for twist in 1e-4 * np.eye(6):
        ahead, behind = (interpolated(fixed, transform_points(from_twists(each), points)) for each in (twist, -twist))
        columns.append((ahead - behind).ravel() / 2e-4)
    jacobian = np.transpose(columns)
    scale = np.linalg.norm(jacobian, axis=0)  # radians and millimetres differ by orders of magnitude
    assert fit.correlation[0] == pytest.approx(correlation, abs=1e-4)
    np.testing.assert_allclose(fit.gradient[0] / scale, jacobian.T @ residual.ravel() / scale, atol=0.02)
    np.testing.assert_allclose(
        *(each / np.outer(scale, scale) for each in (fit.hessian[0], jacobian.T @ jacobian)), atol=5e-3
    )


def test_the_two_way_gradient_is_that_of_its_correlation():
    blobs, truth = Blobs(2, 10), random_pose(np.random.default_rng(2), shift=12)
    both = TwoWayCorrelation(blobs.level(), blobs.level(truth), 0.0, 3000)
    pose = truth @ from_twists(np.array([0.02, -0.02, 0.03, 1, -1, 0.5]))
    steps = np.diag([0.002] * 3 + [0.1] * 3)
    ahead, behind = (both.fit(pose @ from_twists(each)).correlation for each in (steps, -steps))
    slope = (behind - ahead) / np.diag(steps)
    fit = both.fit(pose[None])
    assert cosine(*(each / np.sqrt(np.diag(fit.hessian[0])) for each in (fit.gradient[0], slope))) > 0.97
    descent = descend(both.fit, pose[None], 10, 0.01)
    assert descent.stopped == "converged"
    assert shift_between(descent.poses[0], truth) < 0.05
    assert degrees_between(descent.poses[0], truth) < 0.05


def cosine(first, second):
    return np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)


def test_a_joint_step_reaches_views_that_are_tied_only_through_others():
    blobs, random = Blobs(3, 10), np.random.default_rng(3)
    truths = np.stack([np.eye(4), *(random_pose(random, shift=10) for _ in range(2))])
    levels = [blobs.level(truth) for truth in truths]
    ties = {
        (a, b): type("Tie", (), {"fine": TwoWayCorrelation(levels[a], levels[b], 0.0, 2000)})
        for a, b in ((0, 1), (1, 2))
    }
    errors = np.array([[0.0] * 6, [0.01, 0, -0.01, 0.5, 0.3, 0], [-0.01, 0.01, 0, 0, -0.4, 0.6]])
    steps = joint_step(ties, truths @ from_twists(errors))
    np.testing.assert_allclose(steps * np.repeat([50, 1], 3), -errors * np.repeat([50, 1], 3), atol=0.12)


def test_the_lag_between_two_beats_is_found():
    blobs = Blobs(4, 9)
    correlation = Correlation(blobs.level(), blobs.level(later=0.13), 0.05, 1000)
    assert correlation.best_lag(np.eye(4)) == pytest.approx(0.08, abs=0.003)


def test_the_fourier_search_scores_as_brute_force_does():
    blobs, random = Blobs(5, 13), np.random.default_rng(5)
    truth = random_pose(random, shift=15)
    levels = [blobs.level(pose, spacing=(6, 6.5, 5.5), later=later) for pose, later in ((None, 0), (truth, 0.2))]
    search = FourierSearch(*levels, 0.2, QUICK)
    candidates = search.candidates()
    assert degrees_between(candidates[0], truth) < 25
    assert shift_between(candidates[0], truth) < 12

    rotations = random.integers(0, 800, 150)  # the last 300 mirror
    shifts = np.ravel_multi_index(random.integers(5, 12, (3, 150)), (QUICK.shifts,) * 3)
    fast = to_array(search.scores(torch.tensor(rotations.tolist())))[shifts, np.arange(150)]
    points = np.argwhere(np.ones((14, 14, 14))) * 10.0 - 65
    ours = blobs(points)
    brute_force = [
        np.vdot(ours, blobs(transform_points(np.linalg.inv(truth) @ pose, points)))
        for pose in search.poses(rotations, shifts)
    ]
    assert cosine(fast, brute_force) > 0.99


@pytest.mark.parametrize("share", [0.45, 1.0, 1.9])
def test_steps_that_fall_short_or_go_too_far_converge_at_once(share):
    goal = np.array([0, 0, 0, 3.0, -2, 1])
    descent = descend(lambda pose: Step(share * (goal - np.r_[0, 0, 0, pose[:3, 3]])), np.eye(4), 20, converged=0.01)
    assert len(descent.fits) <= 3
    np.testing.assert_allclose(descent.poses[:3, 3], goal[3:], atol=0.01)

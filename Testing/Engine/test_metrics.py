"""Each metric against a plain, slow statement of its formula over every voxel of the overlap."""

import numpy as np
import pytest
from scipy import ndimage

from echo_multiview.core.grid import transform_points
from echo_multiview.core.methods import METRICS, load
from echo_multiview.core.poses import from_euler
from echo_multiview.core.progress import Progress
from echo_multiview.core.settings import Settings
from echo_multiview.numerics.tensors import CPU, to_array
from echo_multiview.preparation.statistics import inspect_clip
from echo_multiview.preparation.view import View
from echo_multiview.registration.metrics.phase import BANDWIDTH, WAVELENGTH
from echo_multiview.registration.pair import Pair


@pytest.fixture(scope="module")
def pair(study):
    fixed, moving = (View(view.clip, inspect_clip(view.clip), 1.0, CPU, mask=view.mask) for view in study[::2])
    return Pair(fixed, moving, fixed.timing, moving.timing)


@pytest.fixture(scope="module")
def poses(study, pair):
    return pair.to_pose(study[2].true_pose(study[0])) @ from_euler(np.array([[0.0] * 6, [3, -2, 1, 2, 0, -3]]))


def metric(name, pair, **settings):
    return load(METRICS[name])(pair, Settings(**settings), Progress())


def overlap(images, pose):
    """The two images' values (voxels, channels) where both see, and all of the fixed one's."""
    fixed, moving = images
    sector = to_array(fixed.sector) > 0
    to_moving = np.linalg.inv(moving.grid.index_to_world) @ pose @ fixed.grid.index_to_world
    index = transform_points(to_moving, np.argwhere(sector)[:, ::-1]).T[::-1]
    *moved, seen = (
        ndimage.map_coordinates(to_array(each), index, order=1) for each in (*moving.channels, moving.sector)
    )
    whole = to_array(fixed.channels)[:, sector].T.astype(float)
    return whole[seen > 0.5], np.transpose(moved)[seen > 0.5], whole


def perimeter(vertices):
    return sum(np.linalg.norm(vertices[:, n] - vertices[:, n - 1]) for n in range(vertices.shape[1]))


def principal_components(frames, retained):
    components, singular_values, _ = np.linalg.svd(frames, full_matrices=False)
    return components[:, : 1 + np.searchsorted(np.cumsum(singular_values**2), retained * np.sum(singular_values**2))]


@pytest.mark.parametrize(
    ("form", "gamma", "retained"), [("authors", 0.1, 0.99), ("printed", 0.1, 0.99), ("authors", 0.8, 0.6)]
)
def test_pca(pair, poses, form, gamma, retained):
    pca = metric("pca", pair, form=form, gamma=gamma, retained_variance=retained)
    for pose, score in zip(poses, pca.scores(poses), strict=True):
        fixed, moving, whole = overlap(pca.images(), pose)
        basis = principal_components(fixed, retained)
        ours, theirs = basis.T @ fixed, basis.T @ moving
        distances = np.linalg.norm(ours - theirs, axis=0)
        if form == "printed":
            expected = gamma * np.sum(distances**2) + (1 - gamma) * (perimeter(ours) - perimeter(theirs))
        else:
            whole_perimeter = perimeter(principal_components(whole, retained).T @ whole)
            expected = gamma * np.sum(distances) + (1 - gamma) * (whole_perimeter - perimeter(theirs))
        assert score == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("name", ["ncc", "mask-ncc"])
def test_ncc(pair, poses, name):
    ncc = metric(name, pair)
    for pose, score in zip(poses, ncc.scores(poses), strict=True):
        fixed, moving, _ = overlap(ncc.images(), pose)
        assert score == pytest.approx(np.corrcoef(fixed[:, 0], moving[:, 0])[0, 1] ** 2, abs=0.015)


def test_ncc_does_not_reward_an_anticorrelation(study):
    clip = study[0].clip
    negative = type(clip)((256 - clip.frames.astype(int)) * (clip.frames > 0), clip.grid)
    fixed, moving = (View(each, inspect_clip(each), 1.0, CPU) for each in (clip, negative))
    pair = Pair(fixed, moving, fixed.timing, fixed.timing)
    ncc, pose = metric("ncc", pair), pair.to_pose(np.eye(4))[None]
    assert ncc.scores(pose)[0] > 0.9
    assert ncc.costs(pose)[0] > 0.9


def test_ssd(pair, poses):
    ssd = metric("ssd", pair)
    for pose, score in zip(poses, ssd.scores(poses), strict=True):
        fixed, moving, _ = overlap(ssd.images(), pose)
        assert score == pytest.approx(np.mean((fixed - moving) ** 2), rel=0.03)


def test_phase(pair, poses):
    phase = metric("phase", pair)
    for pose, score in zip(poses, phase.scores(poses), strict=True):
        fixed, moving = (values.reshape(-1, 4) for values in overlap(phase.images(), pose)[:2])
        lengths = np.linalg.norm(fixed, axis=1) * np.linalg.norm(moving, axis=1)
        p, q = (np.arctan2(np.linalg.norm(each[:, 1:], axis=1), each[:, 0]) for each in (fixed, moving))
        ours, theirs = (each[:, 1:] / np.linalg.norm(each[:, 1:], axis=1, keepdims=True) for each in (fixed, moving))
        cosine = np.sum(ours @ pose[:3, :3].T * theirs, 1)
        assert score == pytest.approx(
            np.mean(lengths * (np.cos(p) * np.cos(q) + np.sin(p) * np.sin(q) * cosine)), abs=0.005
        )


def test_the_monogenic_signal_is_a_log_gabor_band_and_its_riesz_transform(pair):
    phase = metric("phase", pair)
    image = phase.frames_at(np.zeros(1), voxel=2.9)[0].trimmed()
    detail = to_array(image.less_background(WAVELENGTH).channels[0] * image.sector)
    shape = [2 * length for length in detail.shape]
    frequency = np.meshgrid(
        *(np.fft.fftfreq(n, d) for n, d in zip(shape, image.grid.spacing[::-1], strict=True)), indexing="ij"
    )[::-1]
    radius = np.maximum(np.linalg.norm(frequency, axis=0), 1e-9)
    band = np.fft.fftn(detail, shape, (0, 1, 2)) * np.exp(
        -(np.log(radius * WAVELENGTH) ** 2) / (2 * np.log(BANDWIDTH) ** 2)
    )
    ours = phase.images()[0]
    sector = to_array(ours.sector) > 0
    band *= np.all([abs(f) <= 0.5 / step for f, step in zip(frequency, ours.grid.spacing, strict=True)], 0)
    to_index = np.linalg.inv(image.grid.index_to_world) @ ours.grid.index_to_world
    index = transform_points(to_index, np.argwhere(sector)[:, ::-1]).T[::-1]
    parts = (1, *(1j * f / radius for f in frequency))
    signal = np.array([ndimage.map_coordinates(np.fft.ifftn(band * part).real, index) for part in parts])
    energy = np.sum(signal**2, 0)
    assert np.abs(to_array(ours.channels)[:4, sector] - signal / np.sqrt(energy + energy.mean())).mean() < 0.01


def test_motion(pair, poses):
    def one_way(ours, theirs, pose):
        points, values = to_array(ours.points)[:, :8000], to_array(ours.values)[:8000, :-1]
        sampled = to_array(theirs.sampler.at(ours.points.new_tensor(pose @ points)))
        moved, seen = sampled[:, :-1], sampled[:, -1]
        misfit = np.sum((moved - values) ** 2, 1)
        weight = (seen / (1 + misfit / np.average(misfit, weights=seen)))[:, None]
        energy = np.sum(weight * values**2)
        return np.sum(weight * values * moved) / np.sqrt(energy * np.sum(weight * moved**2)), energy / np.sum(values**2)

    fixed, moving = (features.fine for features in pair.features)
    for pose, score in zip(poses, metric("motion", pair).scores(poses), strict=True):
        correlations, shares = zip(
            one_way(fixed, moving, pose), one_way(moving, fixed, np.linalg.inv(pose)), strict=True
        )
        assert score == pytest.approx(np.mean(correlations) * np.prod(shares) ** 0.25, rel=1e-3)


@pytest.mark.parametrize("name", METRICS)
def test_a_batch_scores_as_its_poses_do_alone(pair, poses, name):
    each = metric(name, pair)
    np.testing.assert_allclose(each.costs(poses, 1.0), [each.costs(pose[None], 1.0)[0] for pose in poses], rtol=1e-3)

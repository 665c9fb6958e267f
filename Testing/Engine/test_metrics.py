"""Each metric against a plain, slow statement of its formula, from the clips' own voxels and over the whole overlap."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import ndimage

from echo_multiview import Timing
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.core.methods import METRICS, load
from echo_multiview.core.poses import from_euler
from echo_multiview.core.progress import Progress
from echo_multiview.core.settings import Settings
from echo_multiview.preparation.view import prepare_views
from echo_multiview.registration.metrics.phase import BANDWIDTH, WAVELENGTH
from echo_multiview.registration.pair import TimedPair
from echo_multiview.registration.pairing.pairing import pair_frames

FRAMES = 11
SYSTOLE = 4


@pytest.fixture(scope="module")
def views(study):
    """With as many frames in both, so that frame n goes with frame n."""
    return [
        replace(view, clip=replace(view.clip, frames=view.clip.frames[chosen], frame_times=None))
        for view in study[::2]
        for chosen in [np.arange(FRAMES) * len(view.clip.frames) // FRAMES]
    ]


def paired(clips, masks=None):
    views = prepare_views(clips, masks=masks, timings=[Timing(FRAMES, 0, SYSTOLE)] * 2, kinds=["echo"] * 2)
    assert views[0].scale == 1
    return pair_frames(TimedPair.of(*views), np.eye(4))


@pytest.fixture(scope="module")
def pair(views):
    masks = [replace(view.mask, voxels=view.mask.voxels[:1], frame_numbers=(0,)) for view in views]
    return paired([view.clip for view in views], masks)


@pytest.fixture(scope="module")
def matrices(views):
    """The true pose, and one a few millimetres and degrees from it."""
    centre = views[0].clip.grid.centre
    nudges = affine(shift=centre) @ from_euler(np.array([[0.0] * 6, [3, -2, 1, 2, 0, -3]])) @ affine(shift=-centre)
    return nudges @ views[1].true_pose(views[0])


def metric(name, pair, **settings):
    return load(METRICS[name])(pair, Settings(**settings), Progress())


def scored(name, pair, matrices, **settings):
    return zip(matrices, metric(name, pair, **settings).scores(pair.to_local(matrices)), strict=True)


@dataclass
class Image:
    channels: np.ndarray
    sector: np.ndarray
    grid: object

    def blurred(self, volume, sigma):
        return ndimage.gaussian_filter(volume * 1.0, sigma / self.grid.spacing[::-1], mode="constant")

    def trimmed(self):
        return replace(self, sector=ndimage.binary_erosion(self.sector))

    def less_background(self, sigma):
        share = np.maximum(self.blurred(self.sector, sigma), 1e-4)
        backgrounds = [self.blurred(channel * self.sector, sigma) / share for channel in self.channels]
        return replace(self, channels=self.channels - backgrounds)


def smoothed(view, frames=range(FRAMES)):
    """The frames under a Gaussian of 1 mm, with the clip's brightest at 1. Its voxels are about 2 mm already."""
    image = Image(view.clip.frames[[*frames]] / view.clip.frames.max(), view.clip.frames.any(0), view.clip.grid)
    return replace(image, channels=np.array([image.blurred(frame, 1.0) for frame in image.channels]))


def overlap(fixed, moving, moving_to_fixed):
    """The two images' values (voxels, channels) where both see, and all of the fixed one's."""
    to_moving = np.linalg.inv(moving_to_fixed @ moving.grid.index_to_world) @ fixed.grid.index_to_world
    index = transform_points(to_moving, np.argwhere(fixed.sector)[:, ::-1]).T[::-1]
    *moved, seen = (ndimage.map_coordinates(each, index, order=1) for each in (*moving.channels, moving.sector * 1.0))
    whole = fixed.channels[:, fixed.sector].T
    return whole[seen > 0.5], np.transpose(moved)[seen > 0.5], whole


def perimeter(vertices):
    return sum(np.linalg.norm(vertices[:, n] - vertices[:, n - 1]) for n in range(vertices.shape[1]))


def principal_components(frames, retained):
    components, singular_values, _ = np.linalg.svd(frames, full_matrices=False)
    return components[:, : 1 + np.searchsorted(np.cumsum(singular_values**2), retained * np.sum(singular_values**2))]


@pytest.mark.parametrize(
    ("form", "gamma", "retained"), [("authors", 0.1, 0.99), ("printed", 0.1, 0.99), ("authors", 0.8, 0.6)]
)
def test_pca(views, pair, matrices, form, gamma, retained):
    images = [replace(image, channels=image.channels - image.channels.mean(0)) for image in map(smoothed, views)]
    for matrix, score in scored("pca", pair, matrices, form=form, gamma=gamma, retained_variance=retained):
        fixed, moving, whole = overlap(*images, matrix)
        basis = principal_components(fixed, retained)
        ours, theirs = basis.T @ fixed, basis.T @ moving
        distances = np.linalg.norm(ours - theirs, axis=0)
        if form == "printed":
            expected = gamma * np.sum(distances**2) + (1 - gamma) * (perimeter(ours) - perimeter(theirs))
        else:
            whole_perimeter = perimeter(principal_components(whole, retained).T @ whole)
            expected = gamma * np.sum(distances) + (1 - gamma) * (whole_perimeter - perimeter(theirs))
        assert score == pytest.approx(expected, rel=0.03)


def flattened_frame(view):
    return smoothed(view, [0]).trimmed().less_background(15.0)


def smoothed_mask(view):
    image = smoothed(view, [0]).trimmed()
    return replace(image, channels=image.blurred(view.mask.voxels[0], 1.0)[None])


@pytest.mark.parametrize(("name", "image_of"), [("ncc", flattened_frame), ("mask-ncc", smoothed_mask)])
def test_ncc(views, pair, matrices, name, image_of):
    for matrix, score in scored(name, pair, matrices):
        fixed, moving, _ = overlap(*map(image_of, views), matrix)
        assert score == pytest.approx(np.corrcoef(fixed[:, 0], moving[:, 0])[0, 1] ** 2, abs=0.015)


def test_ncc_does_not_reward_an_anticorrelation(views):
    clip = views[0].clip
    pair = paired([clip, replace(clip, frames=(256 - clip.frames.astype(int)) * (clip.frames > 0))])
    ncc, pose = metric("ncc", pair), pair.to_local(np.eye(4))[None]
    assert ncc.scores(pose)[0] > 0.9
    assert ncc.costs(pose)[0] > 0.9


def test_ssd(views, pair, matrices):
    for matrix, score in scored("ssd", pair, matrices):
        fixed, moving, _ = overlap(*(smoothed(view).trimmed() for view in views), matrix)
        assert score == pytest.approx(np.mean((fixed - moving) ** 2), rel=0.03)


def monogenic(view):
    """Of end-diastole and end-systole: a log-Gabor band and its Riesz transform, with weak signals left short."""
    image = smoothed(view, [0, SYSTOLE]).trimmed().less_background(WAVELENGTH)
    shape = [length + 16 for length in image.grid.shape]
    along_axes = (np.fft.fftfreq(n, step) for n, step in zip(shape, image.grid.spacing[::-1], strict=True))
    frequency = np.meshgrid(*along_axes, indexing="ij")[::-1]
    radius = np.maximum(np.linalg.norm(frequency, axis=0), 1e-9)
    log_gabor = np.exp(-(np.log(radius * WAVELENGTH) ** 2) / (2 * np.log(BANDWIDTH) ** 2))
    channels = []
    for frame in image.channels:
        band = np.fft.fftn(frame * image.sector, shape, (0, 1, 2)) * log_gabor
        parts = [np.fft.ifftn(band * part).real for part in (1, *(1j * f / radius for f in frequency))]
        signal = np.array(parts)[(..., *map(slice, frame.shape))]
        energy = np.sum(signal**2, 0)
        channels += [*(signal / np.sqrt(energy + energy[image.sector].mean()))]
    return replace(image, channels=np.array(channels))


def test_phase(views, pair, matrices):
    images = [*map(monogenic, views)]
    for matrix, score in scored("phase", pair, matrices):
        fixed, moving = (values.reshape(-1, 4) for values in overlap(*images, matrix)[:2])
        lengths = np.linalg.norm(fixed, axis=1) * np.linalg.norm(moving, axis=1)
        p, q = (np.arctan2(np.linalg.norm(each[:, 1:], axis=1), each[:, 0]) for each in (fixed, moving))
        ours, theirs = (each[:, 1:] / np.linalg.norm(each[:, 1:], axis=1, keepdims=True) for each in (fixed, moving))
        cosine = np.sum(ours * (theirs @ matrix[:3, :3].T), 1)
        expected = np.mean(lengths * (np.cos(p) * np.cos(q) + np.sin(p) * np.sin(q) * cosine))
        assert score == pytest.approx(expected, abs=0.005)


def motion_features(view):
    """The mean and two harmonics on blocks of 2 x 2 x 2 voxels, high-passed and evened out."""
    depth, height, width = (length // 2 for length in view.clip.grid.shape)
    blocks = view.clip.frames[:, : 2 * depth, : 2 * height, : 2 * width].reshape(-1, depth, 2, height, 2, width, 2)
    spectrum = np.fft.rfft(blocks.mean((2, 4, 6)), axis=0) / FRAMES
    parts = [spectrum[0].real, *(2 * part for wave in spectrum[1:3] for part in (wave.real, -wave.imag))]
    inside = blocks.any(0).all((1, 3, 5))
    image = Image(np.array(parts), inside, view.clip.grid.part(0.5, 2, inside.shape)).less_background(7.0)
    detail = image.channels * inside
    for group, weight in ((detail[:1], 0.25), (detail[1:], 1.0)):
        energy = np.sum(group**2, 0)
        nearby = image.blurred(energy, 12.0) / np.maximum(image.blurred(inside, 12.0), 1e-4)
        group *= weight / np.sqrt(nearby + energy[inside].mean())
    return replace(image, channels=detail).trimmed()


def test_motion(views, pair, matrices):
    def one_way(ours, theirs, matrix):
        energy = np.sum(ours.channels**2, 0)
        telling = replace(ours, sector=ours.sector & (energy > 0.6 * energy[ours.sector].mean()))
        values, moved, whole = overlap(telling, theirs, matrix)
        misfit = np.sum((moved - values) ** 2, 1)
        weight = 1 / (1 + misfit / misfit.mean())[:, None]
        seen = np.sum(weight * values**2)
        return np.sum(weight * values * moved) / np.sqrt(seen * np.sum(weight * moved**2)), seen / np.sum(whole**2)

    fixed, moving = map(motion_features, views)
    for matrix, score in scored("motion", pair, matrices):
        both_ways = one_way(fixed, moving, matrix), one_way(moving, fixed, np.linalg.inv(matrix))
        correlations, shares = zip(*both_ways, strict=True)
        assert score == pytest.approx(np.mean(correlations) * np.prod(shares) ** 0.25, rel=0.02)


@pytest.mark.parametrize("name", METRICS)
def test_a_batch_scores_as_its_poses_do_alone(pair, matrices, name):
    each, poses = metric(name, pair), pair.to_local(matrices)
    np.testing.assert_allclose(each.costs(poses, 1.0), [each.costs(pose[None], 1.0)[0] for pose in poses], rtol=1e-3)

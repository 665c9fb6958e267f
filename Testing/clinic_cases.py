"""The outside recordings with troubled rhythms and bright blood, and the measure of a pairing of frames."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

import echo_multiview
from echo_multiview.core.grid import Grid, affine, transform_points
from echo_multiview.simulation import SimulatedView
from echo_multiview.simulation.reposing import random_pose, reposed_pair
from shared_data import DATA

SUBJECTS = ("subject5", "subject6")


@cache
def kinds(subject):
    """The names of this subject's recordings, the clean "apical" first."""
    return tuple(_read_json(subject, "image_to_heart.json"))


@cache
def recording(subject, kind):
    """The drift is not known, nor the contraction of "bent", "stitched", "zoomed" and "contrast"."""
    folder = DATA / "clinic" / subject
    curve = _read_json(subject, "contraction.json")[kind]
    return SimulatedView(
        echo_multiview.read_sequence(folder / f"{kind}.mha"),
        echo_multiview.read_mask(folder / f"{kind}_lv.mha"),
        np.array(_read_json(subject, "image_to_heart.json")[kind]),
        contraction=None if curve is None else np.array(curve),
        emptying=None if curve is None else np.gradient(curve) > 0,
    )


def pairs(kind):
    """The apical view and this kind of recording, for each subject who has one."""
    return [(recording(name, "apical"), recording(name, kind)) for name in SUBJECTS if kind in kinds(name)]


def pairing_error(frame_pairing, fixed, moving):
    """The RMS difference in contraction between paired frames, over the fixed frames that have a partner."""
    weights = np.asarray(frame_pairing)
    squared_differences = np.subtract.outer(fixed.contraction, moving.contraction) ** 2
    by_fixed_frame = (weights * squared_differences).sum(1)
    return float(np.sqrt(by_fixed_frame[weights.any(1)].mean()))


def same_way_weights(frame_pairing, fixed, moving):
    """Of the weight in rows of mid-contraction frames: how much is on frames that move the same way, and all of it."""
    weights = frame_pairing[(fixed.contraction > 0.3) & (fixed.contraction < 0.7)]
    emptying = fixed.emptying[(fixed.contraction > 0.3) & (fixed.contraction < 0.7)]
    return np.array([(weights * (emptying[:, None] == moving.emptying)).sum(), weights.sum()])


def retimed_copy(clip, seed):
    """The clip and a copy, as ``reposed_pair`` makes them; and the source of each of the copy's frames.

    The copy runs for 1.3 to 2.6 beats, at a pace that changes with every frame, so some repeat and some are dropped.
    """
    random, count = np.random.default_rng(seed), len(clip.frames)
    steps = random.uniform(0.45, 1.7, int(random.uniform(1.3, 2.6) * count))
    sources = np.floor(random.uniform(0, count) + np.cumsum(steps)).astype(int) % count
    copy = replace(clip, frames=clip.frames[sources], frame_times=None)
    return reposed_pair(clip, seed)[0], reposed_pair(copy, seed)[1], sources


def echo_like_copy(cine, seed):
    """A cine MR, and a copy as a probe might see it: dark blood, speckle, a sector, other frames and a random pose."""
    random = np.random.default_rng(seed)
    motion = cine.frames.astype(np.float32).var(0)
    heart = transform_points(cine.grid.index_to_world, ndimage.center_of_mass(motion)[::-1])
    grid = Grid.from_geometry((72, 84, 84), 2.0)
    to_cine = affine(shift=heart) @ random_pose(random, shift=8) @ affine(shift=-grid.centre)
    points = transform_points(grid.index_to_world, np.indices(grid.shape).reshape(3, -1)[::-1].T)
    x, y, z = (points - grid.centre * (1, 1, 0)).T
    index = transform_points(np.linalg.inv(cine.grid.index_to_world) @ to_cine, points)
    seen = (np.maximum(abs(x), abs(y)) < 0.85 * z) & (np.linalg.norm([x, y, z], axis=0) < 142)
    seen &= ((index >= 0) & (index <= cine.grid.size - 1)).all(1)

    def grain():
        noise = ndimage.gaussian_filter(random.normal(size=grid.shape), 0.7)
        return (noise / noise.std()).ravel()[seen]

    count, speckle = random.integers(11, 17), grain()
    muscle, blood = np.percentile(cine.frames[0][motion > np.percentile(motion, 90)], [20, 85])
    frames = np.zeros((count, len(points)), np.uint8)
    for number, frame in enumerate(frames):
        source = cine.frames[round(number * len(cine.frames) / count)].astype(np.float32)
        darkness = (ndimage.map_coordinates(source, index[seen].T[::-1], order=1) - muscle) / (blood - muscle)
        frame[seen] = ((150 - 125 * darkness.clip(0, 1)) * np.exp(0.25 * speckle + 0.2 * grain())).clip(1, 255)
    copy = echo_multiview.Clip(frames.reshape(count, *grid.shape), grid, "echo-like")
    return SimulatedView(cine, None, np.eye(4)), SimulatedView(copy, None, to_cine)


def _read_json(subject, name):
    return json.loads((DATA / "clinic" / subject / name).read_text())

"""The outside recordings with troubled rhythms and bright blood, and the measure of a pairing of frames."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

import echo_multiview
from echo_multiview.simulation import SimulatedView
from echo_multiview.simulation.reposing import reposed_pair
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


def _read_json(subject, name):
    return json.loads((DATA / "clinic" / subject / name).read_text())

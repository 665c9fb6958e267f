"""Clips from outside the project, kept beside the checkout or where ECHO_MULTIVIEW_DATA points."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np

import echo_multiview
from echo_multiview.core.grid import affine
from echo_multiview.core.poses import from_twists
from echo_multiview.evaluation import KnownPose
from echo_multiview.simulation import WINDOWS, SimulatedView

DATA = Path(os.environ.get("ECHO_MULTIVIEW_DATA", Path(__file__).parents[2] / "shared" / "data"))
SUBJECTS = ("subject1", "subject2", "subject4")
NEAR = [("apical", "offaxis1"), ("apical", "offaxis2"), ("apical", "narrow")]
FAR = [("apical", "parasternal"), ("apical", "subcostal"), ("parasternal", "subcostal"), ("narrow", "parasternal")]
REAL_CLIPS = ("neuralcmf-apical/even_planes.mha", "itksnap-tee/img4d_11f.nii.gz", "greedy-tee/img4d.nii.gz")


@cache
def subject(name):
    folder = DATA / "simulated" / name
    poses = json.loads((folder / "image_to_heart.json").read_text())
    return {
        view: SimulatedView(
            echo_multiview.read_sequence(folder / f"{view}.mha"),
            echo_multiview.read_mask(folder / f"{view}_lv.nrrd"),
            np.array(poses[view]),
        )
        for view in WINDOWS
    }


def pairs(windows):
    return [(subject(name)[fixed], subject(name)[moving]) for name in SUBJECTS for fixed, moving in windows]


def real_clip(name):
    return echo_multiview.read_sequence(DATA / "real" / name)


def error(fixed, moving, moving_to_fixed):
    return KnownPose(fixed.clip, moving.clip, moving.true_pose(fixed)).error(moving_to_fixed)


def off_the_truth(fixed, moving, seed):
    """The true pose, turned by 5 degrees about the fixed volume's centre and shifted by 5 mm."""
    directions = np.random.default_rng(seed).normal(size=(2, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    centre = fixed.clip.grid.centre
    nudge = from_twists(np.concatenate([np.radians(5) * directions[0], 5 * directions[1]]))
    return affine(shift=centre) @ nudge @ affine(shift=-centre) @ moving.true_pose(fixed)

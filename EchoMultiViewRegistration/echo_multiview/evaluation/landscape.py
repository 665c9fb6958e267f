"""The metric landscape of Peressutti et al.: each metric over two shifts and an angle, on a 2D+t pair."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.clip import Clip
from ..core.grid import Floats, Grid, Matrix, MovingToFixed, affine, transform_points
from ..core.methods import METRICS, load
from ..core.poses import from_euler
from ..core.progress import Progress
from ..core.result import Result
from ..core.settings import Settings
from ..preparation.carrying import resample_frames
from ..preparation.view import prepare_views
from ..registration.pairing.pairing import paired_as_in

STEPS = np.arange(-30.0, 31, 5)  # mm and degrees
TRUE_POSE = (20.0, 0.0, 0.0)
_METRICS = {
    "ssd": Settings(metric="ssd"),
    "phase": Settings(metric="phase"),
    "pca": Settings(metric="pca"),
    "pca, as printed": Settings(metric="pca", form="printed"),
}


def landscape(fixed: Clip, moving: Clip, result: Result, truth: Matrix | None = None) -> dict[str, Floats]:
    """By metric, costs ``[x, y, angle]`` at ``STEPS``, scaled to 0..1.

    As in the paper, both views are cut along one plane and then set ``TRUE_POSE`` apart. The plane passes through
    the heart and, in 3D, holds the fixed grid's i and k axes.
    """
    plane = fixed.grid
    if not plane.is_planar:
        row = round(transform_points(np.linalg.inv(plane.index_to_world), result.heart_centre or plane.centre)[1])
        plane = Grid(
            (1, plane.shape[0], plane.shape[2]), plane.part((0, row, 0), 1, plane.shape).index_to_world[:, [0, 2, 1, 3]]
        )
    flat = Grid.from_geometry(plane.shape, plane.spacing)
    flat = flat.moved(affine(shift=-flat.centre))
    aligned = moving.moved(result.moving_to_fixed if truth is None else truth)
    clips = [replace(clip, frames=np.stack([*resample_frames(clip, plane)]), grid=flat) for clip in (fixed, aligned)]
    clips[1] = clips[1].moved(affine(shift=np.negative(TRUE_POSE)))

    pair = paired_as_in(result, *prepare_views(clips))
    parameters = np.zeros((len(STEPS) ** 3, 6))
    parameters[:, [3, 4, 2]] = np.stack(np.meshgrid(STEPS, STEPS, STEPS, indexing="ij"), -1).reshape(-1, 3)
    poses = pair.to_local(MovingToFixed(from_euler(parameters)))
    landscapes = {}
    for name, settings in _METRICS.items():
        costs = load(METRICS[settings.metric_name()])(pair, settings, Progress()).costs(poses, 0.5)
        costs = np.where(np.isfinite(costs), costs, np.nan).reshape(len(STEPS), len(STEPS), -1)
        landscapes[name] = (costs - np.nanmin(costs)) / (np.nanmax(costs) - np.nanmin(costs))
    return landscapes

"""Pairs with a known pose, made from any one clip."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..core.clip import Clip
from ..core.grid import Floats, Grid, Matrix, affine, transform_points
from ..core.poses import from_euler
from ..preparation.carrying import resample_frames
from .study import SimulatedView


def random_pose(random: np.random.Generator, centre: ArrayLike = 0.0, shift: float = 30.0) -> Matrix:
    """Any orientation about ``centre``, and up to ``shift`` mm along each axis."""
    rotation = Rotation.from_quat(random.normal(size=4)).as_matrix()
    return affine(rotation, np.add(centre, random.uniform(-shift, shift, 3))) @ affine(shift=np.negative(centre))


def cut(clip: Clip, normal: Floats, beyond: float) -> Clip:
    """Blank what lies further than ``beyond`` along ``normal``."""
    return replace(clip, frames=clip.frames * (heights(clip.grid, normal) <= beyond))


def heights(grid: Grid, normal: Floats) -> Floats:
    """How far along ``normal`` each voxel lies."""
    per_i, per_j, per_k, origin = normal @ grid.index_to_world[:3]
    k, j, i = np.ogrid[: grid.shape[0], : grid.shape[1], : grid.shape[2]]
    return origin + per_i * i + per_j * j + per_k * k


def repose(clip: Clip, pose: Matrix, random: np.random.Generator, noise: float = 0.0) -> Clip:
    """The clip moved by ``pose`` and resampled on an upright grid, with noise of that share of its brightest."""
    sector = (clip.frames != 0).any(0)
    points = transform_points(pose @ clip.grid.index_to_world, np.argwhere(sector)[:, ::-1])
    spacing = np.full(3, min(np.median(clip.grid.spacing), clip.grid.spacing.mean()))
    size = np.ceil(np.ptp(points, axis=0) / spacing - 1e-6).astype(int) + 1
    grid = Grid.from_geometry(tuple(size[::-1].tolist()), spacing, points.min(0))
    frames = np.stack([*resample_frames(clip.moved(pose), grid)]).astype(np.float32)
    if noise:
        seen = (frames != 0).any(0)
        added = random.standard_normal((len(frames), seen.sum()), np.float32) * noise * float(clip.frames.max())
        frames[:, seen] = np.maximum(frames[:, seen] + added, 0)
    return Clip(frames, grid, f"{clip.name}_reposed", clip.frame_times)


def same_view_pair(clip: Clip, seed: int) -> tuple[SimulatedView, SimulatedView]:
    """As in Peressutti et al.: the clip, and a copy moved by up to 20 mm and 30 degrees along and about each axis."""
    random = np.random.default_rng(seed)
    limits = (0, 0, 30, 20, 20, 0) if clip.grid.is_planar else (30, 30, 30, 20, 20, 20)
    pose = (
        affine(shift=clip.grid.centre) @ from_euler(random.uniform(-1, 1, 6) * limits) @ affine(shift=-clip.grid.centre)
    )
    return SimulatedView(clip, None, np.eye(4)), SimulatedView(repose(clip, pose, random), None, np.linalg.inv(pose))


def reposed_pair(clip: Clip, seed: int, noise: float = 0.04) -> tuple[SimulatedView, SimulatedView]:
    """Two copies with a fifth of the sector cut from opposite sides, the second at a random pose and noisy."""
    random = np.random.default_rng(seed)
    normal = random.normal(size=3)
    low, high = np.percentile(heights(clip.grid, normal)[(clip.frames != 0).any(0)], [20, 80])
    pose = random_pose(random, clip.grid.centre)
    moving = repose(cut(clip, -normal, -low), pose, random, noise)
    return SimulatedView(cut(clip, normal, high), None, np.eye(4)), SimulatedView(moving, None, np.linalg.inv(pose))

"""Pairs that are hard or impossible to align, for testing and calibrating the verdict."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from echo_multiview.core.grid import affine, transform_points
from echo_multiview.simulation.reposing import cut, heights


def with_frames(view, frames):
    return replace(view, clip=replace(view.clip, frames=frames, frame_times=None))


def sector_of(view):
    return view.clip.frames.max(0) > 0


def with_overlap(fixed, moving, overlap, random):
    """Both views cut back, across the heart, until they share that much of the smaller one; or less than nothing."""
    to_fixed = moving.true_pose(fixed)
    normal = random.normal(size=3)
    normal /= np.linalg.norm(normal)
    grids = fixed.clip.grid, moving.clip.grid.moved(to_fixed)
    sectors = sector_of(fixed), sector_of(moving)
    fixed_heights, moving_heights = (heights(grid, normal)[sector] for grid, sector in zip(grids, sectors, strict=True))
    to_moving_index = np.linalg.inv(grids[1].index_to_world) @ grids[0].index_to_world
    indices = transform_points(to_moving_index, np.argwhere(sectors[0])[:, ::-1])
    shared = fixed_heights[ndimage.map_coordinates(sectors[1], indices.T[::-1], order=0)]
    middle = np.median(shared)

    def achieved(half):
        smaller = min((fixed_heights <= middle + half).sum(), (moving_heights >= middle - half).sum())
        return (abs(shared - middle) <= half).sum() / smaller

    half = min(np.arange(0, 120, 0.5), key=lambda half: abs(achieved(half) - overlap)) if overlap > 0 else -3.0
    moved = cut(moving.clip.moved(to_fixed), -normal, half - middle)
    return with_frames(fixed, cut(fixed.clip, normal, middle + half).frames), with_frames(moving, moved.frames)


def noisy(view, level, random):
    frames = view.clip.frames + level * random.standard_normal(view.clip.frames.shape, np.float32)
    return with_frames(view, (frames.clip(1, 255) * sector_of(view)).astype(np.uint8))


def clutter_only(view, random):
    """Haze that fades with depth and flickers, with no heart behind it."""
    shape = view.clip.frames.shape
    still = ndimage.gaussian_filter(random.standard_normal(shape[1:], np.float32), (1, 3, 3))
    haze = np.linspace(170, 50, shape[1])[:, None, None] * (1 + 0.25 * still / still.std())
    return noisy(with_frames(view, np.broadcast_to(haze.clip(1, 255) * sector_of(view), shape)), 12, random)


def frozen(view, random):
    """One frame throughout, under fresh noise."""
    frames = view.clip.frames
    return noisy(with_frames(view, frames[[random.integers(len(frames))] * len(frames)]), 4, random)


def mirrored(view, random):
    return with_frames(view, np.flip(view.clip.frames, random.integers(2, 4)).copy())


def with_wrong_spacing(view, factors):
    return replace(view, clip=view.clip.moved(affine(np.eye(3) * factors)))


def retimed(view, roll=0, beats=1.0, step=1):
    count = len(view.clip.frames)
    return with_frames(view, view.clip.frames[((np.arange(round(beats * count)) + roll) % count)[::step]])

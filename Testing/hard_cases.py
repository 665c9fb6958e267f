"""Pairs that are hard or impossible to align, for testing and calibrating the verdict."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from echo_multiview.core.grid import Grid, affine, transform_points
from echo_multiview.core.poses import from_euler
from echo_multiview.preparation.carrying import resample_frames
from echo_multiview.simulation import SimulatedView
from echo_multiview.simulation.reposing import cut, heights


def with_frames(view, frames):
    return replace(view, clip=replace(view.clip, frames=frames, frame_times=None))


def sector_of(view):
    return view.clip.frames.max(0) > 0


def with_overlap(fixed, moving, overlap, random, normal=None):
    """Both views cut back, across the heart, until they share that much of the smaller one; or less than nothing."""
    normal = _direction(random) if normal is None else normal
    fixed_heights, moving_heights, shared = _heights(fixed, moving, normal)
    middle = np.median(shared)

    def achieved(half):
        smaller = min((fixed_heights <= middle + half).sum(), (moving_heights >= middle - half).sum())
        return (abs(shared - middle) <= half).sum() / smaller

    half = min(np.arange(0, 120, 0.5), key=lambda half: abs(achieved(half) - overlap)) if overlap > 0 else -3.0
    return _cut_back(fixed, moving, normal, middle, half)


def with_slab(fixed, moving, thickness, random, normal=None):
    """Both views cut back, across the heart, to a common slab of that many millimetres."""
    normal = _direction(random) if normal is None else normal
    *_, shared = _heights(fixed, moving, normal)
    return _cut_back(fixed, moving, normal, np.median(shared), thickness / 2)


def clicks(fixed, moving, random, count=4, error=3.0):
    """Keywords for ``register``: points spread over what both views see, each clicked that far off in one of them."""
    to_moving = np.linalg.inv(moving.true_pose(fixed))
    points = transform_points(fixed.clip.grid.index_to_world, np.argwhere(sector_of(fixed))[:, ::-1])
    indices = transform_points(np.linalg.inv(moving.clip.grid.index_to_world) @ to_moving, points)
    shared = points[ndimage.map_coordinates(sector_of(moving), indices.T[::-1], order=0)]
    draws = shared[random.integers(len(shared), size=(10, count))]
    chosen = max(draws, key=lambda draw: np.linalg.svd(draw - draw.mean(0), compute_uv=False)[1])
    slips = error * np.array([_direction(random) for _ in chosen])
    return {"fixed_landmarks": chosen, "moving_landmarks": transform_points(to_moving, chosen + slips)}


def _direction(random):
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def _heights(fixed, moving, normal):
    """Along the normal: of the fixed sector's voxels, of the moving one's, and of those that both see."""
    grids = fixed.clip.grid, moving.clip.grid.moved(moving.true_pose(fixed))
    sectors = sector_of(fixed), sector_of(moving)
    fixed_heights, moving_heights = (heights(grid, normal)[sector] for grid, sector in zip(grids, sectors, strict=True))
    to_moving_index = np.linalg.inv(grids[1].index_to_world) @ grids[0].index_to_world
    indices = transform_points(to_moving_index, np.argwhere(sectors[0])[:, ::-1])
    return fixed_heights, moving_heights, fixed_heights[ndimage.map_coordinates(sectors[1], indices.T[::-1], order=0)]


def _cut_back(fixed, moving, normal, middle, half):
    moved = cut(moving.clip.moved(moving.true_pose(fixed)), -normal, half - middle)
    return with_frames(fixed, cut(fixed.clip, normal, middle + half).frames), with_frames(moving, moved.frames)


def cut_in_heart(view, normal, beyond):
    """Blank what lies further than ``beyond`` along ``normal``, in the heart's own frame."""
    return with_frames(view, cut(view.clip.moved(view.to_heart), np.array(normal, float), beyond).frames)


def one_frame(view, frame=0):
    return with_frames(view, view.clip.frames[[frame]])


def cropped(view, share, random):
    """A box around some point near the sector's middle, whose sides are that share of the sector's."""
    voxels = np.argwhere(sector_of(view))
    sides = np.maximum(np.round(share * np.ptp(voxels, axis=0)), 1).astype(int)
    middle = voxels.mean(0) + random.uniform(-0.6, 0.6, 3) * voxels.std(0)
    k, j, i = first = np.round(middle - sides / 2).clip(0).astype(int)
    frames = view.clip.frames[:, k : k + sides[0], j : j + sides[1], i : i + sides[2]]
    grid = view.clip.grid.part(first[::-1], 1, frames.shape[1:])
    return replace(view, clip=replace(view.clip, frames=frames.copy(), grid=grid))


def long_axis_plane(view, random):
    """A 2D grid through the sector's middle, along the grid's k axis and at any bearing about it."""
    grid = view.clip.grid
    middle = transform_points(grid.index_to_world, np.argwhere(sector_of(view)).mean(0)[::-1])
    bearing = random.uniform(0, 2 * np.pi)
    across, down = grid.direction @ [np.cos(bearing), np.sin(bearing), 0], grid.direction[:, 2]
    step = min(grid.spacing.min(), 2.0)
    side = round((grid.size * grid.spacing).max() / step)
    axes = np.stack([across, down, np.cross(across, down)], 1)
    return Grid.from_geometry((1, side, side), step, middle - (across + down) * step * side / 2, axes)


def as_plane(view, plane, random):
    """The 2D cine that the view shows on that grid, under a header that is turned and shifted within the plane."""
    frames = np.stack([*resample_frames(view.clip, plane)])
    pose = from_euler(random.uniform(-1, 1, 6) * (0, 0, 180, 20, 20, 0))
    header = Grid.from_geometry(plane.shape, plane.spacing).moved(pose)
    to_heart = view.to_heart @ plane.index_to_world @ np.linalg.inv(header.index_to_world)
    return SimulatedView(replace(view.clip, frames=frames, grid=header), None, to_heart)


def planes(fixed, moving, random):
    """The same plane of the heart, as each view shows it."""
    plane = long_axis_plane(fixed, random)
    return as_plane(fixed, plane, random), as_plane(moving, plane.moved(fixed.true_pose(moving)), random)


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

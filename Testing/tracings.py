"""Masks as users draw them, and their measures, worked out with numpy and scipy alone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from echo_multiview import Mask
from echo_multiview.core.grid import transform_points


def only_frames(mask, frames):
    return Mask(mask.voxels[[mask.frame_numbers.index(frame) for frame in frames]], mask.grid, mask.name, tuple(frames))


def volumes_ml(mask):
    return mask.voxels.sum((1, 2, 3)) * mask.grid.voxel_volume / 1000


def cut_off(view, share, side, axis=0):
    """The view, blind beyond a plane across that axis of the heart, so that it sees that share of the ventricle."""
    grid = view.clip.grid
    indices = np.moveaxis(np.indices(grid.shape)[::-1], 0, -1)
    along = side * transform_points(view.to_heart @ grid.index_to_world, indices)[..., axis]
    seen = along <= np.quantile(along[view.mask.voxels[volumes_ml(view.mask).argmax()]], share)
    clip, mask = replace(view.clip, frames=view.clip.frames * seen), replace(view.mask, voxels=view.mask.voxels & seen)
    return replace(view, clip=clip, mask=mask)


def dice_where_both_see(fixed, moving, result, carried):
    """Of the fixed view's own mask and the carried one, for each frame that this has."""
    to_moving = np.linalg.inv(result.moving_to_fixed @ moving.clip.grid.index_to_world) @ fixed.clip.grid.index_to_world
    places = transform_points(to_moving, np.moveaxis(np.indices(fixed.clip.grid.shape)[::-1], 0, -1))
    sectors = [ndimage.binary_fill_holes(view.clip.frames.any(0)) for view in (fixed, moving)]
    both = sectors[0] & ndimage.map_coordinates(sectors[1], np.moveaxis(places, -1, 0)[::-1], order=0)
    own = only_frames(fixed.mask, carried.frame_numbers).voxels & both
    theirs = carried.voxels & both
    return 2 * (own & theirs).sum((1, 2, 3)) / (own.sum((1, 2, 3)) + theirs.sum((1, 2, 3)))

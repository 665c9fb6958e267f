"""Measures of a fused clip, and cases with a known answer."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from echo_multiview import Clip
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.numerics.resampling import bounding_box
from echo_multiview.preparation.carrying import carry_frames, carry_mask
from echo_multiview.simulation.reposing import cut, heights, repose
from hard_cases import sector_of
from known_deformation import KnownDeformation


def on_fixed_grid(fused, fixed):
    i, j, k = np.linalg.solve(fused.grid.index_to_world, fixed.grid.index_to_world)[:3, 3].round().astype(int)
    depth, height, width = fixed.grid.shape
    return fused.frames[:, k : k + depth, j : j + height, i : i + width]


class Ventricle:
    """The cavity (its mask less 4 mm) and the wall (2 to 8 mm outside it) in one frame, where the view sees them."""

    def __init__(self, view, frame=0):
        spacing = view.clip.grid.spacing[::-1]
        drawn = view.mask.voxels[view.mask.frame_numbers.index(frame)]
        self._box = bounding_box(drawn, margin=int(10 / spacing.min()) + 1)
        mask = drawn[self._box]
        outside = ndimage.distance_transform_edt(~mask, spacing) - ndimage.distance_transform_edt(mask, spacing)
        outside[view.clip.frames.max(0)[self._box] == 0] = np.nan
        voxel = spacing.max() + 1e-6
        self._regions = (
            outside < -4,
            (outside > 2) & (outside <= 8),
            (outside < 0) & (outside >= -voxel),
            (outside > 0) & (outside <= voxel),
        )

    def contrast_and_sharpness(self, volume):
        """The contrast over the pooled noise of both, and the share of it that is reached across the mask's border."""
        cavity, wall, inner, outer = (volume[self._box][region].astype(float) for region in self._regions)
        contrast = wall.mean() - cavity.mean()
        return np.array([contrast / np.sqrt(wall.var() + cavity.var()), (outer.mean() - inner.mean()) / contrast])


def volume_errors(fused, views):
    """(moving views, frames): each carried cavity's volume over the fixed view's, less 1, where both views see.

    NaN where a view has no partner or no drawing, or sees less than half of the cavity.
    """
    fixed = views[0]
    cavities = dict(zip(fixed.mask.frame_numbers, fixed.mask.voxels, strict=True))
    errors = np.full((len(fused.mappings) - 1, len(fixed.clip.frames)), np.nan)
    by_name = {view.clip.name: view for view in views}
    for row, name, mapping in zip(errors, fused.view_names[1:], fused.mappings[1:], strict=True):
        view = by_name[name]
        sector = np.broadcast_to(ndimage.binary_erosion(sector_of(view)), view.clip.frames.shape)
        seen = carry_frames(Clip(sector, view.clip.grid), mapping, fixed.clip.grid, "nearest")
        both = np.stack([*seen]) & sector_of(fixed)
        carried = carry_mask(view.mask, mapping, fixed.clip.grid)
        for frame, cavity in zip(carried.frame_numbers, carried.voxels, strict=True):
            if frame in cavities and (truth := (cavities[frame] & both[frame]).sum()) > cavities[frame].sum() / 2:
                row[frame] = (cavity & both[frame]).sum() / truth - 1
    return errors


def true_pairing(fixed, moving):
    """Each fixed frame between the two moving frames that bracket its true contraction, if possible in its stroke."""
    weights = np.zeros((len(fixed.contraction), len(moving.contraction)))
    steps = np.diff(moving.contraction)
    for row, wanted, is_emptying in zip(weights, fixed.contraction, fixed.emptying, strict=True):
        fractions = (wanted - moving.contraction[:-1]) / steps
        costs = np.where((fractions >= 0) & (fractions <= 1), ((steps > 0) != is_emptying) + abs(steps), np.inf)
        if np.isfinite(costs[frame := costs.argmin()]):
            row[frame : frame + 2] = 1 - fractions[frame], fractions[frame]
    return weights


def cut_bent_and_reposed(clip, seed):
    """Two parts of a clip that share a third of it. The second is bent by 3 mm, begun later in the beat, and moved.

    Also returns each voxel's distance from the nearer cut, in millimetres.
    """
    random, grid = np.random.default_rng(seed), clip.grid
    normal = grid.direction[:, seed % 2]
    height = heights(grid, normal)
    low, high = np.percentile(height[clip.frames.max(0) > 0], [33, 67])
    known = KnownDeformation(clip, largest=3.0, seed=seed)
    frames = np.roll([known.bend(frame) for frame in clip.frames], len(clip.frames) // 3, 0).astype(clip.frames.dtype)
    second = cut(Clip(frames, grid, "second"), -normal, -low)
    pose = affine(Rotation.random(random_state=random).as_matrix(), random.normal(0, 30, 3))
    return cut(clip, normal, high), repose(second, pose, random), np.minimum(abs(height - low), abs(height - high))


def smallest_jacobian(deformation):
    grid = deformation.grid
    points = transform_points(grid.index_to_world, np.random.default_rng(0).uniform(0, grid.size - 1, (20000, 3)))
    columns = [(deformation(points + 0.01 * axis) - deformation(points - 0.01 * axis)) / 0.02 for axis in np.eye(3)]
    return np.linalg.det(np.stack(columns, -1)).min()

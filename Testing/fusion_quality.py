"""Contrast-to-noise and sharpness around the left ventricle."""

import numpy as np
from scipy import ndimage


def on_fixed_grid(fused, fixed):
    i, j, k = np.linalg.solve(fused.grid.index_to_world, fixed.grid.index_to_world)[:3, 3].round().astype(int)
    depth, height, width = fixed.grid.shape
    return fused.frames[:, k : k + depth, j : j + height, i : i + width]


def contrast_and_sharpness(frame, view):
    """Between the cavity (the mask less 4 mm) and the wall (2 to 8 mm outside it), where ``view`` sees.

    Returns the contrast over the pooled noise of both, the share of the contrast reached across the mask's border,
    and the contrast over the cavity's noise alone.
    """
    mask, spacing = view.mask.voxels[0], view.clip.grid.spacing[::-1]
    outside = ndimage.distance_transform_edt(~mask, spacing) - ndimage.distance_transform_edt(mask, spacing)
    outside[view.clip.frames.max(0) == 0] = np.nan
    voxel = spacing.max() + 1e-6
    regions = (
        outside < -4,
        (outside > 2) & (outside <= 8),
        (outside < 0) & (outside >= -voxel),
        (outside > 0) & (outside <= voxel),
    )
    cavity, wall, inner, outer = (frame[region].astype(float) for region in regions)
    contrast = wall.mean() - cavity.mean()
    return np.array(
        [
            contrast / np.sqrt(wall.var() + cavity.var()),
            (outer.mean() - inner.mean()) / contrast,
            contrast / cavity.std(),
        ]
    )

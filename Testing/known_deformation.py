"""A frame bent by a known smooth field, and how much of that a registration takes out."""

import numpy as np
from scipy import ndimage

from echo_multiview import Clip


class KnownDeformation:
    """``fixed`` shows at x what ``moving`` has at x + u(x). The field's waves are 120 to 200 mm long."""

    def __init__(self, clip, largest=5.0, seed=0):
        random, grid = np.random.default_rng(seed), clip.grid
        k, j, i = (
            axis * step
            for axis, step in zip(np.indices(grid.shape, np.float32, sparse=True), grid.spacing[::-1], strict=True)
        )
        field = np.zeros((3, *grid.shape), np.float32)
        for component in [*field] * 2:
            wave = random.normal(size=3)
            wave *= 2 * np.pi / random.uniform(120, 200) / np.linalg.norm(wave)
            component += np.sin(wave[0] * i + wave[1] * j + wave[2] * k + random.uniform(0, 7))
        sector = clip.frames.max(0) > 0
        field *= largest / np.linalg.norm(field[:, sector], axis=0).max()
        index = np.indices(grid.shape, np.float32) + (field / grid.spacing[:, None, None, None])[::-1]
        seen = ndimage.map_coordinates(sector.astype(np.float32), index, order=1) > 0.99
        self._index, self._seen = index, seen
        self.fixed = Clip(self.bend(clip.frames[0])[None], grid, "bent")
        self.moving = Clip(clip.frames[:1], grid, "straight")
        voxels = random.permutation(np.argwhere(seen))[:3000]
        self.points = voxels[:, ::-1] * grid.spacing + grid.origin
        self.displacements = field[(slice(None), *voxels.T)].T

    def bend(self, frame):
        return ndimage.map_coordinates(frame, self._index, order=1) * self._seen

    def removed(self, moved_points):
        left = np.linalg.norm(moved_points - self.points - self.displacements, axis=1)
        return 1 - left.mean() / np.linalg.norm(self.displacements, axis=1).mean()

"""A view's mask, ready to be sampled."""

from __future__ import annotations

import numpy as np

from ..core.clip import Mask
from ..core.errors import InputError
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.tensors import to_tensor
from .field_of_view import FieldOfView


class Drawings:
    """By the number of the frame: a sampler of what is drawn on it, made when first asked for."""

    def __init__(self, mask: Mask | None, field_of_view: FieldOfView, view_name: str) -> None:
        self._mask, self._field_of_view, self._view_name = mask, field_of_view, view_name
        self._samplers: dict[int, Sampler] = {}
        self.frames = mask.frame_numbers if mask else ()

    def __getitem__(self, frame: int) -> Sampler:
        if frame not in self._samplers:
            self._samplers[frame] = self._cropped(frame)
        return self._samplers[frame]

    def _cropped(self, frame: int) -> Sampler:
        assert self._mask is not None
        voxels = self._mask.voxels[self.frames.index(frame)]
        spans = [np.flatnonzero(voxels.any(other_axes)) for other_axes in ((1, 2), (0, 2), (0, 1))]
        box = to_tensor(
            voxels[tuple(slice(span[0], span[-1] + 1) for span in spans)], self._field_of_view.voxels.device
        )
        grid = self._mask.grid.part([span[0] for span in spans[::-1]], 1, tuple(box.shape))
        if not self._field_of_view.contains(voxel_points(grid, box.flatten().nonzero()[:, 0])).any():
            raise InputError(
                f"The mask '{self._mask.name}' lies outside the sector of '{self._view_name}'; "
                "check that it was drawn on that view."
            )
        return Sampler([box], grid)

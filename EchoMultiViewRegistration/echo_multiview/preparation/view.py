"""A clip made ready for registration, once, however many others it is compared with."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Floats, Grid, Matrix, affine, nearest_orthogonal
from ..core.timing import Timing, find_timing, harmonic_weights, nearest_frame
from ..numerics.devices import batch_size
from ..numerics.filters import block_sums
from ..numerics.sampler import Sampler, voxel_points
from ..numerics.tensors import to_array, to_tensor
from .features import FEATURE_VOXEL, Features
from .sector import find_sector
from .statistics import ClipStatistics


class View:
    """Everything here lies in the view's *local frame*, which ``to_world`` relates to the header's.

    That frame is centred on the moving tissue, follows the grid's axes, and is scaled so that a heart has an
    adult's size in it. So results cannot depend on where a header puts the clip, float32 is enough however
    far off that is, and one set of lengths serves every heart.
    """

    def __init__(
        self,
        clip: Clip,
        statistics: ClipStatistics,
        scale: float,
        device: torch.device,
        timing: Timing | None = None,
        mask: Mask | None = None,
    ) -> None:
        if statistics.brightest == statistics.darkest:
            raise InputError(f"'{clip.name}' is blank: it shows nothing that could be aligned.")
        self.clip, self.statistics, self.scale, self.device, self.mask = clip, statistics, scale, device, mask
        self.frame_positions = clip.frame_positions
        self.timing_is_given = timing is not None
        self.timing = timing or (
            Timing(len(clip.frames))
            if statistics.is_still
            else find_timing(statistics.gram, statistics.brightness, self.frame_positions)
        )
        self.skip, self._block = _skip_and_block(clip.grid, scale)
        self._harmonics, has_echo = self._mix_frames(harmonic_weights(self.frame_positions, self.timing))
        self.sector = find_sector(has_echo)
        self._inside = block_sums(self.sector.view(torch.uint8), self._block) == int(self._block.prod())
        if int(self._inside.sum()) < 50:
            raise InputError(f"'{clip.name}' is too thin or too small to align: it covers almost no volume.")

        self.to_world: Matrix = affine(scale * _right_handed_axes(clip.grid), self._heart_centre())
        self.grid = self.localise(clip.grid)
        self.sector_grid = self.grid.part(0, self.skip, tuple(self.sector.shape))
        self._still_features: dict[int, Features] = {}
        self._drawings: dict[int, Sampler] = {}

    def localise(self, world_grid: Grid) -> Grid:
        return world_grid.moved(np.linalg.inv(self.to_world))

    @cached_property
    def motion_features(self) -> Features:
        return Features(self._harmonics, self._inside, self._block_grid(self.grid))

    def still_features(self, timing: Timing, phase: float) -> Features:
        """Of the frame at that phase alone, for when this view or the other shows no motion."""
        frame = nearest_frame(self.frame_positions, timing, phase)
        if frame not in self._still_features:
            is_frozen = (
                self.statistics.is_still and len(self.frame_positions) > 2
            )  # so its mean is that frame, with less noise
            volume = (
                self._harmonics[:1] if is_frozen else self._mix_frames(np.eye(len(self.frame_positions))[[frame]])[0]
            )
            self._still_features[frame] = Features(volume, self._inside, self._block_grid(self.grid))
        return self._still_features[frame]

    def sees(self, points: Tensor) -> Tensor:
        """Whether each of the homogeneous points lies in the sector."""
        return self._sector_sampler.nearest_at(points)[:, 0].bool()

    def drawing(self, number: int) -> Sampler:
        """Of one of the mask's drawings, cropped to what is drawn."""
        assert self.mask is not None
        if number not in self._drawings:
            voxels = self.mask.voxels[number]
            spans = [np.flatnonzero(voxels.any(other_axes)) for other_axes in ((1, 2), (0, 2), (0, 1))]
            box = to_tensor(voxels[tuple(slice(span[0], span[-1] + 1) for span in spans)], self.device)
            grid = self.localise(self.mask.grid).part([span[0] for span in spans[::-1]], 1, tuple(box.shape))
            if not self.sees(voxel_points(grid, box.flatten().nonzero()[:, 0])).any():
                raise InputError(
                    f"The mask '{self.mask.name}' lies outside the sector of '{self.clip.name}'; "
                    "check that it was drawn on that view."
                )
            self._drawings[number] = Sampler([box], grid)
        return self._drawings[number]

    def mask_phases(self, timing: Timing) -> Floats:
        return timing.phase(self.frame_positions[list(self.mask.frame_numbers if self.mask else ())])

    @cached_property
    def _sector_sampler(self) -> Sampler:
        return Sampler(self.sector[None].view(torch.uint8), self.sector_grid)

    @cached_property
    def sector_points(self) -> Tensor:
        """Homogeneous points that fill the sector evenly."""
        every_third = self.sector[::3, ::3, ::3]
        return voxel_points(
            self.sector_grid.part(0, 3, tuple(every_third.shape)), every_third.flatten().nonzero()[:, 0]
        )

    @property
    def sector_volume(self) -> float:
        return self.sector_points.shape[1] * 27 * self.sector_grid.voxel_volume

    def _block_grid(self, grid: Grid) -> Grid:
        return grid.part(self.skip * (self._block - 1) / 2, self.skip * self._block, tuple(self._inside.shape))

    def _mix_frames(self, weights: Floats) -> tuple[Tensor, Tensor]:
        """Mixes of the frames, summed over blocks; and which voxels of the first mix differ from the padding.

        This is the only pass over the voxels that ``auto`` makes. A CPU takes it in slabs that fit its cache.
        """
        skip_i, skip_j, skip_k = self.skip.tolist()
        voxels = self.clip.frames[:, ::skip_k, ::skip_j, ::skip_i]
        layer = int(self._block[2])
        slab = layer * batch_size(self.device, voxels[:, :layer].size)
        mix, padding = to_tensor(weights, self.device), self.statistics.padding
        sums, has_echo = [], []
        for first in range(0, voxels.shape[1], slab):
            values = self.statistics.without_nan(to_tensor(voxels[:, first : first + slab], self.device), voxels)
            mixed = (mix @ (values - padding if padding else values).flatten(1)).view(-1, *values.shape[1:])
            has_echo.append(mixed[0].bool())
            sums.append(block_sums(mixed, self._block))
        return torch.cat(sums, 1) / (self.statistics.brightest - self.statistics.darkest), torch.cat(has_echo)

    def _heart_centre(self) -> Floats:
        """The centroid of the motion or, failing that, of the sector; in the header's frame."""
        weight = self._inside.float()
        if not self.statistics.is_still:
            weight = weight * (self._harmonics[1:3].square().sum(0) + 1e-12)
        profiles = [to_array(weight.sum(other_axes)) for other_axes in ((0, 1), (0, 2), (1, 2))]
        index = [np.average(np.arange(len(profile)), weights=profile) for profile in profiles]
        return (self._block_grid(self.clip.grid).index_to_world @ [*index, 1])[:3]


def _skip_and_block(grid: Grid, scale: float) -> tuple[Floats, Floats]:
    """Along each axis, read every ``skip``-th voxel and sum ``block`` of those into one feature voxel."""
    voxels = np.clip(np.round(FEATURE_VOXEL * scale / grid.spacing), 1, grid.size).astype(int)
    # Two samples to a feature voxel are enough: speckle is hardly finer than that.
    skip = np.maximum(voxels // 2, 1)
    return skip, np.minimum(voxels // skip, 3)


def _right_handed_axes(grid: Grid) -> Floats:
    axes = nearest_orthogonal(grid.direction)
    return axes * (1, 1, np.sign(np.linalg.det(axes)))

"""The measurement of Uruththirakodeeswaran et al. (2025): squared normalised cross-correlation at end-diastole."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.grid import Floats
from ...core.poses import Poses
from ...numerics.filters import blur
from ...preparation.working_images import WorkingImage, mask_image
from .base import ImageMetric, Samples, Totals

_BACKGROUND_SIGMA = 15.0  # mm
_AMPLE_SHARE = 0.5


class ImageNcc(ImageMetric):
    """Means and sums run over the overlap alone; otherwise the sectors' outlines would be what aligns."""

    higher_is_better = True

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        fixed, moving = (image.trimmed() for image in self.frames_at(self.pair.phases[:1]))
        if not self.settings.flatten:
            return fixed, moving
        # Near-field glare and fading with depth belong to the probe, and would pull the probes together.
        return fixed.less_background(_BACKGROUND_SIGMA), moving.less_background(_BACKGROUND_SIGMA)

    def sums(self, samples: Samples) -> Tensor:
        fixed, moving = samples.fixed[:, 0], samples.moving[..., 0]
        weighted, squares = samples.weight * moving, fixed * fixed
        all_squares = (squares @ samples.full_weight).expand(len(moving))
        of_fixed = [samples.weight @ fixed, samples.weight @ squares, all_squares]
        return torch.stack([*of_fixed, weighted.sum(1), weighted @ fixed, (weighted * moving).sum(1)], 1)

    def measure(self, totals: Totals) -> Floats:
        return np.square(self._correlation_and_share(totals)[0])

    def costs(self, poses: Poses, precision: float = 0.0) -> Floats:
        """The square must reward neither an anti-correlation nor the luck of a sliver."""
        correlation, share = self._correlation_and_share(self.totals(poses, precision))
        return np.nan_to_num(-correlation * abs(correlation) * np.minimum(share / _AMPLE_SHARE, 1))

    @staticmethod
    def _correlation_and_share(totals: Totals) -> tuple[Floats, Floats]:
        """The share is that of the fixed image's energy which the moving view sees."""
        count, (f, ff, all_ff, m, fm, mm) = totals.voxels, totals.sums.T
        spreads = (count * ff - f * f) * (count * mm - m * m)
        valid = spreads > 1e-12 * count**4
        correlation = np.where(valid, (count * fm - f * m) / np.sqrt(np.where(valid, spreads, 1)), np.nan)
        return correlation, ff / (all_ff + 1e-20)


class MaskNcc(ImageNcc):
    """The same on the left-ventricle masks."""

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        fixed, moving = self.pair.fixed, self.pair.moving
        if self.pair.drawings is None:
            raise InputError(
                f"mask-ncc needs masks of '{fixed.clip.name}' and '{moving.clip.name}' drawn at one phase of the beat."
            )
        fixed_drawing, moving_drawing = self.pair.drawings
        return mask_image(fixed, fixed_drawing), mask_image(moving, moving_drawing)

    def importance(self, fixed: WorkingImage) -> Tensor:
        near = blur(fixed.channels[0], 5.0 / fixed.grid.spacing)
        return near * (1 - near) + 0.004

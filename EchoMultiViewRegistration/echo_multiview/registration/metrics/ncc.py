"""The measurement of Uruththirakodeeswaran et al. (2025): squared normalised cross-correlation at end-diastole."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.grid import Floats
from ...core.poses import FixedToMoving
from ...numerics.filters import blur
from ...numerics.workers import side_by_side
from ...preparation.working_images import WorkingImage, mask_image
from .base import ImageMetric, Samples, Totals

_BACKGROUND_SIGMA = 15.0  # mm
_AMPLE_SHARE = 0.5
_BORDER_SIGMA = 5.0  # mm; around a mask's border, where the points are spent
_IMPORTANCE_ELSEWHERE = 0.004


class ImageNcc(ImageMetric):
    """Means and sums run over the overlap alone; otherwise the sectors' outlines would be what aligns."""

    higher_is_better = True

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        pairing = self.pair.pairing
        fixed, moving = (image.trimmed() for image in self.frames(pairing.mixes([pairing.end_diastole])))
        if not self.settings.flatten:
            return fixed, moving
        # Near-field glare and fading with depth belong to the probe, and would pull the probes together.
        fixed, moving = side_by_side(lambda image: image.less_background(_BACKGROUND_SIGMA), (fixed, moving))
        return fixed, moving

    def sums(self, samples: Samples) -> Tensor:
        """(B, 6): over the overlap, f, m, f^2, m^2 and f m; and f^2 over all of the fixed view."""
        weight = samples.weight
        fixed = samples.fixed[:, 0]
        moving = samples.moving[..., 0]
        weighted_moving = weight * moving
        columns = [
            weight @ fixed,
            weighted_moving.sum(1),
            weight @ fixed.square(),
            (weighted_moving * moving).sum(1),
            weighted_moving @ fixed,
            (fixed.square() @ samples.full_weight).expand(len(moving)),
        ]
        return torch.stack(columns, 1)

    def measure(self, totals: Totals) -> Floats:
        return np.square(self._correlation_and_share(totals)[0])

    def costs(self, poses: FixedToMoving, precision: float = 0.0) -> Floats:
        """The square must reward neither an anti-correlation nor the luck of a sliver."""
        correlation, share = self._correlation_and_share(self.totals(poses, precision))
        return np.nan_to_num(-correlation * abs(correlation) * np.minimum(share / _AMPLE_SHARE, 1))

    @staticmethod
    def _correlation_and_share(totals: Totals) -> tuple[Floats, Floats]:
        """The share is that of the fixed image's energy which the moving view sees."""
        count = totals.voxels
        fixed, moving, fixed_squares, moving_squares, products, all_fixed_squares = totals.sums.T
        covariance = count * products - fixed * moving
        variances = (count * fixed_squares - fixed**2) * (count * moving_squares - moving**2)
        is_defined = variances > 1e-12 * count**4
        correlation = covariance / np.sqrt(np.where(is_defined, variances, np.nan))
        return correlation, fixed_squares / (all_fixed_squares + 1e-20)


class MaskNcc(ImageNcc):
    """The same on the left-ventricle masks."""

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        fixed, moving, pairing = self.pair.fixed, self.pair.moving, self.pair.pairing
        frames = next(iter(self.pair.drawn_pairs.items()), None)
        if frames is None:
            raise InputError(
                f"mask-ncc needs masks of '{fixed.name}' and '{moving.name}' drawn at one phase of the beat."
            )
        return mask_image(fixed, frames[0], pairing.fixed.drift), mask_image(moving, frames[1], pairing.moving.drift)

    def importance(self, fixed: WorkingImage) -> Tensor:
        near = blur(fixed.channels[0], _BORDER_SIGMA / fixed.grid.spacing)
        return near * (1 - near) + _IMPORTANCE_ELSEWHERE

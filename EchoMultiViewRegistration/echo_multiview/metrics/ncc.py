"""The measurement of Uruththirakodeeswaran et al. (2025): squared normalised cross-correlation at end-diastole."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..filters import blur
from ..grid import Floats
from ..images import Image, mask_image
from ..poses import Poses
from ..tensors import to_array
from .base import ImageMetric, Samples

_BACKGROUND_SIGMA = 15.0  # mm
_AMPLE_SHARE = 0.5


class ImageNcc(ImageMetric):
    """Means and sums run over the overlap alone; otherwise the sectors' outlines would be what aligns."""

    higher_is_better = True

    def images(self) -> tuple[Image, Image]:
        fixed, moving = (image.trimmed() for image in self.frames_at(self.pair.phases[:1]))
        if not self.settings.flatten:
            return fixed, moving
        # Near-field glare and fading with depth belong to the probe, and would pull the probes together.
        return fixed.less_background(_BACKGROUND_SIGMA), moving.less_background(_BACKGROUND_SIGMA)

    def measure(self, samples: Samples) -> Floats:
        return np.square(self._correlation_and_share(samples)[0])

    def costs(self, poses: Poses, precision: float = 0.0) -> Floats:
        """The square must reward neither an anti-correlation nor the luck of a sliver."""
        batches = [self._correlation_and_share(samples) for samples in self.sample(poses, precision)]
        correlation, share = np.concatenate(batches, 1)
        return np.nan_to_num(-correlation * abs(correlation) * np.minimum(share / _AMPLE_SHARE, 1))

    @staticmethod
    def _correlation_and_share(samples: Samples) -> Floats:
        """(2, poses). The share is that of the fixed image's energy which the moving view sees."""
        fixed, moving = samples.fixed[:, 0], samples.moving[..., 0]
        powers = torch.stack([torch.ones_like(fixed), fixed, fixed * fixed])
        weighted = samples.weight * moving
        sums = torch.cat([powers @ samples.weight.T, powers[:2] @ weighted.T, (weighted * moving).sum(1)[None]])
        count, f, ff, m, fm, mm = to_array(sums).astype(np.float64)
        spreads = (count * ff - f * f) * (count * mm - m * m)
        valid = spreads > 1e-12 * count**4
        correlation = np.where(valid, (count * fm - f * m) / np.sqrt(np.where(valid, spreads, 1)), np.nan)
        return np.stack([correlation, ff / (float(powers[2] @ samples.full_weight) + 1e-20)])


class MaskNcc(ImageNcc):
    """The same on the left-ventricle masks."""

    def images(self) -> tuple[Image, Image]:
        fixed, moving = self.pair.fixed, self.pair.moving
        if self.pair.drawings is None:
            raise InputError(
                f"mask-ncc needs masks of '{fixed.clip.name}' and '{moving.clip.name}' drawn at one phase of the beat."
            )
        fixed_drawing, moving_drawing = self.pair.drawings
        return mask_image(fixed, fixed_drawing), mask_image(moving, moving_drawing)

    def importance(self, fixed: Image) -> Tensor:
        near = blur(fixed.channels[0], 5.0 / fixed.grid.spacing)
        return near * (1 - near) + 0.004

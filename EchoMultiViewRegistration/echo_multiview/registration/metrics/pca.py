"""The PCA subspace metric of Peressutti, Gomez, Penney and King (IEEE TBME, 2017).

Both clips are projected on the principal components of the fixed one's motion, where each traces a polygon,
a vertex to a frame. The metric asks for the vertices to meet, and for the moving polygon to be no smaller.

With the N frames over the overlap as the columns of F and M, each less its mean, and F'F = V E V', the components
are U = F V E^-1/2. So the vertices U'F and U'M need only the N x N matrices F'F and F'M, and

    cost = gamma sum_n |U'F_n - U'M_n| + (1 - gamma) (perimeter(U'F) - perimeter(U'M)).
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.grid import Floats
from ...numerics.array_algebra import eigh
from ...numerics.tensors import sum_of_squares, to_array, transposed
from ...numerics.workers import made_once, side_by_side
from ...preparation.statistics import FEWEST_FRAMES_IN_MOTION
from ...preparation.working_images import WorkingImage
from .base import ImageMetric, Samples, Totals

_SMALLEST_OVERLAP = 10_000  # working voxels, as in the authors' program
_SMALLEST_SHARE = 0.1  # of the fixed sector, where that is fewer
_NEGLIGIBLE_VARIANCE = 1e-6  # of the total
_ROUNDING = 1e-6  # of a point's weight


class SubspaceMetric(ImageMetric):
    higher_is_better = False

    def images(self) -> tuple[WorkingImage, WorkingImage]:
        for view in (self.pair.fixed, self.pair.moving):
            if view.statistics.is_still:
                count = view.frame_count
                cause = (
                    f"has only {count} frame{'s' * (count > 1)}"
                    if count < FEWEST_FRAMES_IN_MOTION
                    else "shows no motion"
                )
                raise InputError(f"'{view.name}' {cause}, and pca needs a beating clip; use auto instead.")
        # Untrimmed: motion fades out at a sector's edge, and trimming two grids unequally would bias the pose.
        fixed, moving = self.frames(self.pair.pairing.one_beat())
        side_by_side(lambda image: image.channels.sub_(image.channels.mean(0)), (fixed, moving))
        return fixed, moving

    def importance(self, fixed: WorkingImage) -> Tensor:
        variance = sum_of_squares(fixed.channels, fixed.sector)
        return variance + (variance * fixed.sector).sum() / fixed.sector.sum()

    def sums(self, samples: Samples) -> Tensor:
        """The dual form needs only these two N x N matrices, whatever the number of voxels."""
        cross = transposed(samples.fixed) @ (samples.weight[..., None] * samples.sampled)
        return torch.stack([_gram(samples), cross[..., :-1]], 1)

    def measure(self, totals: Totals) -> Floats:
        gram, cross = totals.sums.swapaxes(0, 1)
        projection = self._projection(gram)
        fixed = projection @ gram  # U'F: (B, components, N)
        moving = projection @ cross
        distances = np.linalg.norm(fixed - moving, axis=1)
        if self.settings.form == "printed":
            distance, fixed_perimeter = np.square(distances).sum(1), _perimeter(fixed)
        else:
            distance, fixed_perimeter = distances.sum(1), self._whole_perimeter
        gamma = self.settings.gamma
        cost = gamma * distance + (1 - gamma) * (fixed_perimeter - _perimeter(moving))
        enough = min(_SMALLEST_OVERLAP, _SMALLEST_SHARE * totals.sector_voxels)
        return np.where(totals.voxels >= enough, cost, np.nan)

    def _projection(self, gram: Floats) -> Floats:
        """``E^-1/2 V^T``, with rows of zeros for the components that are not retained."""
        variances, vectors = eigh(gram)
        variances = np.maximum(variances, 0)
        total = variances.sum(-1, keepdims=True)
        in_larger_ones = total - variances.cumsum(-1)
        retained = (in_larger_ones < self.settings.retained_variance * total) & (
            variances > _NEGLIGIBLE_VARIANCE * total
        )
        return (retained / np.sqrt(np.where(retained, variances, 1)))[..., None] * vectors.swapaxes(-1, -2)

    @made_once
    def _whole_perimeter(self) -> Floats:
        values, weights = self.points.values, self.points.weights
        gram = to_array((weights * values.T) @ values).astype(np.float64)
        return _perimeter(self._projection(gram) @ gram)


def _gram(samples: Samples) -> Tensor:
    """F'F (B, N, N). Nearby poses weigh most points alike, and those are summed once for all of them."""
    common = samples.weight.amin(0)
    excess = samples.weight - common
    at_edge = (excess.amax(0) > _ROUNDING * samples.full_weight).nonzero()[:, 0]
    edge = samples.fixed[at_edge]
    return samples.fixed.T @ (common[:, None] * samples.fixed) + edge.T @ (excess[:, at_edge, None] * edge)


def _perimeter(vertices: Floats) -> Floats:
    """Of the closed polygons (..., dimensions, vertices)."""
    return np.linalg.norm(vertices - np.roll(vertices, 1, -1), axis=-2).sum(-1)

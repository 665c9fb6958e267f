"""What anatomy is built from. A shape is the distance outside its surface, in millimetres."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from ..core.grid import Grid
from ..numerics.tensors import to_tensor

_EDGE_WIDTH = 2.5


def ellipsoid(places: Sequence[Tensor], centre: ArrayLike, radii: ArrayLike) -> Tensor:
    """At ``places``, which are x, y and z. The distance is exact only for a sphere."""
    x, y, z = (place - middle for place, middle in zip(places, np.ravel(centre).tolist(), strict=True))
    a, b, c = np.ravel(radii).tolist()
    reach = ((x / a).square_() + (y / b).square_() + (z / c).square_()).sqrt_()
    return (reach - 1) * (a * b * c) ** (1 / 3)


def inside(shape: Tensor) -> Tensor:
    """1 within the shape and 0 outside, with a soft edge."""
    return (0.5 - shape / _EDGE_WIDTH).clamp_(0, 1)


def smooth_noise(grid: Grid, grain: float, random: np.random.Generator) -> Tensor:
    """Of an SD a little under 1, and linear between knots ``grain`` mm apart."""
    knot_counts = [round(extent / grain) + 1 for extent in (grid.size * grid.spacing)[::-1]]
    knots = to_tensor(random.normal(0, 1.5, knot_counts))
    return functional.interpolate(knots[None, None], grid.shape, mode="trilinear", align_corners=True)[0, 0]

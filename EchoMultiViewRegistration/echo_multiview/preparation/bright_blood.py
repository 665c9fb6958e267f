"""Making contrast echo and cine MR look like plain echo: dark pools of blood in bright tissue.

Merely inverting them will not do, for only the blood has changed sides. Valves and pericardium stay bright in contrast
echo, fat is bright in MR, and coils and bubbles shade the picture. So each frame is evened out and opened, which leaves
the wide bright pools; and those alone are turned dark.
"""

from __future__ import annotations

from torch import Tensor

from ..core.grid import Floats
from ..core.kinds import CONTRAST, MR
from ..numerics.filters import blur_inside

_SPECKLE_SIGMA, _SHADING_SIGMA = 1.5, 20.0  # mm for an adult heart
_LEAST_CONTRAST = 0.25  # of the mean variance, so that flat regions stay flat
_THICKEST_OPENED = 6.0  # mm
# Of what the opening takes away. In contrast echo that is valves and pericardium, but also narrow chambers.
_THIN_LINE_WEIGHTS = {CONTRAST: 0.3, MR: 0.0}


def with_dark_blood(frames: Tensor, inside: Tensor, spacing: Floats, kind: str) -> Tensor:
    """For coarse frames ``[t, k, j, i]``, whose ``spacing`` is in an adult heart's millimetres."""
    weight = inside.float()
    smooth = blur_inside(frames, weight, _SPECKLE_SIGMA / spacing)
    detail = (smooth - blur_inside(smooth.mean(0), weight, _SHADING_SIGMA / spacing)) * weight
    variance = detail.square().mean(0)
    nearby = blur_inside(variance, weight, _SHADING_SIGMA / spacing)
    evened = detail / (nearby + _LEAST_CONTRAST * variance[inside].mean() + 1e-20).sqrt()
    thin_axes = [axis for axis, step in zip((3, 2, 1), spacing, strict=True) if step <= _THICKEST_OPENED]
    darkened = _with_dark_pools(evened, thin_axes, kind)
    if len(thin_axes) < 3:  # across thick slices an opening garbles the motion, but it still clears the mean image
        darkened += _with_dark_pools(evened, [1, 2, 3], kind).mean(0) - darkened.mean(0)
    return darkened * weight


def _with_dark_pools(frames: Tensor, axes: list[int], kind: str) -> Tensor:
    pools = _largest_nearby(-_largest_nearby(-frames, axes), axes)
    return _THIN_LINE_WEIGHTS[kind] * (frames - pools) - pools.clamp_min(0)


def _largest_nearby(volumes: Tensor, axes: list[int]) -> Tensor:
    """Of each voxel and its neighbours along those axes."""
    for axis in axes:
        source, volumes = volumes, volumes.clone()
        length = source.shape[axis] - 1
        for here, there in ((0, 1), (1, 0)):
            part = volumes.narrow(axis, here, length)
            part.copy_(part.maximum(source.narrow(axis, there, length)))
    return volumes

"""How much each view counts at each place, and the gain that matches it to the others.

All of it is worked out once, on a coarse lattice and over the whole beat, so the fused clip cannot flicker.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.grid import Floats
from ..numerics.filters import blur, blur_inside
from .sketches import Sketch

# Lengths are millimetres in an adult heart.
_FEATHER_SIGMA = 7.0
_BACKGROUND_SIGMA = 10.0
_WINDOW_SIGMA = 6.0
_FAINTEST_CONTRAST = 0.02  # of the usual variance
_USUAL_SHADE = 1.0  # in standard deviations of the detail


def view_weights(sketches: list[Sketch], spacing: Floats, by_quality: bool) -> Tensor:
    """``[view, k, j, i]``, for views on one grey scale."""
    feathers = [feather(sketch, spacing) for sketch in sketches]
    return torch.stack(blend(feathers, quality(sketches, spacing)) if by_quality else feathers)


def feather(sketch: Sketch, spacing: Floats) -> Tensor:
    """1 deep inside the sector, falling smoothly to almost 0 at its edge, so that no seam shows."""
    depth = (2 * blur(sketch.sector, _FEATHER_SIGMA / spacing) - 1).clamp_min(0)
    return depth.square() + 1e-4


def blend(feathers: list[Tensor], qualities: list[Tensor]) -> list[Tensor]:
    """Towards its edge a view's quality counts less and less, or a far better view would end in a step."""
    edges, logs = torch.stack(feathers), torch.stack(qualities).log()
    usual = (edges * logs).sum(0) / edges.sum(0)
    return [*(edges * ((logs - usual) * (1.3 * edges).clamp(max=1).square()).exp())]


def quality(sketches: list[Sketch], spacing: Floats) -> list[Tensor]:
    """For gain-matched views: high where a view has contrast that the others confirm, and is not in shadow."""
    levels = [blur_inside(each.frames.mean(0), each.sector, _BACKGROUND_SIGMA / spacing) for each in sketches]
    details = [(each.frames - level) * each.sector for each, level in zip(sketches, levels, strict=True)]
    total, count = torch.zeros_like(details[0]), torch.stack([each.sector for each in sketches]).sum(0)
    brightest = torch.stack(
        [level.where(each.sector > 0, -torch.inf) for each, level in zip(sketches, levels, strict=True)]
    ).amax(0)
    usual = 1e-6 * float(levels[0].abs().max()) ** 2 + 1e-20  # the variance of the detail
    for detail in details:
        total += detail
        usual += float(detail.square().mean(0).sum() / count.sum())

    weights = []
    for sketch, detail, level in zip(sketches, details, levels, strict=True):
        others = (total - detail) / (count - sketch.sector).clamp_min(1)
        products = torch.stack([(detail * detail).mean(0), (detail * others).mean(0), (others * others).mean(0)])
        own, cross, theirs = blur_inside(products, sketch.sector, _WINDOW_SIGMA / spacing) / usual + _FAINTEST_CONTRAST
        agreement = (cross / (own * theirs).sqrt()).clamp(0.15, 1)
        # Log compression leaves a shadow much of its contrast, so it must be known by its darkness.
        shade = ((brightest - level) / usual**0.5 - _USUAL_SHADE).clamp(0, 3)
        weights.append(own * agreement**3 * torch.exp(-1.5 * shade))
    return weights

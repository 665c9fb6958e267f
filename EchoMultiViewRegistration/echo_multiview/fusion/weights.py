"""How much each view counts at each place, and the gain that matches it to the others.

All of it is worked out once, on a coarse lattice and over the whole beat, so the fused clip cannot flicker.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.grid import Floats
from ..numerics.filters import blur, blur_inside

LATTICE_VOXEL = 3.0  # mm for an adult heart, like every length here
_FEATHER_SIGMA = 7.0
_BACKGROUND_SIGMA = 10.0
_WINDOW_SIGMA = 6.0
_FAINTEST_CONTRAST = 0.02  # of the usual variance
_USUAL_SHADE = 1.0  # in standard deviations of the detail


@dataclass(frozen=True)
class Sketch:
    """A view on the lattice: a few phases of its beat, and its sector."""

    frames: Tensor
    sector: Tensor


def feather(sketch: Sketch, spacing: Floats) -> Tensor:
    """1 deep inside the sector, falling smoothly to almost 0 at its edge, so that no seam shows."""
    depth = (2 * blur(sketch.sector, _FEATHER_SIGMA / spacing) - 1).clamp_min(0)
    return depth.square() + 1e-4


def blend(feathers: list[Tensor], qualities: list[Tensor]) -> list[Tensor]:
    """Towards its edge a view's quality counts less and less, or a far better view would end in a step."""
    edges, logs = torch.stack(feathers), torch.stack(qualities).log()
    usual = (edges * logs).sum(0) / edges.sum(0)
    return [*(edges * ((logs - usual) * (1.3 * edges).clamp(max=1).square()).exp())]


def match_gains(sketches: list[Sketch]) -> tuple[Floats, Floats]:
    """For each view, the gain and offset that give it the first view's brightness and contrast where they meet.

    A view that barely meets the first is matched through the others.
    """
    count = len(sketches)
    gains, offsets, matched = np.ones(count), np.zeros(count), [0]
    shared = np.array([[float((a.sector * b.sector).sum()) for b in sketches] for a in sketches])
    while len(matched) < count:
        pending = [view for view in range(count) if view not in matched]
        closeness = shared[np.ix_(matched, pending)] * np.where(np.array(matched) == 0, 3, 1)[:, None]
        first, second = np.unravel_index(closeness.argmax(), closeness.shape)
        guide, view = matched[first], pending[second]
        both = (sketches[guide].sector * sketches[view].sector).bool()
        if both.sum() > 20:
            gain, offset = _match(sketches[guide].frames[:, both], sketches[view].frames[:, both])
            gains[view], offsets[view] = gains[guide] * gain, gains[guide] * offset + offsets[guide]
        matched.append(view)
    return gains, offsets


def _match(guide: Tensor, view: Tensor) -> tuple[float, float]:
    """Repeated, to leave out what only one of them sees, as behind a shadow."""
    kept = torch.ones_like(guide[0], dtype=torch.bool)
    for _ in range(3):
        (guide_spread, guide_mean), (spread, mean) = (
            map(float, torch.std_mean(each[:, kept])) for each in (guide, view)
        )
        has_contrast = spread > 1e-3 * abs(mean) and guide_spread > 1e-3 * abs(guide_mean)
        gain = guide_spread / spread if has_contrast else guide_mean / mean if mean else 1.0
        offset = guide_mean - gain * mean
        misfit = (guide - gain * view - offset).mean(0).abs()
        kept = misfit <= 2 * misfit.median()
    return gain, offset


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

"""How much each view counts at each place, and the lift that brings it to the brightness that the views agree on.

    fused = sum over the views of  share * (view + lift),     lift = agreed level - the view's own level.

A *level* is a view's brightness around a place. Shadows and clutter spoil levels, and noise spoils detail, so the two
are weighed apart. All of it is worked out once, over the whole beat, so the fused clip cannot flicker. Views that are
alike get no lift.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.grid import Floats
from ..numerics.filters import blur, blur_inside
from .sketches import Sketches

# Standard deviations of Gaussians, in millimetres of an adult heart.
_SPECKLE_SIGMA = 3.0
_LEVEL_SIGMA = 5.0
_BACKGROUND_SIGMA = 7.0
_SURROUNDINGS_SIGMA = 14.0
_CONTRAST_SIGMA = 6.0
_LEAFLET_SIGMA = 4.0
_MOTION_SIGMA = 12.0
_CLARITY_SIGMA = 12.0
_FEATHER_SIGMA = 7.0

_REACH_SIGMA, _WITHIN_REACH = 0.6, 0.25  # steps of the lattice; and the blurred sector there
_LEAST_FEATHER = 1e-4
_FULL_SAY = 0.77  # the feather from which on a view's quality counts in full
_FAINTEST = 0.05  # of the usual energy
_NEAR_FIELD, _NEAR_FIELD_EDGE = 0.21, 0.03  # of a sector's length
_LEAST_DEPTH, _PAST_NEAR_FIELD = 0.01, 0.9  # on the step from 0 to 1 at its end
_USUAL_SHADE, _DEEPEST_SHADE = 1.0, 3.0  # in standard deviations of the tissue's contrast, like the next two
_DULLING_SHADE = 0.67
_PLAINLY_TISSUE = 0.5
_USUAL_LEAD = 0.5  # the logarithm of a ratio of energies
_GREATEST_LEAD = 2.0  # the same
_GREATEST_ODDS = 12.0  # their logarithm


@dataclass(frozen=True)
class Signs:
    """What speaks for each view at each place, as logarithms ``[view, k, j, i]``; or else how much each sign counts."""

    contrast: Tensor | float = 0.0  # the energy of its structures
    motion: Tensor | float = 0.0  # the energy of their motion, which clutter lacks and a shadow dims
    alone: Tensor | float = 0.0  # how much more motion it shows right there than the views usually do, as of a leaflet
    signal: Tensor | float = 0.0  # the energy of its motion, over all that it shares with the fixed view
    noise: Tensor | float = 0.0  # that of its finest grain, likewise
    depth: Tensor | float = 0.0  # 0, but negative in its near field
    shade: Tensor | float = 0.0  # how much darker than usual it is, beside the brightest view
    clarity: Tensor | float = 0.0  # how much brighter than the others it shows tissue, or darker blood
    clarity_around: Tensor | float = 0.0  # the same all around, where a wide shadow or a glare can pass for it
    outnumbered: Tensor | float = 0.0  # for the fixed view, whose edges must not move: by how many others


_FOR_DETAIL = Signs(contrast=0.3, motion=2.4, alone=3.4, signal=2.6, noise=-2.5, shade=-1.0, outnumbered=1.3)
_FOR_LEVEL = Signs(
    contrast=0.2, motion=0.9, alone=6.5, noise=-2.3, depth=2.4, shade=-0.15, clarity=4.2, clarity_around=-4.5
)


@dataclass(frozen=True)
class Weights:
    """``maps[view]`` holds its share, then its lift. Shares are normalised later, among the views that see a voxel."""

    maps: Tensor

    @classmethod
    def of(cls, shares: Tensor, lifts: Tensor | None = None) -> Weights:
        return cls(torch.stack([shares, torch.zeros_like(shares) if lifts is None else lifts], 1))

    def fused_summary(self, sketches: Sketches) -> Tensor:
        """(channels, N), at the lattice's voxels that some view sees."""
        shares = self.maps[:, 0] * sketches.sectors
        total = shares.sum(0)
        fused = (shares[:, None] * sketches.channels).sum(0)
        fused[0] += (shares * self.maps[:, 1]).sum(0)
        return (fused / total)[:, total > 0]

    def scaled(self, gain: float) -> Weights:
        """For views whose contrast is multiplied by that."""
        return Weights.of(self.maps[:, 0], gain * self.maps[:, 1])


def feathers(sectors: Tensor, spacing: Floats) -> Tensor:
    """1 deep inside each sector, falling smoothly to almost 0 at its edge, so that no seam shows."""
    depth = (2 * blur(sectors, _FEATHER_SIGMA / spacing) - 1).clamp_min_(0)
    return depth.square_().add_(_LEAST_FEATHER)


def weigh_by_quality(sketches: Sketches, probe_distances: Tensor, spacing: Floats) -> Weights:
    """For views on one grey scale, on a lattice of that spacing."""
    sectors = sketches.sectors
    feather = feathers(sectors, spacing)
    # A sector reaches up to one step of the lattice beyond its sketch.
    reach = blur(sectors, _REACH_SIGMA).div_(_WITHIN_REACH).clamp_(1e-12, 1)
    say = feather * reach
    say /= say.sum(0)
    # Taken beside what the views show together, a level does not depend on where its view's sector cuts the anatomy.
    means, seen = sketches.channels[:, 0], say * sectors
    together = (seen * means).sum(0) / seen.sum(0).clamp_min(1e-30)
    levels = blur_inside(means - together, sectors, _LEVEL_SIGMA / spacing)
    signs = _signs(sketches, levels, say, probe_distances, spacing)

    def odds(importance: Signs) -> Tensor:
        """Towards its edge a view's quality counts less and less, or a far better view would end in a step."""
        logs = torch.zeros_like(say)
        for name, sign in vars(signs).items():
            if weight := getattr(importance, name):
                logs.add_(sign, alpha=weight)
        logs -= (say * logs).sum(0)
        logs *= (feather / _FULL_SAY).clamp_(max=1).square_()
        return logs.clamp_(-_GREATEST_ODDS, _GREATEST_ODDS).exp_()

    level_shares = say * odds(_FOR_LEVEL)
    agreed_level = (level_shares * levels).sum(0) / level_shares.sum(0)
    return Weights.of(feather * odds(_FOR_DETAIL), agreed_level - levels)


def _signs(sketches: Sketches, levels: Tensor, say: Tensor, probe_distances: Tensor, spacing: Floats) -> Signs:
    """``say`` is each view's share in what they show together."""
    sectors = sketches.sectors
    tiny = 1e-6 * float(sketches.channels.abs().max()) ** 2 + 1e-20

    def usual(energy: Tensor) -> float:
        return float((energy * sectors).sum() / sectors.sum().clamp_min(1)) + tiny

    def log_around(energy: Tensor, sigma: float, floor: float) -> Tensor:
        return blur_inside(energy, sectors, sigma / spacing).add_(_FAINTEST * floor).log_()

    smooth = blur_inside(sketches.channels, sectors[:, None], _SPECKLE_SIGMA / spacing)
    brightness = smooth[:, 0]
    motion = smooth[:, 1:].square().sum(1)
    background = blur_inside(sketches.channels[:, 0], sectors, _BACKGROUND_SIGMA / spacing)
    contrast = (brightness - background).square_().add_(motion)
    usual_contrast = usual(contrast)

    depth = torch.sigmoid((probe_distances - _NEAR_FIELD) / _NEAR_FIELD_EDGE).add_(_LEAST_DEPTH)
    deviation = usual((sketches.channels[:, 0] - background).square_().add_(motion)) ** 0.5
    # Glare in a view's near field must not make the others look shadowed.
    brightest = levels.where((sectors > 0) & (depth > _PAST_NEAR_FIELD), levels.min()).amax(0)
    shade = ((brightest - levels) / deviation - _USUAL_SHADE).clamp_(0, _DEEPEST_SHADE)

    grain = (sketches.channels - smooth).square_().sum(1).add_(_FAINTEST * usual_contrast)
    is_lit = sectors * (shade == 0)  # a shadow dims the grain too
    with_fixed = is_lit * is_lit[0]
    own_grain, fixed_grain = ((each * with_fixed).sum((1, 2, 3)) + tiny for each in (grain, grain[0]))

    shared_motion = sectors[0] * (say * motion).sum(0)
    moves_with_fixed = sectors * (shared_motion / (shared_motion.max() + tiny))
    own_motion, fixed_motion = ((each * moves_with_fixed).sum((1, 2, 3)) + tiny for each in (motion, motion[0]))

    unshaded = say * (-shade).exp()
    together = (unshaded * brightness).sum(0) / unshaded.sum(0)
    surroundings = blur_inside(together, sectors.amax(0), _SURROUNDINGS_SIGMA / spacing)
    is_tissue = torch.tanh((together - surroundings) / (_PLAINLY_TISSUE * deviation))  # from -1 in blood to 1 in a wall
    clarity = is_tissue * ((brightness - together) / deviation).clamp_(-1, 1)
    clarity *= (-shade / _DULLING_SHADE).exp()  # or a shadow would pass for blood, wherever speckle is a little dark

    fine_motion = log_around(sketches.channels[:, 1:].square().sum(1), _LEAFLET_SIGMA, usual(motion) + tiny)

    outnumbered = torch.zeros_like(say)
    outnumbered[0] = blur(sectors[1:].sum(0), _FEATHER_SIGMA / spacing).clamp_min_(1).log_()
    return Signs(
        contrast=log_around(contrast, _CONTRAST_SIGMA, usual_contrast),
        motion=log_around(motion, _MOTION_SIGMA, usual(motion) + _FAINTEST * usual_contrast),
        alone=(fine_motion - (say * fine_motion).sum(0) - _USUAL_LEAD).clamp_min_(0),
        signal=(own_motion / fixed_motion).log().clamp(-_GREATEST_LEAD, _GREATEST_LEAD)[:, None, None, None],
        noise=(own_grain / fixed_grain).log().clamp(-1, 1)[:, None, None, None],
        depth=depth.log(),
        shade=shade,
        clarity=clarity,
        clarity_around=blur_inside(clarity, sectors, _CLARITY_SIGMA / spacing),
        outnumbered=outnumbered,
    )

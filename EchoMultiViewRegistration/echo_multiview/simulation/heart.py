"""A four-chamber heart in a chest: its tissues at end-diastole, and how they move.

The heart's frame has its origin at the left ventricle's apex, z along the long axis to the atria,
x from the right ventricle to the lateral wall, and y forwards. Lengths are millimetres.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from ..core.grid import Floats, Grid
from ..numerics.tensors import to_tensor
from .shapes import ellipsoid, inside, smooth_noise

CHEST = Grid.from_geometry((104, 100, 108), spacing=2.0, origin=(-122, -99, -36))

# The ranges from which a subject is drawn.
_LENGTHS = (76, 96)  # of the left ventricle's cavity
_RADII = (21, 29)
_WALL_THICKNESSES = (7.5, 11)
_SHORTENINGS = (0.12, 0.2)  # share of the length lost in systole
_SQUEEZES = (0.28, 0.46)  # share of the radius
_TWISTS = (0.08, 0.2)  # radians between apex and base
_SWING = 1.5  # of the base in systole, SD on each axis

_THIN_WALL = 4.5  # of all but the left ventricle
_PERICARDIUM_THICKNESS = 3
_ATRIAL_ROOF = 62  # beyond the base; it stays still
_FREE_WALL_TRAVEL = 6  # of the right ventricle
_LATE_SHARE = 0.3  # of the squeeze, on average round the wall
_PAPILLARY_BEARINGS = (0.5, -1.6)  # radians

# Echo amplitudes.
_BLOOD = 0.035
_MUSCLE = 0.36
_SOFT_TISSUE = 0.3
_PERICARDIUM = 1.15


class Heart:
    """One subject, with proportions and motion drawn from ``random``.

    These lie on ``CHEST``: ``blood``, from 0 to 1; ``beyond_wall``, the distance outside the heart; and ``tissues``,
    whose channels are echo amplitude, the left ventricle's cavity, the closed valves and the open valves.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self.length = random.uniform(*_LENGTHS)
        self.radius = random.uniform(*_RADII)
        self._shortening = random.uniform(*_SHORTENINGS)
        self._squeeze = random.uniform(*_SQUEEZES)
        self._twist = random.uniform(*_TWISTS)
        self._late_bearing = random.uniform(0, 2 * np.pi)
        self._swing = to_tensor(random.normal(0, _SWING, (3, 1)))

        places = self._warped_places()
        cavity, self.blood, self.beyond_wall = self._build_chambers(places)
        self.tissues = torch.stack([self._build_echo(), cavity, *self._build_valves(places)])

    @property
    def centre(self) -> Floats:
        return np.array([0, 0, 0.6 * self.length])

    def displacements(self, points: Tensor) -> Tensor:
        """(3 modes, 3, P): from where tissue is at full contraction back to where it lay at end-diastole.

        The modes are shortening, squeezing with twist, and the part of the squeeze that comes late.
        """
        x, y, z = points[:3]
        near_heart = torch.sigmoid((self.radius + 32 - torch.hypot(x + 16, y * 1.3)) / 6)
        base = self.length * (1 - self._shortening)
        roof = self.length + _ATRIAL_ROOF
        rise = torch.minimum(z / base, (roof - z) / (roof - base)).clamp_min(0)  # 1 at the base, 0 at apex and roof
        shortening = _along_axis(2, self._shortening * self.length * rise) + self._swing * rise

        from_axis = torch.hypot(x, y).clamp_min(1e-3)
        cavity_radius = self.radius * (1 - self._squeeze) * (z / base * 1.8).clamp(0.05, 1).sqrt()
        # Muscle keeps its volume, so the wall thickens: the outside moves less than the inside.
        outwards = torch.minimum(from_axis / cavity_radius, (cavity_radius / from_axis) ** 0.9) * cavity_radius
        outwards *= self._squeeze / (1 - self._squeeze)
        ventricle = torch.sigmoid((base - z) / 5) * torch.sigmoid((z + 4) / 4)
        narrowing = 1.15 * ventricle - 0.15 * (z > 0)  # the atria widen as the ventricles empty
        radial = torch.stack([x, y, 0 * z]) / from_axis * outwards * narrowing
        free_wall = ((-x - self.radius - 8) / 28).clamp(0, 1) * _FREE_WALL_TRAVEL
        twist = torch.stack([-y, x, 0 * z]) * self._twist * (0.65 - z / base)
        squeeze = radial + (twist - _along_axis(0, free_wall)) * ventricle
        late = _LATE_SHARE * (1 + torch.cos(torch.atan2(y, x) - self._late_bearing))
        return torch.stack([shortening, squeeze * (1 - late), squeeze * late]) * near_heart

    def _warped_places(self) -> list[Tensor]:
        """Each voxel's x, y and z, warped so that chambers are not ellipsoids and subjects are not alike."""
        k, j, i = (torch.arange(n) * float(CHEST.spacing[0]) for n in CHEST.shape)
        return [
            axis + float(start) + 2.2 * self._noise(30) + 0.7 * self._noise(9)
            for axis, start in zip((i, j[:, None], k[:, None, None]), CHEST.origin, strict=True)
        ]

    def _build_chambers(self, places: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The left ventricle's cavity, all blood, and the distance outside the heart."""
        random = self._random
        length = self.length
        radius = self.radius
        z = places[2]

        def organ(centre: ArrayLike, radii: ArrayLike, scatter: float = 0.0) -> Tensor:
            own_centre = np.add(centre, random.normal(0, scatter, 3))
            own_radii = np.multiply(radii, 1 + random.normal(0, 0.04 * scatter, 3))
            return ellipsoid(places, own_centre, own_radii)

        wall = random.uniform(*_WALL_THICKNESSES)
        left = organ((0, 0, 0.64 * length), (radius, radius * random.uniform(0.88, 1), 0.64 * length))
        right = organ((-radius - 10, 5, 0.74 * length), (29, 33, 0.56 * length), 2).maximum(wall - left)
        left = left.maximum(z - length - 2)
        right = right.maximum(z - length + 3)
        left_atrium = organ((2, -4, length + 23), (22, 20, 27), 2)
        right_atrium = organ((-radius - 21, 0, length + 18), (20, 21, 26), 2).maximum(4 - left_atrium)
        aorta = organ((-12, radius - 1, length + 18), (12, 12, 44), 1.5)
        chambers = left.minimum(right).minimum(left_atrium).minimum(right_atrium).minimum(aorta)
        blood = inside(chambers)
        for bearing in random.normal(_PAPILLARY_BEARINGS, 0.25):
            foot = (0.72 * radius * np.cos(bearing), 0.68 * radius * np.sin(bearing), 0.48 * length)
            blood *= 1 - inside(organ(foot, (6, 6, 18), 1.2))
        return inside(left.maximum(z - length)), blood, (left - wall).minimum(chambers - _THIN_WALL)

    def _build_echo(self) -> Tensor:
        echo = _SOFT_TISSUE * torch.exp(0.35 * self._noise(16) + 0.2 * self._noise(6))
        echo = echo.lerp(torch.tensor(_PERICARDIUM), inside(self.beyond_wall - _PERICARDIUM_THICKNESS))
        echo = echo.lerp(_MUSCLE * torch.exp(0.2 * self._noise(7)), inside(self.beyond_wall))
        return echo.lerp(torch.tensor(_BLOOD), self.blood)

    def _build_valves(self, places: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The mitral and tricuspid valves: closed, as shallow tents, and open, as funnels."""
        x, y, z = places
        mitral = torch.hypot(x - 2, y + 3) / (0.72 * self.radius)
        tricuspid = torch.hypot(x + self.radius + 20, y - 2) / 16
        from_middle = mitral.minimum(tricuspid)  # 1 at the rim
        from_tent = (z - self.length + 7 * (1 - from_middle).clamp_min(0)).abs()
        closed = inside(from_tent - 0.8) * inside((from_middle - 1.3) * 16)
        from_funnel = (from_middle - 0.9 + (self.length - z) / 90).abs() * 16
        opened = inside(from_funnel - 0.6) * inside((z - self.length + 9).abs() - 10)
        return closed * self.blood, opened * self.blood

    def _noise(self, grain: float) -> Tensor:
        return smooth_noise(CHEST, grain, self._random)


def _along_axis(axis: int, lengths: Tensor) -> Tensor:
    """Vectors (3, P) of these lengths."""
    return functional.pad(lengths[None], (0, 0, axis, 2 - axis))

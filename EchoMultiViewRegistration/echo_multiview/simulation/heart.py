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

CHEST = Grid.from_geometry((104, 100, 108), spacing=2.0, origin=(-122, -99, -36))
_BLOOD, _MUSCLE, _SOFT_TISSUE, _PERICARDIUM = 0.035, 0.36, 0.3, 1.15  # echo amplitudes


class Heart:
    """One subject, with proportions and motion drawn from ``random``.

    ``tissues`` lies on ``CHEST``. Its channels are echo amplitude, the left ventricle's cavity,
    the closed valves and the open valves.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self.length = random.uniform(76, 96)
        self.radius = random.uniform(21, 29)
        self._shortening = random.uniform(0.12, 0.2)
        self._squeeze = random.uniform(0.28, 0.46)
        self._twist = random.uniform(0.08, 0.2)
        self._late_wall = random.uniform(0, 2 * np.pi)
        self._swing = to_tensor(random.normal(0, 1.5, (3, 1)))
        self.tissues, self.blood = self._build_tissues()

    @property
    def centre(self) -> Floats:
        return np.array([0, 0, 0.6 * self.length])

    def displacements(self, points: Tensor) -> Tensor:
        """(3 modes, 3, P): from where tissue is at full contraction back to where it lay at end-diastole.

        The modes are shortening, squeezing with twist, and the part of the squeeze that comes late.
        """
        x, y, z = points[:3]
        from_axis = torch.hypot(x, y).clamp_min(1e-3)
        near_heart = torch.sigmoid((self.radius + 32 - torch.hypot(x + 16, y * 1.3)) / 6)
        base = self.length * (1 - self._shortening)
        rise = torch.minimum(z / base, (self.length + 62 - z) / (self.length + 62 - base)).clamp_min(0)
        shortening = functional.pad((self._shortening * self.length * rise)[None], (0, 0, 2, 0))
        shortening += self._swing * rise

        cavity = self.radius * (1 - self._squeeze) * (z / base * 1.8).clamp(0.05, 1).sqrt()
        # Muscle keeps its volume, so the wall thickens: the outside moves less than the inside.
        outwards = torch.minimum(from_axis / cavity, (cavity / from_axis) ** 0.9) * cavity
        outwards *= self._squeeze / (1 - self._squeeze)
        ventricle = torch.sigmoid((base - z) / 5) * torch.sigmoid((z + 4) / 4)
        radial = torch.stack([x, y, 0 * z]) / from_axis * outwards * (1.15 * ventricle - 0.15 * (z > 0))
        free_wall = ((-x - self.radius - 8) / 28).clamp(0, 1) * 6
        twist = torch.stack([-y, x, 0 * z]) * self._twist * (0.65 - z / base)
        squeeze = radial + (twist - functional.pad(free_wall[None], (0, 0, 0, 2))) * ventricle
        late = 0.3 * (1 + torch.cos(torch.atan2(y, x) - self._late_wall))
        return torch.stack([shortening, squeeze * (1 - late), squeeze * late]) * near_heart

    def _build_tissues(self) -> tuple[Tensor, Tensor]:
        random, length, radius = self._random, self.length, self.radius
        k, j, i = (torch.arange(n) * 2.0 for n in CHEST.shape)
        # A smooth random warp keeps chambers from being ellipsoids, and subjects from being alike.
        x, y, z = (
            axis + float(start) + 2.2 * self._smooth_noise(30) + 0.7 * self._smooth_noise(9)
            for axis, start in zip((i, j[:, None], k[:, None, None]), CHEST.origin, strict=True)
        )

        def ellipsoid(centre: ArrayLike, radii: ArrayLike, scatter: float = 0.0) -> Tensor:
            """About the distance outside the surface."""
            cx, cy, cz = np.add(centre, random.normal(0, scatter, 3)).tolist()
            a, b, c = np.multiply(radii, 1 + random.normal(0, 0.04 * scatter, 3)).tolist()
            reach = (((x - cx) / a).square_() + ((y - cy) / b).square_() + ((z - cz) / c).square_()).sqrt_()
            return (reach - 1) * (a * b * c) ** (1 / 3)

        def inside(distance: Tensor) -> Tensor:
            return (0.5 - distance / 2.5).clamp_(0, 1)

        wall = random.uniform(7.5, 11)
        left = ellipsoid((0, 0, 0.64 * length), (radius, radius * random.uniform(0.88, 1), 0.64 * length))
        right = ellipsoid((-radius - 10, 5, 0.74 * length), (29, 33, 0.56 * length), 2).maximum(wall - left)
        left, right = left.maximum(z - length - 2), right.maximum(z - length + 3)
        left_atrium = ellipsoid((2, -4, length + 23), (22, 20, 27), 2)
        right_atrium = ellipsoid((-radius - 21, 0, length + 18), (20, 21, 26), 2).maximum(4 - left_atrium)
        aorta = ellipsoid((-12, radius - 1, length + 18), (12, 12, 44), 1.5)
        chambers = left.minimum(right).minimum(left_atrium).minimum(right_atrium).minimum(aorta)
        outside = (left - wall).minimum(chambers - 4.5)
        blood = inside(chambers)
        for bearing in random.normal((0.5, -1.6), 0.25):
            foot = (0.72 * radius * np.cos(bearing), 0.68 * radius * np.sin(bearing), 0.48 * length)
            blood *= 1 - inside(ellipsoid(foot, (6, 6, 18), 1.2))  # a papillary muscle

        echo = _SOFT_TISSUE * torch.exp(0.35 * self._smooth_noise(16) + 0.2 * self._smooth_noise(6))
        echo = echo.lerp(torch.tensor(_PERICARDIUM), inside(outside - 3))
        echo = echo.lerp(_MUSCLE * torch.exp(0.2 * self._smooth_noise(7)), inside(outside))
        echo = echo.lerp(torch.tensor(_BLOOD), blood)

        mitral = torch.hypot(x - 2, y + 3) / (0.72 * radius)
        from_valve = mitral.minimum(torch.hypot(x + radius + 20, y - 2) / 16)
        closed = inside((z - length + 7 * (1 - from_valve).clamp_min(0)).abs() - 0.8) * inside((from_valve - 1.3) * 16)
        opened = inside((from_valve - 0.9 + (length - z) / 90).abs() * 16 - 0.6) * inside((z - length + 9).abs() - 10)
        return torch.stack([echo, inside(left.maximum(z - length)), closed * blood, opened * blood]), blood

    def _smooth_noise(self, grain: float) -> Tensor:
        knots = to_tensor(self._random.normal(0, 1.5, [round(n * 2 / grain) + 1 for n in CHEST.shape]))
        return functional.interpolate(knots[None, None], CHEST.shape, mode="trilinear", align_corners=True)[0, 0]

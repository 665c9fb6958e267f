"""A study: one simulated heart seen through several acoustic windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Matrix, affine
from .heart import Heart
from .scanner import Sector, scan


@dataclass(frozen=True)
class Window:
    """Where a sonographer holds the probe. Angles are degrees."""

    tilt: float  # between the beam's axis and the ventricle's long axis
    bearing: float | None  # about the long axis, from the lateral wall forwards; None for any
    roll: float  # the most that the probe is turned about its own axis
    distance: float  # to the middle of the ventricle, mm
    half_angles: tuple[float, float] = (40, 37)
    depth: float = 165


WINDOWS = {
    "apical": Window(tilt=2, bearing=None, roll=5, distance=66),
    "offaxis1": Window(tilt=16, bearing=None, roll=28, distance=68),
    "offaxis2": Window(tilt=24, bearing=None, roll=28, distance=70),
    "narrow": Window(tilt=16, bearing=None, roll=20, distance=68, half_angles=(29, 25), depth=148),
    "parasternal": Window(tilt=85, bearing=115, roll=180, distance=72),
    "subcostal": Window(tilt=58, bearing=215, roll=180, distance=104, depth=180),
}


@dataclass(frozen=True, eq=False)
class SimulatedView:
    """A clip, its left ventricle in every frame, and where it truly lies."""

    clip: Clip
    mask: Mask | None
    to_heart: Matrix

    def true_pose(self, fixed: SimulatedView) -> Matrix:
        """The ``moving_to_fixed`` that a perfect registration of this view would find."""
        return np.linalg.inv(fixed.to_heart) @ self.to_heart


def simulate_study(
    windows: Sequence[str] = ("apical", "offaxis1", "parasternal"),
    *,
    seed: int = 0,
    spacing: float = 2.0,
    size: tuple[int, int, int] | None = None,
    frame_count: int | None = None,
    haze: float = 0.2,
    beats: float = 1.0,
    start_phase: float = 0.0,
) -> list[SimulatedView]:
    """Scan one heart, chosen by ``seed``, through each of the ``WINDOWS`` named.

    Voxels are cubes of ``spacing`` mm unless ``size`` (i, j, k) sets their number. Each clip has its own
    number of frames to a beat, 11 to 19, unless ``frame_count`` is given. ``haze`` runs from 0, good windows,
    to 1, poor ones. As in a scanner's export, every header has origin 0 and says nothing of the probe's pose.
    """
    for name in windows:
        if name not in WINDOWS:
            raise InputError(f"There is no window '{name}'; choose from {', '.join(WINDOWS)}.")
    heart = Heart(np.random.default_rng(seed))
    views = []
    for position, name in enumerate(windows):
        window = WINDOWS[name]
        random = np.random.default_rng([seed, [*WINDOWS].index(name), windows[:position].count(name), 1])
        probe_to_heart = _place_probe(window, heart, random)
        half_x, half_y = np.radians(window.half_angles) * random.uniform(0.92, 1.05, 2)
        sector = Sector(window.depth * random.uniform(0.95, 1.05), (half_x, half_y))
        if size is None:
            grid = sector.grid(np.full(3, spacing), np.ceil(sector.box / spacing).astype(int) + 1)
        else:
            grid = sector.grid(sector.box / (np.array(size) - 1), size)
        usual_count = int(random.integers(11, 20))
        per_beat = frame_count or usual_count
        times = np.arange(round(per_beat * beats)) / per_beat
        frames, masks = scan(heart, probe_to_heart, sector, grid, times + start_phase, haze, random)
        header = grid.moved(affine(shift=-grid.origin))
        clip = Clip(frames, header, name, tuple((0.85 * times).tolist()), "s")
        mask = Mask(masks, header, f"{name}_lv", tuple(range(len(masks))))
        views.append(SimulatedView(clip, mask, probe_to_heart @ affine(shift=grid.origin)))
    return views


def _place_probe(window: Window, heart: Heart, random: np.random.Generator) -> Matrix:
    bearing = random.uniform(0, 360) if window.bearing is None else random.normal(window.bearing, 12)
    tilt, roll = window.tilt * random.uniform(0.8, 1.2), random.uniform(-window.roll, window.roll)
    axes = Rotation.from_euler("ZYZ", [bearing, -tilt, roll - bearing], degrees=True).as_matrix()
    target = heart.centre + random.normal((-6, 0, 0), 5)
    return affine(axes, target - axes[:, 2] * window.distance)

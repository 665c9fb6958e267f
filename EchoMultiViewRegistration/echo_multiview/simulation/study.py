"""A study: one simulated heart seen through several acoustic windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Floats, Grid, Matrix, affine
from .beats import HeartStates, draw_systole, steady_states
from .heart import Heart
from .scanner import Scanner, Sector

_FRAMES_TO_A_BEAT = (11, 20)
_AIMING_ERROR = 5  # mm, SD on each axis
_AIM_TOWARDS_THE_SEPTUM = (-6, 0, 0)  # mm from the ventricle's middle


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
    """A clip, its left ventricle in every frame, where it truly lies, and what the heart does in each frame."""

    clip: Clip
    mask: Mask | None
    to_heart: Matrix  # for the heart's mean position
    contraction: Floats | None = None  # 0 at end-diastole, 1 at a normal end-systole
    emptying: NDArray[np.bool_] | None = None  # as against filling
    drift: Floats | None = None  # (frames, 3): the heart's place less its mean place, in the clip's LPS mm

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
        check_window(name)
    heart = Heart(np.random.default_rng(seed))
    views = []
    for position, name in enumerate(windows):
        repeat = windows[:position].count(name)
        random = np.random.default_rng([seed, [*WINDOWS].index(name), repeat, 1])
        scanner, usual_count = set_up_scanner(heart, WINDOWS[name], spacing, size, haze, random)
        per_beat = frame_count or usual_count
        states = steady_states(np.arange(round(per_beat * beats)) / per_beat, draw_systole(random), start_phase)
        views.append(echo_view(name, scanner, states, *scanner.record(states)))
    return views


def check_window(name: str) -> None:
    if name not in WINDOWS:
        raise InputError(f"There is no window '{name}'; choose from {', '.join(WINDOWS)}.")


def set_up_scanner(
    heart: Heart,
    window: Window,
    spacing: float,
    size: tuple[int, int, int] | None,
    haze: float,
    random: np.random.Generator,
) -> tuple[Scanner, int]:
    """A scanner as a sonographer might hold and set it, and the frames that it takes of a resting beat."""
    probe_to_heart = _place_probe(window, heart, random)
    half_x, half_y = np.radians(window.half_angles) * random.uniform(0.92, 1.05, 2)
    sector = Sector(window.depth * random.uniform(0.95, 1.05), (half_x, half_y))
    frames_to_a_beat = int(random.integers(*_FRAMES_TO_A_BEAT))
    return Scanner(heart, probe_to_heart, sector, sector.grid(spacing, size), haze, random), frames_to_a_beat


def echo_view(
    name: str, scanner: Scanner, states: HeartStates, frames: NDArray[np.uint8], masks: NDArray[np.bool_]
) -> SimulatedView:
    """What the scanner recorded, under a header with origin 0, and the truth about it."""
    header = scanner.grid.moved(affine(shift=-scanner.grid.origin))
    to_heart = scanner.probe_to_heart @ affine(shift=scanner.grid.origin)
    return view_with_truth(name, header, to_heart, states, frames, masks)


def view_with_truth(
    name: str, header: Grid, to_heart: Matrix, states: HeartStates, frames: NDArray[Any], masks: NDArray[np.bool_]
) -> SimulatedView:
    clip = Clip(frames, header, name, tuple(states.times.tolist()), "s")
    mask = Mask(masks, header, f"{name}_lv", tuple(range(len(masks))))
    return SimulatedView(clip, mask, to_heart, states.contraction, states.emptying, drift=np.zeros((len(frames), 3)))


def _place_probe(window: Window, heart: Heart, random: np.random.Generator) -> Matrix:
    bearing = random.uniform(0, 360) if window.bearing is None else random.normal(window.bearing, 12)
    tilt, roll = window.tilt * random.uniform(0.8, 1.2), random.uniform(-window.roll, window.roll)
    axes = Rotation.from_euler("ZYZ", [bearing, -tilt, roll - bearing], degrees=True).as_matrix()
    target = heart.centre + random.normal(_AIM_TOWARDS_THE_SEPTUM, _AIMING_ERROR)
    return affine(axes, target - axes[:, 2] * window.distance)

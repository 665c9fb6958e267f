"""A short-axis cine MR: a stack of thick slices, each from its own breath-hold."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..core.grid import Grid, affine
from ..numerics.sampler import Sampler, all_points, homogeneous
from ..numerics.tensors import CPU, to_array, to_tensor
from .beats import HeartStates
from .heart import CHEST, Heart
from .misplacement import breath_hold_shifts
from .torso import body_places, body_signal, coil_sensitivity, heart_signal

_SLICE_THICKNESS = 8.0
_LAYERS = 3  # samples through each slice
_FIELDS_OF_VIEW = (180, 280)  # mm
_MARGINS = (6, 22)  # mm by which the stack passes the cavity's apex, and its base
_PLANNING_TILT = np.radians(4)  # SD about each axis
_OFF_CENTRE = 10  # mm, SD
_HEART_TRAVEL = 16  # mm outside the heart, beyond which nothing beats
_GAIN_BETWEEN_SLICES = 0.05  # SD
_NOISE = (0.02, 0.05)  # against blood's signal, at a haze of 0 and 1
_BLOOD_GREYS = (200, 600)


def plan_stack(heart: Heart, spacing: float, size: tuple[int, int, int] | None, random: np.random.Generator) -> Grid:
    """The slices in the heart's frame: about square to the long axis, at any turn, and in either order."""
    field_of_view = random.uniform(*_FIELDS_OF_VIEW)
    pixels = np.full(2, round(field_of_view / spacing)) if size is None else np.array(size[:2])
    steps = np.array([*(np.full(2, spacing) if size is None else field_of_view / pixels), _SLICE_THICKNESS])
    lowest = -random.uniform(*_MARGINS)
    highest = heart.length + random.uniform(*_MARGINS)
    counts = np.array([*pixels, round((highest - lowest) / _SLICE_THICKNESS) + 1])
    stack = Grid.from_geometry(tuple(counts[::-1].tolist()), steps, -(counts - 1) * steps / 2)

    turn = Rotation.from_euler("xz", [random.choice([0, np.pi]), random.uniform(0, 2 * np.pi)])
    tilt = Rotation.from_rotvec(random.normal(0, _PLANNING_TILT, 3))
    middle = (*random.normal((-heart.radius / 2, 0), _OFF_CENTRE), (lowest + highest) / 2)
    return stack.moved(affine((tilt * turn).as_matrix(), middle))


def record_cine(
    heart: Heart, stack: Grid, states: HeartStates, haze: float, random: np.random.Generator
) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
    """Frames and left-ventricle masks. With ``haze``, the noise grows and the breath-holds differ more."""
    slice_count, *plane = stack.shape
    layers = stack.part((0, 0, (1 / _LAYERS - 1) / 2), (1, 1, 1 / _LAYERS), (slice_count * _LAYERS, *plane))
    shifts = to_tensor(breath_hold_shifts(slice_count, haze, random).T)
    points = (all_points(layers, CPU)[:3].view(3, slice_count, -1) - shifts[..., None]).flatten(1)

    def by_slice(samples: Tensor) -> Tensor:
        return samples.view(slice_count, _LAYERS, *plane).mean(1)

    places = body_places(heart, points, random)
    body = body_signal(places, layers, random).flatten()
    gains = to_tensor(random.normal(1, _GAIN_BETWEEN_SLICES, (slice_count, 1, 1)))
    sensitivity = gains * by_slice(coil_sensitivity(places, random))

    near_heart = Sampler([(heart.beyond_wall < _HEART_TRAVEL).float()], CHEST)
    beating = near_heart.nearest_at(homogeneous(points))[:, 0].nonzero()[:, 0]
    points = points[:, beating]
    displacements = heart.displacements(points)
    tissues = Sampler([*heart_signal(heart, random), *heart.tissues[1:]], CHEST)
    noise_level = float(np.interp(haze, (0, 1), _NOISE))
    blood_grey = random.uniform(*_BLOOD_GREYS)

    frames = np.zeros((len(states.times), *stack.shape), np.int16)
    masks = np.zeros(frames.shape, np.bool_)
    for frame, modes in enumerate(to_tensor(states.modes)):
        at_rest = homogeneous(points + torch.tensordot(modes, displacements, 1))
        signal, share, cavity, closed, opened = tissues.at(at_rest).T
        valves = closed.lerp(opened, float(states.valves[frame]))
        whole = body.index_copy(0, beating, body[beating].lerp(signal * (1 - valves), share))
        real, imaginary = noise_level * to_tensor(random.standard_normal((2, *stack.shape), np.float32))
        magnitude = torch.hypot(sensitivity * by_slice(whole) + real, imaginary)
        frames[frame] = to_array((blood_grey * magnitude).round())
        masks[frame] = to_array(by_slice(torch.zeros_like(body).index_copy_(0, beating, cavity)) > 0.5)
    return frames, masks

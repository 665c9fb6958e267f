"""Batches of rigid poses, as numpy arrays (..., 4, 4), and small changes to them."""

from __future__ import annotations

import numpy as np

from .grid import Floats

FixedToMoving = Floats
"""Poses as a sampler needs them: from the fixed view's local frame into the moving view's. Users get the inverse."""
Motions = Floats
"""Rigid motions within one frame."""
Twists = Floats
"""Small motions (..., 6): a rotation vector in radians, then a shift in millimetres."""

_HEART_RADIUS = 50.0  # mm
_MILLIMETRES_PER_UNIT = np.repeat([_HEART_RADIUS, 1], 3)
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None])  # _CROSS[a] @ v == cross(axis a, v)
_SPIRAL_PERIODS = np.sqrt(2), 1.533751168755204  # the second solves x^4 = x + 4


def from_twists(twists: Twists) -> Motions:
    """Turn about the origin, then shift. By Rodrigues, R = I + sin(a) / a K + (1 - cos a) / a^2 K^2."""
    angle = np.linalg.norm(twists[..., :3], axis=-1)[..., None, None]
    cross = (twists[..., :3] @ _CROSS.reshape(3, 9)).reshape(*twists.shape[:-1], 3, 3)  # K
    first_order = np.sinc(angle / np.pi)
    second_order = np.sinc(angle / 2 / np.pi) ** 2 / 2
    motions = np.zeros((*twists.shape[:-1], 4, 4)) + np.eye(4)
    motions[..., :3, :3] += first_order * cross + second_order * cross @ cross
    motions[..., :3, 3] = twists[..., 3:]
    return motions


def from_euler(parameters: Floats) -> Motions:
    """From (..., 6): degrees about x, y and z, applied in that order, then a shift."""
    about_x, about_y, about_z = from_twists(np.stack([np.radians(parameters) * axis for axis in np.eye(6)[:3]]))
    motions = about_z @ about_y @ about_x
    motions[..., :3, 3] = parameters[..., 3:]
    return motions


def in_millimetres(twists: Twists) -> Floats:
    """With each turn as the way that it carries the far side of a heart."""
    return twists * _MILLIMETRES_PER_UNIT


def twist_size(twists: Twists) -> float:
    """About the furthest that any of them moves a point of the heart, in millimetres."""
    return float(np.linalg.norm(in_millimetres(twists), axis=-1).max())


def adjoint(pose: FixedToMoving) -> Floats:
    """The 6x6 matrix that turns a twist in the fixed view's frame into the same motion in the moving view's."""
    rotation, shift = pose[:3, :3], pose[:3, 3]
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[3:, :3] = np.tensordot(shift, _CROSS, 1) @ rotation
    return matrix


def degrees_between(first: Floats, second: Floats) -> Floats:
    """For poses of one direction. Rotations an angle a apart differ by sqrt(8) sin(a / 2) in Frobenius norm."""
    chord = np.linalg.norm((first - second)[..., :3, :3], axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / 8**0.5, 1)))


def shift_between(first: Floats, second: Floats) -> Floats:
    """How far apart the two poses put the origin."""
    return np.linalg.norm((first - second)[..., :3, 3], axis=-1)


def spread_rotations(count: int) -> Motions:
    """Rotations spread evenly over all orientations, on a super-Fibonacci spiral (Alexa, CVPR 2022).

    Each is a unit quaternion, held as two complex numbers.
    """
    turns = np.arange(count) + 0.5
    first = np.sqrt(turns / count) * np.exp(2j * np.pi * turns / _SPIRAL_PERIODS[0])
    second = np.sqrt(1 - turns / count) * np.exp(2j * np.pi * turns / _SPIRAL_PERIODS[1])
    half_angle = np.arccos(second.real)
    axis = np.stack([first.imag, first.real, second.imag], 1) / np.sin(half_angle)[:, None]
    twists = np.zeros((count, 6))
    twists[:, :3] = axis * 2 * half_angle[:, None]
    return from_twists(twists)

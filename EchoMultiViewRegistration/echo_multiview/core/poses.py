"""Batches of rigid poses, as numpy arrays (..., 4, 4).

A *twist* is a small motion (..., 6): a rotation vector in radians, then a shift in millimetres.
"""

from __future__ import annotations

import numpy as np

from .grid import Floats

Poses = Floats

_CROSS = np.cross(np.eye(3), np.eye(3)[:, None])  # _CROSS[a] @ v == cross(axis a, v)


def from_twists(twists: Floats) -> Poses:
    """Turn about the origin, then shift."""
    angle = np.linalg.norm(twists[..., :3], axis=-1)[..., None, None]
    cross = np.tensordot(twists[..., :3], _CROSS, 1)
    poses = np.zeros((*twists.shape[:-1], 4, 4)) + np.eye(4)
    poses[..., :3, :3] += np.sinc(angle / np.pi) * cross + np.sinc(angle / 2 / np.pi) ** 2 / 2 * cross @ cross
    poses[..., :3, 3] = twists[..., 3:]
    return poses


def from_euler(parameters: Floats) -> Poses:
    """From (..., 6): degrees about x, y and z, applied in that order, then a shift."""
    about_x, about_y, about_z = (from_twists(np.radians(parameters) * axis) for axis in np.eye(6)[:3])
    poses = about_z @ about_y @ about_x
    poses[..., :3, 3] = parameters[..., 3:]
    return poses


def twist_size(twists: Floats) -> float:
    """About the furthest that any of them moves a point of the heart, in millimetres."""
    return float(np.linalg.norm(twists * np.repeat([50, 1], 3), axis=-1).max())


def adjoint(pose: Poses) -> Floats:
    """The 6x6 matrix that turns a twist applied before ``pose`` into the same motion applied after it."""
    matrix = np.kron(np.eye(2), pose[:3, :3])
    matrix[3:, :3] = np.tensordot(pose[:3, 3], _CROSS, 1) @ pose[:3, :3]
    return matrix


def degrees_between(first: Poses, second: Poses) -> Floats:
    chord = np.linalg.norm((first - second)[..., :3, :3], axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / 8**0.5, 1)))


def shift_between(first: Poses, second: Poses) -> Floats:
    """How far apart the two poses put the origin."""
    return np.linalg.norm((first - second)[..., :3, 3], axis=-1)


def spread_rotations(count: int) -> Poses:
    """Rotations spread evenly over all orientations, on a super-Fibonacci spiral (Alexa, CVPR 2022)."""
    turns = np.arange(count) + 0.5
    first = np.sqrt(turns / count) * np.exp(2j * np.pi * turns / np.sqrt(2))
    second = np.sqrt(1 - turns / count) * np.exp(2j * np.pi * turns / 1.533751168755204)
    half_angle = np.arccos(second.real)
    twists = np.zeros((count, 6))
    twists[:, :3] = np.stack([first.imag, first.real, second.imag], 1) * (2 * half_angle / np.sin(half_angle))[:, None]
    return from_twists(twists)

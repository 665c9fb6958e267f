"""Reading an image as it is stored, with all its labels or values, to carry it onto another clip."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.clip import Clip
from ..core.errors import InputError
from .clips import read_sequence
from .itk_images import HEADERS, open_image
from .masks import place_drawing, segment_keys, segment_voxels
from .names import existing, extension, view_name


@dataclass(frozen=True)
class Channel:
    clip: Clip
    labels: dict[int, str]  # the segments' names by value, if it comes from a segmentation


def read_channels(path: Path, spacing: ArrayLike | None, planar: bool, view: Clip | None) -> list[Channel]:
    """One; or for a segmentation, as many label maps as its overlapping segments need.

    ``view`` is the clip that it lies on, which it follows as a mask does.
    """
    path = existing(path)
    if path.is_dir() or extension(path) not in HEADERS:
        return [Channel(read_sequence(path, spacing=spacing, planar=planar), {})]
    with open_image(path, planar) as file:
        stack = file.read()
    if stack.is_colour:
        raise InputError(f"'{path}' is a colour image; export the values themselves, with one number to a voxel.")
    grid = place_drawing(path, stack, spacing, view)
    name = view_name(path)
    segments = segment_keys(file.keys)
    if not segments:
        return [Channel(Clip(stack.volumes, grid, name, stack.frame_times, stack.time_unit), {})]

    channels: list[Channel] = []
    for number, segment in enumerate(segments, 1):
        voxels = segment_voxels(path, stack.volumes, file.keys, segment)
        value = int(file.keys.get(f"{segment}_LabelValue", number))
        free = (each for each in channels if value not in each.labels and not each.clip.frames[0][voxels].any())
        if (channel := next(free, None)) is None:
            channel = Channel(Clip(np.zeros((1, *grid.shape), np.int16), grid, name), {})
            channels.append(channel)
        channel.clip.frames[0][voxels] = value
        channel.labels[value] = file.keys.get(f"{segment}_Name", segment)
    return channels

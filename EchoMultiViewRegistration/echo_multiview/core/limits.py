"""How large an input may be. Each limit is far above what a scanner gives."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .errors import InputError
from .grid import Grid

SMALLEST_EXTENT = 30.0  # mm, of the longest side
LARGEST_EXTENT = 1000.0
MOST_VIEWS = 32
MOST_FRAMES = 1000
MOST_VOXELS_IN_A_FRAME = 512**3
MOST_VOXELS_IN_A_CLIP = 4 * 10**9


def check_size(name: str, shape: Sequence[int], frame_count: int) -> None:
    voxels = math.prod(shape)
    if min(*shape, frame_count) < 1:
        raise InputError(f"'{name}' holds no voxels.")
    for count, limit, what in (
        (frame_count, MOST_FRAMES, "frames"),
        (voxels, MOST_VOXELS_IN_A_FRAME, "voxels in a frame"),
        (voxels * frame_count, MOST_VOXELS_IN_A_CLIP, "voxels in all"),
    ):
        if count > limit:
            raise InputError(f"'{name}' has {count:,} {what}, and the limit is {limit:,}; crop or shorten it.")


def check_view_count(count: int) -> None:
    if not 2 <= count <= MOST_VIEWS:
        raise InputError(f"A study needs from 2 to {MOST_VIEWS} views, not {count}.")


def check_extent(name: str, grid: Grid, remedy: str) -> None:
    """Refuse a spacing in the wrong unit."""
    extent = float((grid.size * grid.spacing).max())
    if not SMALLEST_EXTENT <= extent <= LARGEST_EXTENT:
        raise InputError(
            f"'{name}' is {extent:.5g} mm across, which no clip of a heart is, so its spacing is probably not in "
            f"millimetres; {remedy}."
        )

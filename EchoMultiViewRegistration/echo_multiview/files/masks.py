"""Reading a left-ventricle mask from a label map or a Slicer segmentation."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Grid, transform_points
from ..core.labels import choose_label, choose_segment
from ..core.mask_times import MaskTimes
from .itk_images import HEADERS, open_image
from .names import PathLike, existing, extension, view_name
from .stack import Stack

_SAME_BOX = 0.05  # of its sides: how far the corners of a resampled copy may lie from the original's


def read_mask(
    path: PathLike,
    *,
    label: int | str | None = None,
    frame: int = 0,
    spacing: ArrayLike | None = None,
    clip: Clip | None = None,
) -> Mask:
    """Read a 3D or 4D label map, or a ``.seg.nrrd``. Frames of a 4D mask in which nothing is drawn are left out.

    Args:
        label: The label value or segment name of the ventricle. It is needed if there is more than one.
        frame: The frame of the clip that a 3D mask was drawn on.
        spacing: Millimetres, in place of the header's. With ``clip``, it is only for a mask that states none.
        clip: The clip that it was drawn on. If that was given its spacing by hand, a mask drawn on its file follows,
            and one with a grid of its own stays as it is. If that is 2D, the mask's third axis is time.
    """
    path = existing(path)
    if extension(path) not in HEADERS or path.is_dir():
        raise InputError(f"The mask '{path}' is not a NRRD, NIfTI or MetaImage file.")
    with open_image(path, planar=clip is not None and clip.grid.is_planar) as file:
        stack = file.read()
    if stack.is_colour:
        raise InputError(f"The mask '{path}' is a colour image, not a label map.")
    grid = place_drawing(path, stack, spacing, clip)

    labels = np.nan_to_num(stack.volumes).round() if stack.volumes.dtype.kind == "f" else stack.volumes
    if segment_keys(file.keys):
        return Mask(_segment(path, labels, file.keys, label)[None], grid, view_name(path), (frame,))
    voxels = labels == choose_label(str(path), labels, label)
    if len(voxels) == 1 and (frame or stack.frame_times is None):
        return Mask(voxels, grid, view_name(path), (frame,))
    mask = Mask.from_frames(voxels, grid, view_name(path), range(len(voxels)))
    if stack.frame_times is None:
        return mask
    times = MaskTimes(stack.frame_times, stack.time_unit, mask.frame_numbers)
    mask = replace(mask, frame_numbers=times.likely_frames(), times=times)
    return mask if clip is None else mask.for_clip(clip)


def segment_keys(keys: dict[str, str]) -> list[str]:
    """'Segment0' and so on, for each segment that a header lists."""
    return [found[1] for key in keys if (found := re.fullmatch(r"(Segment\d+)_ID", key))]


def _segment(path: Path, layers: NDArray[Any], keys: dict[str, str], label: int | str | None) -> NDArray[np.bool_]:
    segments = segment_keys(keys)
    names = [keys.get(f"{segment}_Name", segment) for segment in segments]
    values = [keys.get(f"{segment}_LabelValue") for segment in segments]
    chosen = choose_segment(str(path), names, label, values)
    return segment_voxels(path, layers, keys, segments[chosen])


def segment_voxels(path: Path, layers: NDArray[Any], keys: dict[str, str], segment: str) -> NDArray[np.bool_]:
    value = keys.get(f"{segment}_LabelValue")
    own_layer = segment.removeprefix("Segment")  # as it was before layers were shared
    try:
        layer = layers[min(int(keys.get(f"{segment}_Layer", own_layer)), len(layers) - 1)]
        return layer != 0 if value is None else layer == int(value)
    except (ValueError, IndexError):
        raise InputError(f"The mask '{path}' is damaged: a segment's layer or label value is not usable.") from None


def place_drawing(path: Path, stack: Stack, spacing: ArrayLike | None, clip: Clip | None) -> Grid:
    if clip is not None and clip.header_grid is not None:
        if not stack.states_spacing and stack.grid.shape == clip.grid.shape:
            return clip.grid
        if _is_drawn_on(stack.grid, clip.header_grid):
            return stack.grid.moved(clip.grid.index_to_world @ np.linalg.inv(clip.header_grid.index_to_world))
    if stack.states_spacing and (spacing is None or clip is not None):
        return stack.grid
    if spacing is None:
        raise InputError(f"The mask '{path}' states no spacing; give it in millimetres, with --spacing or spacing=.")
    return stack.grid.with_spacing(spacing)


def _is_drawn_on(mask: Grid, header: Grid) -> bool:
    """Whether the mask is a crop of the header's voxels, or a resampled copy of its box."""
    corners = transform_points(np.linalg.inv(header.index_to_world), mask.corners)  # in the header's voxels
    margins = np.array([corners.min(0), header.size - 1 - corners.max(0)])
    tolerance = np.maximum(_SAME_BOX * header.size, 1)
    is_crop = mask.shares_lattice(header) and (margins > -tolerance).all()
    return bool(is_crop or (abs(margins) <= tolerance).all())

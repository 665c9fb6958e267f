"""Reading a clip in any of its usual forms, and refusing what only looks like one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.clip import Clip, to_grey
from ..core.errors import InputError
from ..core.limits import check_extent, check_size
from .itk_images import READERS, ImageFile, Stack
from .names import PathLike, existing, extension, natural_order, view_name


def read_sequence(path: PathLike, *, spacing: ArrayLike | None = None, planar: bool = False) -> Clip:
    """Read a 4D NRRD, NIfTI or MetaImage file, a ``.seq.nrrd``, a QLAB DICOM, a single volume, or a folder of them.

    Args:
        spacing: Millimetres, one value or one for each axis, in place of the header's.
        planar: Accept a 2D+t clip. Without it, one is taken for a mistake.
    """
    path = existing(path)
    stack = _read_folder(path, planar) if path.is_dir() else _read_file(path, planar)
    if stack.grid.is_planar and not planar:
        raise InputError(
            f"'{path}' is a 2D image or cine, not a 3D clip; for 2D+t registration, use --planar or planar=True."
        )
    if planar and not stack.grid.is_planar:
        raise InputError(f"'{path}' has {stack.grid.shape[0]} slices, but a 2D+t clip must have one.")
    if spacing is None and not stack.states_spacing:
        raise InputError(f"'{path}' states no usable spacing; give it in millimetres, with --spacing or spacing=.")
    grid = stack.grid if spacing is None else stack.grid.with_spacing(spacing)
    if spacing is None:
        check_extent(str(path), grid, "give it by hand, with --spacing or spacing=")
    return Clip(stack.volumes, grid, view_name(path), stack.frame_times, stack.time_unit)


def _read_file(path: Path, planar: bool) -> Stack:
    if extension(path) not in READERS:
        from .dicom import read_dicom  # pydicom is slow to import

        stack = read_dicom(path, planar)
    else:
        file = ImageFile(path)
        if any(key.startswith("Segment0_") for key in file.keys):
            raise InputError(f"'{path}' is a segmentation, not a clip; give it as a mask.")
        if any(key.startswith("Seq_Frame") and key.endswith("Transform") for key in file.keys):
            raise InputError(
                f"'{path}' is a tracked sweep of 2D images, not a 3D clip; reconstruct volumes from it first."
            )
        stack = file.read()
    return replace(stack, volumes=to_grey(stack.volumes)) if stack.volumes.ndim == 5 else stack


def _read_folder(folder: Path, planar: bool) -> Stack:
    paths = [path for path in folder.iterdir() if extension(path) in READERS and not path.name.startswith(".")]
    if not paths:
        raise InputError(f"The folder '{folder}' holds no NRRD, NIfTI or MetaImage frames.")
    paths.sort(key=natural_order)
    if len({tuple(natural_order(path)[::2]) for path in paths}) > 1:
        raise InputError(
            f"The images in '{folder}' differ in more than their numbers; keep only one clip's frames there."
        )
    first = _read_file(existing(paths[0]), planar)
    check_size(str(folder), first.grid.shape, len(paths))
    frames: list[NDArray[Any]] = []
    for path in paths:
        stack = _read_file(existing(path), planar) if frames else first
        if len(stack.volumes) > 1:
            raise InputError(f"'{path}' is a whole clip, not one frame; give that file instead of its folder.")
        if not stack.grid.matches(first.grid):
            raise InputError(
                f"'{path}' is on a different grid from '{paths[0].name}'; resample the frames to one grid."
            )
        frames.append(stack.volumes)
    return replace(first, volumes=np.concatenate(frames), frame_times=None)

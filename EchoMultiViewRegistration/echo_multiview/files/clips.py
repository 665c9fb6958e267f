"""Reading a clip in any of its usual forms, and refusing what only looks like one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.clip import Clip
from ..core.colour import to_b_mode
from ..core.errors import InputError
from ..core.limits import check_extent, check_size
from .folders import order_frames
from .fused import with_stored_mappings
from .itk_images import HEADERS, open_image
from .masks import segment_keys
from .names import PathLike, existing, extension, view_name
from .stack import Stack


def read_sequence(path: PathLike, *, spacing: ArrayLike | None = None, planar: bool = False) -> Clip:
    """Read a 4D NRRD, NIfTI or MetaImage file, a ``.seq.nrrd``, a QLAB DICOM, a single volume, or a folder of them.

    A fused clip comes with the mappings that the commands stored beside it, so that ``apply`` can bend onto it.

    Args:
        spacing: Millimetres, one value or one for each axis, in place of the header's.
        planar: Read a 2D+t clip, whose third axis may be time. Without it, a 2D clip is taken for a mistake.
    """
    path = existing(path)
    stack = _read_folder(path, planar) if path.is_dir() else _read_file(path, planar)
    if stack.grid.is_planar and not planar:
        raise InputError(
            f"'{path}' is a 2D image or cine, not a 3D clip; for 2D+t registration, use --planar or planar=True."
        )
    if planar and not stack.grid.is_planar:
        raise InputError(f"'{path}' has {stack.grid.shape[0]} slices, but a 2D+t clip must have one.")

    if spacing is not None:
        grid = stack.grid.with_spacing(spacing)
        check_extent(str(path), grid, "correct the spacing that was given by hand")
    elif stack.states_spacing:
        grid = stack.grid
        check_extent(str(path), grid, "give it by hand, with --spacing or spacing=")
    else:
        raise InputError(f"'{path}' states no usable spacing; give it in millimetres, with --spacing or spacing=.")

    frames, colour_notes = to_b_mode(stack.volumes) if stack.is_colour else (stack.volumes, ())
    clip = Clip(
        frames,
        grid,
        view_name(path),
        stack.frame_times,
        stack.time_unit,
        notes=stack.notes + colour_notes,
        source_format=stack.source_format,
        header_grid=None if spacing is None else stack.grid,
    )
    return with_stored_mappings(clip, path)


def _read_file(path: Path, planar: bool) -> Stack:
    if extension(path) not in HEADERS:
        from .dicom import read_dicom  # pydicom is slow to import

        return read_dicom(path, planar)
    with open_image(path, planar) as file:
        if segment_keys(file.keys):
            raise InputError(f"'{path}' is a segmentation, not a clip; give it as a mask.")
        if any(key.startswith("Seq_Frame") and key.endswith("Transform") for key in file.keys):
            raise InputError(
                f"'{path}' is a tracked sweep of 2D images, not a 3D clip; reconstruct volumes from it first."
            )
        return file.read()


def _read_folder(folder: Path, planar: bool) -> Stack:
    paths = [path for path in folder.iterdir() if extension(path) in HEADERS and not path.name.startswith(".")]
    if not paths:
        raise InputError(f"The folder '{folder}' holds no NRRD, NIfTI or MetaImage frames.")
    order = order_frames(folder, paths)
    first = _read_frame(order.paths[0], planar)
    check_size(str(folder), first.grid.shape, len(paths))
    frames = [first.volumes]
    for path in order.paths[1:]:
        stack = _read_frame(path, planar)
        if not stack.grid.matches(first.grid) or stack.volumes.shape != first.volumes.shape:
            raise InputError(
                f"'{path}' is on a different grid from '{order.paths[0].name}'; resample the frames to one grid."
            )
        frames.append(stack.volumes)
    whole = replace(first, volumes=np.concatenate(frames), frame_times=None, time_unit="")
    gaps = order.gaps()
    if not gaps:
        return whole
    # By position, since a file's name may hold a patient's.
    after = ", ".join(str(frame) for frame in gaps)
    note = f"The numbers of the folder's files have a gap after frame {after}: frames seem to be missing."
    return replace(whole, frame_times=order.numbers, notes=(note,))


def _read_frame(path: Path, planar: bool) -> Stack:
    stack = _read_file(existing(path), planar)
    if len(stack.volumes) > 1:
        raise InputError(f"'{path}' is a whole clip, not one frame; give that file instead of its folder.")
    return stack

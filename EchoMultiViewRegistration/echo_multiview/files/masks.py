"""Reading a left-ventricle mask from a label map or a Slicer segmentation."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.clip import Mask
from ..core.errors import InputError
from ..core.labels import choose_label, choose_segment
from .itk_images import READERS, ImageFile
from .names import PathLike, existing, extension, view_name


def read_mask(
    path: PathLike, *, label: int | str | None = None, frame: int = 0, spacing: ArrayLike | None = None
) -> Mask:
    """Read a 3D or 4D label map, or a ``.seg.nrrd``. Frames of a 4D mask in which nothing is drawn are left out.

    Args:
        label: The label value or segment name of the ventricle. It is needed if there is more than one.
        frame: The frame of the clip that a 3D mask was drawn on.
        spacing: Millimetres, in place of the header's.
    """
    path = existing(path)
    if extension(path) not in READERS or path.is_dir():
        raise InputError(f"The mask '{path}' is not a NRRD, NIfTI or MetaImage file.")
    file = ImageFile(path)
    stack = file.read()
    if stack.volumes.ndim == 5:
        raise InputError(f"The mask '{path}' is a colour image, not a label map.")
    if spacing is None and not stack.states_spacing:
        raise InputError(f"The mask '{path}' states no spacing; give it in millimetres, with --spacing or spacing=.")
    labels = np.nan_to_num(stack.volumes).round() if stack.volumes.dtype.kind == "f" else stack.volumes
    segments = [found[1] for key in file.keys if (found := re.fullmatch(r"(Segment\d+)_ID", key))]
    if segments:
        voxels = _segment(path, labels, file.keys, segments, label)
    else:
        voxels = labels == choose_label(str(path), labels, label)
    grid = stack.grid if spacing is None else stack.grid.with_spacing(spacing)
    return Mask.from_frames(voxels, grid, view_name(path), range(len(voxels)) if len(voxels) > 1 else [frame])


def _segment(
    path: Path, layers: NDArray[Any], keys: dict[str, str], segments: list[str], label: int | str | None
) -> NDArray[np.bool_]:
    names = [keys.get(f"{segment}_Name", segment) for segment in segments]
    values = [keys.get(f"{segment}_LabelValue") for segment in segments]
    index = choose_segment(str(path), names, label, values)
    # Before layers were shared, each segment had one of its own.
    layer = layers[min(int(keys.get(f"{segments[index]}_Layer", segments[index][len("Segment") :])), len(layers) - 1)]
    value = values[index]
    return (layer != 0 if value is None else layer == int(value))[None]

"""From a SimpleITK image to a ``Clip``, and back."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk

from ..core.clip import Clip, Mask
from ..core.colour import RGB_OR_RGBA, to_b_mode
from ..core.errors import InputError
from ..core.grid import Grid, affine
from .sequences import mask_frames, stored_type
from .stack import even_times


def from_sitk(image: sitk.Image, name: str = "clip", *, planar: bool = False) -> Clip:
    """A copy of a 3D image, or of a 4D one with time last.

    A 3D image with several values to a voxel has them as its frames, which is how SimpleITK reads a ``.seq.nrrd``.
    With ``planar``, a 3D image is a 2D cine, with time last.
    """
    if not isinstance(image, sitk.Image) or image.GetDimension() not in ((3,) if planar else (3, 4)):
        raise InputError(f"'{name}' must be a SimpleITK image of 3 or 4 dimensions, or of 3 for a 2D cine.")
    voxels = sitk.GetArrayFromImage(image)
    spacing = np.array(image.GetSpacing())
    origin = np.array(image.GetOrigin())
    direction = np.reshape(image.GetDirection(), (len(spacing), -1))
    components = image.GetNumberOfComponentsPerPixel()
    times = None
    notes: tuple[str, ...] = ()
    if planar or len(spacing) == 4:
        if spacing[-1] != 1 or origin[-1]:
            times = tuple(float(origin[-1] + time) for time in even_times(len(voxels), spacing[-1]))
        if planar:
            voxels = voxels[:, None]
            spacing[2] = spacing[0]
            origin[2] = 0
        if components in RGB_OR_RGBA:
            voxels, notes = to_b_mode(voxels)
        elif components > 1:
            raise InputError(f"'{name}' has both a time axis and {components} values to a voxel; select one of them.")
    else:
        voxels = np.ascontiguousarray(np.moveaxis(voxels, -1, 0)) if components > 1 else voxels[None]
    return Clip(voxels, Grid.from_geometry(voxels.shape, spacing, origin, direction), name, times, notes=notes)


def to_sitk(clip: Clip | Mask, frame: int | None = None) -> sitk.Image:
    """A 4D image with time last; or that ``frame`` as a 3D one, which most of SimpleITK's filters need.

    A single volume is 3D anyway. ITK knows only even times, so the fourth spacing is the mean interval.
    """
    if not isinstance(clip, Clip | Mask):
        raise InputError(f"Only a Clip or a Mask can be made a SimpleITK image, not a {type(clip).__name__}.")
    frames = clip.frames if isinstance(clip, Clip) else mask_frames(clip, max(clip.frame_numbers) + 1)
    if frame is not None and frame not in range(len(frames)):
        raise InputError(f"'{clip.name}' has frames 0 to {len(frames) - 1}, and no frame {frame!r}.")
    is_volume = frame is not None or len(frames) == 1
    voxels = np.asarray(frames[frame or 0] if is_volume else frames)
    image = sitk.GetImageFromArray(voxels.astype(stored_type(voxels.dtype), copy=False), isVector=False)

    grid = clip.grid
    axes = image.GetDimension()
    times = clip.frame_times if isinstance(clip, Clip) and not is_volume else None
    start, interval = (times[0], (times[-1] - times[0]) / (len(times) - 1)) if times else (0.0, 1.0)
    image.SetSpacing([*grid.spacing.tolist(), interval if interval > 0 else 1.0][:axes])
    image.SetOrigin([*grid.origin.tolist(), start][:axes])
    image.SetDirection(affine(grid.direction)[:axes, :axes].ravel().tolist())
    return image

"""Transform files. They hold what ITK's resampling needs, fixed to moving, which is the inverse of our matrices."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.deformation import Deformation
from ..core.errors import InputError
from ..core.grid import Grid, Matrix, affine, as_matrix, rigid
from ..core.result import Result
from .names import PathLike, existing
from .output import whole_file

_NON_LINEAR = re.compile("Spline|Field|Kernel")


def write_transform(moving_to_fixed: Matrix | Result, path: PathLike, deformation: Deformation | None = None) -> None:
    """A matrix, or a result's, as ``.tfm``, ``.txt`` or ``.h5``, which Slicer and SimpleITK both read."""
    matrix = moving_to_fixed.moving_to_fixed if isinstance(moving_to_fixed, Result) else moving_to_fixed
    inverse = np.linalg.inv(as_matrix(matrix, "The transform to write"))
    transform = sitk.AffineTransform(inverse[:3, :3].ravel().tolist(), inverse[:3, 3].tolist())
    if deformation is not None:
        transform = sitk.CompositeTransform([transform, _bspline(deformation)])  # the last is applied first
    with whole_file(path) as draft:
        sitk.WriteTransform(transform, str(draft))


def _bspline(deformation: Deformation) -> sitk.BSplineTransform:
    grid = deformation.grid
    transform = sitk.BSplineTransform(3)
    transform.SetFixedParameters(
        np.concatenate([grid.size, grid.origin, grid.spacing, grid.direction.ravel()]).tolist()
    )
    transform.SetParameters(deformation.coefficients.ravel().tolist())
    return transform


def read_deformation(path: Path) -> Deformation:
    """The B-spline of a file that ``write_transform`` wrote with one."""
    try:
        spline = sitk.CompositeTransform(sitk.ReadTransform(str(path))).GetNthTransform(1)
    except RuntimeError:
        raise InputError(f"'{path}' is damaged, or is not a rigid pose with a B-spline.") from None
    geometry = spline.GetFixedParameters()
    grid = Grid.from_geometry(geometry[:3][::-1], spacing=geometry[6:9], origin=geometry[3:6], direction=geometry[9:])
    return Deformation(np.reshape(spline.GetParameters(), (3, *grid.shape)), grid)


def read_transform(path: PathLike) -> Matrix:
    """The moving-to-fixed matrix of a rigid ``.tfm``, ``.txt`` or ``.h5`` file."""
    path = existing(path)
    try:
        transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        kind = re.search(r'instance of "?([A-Za-z0-9]+Transform)', str(error))
        if kind and _NON_LINEAR.search(kind[1]):
            raise InputError(f"'{path}' holds a {kind[1]}, which is not rigid.") from None
        if kind:
            raise InputError(
                f"'{path}' holds a {kind[1]}, which SimpleITK cannot read; save it again from Slicer."
            ) from None
        raise InputError(f"'{path}' is not a readable ITK transform (.tfm, .txt or .h5).") from None
    if not transform.IsLinear():
        raise InputError(f"'{path}' holds a non-linear {transform.GetName()}, which is not rigid.")
    # Moving points takes care of centres of rotation and of chains of transforms.
    dimension, matrix = transform.GetDimension(), affine()
    origin, *ends = (
        np.array(transform.TransformPoint(point)) for point in np.eye(dimension + 1, dimension, -1).tolist()
    )
    matrix[:dimension, :dimension], matrix[:dimension, 3] = (ends - origin).T, origin
    return np.linalg.inv(rigid(matrix, f"The transform in '{path}'"))

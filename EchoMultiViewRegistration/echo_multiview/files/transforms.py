"""Transform files. They hold what ITK's resampling needs, fixed to moving, which is the inverse of our matrices."""

from __future__ import annotations

import re

import numpy as np
import SimpleITK as sitk

from ..deformation import Deformation
from ..errors import InputError
from ..grid import Matrix, affine, rigid
from .names import PathLike, existing
from .output import whole_file

_NON_LINEAR = re.compile("Spline|Field|Kernel")


def write_transform(moving_to_fixed: Matrix, path: PathLike, deformation: Deformation | None = None) -> None:
    """As ``.tfm``, ``.txt`` or ``.h5``, which Slicer and SimpleITK both read."""
    inverse = np.linalg.inv(moving_to_fixed)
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

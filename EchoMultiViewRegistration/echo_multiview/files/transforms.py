"""Transform files. They hold what ITK's resampling needs, fixed to moving, which is the inverse of our matrices."""

from __future__ import annotations

import errno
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

_HDF5_OVERHEAD = 2**17  # bytes, at most
_EXTENSIONS = (".tfm", ".txt", ".h5")
_NON_LINEAR = re.compile("Spline|Field|Kernel")


def write_transform(moving_to_fixed: Matrix | Result, path: PathLike, deformation: Deformation | None = None) -> None:
    """A matrix, or a result's, as ``.tfm``, ``.txt`` or ``.h5``, which Slicer and SimpleITK both read."""
    if Path(path).suffix not in _EXTENSIONS:
        raise InputError(f"'{path}' names no format of transform; end it in .tfm, .txt or .h5.")
    matrix = moving_to_fixed.moving_to_fixed if isinstance(moving_to_fixed, Result) else moving_to_fixed
    inverse = np.linalg.inv(as_matrix(matrix, "The transform to write"))
    transform = sitk.AffineTransform(inverse[:3, :3].ravel().tolist(), inverse[:3, 3].tolist())
    if deformation is not None:
        transform = sitk.CompositeTransform([transform, _bspline(deformation)])  # the last is applied first
    with whole_file(path) as draft:
        if not _write_and_verify(transform, draft):
            raise OSError(errno.EIO, "The transform was not stored whole; the disk may be full")


def _write_and_verify(transform: sitk.Transform, path: Path) -> bool:
    """ITK does not notice when a write fails."""
    expected = _parameters(transform)
    if path.suffix == ".h5":  # after a failed write HDF5 crashes the process as it exits, so try for the room first
        path.write_bytes(bytes(np.array(expected).nbytes + _HDF5_OVERHEAD))
        path.write_bytes(b"")
    try:
        sitk.WriteTransform(transform, str(path))
        stored = _parameters(sitk.ReadTransform(str(path)))
    except RuntimeError:
        return False
    if path.suffix in (".tfm", ".txt") and not path.read_bytes().endswith(b"\n"):
        return False
    return len(stored) == len(expected) and np.allclose(stored, expected)


def _parameters(transform: sitk.Transform) -> list[float]:
    chain = sitk.CompositeTransform(transform)
    links = [chain.GetNthTransform(number) for number in range(chain.GetNumberOfTransforms())]
    return [value for link in links for value in (*link.GetParameters(), *link.GetFixedParameters())]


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
    size, origin, spacing, direction = geometry[:3], geometry[3:6], geometry[6:9], geometry[9:]
    grid = Grid.from_geometry(size[::-1], spacing, origin, direction)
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
    return np.linalg.inv(rigid(_matrix_of(transform), f"The transform in '{path}'"))


def _matrix_of(transform: sitk.Transform) -> Matrix:
    """Found by moving points, which takes care of centres of rotation and of chains of transforms."""
    dimension = transform.GetDimension()
    origin = np.array(transform.TransformPoint([0.0] * dimension))
    matrix = affine()
    matrix[:dimension, 3] = origin
    for axis, unit_step in enumerate(np.eye(dimension).tolist()):
        matrix[:dimension, axis] = transform.TransformPoint(unit_step) - origin
    return matrix

"""Small bridges between MRML, which is RAS, and the engine's arrays, which are LPS."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from numpy.typing import NDArray
from vtk.util import numpy_support

from echo_multiview.core.deformation import Deformation
from echo_multiview.core.grid import Grid, Matrix

Node = Any  # VTK's classes have no type information
Scene = Any

MODULE = "EchoMultiViewRegistration"
ROLE = f"{MODULE}.role"
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # RAS to LPS, and back


def add_node(scene: Scene, kind: str, name: str, role: str, hidden: bool = False) -> Node:
    """A node of ours. It is found again by its role or by reference, never by its name."""
    node = getattr(slicer, kind)()
    node.SetName(scene.GenerateUniqueName(name))
    node.SetAttribute(ROLE, role)
    node.SetHideFromEditors(hidden)
    return scene.AddNode(node)


def nodes_of(scene: Scene, kind: str, role: str | None = None) -> list[Node]:
    found = (scene.GetNthNodeByClass(index, kind) for index in range(scene.GetNumberOfNodesByClass(kind)))
    return [node for node in found if role is None or node.GetAttribute(ROLE) == role]


def id_of(node: Node | None) -> str | None:
    return None if node is None else node.GetID()


def ancestors(node: Node) -> Iterator[Node]:
    while (node := node.GetParentTransformNode()) is not None:
        yield node


def matrix_of(transform: Node) -> Matrix:
    """To its parent, in LPS."""
    return FLIP @ slicer.util.arrayFromTransformMatrix(transform) @ FLIP


def set_matrix(transform: Node, to_parent: Matrix) -> None:
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(FLIP @ to_parent @ FLIP))


def set_deformation(transform: Node, deformation: Deformation) -> None:
    deformation = deformation.moved(FLIP)
    grid, spline = deformation.grid, slicer.vtkOrientedBSplineTransform()
    coefficients = image_from(np.moveaxis(deformation.coefficients, 0, -1))
    coefficients.SetOrigin(*grid.origin)
    coefficients.SetSpacing(*grid.spacing)
    direction = np.eye(4)
    direction[:3, :3] = grid.direction
    spline.SetCoefficientData(coefficients)
    spline.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(direction))
    spline.SetBorderModeToZero()
    transform.SetAndObserveTransformFromParent(spline)


def voxels_of(image: Any) -> NDArray[Any]:
    """A view ``[k, j, i]`` or ``[k, j, i, component]`` of image data, not a copy."""
    values = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def image_from(voxels: NDArray[Any]) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(voxels.shape[2::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.reshape(-1, *voxels.shape[3:]), deep=True))
    return image


def grid_of(volume: Node) -> Grid:
    """In the volume's own frame, without its parents."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return image_grid(volume.GetImageData(), matrix)


def image_grid(image: Any, ijk_to_ras: Any) -> Grid:
    shape = image.GetDimensions()[::-1]
    return Grid(shape, FLIP @ slicer.util.arrayFromVTKMatrix(ijk_to_ras)).part(image.GetExtent()[::2], 1, shape)


def set_volume(volume: Node, voxels: NDArray[Any], grid: Grid) -> None:
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ grid.index_to_world))
    volume.SetAndObserveImageData(image_from(voxels))


def add_sequence(
    scene: Scene,
    name: str,
    role: str,
    frames: Sequence[Any],
    grid: Grid,
    index: Index,
    kind: str = "vtkMRMLScalarVolumeNode",
) -> Node:
    sequence = add_node(scene, "vtkMRMLSequenceNode", name, role)
    index.describe(sequence)
    for frame, value in zip(frames, index.values, strict=True):
        # The sequence copies what it is given, so it gets the voxels afterwards.
        set_volume(sequence.SetDataNodeAtValue(getattr(slicer, kind)(), value), frame, grid)
    return sequence


class Index:
    """A sequence's index: its values, and what a browser compares to see whether two sequences go together."""

    def __init__(self, values: Sequence[str], name: str = "time", unit: str = "s", kind: int = 0) -> None:
        self.values, self._name, self._unit, self._kind = values, name, unit, kind

    @classmethod
    def of(cls, sequence: Node | None) -> Index:
        if sequence is None:
            return cls(["0"])
        values = [sequence.GetNthIndexValue(item) for item in range(sequence.GetNumberOfDataNodes())]
        return cls(values, sequence.GetIndexName(), sequence.GetIndexUnit(), sequence.GetIndexType())

    def describe(self, sequence: Node) -> None:
        sequence.SetIndexName(self._name)
        sequence.SetIndexUnit(self._unit)
        sequence.SetIndexType(self._kind)

    @property
    def times(self) -> tuple[float, ...] | None:
        try:
            return tuple(map(float, self.values))
        except ValueError:
            return None

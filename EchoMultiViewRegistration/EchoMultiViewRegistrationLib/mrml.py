"""Small bridges between MRML, which is RAS, and the engine's arrays, which are LPS."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from numpy.typing import NDArray
from vtk.util import numpy_support

from echo_multiview.core.deformation import Deformation
from echo_multiview.core.grid import RAS_TO_LPS, Floats, Grid, Matrix
from echo_multiview.core.timing import frame_positions

Node = Any  # VTK's classes have no type information
Scene = Any

MODULE = "EchoMultiViewRegistration"
ROLE = f"{MODULE}.role"


def add_node(scene: Scene, kind: str, name: str, role: str, hidden: bool = False) -> Node:
    """A node of ours. It is found again by its role or by reference, never by its name."""
    node = getattr(slicer, kind)()
    node.SetName(scene.GenerateUniqueName(name))
    node.SetAttribute(ROLE, role)
    node.SetHideFromEditors(hidden)
    return scene.AddNode(node)


def nodes_of(scene: Scene, kind: str, role: str | None = None) -> list[Node]:
    found = slicer.util.getNodesByClass(kind, scene)
    return [node for node in found if role is None or node.GetAttribute(ROLE) == role]


def id_of(node: Node | None) -> str | None:
    return None if node is None else node.GetID()


def parent_of(node: Node | None) -> Node | None:
    return None if node is None else node.GetParentTransformNode()


def set_parent(node: Node, parent: Node | None) -> None:
    node.SetAndObserveTransformNodeID(id_of(parent))


def lineage(node: Node | None) -> Iterator[Node]:
    """The node, and then the transforms above it."""
    while node is not None:
        yield node
        node = node.GetParentTransformNode()


def children_of(transform: Node) -> list[Node]:
    return [node for node in nodes_of(transform.GetScene(), "vtkMRMLTransformableNode") if parent_of(node) is transform]


def references(node: Node, role: str) -> list[Node]:
    found = (node.GetNthNodeReference(role, number) for number in range(node.GetNumberOfNodeReferences(role)))
    return [each for each in found if each is not None]


class Observers:
    """VTK observers that are removed together. Until then they keep both their subjects and their callbacks alive."""

    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: int, callback: Callable[[], object], priority: float = 0.0) -> None:
        self._tags.append((subject, subject.AddObserver(event, lambda *_: callback(), priority)))

    def clear(self) -> None:
        for subject, tag in self._tags:
            subject.RemoveObserver(tag)
        self._tags = []


def matrix_of(transform: Node) -> Matrix:
    """To its parent, in LPS."""
    return RAS_TO_LPS @ slicer.util.arrayFromTransformMatrix(transform) @ RAS_TO_LPS


def set_matrix(transform: Node, to_parent: Matrix) -> None:
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(RAS_TO_LPS @ to_parent @ RAS_TO_LPS))


def set_deformation(transform: Node, deformation: Deformation) -> None:
    deformation = deformation.moved(RAS_TO_LPS)
    grid = deformation.grid
    spline = slicer.vtkOrientedBSplineTransform()
    coefficients = image_from(np.moveaxis(deformation.coefficients, 0, -1))
    coefficients.SetOrigin(*grid.origin)
    coefficients.SetSpacing(*grid.spacing)
    direction = np.eye(4)
    direction[:3, :3] = grid.direction
    spline.SetCoefficientData(coefficients)
    spline.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(direction))
    spline.SetBorderModeToZero()
    transform.SetAndObserveTransformFromParent(spline)


def has_voxels(node: Node) -> bool:
    image = node.GetImageData() if node.IsA("vtkMRMLVolumeNode") else None
    return image is not None and image.GetPointData().GetScalars() is not None


def voxels_of(image: Any) -> NDArray[Any]:
    """A view ``[k, j, i]`` or ``[k, j, i, component]`` of image data, not a copy."""
    values = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def image_from(voxels: NDArray[Any]) -> Any:
    """A copy. It belongs to no node yet, so any thread may make it."""
    image = vtk.vtkImageData()
    image.SetDimensions(voxels.shape[2::-1])
    image.AllocateScalars(numpy_support.get_vtk_array_type(voxels.dtype), math.prod(voxels.shape[3:]))
    voxels_of(image)[...] = voxels  # unlike VTK's own copy, this releases the GIL
    return image


def grid_of(volume: Node) -> Grid:
    """In the volume's own frame, without its parents."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return image_grid(volume.GetImageData(), matrix)


def image_grid(image: Any, ijk_to_ras: Any) -> Grid:
    shape = image.GetDimensions()[::-1]
    return Grid(shape, RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(ijk_to_ras)).part(image.GetExtent()[::2], 1, shape)


def set_volume(volume: Node, voxels: Any, grid: Grid) -> None:
    """An array is copied; image data are taken as they are."""
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(RAS_TO_LPS @ grid.index_to_world))
    volume.SetAndObserveImageData(image_from(voxels) if isinstance(voxels, np.ndarray) else voxels)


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
        self.values = values
        self._name = name
        self._unit = unit
        self._kind = kind

    @classmethod
    def of(cls, sequence: Node | None) -> Index:
        if sequence is None:
            return cls(["0"])
        values = [sequence.GetNthIndexValue(item) for item in range(sequence.GetNumberOfDataNodes())]
        return cls(values, sequence.GetIndexName(), sequence.GetIndexUnit(), sequence.GetIndexType())

    def with_times(self, times: Sequence[float]) -> Index:
        return Index([f"{time:.7g}" for time in times], self._name, self._unit)

    def describe(self, sequence: Node) -> None:
        sequence.SetIndexName(self._name)
        sequence.SetIndexUnit(self._unit)
        sequence.SetIndexType(self._kind)
        # A value within the tolerance of another would replace that frame.
        sequence.SetNumericIndexValueTolerance(min(sequence.GetNumericIndexValueTolerance(), self.interval / 4))

    @property
    def times(self) -> tuple[float, ...] | None:
        try:
            return tuple(map(float, self.values))
        except ValueError:
            return None

    @property
    def interval(self) -> float:
        """The usual time between two frames; 1 where the index does not say."""
        steps = np.diff(self.times or [0.0])
        return float(np.median(steps)) if len(steps) and steps.min() > 0 else 1.0

    @property
    def positions(self) -> Floats:
        """As ``Clip.frame_positions``."""
        return frame_positions(len(self.values), self.times)

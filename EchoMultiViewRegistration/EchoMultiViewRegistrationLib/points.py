"""Point lists as landmarks: reading them, keeping them on their views, and letting the user click them."""

from __future__ import annotations

import numpy as np
import slicer

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import RAS_TO_LPS, Floats, Matrix, transform_points
from echo_multiview.files.landmarks import Landmark, pair_landmarks

from .mrml import Node, Scene, add_node, parent_of
from .scene_clip import SceneClip, between, to_world
from .tether import Tether

POINT_LIST = "vtkMRMLMarkupsFiducialNode"


class PointsOnView:
    """A point list as it is displayed against its view now."""

    def __init__(self, node: Node, view: SceneClip) -> None:
        if not isinstance(node, slicer.vtkMRMLMarkupsNode) or node.GetScene() is not view.node.GetScene():
            raise InputError(f"The landmarks of '{view.name}' must be a point list in the scene.")
        self.node = node
        self._view = view.node
        self._mark = view.mark
        self._to_view: Matrix | None
        try:
            self._to_view = between(parent_of(node), parent_of(view.proxy), node.GetName())
        except InputError:  # it is warped
            self._to_view = None
        preview = node.PositionPreview  # the point under the mouse, which has not been clicked
        numbers = [
            n for n in range(node.GetNumberOfControlPoints()) if node.GetNthControlPointPositionStatus(n) != preview
        ]
        self._landmarks = [Landmark(node.GetNthControlPointLabel(n), self._position(n, view)) for n in numbers]

    def paired_with(self, moving: PointsOnView) -> tuple[Floats, Floats]:
        """Both in world space."""
        return pair_landmarks(self._landmarks, moving._landmarks, self.node.GetName(), moving.node.GetName())

    def pin(self) -> None:
        """From now on the points go wherever the view does. Warped ones cannot, and stay."""
        if self._to_view is not None:
            Tether(self.node, self.node).tie(SceneClip(self._view), self._mark, self._to_view)

    def _position(self, number: int, view: SceneClip) -> Floats | None:
        node = self.node
        if node.GetNthControlPointPositionStatus(number) != node.PositionDefined:
            return None
        if self._to_view is None:
            return transform_points(RAS_TO_LPS, np.array(node.GetNthControlPointPositionWorld(number)))
        own_to_world = to_world(parent_of(view.proxy), view.name) @ self._to_view @ RAS_TO_LPS
        return transform_points(own_to_world, np.array(node.GetNthControlPointPosition(number)))


def add_point_list(view: SceneClip, other: SceneClip) -> Node:
    """An empty one on ``view``. Its points are labelled with their numbers, as those on ``other`` will be."""
    node = add_node(view.node.GetScene(), POINT_LIST, f"{view.name} landmarks for {other.name}", "landmarks")
    node.SetControlPointLabelFormat("%d")
    node.CreateDefaultDisplayNodes()
    view.show()
    Tether(node, node).tie(view, view.mark)
    return node


def placed_count(node: Node | None) -> int:
    return 0 if node is None else node.GetNumberOfDefinedControlPoints()


def start_placing(node: Node) -> None:
    """Each click in a view then adds a point to it, until a right click."""
    selection, interaction = _mouse_nodes(node.GetScene())
    selection.SetReferenceActivePlaceNodeClassName(POINT_LIST)
    selection.SetActivePlaceNodeID(node.GetID())
    interaction.SwitchToPersistentPlaceMode()


def stop_placing(node: Node) -> None:
    selection, interaction = _mouse_nodes(node.GetScene())
    if selection.GetActivePlaceNodeID() == node.GetID():
        interaction.SwitchToViewTransformMode()


def _mouse_nodes(scene: Scene) -> tuple[Node, Node]:
    return scene.GetNodeByID("vtkMRMLSelectionNodeSingleton"), scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")

"""The boxes in which the fixed view is chosen and the moving ones are ticked."""

from __future__ import annotations

from collections.abc import Callable

import qt

from ..mrml import Scene
from ..parameters import Parameters
from .widgets import Action, node_box


class ViewBoxes:
    def __init__(self, scene: Scene, parameters: Parameters, choose: Callable[[Action], object]) -> None:
        self._parameters = parameters
        self.fixed = node_box(scene, "The view that stays where it is.")
        self.moving = node_box(scene, "Tick each view to be aligned to the fixed one.", checkable=True)
        for box in (self.fixed, self.moving):
            box.addAttribute("vtkMRMLSequenceNode", "DataNodeClassName", "vtkMRMLScalarVolumeNode")
        self.fixed.currentNodeIDChanged.connect(lambda *_: choose(self._store_fixed))
        self.moving.checkedNodesChanged.connect(lambda *_: choose(self._store_moving))
        self.layout = qt.QFormLayout()
        self.layout.addRow("Fixed view:", self.fixed)
        self.layout.addRow("Moving views:", self.moving)

    def refresh(self) -> None:
        kinds = ["vtkMRMLSequenceNode"]
        if self._parameters["list_volumes"]:
            kinds.append("vtkMRMLScalarVolumeNode")
        for box in (self.fixed, self.moving):
            if list(box.nodeTypes) != kinds:
                box.nodeTypes = kinds
        self.fixed.setCurrentNode(self._parameters.fixed)
        # A sequence is listed only once it has been filled, and such a row has no checkbox until it is given a state.
        moving = self._parameters.moving
        for node in [*self.moving.checkedNodes(), *self.moving.uncheckedNodes()]:
            self.moving.setCheckState(node, qt.Qt.Checked if node in moving else qt.Qt.Unchecked)

    def _store_fixed(self) -> None:
        """A moving view that becomes the fixed one changes places with it."""
        earlier = self._parameters.fixed
        fixed = self.fixed.currentNode()
        if fixed is not earlier:
            swapped = [earlier if node is fixed else node for node in self._parameters.moving]
            self._parameters.set_views(fixed, [node for node in swapped if node is not None])

    def _store_moving(self) -> None:
        fixed = self._parameters.fixed
        moving = [node for node in self.moving.checkedNodes() if node is not fixed]
        if set(moving) != set(self._parameters.moving):
            self._parameters.set_views(fixed, moving)

"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

from __future__ import annotations

import itertools
import json
from typing import Any

import slicer

from echo_multiview.core.settings import FUSION_MODES, OPTIONS, Settings
from echo_multiview.core.timing import Timing

from .mrml import MODULE, Node, Scene, id_of
from .views import ViewInput

DEFAULTS: dict[str, Any] = vars(Settings()) | {"start": "search", "fusion_mode": FUSION_MODES[0], "list_volumes": False}
_VIEW_DEFAULTS = {"segment": None, "mask_frame": 0, "beat_frames": None, "end_diastole": 0.0}


class Parameters:
    """Values are JSON. What is said about one view is kept under a numbered slot that refers to it."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @property
    def node(self) -> Node:
        node = self._scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(MODULE)
            node.SetAttribute("ModuleName", MODULE)
            node.SetName(MODULE)
            node = self._scene.AddNode(node)
        return node

    def __getitem__(self, name: str) -> Any:
        stored = self.node.GetParameter(name)
        return json.loads(stored) if stored else DEFAULTS[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.node.SetParameter(name, json.dumps(value))

    @property
    def settings(self) -> dict[str, Any]:
        return {name: self[name] for name in OPTIONS}

    @property
    def fixed(self) -> Node | None:
        return self.node.GetNodeReference("fixed")

    @property
    def moving(self) -> list[Node]:
        found = (
            self.node.GetNthNodeReference("moving", n) for n in range(self.node.GetNumberOfNodeReferences("moving"))
        )
        return [node for node in found if node is not None and node is not self.fixed]

    def set_views(self, fixed: Node | None, moving: list[Node]) -> None:
        node = self.node
        state = node.StartModify()
        node.SetNodeReferenceID("fixed", id_of(fixed))
        node.RemoveNodeReferenceIDs("moving")
        for each in moving:
            node.AddNodeReferenceID("moving", each.GetID())
        node.EndModify(state)

    def about(self, view: Node) -> dict[str, Any]:
        slot = self._slot(view)
        stored = json.loads(self.node.GetParameter(f"view{slot}") or "{}")
        return _VIEW_DEFAULTS | stored | {"mask": self.node.GetNodeReference(f"mask{slot}")}

    def set_about(self, view: Node, mask: Node | None, **details: Any) -> None:
        node, slot = self.node, self._slot(view)
        state = node.StartModify()
        node.SetNodeReferenceID(f"view{slot}", view.GetID())
        node.SetNodeReferenceID(f"mask{slot}", id_of(mask))
        node.SetParameter(f"view{slot}", json.dumps(details))
        node.EndModify(state)

    def view_input(self, view: Node) -> ViewInput:
        about = self.about(view)
        timing = Timing(about["beat_frames"], about["end_diastole"]) if about["beat_frames"] else None
        return ViewInput(view, about["mask"], about["segment"], about["mask_frame"], timing)

    def _slot(self, view: Node) -> int:
        node = self.node
        return next(
            n
            for n in itertools.count()
            if not node.GetParameter(f"view{n}") or node.GetNodeReference(f"view{n}") is view
        )

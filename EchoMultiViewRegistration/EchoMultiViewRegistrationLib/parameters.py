"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

from __future__ import annotations

import itertools
import json
from typing import Any

import slicer

from echo_multiview.core.labels import is_label_map
from echo_multiview.core.limits import MOST_VIEWS
from echo_multiview.core.settings import FUSION_MODES, OPTIONS, Settings
from echo_multiview.core.timing import Timing

from .alignment import Alignment
from .mrml import MODULE, ROLE, Node, Scene, has_voxels, id_of, nodes_of, references, voxels_of
from .points import placed_count
from .views import ViewInput

_FUSION_DEFAULTS = {"mode": FUSION_MODES[0], "bend": True, "beat_frames": None, "voxel_size": None}
DEFAULTS: dict[str, Any] = {
    **vars(Settings()),
    **{f"fusion_{name}": value for name, value in _FUSION_DEFAULTS.items()},
    "start": "search",
    "list_volumes": False,
}
_VIEW_DEFAULTS = {
    "kind": None,
    "segment": None,
    "mask_frame": 0,
    "beat_frames": None,
    "end_diastole": 0.0,
    "end_systole": None,
}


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
    def fusion_options(self) -> dict[str, Any]:
        return {name: self[f"fusion_{name}"] for name in _FUSION_DEFAULTS} | {"device": self["device"]}

    @property
    def fixed(self) -> Node | None:
        return self.node.GetNodeReference("fixed")

    @property
    def moving(self) -> list[Node]:
        return [node for node in references(self.node, "moving") if node is not self.fixed]

    def set_views(self, fixed: Node | None, moving: list[Node], is_proposal: bool = False) -> None:
        node = self.node
        state = node.StartModify()
        node.SetParameter("chosen_by", "panel" if is_proposal else "user")
        node.SetNodeReferenceID("fixed", id_of(fixed))
        node.RemoveNodeReferenceIDs("moving")
        for each in moving:
            node.AddNodeReferenceID("moving", each.GetID())
        node.EndModify(state)

    def propose_views(self) -> None:
        """Until the user has chosen, each echo sequence that arrives is added; none takes a deleted one's place."""
        fixed = self.fixed
        moving = self.moving
        chosen_by = self.node.GetParameter("chosen_by")
        is_empty = fixed is None and not moving
        sequences = [node for node in nodes_of(self._scene, "vtkMRMLSequenceNode") if _is_echo(node)]
        if is_empty and not sequences:
            self.node.UnsetParameter("chosen_by")
        elif chosen_by == "panel" or (is_empty and not chosen_by):
            arrived = [node for node in sequences if node is not fixed and node not in moving]
            if not arrived or (fixed is not None and len(moving) >= MOST_VIEWS - 1):
                return
            if fixed is None:
                # One that the console or a saved scene has used as the fixed view, or else the first.
                used = [each.fixed.node for each in Alignment.all_in(self._scene)]
                fixed = next((node for node in arrived if node in used), arrived[0])
                arrived.remove(fixed)
            self.set_views(fixed, [*moving, *arrived][: MOST_VIEWS - 1], is_proposal=True)

    def about(self, view: Node) -> dict[str, Any]:
        slot = self._slot(view)
        stored = json.loads(self.node.GetParameter(f"view{slot}") or "{}")
        return _VIEW_DEFAULTS | stored | {"mask": self.node.GetNodeReference(f"mask{slot}")}

    def set_about(self, view: Node, mask: Node | None, **details: Any) -> None:
        node = self.node
        slot = self._slot(view)
        state = node.StartModify()
        node.SetNodeReferenceID(f"view{slot}", view.GetID())
        node.SetNodeReferenceID(f"mask{slot}", id_of(mask))
        node.SetParameter(f"view{slot}", json.dumps(details))
        node.EndModify(state)

    def landmarks(self, fixed: Node, moving: Node) -> list[Node | None]:
        """The point lists on the two views. They belong to the pair, whichever of the two is the fixed one."""
        return [self.node.GetNodeReference(role) for role in self._landmark_roles(fixed, moving)]

    def set_landmarks(self, fixed: Node, moving: Node, lists: list[Node | None]) -> None:
        for view in (fixed, moving):
            self.set_about(view, **self.about(view))  # which gives it a slot
        for role, node in zip(self._landmark_roles(fixed, moving), lists, strict=True):
            self.node.SetNodeReferenceID(role, id_of(node))

    def view_input(self, view: Node, landmarks_with: Node | None = None) -> ViewInput:
        """With the landmarks that it shares with that fixed view, if any have been placed."""
        about = self.about(view)
        timing = None
        if about["beat_frames"]:
            timing = Timing(about["beat_frames"], about["end_diastole"], about["end_systole"])
        lists = [] if landmarks_with is None else self.landmarks(landmarks_with, view)
        fixed_list, own_list = lists if any(map(placed_count, lists)) else (None, None)
        return ViewInput(
            view, about["mask"], about["segment"], about["mask_frame"], timing, about["kind"], own_list, fixed_list
        )

    def _landmark_roles(self, fixed: Node, moving: Node) -> list[str]:
        first, second = self._slot(fixed), self._slot(moving)
        return [f"landmarks{first}for{second}", f"landmarks{second}for{first}"]

    def _slot(self, view: Node) -> int:
        node = self.node
        return next(
            n
            for n in itertools.count()
            if not node.GetParameter(f"view{n}") or node.GetNodeReference(f"view{n}") is view
        )


def _is_echo(sequence: Node) -> bool:
    """Slicer loads a sequence of masks as volumes too; a slice of the middle frame tells the two apart."""
    count = sequence.GetNumberOfDataNodes()
    if count == 0 or sequence.GetHideFromEditors() or sequence.GetAttribute(ROLE) == "fused":
        return False
    frame = sequence.GetNthDataNode(count // 2)
    if frame.GetClassName() != "vtkMRMLScalarVolumeNode" or not has_voxels(frame):
        return False
    voxels = voxels_of(frame.GetImageData())
    one_slice = voxels[None, None, len(voxels) // 2]
    return bool(one_slice.min() != one_slice.max()) and not is_label_map(one_slice)

"""The user's own display, noted in a hidden node so that it can be put back even after saving and reopening."""

from __future__ import annotations

import json

import slicer.util

from .mrml import ROLE, Node, Scene, add_node, id_of, nodes_of
from .scene_clip import SceneClip

_LAYER_SETTINGS = ("ForegroundOpacity", "Compositing", "ClipToBackgroundVolume")


def find_memory(scene: Scene) -> Node | None:
    return next(iter(nodes_of(scene, "vtkMRMLScriptedModuleNode", "display")), None)


def remember(scene: Scene, volumes: tuple[Node, Node]) -> Node:
    memory = add_node(scene, "vtkMRMLScriptedModuleNode", "Display before the overlay", "display", hidden=True)
    for side, volume in enumerate(volumes):
        memory.SetNodeReferenceID(f"display{side}", volume.GetDisplayNodeID())
        memory.SetParameter(f"colour{side}", volume.GetDisplayNode().GetColorNodeID() or "vtkMRMLColorTableNodeGrey")
    for layers in nodes_of(scene, "vtkMRMLSliceCompositeNode"):
        name = layers.GetLayoutName()
        memory.SetNodeReferenceID(f"background{name}", layers.GetBackgroundVolumeID())
        memory.SetNodeReferenceID(f"foreground{name}", layers.GetForegroundVolumeID())
        memory.SetNodeReferenceID(f"ventricle{name}", id_of(take_off_ventricle(layers)))
        memory.SetParameter(f"layers{name}", json.dumps([getattr(layers, f"Get{key}")() for key in _LAYER_SETTINGS]))
    for view in nodes_of(scene, "vtkMRMLSliceNode"):
        position = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()).ravel().tolist()
        memory.SetParameter(f"view{view.GetLayoutName()}", json.dumps([position, view.GetFieldOfView()]))
        memory.SetParameter(f"ruler{view.GetLayoutName()}", str(view.GetRulerType()))
    return memory


def put_back(memory: Node) -> None:
    scene = memory.GetScene()
    hide_handles(memory)
    for side in range(2):
        if display := memory.GetNodeReference(f"display{side}"):
            display.SetAndObserveColorNodeID(memory.GetParameter(f"colour{side}"))
    for layers in nodes_of(scene, "vtkMRMLSliceCompositeNode"):
        if saved := memory.GetParameter(f"layers{layers.GetLayoutName()}"):
            layers.SetBackgroundVolumeID(memory.GetNodeReferenceID(f"background{layers.GetLayoutName()}"))
            layers.SetForegroundVolumeID(memory.GetNodeReferenceID(f"foreground{layers.GetLayoutName()}"))
            if ventricle := memory.GetNodeReference(f"ventricle{layers.GetLayoutName()}"):
                layers.SetLabelVolumeID(ventricle.GetID())
            for name, value in zip(_LAYER_SETTINGS, json.loads(saved), strict=True):
                getattr(layers, f"Set{name}")(value)
    for view in nodes_of(scene, "vtkMRMLSliceNode"):
        if saved := memory.GetParameter(f"view{view.GetLayoutName()}"):
            position, (across, down, _) = json.loads(saved)
            view.GetSliceToRAS().DeepCopy(position)
            fit_field_of_view(view, across, down)
            view.UpdateMatrices()
        if ruler := memory.GetParameter(f"ruler{view.GetLayoutName()}"):
            view.SetRulerType(int(ruler))
    scene.RemoveNode(memory)


def hide_handles(memory: Node) -> None:
    if display := memory.GetNodeReference("handles"):
        display.SetEditorVisibility(False)
        memory.SetNodeReferenceID("handles", None)


def take_off_ventricle(layers: Node) -> Node | None:
    """A merged ventricle beats with its fused clip, and would be out of step over any other. Returns it, if shown."""
    labels = layers.GetScene().GetNodeByID(layers.GetLabelVolumeID() or "")
    if labels is None or SceneClip(labels).node.GetAttribute(ROLE) != "ventricle":
        return None
    layers.SetLabelVolumeID(None)
    return labels


def fit_field_of_view(view: Node, across: float, down: float) -> None:
    """At least that many millimetres, in square pixels at the size that the slice view has now."""
    width, height = (max(1, length) for length in view.GetDimensions()[:2])
    per_pixel = max(across / width, down / height)
    view.SetFieldOfView(width * per_pixel, height * per_pixel, view.GetFieldOfView()[2])

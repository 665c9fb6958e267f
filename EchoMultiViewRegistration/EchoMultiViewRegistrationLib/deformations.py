"""A result's non-rigid step: one B-spline node, or a sequence of them that plays with the fixed view."""

from __future__ import annotations

import slicer

from echo_multiview.core.result import Result

from .mrml import ROLE, Index, Node, add_node, set_deformation, set_parent
from .scene_clip import SceneClip


def add_deformation(transform: Node, fixed: SceneClip, result: Result) -> None:
    """Above ``transform``. The result is between the views' own frames."""
    scene = transform.GetScene()
    name = f"{result.name} non-rigid"
    spline = add_node(scene, "vtkMRMLBSplineTransformNode", name, "deformation")
    set_deformation(spline, next(iter(result.deformations.values())))
    set_parent(transform, spline)
    transform.SetNodeReferenceID("deformation", spline.GetID())
    if len(result.deformations) == 1:
        return
    sequence = add_node(scene, "vtkMRMLSequenceNode", name, "deformations")
    index = Index.of(fixed.sequence)
    index.describe(sequence)
    for frame, deformation in result.deformations.items():
        item = slicer.vtkMRMLBSplineTransformNode()
        item.SetAttribute(ROLE, "deformation")  # the proxy takes on each item's attributes
        set_deformation(item, deformation)
        sequence.SetDataNodeAtValue(item, index.values[frame])
    transform.SetNodeReferenceID("deformations", sequence.GetID())
    fixed.browser.AddProxyNode(spline, sequence, False)
    fixed.browser.Modified()


def remove_deformation(transform: Node) -> None:
    scene = transform.GetScene()
    if sequence := transform.GetNodeReference("deformations"):
        if browser := SceneClip(sequence).browser:
            browser.RemoveSynchronizedSequenceNode(sequence.GetID())
        scene.RemoveNode(sequence)
    if spline := transform.GetNodeReference("deformation"):
        scene.RemoveNode(spline)

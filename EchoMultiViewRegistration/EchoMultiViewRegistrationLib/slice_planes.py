"""The ventricle's planes, noted on a result or a fused clip and shown in the slice views."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np

from echo_multiview.core.grid import RAS_TO_LPS, Matrix, nearest_orthogonal
from echo_multiview.core.planes import Plane

from .display_memory import fit_field_of_view
from .mrml import MODULE, Node, Scene, nodes_of

_PLANES = f"{MODULE}.planes"
# Of the engine's six: a short axis and two long ones for the usual views, and the rest for any others.
_ORDER = (4, 0, 1, 2, 3, 5)
_USUAL_VIEWS = ("Red", "Green", "Yellow")


def store_planes(node: Node, planes: Sequence[Plane], to_own: Matrix) -> None:
    """``to_own`` leads from their space into the one in which they are kept."""
    stored = [[plane.label, (to_own @ plane.to_world).tolist(), plane.width] for plane in planes]
    node.SetAttribute(_PLANES, json.dumps(stored) if stored else None)


def show_planes(node: Node, to_world: Matrix) -> None:
    """With a scale bar. Without planes, the slice views stay as they are."""
    for view, (_, to_own, width) in _planes_by_view(node):
        to_ras = RAS_TO_LPS @ to_world @ np.array(to_own)
        right, up, _ = nearest_orthogonal(to_ras[:3, :3]).T  # a parent may scale or mirror the view
        to_ras[:3, :3] = np.stack([right, up, np.cross(right, up)], 1)
        view.GetSliceToRAS().DeepCopy(to_ras.ravel().tolist())
        view.SetXYZOrigin(0, 0, 0)
        view.SetRulerType(view.RulerTypeThin)
        fit_field_of_view(view, width, width)
        view.UpdateMatrices()


def describe_planes(node: Node) -> str:
    parts = [f"{view.GetLayoutName()}: {label.lower()}" for view, (label, _, _) in _planes_by_view(node)]
    return f"{'; '.join(parts)}." if parts else ""


def _planes_by_view(node: Node) -> list[tuple[Node, tuple[str, list[list[float]], float]]]:
    planes = json.loads(node.GetAttribute(_PLANES) or "[]")
    if len(planes) == len(_ORDER):
        planes = [planes[number] for number in _ORDER]
    return [*zip(_slice_views(node.GetScene()), planes, strict=False)]


def _slice_views(scene: Scene) -> list[Node]:
    views = {view.GetLayoutName(): view for view in nodes_of(scene, "vtkMRMLSliceNode")}
    usual = [views.pop(name) for name in _USUAL_VIEWS if name in views]
    return [*usual, *views.values()]

"""Slicer's own handles on a result's transform. They belong to the overlay, and go when it does."""

from __future__ import annotations

import numpy as np

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import RAS_TO_LPS, transform_points

from .alignment import Alignment
from .display_memory import find_memory, hide_handles
from .mrml import Node, Scene
from .presenting import heart_centre
from .scene_clip import to_world


def show_handles(alignment: Alignment) -> None:
    """They shift the view, and turn it about the heart's centre. The overlay must be showing that result."""
    node = alignment.node
    name = alignment.moving.name
    memory = find_memory(node.GetScene())
    assert memory is not None
    if not alignment.is_attached:
        raise InputError(f"'{name}' no longer hangs on its result, so the handles would not move it.")
    hide_handles(memory)
    ras_to_node = np.linalg.inv(RAS_TO_LPS @ to_world(node, name) @ RAS_TO_LPS)
    node.SetCenterOfTransformation(*transform_points(ras_to_node, heart_centre(alignment)))
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetEditorScalingEnabled(False)
    display.SetEditorScalingSliceEnabled(False)
    display.SetEditorSliceIntersectionVisibility(True)
    display.SetEditorVisibility(True)
    memory.SetNodeReferenceID("handles", display.GetID())


def adjusted(scene: Scene) -> Node | None:
    """The result's node that has our handles on it."""
    memory = find_memory(scene)
    display = memory and memory.GetNodeReference("handles")
    return display.GetDisplayableNode() if display and display.GetEditorVisibility() else None

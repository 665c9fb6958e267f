"""The merged ventricle in the scene: a label map that plays with the fused clip, and a table of its volumes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from echo_multiview.core.grid import Matrix
from echo_multiview.review.wording import AT_THE_EDGE, ejection_fraction

from .mrml import Index, Node, add_node, add_sequence
from .reports import Cell, fill_table
from .scene_clip import SceneClip
from .tether import Tether

if TYPE_CHECKING:
    from echo_multiview.fusion.ventricle import Ventricle


def add_ventricle(fused: SceneClip, ventricle: Ventricle, from_world: Matrix) -> None:
    """The fused sequence refers to the two as ``ventricle`` and ``volumes``."""
    sequence = _add_labels(fused, ventricle, from_world)
    fused.browser.AddSynchronizedSequenceNode(sequence)
    proxy = fused.browser.GetProxyNode(sequence)
    proxy.CreateDefaultDisplayNodes()
    Tether(sequence, proxy).tie(fused, fused.mark)

    table = add_node(fused.node.GetScene(), "vtkMRMLTableNode", f"{fused.name} volumes", "volumes")
    phases = ventricle.phases
    columns: dict[str, list[Cell]] = {
        "Frame": [float(each.frame) for each in phases],
        "Phase": [each.name for each in phases],
        "Volume (ml)": [round(each.volume_ml, 1) for each in phases],
        "Touches the edge": ["yes" if each.touches_edge else "no" for each in phases],
    }
    fill_table(table, columns)
    fused.node.SetNodeReferenceID("ventricle", sequence.GetID())
    fused.node.SetNodeReferenceID("volumes", table.GetID())
    fused.node.SetAttribute("ventricle", _in_words(ventricle, table))
    if ventricle.ejection_fraction is not None:
        fused.node.SetAttribute("ejectionFraction", f"{ventricle.ejection_fraction:.3f}")


def _add_labels(fused: SceneClip, ventricle: Ventricle, from_world: Matrix) -> Node:
    """Cropped to what is drawn. An untraced frame is empty, since a missing one would show the frame before it."""
    from echo_multiview.numerics.resampling import bounding_box, box_grid  # needs torch

    mask = ventricle.mask
    index = Index.of(fused.sequence)
    box = bounding_box(mask.voxels.max(0))
    assert box is not None
    grid = box_grid(mask.grid, box).moved(from_world)
    frames = np.zeros((len(index.values), *grid.shape), np.uint8)
    for frame, drawing in zip(mask.frame_numbers, mask.voxels, strict=True):
        frames[frame] = drawing[box]
    scene = fused.node.GetScene()
    name = f"{fused.name} ventricle"
    return add_sequence(scene, name, "ventricle", [*frames], grid, index, "vtkMRMLLabelMapVolumeNode")


def _in_words(ventricle: Ventricle, table: Node) -> str:
    shown = [each for each in ventricle.phases if each.name] or ventricle.phases[:1]
    volumes = ", ".join(f"{each.volume_ml:.0f} ml at {each.name or f'frame {each.frame}'}" for each in shown)
    sentences = [f"Left ventricle: {volumes}.", ejection_fraction(ventricle)]
    if any(each.touches_edge for each in shown):
        sentences.append(AT_THE_EDGE)
    if len(ventricle.phases) > len(shown):
        sentences.append(f"The table '{table.GetName()}' has every traced frame.")
    return " ".join([*sentences, *ventricle.notes])

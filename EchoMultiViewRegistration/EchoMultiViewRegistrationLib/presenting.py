"""Bringing one view up by itself: in the slices, and a fused one in 3D too."""

from __future__ import annotations

from typing import Any

import numpy as np
import vtk

from echo_multiview.core.grid import RAS_TO_LPS, Matrix, transform_points
from echo_multiview.core.rhythm import Rhythm

from .alignment import Alignment
from .display_memory import fit_field_of_view, take_off_ventricle
from .mrml import Node, add_node, grid_of, nodes_of, parent_of
from .scene_clip import SceneClip, sample_voxels, to_world
from .slice_planes import show_planes

_MARGIN = 1.1
# Gain differs from clip to clip, so the preset is in percentiles of the sector's grey levels. Blood and haze, the
# darker part, are clear; tissue goes from bronze to ivory, as scanners render it.
_PRESET = (
    # percentile, opacity per millimetre, colour
    (60.0, 0.0, (0.25, 0.1, 0.05)),
    (80.0, 0.15, (0.7, 0.4, 0.2)),
    (95.0, 0.5, (0.95, 0.75, 0.5)),
    (99.9, 0.8, (1.0, 0.95, 0.85)),
)
_LIGHTING = {"Ambient": 0.35, "Diffuse": 0.75, "Specular": 0.1}


def show_alone(shown: SceneClip, centre: Any = None) -> None:
    volume = shown.show()
    for layers in nodes_of(shown.node.GetScene(), "vtkMRMLSliceCompositeNode"):
        layers.SetBackgroundVolumeID(volume.GetID())
        layers.SetForegroundVolumeID(None)
        take_off_ventricle(layers)
    look_at(shown, _middle(shown) if centre is None else centre)


def show_end_diastole(shown: SceneClip, rhythm: Rhythm | None) -> None:
    """Held still, so that two views can be compared in one state of the heart."""
    if shown.browser is None:
        return
    shown.browser.SetPlaybackActive(False)
    frames = [beat.end_diastole for beat in (rhythm.beats if rhythm else ()) if beat.end_diastole is not None]
    if frames and frames[0] < len(shown.items):
        shown.show_frame(frames[0])


def look_at(shown: SceneClip, centre: Any) -> None:
    """With ``centre``, in RAS, in the middle of every slice view."""
    grid = grid_of(shown.show()).moved(shown.to_world)
    side = _MARGIN * (grid.size * grid.spacing).max()
    for view in nodes_of(shown.node.GetScene(), "vtkMRMLSliceNode"):
        fit_field_of_view(view, side, side)
        view.JumpSliceByCentering(*centre)


def show_fused(fused: SceneClip, rendering_logic: Any) -> None:
    """Playing, cut open through the heart, and in place of any earlier fused clip."""
    scene = fused.node.GetScene()
    for earlier in map(SceneClip, nodes_of(scene, "vtkMRMLSequenceNode", "fused")):
        if earlier.proxy is not None:
            earlier.browser.SetPlaybackActive(False)
            if display := rendering_logic.GetFirstVolumeRenderingDisplayNode(earlier.proxy):
                display.SetVisibility(False)
    alignments = Alignment.leading_to(SceneClip(fused.node.GetNodeReference("fixed")))
    centre = heart_centre(alignments[0]) if alignments else _middle(fused)
    show_alone(fused, centre)
    show_planes(fused.node, fused.to_world)
    if ventricle := fused.node.GetNodeReference("ventricle"):
        _outline(SceneClip(ventricle).show())
    properties = add_node(scene, "vtkMRMLVolumePropertyNode", f"{fused.name} rendering", "rendering")
    _apply_preset(properties, fused.show())
    display = rendering_logic.CreateVolumeRenderingDisplayNode()  # by the method that the user's settings name
    display.UnRegister(None)  # that call returns a reference too many
    scene.AddNode(display)
    display.SetAndObserveVolumePropertyNodeID(properties.GetID())
    fused.show().AddAndObserveDisplayNodeID(display.GetID())
    display.SetAndObserveROINodeID(_add_rear_part(fused, centre).GetID())
    display.SetCroppingEnabled(True)
    display.SetVisibility(True)
    for camera in nodes_of(scene, "vtkMRMLCameraNode"):
        shift = centre - camera.GetFocalPoint()
        camera.SetPosition(*(camera.GetPosition() + shift))
        camera.SetFocalPoint(*centre)
        camera.ResetClippingRange()
    fused.browser.SetPlaybackActive(True)


def parents_to_ras(view: SceneClip) -> Matrix:
    return RAS_TO_LPS @ to_world(parent_of(view.proxy), view.name)


def heart_centre(alignment: Alignment) -> Any:
    """In RAS, as the fixed view is displayed."""
    fixed = alignment.registered("fixed")
    motion = fixed.motion
    centre = alignment.result.heart_centre
    own = fixed.view.mark.grid.centre if motion is None or centre is None else transform_points(motion, centre)
    return transform_points(parents_to_ras(fixed.view), own)


def _outline(labels: Node) -> None:
    for layers in nodes_of(labels.GetScene(), "vtkMRMLSliceCompositeNode"):
        layers.SetLabelVolumeID(labels.GetID())
    for view in nodes_of(labels.GetScene(), "vtkMRMLSliceNode"):
        view.SetUseLabelOutline(True)


def _middle(shown: SceneClip) -> Any:
    return grid_of(shown.show()).moved(parents_to_ras(shown)).centre


def _add_rear_part(fused: SceneClip, centre: Any) -> Node:
    """A whole heart shows only its outside. The 3D view starts from the front, so this box lies behind ``centre``."""
    corners = grid_of(fused.show()).moved(parents_to_ras(fused)).corners
    low, high = corners.min(0), corners.max(0)
    high[1] = centre[1]
    box = add_node(fused.node.GetScene(), "vtkMRMLMarkupsROINode", f"{fused.name} cut", "cut")
    box.SetCenter(*(low + high) / 2)
    box.SetSize(*abs(high - low))
    box.CreateDefaultDisplayNodes()
    box.SetDisplayVisibility(False)
    return box


def _apply_preset(properties: Node, volume: Node) -> None:
    samples = sample_voxels(volume)
    echoes = samples[samples > np.nanmin(samples)]
    if echoes.size == 0:
        return
    levels = np.percentile(echoes, [percentile for percentile, _, _ in _PRESET])
    opacities = vtk.vtkPiecewiseFunction()
    colours = vtk.vtkColorTransferFunction()
    for level, (_, opacity, colour) in zip(levels, _PRESET, strict=True):
        opacities.AddPoint(level, opacity)
        colours.AddRGBPoint(level, *colour)
    any_gradient = vtk.vtkPiecewiseFunction()
    any_gradient.AddSegment(0.0, 1.0, 1.0, 1.0)
    properties.SetScalarOpacity(opacities)
    properties.SetColor(colours)
    properties.SetGradientOpacity(any_gradient)
    shading = properties.GetVolumeProperty()
    shading.SetInterpolationType(vtk.VTK_LINEAR_INTERPOLATION)
    shading.ShadeOn()
    for name, value in _LIGHTING.items():
        getattr(shading, f"Set{name}")(value)

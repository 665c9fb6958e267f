"""Showing two views on top of each other, and giving the user's own display back afterwards."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util import numpy_support

from echo_multiview.core.grid import Grid, transform_points

from .alignment import Alignment
from .mrml import FLIP, Node, Scene, add_node, grid_of, nodes_of, set_volume, voxels_of
from .playback import BeatSync
from .views import SceneClip

MODES = ("green/magenta", "blend", "checkerboard")
_COLOURS = (("vtkMRMLColorTableNodeGreen", (0.2, 1.0, 0.2)), ("vtkMRMLColorTableNodeMagenta", (1.0, 0.2, 1.0)))
_LAYER_SETTINGS = ("ForegroundOpacity", "Compositing", "ClipToBackgroundVolume")
_SQUARES_ACROSS = 10


class Overlay:
    """The user's display is noted in a hidden node, so it can be put back even after saving and reopening."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.alignment: Alignment | None = None
        self.mode, self.is_before = MODES[0], False
        self._helpers: list[Node] = []
        self._observers: list[tuple[Any, int]] = []

    def show(self, alignment: Alignment, mode: str = MODES[0], before: bool = False) -> None:
        """``before`` shows the earlier pose; otherwise the result is shown, accepted or not. Neither lasts."""
        same_views = self.alignment is not None and self.alignment.node is alignment.node
        if not same_views:
            self.hide()
        self._remove_helpers()
        self.alignment, self.mode, self.is_before = alignment, mode, before
        self._pose()
        volumes = alignment.fixed.show(), alignment.moving.show()
        for volume in volumes:
            volume.CreateDefaultDisplayNodes()
        memory = self._memory() or self._remember(volumes)
        memory.SetNodeReferenceID("alignment", alignment.node.GetID())
        memory.SetParameter("mode", mode)
        centre = transform_points(FLIP @ alignment.fixed.to_world, alignment.record["heart_centre"])
        for side, (volume, (table, colour)) in enumerate(zip(volumes, _COLOURS, strict=True)):
            volume.GetDisplayNode().SetAndObserveColorNodeID(
                table if mode == MODES[0] else memory.GetParameter(f"colour{side}")
            )
            self._add_outline(volume, colour)

        foreground = self._add_checkerboard(alignment, centre) if mode == "checkerboard" else volumes[1]
        for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
            layers.SetBackgroundVolumeID(volumes[0].GetID())
            layers.SetForegroundVolumeID(foreground.GetID())
            layers.SetCompositing(layers.Add if mode == MODES[0] else layers.Alpha)
            layers.SetForegroundOpacity(0.5 if mode == "blend" else 1.0)
            layers.SetClipToBackgroundVolume(False)
        if not same_views:
            _look_at(alignment.fixed, centre)

    def hide(self) -> None:
        self._remove_helpers()
        self._settle()
        self.alignment = None
        memory = self._memory()
        if memory is None:
            return
        for side in range(2):
            if display := memory.GetNodeReference(f"display{side}"):
                display.SetAndObserveColorNodeID(memory.GetParameter(f"colour{side}"))
        for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
            if saved := memory.GetParameter(f"layers{layers.GetLayoutName()}"):
                layers.SetBackgroundVolumeID(memory.GetNodeReferenceID(f"background{layers.GetLayoutName()}"))
                layers.SetForegroundVolumeID(memory.GetNodeReferenceID(f"foreground{layers.GetLayoutName()}"))
                for name, value in zip(_LAYER_SETTINGS, json.loads(saved), strict=True):
                    getattr(layers, f"Set{name}")(value)
        for view in nodes_of(self._scene, "vtkMRMLSliceNode"):
            if saved := memory.GetParameter(f"view{view.GetLayoutName()}"):
                position, field = json.loads(saved)
                view.GetSliceToRAS().DeepCopy(position)
                view.SetFieldOfView(*field)
                view.UpdateMatrices()
        self._scene.RemoveNode(memory)

    def resume(self) -> None:
        """Take up an overlay that a reopened scene was saved with; a preview ends instead."""
        memory = self._memory()
        if memory is None or self.alignment is not None:
            return
        node = memory.GetNodeReference("alignment")
        self.alignment = next((each for each in Alignment.all_in(self._scene) if each.node is node), None)
        if self.alignment is not None and self.alignment.is_accepted:
            self.show(self.alignment, memory.GetParameter("mode"))
        else:
            self.hide()

    @property
    def is_on(self) -> bool:
        return self._memory() is not None

    def _pose(self) -> None:
        if self.alignment is not None:
            self.alignment.attach()
            if self.is_before:
                self.alignment.detach()
            BeatSync.of(self._scene).refresh()

    def _settle(self) -> None:
        """Back to the pose that holds."""
        if self.alignment is None or self.alignment.node not in [each.node for each in Alignment.all_in(self._scene)]:
            return
        self.alignment.detach()
        for each in Alignment.all_of(self.alignment.moving):
            if each.is_accepted:
                each.attach()

    def _memory(self) -> Node | None:
        return next(iter(nodes_of(self._scene, "vtkMRMLScriptedModuleNode", "display")), None)

    def _remember(self, volumes: tuple[Node, Node]) -> Node:
        memory = add_node(
            self._scene, "vtkMRMLScriptedModuleNode", "Display before the overlay", "display", hidden=True
        )
        for side, volume in enumerate(volumes):
            memory.SetNodeReferenceID(f"display{side}", volume.GetDisplayNodeID())
            memory.SetParameter(
                f"colour{side}", volume.GetDisplayNode().GetColorNodeID() or "vtkMRMLColorTableNodeGrey"
            )
        for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
            name = layers.GetLayoutName()
            memory.SetNodeReferenceID(f"background{name}", layers.GetBackgroundVolumeID())
            memory.SetNodeReferenceID(f"foreground{name}", layers.GetForegroundVolumeID())
            memory.SetParameter(
                f"layers{name}", json.dumps([getattr(layers, f"Get{key}")() for key in _LAYER_SETTINGS])
            )
        for view in nodes_of(self._scene, "vtkMRMLSliceNode"):
            position = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()).ravel().tolist()
            memory.SetParameter(f"view{view.GetLayoutName()}", json.dumps([position, view.GetFieldOfView()]))
        return memory

    def _add_helper(self, kind: str, name: str, beside: Node) -> Node:
        node = add_node(self._scene, kind, name, "overlay", hidden=True)
        node.SetAndObserveTransformNodeID(beside.GetTransformNodeID())
        node.CreateDefaultDisplayNodes()
        for each in (node.GetDisplayNode(), node):
            each.SetSaveWithScene(False)
            self._helpers.append(each)
        return node

    def _add_outline(self, volume: Node, colour: tuple[float, float, float]) -> None:
        model = self._add_helper("vtkMRMLModelNode", f"{volume.GetName()} sector", volume)
        model.SetAndObservePolyData(_sector_hull(volume))
        model.GetDisplayNode().SetColor(*colour)
        model.GetDisplayNode().SetOpacity(0.25)

    def _add_checkerboard(self, alignment: Alignment, centre: Any) -> Node:
        """Slice views cannot interleave layers, so this copies the moving view with every other cube clear."""
        moving = alignment.moving.show()
        board, grid = self._add_helper("vtkMRMLScalarVolumeNode", "Checkerboard", moving), grid_of(moving)
        shown = _every_other_cube(grid.moved(FLIP @ alignment.moving.to_world), centre)
        source, display = moving.GetDisplayNode(), board.GetDisplayNode()
        display.SetAndObserveColorNodeID(source.GetColorNodeID())
        display.SetAutoWindowLevel(False)
        display.SetApplyThreshold(True)
        display.SetInterpolate(False)  # which would blend each square's edge with the clear ones

        def update(*_: object) -> None:
            darkest, brightest = moving.GetImageData().GetScalarRange()
            voxels = voxels_of(moving.GetImageData())
            voxels = voxels[..., 0] if voxels.ndim == 4 else voxels
            set_volume(board, np.where(shown, voxels, voxels.dtype.type(darkest)), grid)
            display.SetWindowLevel(source.GetWindow(), source.GetLevel())
            display.SetThreshold(darkest + (brightest - darkest) / 255, brightest)

        update()
        self._observe(moving, moving.ImageDataModifiedEvent, update)
        return board

    def _observe(self, subject: Any, event: int, callback: Any) -> None:
        self._observers.append((subject, subject.AddObserver(event, callback)))

    def _remove_helpers(self) -> None:
        for subject, tag in self._observers:
            subject.RemoveObserver(tag)
        for node in self._helpers:
            if self._scene.IsNodePresent(node):
                self._scene.RemoveNode(node)
        self._observers, self._helpers = [], []


def show_alone(shown: SceneClip) -> None:
    for layers in nodes_of(shown.node.GetScene(), "vtkMRMLSliceCompositeNode"):
        layers.SetBackgroundVolumeID(shown.show().GetID())
        layers.SetForegroundVolumeID(None)
    _look_at(shown, grid_of(shown.show()).moved(FLIP @ shown.to_world).centre)


def _look_at(shown: SceneClip, centre: Any) -> None:
    grid = grid_of(shown.show()).moved(shown.to_world)
    for view in nodes_of(shown.node.GetScene(), "vtkMRMLSliceNode"):
        width, height, _ = view.GetDimensions()
        per_pixel = 1.1 * (grid.size * grid.spacing).max() / max(1, min(width, height))
        view.SetFieldOfView(width * per_pixel, height * per_pixel, view.GetFieldOfView()[2])
        view.JumpSliceByCentering(*centre)


def _every_other_cube(grid: Grid, centre: Any) -> Any:
    """Cubes along the world's axes, one of them around ``centre``, so that the three slices cut through the middles."""
    side = (grid.size * grid.spacing).max() / _SQUARES_ACROSS
    k, j, i = np.ogrid[: grid.shape[0], : grid.shape[1], : grid.shape[2]]
    parity = np.zeros(grid.shape, np.uint8)
    for (per_i, per_j, per_k, origin), middle in zip(grid.index_to_world[:3] / side, centre / side, strict=True):
        # A byte counts through two cubes and wraps, so its top bit says which.
        parts = (per_k * k + per_j * j + origin - middle + 0.5, per_i * i)
        rows, columns = ((128 * part % 256).astype(np.uint8) for part in parts)
        parity ^= rows + columns
    return parity < 128


def _sector_hull(volume: Node) -> Any:
    voxels, grid = voxels_of(volume.GetImageData()), grid_of(volume)
    step = np.maximum(grid.size // 48, 1)
    coarse = voxels[:: step[2], :: step[1], :: step[0]].reshape(*(-(-grid.size // step))[::-1], -1)[..., 0]
    inside = np.isfinite(coarse) & (coarse != coarse[0, 0, 0])
    points = transform_points(FLIP @ grid.index_to_world, np.argwhere(inside)[:, ::-1] * step)
    cloud, hull = vtk.vtkPolyData(), vtk.vtkHull()
    cloud.SetPoints(vtk.vtkPoints())
    cloud.GetPoints().SetData(numpy_support.numpy_to_vtk(points, deep=True))
    hull.SetInputData(cloud)
    hull.AddRecursiveSpherePlanes(3)
    hull.Update()
    return hull.GetOutput()

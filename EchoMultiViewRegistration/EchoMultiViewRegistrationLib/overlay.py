"""Showing two views on top of each other, and giving the user's own display back afterwards."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import vtk
from vtk.util import numpy_support

from echo_multiview.core.clip import Clip
from echo_multiview.core.colour import to_grey
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import RAS_TO_LPS, Grid, transform_points

from . import dependencies
from .alignment import Alignment
from .display_memory import find_memory, hide_handles, put_back, remember
from .keeper import SceneKeeper
from .look import begin_look, end_look, is_looking_back, looked_at
from .mrml import Node, Observers, Scene, add_node, grid_of, nodes_of, parent_of, set_volume, voxels_of
from .presenting import heart_centre, look_at, parents_to_ras
from .slice_planes import show_planes

MODES = ("green/magenta", "blend", "checkerboard")
_COLOURS = (("vtkMRMLColorTableNodeGreen", (0.2, 1.0, 0.2)), ("vtkMRMLColorTableNodeMagenta", (1.0, 0.2, 1.0)))
_SQUARES_ACROSS = 10


class Overlay:
    """Which result it shows is noted in the scene, with the user's own display."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._keeper = SceneKeeper.of(scene)
        self.mode = MODES[0]
        self._helpers: list[Node] = []
        self._observers = Observers()
        self._drawn_for: object = None

    @property
    def alignment(self) -> Alignment | None:
        """None, too, once its node holds a result for other views than those that were coloured."""
        memory = find_memory(self._scene)
        node = None if memory is None else memory.GetNodeReference("alignment")
        shown = next((each for each in Alignment.all_in(self._scene) if each.node is node), None)
        if memory is None or shown is None:
            return None
        displays = [view.proxy and view.proxy.GetDisplayNode() for view in (shown.fixed, shown.moving)]
        coloured = [memory.GetNodeReference(f"display{side}") for side in range(2)]
        return shown if displays == coloured and None not in displays else None

    @property
    def is_on(self) -> bool:
        return find_memory(self._scene) is not None

    @property
    def is_before(self) -> bool:
        return is_looking_back(self._scene)

    @property
    def is_only_a_look(self) -> bool:
        return looked_at(self._scene) is not None

    def show(self, alignment: Alignment, mode: str = MODES[0], before: bool = False) -> None:
        """``before`` shows the earlier pose; otherwise the result is shown, accepted or not. Neither lasts."""
        centre = heart_centre(alignment)
        shown = self.alignment
        same_views = shown is not None and shown.node is alignment.node
        with self._keeper.editing():
            if not same_views:
                self.hide()
            if before:
                self.hide_handles()
            begin_look(alignment, before)
            volumes = alignment.fixed.show(), alignment.moving.show()
            for volume in volumes:
                volume.CreateDefaultDisplayNodes()
            memory = find_memory(self._scene) or remember(self._scene, volumes)
            memory.SetNodeReferenceID("alignment", alignment.node.GetID())
            memory.SetParameter("mode", mode)
        self._draw(alignment, with_outlines=dependencies.has_torch())
        if not same_views:
            look_at(alignment.fixed, centre)
            if (fixed := alignment.registered("fixed")).motion is not None:
                show_planes(alignment.node, fixed.to_world)

    def hide(self) -> None:
        with self._keeper.editing():
            self._remove_helpers()
            end_look(self._scene)
            if memory := find_memory(self._scene):
                put_back(memory)

    def hide_handles(self) -> None:
        if memory := find_memory(self._scene):
            hide_handles(memory)

    def refresh(self) -> None:
        """Follow the scene: take up the overlay that it was saved with, or what has become of the two views."""
        if not self.is_on:
            return
        alignment = self.alignment
        if alignment is None or not (self.is_only_a_look or alignment.standing.is_displayed):
            self.hide()
        elif _whereabouts(alignment) != self._drawn_for:
            try:
                # Merely opening a scene must not wait for torch.
                self._draw(alignment, with_outlines="torch" in sys.modules)
            except InputError:  # they are now under a non-linear transform
                self.hide()

    def _draw(self, alignment: Alignment, with_outlines: bool) -> None:
        memory = find_memory(self._scene)
        assert memory is not None
        with self._keeper.editing():
            self._remove_helpers()
            self.mode = mode = memory.GetParameter("mode")
            volumes = alignment.fixed.show(), alignment.moving.show()
            for side, (volume, (table, colour)) in enumerate(zip(volumes, _COLOURS, strict=True)):
                volume.GetDisplayNode().SetAndObserveColorNodeID(
                    table if mode == MODES[0] else memory.GetParameter(f"colour{side}")
                )
                if with_outlines:
                    self._add_outline(volume, colour)
            foreground = self._add_checkerboard(alignment) if mode == "checkerboard" else volumes[1]
            for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
                layers.SetBackgroundVolumeID(volumes[0].GetID())
                layers.SetForegroundVolumeID(foreground.GetID())
                layers.SetCompositing(layers.Add if mode == MODES[0] else layers.Alpha)
                layers.SetClipToBackgroundVolume(False)
            self._fade_in_paired_frames(alignment, 0.5 if mode == "blend" else 1.0)
        self._drawn_for = _whereabouts(alignment)

    def _fade_in_paired_frames(self, alignment: Alignment, opacity: float) -> None:
        """Where the moving view has no frame like the fixed one's, any that it showed would look misaligned."""
        fixed = alignment.fixed
        mapping = alignment.mapping()
        unpaired = {frame for frame in range(len(mapping.frame_pairing)) if mapping.partner(frame) is None}

        def update() -> None:
            for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
                layers.SetForegroundOpacity(0.0 if fixed.frame in unpaired else opacity)

        update()
        if fixed.browser is not None and unpaired:
            self._observers.add(fixed.browser, vtk.vtkCommand.ModifiedEvent, update)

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

    def _add_checkerboard(self, alignment: Alignment) -> Node:
        """Slice views cannot interleave layers, so this copies the moving view with every other cube clear."""
        moving = alignment.moving.show()
        board = self._add_helper("vtkMRMLScalarVolumeNode", "Checkerboard", moving)
        grid = grid_of(moving)
        shown = _every_other_cube(grid.moved(parents_to_ras(alignment.moving)), heart_centre(alignment))
        source = moving.GetDisplayNode()
        display = board.GetDisplayNode()
        display.SetAndObserveColorNodeID(source.GetColorNodeID())
        display.SetAutoWindowLevel(False)
        display.SetApplyThreshold(True)
        display.SetInterpolate(False)  # which would blend each square's edge with the clear ones

        def update() -> None:
            darkest, brightest = moving.GetImageData().GetScalarRange()
            voxels = voxels_of(moving.GetImageData())
            voxels = voxels[..., 0] if voxels.ndim == 4 else voxels
            set_volume(board, np.where(shown, voxels, voxels.dtype.type(darkest)), grid)
            display.SetWindowLevel(source.GetWindow(), source.GetLevel())
            display.SetThreshold(darkest + (brightest - darkest) / 255, brightest)

        update()
        self._observers.add(moving, moving.ImageDataModifiedEvent, update)
        return board

    def _remove_helpers(self) -> None:
        self._observers.clear()
        for node in self._helpers:
            if self._scene.IsNodePresent(node):
                self._scene.RemoveNode(node)
        self._helpers = []
        self._drawn_for = None


def _whereabouts(alignment: Alignment) -> object:
    """All that the outlines and the checkerboard are drawn from."""
    views = [(view.proxy, parent_of(view.proxy), view.mark.encode()) for view in (alignment.fixed, alignment.moving)]
    return alignment.result, views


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
    from echo_multiview.preparation.statistics import inspect_clip  # needs torch

    voxels = voxels_of(volume.GetImageData())
    frame = to_grey(voxels) if voxels.ndim == 4 else voxels
    found = inspect_clip(Clip(frame[None], grid_of(volume), volume.GetName()))
    points = transform_points(RAS_TO_LPS @ found.grid.index_to_world, np.argwhere(found.sector)[:, ::-1])
    cloud = vtk.vtkPolyData()
    hull = vtk.vtkHull()
    cloud.SetPoints(vtk.vtkPoints())
    cloud.GetPoints().SetData(numpy_support.numpy_to_vtk(points, deep=True))
    hull.SetInputData(cloud)
    hull.AddRecursiveSpherePlanes(3)
    hull.Update()
    return hull.GetOutput()

"""Keeping what we made true to the scene, whatever is done to it and whether or not the panel is open."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import slicer
import vtk

from . import reports
from .alignment import Alignment
from .look import end_look, looked_at
from .mrml import Node, Observers, Scene, grid_of, has_voxels, lineage, matrix_of, nodes_of
from .playback import BeatSync
from .scene_clip import SceneClip
from .standing import Verdict
from .tether import Tether

_MODIFIED = vtk.vtkCommand.ModifiedEvent
_TRANSFORM_MODIFIED = slicer.vtkMRMLTransformableNode.TransformModifiedEvent


class SceneKeeper:
    """Every event that could matter has the same answer, ``settle``, which works everything out anew from the nodes."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.listeners: list[Callable[[], object]] = []  # called after each settling
        self._beat_sync = BeatSync()
        self._node_observers = Observers()
        self._depth = 0  # of edits under way, during which the scene may be inconsistent
        self._was_imported = True
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._on_removing)
        scene.AddObserver(scene.NodeRemovedEvent, self._on_removed)
        scene.AddObserver(scene.NodeAddedEvent, self._on_added_or_removed)
        scene.AddObserver(scene.StartImportEvent, self._on_import)
        scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._on_change())
        self._on_change()

    @classmethod
    def of(cls, scene: Scene) -> SceneKeeper:
        """There is one for each scene, however many logics are made."""
        if not hasattr(scene, "echo_scene_keeper"):
            scene.echo_scene_keeper = cls(scene)
        return scene.echo_scene_keeper

    @contextmanager
    def editing(self) -> Iterator[None]:
        """For a change of several steps, to be settled once, at its end."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._depth == 0:
                self._settle()

    def _on_import(self, *_: object) -> None:
        self._was_imported = True

    def _on_removing(self, *_: object) -> None:
        self._depth += 1

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_removed(self, scene: Scene, event: str, node: Node) -> None:
        self._depth -= 1
        self._on_added_or_removed(scene, event, node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_added_or_removed(self, _scene: Scene, _event: str, node: Node) -> None:
        if not node.IsA("vtkMRMLStorageNode") and not node.IsA("vtkMRMLDisplayNode"):
            self._on_change()

    def _on_change(self) -> None:
        if self._depth == 0 and not self._scene.IsBatchProcessing():
            self._settle()

    def _settle(self) -> None:
        self._depth += 1
        try:
            alignments = Alignment.all_in(self._scene)
            if self._was_imported:
                self._was_imported = False
                for each in alignments:
                    each.upgrade()
                end_look(self._scene)
            self._follow(alignments)
            in_step = [each for each in alignments if self._plays_in_step(each)]
            self._beat_sync.couple(in_step)
            self._follow(alignments)  # a new frame undoes what was hardened on a proxy
            reports.publish(self._scene, alignments)
            self._watch(alignments)
        finally:
            self._depth -= 1
        for listener in self.listeners:
            listener()

    def _plays_in_step(self, alignment: Alignment) -> bool:
        standing = alignment.standing
        is_in_view = standing.is_displayed or alignment.node is looked_at(self._scene)
        return is_in_view and standing.verdict is not Verdict.OUTDATED

    def _follow(self, alignments: list[Alignment]) -> None:
        for alignment in alignments:
            alignment.tether.follow()
        for tether in Tether.all_in(self._scene):
            tether.follow()

    def _watch(self, alignments: list[Alignment]) -> None:
        self._node_observers.clear()
        views = {each.node.GetNodeReference(side) for each in alignments for side in ("fixed", "moving")}
        views |= {tether.view for tether in Tether.all_in(self._scene)}
        for alignment in alignments:
            self._watch_part(alignment.node, _TRANSFORM_MODIFIED, _transforms)
        for view in map(SceneClip, views):
            self._node_observers.add(view.node, _MODIFIED, self._on_change)
            if view.proxy is not None:
                self._watch_part(view.proxy, _TRANSFORM_MODIFIED, _transforms)
            if view.sequence is None:
                self._node_observers.add(view.node, view.node.ImageDataModifiedEvent, self._on_change)
            elif view.proxy is not None:
                self._watch_part(view.proxy, _MODIFIED, _header)
        for browser in nodes_of(self._scene, "vtkMRMLSequenceBrowserNode") if views else ():
            self._watch_part(browser, _MODIFIED, _proxies)

    def _watch_part(self, node: Node, event: int, part: Callable[[Node], object]) -> None:
        """Most events change nothing here: playing sends some in every frame, and one move is sent by each child."""
        seen = part(node)

        def check() -> None:
            if part(node) != seen:
                self._on_change()

        self._node_observers.add(node, event, check)


def _transforms(node: Node) -> object:
    transforms = [each for each in lineage(node) if each.IsA("vtkMRMLTransformNode")]
    return [(each.GetID(), each.IsLinear() and matrix_of(each).tolist()) for each in transforms]


def _header(volume: Node) -> object:
    return has_voxels(volume) and grid_of(volume).index_to_world.tolist()


def _proxies(browser: Node) -> object:
    proxies = vtk.vtkCollection()
    browser.GetAllProxyNodes(proxies)
    return [each.GetID() for each in proxies]

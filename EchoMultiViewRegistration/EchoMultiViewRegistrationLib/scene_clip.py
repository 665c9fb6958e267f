"""A view as the scene holds it: its nodes, the frame that it shows, and where it lies."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Grid, Matrix
from echo_multiview.core.identity import motion_between

from .mrml import ROLE, Node, add_node, grid_of, has_voxels, lineage, matrix_of, nodes_of, parent_of, voxels_of

_SAMPLES_PER_AXIS = 16


class SceneClip:
    """A node together with its sequence, browser and proxy, whichever it was given by. A plain one has only itself."""

    def __init__(self, node: Node) -> None:
        if not isinstance(node, slicer.vtkMRMLNode) or node.GetScene() is None:
            raise InputError(f"Expected a node in the scene, not {'nothing' if node is None else type(node).__name__}.")
        is_sequence = node.IsA("vtkMRMLSequenceNode")
        browsers = nodes_of(node.GetScene(), "vtkMRMLSequenceBrowserNode")
        self.sequence: Node = (
            node if is_sequence else next(filter(None, (each.GetSequenceNode(node) for each in browsers)), None)
        )
        self.node = self.sequence or node
        owners = [each for each in browsers if self.sequence and each.GetProxyNode(self.sequence)]
        self.browser: Node = next(
            (each for each in owners if each.GetProxyNode(self.sequence) is node), owners[0] if owners else None
        )
        self.name: str = self.node.GetName()

    @property
    def items(self) -> list[Node]:
        if self.sequence is None:
            return [self.node]
        return [self.sequence.GetNthDataNode(item) for item in range(self.sequence.GetNumberOfDataNodes())]

    @property
    def proxy(self) -> Node | None:
        """What is displayed and transformed; a sequence that no browser plays has none."""
        return self.node if self.sequence is None else self.browser and self.browser.GetProxyNode(self.sequence)

    def show(self) -> Node:
        """The proxy, made if need be."""
        if self.proxy is None:
            self.browser = add_node(
                self.node.GetScene(), "vtkMRMLSequenceBrowserNode", f"{self.name} browser", "browser"
            )
            self.browser.SetAndObserveMasterSequenceNodeID(self.sequence.GetID())
        return self.proxy

    @property
    def frame(self) -> int:
        """The number of the one on display. The browser counts those of its master, which may be another sequence."""
        if self.browser is None or self.browser.GetSelectedItemNumber() < 0:
            return 0
        now = self.browser.GetMasterSequenceNode().GetNthIndexValue(self.browser.GetSelectedItemNumber())
        return max(0, self.sequence.GetItemNumberFromIndexValue(now, False))

    def show_frame(self, frame: int) -> None:
        master = self.browser.GetMasterSequenceNode()
        self.browser.SetSelectedItemNumber(
            master.GetItemNumberFromIndexValue(self.sequence.GetNthIndexValue(frame), False)
        )

    @property
    def mark(self) -> Mark:
        """With the header that is on display."""
        return Mark.of(self.items, self.proxy)

    @property
    def to_world(self) -> Matrix:
        """From the frames' own headers, as the view is displayed."""
        return to_world(parent_of(self.proxy), self.name) @ self.hardening

    @property
    def hardening(self) -> Matrix:
        """A transform that was hardened on the proxy. It lasts until the next frame is shown."""
        item = self.sequence and self.sequence.GetNthDataNode(0)
        if not (item and self.proxy and has_voxels(item) and has_voxels(self.proxy)):
            return np.eye(4)
        displayed, stored = _right_handed(grid_of(self.proxy)), _right_handed(grid_of(item))
        if displayed.shape != stored.shape or displayed.matches(stored):
            return np.eye(4)
        return displayed.index_to_world @ np.linalg.inv(stored.index_to_world)

    @property
    def is_proxy_hardened(self) -> bool:
        return not np.allclose(self.hardening, np.eye(4))

    def undo_hardening(self) -> None:
        """As the next frame would."""
        if self.is_proxy_hardened:
            self.show().CopyOrientation(self.items[self.frame])


@dataclass(frozen=True, eq=False)
class Mark:
    """What a view held and where its header put it, so that hardening can be told from any other change.

    It is taken again after every edit of the scene, so it reads only a few voxels of the first frame.
    """

    content: str
    grid: Grid

    @classmethod
    def of(cls, frames: list[Node], displayed: Node | None = None) -> Mark:
        if not frames or not has_voxels(frames[0]):
            return cls("", Grid((1, 1, 1), np.eye(4)))
        content = f"{len(frames)} frames, {zlib.crc32(sample_voxels(frames[0]).tobytes()):08x}"
        return cls(content, _right_handed(grid_of(displayed if displayed and has_voxels(displayed) else frames[0])))

    @classmethod
    def decode(cls, text: str) -> Mark:
        stored = json.loads(text)
        return cls(stored["content"], Grid(tuple(stored["shape"]), np.array(stored["index_to_world"])))

    def encode(self) -> str:
        grid = self.grid
        return json.dumps(
            {"content": self.content, "shape": grid.shape, "index_to_world": grid.index_to_world.tolist()}
        )

    def motion_to(self, later: Mark) -> Matrix | None:
        """How the header has moved since; ``None`` if the voxels, their number or their size have changed."""
        return motion_between(self.grid, later.grid) if self.content == later.content else None


def sample_voxels(volume: Node) -> NDArray[Any]:
    """A few thousand, which are the same after saving and reopening."""
    voxels = voxels_of(volume.GetImageData())
    if _is_left_handed(grid_of(volume)):
        voxels = voxels[::-1]
    step_k, step_j, step_i = (max(1, length // _SAMPLES_PER_AXIS) for length in voxels.shape[:3])
    return voxels[::step_k, ::step_j, ::step_i]


def to_world(transform: Node | None, owner: str) -> Matrix:
    return _product([*lineage(transform)], owner)


def between(source: Node | None, target: Node | None, owner: str) -> Matrix:
    """From below one transform to below another. Those above both play no part, and need not be linear."""
    above_source, above_target = [*lineage(source)], [*lineage(target)]
    up = _product([each for each in above_source if each not in above_target], owner)
    down = _product([each for each in above_target if each not in above_source], owner)
    return np.linalg.pinv(down) @ up


def _product(transforms: list[Node], owner: str) -> Matrix:
    """Innermost first. Our own non-rigid step is passed over: a new run replaces it."""
    matrix = np.eye(4)
    for each in transforms:
        if each.GetAttribute(ROLE) == "deformation":
            continue
        if not each.IsLinear():
            raise InputError(
                f"'{owner}' is under the non-linear transform '{each.GetName()}'; take it out from under that."
            )
        matrix = matrix_of(each) @ matrix
    return matrix


def _is_left_handed(grid: Grid) -> bool:
    return bool(np.linalg.det(grid.index_to_world) < 0)


def _right_handed(grid: Grid) -> Grid:
    """Slicer reverses the slices of a left-handed volume when it reads one, as from a saved scene."""
    return grid.part((0, 0, grid.shape[0] - 1), (1, 1, -1), grid.shape) if _is_left_handed(grid) else grid

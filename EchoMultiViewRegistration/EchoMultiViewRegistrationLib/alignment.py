"""A result in the scene: a linear-transform node that remembers what it moves, and how to put that back.

All of it is kept in the node's attributes and references, so it survives saving.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import slicer

from echo_multiview.core.grid import Matrix
from echo_multiview.core.result import Result
from echo_multiview.core.timing import Timing
from echo_multiview.files.results import FORMAT_VERSION, encode_results

from .mrml import MODULE, ROLE, Node, Scene, add_node, ancestors, id_of, nodes_of, set_deformation, set_matrix
from .views import SceneClip, Snapshot, to_world

_RECORD, _ACCEPTED, _FOLLOWERS = (f"{MODULE}.{name}" for name in ("result", "accepted", "followers"))


class Alignment:
    """The node holds moving to fixed between the views' own frames, and hangs under the fixed view's parent."""

    def __init__(self, node: Node) -> None:
        self.node, self._scene = node, node.GetScene()

    @classmethod
    def all_in(cls, scene: Scene) -> list[Alignment]:
        """Those whose views are still there."""
        alignments = map(cls, nodes_of(scene, "vtkMRMLTransformNode", "alignment"))
        return [
            each for each in alignments if each.node.GetNodeReference("fixed") and each.node.GetNodeReference("moving")
        ]

    @classmethod
    def all_of(cls, moving: SceneClip) -> list[Alignment]:
        """At most two: the accepted one, and a later one that waits to be accepted."""
        alignments = map(cls, nodes_of(moving.node.GetScene(), "vtkMRMLTransformNode", "alignment"))
        return [each for each in alignments if each.node.GetNodeReference("moving") is moving.node]

    @property
    def fixed(self) -> SceneClip:
        return SceneClip(self.node.GetNodeReference("fixed"))

    @property
    def moving(self) -> SceneClip:
        return SceneClip(self.node.GetNodeReference("moving"))

    @property
    def record(self) -> dict[str, Any]:
        """As a view's entry in ``result.json``, but with the heart's centre and the fixed view's timing."""
        return json.loads(self.node.GetAttribute(_RECORD))

    @property
    def timings(self) -> tuple[Timing, Timing]:
        record = self.record
        return Timing(**record["fixed_timing"]), Timing(**record["timing"])

    @property
    def is_accepted(self) -> bool:
        """Whether the view is meant to stay here. It may be shown here without that, or elsewhere for a moment."""
        return self.node.GetAttribute(_ACCEPTED) == "true"

    @property
    def is_attached(self) -> bool:
        proxy = self.moving.proxy if self.node.GetNodeReference("moving") else None
        return proxy is not None and self.node in ancestors(proxy)

    @property
    def earlier_parent(self) -> Node | None:
        return self.node.GetNodeReference("earlierParent0")

    def write(self, fixed: Snapshot, moving: Snapshot, result: Result) -> None:
        """The result is between world spaces as the snapshots had them."""
        node, to_fixed = self.node, np.linalg.inv(fixed.to_world)
        was_attached = self.is_attached
        self.detach()
        self._remove_helpers()
        node.SetNodeReferenceID("fixed", fixed.shown.node.GetID())
        node.SetNodeReferenceID("moving", moving.shown.node.GetID())
        set_matrix(node, to_fixed @ result.moving_to_fixed @ moving.to_world)
        record = encode_results([result])["views"][0] | {
            "format_version": FORMAT_VERSION,
            "fixed_timing": vars(result.fixed_timing),
            "heart_centre": (to_fixed @ [*(result.heart_centre or ()), 1])[:3].tolist(),
        }
        node.SetAttribute(_RECORD, json.dumps(record))
        node.SetAttribute("reliable", "true" if result.reliable else "false")
        node.SetAttribute("reason", result.reason)
        node.reliable, node.reason = result.reliable, result.reason
        parent = fixed.shown.show().GetParentTransformNode()
        if result.deformations:
            parent = self._add_deformation(fixed, result, parent)
        node.SetAndObserveTransformNodeID(id_of(parent))
        self.add_follower(moving.shown.show(), np.eye(4))
        if moving.mask_shown is not None:
            self.add_follower(moving.mask_shown.show(), moving.mask_to_view)
        if was_attached:
            self.attach()

    def add_follower(self, follower: Node, to_view: Matrix) -> None:
        """One that does not share the view's own frame follows it through a link of its own."""
        followers = [each for each, _, _ in self._followers()]
        if follower not in followers:
            number = int(self.node.GetAttribute(_FOLLOWERS) or 0)
            self.node.SetAttribute(_FOLLOWERS, str(number + 1))
            self.node.SetNodeReferenceID(f"follower{number}", follower.GetID())
            if not np.allclose(to_view, np.eye(4)):
                link = add_node(self._scene, "vtkMRMLLinearTransformNode", f"{follower.GetName()} on its view", "link")
                set_matrix(link, to_view)
                link.SetAndObserveTransformNodeID(self.node.GetID())
                self.node.SetNodeReferenceID(f"link{number}", link.GetID())

    def attach(self) -> None:
        """Put the view and its mask under the node, in place of any other result of ours."""
        for other in self._rivals():
            other.detach()
        for follower, parent, number in self._followers():
            if follower.GetParentTransformNode() is not parent:
                if self.node not in ancestors(follower):
                    self.node.SetNodeReferenceID(f"earlierParent{number}", follower.GetTransformNodeID())
                follower.SetAndObserveTransformNodeID(parent.GetID())

    def detach(self) -> None:
        for follower, _, number in self._followers():
            if self.node in ancestors(follower):
                follower.SetAndObserveTransformNodeID(self.node.GetNodeReferenceID(f"earlierParent{number}"))

    def accept(self) -> None:
        for other in self._rivals():
            self._take_over(other)
        self.node.SetAttribute(_ACCEPTED, "true")
        self.attach()

    def restore(self) -> None:
        self.node.SetAttribute(_ACCEPTED, "false")
        self.detach()

    def retire(self) -> None:
        """Leave the node in place as an ordinary transform."""
        self.node.RemoveAttribute(ROLE)

    def _rivals(self) -> list[Alignment]:
        return [each for each in self.all_of(self.moving) if each.node is not self.node]

    def _take_over(self, other: Alignment) -> None:
        """Whatever followed the other result follows this one."""
        for follower, parent, _ in other._followers():
            self.add_follower(follower, np.linalg.inv(to_world(other.node, "")) @ to_world(parent, ""))
        other.detach()
        for child in nodes_of(self._scene, "vtkMRMLTransformableNode"):
            if child.GetParentTransformNode() is other.node and child.GetAttribute(ROLE) != "link":
                child.SetAndObserveTransformNodeID(self.node.GetID())
        other._remove_helpers()
        for _, parent, _ in other._followers():
            if parent is not other.node:
                self._scene.RemoveNode(parent)
        self._scene.RemoveNode(other.node)

    def _followers(self) -> list[tuple[Node, Node, int]]:
        """Each with the parent that it takes, and its number."""
        reference = self.node.GetNodeReference
        numbers = range(int(self.node.GetAttribute(_FOLLOWERS) or 0))
        return [(each, reference(f"link{n}") or self.node, n) for n in numbers if (each := reference(f"follower{n}"))]

    def _add_deformation(self, fixed: Snapshot, result: Result, parent: Node | None) -> Node:
        """One B-spline node; or, for each frame, a sequence of them that plays with the fixed view."""
        name, to_fixed = f"{result.name} non-rigid", np.linalg.inv(fixed.to_world)
        spline = add_node(self._scene, "vtkMRMLBSplineTransformNode", name, "deformation")
        spline.SetAndObserveTransformNodeID(id_of(parent))
        self.node.SetNodeReferenceID("deformation", spline.GetID())
        set_deformation(spline, next(iter(result.deformations.values())).moved(to_fixed))
        if len(result.deformations) > 1:
            sequence = add_node(self._scene, "vtkMRMLSequenceNode", name, "deformations")
            fixed.index.describe(sequence)
            for frame, deformation in result.deformations.items():
                item = slicer.vtkMRMLBSplineTransformNode()
                item.SetAttribute(ROLE, "deformation")  # the proxy takes on each item's attributes
                set_deformation(item, deformation.moved(to_fixed))
                sequence.SetDataNodeAtValue(item, fixed.index.values[frame])
            self.node.SetNodeReferenceID("deformations", sequence.GetID())
            fixed.shown.browser.AddProxyNode(spline, sequence, False)
            fixed.shown.browser.Modified()
        return spline

    def _remove_helpers(self) -> None:
        if sequence := self.node.GetNodeReference("deformations"):
            if browser := SceneClip(sequence).browser:
                browser.RemoveSynchronizedSequenceNode(sequence.GetID())
            self._scene.RemoveNode(sequence)
        if spline := self.node.GetNodeReference("deformation"):
            self._scene.RemoveNode(spline)

"""A result in the scene: a linear-transform node that remembers what it moves, and how to put that back.

All of it is kept in the node's attributes and references, so it survives saving.
"""

from __future__ import annotations

import json
import logging
from dataclasses import replace
from functools import lru_cache

import numpy as np

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Matrix, MovingToFixed
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.result import Result
from echo_multiview.files.results import decode_results, encode_results

from .deformations import add_deformation, remove_deformation
from .followers import Followers
from .mrml import (
    MODULE,
    ROLE,
    Index,
    Node,
    Scene,
    add_node,
    children_of,
    lineage,
    matrix_of,
    nodes_of,
    set_matrix,
    set_parent,
)
from .scene_clip import Mark, SceneClip, to_world
from .standing import Registered, Standing, assess
from .tether import Tether
from .views import Snapshot, ViewInput

logger = logging.getLogger(MODULE)

_RECORD, _ACCEPTED, _ACCEPTED_POSE = (f"{MODULE}.{name}" for name in ("result", "accepted", "acceptedPose"))
_MARKS = {side: f"{MODULE}.{side}Mark" for side in ("fixed", "moving")}


class Alignment:
    """The node holds moving to fixed between the views' own frames, and hangs under the fixed view's parent.

    It stores what was found and what the user accepted. Whether either still holds is for ``standing`` to say.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self._scene = node.GetScene()
        self.followers = Followers(node)

    @classmethod
    def all_in(cls, scene: Scene) -> list[Alignment]:
        return [each for each in map(cls, nodes_of(scene, "vtkMRMLTransformNode", "alignment")) if each.is_whole]

    @classmethod
    def all_of(cls, moving: SceneClip) -> list[Alignment]:
        """At most two: the accepted one, and a later one that waits to be accepted."""
        alignments = map(cls, nodes_of(moving.node.GetScene(), "vtkMRMLTransformNode", "alignment"))
        return [each for each in alignments if each.node.GetNodeReference("moving") is moving.node]

    @classmethod
    def leading_to(cls, fixed: SceneClip) -> list[Alignment]:
        """Those of the views aligned to it, then of the views aligned to these, and so on."""
        everything = cls.all_in(fixed.node.GetScene())
        found = []
        reached = [fixed.node]
        for view in reached:
            for each in everything:
                moving = each.node.GetNodeReference("moving")
                if each.node.GetNodeReference("fixed") is view and moving is not fixed.node:
                    found.append(each)
                    if moving not in reached:
                        reached.append(moving)
        return found

    @classmethod
    def for_result(cls, fixed: SceneClip, moving: SceneClip, is_reliable: bool) -> Alignment:
        """A reliable result updates the applied node. A doubtful one must not, so it waits in a node of its own."""
        for each in sorted(cls.all_of(moving), key=lambda each: not each.is_accepted):
            if each.is_accepted and not is_reliable:
                continue
            # A node that the fixed view hangs on, or that masks were left under, must keep its matrix.
            if each.node not in lineage(fixed.proxy) and not each._has_left_children_behind:
                return each
            if not each.is_accepted:
                each._retire()
        name = f"{moving.name} to {fixed.name}"
        return cls(add_node(fixed.node.GetScene(), "vtkMRMLLinearTransformNode", name, "alignment"))

    @property
    def is_whole(self) -> bool:
        """Whether both its views are still there, and its record can be read."""
        has_views = self.node.GetNodeReference("fixed") and self.node.GetNodeReference("moving")
        return bool(has_views) and _decode(self.node.GetAttribute(_RECORD)) is not None

    @property
    def fixed(self) -> SceneClip:
        return SceneClip(self.node.GetNodeReference("fixed"))

    @property
    def moving(self) -> SceneClip:
        return SceneClip(self.node.GetNodeReference("moving"))

    @property
    def result(self) -> Result:
        """Between the views' own frames as they were registered, and without its B-splines."""
        result = _decode(self.node.GetAttribute(_RECORD))
        assert result is not None
        return result

    @property
    def standing(self) -> Standing:
        return assess(self.node, self.result, self._accepted_pose, self.registered("fixed"), self.registered("moving"))

    @property
    def is_accepted(self) -> bool:
        """Whether the view was meant to stay here."""
        return self.node.GetAttribute(_ACCEPTED) == "true"

    @property
    def is_attached(self) -> bool:
        return self.followers.carries(self.moving.proxy)

    @property
    def is_hardened(self) -> bool:
        """Whether the view's header now holds the pose, so that no change of parent puts it back."""
        return self.is_accepted and not self.is_attached and self.registered("moving").has_new_header

    @property
    def earlier_parent(self) -> Node | None:
        follower = self.followers.find(self.moving.proxy)
        return None if follower is None else self.followers.earlier_parent(follower)

    @property
    def tether(self) -> Tether:
        return Tether(self.node, self.node.GetNodeReference("deformation") or self.node)

    def registered(self, side: str) -> Registered:
        """Of the ``fixed`` or the ``moving`` view."""
        return Registered(
            SceneClip(self.node.GetNodeReference(side)), Mark.decode(self.node.GetAttribute(_MARKS[side]))
        )

    def mapping(self, result: Result | None = None) -> ViewMapping:
        """Of its result, or of a ``moved`` copy of that."""
        fixed, moving = Index.of(self.fixed.sequence), Index.of(self.moving.sequence)
        return (result or self.result).mapping(fixed.positions, moving.positions)

    def write(self, fixed: Snapshot, moving: Snapshot, result: Result) -> None:
        """The result is between world spaces as the snapshots had them. It is not applied yet."""
        result = result.moved(np.linalg.inv(fixed.to_world), np.linalg.inv(moving.to_world))
        self.node.SetNodeReferenceID("fixed", fixed.shown.node.GetID())
        self.node.SetNodeReferenceID("moving", moving.shown.node.GetID())
        self.node.SetAttribute(_ACCEPTED, "false")
        self._detach()
        remove_deformation(self.node)
        set_matrix(self.node, result.moving_to_fixed)
        self._store(result, fixed.mark, moving.mark)
        if result.deformations:
            add_deformation(self.node, fixed.shown, result)
        self.tether.tie(fixed.shown, fixed.mark)
        self.tether.follow()
        self.followers.add(moving.shown.show(), np.eye(4))
        if moving.mask_shown is not None:
            self.followers.add(moving.mask_shown.show(), moving.mask_to_view)

    def upgrade(self) -> None:
        """Format 1 noted nothing of the views, and only the node had the pose between their own frames."""
        if self.node.GetAttribute(_MARKS["fixed"]) is None:
            fixed = self.fixed
            moving = self.moving
            result = self.result
            pose = MovingToFixed(matrix_of(self.node))
            result = replace(result, moving_to_fixed=pose, fixed_view=replace(result.fixed_view, name=fixed.name))
            self._store(result, Mark.of(fixed.items), Mark.of(moving.items))
            self.tether.note(fixed, fixed.mark)

    def display(self) -> None:
        """Put the view and its masks at this pose, in place of any other result of ours."""
        standing = self.standing
        if standing.pose is None:
            raise InputError(standing.reason)
        if standing.is_displayed and (self.is_attached or not self.moving.is_proxy_hardened):
            return
        for other in self._rivals():
            other._detach()
        self.followers.add(self.moving.show(), np.eye(4))
        self.followers.attach()

    def accept(self) -> None:
        """The pose as it is now, be it the one found or one made by hand."""
        if self.standing.pose is not None:
            for other in self._rivals():
                self._take_over(other)
        self.display()
        pose = self.standing.pose
        assert pose is not None
        self.node.SetAttribute(_ACCEPTED, "true")
        self.node.SetAttribute(_ACCEPTED_POSE, json.dumps(pose.tolist()))
        for other in self.all_in(self._scene):
            # The view now hangs on a result that was to follow it; one of the two must give way.
            if other.node.GetNodeReference("fixed") is self.moving.node and other.node in lineage(self.node):
                other._retire()

    def restore(self) -> None:
        self.undo_display()
        self.node.SetAttribute(_ACCEPTED, "false")

    def undo_display(self) -> None:
        moving = self.moving
        if self.is_hardened:
            raise InputError(f"The pose has been hardened into '{moving.name}', so it cannot be put back.")
        if self.is_accepted and moving.is_proxy_hardened:
            moving.undo_hardening()
            set_parent(moving.show(), self.node)
        self._detach()

    @property
    def _accepted_pose(self) -> Matrix | None:
        if not self.is_accepted:
            return None
        stored = self.node.GetAttribute(_ACCEPTED_POSE)
        return np.array(json.loads(stored)) if stored else self.result.moving_to_fixed

    @property
    def _has_left_children_behind(self) -> bool:
        """Whether the view was hardened while other nodes stayed under this one."""
        if self.node.GetAttribute(_MARKS["moving"]) is None or self.is_attached:
            return False
        return self.registered("moving").has_new_header and bool(children_of(self.node))

    def _store(self, result: Result, fixed: Mark, moving: Mark) -> None:
        self.node.SetAttribute(_RECORD, json.dumps(encode_results([result])))
        self.node.SetAttribute(_MARKS["fixed"], fixed.encode())
        self.node.SetAttribute(_MARKS["moving"], moving.encode())

    def _detach(self) -> None:
        if self.is_attached or (self.node.GetAttribute(_MARKS["moving"]) and self.registered("moving").has_new_header):
            self.followers.forget_strays()
        self.followers.detach()

    def _retire(self) -> None:
        """Leave the node in place as an ordinary transform."""
        for name in (ROLE, "verdict", "reliable", "reason", "uncertainty_mm"):
            self.node.RemoveAttribute(name)

    def _rivals(self) -> list[Alignment]:
        return [each for each in self.all_of(self.moving) if each.node is not self.node]

    def _take_over(self, other: Alignment) -> None:
        """Whatever followed the other result follows this one."""
        if other._has_left_children_behind:
            other._retire()
            return
        other._detach()
        for each in other.followers.all():
            if self.followers.find(each.node) is None:
                self.followers.add(each.node, each.to_view)
        if other.node in lineage(self.node):
            other._retire()
            return
        for child in children_of(other.node):
            if child.GetAttribute(ROLE) == "link":
                self._scene.RemoveNode(child)
            else:
                set_parent(child, self.node)
        other.tether.remove_carrier()
        remove_deformation(other.node)
        self._scene.RemoveNode(other.node)


def snapshot_of(view: ViewInput) -> Snapshot:
    """With its mask placed on it, even if the view was aligned without the mask."""
    snapshot = Snapshot(view)
    applied = [each for each in Alignment.all_of(snapshot.shown) if each.is_attached]
    snapshot.place_mask(to_world(applied[0].earlier_parent, snapshot.shown.name) if applied else snapshot.to_world)
    return snapshot


@lru_cache(maxsize=64)
def _decode(text: str | None) -> Result | None:
    """One record that cannot be read, which is logged once, must not stop the scene's other results."""
    try:
        (result,) = decode_results(json.loads(text or ""), "A result in this scene")
    except (InputError, ValueError, LookupError, TypeError) as error:
        logger.warning("A registration result in this scene cannot be read, so it is not listed: %s", error)
        return None
    return result

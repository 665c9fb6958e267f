"""The nodes that a result moves: its view and that view's masks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from echo_multiview.core.grid import Matrix

from .mrml import MODULE, Node, add_node, id_of, lineage, matrix_of, parent_of, set_matrix, set_parent
from .scene_clip import SceneClip

_COUNT = f"{MODULE}.followers"


@dataclass(frozen=True)
class Follower:
    node: Node
    link: Node | None  # from its own frame to the view's, where the two differ
    number: int

    @property
    def to_view(self) -> Matrix:
        return np.eye(4) if self.link is None else matrix_of(self.link)


class Followers:
    """Each is noted in the result's node, with the parent that it had before."""

    def __init__(self, transform: Node) -> None:
        self._transform = transform

    def all(self) -> list[Follower]:
        reference = self._transform.GetNodeReference
        numbers = range(int(self._transform.GetAttribute(_COUNT) or 0))
        return [Follower(node, reference(f"link{n}"), n) for n in numbers if (node := reference(f"follower{n}"))]

    def find(self, node: Node) -> Follower | None:
        return next((each for each in self.all() if each.node is node), None)

    def carries(self, node: Node | None) -> bool:
        return self._transform in lineage(node)

    def earlier_parent(self, follower: Follower) -> Node | None:
        return self._transform.GetNodeReference(f"earlierParent{follower.number}")

    def add(self, node: Node, to_view: Matrix) -> None:
        transform = self._transform
        follower = self.find(node)
        if follower is None:
            follower = Follower(node, None, int(transform.GetAttribute(_COUNT) or 0))
            transform.SetAttribute(_COUNT, str(follower.number + 1))
            transform.SetNodeReferenceID(f"follower{follower.number}", node.GetID())
        if not np.allclose(follower.to_view, to_view):
            name = f"{node.GetName()} on its view"
            link = follower.link or add_node(transform.GetScene(), "vtkMRMLLinearTransformNode", name, "link")
            set_matrix(link, to_view)
            set_parent(link, transform)
            transform.SetNodeReferenceID(f"link{follower.number}", link.GetID())

    def attach(self) -> None:
        for each in self.all():
            if not self.carries(each.node):
                self._transform.SetNodeReferenceID(f"earlierParent{each.number}", id_of(parent_of(each.node)))
                SceneClip(each.node).undo_hardening()
                set_parent(each.node, each.link or self._transform)

    def detach(self) -> None:
        for each in self.all():
            if self.carries(each.node):
                set_parent(each.node, self.earlier_parent(each))

    def forget_strays(self) -> None:
        """Those that the user has hardened or taken away, which would be moved twice if they were attached again."""
        for each in self.all():
            if not self.carries(each.node):
                self._transform.SetNodeReferenceID(f"follower{each.number}", None)

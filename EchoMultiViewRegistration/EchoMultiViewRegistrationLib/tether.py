"""Keeping a node with a view, wherever that view is put."""

from __future__ import annotations

import numpy as np

from echo_multiview.core.grid import Matrix

from .mrml import MODULE, Node, Scene, add_node, id_of, lineage, matrix_of, nodes_of, parent_of, set_matrix, set_parent
from .scene_clip import Mark, SceneClip

_MARK = f"{MODULE}.followedMark"
_HOLDERS = ("vtkMRMLSequenceNode", "vtkMRMLMarkupsNode")


class Tether:
    """MRML cannot hang a node under a volume, so it hangs under the volume's parent and changes parent with it.

    What is hardened into the volume goes into a *carrier*, a transform between the node and that parent. A node that
    the user hangs elsewhere is left there. ``holder`` keeps the notes, and refers to the view as ``fixed``.
    """

    def __init__(self, holder: Node, hanging: Node) -> None:
        self._holder = holder
        self._hanging = hanging

    @classmethod
    def all_in(cls, scene: Scene) -> list[Tether]:
        """Those of fused clips and their ventricles, each after the one that it follows, and of point lists."""
        holders = [node for kind in _HOLDERS for node in nodes_of(scene, kind)]
        tied = [node for node in holders if node.GetAttribute(_MARK) and node.GetNodeReference("fixed")]
        return [cls(node, proxy) for node in tied if (proxy := SceneClip(node).proxy) is not None]

    @property
    def view(self) -> Node:
        return self._holder.GetNodeReference("fixed")

    def tie(self, view: SceneClip, mark: Mark, to_view: Matrix | None = None) -> None:
        """The node is in the view's own frame, as that was at ``mark``, or ``to_view`` leads there."""
        self._holder.SetNodeReferenceID("fixed", view.node.GetID())
        set_parent(self._hanging, parent_of(view.proxy))
        self.remove_carrier()
        if to_view is not None and not np.allclose(to_view, np.eye(4)):
            set_matrix(self._add_carrier(f"{self._hanging.GetName()} on its view"), to_view)
        self.note(view, mark)

    def untie(self) -> None:
        self._holder.SetNodeReferenceID("fixed", None)

    def note(self, view: SceneClip, mark: Mark) -> None:
        """Follow from here on, and move nothing now."""
        self._holder.SetNodeReferenceID("fixedParent", id_of(parent_of(view.proxy)))
        self._holder.SetAttribute(_MARK, mark.encode())

    def follow(self) -> None:
        view = SceneClip(self.view)
        top = self._holder.GetNodeReference("carrier") or self._hanging
        parent = parent_of(view.proxy)
        mark = view.mark
        if parent_of(top) is not self._holder.GetNodeReference("fixedParent"):
            if parent_of(top) is parent:  # the user has brought the two together again
                self.note(view, mark)
            return
        if top in lineage(parent):  # the view hangs on this node, which therefore cannot hang on it
            return
        set_parent(top, parent)
        motion = Mark.decode(self._holder.GetAttribute(_MARK)).motion_to(mark)
        if motion is not None and not np.allclose(motion, np.eye(4)):
            carrier = self._holder.GetNodeReference("carrier") or self._add_carrier(f"Hardened on {view.name}")
            set_matrix(carrier, motion @ matrix_of(carrier))
        self.note(view, mark)

    def remove_carrier(self) -> None:
        if carrier := self._holder.GetNodeReference("carrier"):
            carrier.GetScene().RemoveNode(carrier)

    def _add_carrier(self, name: str) -> Node:
        carrier = add_node(self._holder.GetScene(), "vtkMRMLLinearTransformNode", name, "carrier")
        set_parent(carrier, parent_of(self._hanging))
        set_parent(self._hanging, carrier)
        self._holder.SetNodeReferenceID("carrier", carrier.GetID())
        return carrier

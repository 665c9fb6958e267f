"""Keeping a node with a view, wherever that view is put."""

from __future__ import annotations

import numpy as np

from .mrml import MODULE, Node, add_node, id_of, lineage, matrix_of, parent_of, set_matrix, set_parent
from .scene_clip import Mark, SceneClip

_MARK = f"{MODULE}.followedMark"


class Tether:
    """MRML cannot hang a node under a volume, so it hangs under the volume's parent and changes parent with it.

    What is hardened into the volume goes into a *carrier*, a transform between the node and that parent. A node that
    the user hangs elsewhere is left there. ``holder`` keeps the notes, and refers to the view as ``fixed``.
    """

    def __init__(self, holder: Node, hanging: Node) -> None:
        self._holder, self._hanging = holder, hanging

    def tie(self, view: SceneClip, mark: Mark) -> None:
        """The node is in the view's own frame, as that was at ``mark``."""
        set_parent(self._hanging, parent_of(view.proxy))
        self.remove_carrier()
        self.note(view, mark)

    def note(self, view: SceneClip, mark: Mark) -> None:
        """Follow from here on, and move nothing now."""
        self._holder.SetNodeReferenceID("fixedParent", id_of(parent_of(view.proxy)))
        self._holder.SetAttribute(_MARK, mark.encode())

    def follow(self) -> None:
        view = SceneClip(self._holder.GetNodeReference("fixed"))
        top = self._holder.GetNodeReference("carrier") or self._hanging
        parent, mark = parent_of(view.proxy), view.mark
        if parent_of(top) is not self._holder.GetNodeReference("fixedParent"):
            if parent_of(top) is parent:  # the user has brought the two together again
                self.note(view, mark)
            return
        if top in lineage(parent):  # the view hangs on this node, which therefore cannot hang on it
            return
        set_parent(top, parent)
        motion = Mark.decode(self._holder.GetAttribute(_MARK)).motion_to(mark)
        if motion is not None and not np.allclose(motion, np.eye(4)):
            carrier = self._holder.GetNodeReference("carrier") or self._add_carrier(view)
            set_matrix(carrier, motion @ matrix_of(carrier))
        self.note(view, mark)

    def remove_carrier(self) -> None:
        if carrier := self._holder.GetNodeReference("carrier"):
            carrier.GetScene().RemoveNode(carrier)

    def _add_carrier(self, view: SceneClip) -> Node:
        carrier = add_node(view.node.GetScene(), "vtkMRMLLinearTransformNode", f"Hardened on {view.name}", "carrier")
        set_parent(carrier, parent_of(self._hanging))
        set_parent(self._hanging, carrier)
        self._holder.SetNodeReferenceID("carrier", carrier.GetID())
        return carrier

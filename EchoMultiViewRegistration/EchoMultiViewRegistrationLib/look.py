"""A look at a pose that is not the applied one: a preview, or the pose from before the registration.

The parents that it changes are noted in a hidden node, so that anyone can end it, even after saving and reopening.
"""

from __future__ import annotations

import itertools

from .alignment import Alignment
from .mrml import Node, Scene, add_node, id_of, nodes_of, parent_of, set_parent


def begin_look(alignment: Alignment, before: bool) -> None:
    scene = alignment.node.GetScene()
    end_look(scene)
    if not before and alignment.standing.is_displayed:
        return
    rivals = Alignment.all_of(alignment.moving)
    nodes = [alignment.moving.show(), *(follower.node for each in rivals for follower in each.followers.all())]
    parents = {node: parent_of(node) for node in nodes}
    applied = next((each.node for each in rivals if each.is_whole and each.standing.is_applied), None)
    if before:
        for each in rivals:
            each.followers.detach()
    else:
        alignment.display()
    note = add_node(scene, "vtkMRMLScriptedModuleNode", "Parents before the preview", "look", hidden=True)
    note.SetNodeReferenceID("alignment", alignment.node.GetID())
    note.SetNodeReferenceID("displaced", id_of(applied))
    note.SetParameter("before", str(before))
    for number, (node, parent) in enumerate(parents.items()):
        note.SetParameter(f"moved{number}", "yes")
        for role, referred in (("node", node), ("from", parent), ("to", parent_of(node))):
            note.SetNodeReferenceID(f"{role}{number}", id_of(referred))


def end_look(scene: Scene) -> None:
    """A node that the user has given another parent meanwhile keeps it."""
    note = _note(scene)
    if note is None:
        return
    for number in itertools.takewhile(lambda number: note.GetParameter(f"moved{number}"), itertools.count()):
        node = note.GetNodeReference(f"node{number}")
        if node is not None and parent_of(node) is note.GetNodeReference(f"to{number}"):
            set_parent(node, note.GetNodeReference(f"from{number}"))
    scene.RemoveNode(note)


def looked_at(scene: Scene) -> Node | None:
    """The result's node, while a look lasts."""
    note = _note(scene)
    return None if note is None else note.GetNodeReference("alignment")


def displaced(scene: Scene) -> Node | None:
    """The node of the result that was applied when the look began, and will be again."""
    note = _note(scene)
    return None if note is None else note.GetNodeReference("displaced")


def is_looking_back(scene: Scene) -> bool:
    note = _note(scene)
    return note is not None and note.GetParameter("before") == "True"


def _note(scene: Scene) -> Node | None:
    return next(iter(nodes_of(scene, "vtkMRMLScriptedModuleNode", "look")), None)

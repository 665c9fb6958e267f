"""Which views are fused, through which others, and what comes of it in the scene."""

from __future__ import annotations

import json
import logging
from dataclasses import replace
from typing import Any

import numpy as np

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Matrix, MovingToFixed
from echo_multiview.core.mapping import ViewMapping

from .alignment import Alignment
from .mrml import MODULE, ROLE, Node, add_sequence, parent_of
from .scene_clip import SceneClip, to_world
from .standing import Registered, Verdict
from .tether import Tether
from .views import Snapshot, ViewInput

logger = logging.getLogger(MODULE)

_WHY_LEFT_OUT = {
    Verdict.RELIABLE: "its result is not applied",
    Verdict.DOUBTFUL: "it is doubtful, and has not been accepted",
    Verdict.MOVED: "it was moved by hand, and has not been accepted there",
    Verdict.OUTDATED: "its result is outdated",
}


class FusionPlan:
    """``snapshots`` are the fixed view and the others as displayed; ``mappings`` are between their world spaces."""

    def __init__(self, fixed: Node, include_doubtful: bool, keeps_frames: bool) -> None:
        first = Snapshot(ViewInput(fixed))
        self._fixed = first
        self._keeps_frames = keeps_frames
        self._displayed_mark = first.shown.mark
        self._from_world = np.linalg.inv(to_world(parent_of(first.shown.proxy), first.shown.name))
        mappings = _mappings_to(first.shown, include_doubtful)
        self.notes = _left_out(first.shown, [*mappings])
        if not mappings:
            problem = f"No view has an applied alignment to '{first.shown.name}'; register or accept one first."
            raise InputError(" ".join([problem, *self.notes]))
        self.snapshots = [first, *(Snapshot(ViewInput(view)) for view in mappings)]
        self.mappings = [*mappings.values()]

    def add(self, fused: Any) -> Node:
        """As a sequence that stays with the fixed view."""
        fixed, notes = SceneClip(self._fixed.shown.node), [*self.notes, *fused.notes]
        grid = fused.grid.moved(self._from_world)
        index = self._fixed.index
        if not self._keeps_frames:
            index = index.with_times(fused.frame_times or range(len(fused.frames)))
        sequence = add_sequence(fixed.node.GetScene(), "Fused views", "fused", fused.frames, grid, index)
        sequence.SetAttribute("fieldOfViewGain", f"{fused.field_of_view_gain:.3f}")
        sequence.SetAttribute("views", json.dumps(fused.view_names))
        sequence.SetAttribute("bendsMm", json.dumps([round(bend, 2) for bend in fused.bends_mm]))
        sequence.SetAttribute("notes", " ".join(notes))
        sequence.SetNodeReferenceID("fixed", fixed.node.GetID())
        shown = SceneClip(sequence)
        shown.show().CreateDefaultDisplayNodes()
        Tether(sequence, shown.show()).tie(fixed, self._displayed_mark)
        if fixed.browser is not None:
            speed_up = self._fixed.index.interval / index.interval if fused.frame_times else 1.0
            shown.browser.SetPlaybackRateFps(fixed.browser.GetPlaybackRateFps() * speed_up)
        for note in notes:
            logger.warning(note)
        return sequence


def release_if_fused(view: Node) -> None:
    """A fused clip that is itself registered stops following its fixed view, which may now come to follow it."""
    if view.GetAttribute(ROLE) == "fused":
        view.SetNodeReferenceID("fixed", None)


def _mappings_to(fixed: SceneClip, include_doubtful: bool) -> dict[Node, ViewMapping]:
    """By the views' nodes. A view whose own fixed view is not among them has no known place, and is passed over."""
    alignments = [(each, each.standing) for each in Alignment.leading_to(fixed)]
    applied = [each.moving.node for each, standing in alignments if standing.is_applied]
    mappings: dict[Node, ViewMapping] = {}
    for alignment, standing in alignments:
        through, view = alignment.fixed.node, alignment.moving.node
        is_wanted_anyway = include_doubtful and standing.verdict is not Verdict.RELIABLE and view not in applied
        is_reached = through is fixed.node or through in mappings
        if standing.pose is not None and is_reached and (standing.is_applied or is_wanted_anyway):
            result = replace(alignment.result, moving_to_fixed=MovingToFixed(standing.pose))
            motions = (_world_motion(alignment.registered(side)) for side in ("fixed", "moving"))
            mapping = alignment.mapping(result.moved(*motions))
            mappings[view] = mapping if through is fixed.node else mappings[through].then(mapping)
    return mappings


def _world_motion(registered: Registered) -> Matrix:
    """From the view's own frame as it was registered to where it is displayed."""
    view, motion = registered.view, registered.motion
    assert motion is not None
    return to_world(parent_of(view.proxy), view.name) @ motion


def _left_out(fixed: SceneClip, fused: list[Node]) -> list[str]:
    """A sentence for each other view that results connect with the fixed one, in either direction."""
    alignments, reached, notes = Alignment.all_in(fixed.node.GetScene()), [fixed.node], []
    for view in reached:
        for each in alignments:
            if each.fixed.node is view and each.moving.node not in reached:
                other, standing = each.moving, each.standing
                through = f"it is aligned to '{each.fixed.name}', which is left out"
                why = through if standing.is_applied else _WHY_LEFT_OUT[standing.verdict]
            elif each.moving.node is view and each.fixed.node not in reached:
                other = each.fixed
                why = f"'{each.moving.name}' was aligned to it, not the other way round"
            else:
                continue
            reached.append(other.node)
            if other.node not in fused:
                notes.append(f"'{other.name}' is left out: {why}.")
    return notes

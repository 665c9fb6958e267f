"""Which views are fused, through which others, and what comes of it in the scene."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import echo_multiview
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import MovingToFixed
from echo_multiview.core.kinds import DESCRIPTIONS
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.planes import Plane, cardiac_planes
from echo_multiview.core.progress import Progress, ProgressCallback

from .alignment import Alignment, snapshot_of
from .mrml import MODULE, ROLE, Node, add_sequence, image_from, parent_of
from .scene_clip import SceneClip, to_world
from .slice_planes import store_planes
from .standing import Verdict
from .tether import Tether
from .ventricle import add_ventricle
from .views import ViewInput

if TYPE_CHECKING:
    from echo_multiview.fusion.fusion import Fused
    from echo_multiview.fusion.ventricle import Ventricle

logger = logging.getLogger(MODULE)

_FUSING_SHARE = 0.8  # of the progress bar, when a ventricle is merged too
_WHY_LEFT_OUT = {
    Verdict.RELIABLE: "its result is not applied",
    Verdict.DOUBTFUL: "it is doubtful, and has not been accepted",
    Verdict.MOVED: "it was moved by hand, and has not been accepted there",
    Verdict.OUTDATED: "its result is outdated",
}


@dataclass(frozen=True)
class Outcome:
    fused: Fused
    images: list[Any]  # its frames as image data, copied in the background
    ventricle: Ventricle | None = None
    planes: Sequence[Plane] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Route:
    """From the fixed view to another, directly or through others."""

    mapping: ViewMapping
    fixed_kind: str
    kind: str
    verdict: Verdict

    def note(self, name: str) -> str:
        if self.kind != self.fixed_kind:
            own, fixed = DESCRIPTIONS[self.kind], DESCRIPTIONS[self.fixed_kind]
            return f"'{name}' is left out: it is {own}, and the fixed view is {fixed}."
        return f"'{name}' was accepted by hand." if self.verdict is Verdict.ACCEPTED else ""


class FusionPlan:
    """``snapshots`` are the fixed view and the others as displayed. The mappings are between their world spaces."""

    def __init__(
        self, fixed: Node, include_doubtful: bool, masks: Sequence[ViewInput], options: dict[str, Any]
    ) -> None:
        if not all(isinstance(each, ViewInput) for each in masks):
            raise InputError("Give each mask with its view, as ViewInput(view, mask=...).")
        given = {SceneClip(each.node).node: each for each in masks}
        first = snapshot_of(given.get(SceneClip(fixed).node, ViewInput(fixed)))
        self._fixed = first
        self._options = options
        self._displayed_mark = first.shown.mark
        self._from_world = np.linalg.inv(to_world(parent_of(first.shown.proxy), first.shown.name))
        routes = _routes_to(first.shown, include_doubtful)
        self._notes = _left_out(first.shown, [*routes])
        self._notes += [note for view, route in routes.items() if (note := route.note(view.GetName()))]
        fused = {view: route for view, route in routes.items() if route.kind == route.fixed_kind}
        if not routes:
            problem = f"No view has an applied alignment to '{first.shown.name}'; register or accept one first."
            raise InputError(" ".join([problem, *self._notes]))
        if not fused:
            raise InputError(" ".join([f"There is nothing to fuse with '{first.shown.name}'.", *self._notes]))
        self.snapshots = [first, *(snapshot_of(given.get(view, ViewInput(view))) for view in fused)]
        self._mappings = [route.mapping for route in fused.values()]

    def work(self, report: ProgressCallback) -> Outcome:
        clips = [each.clip() for each in self.snapshots]
        has_masks = any(each.mask_shown is not None for each in self.snapshots)
        fusing = Progress(report).part(0, _FUSING_SHARE if has_masks else 1)
        fused = echo_multiview.fuse(clips, self._mappings, progress=fusing.as_callback, **self._options)
        outcome = Outcome(fused, [*map(image_from, fused.frames)])
        if not has_masks:
            return outcome
        merging = Progress(report).part(_FUSING_SHARE, 1)
        try:
            masks = [each.mask() for each in self.snapshots]
            ventricle = echo_multiview.merge_ventricle(clips, masks, fused, merging.as_callback)
        except InputError as error:  # the fused clip is good without it
            return replace(outcome, notes=[f"The ventricle was not merged. {error}"])
        planes = cardiac_planes(ventricle.mask, clips[0].grid) if ventricle else []
        return replace(outcome, ventricle=ventricle, planes=planes)

    def add(self, outcome: Outcome) -> Node:
        """As a sequence that stays with the fixed view."""
        fixed = SceneClip(self._fixed.shown.node)
        fused = outcome.fused
        notes = [*self._notes, *fused.notes, *outcome.notes]
        grid = fused.grid.moved(self._from_world)
        index = self._fixed.index
        if self._options.get("beat_frames") is not None:
            index = index.with_times(fused.frame_times or range(len(fused.frames)))
        sequence = add_sequence(fixed.node.GetScene(), "Fused views", "fused", outcome.images, grid, index)
        sequence.SetAttribute("fieldOfViewGain", f"{fused.field_of_view_gain:.3f}")
        sequence.SetAttribute("views", json.dumps(fused.view_names))
        sequence.SetAttribute("bendsMm", json.dumps([round(bend, 2) for bend in fused.bends_mm]))
        sequence.SetAttribute("notes", " ".join(notes))
        store_planes(sequence, outcome.planes, self._from_world)
        shown = SceneClip(sequence)
        shown.show().CreateDefaultDisplayNodes()
        Tether(sequence, shown.show()).tie(fixed, self._displayed_mark)
        if outcome.ventricle is not None:
            add_ventricle(shown, outcome.ventricle, self._from_world)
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


def _routes_to(fixed: SceneClip, include_doubtful: bool) -> dict[Node, _Route]:
    """By the views' nodes. A view whose own fixed view is not among them has no known place, and is passed over."""
    alignments = [(each, each.standing) for each in Alignment.leading_to(fixed)]
    applied = [each.moving.node for each, standing in alignments if standing.is_applied]
    routes: dict[Node, _Route] = {}
    for alignment, standing in alignments:
        through = alignment.fixed.node
        view = alignment.moving.node
        is_wanted_anyway = include_doubtful and standing.verdict is not Verdict.RELIABLE and view not in applied
        is_reached = through is fixed.node or through in routes
        if standing.pose is not None and is_reached and (standing.is_applied or is_wanted_anyway):
            result = replace(alignment.result, moving_to_fixed=MovingToFixed(standing.pose))
            motions = (alignment.registered(side).to_world for side in ("fixed", "moving"))
            mapping = alignment.mapping(result.moved(*motions))
            fixed_kind = result.fixed_kind
            if through is not fixed.node:
                mapping = routes[through].mapping.then(mapping)
                fixed_kind = routes[through].fixed_kind
            routes[view] = _Route(mapping, fixed_kind, result.moving_kind, standing.verdict)
    return routes


def _left_out(fixed: SceneClip, fused: list[Node]) -> list[str]:
    """A sentence for each other view that results connect with the fixed one, in either direction."""
    alignments = Alignment.all_in(fixed.node.GetScene())
    reached = [fixed.node]
    notes = []
    for view in reached:
        for each in alignments:
            if each.fixed.node is view and each.moving.node not in reached:
                other = each.moving
                standing = each.standing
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

"""Registration and fusion of nodes, blocking or in the background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Matrix
from echo_multiview.core.progress import ProgressCallback
from echo_multiview.core.timing import Timing

from .alignment import Alignment
from .fusing import FusionPlan
from .job import Job
from .keeper import SceneKeeper
from .look import end_look
from .mrml import ROLE, Node, Scene
from .registering import RegistrationPlan
from .reports import add_results_table
from .scene_clip import SceneClip
from .views import Snapshot, ViewInput


class RegistrationLogic:
    """Each call waits for its result or, with ``background=True``, returns a ``Job`` at once.

    ``drive`` is handed each background job, to poll it from an event loop. Without one, call the job's ``wait``.
    """

    def __init__(self, scene: Scene, drive: Callable[[Job], object] | None = None) -> None:
        self.scene = scene
        self._drive = drive
        self.keeper = SceneKeeper.of(scene)

    def register(
        self,
        fixed: Node,
        moving: Node,
        *,
        fixed_mask: Node | None = None,
        moving_mask: Node | None = None,
        fixed_segment: str | int | None = None,
        moving_segment: str | int | None = None,
        fixed_mask_frame: int = 0,
        moving_mask_frame: int = 0,
        fixed_timing: Timing | None = None,
        moving_timing: Timing | None = None,
        fixed_kind: str | None = None,
        moving_kind: str | None = None,
        fixed_landmarks: Node | None = None,
        moving_landmarks: Node | None = None,
        start: Any = "search",
        background: bool = False,
        progress: ProgressCallback | None = None,
        **settings: Any,
    ) -> Node:
        """Align two sequences or volumes, with the keywords of ``echo_multiview.register``.

        Returns the linear-transform node, with ``reliable``, ``reason`` and ``uncertainty_mm`` as attributes. A
        doubtful one is not applied until ``accept(node)``. ``start="current"`` is the pose on screen; a matrix is
        moving to fixed in LPS, between the volumes' own frames. Landmarks are point lists.
        """
        views = [
            ViewInput(fixed, fixed_mask, fixed_segment, fixed_mask_frame, fixed_timing, fixed_kind),
            ViewInput(
                moving,
                moving_mask,
                moving_segment,
                moving_mask_frame,
                moving_timing,
                moving_kind,
                moving_landmarks,
                fixed_landmarks,
            ),
        ]
        plan = RegistrationPlan(views, [start], settings)
        return self._deliver(self._start_registration(plan, itemgetter(0)), background, progress)

    def register_views(
        self,
        views: Sequence[Node | ViewInput],
        *,
        start: Any = "search",
        background: bool = False,
        progress: ProgressCallback | None = None,
        **settings: Any,
    ) -> Any:
        """Align every view to the first, all together. Returns a transform node for each view after the first."""
        inputs = [view if isinstance(view, ViewInput) else ViewInput(view) for view in views]
        starts = [start] * (len(views) - 1) if isinstance(start, str) else start
        plan = RegistrationPlan(inputs, starts, settings)
        return self._deliver(self._start_registration(plan, list), background, progress)

    def refine(
        self,
        node: Node,
        *,
        views: Sequence[ViewInput] = (),
        background: bool = False,
        progress: ProgressCallback | None = None,
        **settings: Any,
    ) -> Node:
        """Refine one result from its pose as it is now, and judge it anew. The other results stay as they are.

        ``views`` may give the views' masks, timings and kinds, and landmarks to start from instead.
        """
        alignment = self._whole_alignment(node)
        given = {SceneClip(each.node).node: each for each in views}
        chain = [*_placed_through(alignment), alignment]
        nodes = [alignment.fixed.node, *(each.moving.node for each in chain)]
        inputs = [given.get(each, ViewInput(each)) for each in nodes]
        starts = [
            "search" if view.landmarks is not None else _own_pose(each)
            for view, each in zip(inputs[1:], chain, strict=True)
        ]
        plan = RegistrationPlan(inputs, starts, settings, helpers=len(chain) - 1)
        return self._deliver(self._start_registration(plan, itemgetter(0)), background, progress)

    def accept(self, node: Node) -> None:
        """Apply a result, however doubtful. One that was moved by hand is applied as it lies."""
        alignment = self._whole_alignment(node)
        with self.keeper.editing():
            end_look(self.scene)
            alignment.accept()

    def restore(self, node: Node) -> None:
        """Put the moving view and its mask back where they were before it was first aligned."""
        alignment = self._alignment(node)
        with self.keeper.editing():
            end_look(self.scene)
            alignment.restore()

    def fuse(
        self,
        fixed: Node,
        *,
        include_doubtful: bool = False,
        masks: Sequence[ViewInput] = (),
        background: bool = False,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> Node:
        """Fuse ``fixed`` with the views applied to it, directly or through others, as they are displayed.

        Takes the keywords of ``echo_multiview.fuse``. Returns a new sequence, ready to play, whose attribute
        ``notes`` names the views that were left out. The views' ``masks`` are merged into one ventricle.
        """
        with self.keeper.editing():
            end_look(self.scene)
        plan = FusionPlan(fixed, include_doubtful, masks, options)

        def finish(outcome: Any) -> Node:
            with self.keeper.editing():
                return plan.add(outcome)

        return self._deliver(Job(plan.work, finish, self._watch(plan.snapshots)), background, progress)

    def _deliver(self, job: Job, background: bool, progress: ProgressCallback | None) -> Any:
        if not background:
            return job.wait(progress)
        if self._drive is not None:
            self._drive(job)
        return job

    def _start_registration(self, plan: RegistrationPlan, shape: Callable[[list[Node]], Any]) -> Job:
        def finish(outcome: Any) -> Any:
            with self.keeper.editing():
                end_look(self.scene)
                add_results_table(self.scene)
                return shape(plan.write(outcome))

        return Job(plan.work, finish, self._watch(plan.snapshots))

    def _watch(self, snapshots: list[Snapshot]) -> Callable[[], bool]:
        nodes = [shown.node for each in snapshots for shown in (each.shown, each.mask_shown) if shown is not None]
        return lambda: all(self.scene.IsNodePresent(node) for node in nodes)

    def _alignment(self, node: Node) -> Alignment:
        is_ours = node is not None and node.GetAttribute(ROLE) == "alignment" and self.scene.IsNodePresent(node)
        if not is_ours or node.GetNodeReference("moving") is None:
            raise InputError("That is not a transform node of this scene that register returned.")
        return Alignment(node)

    def _whole_alignment(self, node: Node) -> Alignment:
        alignment = self._alignment(node)
        if not alignment.is_whole:
            raise InputError(f"'{node.GetName()}' cannot be applied. {node.GetAttribute('reason')}")
        return alignment


def _placed_through(alignment: Alignment) -> list[Alignment]:
    """The applied result of the view in which this one was found, if that was not the fixed one."""
    fixed = alignment.fixed
    name = alignment.result.placed_through
    others = [each for each in Alignment.leading_to(fixed) if each.moving.node is not alignment.moving.node]
    found = [each for each in others if each.fixed.node is fixed.node and each.result.name == name]
    return [each for each in found if each.standing.is_applied][:1]


def _own_pose(alignment: Alignment) -> Matrix:
    """Between the views' own frames as they are now, which hardening may have moved since the registration."""
    standing = alignment.standing
    if standing.pose is None:
        raise InputError(standing.reason)
    fixed, moving = (alignment.registered(side) for side in ("fixed", "moving"))
    fixed_motion, moving_motion = (np.linalg.inv(each.view.to_world) @ each.to_world for each in (fixed, moving))
    return fixed_motion @ standing.pose @ np.linalg.inv(moving_motion)

"""Registration and fusion of nodes, blocking or in the background."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import echo_multiview
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import rigid
from echo_multiview.core.progress import ProgressCallback
from echo_multiview.core.result import Result
from echo_multiview.core.settings import Settings
from echo_multiview.core.timing import Timing

from .alignment import Alignment
from .fusing import FusionPlan, release_if_fused
from .job import Job
from .keeper import SceneKeeper
from .look import end_look
from .mrml import MODULE, ROLE, Node, Scene
from .plots import update_plots
from .reports import add_results_table
from .scene_clip import SceneClip, to_world
from .views import Snapshot, ViewInput

logger = logging.getLogger(MODULE)


class RegistrationLogic:
    """Each call waits for its result or, with ``background=True``, returns a ``Job`` at once.

    ``drive`` is handed each background job, to poll it from an event loop. Without one, call the job's ``wait``.
    """

    def __init__(self, scene: Scene, drive: Callable[[Job], object] | None = None) -> None:
        self.scene, self._drive = scene, drive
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
        start: Any = "search",
        background: bool = False,
        progress: ProgressCallback | None = None,
        **settings: Any,
    ) -> Node:
        """Align two sequences or volumes, with the keywords of ``echo_multiview.register``.

        Returns the linear-transform node, with ``reliable``, ``reason`` and ``uncertainty_mm`` as attributes. A
        doubtful one is not applied until ``accept(node)``. ``start="current"`` is the pose on screen; a matrix is
        moving to fixed in LPS, between the volumes' own frames.
        """
        views = [
            ViewInput(fixed, fixed_mask, fixed_segment, fixed_mask_frame, fixed_timing),
            ViewInput(moving, moving_mask, moving_segment, moving_mask_frame, moving_timing),
        ]
        return self._deliver(
            self._start_registration(views, [start], settings, lambda nodes: nodes[0]), background, progress
        )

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
        return self._deliver(self._start_registration(inputs, starts, settings, list), background, progress)

    def accept(self, node: Node) -> None:
        """Apply a result, however doubtful. One that was moved by hand is applied as it lies."""
        alignment = self._alignment(node)
        if not alignment.is_whole:
            raise InputError(f"'{node.GetName()}' cannot be applied. {node.GetAttribute('reason')}")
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
        background: bool = False,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> Node:
        """Fuse ``fixed`` with the views applied to it, directly or through others, as they are displayed.

        Takes the keywords of ``echo_multiview.fuse``. Returns a new sequence, ready to play, whose attribute
        ``notes`` names the views that were left out.
        """
        with self.keeper.editing():
            end_look(self.scene)
        plan = FusionPlan(fixed, include_doubtful, keeps_frames=options.get("beat_frames") is None)

        def work(report: ProgressCallback) -> Any:
            clips = [each.clip() for each in plan.snapshots]
            return echo_multiview.fuse(clips, plan.mappings, progress=report, **options)

        def finish(fused: Any) -> Node:
            with self.keeper.editing():
                return plan.add(fused)

        return self._deliver(Job(work, finish, self._watch(plan.snapshots)), background, progress)

    def _deliver(self, job: Job, background: bool, progress: ProgressCallback | None) -> Any:
        if not background:
            return job.wait(progress)
        if self._drive is not None:
            self._drive(job)
        return job

    def _start_registration(
        self,
        views: list[ViewInput],
        starts: Sequence[Any],
        settings: dict[str, Any],
        shape: Callable[[list[Node]], Any],
    ) -> Job:
        Settings.from_keywords(settings)
        snapshots = [Snapshot(view) for view in views]
        for number, each in enumerate(snapshots):
            if any(each.shown.node is other.shown.node for other in snapshots[:number]):
                raise InputError(f"'{each.shown.name}' is chosen twice; a view cannot be aligned to itself.")
            applied = [alignment for alignment in Alignment.all_of(each.shown) if alignment.is_attached]
            each.place_mask(to_world(applied[0].earlier_parent, each.shown.name) if applied else each.to_world)
        if len(starts) != len(views) - 1:
            raise InputError(f"{len(views)} views need {len(views) - 1} starts, not {len(starts)}.")
        # The engine gets the views as they are displayed, so a manual pre-alignment counts exactly once.
        starts = [
            start
            if isinstance(start, str)
            else snapshots[0].to_world @ rigid(start, "The start") @ np.linalg.inv(each.to_world)
            for start, each in zip(starts, snapshots[1:], strict=True)
        ]

        def work(report: ProgressCallback) -> list[Result]:
            clips = []
            for each in snapshots:
                report(0.0, f"Reading {each.shown.name}")
                clips.append(each.clip())
            masks, timings = [each.mask() for each in snapshots], [view.timing for view in views]
            return echo_multiview.register_views(
                clips, start=starts, masks=masks, timings=timings, progress=report, **settings
            )

        def finish(results: list[Result]) -> Any:
            with self.keeper.editing():
                end_look(self.scene)
                add_results_table(self.scene)
                pairs = zip(snapshots[1:], results, strict=True)
                return shape([self._write(snapshots[0], each, result) for each, result in pairs])

        return Job(work, finish, self._watch(snapshots))

    def _watch(self, snapshots: list[Snapshot]) -> Callable[[], bool]:
        nodes = [shown.node for each in snapshots for shown in (each.shown, each.mask_shown) if shown is not None]
        return lambda: all(self.scene.IsNodePresent(node) for node in nodes)

    def _write(self, fixed: Snapshot, moving: Snapshot, result: Result) -> Node:
        for each in (fixed, moving):
            each.shown = SceneClip(each.shown.node if each.shown.proxy is None else each.shown.proxy)
            each.shown.show()
            release_if_fused(each.shown.node)
        alignment = Alignment.for_result(fixed.shown, moving.shown, result.reliable)
        alignment.write(fixed, moving, result)
        update_plots(alignment)
        if result.reliable:
            alignment.accept()
        else:
            logger.warning("The alignment of '%s' is doubtful, and was not applied. %s", result.name, result.reason)
        for note in result.notes:
            logger.warning(note)
        return alignment.node

    def _alignment(self, node: Node) -> Alignment:
        is_ours = node is not None and node.GetAttribute(ROLE) == "alignment" and self.scene.IsNodePresent(node)
        if not is_ours or node.GetNodeReference("moving") is None:
            raise InputError("That is not a transform node of this scene that register returned.")
        return Alignment(node)

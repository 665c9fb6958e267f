"""Registration and fusion of nodes, blocking or in the background."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import echo_multiview
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import MovingToFixed, rigid
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.progress import ProgressCallback
from echo_multiview.core.result import Result
from echo_multiview.core.settings import Settings
from echo_multiview.core.timing import Timing, frame_positions, pair_by_timing

from . import reports
from .alignment import Alignment
from .job import Job
from .mrml import ROLE, Node, Scene, add_node, add_sequence, ancestors, id_of, matrix_of
from .playback import BeatSync
from .views import SceneClip, Snapshot, ViewInput, to_world

logger = logging.getLogger("EchoMultiViewRegistration")


class RegistrationLogic:
    """Each call waits for its result or, with ``background=True``, returns a ``Job`` at once.

    ``drive`` is handed each background job, to poll it from an event loop. Without one, call the job's ``wait``.
    """

    def __init__(self, scene: Scene, drive: Callable[[Job], object] | None = None) -> None:
        self.scene, self._drive = scene, drive
        self.beat_sync = BeatSync.of(scene)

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

        Returns the linear-transform node, with ``reliable`` and ``reason`` as attributes. A doubtful one is not
        applied until ``accept(node)``. ``start="current"`` is the pose on screen; a matrix is moving to fixed in
        LPS, between the volumes' own frames.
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
        """Apply a result, however doubtful."""
        self._alignment(node).accept()
        self._refresh()

    def restore(self, node: Node) -> None:
        """Put the moving view and its mask back where they were before it was first aligned."""
        self._alignment(node).restore()
        self._refresh()

    def fuse(
        self,
        fixed: Node,
        *,
        mode: str = "weighted",
        include_doubtful: bool = False,
        device: str = "auto",
        background: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Node:
        """Fuse ``fixed`` with the views whose alignment to it is applied. Returns a new sequence, ready to play."""
        first = Snapshot(ViewInput(fixed))
        ours = [each for each in Alignment.all_in(self.scene) if each.fixed.node is first.shown.node]
        wanted = [each for each in ours if each.is_accepted or (include_doubtful and not each.record["reliable"])]
        chosen = {each.moving.node: each for each in sorted(wanted, key=lambda each: each.is_accepted)}
        if not chosen:
            raise InputError(f"No view has an applied alignment to '{first.shown.name}'; register or accept one first.")
        snapshots = [first, *(Snapshot(ViewInput(node)) for node in chosen)]
        positions = [frame_positions(len(each.index.values), each.index.times) for each in snapshots]
        poses = []
        for alignment, moving_positions in zip(chosen.values(), positions[1:], strict=True):
            fixed_timing, moving_timing = alignment.timings
            smooth = alignment.record["settings"]["time_interpolation"] == "smooth"
            pairing = pair_by_timing(positions[0], fixed_timing, moving_positions, moving_timing, smooth)
            poses.append(ViewMapping.steady(MovingToFixed(matrix_of(alignment.node)), pairing))

        def work(report: ProgressCallback) -> Any:
            clips = [each.clip().moved(np.linalg.inv(each.to_world)) for each in snapshots]
            return echo_multiview.fuse(clips, poses, mode=mode, device=device, progress=report)

        return self._deliver(
            Job(work, lambda fused: self._add_fused(fused, first), self._watch(snapshots)), background, progress
        )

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
            nodes = [
                self._write(snapshots[0], each, result) for each, result in zip(snapshots[1:], results, strict=True)
            ]
            self._refresh()
            return shape(nodes)

        return Job(work, finish, self._watch(snapshots))

    def _watch(self, snapshots: list[Snapshot]) -> Callable[[], bool]:
        nodes = [shown.node for each in snapshots for shown in (each.shown, each.mask_shown) if shown is not None]
        return lambda: all(self.scene.IsNodePresent(node) for node in nodes)

    def _write(self, fixed: Snapshot, moving: Snapshot, result: Result) -> Node:
        for each in (fixed, moving):
            each.shown = SceneClip(each.shown.node if each.shown.proxy is None else each.shown.proxy)
        for earlier in Alignment.all_of(moving.shown):
            if earlier.node in ancestors(fixed.shown.show()):
                earlier.retire()  # the fixed view hangs on it, and must stay where it is
        # A reliable result updates the applied node. A doubtful one must not, so it waits in a node of its own.
        existing = sorted(Alignment.all_of(moving.shown), key=lambda each: not each.is_accepted)
        usable = [each for each in existing if result.reliable or not each.is_accepted]
        name = f"{moving.shown.name} to {fixed.shown.name}"
        alignment = (
            usable[0] if usable else Alignment(add_node(self.scene, "vtkMRMLLinearTransformNode", name, "alignment"))
        )
        if not result.reliable:
            alignment.restore()
        alignment.write(fixed, moving, result)
        reports.update_plot(alignment)
        if result.reliable:
            alignment.accept()
        else:
            logger.warning("The alignment of '%s' is doubtful, and was not applied. %s", result.name, result.reason)
        for note in result.notes:
            logger.warning(note)
        return alignment.node

    def _add_fused(self, fused: Any, fixed: Snapshot) -> Node:
        sequence = add_sequence(self.scene, "Fused views", "fused", fused.frames, fused.grid, fixed.index)
        sequence.SetAttribute("fieldOfViewGain", f"{fused.field_of_view_gain:.3f}")
        shown = SceneClip(sequence)
        shown.show().SetAndObserveTransformNodeID(id_of(fixed.shown.show().GetParentTransformNode()))
        shown.show().CreateDefaultDisplayNodes()
        if fixed.shown.browser is not None:
            shown.browser.SetPlaybackRateFps(fixed.shown.browser.GetPlaybackRateFps())
        for note in fused.notes:
            logger.warning(note)
        return sequence

    def _alignment(self, node: Node) -> Alignment:
        if node is None or node.GetAttribute(ROLE) != "alignment" or not self.scene.IsNodePresent(node):
            raise InputError("That is not a transform node of this scene that register returned.")
        return Alignment(node)

    def _refresh(self) -> None:
        reports.update_table(self.scene)
        self.beat_sync.refresh()

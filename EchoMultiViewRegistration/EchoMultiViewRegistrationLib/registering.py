"""One registration of nodes: what is read from the scene, what the worker does with it, and what is written back."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

import echo_multiview
from echo_multiview.core.clip import Clip, Mask
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Floats, rigid
from echo_multiview.core.planes import Plane, cardiac_planes
from echo_multiview.core.progress import ProgressCallback
from echo_multiview.core.result import Result
from echo_multiview.core.settings import Settings

from .alignment import Alignment, snapshot_of
from .fusing import release_if_fused
from .mrml import MODULE, Node
from .plots import update_plots
from .points import PointsOnView
from .scene_clip import SceneClip
from .slice_planes import store_planes
from .views import Snapshot, ViewInput

logger = logging.getLogger(MODULE)

Outcome = tuple[list[Result], list[Plane]]


class RegistrationPlan:
    """The engine gets the views and their landmarks as they are displayed, so every parent counts exactly once.

    The first ``helpers`` moving views are only there for the others to be placed through, and are left as they are.
    """

    def __init__(
        self, views: list[ViewInput], starts: Sequence[Any], settings: dict[str, Any], helpers: int = 0
    ) -> None:
        Settings.from_keywords(settings)
        self._settings = settings
        self._helpers = helpers
        self.snapshots = [snapshot_of(view) for view in views]
        for number, each in enumerate(self.snapshots):
            if any(each.shown.node is other.shown.node for other in self.snapshots[:number]):
                raise InputError(f"'{each.shown.name}' is chosen twice; a view cannot be aligned to itself.")
        if len(starts) != len(views) - 1:
            raise InputError(f"{len(views)} views need {len(views) - 1} starts, not {len(starts)}.")
        fixed, *moving = self.snapshots
        self._starts = [
            start
            if isinstance(start, str)
            else fixed.to_world @ rigid(start, "The start") @ np.linalg.inv(each.to_world)
            for start, each in zip(starts, moving, strict=True)
        ]
        self._point_lists: dict[Node, tuple[Snapshot, PointsOnView]] = {}
        self._landmarks = [*map(self._read_landmarks, moving)]

    def work(self, report: ProgressCallback) -> Outcome:
        clips = []
        for each in self.snapshots:
            report(0.0, f"Reading {each.shown.name}")
            clips.append(each.clip())
        masks = [each.mask() for each in self.snapshots]
        results = echo_multiview.register_views(
            clips,
            start=self._starts,
            masks=masks,
            timings=[each.given.timing for each in self.snapshots],
            kinds=[each.given.kind for each in self.snapshots],
            landmarks=self._landmarks,
            progress=report,
            **self._settings,
        )
        return results, _planes(clips[0], masks, results)

    def write(self, outcome: Outcome) -> list[Node]:
        results, planes = outcome
        fixed, *moving = self.snapshots
        for each in self.snapshots:
            each.shown = SceneClip(each.shown.node if each.shown.proxy is None else each.shown.proxy)
            each.shown.show()
        for _, points in self._point_lists.values():
            if points.node.GetScene() is not None:
                points.pin()
        pairs = [*zip(moving, results, strict=True)][self._helpers :]
        return [_write(fixed, each, result, planes) for each, result in pairs]

    def _read_landmarks(self, moving: Snapshot) -> tuple[Floats, Floats] | None:
        fixed_list, own_list = moving.given.fixed_landmarks, moving.given.landmarks
        if fixed_list is None and own_list is None:
            return None
        if fixed_list is None or own_list is None:
            raise InputError(f"'{moving.shown.name}' needs landmarks both in itself and in the fixed view.")
        return self._points(fixed_list, self.snapshots[0]).paired_with(self._points(own_list, moving))

    def _points(self, node: Node, view: Snapshot) -> PointsOnView:
        points = PointsOnView(node, view.shown)
        owner, _ = self._point_lists.setdefault(node, (view, points))
        if owner is not view:
            raise InputError(f"'{node.GetName()}' is given for two views; each needs a point list of its own.")
        return points


def _planes(fixed: Clip, masks: list[Mask | None], results: list[Result]) -> list[Plane]:
    """From the fixed view's ventricle, or else from that of the first view whose pose can be trusted."""
    poses = [np.eye(4), *(result.moving_to_fixed if result.reliable else None for result in results)]
    for mask, pose in zip(masks, poses, strict=True):
        if mask is not None and pose is not None:
            return cardiac_planes(mask.moved(pose), fixed.grid)
    return []


def _write(fixed: Snapshot, moving: Snapshot, result: Result, planes: list[Plane]) -> Node:
    for each in (fixed, moving):
        release_if_fused(each.shown.node)
    alignment = Alignment.for_result(fixed.shown, moving.shown, result.reliable)
    alignment.write(fixed, moving, result)
    store_planes(alignment.node, planes, np.linalg.inv(fixed.to_world))
    update_plots(alignment)
    if result.reliable:
        alignment.accept()
    else:
        logger.warning("The alignment of '%s' is doubtful, and was not applied. %s", result.name, result.reason)
    for note in result.notes:
        logger.warning(note)
    return alignment.node

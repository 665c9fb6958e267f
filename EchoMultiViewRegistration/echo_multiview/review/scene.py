"""A study as it is looked at: its views in their places, and the planes that cut them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..core.clip import Clip, Mask
from ..core.grid import Floats, Grid, Matrix, affine, transform_points
from ..core.long_axis import find_long_axis
from ..core.mapping import ViewMapping
from ..core.planes import Plane, cardiac_planes, probe_planes
from ..core.result import Result
from ..core.timing import nearest_frame
from ..numerics.workers import side_by_side, worker_threads
from .cutting import Cut, Screen, Shown, Tiles

_DRIFT_STEP = 0.5  # mm; frames whose drift differs by less share a cut
_CUTS_KEPT = 6
_SLAB = 0.04  # of the fixed view's width: how near to a plane a sector's point counts as cut by it


@dataclass(frozen=True, eq=False)
class MovingView:
    shown: Shown
    result: Result
    mapping: ViewMapping

    def before(self, screen: Screen, pairs: Sequence[tuple[int, int | None]]) -> list[Tiles]:
        """For each pair of a fixed and a moving frame, where the headers or the start put the view."""
        cut = Cut.of(self.shown, screen, self.result.before)
        tiles = {
            frame: cut(self.shown.clip.frames[frame]) for frame in {pair[1] for pair in pairs} if frame is not None
        }
        return [screen.blank if frame is None else tiles[frame] for _, frame in pairs]

    def after(self, screen: Screen, pairs: Sequence[tuple[int, int | None]]) -> list[Tiles]:
        """The same, aligned, and with both views' drift."""
        mean_pose = self.mapping.moving_to_fixed

        @lru_cache(_CUTS_KEPT)
        def cut(steps: tuple[float, ...]) -> Cut:
            return Cut.of(self.shown, screen, affine(shift=_DRIFT_STEP * np.array(steps)) @ mean_pose)

        tiles = []
        for fixed_frame, frame in pairs:
            drift = (self.mapping.frame_pose(fixed_frame, frame) - mean_pose)[:3, 3]
            steps = tuple((drift / _DRIFT_STEP).round().tolist())
            tiles.append(screen.blank if frame is None else cut(steps)(self.shown.clip.frames[frame]))
        return tiles


class Scene:
    """``clips`` and ``masks`` have the fixed view first; a moving clip that is not at hand is ``None``.

    Only the views that are ``trusted``, by their results' order, have a say in the planes.
    """

    def __init__(
        self,
        clips: Sequence[Clip | None],
        results: Sequence[Result],
        masks: Sequence[Mask | None],
        trusted: Sequence[bool],
    ) -> None:
        fixed = clips[0]
        assert fixed is not None
        given = [clip for clip in clips if clip]
        with worker_threads():
            looks = dict(zip(given, side_by_side(Shown, given), strict=True))
        self.sources = {clip: look.source for clip, look in looks.items()}
        self.fixed = looks[fixed]
        self.results = results
        self.moving = [
            MovingView(looks[clip], result, result.mapping(fixed.frame_positions, clip.frame_positions))
            if clip
            else None
            for clip, result in zip(clips[1:], results, strict=True)
        ]
        placed: list[tuple[Shown, Mask | None, Matrix]] = [(self.fixed, masks[0], np.eye(4))]
        for view, mask, is_trusted in zip(self.moving, masks[1:], trusted, strict=True):
            if view and is_trusted:
                placed.append((view.shown, mask, view.result.moving_to_fixed))
        # Planes through a mask that lies off its view would show nothing.
        tracings = [
            mask.moved(pose) for shown, mask, pose in placed if mask and shown.holds(find_long_axis(mask).at(0.5))
        ]
        self.has_cardiac_planes = bool(tracings)
        if tracings:
            self.planes = cardiac_planes(max(tracings, key=_largest_volume), fixed.grid)
        else:
            sectors = np.concatenate([transform_points(pose, shown.points) for shown, _, pose in placed])
            self.planes = _probe_planes(fixed.grid, np.array(results[0].heart_centre or fixed.grid.centre), sectors)

    def shown_frame(self, result: Result) -> int:
        """The fixed view's end-diastole or, if that has no partner, the fullest frame that has one."""
        rhythm = result.fixed_rhythm
        if rhythm is None or result.frame_pairing is None or not result.frame_pairing.any():
            return nearest_frame(self.fixed.clip.frame_positions, result.fixed_timing, 0.0)
        paired = np.flatnonzero(result.frame_pairing.any(1))
        for beat in rhythm.beats:
            if beat.end_diastole is not None and beat.end_diastole in paired:
                return beat.end_diastole
        return int(paired[np.nan_to_num(rhythm.contraction[paired], nan=np.inf).argmin()])

    def fused_cut(self, screen: Screen, grid: Grid, poses: Sequence[Matrix]) -> Cut:
        """Of a clip fused from the views that have those poses. It shows only what they scanned."""
        visible = Cut.of(self.fixed, screen).seen
        for view in self.moving:
            if view and any(np.allclose(view.result.moving_to_fixed, pose) for pose in poses):
                visible |= Cut.of(view.shown, screen, view.result.moving_to_fixed).seen
        return Cut(screen, grid, self.fixed, None, visible)


def _largest_volume(mask: Mask) -> float:
    return max(map(np.count_nonzero, mask.voxels)) * mask.grid.voxel_volume


def _probe_planes(grid: Grid, heart: Floats, sectors: Floats) -> list[Plane]:
    """Just wide enough for what they cut of the sectors, which are given as points."""
    planes = probe_planes(grid, heart)
    distances = abs(np.array([(sectors - plane.centre) @ plane.to_world[:3, 2] for plane in planes]))
    cut_points = sectors[distances.min(0) <= _SLAB * planes[0].width]
    if len(cut_points) < 2:
        return planes
    indices = transform_points(np.linalg.inv(grid.index_to_world), cut_points)
    low, high = np.floor(indices.min(0).round(3)), np.ceil(indices.max(0).round(3))
    return probe_planes(grid.part(low, 1, tuple((high - low + 1).astype(int)[::-1].tolist())), heart)

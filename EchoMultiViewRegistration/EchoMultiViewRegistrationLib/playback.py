"""Aligned views beat together, whatever their frame counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import vtk

from echo_multiview.core.mapping import ViewMapping

from .alignment import Alignment
from .mrml import Node, Observers
from .scene_clip import SceneClip

_ALMOST_THE_BEST = 0.5  # of the largest weight in a row


@dataclass(frozen=True)
class _Couple:
    fixed: SceneClip
    moving: SceneClip
    mapping: ViewMapping
    partners: dict[int, int]


class BeatSync:
    """Steps each moving view's own browser to the partner of the frame that its fixed view shows.

    Sharing one browser would pair frames by their times instead, and could add frames to the inputs.
    """

    def __init__(self) -> None:
        self._couples: list[_Couple] = []
        self._made_of: list[object] = []
        self._observers = Observers()
        self._is_stepping = False

    def couple(self, alignments: list[Alignment]) -> None:
        made_of: list[object] = [
            (each.result, each.fixed.node, each.fixed.browser, each.moving.node, each.moving.browser)
            for each in alignments
        ]
        if made_of == self._made_of:
            return
        self._made_of = made_of
        self._couples = [
            _Couple(each.fixed, each.moving, each.mapping(), steady_partners(each.mapping()))
            for each in alignments
            if each.fixed.browser is not None and each.moving.browser not in (None, each.fixed.browser)
        ]
        self._observers.clear()
        for browser in {view.browser for each in self._couples for view in (each.fixed, each.moving)}:
            self._observers.add(browser, vtk.vtkCommand.ModifiedEvent, partial(self._step_from, browser))
        for each in self._couples:
            self._step_from(each.fixed.browser)

    def _step_from(self, leader: Node) -> None:
        """A moving view leads only while it plays, since Slicer's toolbar may hold any of the browsers."""
        if self._is_stepping or leader.GetScene() is None or leader.GetScene().IsBatchProcessing():
            return
        self._is_stepping = True
        try:
            stepped = [leader]
            is_playing = leader.GetPlaybackActive()
            for browser in stepped:
                for each in self._couples:
                    if each.fixed.browser is browser and each.moving.browser not in stepped:
                        _show(each.moving, each.partners.get(each.fixed.frame))
                        stepped.append(each.moving.browser)
                    elif each.moving.browser is browser and each.fixed.browser not in stepped and is_playing:
                        _show(each.fixed, _fixed_partner(each))
                        stepped.append(each.fixed.browser)
        finally:
            self._is_stepping = False


def steady_partners(mapping: ViewMapping) -> dict[int, int]:
    """By fixed frame, the moving frame to show: of its partners in several beats, the one that keeps to a beat.

    The best partners hop from beat to beat, and the picture would shake with the drift between those. This is the
    cheapest path through the good ones. A step forward costs the root of its length, so that one long jump is cheaper
    than many short ones, and a frame earns its weight. It takes O(fixed frames * partners^2).
    """
    count = mapping.frame_pairing.shape[1]
    paths: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    previous = None
    for frame, weights in enumerate(mapping.frame_pairing):
        if not weights.any():
            continue
        longer = []
        for partner in np.flatnonzero(weights >= _ALMOST_THE_BEST * weights.max()).tolist():
            steps = [0 if previous is None else (partner - path[previous]) % count for _, path in paths]
            costs = np.array([cost for cost, _ in paths]) + np.sqrt(np.maximum(steps, 1))
            cheapest = int(np.argmin(costs))
            longer.append((costs[cheapest] - weights[partner], paths[cheapest][1] | {frame: partner}))
        paths = longer
        previous = frame
    return min(paths, key=lambda each: each[0])[1]


def _fixed_partner(couple: _Couple) -> int | None:
    """A moving frame may be nobody's partner, and then goes with the nearest that is."""
    pairing = couple.mapping.frame_pairing
    paired = np.flatnonzero(pairing.any(0))
    if len(paired) == 0:
        return None
    nearest = paired[abs(paired - couple.moving.frame).argmin()]
    return int(pairing[:, nearest].argmax())


def _show(view: SceneClip, frame: int | None) -> None:
    """A view with no such frame keeps the one that it shows."""
    view.browser.SetPlaybackActive(False)
    if frame is not None and frame < view.sequence.GetNumberOfDataNodes():
        view.show_frame(frame)

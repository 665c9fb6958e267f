"""Aligned views beat together, whatever their frame counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import vtk

from echo_multiview.core.mapping import ViewMapping

from .alignment import Alignment
from .mrml import Node, Observers
from .scene_clip import SceneClip


@dataclass(frozen=True)
class _Couple:
    fixed: SceneClip
    moving: SceneClip
    mapping: ViewMapping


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
            _Couple(each.fixed, each.moving, each.mapping())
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
                        _show(each.moving, _moving_partner(each))
                        stepped.append(each.moving.browser)
                    elif each.moving.browser is browser and each.fixed.browser not in stepped and is_playing:
                        _show(each.fixed, _fixed_partner(each))
                        stepped.append(each.fixed.browser)
        finally:
            self._is_stepping = False


def _moving_partner(couple: _Couple) -> int | None:
    frame = couple.fixed.frame
    return couple.mapping.partner(frame) if frame < len(couple.mapping.frame_pairing) else None


def _fixed_partner(couple: _Couple) -> int | None:
    frame, pairing = couple.moving.frame, couple.mapping.frame_pairing
    return int(pairing[:, frame].argmax()) if frame < pairing.shape[1] and pairing[:, frame].any() else None


def _show(view: SceneClip, frame: int | None) -> None:
    """A view with no such frame keeps the one that it shows."""
    view.browser.SetPlaybackActive(False)
    if frame is not None and frame < view.sequence.GetNumberOfDataNodes():
        view.show_frame(frame)

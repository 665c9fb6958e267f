"""Aligned views beat together, whatever their frame counts."""

from __future__ import annotations

import vtk

from echo_multiview.core.timing import frame_positions, nearest_frame

from .alignment import Alignment
from .mrml import Index, Node, Scene


class BeatSync:
    """Steps each moving view's own browser to the phase that the fixed view shows.

    Sharing one browser would pair frames by their times instead, and could add frames to the inputs.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._observed: dict[Node, int] = {}
        self._is_stepping = False
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            scene.AddObserver(event, lambda *_: self.refresh())
        self.refresh()

    @classmethod
    def of(cls, scene: Scene) -> BeatSync:
        """There is one for each scene, however many logics are made."""
        if not hasattr(scene, "echo_beat_sync"):
            scene.echo_beat_sync = cls(scene)
        return scene.echo_beat_sync

    def refresh(self) -> None:
        for browser, tag in self._observed.items():
            browser.RemoveObserver(tag)
        leaders = {each.fixed.browser for each in Alignment.all_in(self._scene)} - {None}
        self._observed = {
            browser: browser.AddObserver(vtk.vtkCommand.ModifiedEvent, self._follow) for browser in leaders
        }
        for browser in leaders:
            self._follow(browser)

    def _follow(self, leader: Node, _event: str = "") -> None:
        if self._is_stepping or self._scene.IsBatchProcessing():
            return
        self._is_stepping = True
        try:
            for alignment in Alignment.all_in(self._scene):
                if alignment.is_attached and alignment.fixed.browser is leader:
                    _step(alignment)
        finally:
            self._is_stepping = False


def _step(alignment: Alignment) -> None:
    fixed, moving = alignment.fixed, alignment.moving
    if moving.browser in (None, fixed.browser) or fixed.browser.GetSelectedItemNumber() < 0:
        return
    fixed_index, moving_index = Index.of(fixed.sequence), Index.of(moving.sequence)
    fixed_timing, moving_timing = alignment.timings
    now = fixed.browser.GetMasterSequenceNode().GetNthIndexValue(fixed.browser.GetSelectedItemNumber())
    place = frame_positions(len(fixed_index.values), fixed_index.times)[
        fixed.sequence.GetItemNumberFromIndexValue(now, False)
    ]
    frame = nearest_frame(
        frame_positions(len(moving_index.values), moving_index.times), moving_timing, float(fixed_timing.phase(place))
    )
    moving.browser.SetPlaybackActive(False)
    moving.browser.SetSelectedItemNumber(
        moving.browser.GetMasterSequenceNode().GetItemNumberFromIndexValue(moving_index.values[frame], False)
    )

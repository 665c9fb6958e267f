"""The Fuse button, and how views are combined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer

from echo_multiview.core.settings import FUSION_MODES

from ..job import Job
from ..mrml import Node
from ..parameters import Parameters
from ..presenting import show_fused
from ..reports import describe_fused
from ..scene_clip import SceneClip
from .driver import Run
from .results_form import ResultsForm
from .widgets import button, choice_box, row


class FusionForm:
    def __init__(
        self, results: ResultsForm, parameters: Parameters, on_edit: Callable[[str, Any], object], run: Run
    ) -> None:
        self._results = results
        self._parameters = parameters
        self.mode_box = choice_box(
            FUSION_MODES, lambda: on_edit("fusion_mode", FUSION_MODES[self.mode_box.currentIndex])
        )
        self.mode_box.setToolTip("How views are combined. weighted favours, at each place, those that see it best.")
        self.button = button(
            "Fuse", "Make one sequence of the fixed view and all applied ones.", lambda: run(self._start, self._present)
        )
        self.layout = row(self.mode_box, self.button)

    def refresh(self) -> None:
        self.mode_box.setCurrentIndex(FUSION_MODES.index(self._parameters["fusion_mode"]))
        self.button.setEnabled(self._results.has_view_to_fuse)

    def _start(self) -> Job:
        parameters = self._parameters
        views = [parameters.fixed, *(each.moving.node for each in self._results.alignments)]
        masks = [*map(parameters.view_input, views)]
        return self._results.logic.fuse(parameters.fixed, masks=masks, background=True, **parameters.fusion_options)

    def _present(self, sequence: Node) -> str:
        self._results.overlay.hide()
        fused = SceneClip(sequence)
        show_fused(fused, slicer.modules.volumerendering.logic())
        slicer.modules.sequences.showSequenceBrowser(fused.browser)
        return describe_fused(sequence)

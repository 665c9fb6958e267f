"""A row for each moving view, its verdict in words, and the overlay's controls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer

from ..alignment import Alignment
from ..logic import RegistrationLogic
from ..mrml import Node
from ..overlay import MODES, Overlay
from ..reports import better
from .widgets import Action, button, choice_box, row, text_label

_HEADINGS = ["View", "Verdict", "Overlap", "", ""]
_ROW_HEIGHT = 30


class ResultsForm:
    def __init__(self, logic: RegistrationLogic, overlay: Overlay, edit: Callable[[Action], object]) -> None:
        self._logic, self._overlay, self._edit = logic, overlay, edit
        self.alignments: list[Alignment] = []
        self._chosen: Node | None = None
        self.show_buttons: list[Any] = []
        self.accept_buttons: list[Any] = []

        self.table = qt.QTableWidget(0, len(_HEADINGS))
        self.table.setHorizontalHeaderLabels(_HEADINGS)
        self.table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        self.table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self.table.verticalHeader().setVisible(False)
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        for column in range(1, len(_HEADINGS)):
            self.table.setColumnWidth(column, 68)
        self.details = text_label()
        self.mode_box = choice_box(["overlay off", *MODES], partial(edit, self._update_overlay))
        self.mode_box.setToolTip("How the two views are laid over each other. Off gives your own display back.")
        self.before_box = qt.QCheckBox("Before")
        self.before_box.setToolTip("Show the pose from before the registration, for as long as this is ticked.")
        self.before_box.toggled.connect(lambda *_: edit(self._update_overlay))
        self.plot_button = button("Plot", "Show the score by iteration.", self._show_plot)
        self.player = slicer.qMRMLSequenceBrowserPlayWidget()
        self.player.RecordingControlsVisible = False

        self.layout = qt.QVBoxLayout()
        self.layout.addWidget(self.table)
        self.layout.addWidget(self.details)
        self.layout.addLayout(row(self.mode_box, self.before_box, self.plot_button))
        self.layout.addWidget(self.player)

    def refresh(self, fixed: Node | None) -> None:
        ours = [each for each in Alignment.all_in(self._logic.scene) if fixed in (each.fixed.node, each.fixed.proxy)]
        self.alignments = ours
        if self._overlay.alignment is not None and self._overlay.alignment.node not in [each.node for each in ours]:
            self._overlay.hide()
        # Rows keep their buttons: one of them may be in the middle of its click.
        for number in range(len(self.show_buttons), len(ours)):
            self._add_row(number)
        for number in range(len(self.show_buttons)):
            self.table.setRowHidden(number, number >= len(ours))
        for number, alignment in enumerate(ours):
            record = alignment.record
            texts = [
                alignment.moving.name,
                "reliable" if record["reliable"] else "doubtful",
                f"{record['scores']['overlap']:.0%}",
            ]
            for column, text in enumerate(texts):
                self.table.setItem(number, column, qt.QTableWidgetItem(text))
            if not record["reliable"]:
                self.table.item(number, 1).setForeground(qt.QBrush(qt.QColor(200, 100, 0)))
            self.show_buttons[number].setText("Show" if alignment.is_accepted else "Preview")
            self.accept_buttons[number].setText("Restore" if alignment.is_accepted else "Accept")
        self.table.setFixedHeight(_ROW_HEIGHT * (min(len(ours), 10) + 1))

        chosen, overlay = self._chosen_alignment(), self._overlay
        self.details.setText(_describe(chosen) if chosen else "")
        self.mode_box.setCurrentIndex(1 + MODES.index(overlay.mode) if overlay.is_on else 0)
        self.before_box.setChecked(overlay.is_on and overlay.is_before)
        self.before_box.setEnabled(overlay.is_on)
        self.plot_button.setEnabled(chosen is not None and chosen.node.GetNodeReference("chart") is not None)

    def present(self, nodes: list[Node]) -> None:
        """After a run: show the first reliable result. A doubtful one is only described, until it is asked for."""
        reliable = [node for node in nodes if Alignment(node).is_accepted]
        self._chosen = (reliable or nodes)[0]
        self.play(Alignment(self._chosen).fixed.browser)
        if reliable:
            self._overlay.show(Alignment(self._chosen), self._overlay.mode)

    def play(self, browser: Node | None) -> None:
        """Hand the play buttons to that browser."""
        if browser is not None:
            self.player.setMRMLSequenceBrowserNode(browser)

    def _add_row(self, number: int) -> None:
        show = button("", "Lay this view over the fixed one.", partial(self._edit, partial(self._show, number)))
        accept = button(
            "", "Apply this result, or go back to the earlier pose.", partial(self._edit, partial(self._toggle, number))
        )
        self.table.setRowCount(number + 1)
        self.table.setCellWidget(number, 3, show)
        self.table.setCellWidget(number, 4, accept)
        self.show_buttons.append(show)
        self.accept_buttons.append(accept)

    def _chosen_alignment(self) -> Alignment | None:
        return next((each for each in self.alignments if each.node is self._chosen), next(iter(self.alignments), None))

    def _show(self, number: int) -> None:
        alignment = self.alignments[number]
        self._chosen = alignment.node
        self.play(alignment.fixed.browser)
        self._overlay.show(alignment, self._overlay.mode)

    def _toggle(self, number: int) -> None:
        alignment, overlay = self.alignments[number], self._overlay
        self._chosen, was_on = alignment.node, overlay.is_on
        overlay.hide()
        (self._logic.restore if alignment.is_accepted else self._logic.accept)(alignment.node)
        if was_on:
            overlay.show(alignment, overlay.mode, before=not alignment.is_accepted)

    def _update_overlay(self) -> None:
        chosen, index = self._chosen_alignment(), self.mode_box.currentIndex
        if chosen is None or index == 0:
            self._overlay.hide()
        else:
            self.play(chosen.fixed.browser)
            self._overlay.show(chosen, MODES[index - 1], self.before_box.isChecked())

    def _show_plot(self) -> None:
        if chosen := self._chosen_alignment():
            slicer.modules.plots.logic().ShowChartInLayout(chosen.node.GetNodeReference("chart"))


def _describe(alignment: Alignment) -> str:
    record = alignment.record
    scores, dice, (fixed_timing, timing) = record["scores"], record["scores"]["dice"], alignment.timings
    before, after = ("no overlap" if scores[key] is None else f"{scores[key]:.3g}" for key in ("before", "after"))
    lines = [
        f"{alignment.moving.name} is {'reliable' if record['reliable'] else 'doubtful'}, "
        f"and {'applied' if alignment.is_accepted else 'not applied'}. {record['reason']}",
        f"Score ({scores['metric']}, {better(scores)} is better): {before} before, {after} after.",
        f"Dice where both views see: {dice['before']:.2f} before, {dice['after']:.2f} after." if dice else "",
        f"Placed through {record['placed_through']}." if record["placed_through"] else "",
        f"Beat of {timing.beat_frames:.1f} frames, end-diastole at {timing.end_diastole:.1f} "
        f"(fixed view: {fixed_timing.beat_frames:.1f} and {fixed_timing.end_diastole:.1f}).",
        f"{record['seconds']:.2f} s on the {'GPU' if record['device'] == 'cuda' else 'CPU'}.",
        *record["notes"],
    ]
    return "\n".join(filter(None, lines))

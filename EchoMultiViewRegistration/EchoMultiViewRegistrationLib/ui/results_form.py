"""A row for each moving view, its verdict in words, and the overlay's controls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer

from ..alignment import Alignment
from ..logic import RegistrationLogic
from ..look import displaced
from ..mrml import Node
from ..overlay import MODES, Overlay
from ..plots import BEAT_CHART, SCORE_CHART
from ..reports import describe
from ..scene_clip import SceneClip
from ..standing import Standing, Verdict
from .widgets import Action, button, choice_box, row, text_label

_HEADINGS = ["View", "Verdict", "Error", "", ""]
_VIEW, _VERDICT, _ERROR, _SHOW, _ACCEPT = range(len(_HEADINGS))
_MOST_VISIBLE_ROWS = 10
_WARNING_COLOUR = (200, 100, 0)


class ResultsForm:
    def __init__(self, logic: RegistrationLogic, overlay: Overlay, edit: Callable[[Action], object]) -> None:
        self.logic = logic
        self.overlay = overlay
        self._edit = edit
        self.alignments: list[Alignment] = []
        self.standings: list[tuple[str, Verdict, bool]] = []  # in brief, to tell when they change
        self._chosen: Node | None = None
        self.show_buttons: list[Any] = []
        self.accept_buttons: list[Any] = []

        self.table = qt.QTableWidget(0, len(_HEADINGS))
        self.table.setHorizontalHeaderLabels(_HEADINGS)
        self.table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        self.table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self.table.setWordWrap(False)
        self.table.setTextElideMode(qt.Qt.ElideLeft)  # the names of one study differ at their ends
        self.table.verticalHeader().setVisible(False)
        self.table.horizontalHeader().setSectionResizeMode(_VIEW, qt.QHeaderView.Stretch)
        self.table.cellClicked.connect(lambda number, _column: edit(partial(self._choose, number)))
        self.details = text_label()
        self.mode_box = choice_box(["overlay off", *MODES], partial(edit, self._update_overlay))
        self.mode_box.setToolTip("How the two views are laid over each other. Off gives your own display back.")
        self.before_box = qt.QCheckBox("Before")
        self.before_box.setToolTip("Show the pose from before the registration, for as long as this is ticked.")
        self.before_box.toggled.connect(lambda *_: edit(self._update_overlay))
        self.plot_button = button("Plot score", "Show the score by iteration.", partial(self._plot, SCORE_CHART))
        self.beats_button = button(
            "Plot beats", "Show both views' contraction, and which frames are paired.", partial(self._plot, BEAT_CHART)
        )

        self.layout = qt.QVBoxLayout()
        self.layout.addWidget(self.table)
        self.layout.addWidget(self.details)
        self.layout.addLayout(row(self.mode_box, self.before_box))
        self.layout.addLayout(row(self.plot_button, self.beats_button))

    def refresh(self, fixed: Node | None) -> None:
        self.alignments = [] if fixed is None else Alignment.leading_to(SceneClip(fixed))
        overlay = self.overlay
        nodes = [each.node for each in self.alignments]
        if (shown := overlay.alignment) is not None and shown.node not in nodes:
            overlay.hide()
        self._chosen = self._chosen if self._chosen in nodes else None
        # Rows keep their buttons: one of them may be in the middle of its click.
        for number in range(len(self.show_buttons), len(nodes)):
            self._add_row(number)
        for number in range(len(self.show_buttons)):
            self.table.setRowHidden(number, number >= len(nodes))
        standings = [each.standing for each in self.alignments]
        self.standings = [
            (node.GetID(), each.verdict, each.is_applied) for node, each in zip(nodes, standings, strict=True)
        ]
        for number, standing in enumerate(standings):
            self._fill_row(number, standing)
        chosen = self.chosen_alignment()
        if chosen is not None and len(nodes) > 1:
            font = qt.QFont(self.table.font)
            font.setBold(True)
            self.table.item(nodes.index(chosen.node), _VIEW).setFont(font)
        self._fit_table()

        self.details.setText(describe(chosen) if chosen else "")
        self.mode_box.setCurrentIndex(1 + MODES.index(overlay.mode) if overlay.is_on else 0)
        self.before_box.setChecked(overlay.is_before)
        shown = overlay.alignment
        self.before_box.setEnabled(shown is not None and (shown.is_attached or overlay.is_only_a_look))
        for widget, chart in ((self.plot_button, SCORE_CHART), (self.beats_button, BEAT_CHART)):
            widget.setEnabled(chosen is not None and chosen.node.GetNodeReference(chart) is not None)

    @property
    def has_view_to_fuse(self) -> bool:
        direct = [each for each in self.alignments if each.fixed.node is self.alignments[0].fixed.node]
        return any(map(self._is_applied, direct))

    def present(self, nodes: list[Node]) -> None:
        """After a run: lay the first reliable view over the fixed one, and say why the first doubtful one is so."""
        applied = [node for node in nodes if Alignment(node).standing.is_applied]
        self._chosen = next((node for node in nodes if node not in applied), None)
        if applied:
            self.overlay.show(Alignment(applied[0]), self.overlay.mode)

    def _add_row(self, number: int) -> None:
        show = button("", "Lay this view over the fixed one.", partial(self._edit, partial(self._show, number)))
        accept = button(
            "", "Apply this result, or go back to the earlier pose.", partial(self._edit, partial(self._toggle, number))
        )
        self.table.setRowCount(number + 1)
        self.table.setCellWidget(number, _SHOW, show)
        self.table.setCellWidget(number, _ACCEPT, accept)
        self.show_buttons.append(show)
        self.accept_buttons.append(accept)

    def _fill_row(self, number: int, standing: Standing) -> None:
        alignment = self.alignments[number]
        name = alignment.moving.name
        if alignment.fixed.node is not self.alignments[0].fixed.node:
            name += f" (to {alignment.fixed.name})"
        verdict = standing.verdict.value.replace(" by", "\nby")  # which leaves room for the names
        sign = "±" if standing.verdict is Verdict.RELIABLE else "≥"
        error = "" if standing.uncertainty_mm is None else f"{sign}{standing.uncertainty_mm:.1f} mm"
        for column, text in ((_VIEW, name), (_VERDICT, verdict), (_ERROR, error)):
            self.table.setItem(number, column, qt.QTableWidgetItem(text))
        if standing.verdict is not Verdict.RELIABLE:
            self.table.item(number, _VERDICT).setForeground(qt.QBrush(qt.QColor(*_WARNING_COLOUR)))
        is_applied = self._is_applied(alignment)
        self.show_buttons[number].setText("Show" if is_applied or standing.verdict is Verdict.MOVED else "Preview")
        self.accept_buttons[number].setText("Restore" if is_applied else "Accept")
        self.show_buttons[number].setEnabled(standing.pose is not None)
        self.accept_buttons[number].setEnabled(not alignment.is_hardened if is_applied else standing.pose is not None)

    def _is_applied(self, alignment: Alignment) -> bool:
        """Or would be, but for a look at another pose."""
        shown = self.overlay.alignment
        if self.overlay.is_only_a_look and shown is not None and shown.moving.node is alignment.moving.node:
            return alignment.node is displaced(self.logic.scene)
        return alignment.standing.is_applied

    def _fit_table(self) -> None:
        """To the font, so that only the views' names are ever cut short."""
        table = self.table
        rows = range(len(self.alignments))
        table.setColumnHidden(_ERROR, not any(table.item(number, _ERROR).text() for number in rows))
        for column in (_VERDICT, _ERROR, _SHOW, _ACCEPT):
            table.resizeColumnToContents(column)
        table.resizeRowsToContents()
        # With the heading, and room for a scroll bar in a narrow panel.
        heights = [table.rowHeight(number) for number in rows[:_MOST_VISIBLE_ROWS]]
        table.setFixedHeight(round(sum(heights) + 1.5 * min(heights, default=0)))

    def chosen_alignment(self) -> Alignment | None:
        """With none chosen, the first that needs attention."""
        chosen = [each for each in self.alignments if each.node is self._chosen]
        if chosen:
            return chosen[0]
        troubled = [each for each in self.alignments if each.standing.verdict is not Verdict.RELIABLE]
        return next(iter(troubled + self.alignments), None)

    def choose(self, node: Node) -> None:
        self._chosen = node

    def _choose(self, number: int) -> None:
        self.choose(self.alignments[number].node)

    def _show(self, number: int) -> None:
        self._choose(number)
        self.overlay.show(self.alignments[number], self.overlay.mode)

    def _toggle(self, number: int) -> None:
        alignment = self.alignments[number]
        overlay = self.overlay
        self._choose(number)
        overlay.hide_handles()
        was_applied = self._is_applied(alignment)
        was_on = overlay.is_on
        (self.logic.restore if was_applied else self.logic.accept)(alignment.node)
        if was_on:
            overlay.show(alignment, overlay.mode, before=was_applied)

    def _update_overlay(self) -> None:
        shown = self.overlay.alignment or self.chosen_alignment()
        index = self.mode_box.currentIndex
        if shown is None or index == 0:
            self.overlay.hide()
        else:
            self.overlay.show(shown, MODES[index - 1], self.before_box.isChecked())

    def _plot(self, chart: str) -> None:
        if chosen := self.chosen_alignment():
            slicer.modules.plots.logic().ShowChartInLayout(chosen.node.GetNodeReference(chart))

"""The way out of a doubtful result: move the view by hand or click landmarks, and refine from there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import qt

from echo_multiview.core.errors import InputError

from ..alignment import Alignment
from ..handles import adjusted, show_handles
from ..job import Job
from ..mrml import ROLE, Node, Observers
from ..parameters import Parameters
from ..points import add_point_list, placed_count, start_placing, stop_placing
from ..presenting import show_alone, show_end_diastole
from ..scene_clip import SceneClip
from .driver import Run
from .results_form import ResultsForm
from .widgets import Action, button, row, text_label

_FIXED, _MOVING = range(2)


class RescueForm:
    """It is about the result that is chosen in the table."""

    def __init__(
        self,
        results: ResultsForm,
        parameters: Parameters,
        edit: Callable[[Action], object],
        refresh_soon: Action,
        run: Run,
    ) -> None:
        self._results = results
        self._parameters = parameters
        self._overlay = results.overlay
        self._refresh_soon = refresh_soon
        self._alignment: Alignment | None = None
        self._marked: tuple[Node, Node] | None = None  # the fixed and the moving view, while their landmarks are open
        self._observers = Observers()

        self.adjust_button = button("Adjust", "Move this view by its handles.", partial(edit, self._toggle_handles))
        self.landmarks_button = button(
            "Landmarks", "Click the same few points in both views.", partial(edit, self._toggle_landmarks)
        )
        for widget in (self.adjust_button, self.landmarks_button):
            widget.setCheckable(True)
        self.place_buttons = [
            button(
                f"In {name}", f"Show the {name} view alone, and click in it.", partial(edit, partial(self._place, side))
            )
            for side, name in ((_FIXED, "fixed"), (_MOVING, "moving"))
        ]
        self.clear_button = button("Clear", "Start these landmarks again.", partial(edit, self._clear))
        self.hint = text_label()
        self.refine_button = button(
            "Refine from here",
            "Refine this view alone, from its landmarks or its pose, and judge it anew.",
            partial(run, self._start_refining, self._present),
        )
        self.layout = qt.QVBoxLayout()
        self.layout.addLayout(row(self.adjust_button, self.landmarks_button))
        self.layout.addWidget(self.hint)
        self.layout.addLayout(row(*self.place_buttons, self.clear_button))
        self.layout.addWidget(self.refine_button)

    def refresh(self, alignment: Alignment | None) -> None:
        self._alignment = alignment
        if alignment is None or self._marked != (alignment.fixed.node, alignment.moving.node):
            self._close_landmarks()
        if alignment is None or adjusted(alignment.node.GetScene()) is not alignment.node:
            self._overlay.hide_handles()
        is_marking = self._marked is not None
        is_adjusting = alignment is not None and adjusted(alignment.node.GetScene()) is not None
        has_pose = alignment is not None and alignment.standing.pose is not None
        self.adjust_button.setChecked(is_adjusting)
        self.adjust_button.setEnabled(alignment is not None and has_pose and not alignment.is_hardened)
        self.landmarks_button.setChecked(is_marking)
        self.landmarks_button.setEnabled(alignment is not None)
        self.refine_button.setEnabled(has_pose or self._uses_landmarks())
        for widget in (*self.place_buttons, self.clear_button):
            widget.setVisible(is_marking)
        self.hint.setVisible(is_marking or is_adjusting)
        if is_marking:
            counts = [*map(placed_count, self._lists())]
            self.hint.setText(
                "Click three or more points in each view, in the same order and not in one line. "
                f"Fixed: {counts[_FIXED]}. Moving: {counts[_MOVING]}."
            )
        else:
            self.hint.setText("Drag the handles until the walls meet. Then refine, or accept the view as it lies.")

    def close(self) -> None:
        self._overlay.hide_handles()
        self._close_landmarks()

    def _lists(self) -> list[Node | None]:
        return [] if self._marked is None else self._parameters.landmarks(*self._marked)

    def _uses_landmarks(self) -> bool:
        """A pose made by hand counts for more than landmarks that have been put away."""
        if self._alignment is None:
            return False
        if self._marked is not None:
            return True
        lists = self._parameters.landmarks(self._alignment.fixed.node, self._alignment.moving.node)
        return any(map(placed_count, lists)) and self._alignment.standing.is_as_found

    def _start_refining(self) -> Job:
        if self._alignment is None:
            raise InputError("There is no result to refine.")
        parameters = self._parameters
        fixed = self._alignment.fixed.node
        from_landmarks = self._uses_landmarks()
        moving = parameters.view_input(self._alignment.moving.node, fixed if from_landmarks else None)
        if from_landmarks and moving.landmarks is None:
            raise InputError("Click three or more landmarks in each view first.")
        others = [each.moving.node for each in self._results.alignments if each.moving.node is not moving.node]
        views = [moving, *map(parameters.view_input, [fixed, *others])]
        return self._results.logic.refine(self._alignment.node, views=views, background=True, **parameters.settings)

    def _present(self, node: Node) -> str:
        alignment = Alignment(node)
        self._results.choose(node)
        self._overlay.show(alignment, self._overlay.mode)
        verdict = "reliable, and applied" if alignment.is_accepted else "doubtful, and only shown"
        return f"Refined from {'the landmarks' if alignment.result.landmarks else 'its pose'}: {verdict}."

    def _toggle_handles(self) -> None:
        alignment = self._alignment
        self.close()
        if alignment is not None and self.adjust_button.isChecked():
            self._results.choose(alignment.node)
            self._overlay.show(alignment, self._overlay.mode)
            show_handles(alignment)

    def _toggle_landmarks(self) -> None:
        alignment = self._alignment
        self.close()
        if alignment is not None and self.landmarks_button.isChecked():
            self._results.choose(alignment.node)
            self._marked = alignment.fixed.node, alignment.moving.node
            self._place(_FIXED)

    def _place(self, side: int) -> None:
        if self._alignment is None or self._marked is None:
            return
        self._overlay.hide()
        views = [*map(SceneClip, self._marked)]
        lists = [
            node or add_point_list(view, other)
            for node, view, other in zip(self._lists(), views, views[::-1], strict=True)
        ]
        self._parameters.set_landmarks(*self._marked, lists)
        self._observers.clear()
        for node in lists:
            node.CreateDefaultDisplayNodes()
            node.SetDisplayVisibility(node is lists[side])
            for event in (node.PointPositionDefinedEvent, node.PointPositionUndefinedEvent, node.PointRemovedEvent):
                self._observers.add(node, event, self._refresh_soon)
        result = self._alignment.result
        show_end_diastole(views[side], (result.fixed_rhythm, result.moving_rhythm)[side])
        show_alone(views[side])
        start_placing(lists[side])

    def _clear(self) -> None:
        """The user's own lists are only let go of."""
        if self._marked is not None:
            ours = [node for node in self._lists() if node is not None and node.GetAttribute(ROLE) == "landmarks"]
            for node in ours:
                node.RemoveAllControlPoints()
            self._parameters.set_landmarks(*self._marked, [node if node in ours else None for node in self._lists()])
            self._place(_FIXED)

    def _close_landmarks(self) -> None:
        self._observers.clear()
        for node in filter(None, self._lists()):
            stop_placing(node)
            node.SetDisplayVisibility(node.GetAttribute(ROLE) != "landmarks")
        self._marked = None

"""The module's panel: pick the views, press Register."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
import vtk

from echo_multiview.core.errors import Cancelled, InputError

from .. import dependencies, sample
from ..alignment import Alignment
from ..job import Job, stop_all_jobs
from ..logic import RegistrationLogic
from ..mrml import MODULE, Node, Observers, nodes_of
from ..overlay import Overlay
from ..parameters import Parameters
from ..scene_clip import SceneClip
from .driver import JobDriver
from .fusion_form import FusionForm
from .rescue_form import RescueForm
from .results_form import ResultsForm
from .settings_form import SettingsForm
from .view_boxes import ViewBoxes
from .view_form import ViewForm
from .warming import Warming
from .widgets import Action, button, fold, row, text_label

logger = logging.getLogger(MODULE)
_BEFORE_THE_BOXES, _AFTER_THE_BOXES = 100.0, -100.0  # priorities of observers


class Panel:
    """The parameter node and the scene are the truth: an edit changes them, and the widgets are then filled anew."""

    def __init__(self, logic: RegistrationLogic) -> None:
        self.logic = logic
        scene = logic.scene
        self.parameters = Parameters(scene)
        self.overlay = Overlay(scene)
        self.job: Job | None = None
        self.warming = Warming(self.parameters)
        self._is_busy = True  # editing or refreshing, so that the signals this causes are ignored
        self._is_installing = False
        self._is_open = True
        self._toolbar_browser: Node | None = None
        # A node box moves to a neighbour when its node is deleted, and resets itself when a scene is loaded.
        # Both are signalled as a user's choice would be.
        self._removals = 0
        self._is_loading = False
        self._build()

        # Later, since a node may still be empty, or referred to while it is being removed.
        self._refresh_timer = qt.QTimer()
        self._refresh_timer.setSingleShot(True)
        self._refresh_timer.setInterval(0)
        self._refresh_timer.timeout.connect(self.refresh)
        self._observers = Observers()
        self._sequence_observers = Observers()
        self._observers.add(scene, scene.StartBatchProcessEvent, self._on_start_loading, _BEFORE_THE_BOXES)
        self._observers.add(scene, scene.NodeAboutToBeRemovedEvent, self._on_removing, _BEFORE_THE_BOXES)
        self._observers.add(scene, scene.NodeRemovedEvent, self._on_removed, _AFTER_THE_BOXES)
        self._observers.add(scene, scene.StartCloseEvent, self._stop)
        self._observers.add(self.parameters.node, vtk.vtkCommand.ModifiedEvent, self._refresh_soon)
        logic.keeper.listeners.append(self._refresh_soon)
        self._is_busy = False
        self.refresh()

    def _build(self) -> None:
        scene = self.logic.scene
        self.install_button = button("Install PyTorch", "The module needs it. You are asked first.", self._install)
        self.sample_button = button("Load a sample study", "Three simulated views of one heart.", self.load_sample)
        self.view_boxes = ViewBoxes(scene, self.parameters, self._choose)
        self.register_button = button("Register", "Align the moving views to the fixed one.", self._register)
        self.progress_bar = qt.QProgressBar()
        self.cancel_button = button("Cancel", "Stop, and leave the scene as it is.", self._cancel)
        self.status = text_label()
        self.results = ResultsForm(self.logic, self.overlay, self._edit)
        self.rescue = RescueForm(self.results, self.parameters, self._edit, self._refresh_soon, self._run)
        self.fusion = FusionForm(self.results, self.parameters, self._set, self._run)
        self.results.layout.addLayout(self.rescue.layout)
        self.results.layout.addLayout(self.fusion.layout)
        self.settings = SettingsForm(self.parameters, self._set)
        self.view_form = ViewForm(scene, self.parameters, self._choose, self.refresh)

        self.results_fold = fold("Results", False, self.results.layout)
        self.settings_fold = fold("Method and settings", True, self.settings.layout)
        self.views_fold = fold("Masks, timing and landmarks", True, self.view_form.layout)
        layout = qt.QVBoxLayout()
        layout.addLayout(row(self.install_button, self.sample_button))
        layout.addLayout(self.view_boxes.layout)
        layout.addWidget(self.register_button)
        layout.addLayout(row(self.progress_bar, self.cancel_button))
        for widget in (self.status, self.results_fold, self.settings_fold, self.views_fold):
            layout.addWidget(widget)
        layout.addStretch(1)
        self.widget = qt.QWidget()
        self.widget.setLayout(layout)

    def refresh(self) -> None:
        self._is_loading = self._is_loading and self.logic.scene.IsBatchProcessing()
        self._edit(lambda: None)

    def enter(self) -> None:
        self._is_open = True
        self.refresh()

    def leave(self) -> None:
        """A preview, or a look at the earlier pose, must not outlast the visit."""
        self._is_open = False
        self.warming.stop()
        self._edit(self.rescue.close)
        if self.overlay.is_only_a_look:
            self._edit(self.overlay.hide)

    def cleanup(self) -> None:
        self._stop()
        stop_all_jobs()
        self._is_busy = True
        self._observers.clear()
        self._sequence_observers.clear()
        if self._refresh_soon in self.logic.keeper.listeners:
            self.logic.keeper.listeners.remove(self._refresh_soon)
        self._refresh_timer.stop()

    def load_sample(self) -> None:
        def choose(sequences: list[Node]) -> str:
            self.parameters.set_views(sequences[0], sequences[1:])
            return "The simulated views are chosen. Press Register."

        self._run(lambda: sample.start_loading(self.logic.scene), choose)

    def _choose(self, store: Action) -> None:
        """For what a node box signals."""
        if not self._removals and not self._is_loading:
            self._edit(store)

    def _edit(self, change: Action) -> None:
        if self._is_busy or self.logic.scene.IsBatchProcessing():
            return
        self._is_busy = True
        status = self.status.text
        standings = self.results.standings
        try:
            change()
        except InputError as error:
            self.status.setText(str(error))
        finally:
            try:
                self._fill()
                if self.job is None and self.status.text == status and self.results.standings != standings:
                    self.status.setText("")  # what it said of the last run no longer holds
            finally:
                self._is_busy = False

    def _fill(self) -> None:
        parameters = self.parameters
        is_idle = self.job is None and not self._is_installing
        parameters.propose_views()
        self.view_boxes.refresh()
        self._watch_sequences()
        self.settings.refresh()
        self.view_form.refresh()
        self.overlay.refresh()
        self.results.refresh(parameters.fixed)
        self.rescue.refresh(self.results.chosen_alignment())
        self.fusion.refresh()
        self._offer_play_controls()
        if is_idle and self._is_open:
            self.warming.follow_the_choice()

        self.install_button.setVisible(not dependencies.has_torch())
        self.install_button.setEnabled(is_idle)
        self.sample_button.setEnabled(is_idle)
        self.register_button.setEnabled(is_idle and parameters.fixed is not None and bool(parameters.moving))
        self.results_fold.setVisible(bool(self.results.alignments) or self.overlay.is_on)
        self.results_fold.setEnabled(is_idle)
        self.progress_bar.setVisible(not is_idle)
        self.progress_bar.setMaximum(0 if self._is_installing else 100)  # with no end, it shows only that time passes
        self.cancel_button.setVisible(self.job is not None)

    def _watch_sequences(self) -> None:
        """One may be filled long after it was added."""
        self._sequence_observers.clear()
        for sequence in nodes_of(self.logic.scene, "vtkMRMLSequenceNode"):
            self._sequence_observers.add(sequence, vtk.vtkCommand.ModifiedEvent, self._refresh_soon)

    def _offer_play_controls(self) -> None:
        """Slicer's toolbar plays the fixed view. A second play widget would disable the keys of both."""
        fixed = self.parameters.fixed
        browser = None if fixed is None else SceneClip(fixed).browser
        if browser is None:
            self._toolbar_browser = None
        elif browser is not self._toolbar_browser and self._is_open:
            self._toolbar_browser = browser
            slicer.modules.sequences.showSequenceBrowser(browser)

    def _set(self, name: str, value: Any) -> None:
        self._edit(partial(self.parameters.__setitem__, name, value))

    def _on_start_loading(self) -> None:
        self._is_loading = True

    def _on_removing(self) -> None:
        self._removals += 1

    def _on_removed(self) -> None:
        self._removals -= 1

    def _refresh_soon(self) -> None:
        if not self._is_busy:
            self._refresh_timer.start()

    def _install(self) -> bool:
        """pip keeps the event loop going, so the buttons could be pressed again meanwhile."""
        self._is_installing = True
        self.status.setText("Installing PyTorch. This can take several minutes.")
        self.refresh()
        try:
            installed = dependencies.install_torch()
            self.status.setText("PyTorch is installed." if installed else "The module cannot run without PyTorch.")
        except Exception:
            logger.exception("Installing PyTorch failed")
            self.status.setText("PyTorch could not be installed; the error log has pip's output.")
            installed = False
        finally:
            self._is_installing = False
        self.refresh()
        return installed

    def _register(self) -> None:
        parameters = self.parameters

        def start() -> Job:
            fixed = parameters.fixed
            views = [parameters.view_input(fixed), *(parameters.view_input(view, fixed) for view in parameters.moving)]
            starts = [parameters["start"] if view.landmarks is None else "search" for view in views[1:]]
            job = self.logic.register_views(views, start=starts, background=True, **parameters.settings)
            parameters.set_views(parameters.fixed, parameters.moving)  # a proposal is now the user's choice
            self.warming.is_needed = False
            self.overlay.hide()  # only now, since the job starts from what is on screen, a preview included
            return job

        def present(nodes: list[Node]) -> str:
            self._toolbar_browser = None
            self.results.present(nodes)
            doubtful = [Alignment(node).moving.name for node in nodes if not Alignment(node).is_accepted]
            verdict = f"Doubtful, and not applied: {', '.join(doubtful)}." if doubtful else "Aligned."
            return f"{verdict} {dependencies.unused_gpu_note() if parameters['device'] != 'cpu' else ''}".strip()

        self._run(start, present)

    def _run(self, start: Callable[[], Job], present: Callable[[Any], str]) -> None:
        def begin() -> None:
            self.job = start()
            self.warming.give_way()
            self.rescue.close()
            self.status.setText("")
            self.progress_bar.setValue(0)
            JobDriver(self.job, report)

        def report(job: Job) -> None:
            if job is not self.job:
                return
            self.progress_bar.setValue(round(100 * job.progress[0]))
            self.status.setText(job.progress[1])
            if job.done:
                self.job = None
                self.warming.stop()
                self._edit(lambda: self.status.setText(_explain(job.error) if job.error else present(job.value)))

        if self.job is None and not self._is_installing and (dependencies.has_torch() or self._install()):
            self._edit(begin)

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.job = None
            self.warming.stop()
            self.status.setText("Cancelled.")
            self.refresh()

    def _stop(self) -> None:
        self._cancel()
        self.warming.stop()
        self.rescue.close()
        self.overlay.hide()


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | Cancelled):
        return str(error)
    return f"The job failed, and the scene is unchanged: {type(error).__name__}: {error}"

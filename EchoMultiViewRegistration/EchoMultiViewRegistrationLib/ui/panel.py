"""The module's panel: pick the views, press Register."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import qt
import vtk

from echo_multiview.core.errors import Cancelled, InputError
from echo_multiview.core.settings import FUSION_MODES

from .. import dependencies, sample
from ..alignment import Alignment
from ..job import Job
from ..logic import RegistrationLogic
from ..mrml import Node
from ..overlay import Overlay, show_alone
from ..parameters import Parameters
from ..views import SceneClip
from .driver import JobDriver
from .results_form import ResultsForm
from .settings_form import SettingsForm
from .view_form import ViewForm
from .widgets import Action, button, choice_box, fold, node_box, row, text_label

logger = logging.getLogger("EchoMultiViewRegistration")
_unused_gpu_note = cache(dependencies.unused_gpu_note)


class Panel:
    """The parameter node and the scene are the truth: an edit changes them, and the widgets are then filled anew."""

    def __init__(self, logic: RegistrationLogic) -> None:
        self.logic, scene = logic, logic.scene
        self.parameters, self.overlay = Parameters(scene), Overlay(scene)
        self.job: Job | None = None
        self._is_busy = True  # editing or refreshing, so that the signals this causes are ignored
        self._build()
        self._is_loading = False
        watched = [
            (scene, scene.StartImportEvent, self._on_start_loading),
            (scene, scene.StartCloseEvent, self._on_start_closing),
            (scene, scene.EndBatchProcessEvent, self._refresh_soon),
            (scene, scene.NodeRemovedEvent, self._refresh_soon),
            (self.parameters.node, vtk.vtkCommand.ModifiedEvent, self._refresh_soon),
        ]
        self._observers = [(subject, subject.AddObserver(event, callback)) for subject, event, callback in watched]
        self._is_busy = False
        self.refresh()

    def _build(self) -> None:
        scene = self.logic.scene
        self.install_button = button("Install PyTorch", "The module needs it. You are asked first.", self._install)
        self.sample_button = button("Load a sample study", "Three simulated views of one heart.", self.load_sample)
        self.fixed_box = node_box(scene, "The view that stays where it is.")
        self.moving_box = node_box(scene, "Tick each view to be aligned to the fixed one.", checkable=True)
        for box in (self.fixed_box, self.moving_box):
            box.addAttribute("vtkMRMLSequenceNode", "DataNodeClassName", "vtkMRMLScalarVolumeNode")
        self.fixed_box.currentNodeIDChanged.connect(lambda *_: self._edit(self._store_views))
        self.moving_box.checkedNodesChanged.connect(lambda *_: self._edit(self._store_views))
        self.register_button = button("Register", "Align the moving views to the fixed one.", self._register)
        self.progress_bar = qt.QProgressBar()
        self.cancel_button = button("Cancel", "Stop, and leave the scene as it is.", self._cancel)
        self.status = text_label()
        self.results = ResultsForm(self.logic, self.overlay, self._edit)
        self.fusion_box = choice_box(
            FUSION_MODES, lambda: self._set("fusion_mode", FUSION_MODES[self.fusion_box.currentIndex])
        )
        self.fusion_box.setToolTip("How views are combined. weighted favours, at each place, those that see it best.")
        self.fuse_button = button("Fuse", "Make one sequence of the fixed view and all applied ones.", self._fuse)
        self.results.layout.addLayout(row(self.fusion_box, self.fuse_button))
        self.settings = SettingsForm(self.parameters, self._set)
        self.view_form = ViewForm(scene, self.parameters, self._edit, self.refresh)

        inputs = qt.QFormLayout()
        inputs.addRow("Fixed view:", self.fixed_box)
        inputs.addRow("Moving views:", self.moving_box)
        self.results_fold = fold("Results", False, self.results.layout)
        self.settings_fold = fold("Method and settings", True, self.settings.layout)
        self.views_fold = fold("Masks and timing", True, self.view_form.layout)
        layout = qt.QVBoxLayout()
        layout.addLayout(row(self.install_button, self.sample_button))
        layout.addLayout(inputs)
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

    def leave(self) -> None:
        """A preview, or a look at the earlier pose, must not outlast the visit."""
        shown = self.overlay.alignment
        if shown is not None and (self.overlay.is_before or not shown.is_accepted):
            self._edit(self.overlay.hide)

    def cleanup(self) -> None:
        self._stop()
        for subject, tag in self._observers:
            subject.RemoveObserver(tag)
        self._is_busy = True

    def load_sample(self) -> None:
        def choose(sequences: list[Node]) -> str:
            self.parameters.set_views(sequences[0], sequences[1:])
            return "The simulated views are chosen. Press Register."

        self._run(lambda: sample.start_loading(self.logic.scene), choose)

    def _edit(self, change: Action) -> None:
        if self._is_busy or self._is_loading or self.logic.scene.IsBatchProcessing():
            return
        self._is_busy = True
        try:
            change()
        except InputError as error:
            self.status.setText(str(error))
        finally:
            try:
                self._fill()
            finally:
                self._is_busy = False

    def _fill(self) -> None:
        parameters, is_idle = self.parameters, self.job is None
        kinds = ["vtkMRMLSequenceNode", *["vtkMRMLScalarVolumeNode"] * parameters["list_volumes"]]
        for box in (self.fixed_box, self.moving_box):
            if list(box.nodeTypes) != kinds:
                box.nodeTypes = kinds
        self.fixed_box.setCurrentNode(parameters.fixed)
        moving = parameters.moving
        for node in [*self.moving_box.checkedNodes(), *moving]:
            self.moving_box.setCheckState(node, qt.Qt.Checked if node in moving else qt.Qt.Unchecked)
        self.fusion_box.setCurrentIndex(FUSION_MODES.index(parameters["fusion_mode"]))
        self.settings.refresh()
        self.view_form.refresh()
        self.overlay.resume()
        self.results.refresh(parameters.fixed)

        self.install_button.setVisible(not dependencies.has_torch())
        self.sample_button.setEnabled(is_idle)
        self.register_button.setEnabled(is_idle and parameters.fixed is not None and bool(moving))
        self.results_fold.setVisible(bool(self.results.alignments) or self.overlay.is_on)
        self.results_fold.setEnabled(is_idle)
        self.fuse_button.setEnabled(any(each.is_accepted for each in self.results.alignments))
        for widget in (self.progress_bar, self.cancel_button):
            widget.setVisible(not is_idle)

    def _set(self, name: str, value: Any) -> None:
        self._edit(partial(self.parameters.__setitem__, name, value))

    def _store_views(self) -> None:
        self.parameters.set_views(self.fixed_box.currentNode(), [*self.moving_box.checkedNodes()])

    def _on_start_loading(self, *_: object) -> None:
        # The node boxes reset themselves as loading ends, which must not be taken for the user's choice.
        self._is_loading = True

    def _on_start_closing(self, *_: object) -> None:
        self._stop()

    def _refresh_soon(self, *_: object) -> None:
        # Later, since a node that is being removed may still be referred to, and listed.
        qt.QTimer.singleShot(0, self.refresh)

    def _install(self) -> bool:
        try:
            installed = dependencies.install_torch()
            self.status.setText("PyTorch is installed." if installed else "The module cannot run without PyTorch.")
        except Exception:
            logger.exception("Installing PyTorch failed")
            self.status.setText("PyTorch could not be installed; the error log has pip's output.")
            installed = False
        self.refresh()
        return installed

    def _register(self) -> None:
        parameters = self.parameters

        def start() -> Job:
            self.overlay.hide()
            views = [parameters.view_input(view) for view in (parameters.fixed, *parameters.moving)]
            return self.logic.register_views(views, start=parameters["start"], background=True, **parameters.settings)

        def present(nodes: list[Node]) -> str:
            self.results.present(nodes)
            doubtful = [Alignment(node).moving.name for node in nodes if not Alignment(node).is_accepted]
            verdict = f"Doubtful, and not applied: {', '.join(doubtful)}." if doubtful else "Aligned."
            return f"{verdict} {_unused_gpu_note() if parameters['device'] != 'cpu' else ''}".strip()

        self._run(start, present)

    def _fuse(self) -> None:
        parameters = self.parameters

        def present(sequence: Node) -> str:
            self.overlay.hide()
            show_alone(SceneClip(sequence))
            self.results.play(SceneClip(sequence).browser)
            SceneClip(sequence).browser.SetPlaybackActive(True)
            gain = float(sequence.GetAttribute("fieldOfViewGain"))
            return f"Fused. The field of view is {gain:.2f} times the fixed view's."

        options = {"mode": parameters["fusion_mode"], "device": parameters["device"]}
        self._run(lambda: self.logic.fuse(parameters.fixed, background=True, **options), present)

    def _run(self, start: Callable[[], Job], present: Callable[[Any], str]) -> None:
        def begin() -> None:
            self.job = start()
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
                self._edit(lambda: self.status.setText(_explain(job.error) if job.error else present(job.value)))

        if self.job is None and (dependencies.has_torch() or self._install()):
            self._edit(begin)

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.job = None
            self.status.setText("Cancelled.")
            self.refresh()

    def _stop(self) -> None:
        self._cancel()
        self.overlay.hide()


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | Cancelled):
        return str(error)
    logger.error("The job failed", exc_info=error)
    return f"The job failed, and the scene is unchanged: {type(error).__name__}: {error}"

"""What desktop Slicer adds to ``slicer-core``, built from real Qt 6 widgets held to PythonQt's rules."""

import ctypes
import os
import sys
import time
import types
import unittest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import numpy as np
import slicer
import slicer.util
from PySide6 import QtCore, QtGui, QtWidgets
from stand_in_boxes import CheckableNodeComboBox, Declared, NodeComboBox

from EchoMultiViewRegistrationLib.mrml import voxels_of

APP = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])


def strict(base):
    """In PythonQt a property is an attribute, not a method, and a widget takes no new attributes."""
    meta = base.staticMetaObject
    properties = {meta.property(index).name() for index in range(meta.propertyCount())} - {
        "singleShot",
        "sizeHint",
        "minimumSizeHint",
    }

    def get(self, name):
        return base.property(self, name) if name in properties else base.__getattribute__(self, name)

    def put(self, name, value):
        if name not in properties or not base.setProperty(self, name, value):
            raise AttributeError(f"{base.__name__} has no writable property {name}")

    return type(base.__name__, (base,), {"__getattribute__": get, "__setattr__": put})


class KeptSignal:
    """A PythonQt connection keeps its callable alive, and all that this refers to, until it is disconnected."""

    kept = []  # noqa: RUF012

    def __init__(self, signal):
        self._signal = signal

    def connect(self, slot):
        self.kept.append(slot)
        self._signal.connect(slot)

    def disconnect(self, slot):
        self.kept.remove(slot)
        self._signal.disconnect(slot)


class Timer(strict(QtCore.QTimer)):
    def __getattribute__(self, name):
        member = super().__getattribute__(name)
        return KeptSignal(member) if name == "timeout" else member


class PlayWidget(Declared, QtWidgets.QWidget):
    """Each one claims the keys that step and play; claimed twice, they do nothing."""

    RecordingControlsVisible = True

    def __init__(self):
        super().__init__()
        for key in ("Left", "Right", "Down"):
            QtGui.QShortcut(QtGui.QKeySequence(f"Ctrl+Shift+{key}"), self)

    def setMRMLSequenceBrowserNode(self, browser):
        assert browser.IsA("vtkMRMLSequenceBrowserNode")


class SequencesModule:
    toolbar_browser = None

    def showSequenceBrowser(self, browser):
        assert browser.IsA("vtkMRMLSequenceBrowserNode")
        self.toolbar_browser = browser


class PlotsLogic:
    chart = None

    def ShowChartInLayout(self, chart):
        assert chart.IsA("vtkMRMLPlotChartNode")
        self.chart = chart


class CollapsibleButton(Declared, QtWidgets.QGroupBox):
    text = property(None, lambda self, text: self.setTitle(text))
    collapsed = property(lambda self: self._body.isHidden(), lambda self, hidden: self._body.setHidden(hidden))

    def setLayout(self, layout):
        self.setSizePolicy(QtWidgets.QSizePolicy.Minimum, QtWidgets.QSizePolicy.Preferred)  # never below its size hint
        self._body = QtWidgets.QWidget()
        self._body.setLayout(layout)
        outer = QtWidgets.QVBoxLayout()
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addWidget(self._body)
        super().setLayout(outer)


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


def module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)


_WIDGETS = (
    "QCheckBox QComboBox QDoubleSpinBox QFormLayout QHBoxLayout QLabel QProgressBar "
    "QPushButton QSpinBox QTableWidget QVBoxLayout QWidget"
)
module(
    "qt",
    **{name: strict(getattr(QtWidgets, name)) for name in _WIDGETS.split()},
    **{
        name: getattr(QtWidgets, name)
        for name in ("QAbstractItemView", "QHeaderView", "QSizePolicy", "QTableWidgetItem")
    },
    **{name: getattr(QtGui, name) for name in ("QBrush", "QColor", "QFont", "QIcon")},
    QTimer=Timer,
    Qt=QtCore.Qt,
)
module("ctk", ctkCollapsibleButton=CollapsibleButton)
module(
    "slicer.ScriptedLoadableModule", **{name: value for name, value in globals().items() if name.startswith("Scripted")}
)
slicer.qMRMLNodeComboBox, slicer.qMRMLCheckableNodeComboBox = NodeComboBox, CheckableNodeComboBox
slicer.qMRMLSequenceBrowserPlayWidget = PlayWidget


class Application:
    """A scene with Slicer's own logics and three slice views."""

    def __init__(self, cache_folder):
        self.scene = scene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkMRMLApplicationLogic()
        self.logic.SetMRMLScene(scene)
        kinds = {
            "Colors": "Color",
            "Volumes": "Volumes",
            "Sequences": "Sequences",
            "Segmentations": "SegmentationsModule",
            "Markups": "Markups",
            "VolumeRendering": "VolumeRendering",
        }
        self.logics = {name: getattr(slicer, f"vtkSlicer{kind}Logic")() for name, kind in kinds.items()}
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.logic)
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
        cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(cache_folder))
        files.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        scene.SetCacheManager(cache)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self.slices = [
            self._add_slice(*each) for each in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal"))
        ]
        self.sequences_module, self.plots = SequencesModule(), PlotsLogic()
        slicer.mrmlScene = scene
        slicer.modules = types.SimpleNamespace(
            sequences=self.sequences_module,
            plots=types.SimpleNamespace(logic=lambda: self.plots),
            volumerendering=types.SimpleNamespace(logic=lambda: self.logics["VolumeRendering"]),
        )

    def _add_slice(self, name, orientation):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self.logic)
        logic.SetMRMLScene(self.scene)
        view = logic.AddSliceNode(name)
        view.SetOrientation(orientation)
        view.SetDimensions(256, 256, 1)
        logic.GetSliceCompositeNode().SetClipToBackgroundVolume(True)  # as in desktop Slicer
        return logic

    def render(self):
        """The three slice views side by side, as RGB."""
        images = []
        for logic in self.slices:
            logic.UpdatePipeline()
            source = logic.GetImageDataConnection().GetProducer()
            source.Update()
            images.append(voxels_of(source.GetOutputDataObject(0))[0, ::-1, :, :3].copy())
        return np.hstack(images)

    def close(self):
        self.scene.Clear()  # observers keep the scene itself alive
        for logic in self.slices:
            logic.SetMRMLScene(None)


def spin(finished, timeout=120):
    """Slicer's event loop, which keeps the GIL while it idles. Returns the longest that one pass took."""
    idle, events = ctypes.PyDLL(None).usleep, QtCore.QAbstractEventDispatcher.instance()
    deadline, longest = time.monotonic() + timeout, 0.0
    while not finished():
        assert time.monotonic() < deadline, "the event loop never finished"
        began = time.monotonic()
        was_busy = events.processEvents(QtCore.QEventLoop.AllEvents)
        longest = max(longest, time.monotonic() - began)
        if not was_busy:
            idle(50_000)
    return longest


def let_events_run():
    """One pass is not enough: Qt may put off a timer while it has other events."""
    for _ in range(5):
        APP.processEvents()

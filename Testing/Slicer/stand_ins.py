"""What desktop Slicer adds to ``slicer-core``, built from real Qt 6 widgets held to PythonQt's rules."""

import ctypes
import os
import sys
import time
import types
import unittest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import numpy as np
import shiboken6
import slicer
import slicer.util
from PySide6 import QtCore, QtGui, QtWidgets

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


class Declared:
    """A C++ widget of Slicer's: only its declared properties can be assigned."""

    def __setattr__(self, name, value):
        if not (name.startswith("_") or hasattr(type(self), name)):
            raise AttributeError(f"{type(self).__name__} has no property {name}")
        super().__setattr__(name, value)
        if name == "nodeTypes":
            self._refill()


class NodeComboBox(Declared, QtWidgets.QComboBox):
    currentNodeIDChanged = QtCore.Signal(str)
    nodeTypes = ()
    addEnabled = removeEnabled = selectNodeUponCreation = showChildNodeTypes = True
    noneEnabled = False

    def __init__(self):
        super().__init__()
        self._scene, self._nodes, self._current, self._filters = None, [], None, []
        self.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, self._refill)
        self._refill()

    def addAttribute(self, kind, name, value):
        self._filters.append((kind, name, value))
        self._refill()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        self._refill()
        self._select(node if node in self._nodes else None)

    def _select(self, node):
        self.setCurrentIndex(self._nodes.index(node) if node in self._nodes else -1)
        if node is not self._current:
            self._current = node
            self.currentNodeIDChanged.emit(node.GetID() if node else "")

    def _refill(self, *_):
        if not shiboken6.isValid(self):  # the scene outlives the widget
            return
        everything = [self._scene.GetNthNode(n) for n in range(self._scene.GetNumberOfNodes())] if self._scene else []
        self._nodes = [None] * self.noneEnabled + [
            node
            for node in everything
            if node.GetClassName() in self.nodeTypes
            and not node.GetHideFromEditors()
            and all(node.GetAttribute(name) == value for kind, name, value in self._filters if node.IsA(kind))
        ]
        self.clear()
        self.addItems([node.GetName() if node else "None" for node in self._nodes])
        self._select(self._current if self._current in self._nodes else None)


class CheckableNodeComboBox(NodeComboBox):
    checkedNodesChanged = QtCore.Signal()
    _checked = frozenset()

    def checkedNodes(self):
        return tuple(node for node in self._nodes if node in self._checked)

    def setCheckState(self, node, state):
        self._refill()
        if node in self._nodes and (node in self._checked) != (state == QtCore.Qt.Checked):
            self._checked ^= {node}
            self.setPlaceholderText(", ".join(each.GetName() for each in self.checkedNodes()))
            self.checkedNodesChanged.emit()

    def check(self, node):
        self.setCheckState(node, QtCore.Qt.Checked)


class PlayWidget(Declared, QtWidgets.QWidget):
    RecordingControlsVisible = True

    def __init__(self):
        super().__init__()
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for icon in ("SkipBackward", "SeekBackward", "Play", "SeekForward", "SkipForward"):
            layout.addWidget(
                QtWidgets.QPushButton(self.style().standardIcon(getattr(QtWidgets.QStyle, f"SP_Media{icon}")), "")
            )

    def setMRMLSequenceBrowserNode(self, browser):
        assert browser.IsA("vtkMRMLSequenceBrowserNode")
        self._browser = browser


class CollapsibleButton(Declared, QtWidgets.QGroupBox):
    text = property(None, lambda self, text: self.setTitle(text))
    collapsed = property(lambda self: self._body.isHidden(), lambda self, hidden: self._body.setHidden(hidden))

    def setLayout(self, layout):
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
    **{name: getattr(QtWidgets, name) for name in ("QAbstractItemView", "QHeaderView", "QTableWidgetItem")},
    **{name: getattr(QtGui, name) for name in ("QBrush", "QColor", "QIcon")},
    QTimer=strict(QtCore.QTimer),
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
        slicer.mrmlScene = scene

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

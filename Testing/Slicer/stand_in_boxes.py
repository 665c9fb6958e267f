"""Slicer's node boxes, with the surprises of ``qMRMLNodeComboBox.cxx`` and ``ctkCheckableModelHelper.cpp``."""

import shiboken6
import vtk
from PySide6 import QtCore, QtWidgets

CHECKED, UNCHECKED = QtCore.Qt.Checked, QtCore.Qt.Unchecked


class Declared:
    """A C++ widget of Slicer's: only its declared properties can be assigned."""

    def __setattr__(self, name, value):
        if not (name.startswith("_") or hasattr(type(self), name)):
            raise AttributeError(f"{type(self).__name__} has no property {name}")
        super().__setattr__(name, value)
        if name in ("nodeTypes", "noneEnabled"):
            self._refill()


class NodeComboBox(Declared, QtWidgets.QComboBox):
    currentNodeIDChanged = QtCore.Signal(str)
    nodeTypes = ()
    addEnabled = removeEnabled = selectNodeUponCreation = showChildNodeTypes = True
    noneEnabled = False

    def __init__(self):
        super().__init__()
        self._scene, self._current = None, None
        self._nodes, self._filters, self._tags = [], [], {}
        self.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(lambda index: self._select(self._nodes[index]))

    def minimumSizeHint(self):
        return QtCore.QSize(60, super().minimumSizeHint().height())  # whatever the names of the ticked nodes

    def sizeHint(self):
        return self.minimumSizeHint()

    def setMRMLScene(self, scene):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_removing(_scene, _event, node):
            self._refill(leaving=node)

        self._scene = scene
        scene.AddObserver(scene.NodeAddedEvent, lambda *_: self._refill(inserts=True), 10.0)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, on_removing, -10.0)
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            scene.AddObserver(event, lambda *_: self._rebuild())
        self._refill(inserts=True)

    def addAttribute(self, kind, name, value):
        self._filters.append((kind, name, value))
        self._refill()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        self._select(node if node in self._nodes else None)

    def _select(self, node):
        self.setCurrentIndex(self._nodes.index(node) if node in self._nodes else -1)
        if node is not self._current:
            self._current = node
            self.currentNodeIDChanged.emit(node.GetID() if node else "")

    def _rebuild(self):
        if shiboken6.isValid(self):
            self._refill(inserts=True)
            self._current = None
            self.currentNodeIDChanged.emit("")

    def _refill(self, leaving=None, inserts=False):
        """``inserts``: new rows come by ``rowsInserted``, and not by a filter's ``invalidate``."""
        if not shiboken6.isValid(self) or self._scene is None:  # the scene outlives the widget
            return
        of_type = [node for node in self._scene.GetNodes() if node.GetClassName() in self.nodeTypes]
        of_type = [node for node in of_type if node is not leaving]
        for node, tag in self._tags.items():
            node.RemoveObserver(tag)
        self._tags = {node: node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_modified) for node in of_type}
        earlier, row = self._nodes, self.currentIndex()
        self._nodes = [None] * self.noneEnabled + [
            node
            for node in of_type
            if not node.GetHideFromEditors()
            and all(node.GetAttribute(name) == value for kind, name, value in self._filters if node.IsA(kind))
        ]
        self.clear()
        self.addItems([node.GetName() if node else "None" for node in self._nodes])
        self._on_rows([node for node in self._nodes if inserts and node not in earlier])
        if self._current is None or self._current in self._nodes:
            self._select(self._current)
        else:  # Qt moves to a neighbour
            self._select(self._nodes[min(row, len(self._nodes) - 1)] if self._nodes else None)

    def _on_modified(self, *_):
        self._refill()

    def _on_rows(self, inserted):
        pass


class CheckableNodeComboBox(NodeComboBox):
    checkedNodesChanged = QtCore.Signal()

    def __init__(self):
        super().__init__()
        self._states = {}  # only of the rows that have a checkbox

    def checkedNodes(self):
        return tuple(node for node in self._nodes if self._states.get(node) == CHECKED)

    def uncheckedNodes(self):
        return tuple(node for node in self._nodes if node not in self.checkedNodes())

    def setCheckState(self, node, state):
        if node in self._nodes and self._states.get(node) != state:
            self._states[node] = state
            self._announce()

    def check(self, node):
        self.setCheckState(node, CHECKED)

    def _on_rows(self, inserted):
        has_lost_a_tick = any(state == CHECKED and node not in self._nodes for node, state in self._states.items())
        kept = {node: state for node, state in self._states.items() if node in self._nodes}
        self._states = dict.fromkeys(inserted, UNCHECKED) | kept
        if has_lost_a_tick:
            self._announce()

    def _announce(self):
        self.setPlaceholderText(", ".join(each.GetName() for each in self.checkedNodes()))
        self.checkedNodesChanged.emit()


def pick(box, node):
    """As a user does."""
    box.activated.emit(box._nodes.index(node))


def click_checkbox(box, node):
    """As a user does, who needs one to click on."""
    assert node in box._states, f"the row of '{node.GetName()}' has no checkbox"
    box.setCheckState(node, UNCHECKED if box._states[node] == CHECKED else CHECKED)

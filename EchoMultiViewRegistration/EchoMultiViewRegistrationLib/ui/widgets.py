"""Editors that all read and write a plain value, and other small widgets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ctk
import qt
import slicer

from echo_multiview.core.settings import Option

from ..mrml import Scene

Widget = Any
Action = Callable[[], object]

AUTOMATIC = "automatic"


@dataclass(frozen=True)
class Editor:
    widget: Widget
    get: Callable[[], Any]
    set: Callable[[Any], object]


def editor_for(option: Option, optional: bool, changed: Action) -> Editor:
    """An ``optional`` value may also be ``None``, shown as automatic."""
    if option.choices:
        choices = [None, *option.choices] if optional else [*option.choices]
        widget = choice_box([choice or AUTOMATIC for choice in choices], changed)
        editor = Editor(
            widget, lambda: choices[widget.currentIndex], lambda value: widget.setCurrentIndex(choices.index(value))
        )
    elif option.kind is bool:
        widget = qt.QCheckBox()
        widget.toggled.connect(lambda *_: changed())
        editor = Editor(widget, widget.isChecked, widget.setChecked)
    else:
        low, high = option.limits
        step = 0.05 if high <= 1 else 0.1 if 0 < low < 1 else 1
        automatic = low - step  # shown in words
        widget = qt.QSpinBox() if option.kind is int else qt.QDoubleSpinBox()
        widget.setRange(automatic if optional else low, high)
        widget.setSingleStep(step)
        widget.setSpecialValueText(AUTOMATIC if optional else "")
        widget.setSuffix(f" {option.unit}".rstrip())
        widget.setKeyboardTracking(False)
        widget.valueChanged.connect(lambda *_: changed())
        editor = Editor(
            widget,
            lambda: None if widget.value < low else widget.value,
            lambda value: widget.setValue(automatic if value is None else value),
        )
    widget.setToolTip(option.help)
    return editor


def choice_box(texts: Sequence[str], changed: Action) -> Widget:
    box = qt.QComboBox()
    box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)  # not to the longest name
    box.addItems(list(texts))
    box.currentIndexChanged.connect(lambda *_: changed())
    return box


def button(text: str, tip: str, pressed: Action) -> Widget:
    widget = qt.QPushButton(text)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda *_: pressed())
    return widget


def text_label() -> Widget:
    """It shows names that users chose, so it never takes them for markup, nor widens the panel to fit them."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)
    label.setWordWrap(True)
    policy = qt.QSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
    policy.setHeightForWidth(True)
    label.setSizePolicy(policy)
    return label


def node_box(scene: Scene, tip: str, checkable: bool = False) -> Widget:
    box = slicer.qMRMLCheckableNodeComboBox() if checkable else slicer.qMRMLNodeComboBox()
    box.nodeTypes = ["vtkMRMLSequenceNode"]
    box.addEnabled = box.removeEnabled = box.selectNodeUponCreation = box.showChildNodeTypes = False
    box.noneEnabled = not checkable
    box.setToolTip(tip)
    box.setMRMLScene(scene)
    return box


def fold(title: str, collapsed: bool, layout: Any) -> Widget:
    widget = ctk.ctkCollapsibleButton()
    widget.text = title
    widget.setLayout(layout)
    widget.collapsed = collapsed
    return widget


def row(*widgets: Widget) -> Any:
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout

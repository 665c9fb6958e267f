"""The fold in which a view gets its mask and landmarks, or a kind or a timing in place of the one found."""

from __future__ import annotations

from collections.abc import Callable

import qt

from echo_multiview.core.errors import InputError
from echo_multiview.core.kinds import KINDS
from echo_multiview.core.limits import MOST_FRAMES
from echo_multiview.core.settings import Option

from ..keeper import SceneKeeper
from ..mrml import ROLE, Node, Scene
from ..parameters import Parameters
from ..points import POINT_LIST, PointsOnView
from ..scene_clip import SceneClip
from ..tether import Tether
from ..views import segment_names
from .widgets import Action, choice_box, editor_for, node_box

_DETAILS = {
    "kind": Option(str, "Kind", "In place of the one found in the images.", KINDS),
    "mask_frame": Option(int, "Mask's frame", "The frame that a 3D mask is drawn on, from 0.", limits=(0, MOST_FRAMES)),
    "beat_frames": Option(
        float, "Frames to a beat", "In place of the beat found in the images.", limits=(1.0, MOST_FRAMES)
    ),
    "end_diastole": Option(
        float, "End-diastole at frame", "Counted from 0; goes with the beat's length.", limits=(0.0, MOST_FRAMES)
    ),
    "end_systole": Option(
        float, "End-systole at frame", "Counted from 0; optional, with the beat's length.", limits=(0.0, MOST_FRAMES)
    ),
}
_OPTIONAL = ("kind", "beat_frames", "end_systole")


class ViewForm:
    def __init__(self, scene: Scene, parameters: Parameters, edit: Callable[[Action], object], refresh: Action) -> None:
        self._parameters = parameters
        self._keeper = SceneKeeper.of(scene)
        self._views: list[Node] = []
        self._segments: list[str | None] = []

        def changed() -> None:
            edit(self._store)

        self.view_box = choice_box([], refresh)
        self.view_box.setToolTip("The view that the rows below are about.")
        self.mask_box = node_box(scene, "The left ventricle, for Dice and for the methods that align masks. Optional.")
        self.mask_box.nodeTypes = ["vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"]
        self.mask_box.currentNodeIDChanged.connect(lambda *_: changed())
        self.segment_box = choice_box([], changed)
        self.segment_box.setToolTip("Which segment or label is the left ventricle.")
        self.editors = {name: editor_for(option, name in _OPTIONAL, changed) for name, option in _DETAILS.items()}
        self.layout = qt.QFormLayout()
        for text, widget in (("View", self.view_box), ("Mask", self.mask_box), ("Segment", self.segment_box)):
            self.layout.addRow(f"{text}:", widget)
        for name, editor in self.editors.items():
            self.layout.addRow(f"{_DETAILS[name].label}:", editor.widget)
        self.landmark_boxes = []  # the fixed view's first
        for view in ("the fixed view", "this view"):
            box = node_box(scene, f"A point list on {view}, with three or more points. Optional.")
            box.nodeTypes = [POINT_LIST]
            box.currentNodeIDChanged.connect(lambda *_: edit(self._store_landmarks))
            self.landmark_boxes.append(box)
        self.layout.addRow("Landmarks:", self.landmark_boxes[1])
        self.layout.addRow("Fixed view's landmarks:", self.landmark_boxes[0])

    def refresh(self) -> None:
        current = self._current()
        self._views = [view for view in (self._parameters.fixed, *self._parameters.moving) if view is not None]
        _refill(
            self.view_box,
            [view.GetName() for view in self._views],
            self._views.index(current) if current in self._views else 0,
        )
        view = self._current()
        for widget in (self.mask_box, self.segment_box, *(editor.widget for editor in self.editors.values())):
            widget.setEnabled(view is not None)
        pair = self._pair()
        for box, node in zip(
            self.landmark_boxes, self._parameters.landmarks(*pair) if pair else [None] * 2, strict=True
        ):
            box.setEnabled(pair is not None)
            box.setCurrentNode(node)
        if view is None:
            self.mask_box.setCurrentNode(None)
            return
        about = self._parameters.about(view)
        self.mask_box.setCurrentNode(about["mask"])
        names = {} if about["mask"] is None else segment_names(SceneClip(about["mask"]))
        self._segments = [None, *names]
        chosen = self._segments.index(about["segment"]) if about["segment"] in self._segments else 0
        _refill(self.segment_box, ["the only one", *names.values()], chosen)
        for name, editor in self.editors.items():
            editor.set(about[name])
        for name in ("end_diastole", "end_systole"):
            self.editors[name].widget.setEnabled(about["beat_frames"] is not None)

    def _current(self) -> Node | None:
        index = self.view_box.currentIndex
        return self._views[index] if 0 <= index < len(self._views) else None

    def _pair(self) -> tuple[Node, Node] | None:
        fixed = self._parameters.fixed
        view = self._current()
        return None if fixed is None or view is None or view is fixed else (fixed, view)

    def _store_landmarks(self) -> None:
        """A list goes with its view from the moment that it is chosen."""
        if (pair := self._pair()) is None:
            return
        lists = [box.currentNode() for box in self.landmark_boxes]
        if lists[0] is not None and lists[0] is lists[1]:
            raise InputError("Each of the two views needs a point list of its own.")
        with self._keeper.editing():
            for view, node, earlier in zip(pair, lists, self._parameters.landmarks(*pair), strict=True):
                if earlier is not None and earlier is not node and earlier.GetAttribute(ROLE) != "landmarks":
                    Tether(earlier, earlier).untie()
                if node is not None:
                    PointsOnView(node, SceneClip(view)).pin()
            self._parameters.set_landmarks(*pair, lists)

    def _store(self) -> None:
        if (view := self._current()) is not None:
            mask = self.mask_box.currentNode()
            same_mask = mask is self._parameters.about(view)["mask"]
            segment = self._segments[self.segment_box.currentIndex] if same_mask else None
            self._parameters.set_about(
                view, mask, segment=segment, **{name: each.get() for name, each in self.editors.items()}
            )


def _refill(box: qt.QComboBox, texts: list[str], index: int) -> None:
    if texts != [box.itemText(item) for item in range(box.count)]:
        box.clear()
        box.addItems(texts)
    box.setCurrentIndex(index)

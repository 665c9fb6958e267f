"""Whatever a user does, in whatever order, no stale pose is shown as reliable and Fuse takes what is displayed."""

import os

import numpy as np
import pytest
import slicer
from scene_tools import (
    browser_of,
    choose,
    click_in_views,
    displayed_error,
    displayed_grid,
    drag_handles,
    landmarks_on,
    move_by_hand,
    plain_volume,
    points_in_world,
    proxy,
    put_under,
    table_rows,
    transforms,
    wait,
)
from stand_in_boxes import pick
from stand_ins import let_events_run

import echo_multiview
from echo_multiview import InputError
from echo_multiview.core.grid import affine
from echo_multiview.fusion.fusion import Fused
from echo_multiview.simulation.reposing import random_pose
from EchoMultiViewRegistrationLib.alignment import Alignment
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.panel import Panel

SEEDS = range(int(os.environ.get("ECHO_MULTIVIEW_SEEDS", "8")))  # set it higher for a longer search
STEPS = 25
ACTIONS = {
    "register": 6,
    "register_doubtfully": 1,
    "accept": 2,
    "restore": 1,
    "reparent": 2,
    "reparent_to_any": 1,
    "move": 1.5,
    "harden": 1.5,
    "delete": 1,
    "play": 1,
    "click": 2,
    "adjust": 1.5,
    "click_landmarks": 1,
    "refine": 1.2,
    "save_and_reopen": 0.6,
}


class User:
    """With three views, which are sequences or plain volumes, and with the panel or without it."""

    def __init__(self, app, logic, study, seed, folder):
        self.scene, self.logic, self.folder = app.scene, logic, folder
        self.random = np.random.default_rng(seed)
        self.are_plain = seed % 2 == 1
        self.panel = Panel(logic) if seed % 4 < 2 else None
        self.reference = study[0]
        self.truths = {view.clip.name: view for view in study}
        for name in self.truths:
            self.load(name)

    def load(self, name):
        view = self.truths[name]
        if self.are_plain:
            plain_volume(self.scene, view.clip.frames[0], view.clip.grid).SetName(name)
        else:
            add_view(self.scene, view)[0].SetName(name)

    def view(self, name):
        kind = "vtkMRMLScalarVolumeNode" if self.are_plain else "vtkMRMLSequenceNode"
        return next(each for each in slicer.util.getNodesByClass(kind, self.scene) if each.GetName() == name)

    def any_views(self, count):
        return [self.view(name) for name in self.random.permutation([*self.truths])[:count]]

    def any_of(self, nodes):
        return nodes[self.random.integers(len(nodes))] if nodes else None

    def any_result(self):
        return self.any_of([each.node for each in Alignment.all_in(self.scene)])

    def transforms(self):
        """Less those that hold nothing but landmarks, since moving one of these is moving the points."""
        holding = [each.GetNodeReference("carrier") for each in self.point_lists()]
        return [each for each in transforms(self.scene) if each not in holding]

    def point_lists(self):
        return slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode", self.scene)

    def choose_any_row(self):
        """Returns its result, if there is a panel with a row."""
        result = self.any_of(Alignment.all_in(self.scene))
        if self.panel is None or result is None:
            return None
        self.panel.settings.editors["list_volumes"].widget.setChecked(True)
        pick(self.panel.view_boxes.fixed, result.fixed.node)
        row = [each.node for each in self.panel.results.alignments].index(result.node)
        self.panel.results.table.cellClicked.emit(row, 0)
        return result

    def end_look(self):
        if self.panel:
            self.panel.leave()
            self.panel.enter()

    def applied(self):
        return {(row["Fixed"], row["Moving"]) for row in table_rows(self.scene) if row["Applied"] == "yes"}

    def register(self, **options):
        self.end_look()
        fixed, moving = self.any_views(2)
        before = displayed_grid(fixed)
        was_hardened = not self.are_plain and proxy(fixed).GetOrigin() != fixed.GetNthDataNode(0).GetOrigin()
        node = self.logic.register(fixed, moving, **options)
        assert was_hardened or displayed_grid(fixed).matches(before), "the fixed view moved"
        assert not node.reliable or (fixed.GetName(), moving.GetName()) in self.applied()
        assert node.reliable == Alignment(node).result.reliable

    def register_doubtfully(self):
        self.register(start=np.eye(4), method="none")

    def accept(self):
        if node := self.any_result():
            try:
                self.logic.accept(node)
            except InputError as error:
                assert "register it again" in str(error)  # noqa: PT017

    def restore(self):
        if node := self.any_result():
            try:
                self.logic.restore(node)
            except InputError as error:
                assert "hardened" in str(error)  # noqa: PT017
            else:
                assert not Alignment(node).standing.is_applied

    def reparent(self):
        (view,) = self.any_views(1)
        put_under(view, random_pose(self.random, shift=60))

    def reparent_to_any(self):
        node = self.any_of([proxy(view) for view in self.any_views(3)] + self.transforms())
        parent = self.any_of([None, *self.transforms()])
        node.SetAndObserveTransformNodeID(parent and parent.GetID())  # MRML refuses a loop

    def move(self):
        if transform := self.any_of(self.transforms()):
            move_by_hand(transform, self.random.normal(0, 15, 3))

    def harden(self):
        self.any_of([proxy(view) for view in self.any_views(3)] * 2 + self.transforms()).HardenTransform()

    def delete(self):
        node = self.any_of(self.any_views(1) + self.transforms())
        name = node.GetName()
        if node.IsA("vtkMRMLSequenceNode"):
            for each in (browser_of(node), proxy(node)):
                self.scene.RemoveNode(each)
        self.scene.RemoveNode(node)
        if name in self.truths:
            self.load(name)

    def play(self):
        if not self.are_plain:
            browser_of(self.any_views(1)[0]).SelectNextItem(3)

    def click(self):
        if self.panel is None:
            return
        panel, form = self.panel, self.panel.results
        panel.settings.editors["list_volumes"].widget.setChecked(True)
        pick(panel.view_boxes.fixed, self.any_views(1)[0])
        rows = len(form.alignments)
        for _ in range(2):
            self.any_of([*form.show_buttons[:rows], *form.accept_buttons[:rows], form.before_box]).click()
            rows = len(form.alignments)
        if self.random.random() < 0.3:
            choose(form.mode_box, self.any_of(["overlay off", "checkerboard"]))

    def adjust(self):
        if result := self.choose_any_row():
            self.panel.rescue.adjust_button.click()
            if self.panel.rescue.adjust_button.isChecked():
                drag_handles(result.node, affine(shift=self.random.normal(0, 4, 3)))
                assert not result.node.reliable

    def click_landmarks(self):
        if result := self.choose_any_row():
            form = self.panel.rescue
            if not form.landmarks_button.isChecked():
                form.landmarks_button.click()
            form.clear_button.click()
            for button, view in zip(form.place_buttons, (result.fixed, result.moving), strict=True):
                button.click()
                click_in_views(self.scene, landmarks_on(self.truths[view.name], view.node, self.reference))
            if self.random.random() < 0.5:
                form.refine_button.click()
                wait(self.panel)
                assert self.panel.status.text.startswith("Refined from the landmarks")

    def refine(self):
        if self.choose_any_row():
            self.panel.rescue.refine_button.click()
            wait(self.panel)
            assert "failed" not in self.panel.status.text
        elif node := self.any_result():
            try:
                self.logic.refine(node)
            except InputError as error:
                assert "register it again" in str(error)  # noqa: PT017

    def save_and_reopen(self):
        self.end_look()
        said = [(row["Verdict"], row["Applied"]) for row in table_rows(self.scene)]
        has_hardened_proxy = any(
            each.fixed.is_proxy_hardened or each.moving.is_proxy_hardened for each in Alignment.all_in(self.scene)
        )
        assert self.scene.WriteToMRB(str(self.folder / "scene.mrb"))
        assert self.scene.ReadFromMRB(str(self.folder / "scene.mrb"), True)
        assert has_hardened_proxy or [(row["Verdict"], row["Applied"]) for row in table_rows(self.scene)] == said

    def check_verdicts(self):
        """Returns how many views are reliable and applied."""
        rows = [row for row in table_rows(self.scene) if (row["Verdict"], row["Applied"]) == ("reliable", "yes")]
        for row in rows:
            names = row["Fixed"], row["Moving"]
            assert displayed_error(*(self.truths[name] for name in names), *map(self.view, names)) < 5
        if self.panel is not None:
            form = self.panel.results
            for number, alignment in enumerate(form.alignments):
                assert (form.table.item(number, 1).text() == "reliable") == alignment.node.reliable
        for row in table_rows(self.scene):
            assert row["Applied"] == "no" or row["Verdict"] in ("reliable", "accepted by hand")
        return len(rows)

    def check_landmarks(self):
        for node in self.point_lists():
            view = node.GetNodeReference("fixed")
            if view is not None and node.GetNumberOfDefinedControlPoints():
                true_points = landmarks_on(self.truths[view.GetName()], view, self.reference)
                np.testing.assert_allclose(points_in_world(node)[:4], true_points, atol=0.05)

    def check_fusion(self, given):
        """``given`` receives what the engine is asked to fuse."""
        (fixed,) = self.any_views(1)
        given.clear()
        try:
            fused = self.logic.fuse(fixed, beat_frames=1)
            said = fused.GetAttribute("notes") or ""
            assert displayed_grid(fused).matches(displayed_grid(fixed))
            for node in (browser_of(fused), proxy(fused), fused):
                self.scene.RemoveNode(node)
        except InputError as error:
            said = str(error)
        for name, grid in given.items():
            np.testing.assert_allclose(grid.corners, displayed_grid(self.view(name)).corners, atol=0.01)
        applied, wanted = self.applied(), {fixed.GetName()}
        for _ in range(2):
            wanted |= {moving for leader, moving in applied if leader in wanted}
        assert {*given, fixed.GetName()} == wanted
        if given:
            for name in {row["Moving"] for row in table_rows(self.scene)} - wanted:
                assert f"'{name}' is left out" in said


@pytest.mark.parametrize("seed", SEEDS)
def test_random_actions(app, logic, small_study, quick_engine, monkeypatch, tmp_path, seed):
    given = {}

    def note_what_is_fused(clips, mappings, **_):
        poses = [np.eye(4), *(mapping.moving_to_fixed for mapping in mappings)]
        given.update({clip.name: clip.grid.moved(pose) for clip, pose in zip(clips, poses, strict=True)})
        return Fused(clips[0].frames[:1], clips[0].grid, view_names=(*given,))

    monkeypatch.setattr(echo_multiview, "fuse", note_what_is_fused)
    user = User(app, logic, small_study, seed, tmp_path)
    weights = np.array([*ACTIONS.values()])
    checked = 0
    try:
        for action in ["register", *user.random.choice([*ACTIONS], STEPS, p=weights / weights.sum())]:
            print(action)  # shown if the test fails
            getattr(user, action)()
            let_events_run()
            checked += user.check_verdicts()
            user.check_landmarks()
            if user.random.random() < 0.8 or not (user.panel and user.panel.overlay.is_only_a_look):
                user.check_fusion(given)
    finally:
        if user.panel:
            user.panel.cleanup()
    assert checked > 0

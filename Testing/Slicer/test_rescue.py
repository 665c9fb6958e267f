"""From a doubtful result to a fused clip, by handles and by landmarks."""

import json
from dataclasses import replace

import numpy as np
import pytest
import vtk
from scene_tools import (
    FLIP,
    choose,
    choose_views,
    click_in_views,
    displayed_error,
    drag_handles,
    landmarks_on,
    move_by_hand,
    nest,
    point_list,
    points_in_world,
    press,
    proxy,
    put_under,
    states,
    table_rows,
    transforms,
    world,
)
from stand_in_boxes import pick
from stand_ins import let_events_run

import hard_cases
from echo_multiview import InputError
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.simulation.reposing import random_pose
from EchoMultiViewRegistrationLib.alignment import Alignment
from EchoMultiViewRegistrationLib.sample import add_view

pytestmark = pytest.mark.usefixtures("quick_engine")
RELIABLE, DOUBTFUL = ("reliable", "yes"), ("doubtful", "no")


@pytest.fixture
def doubtful(app, logic, panel, views):
    """The off-axis view is aligned. The parasternal one has a wrong pose, and is the panel's concern."""
    nest(views)
    logic.register(*views[:2])
    node = logic.register(views[0], views[2], method="none", start=np.eye(4))
    let_events_run()
    assert states(app.scene) == [RELIABLE, DOUBTFUL]
    return node


def error_of(study, views):
    return displayed_error(study[0], study[2], views[0], views[2])


def drag_near_the_truth(node, study, views):
    true_world = world(views[0]) @ study[2].true_pose(study[0])
    drag_handles(node, affine(shift=(5, -4, 3)) @ FLIP @ true_world @ np.linalg.inv(world(views[2])) @ FLIP)


def fuse(app, panel):
    panel.settings.editors["fusion_bend"].widget.setChecked(False)
    press(panel, panel.fusion.button)
    return json.loads(app.scene.GetFirstNodeByName("Fused views").GetAttribute("views"))


def is_placing(app):
    interaction = app.logic.GetInteractionNode()
    return interaction.GetCurrentInteractionMode() == interaction.Place


def test_handles_and_refining_lead_from_a_doubtful_result_to_a_fused_clip(app, panel, small_study, views, doubtful):
    other = panel.results.alignments[0]
    others_pose, others_result = world(views[1]), other.result
    press(panel, panel.rescue.adjust_button)
    assert app.slices[0].GetSliceCompositeNode().GetForegroundVolumeID() == proxy(views[2]).GetID()
    assert not doubtful.GetDisplayNode().GetEditorScalingEnabled()
    pivot = transform_points(world(views[2]) @ FLIP, doubtful.GetCenterOfTransformation())
    heart = transform_points(world(views[0]), Alignment(doubtful).result.heart_centre)
    np.testing.assert_allclose(pivot, heart, atol=0.01)

    drag_near_the_truth(doubtful, small_study, views)
    assert states(app.scene)[1] == ("moved by hand", "no")
    assert panel.rescue.adjust_button.isChecked()
    assert error_of(small_study, views) > 6
    press(panel, panel.rescue.refine_button)
    assert panel.status.text == "Refined from its pose: reliable, and applied."
    assert error_of(small_study, views) < 3
    assert not doubtful.GetDisplayNode().GetEditorVisibility()
    np.testing.assert_array_equal(world(views[1]), others_pose)
    assert other.result is others_result
    assert fuse(app, panel) == [view.GetName() for view in views]


def test_landmarks_lead_from_a_doubtful_result_to_a_fused_clip(app, panel, small_study, views, doubtful):
    form, layers = panel.rescue, app.slices[0].GetSliceCompositeNode()
    panel.results.show_buttons[1].click()
    press(panel, form.landmarks_button)
    press(panel, form.refine_button)
    assert panel.status.text == "Click three or more landmarks in each view first."
    lists = []
    for button, number in zip(form.place_buttons, (0, 2), strict=True):
        press(panel, button)
        assert (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) == (proxy(views[number]).GetID(), None)
        points = landmarks_on(small_study[number], views[number], small_study[0], error=2, seed=number)
        lists.append(click_in_views(app.scene, points))
    assert [each.GetDisplayVisibility() for each in lists] == [0, 1]
    assert form.hint.text.endswith("Fixed: 4. Moving: 4.")
    press(panel, form.refine_button)
    assert panel.status.text == "Refined from the landmarks: reliable, and applied."
    assert error_of(small_study, views) < 3
    assert not is_placing(app)

    gaps = points_in_world(lists[0])[:4] - points_in_world(lists[1])[:4]
    residual = np.sqrt(np.square(gaps).sum(1).mean())
    assert f"The 4 pairs of landmarks lie {residual:.1f} mm apart" in panel.results.details.text
    assert float(table_rows(app.scene)[1]["Landmarks' residual (mm)"]) == pytest.approx(residual, abs=0.01)
    assert len(fuse(app, panel)) == 3


@pytest.mark.parametrize("is_moved", [False, True])
def test_what_the_user_accepts_is_never_called_reliable(app, panel, small_study, views, doubtful, tmp_path, is_moved):
    if is_moved:
        press(panel, panel.rescue.adjust_button)
        drag_near_the_truth(doubtful, small_study, views)
    press(panel, panel.results.accept_buttons[1])
    assert not panel.rescue.adjust_button.isChecked()
    assert (doubtful.verdict, doubtful.reliable) == ("accepted by hand", False)
    assert panel.results.table.item(1, 1).text() == "accepted\nby hand"
    if is_moved:
        assert len(fuse(app, panel)) == 3
        assert "'Simulated parasternal' was accepted by hand." in panel.status.text
    else:
        assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
        assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
        assert states(app.scene) == [RELIABLE, ("accepted by hand", "yes")]


def test_the_handles_and_the_place_mode_end_with_the_visit_or_the_choice(app, panel, views, doubtful):
    form, earlier = panel.rescue, world(views[2])
    endings = [
        panel.leave,
        lambda: panel.results.table.cellClicked.emit(0, 0),
        lambda: panel.results.before_box.setChecked(True),
        lambda: choose(panel.results.mode_box, "overlay off"),
        form.adjust_button.click,
        form.landmarks_button.click,
    ]
    for end in endings:
        panel.results.table.cellClicked.emit(1, 0)
        press(panel, form.adjust_button)
        assert doubtful.GetDisplayNode().GetEditorVisibility()
        end()
        assert not doubtful.GetDisplayNode().GetEditorVisibility()
        assert not form.adjust_button.isChecked()
    points = click_in_views(app.scene, np.eye(3))
    form.clear_button.click()
    assert (points.GetNumberOfControlPoints(), is_placing(app)) == (0, True)
    panel.leave()
    assert not is_placing(app)
    np.testing.assert_allclose(world(views[2]), earlier)


def test_the_overlay_ends_when_its_result_is_rewritten_for_another_fixed_view(logic, panel, views):
    press(panel, panel.register_button)
    logic.register(views[2], views[1])
    let_events_run()
    assert not panel.overlay.is_on
    assert {proxy(view).GetDisplayNode().GetColorNodeID() for view in views} == {"vtkMRMLColorTableNodeGrey"}


def test_point_lists_are_paired_by_label_under_any_parents_and_stay_on_their_views(app, logic, small_study, views):
    nest(views)
    parents = [put_under(point_list(app.scene, []), random_pose(np.random.default_rng(n), shift=90)) for n in (1, 2)]
    points = [landmarks_on(small_study[n], views[n], small_study[0]) for n in (0, 2)]
    fixed_list = point_list(app.scene, points[0], "abcd", parents[0])
    moving_list = point_list(app.scene, points[1][::-1], "DCBA", parents[1])
    for _ in range(2):  # the second time, the view and its points have moved
        node = logic.register(
            views[0], views[2], fixed_landmarks=fixed_list, moving_landmarks=moving_list, method="none"
        )
        logic.accept(node)
        assert error_of(small_study, views) < 0.01
        np.testing.assert_allclose(points_in_world(moving_list)[::-1], points[0], atol=0.01)
    logic.restore(node)
    np.testing.assert_allclose(points_in_world(moving_list)[::-1], points[1], atol=0.01)


def test_a_warped_point_list_is_read_where_it_is_displayed(app, logic, small_study, views):
    lists = [point_list(app.scene, landmarks_on(small_study[n], views[n], small_study[0]) - 30 * n) for n in (0, 2)]
    spline, corners = vtk.vtkThinPlateSplineTransform(), [vtk.vtkPoints(), vtk.vtkPoints()]
    for point in np.vstack([np.eye(3), -np.ones(3)]) * 100:
        corners[0].InsertNextPoint(point)
        corners[1].InsertNextPoint(point + 60)
    spline.SetSourceLandmarks(corners[0])
    spline.SetTargetLandmarks(corners[1])
    warp = app.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(spline)
    lists[1].SetAndObserveTransformNodeID(warp.GetID())
    logic.accept(logic.register(views[0], views[2], fixed_landmarks=lists[0], moving_landmarks=lists[1], method="none"))
    assert error_of(small_study, views) < 0.01


def test_bad_landmarks_are_refused_by_name_and_change_nothing(app, logic, small_study, views):
    points = landmarks_on(small_study[0], views[0], small_study[0])
    good = point_list(app.scene, points)
    cases = {
        "mirrored": point_list(app.scene, points * [-1, 1, 1]),
        "collinear": point_list(app.scene, np.outer(range(4), [10.0, 5, 0])),
        "not pairs": point_list(app.scene, points[:3]),
        "needs landmarks both": None,
        "must be a point list": points,
        "for two views": good,
    }
    for cause, given in cases.items():
        with pytest.raises(InputError, match=cause):
            logic.register(*views[:2], fixed_landmarks=good, moving_landmarks=given)
    assert transforms(app.scene) == []


def test_lists_chosen_in_the_panel_are_registers_start(app, panel, small_study, views):
    lists = [point_list(app.scene, landmarks_on(small_study[n], views[n], small_study[0])) for n in (0, 2)]
    choose_views(panel, views[0], views[2])
    panel.view_form.view_box.setCurrentIndex(1)
    for box, node in zip(panel.view_form.landmark_boxes, lists, strict=True):
        pick(box, node)
    nest(views)
    choose(panel.settings.editors["start"].widget, "current")
    choose(panel.settings.editors["method"].widget, "none")
    pick(panel.view_boxes.fixed, views[2])  # the two change places, and keep their points
    press(panel, panel.register_button)
    assert panel.results.alignments[0].result.landmarks.count == 4
    assert error_of(small_study, views) < 0.01


def test_a_view_that_misses_the_fixed_one_is_refined_against_its_neighbour(app, logic, study):
    fixed, far = hard_cases.with_overlap(study[0], study[2], 0, np.random.default_rng(2))
    views = []
    for view, whole in zip((fixed, study[1], far), study, strict=True):
        views.append(add_view(app.scene, replace(whole, clip=replace(whole.clip, frames=view.clip.frames)))[0])
    starts = [view.true_pose(study[0]) for view in study[1:]]
    near_node, far_node = logic.register_views(views, start=starts)
    near_result = Alignment(near_node).result
    as_found = error_of(study, views)
    move_by_hand(far_node, (8, -6, 4))
    assert error_of(study, views) > as_found + 2
    assert logic.refine(far_node).reliable
    assert error_of(study, views) < as_found + 1
    assert Alignment(near_node).result is near_result


def test_refining_starts_where_a_hardened_view_lies(app, logic, small_study, views):
    node = logic.register(views[0], views[2])
    move_by_hand(node, (3, 0, 0))
    before = error_of(small_study, views)
    put_under(views[0], random_pose(np.random.default_rng(0), shift=50))
    for number in (0, 2):
        proxy(views[number]).HardenTransform()
    logic.accept(logic.refine(node, method="none"))
    assert error_of(small_study, views) == pytest.approx(before, abs=0.01)

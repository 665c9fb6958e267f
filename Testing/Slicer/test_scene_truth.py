"""What is said, what is displayed and what is fused agree, whatever is done in other modules."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
import vtk
from scene_tools import (
    FLIP,
    browser_of,
    choose,
    choose_views,
    displayed_error,
    displayed_grid,
    move_by_hand,
    plain_volume,
    press,
    proxy,
    put_under,
    states,
    world,
)
from stand_ins import let_events_run

import echo_multiview
from echo_multiview import InputError
from echo_multiview.core.timing import beats_between
from echo_multiview.simulation.reposing import random_pose
from EchoMultiViewRegistrationLib.alignment import Alignment
from EchoMultiViewRegistrationLib.sample import add_view

pytestmark = pytest.mark.usefixtures("quick_engine")

RELEASED = Path(__file__).parents[1] / "Released/0.1.0"
RECORD = "EchoMultiViewRegistration.result"
APPLIED = ("reliable", "yes")
ELSEWHERE = random_pose(np.random.default_rng(0), shift=80)


@pytest.fixture
def stills(app, study):
    return [plain_volume(app.scene, view.clip.frames[0], view.clip.grid) for view in study]


def assert_same_picture(first, second):
    assert displayed_grid(first).matches(displayed_grid(second))
    voxels = [slicer.util.arrayFromVolume(proxy(each)).astype(float) for each in (first, second)]
    assert np.abs(voxels[0] - voxels[1]).mean() < 0.2


def reopen(app, folder):
    assert app.scene.WriteToMRB(str(folder / "scene.mrb"))
    assert app.scene.ReadFromMRB(str(folder / "scene.mrb"), True)


def sequence_named(scene, name):
    return next(each for each in slicer.util.getNodesByClass("vtkMRMLSequenceNode", scene) if each.GetName() == name)


@pytest.mark.parametrize("how", ["registered", "reparented", "parent deleted"])
def test_a_view_follows_the_one_that_it_is_aligned_to(app, logic, small_study, views, how):
    c, b, a = views
    parent = put_under(b, np.linalg.inv(ELSEWHERE))
    logic.register(b, a)
    if how == "registered":
        logic.register(c, b)
    elif how == "reparented":
        put_under(b, ELSEWHERE @ ELSEWHERE)
    else:
        app.scene.RemoveNode(parent)
    assert displayed_error(*small_study[1:], b, a) < 3
    assert states(app.scene)[0] == APPLIED


def test_a_view_follows_one_that_is_hardened_even_with_a_bspline(app, logic, study, stills):
    fixed, moving, _ = stills
    node = logic.register(fixed, moving, nonrigid="end-diastole")
    logic.accept(node)
    before, after = [0.0] * 3, [0.0] * 3
    moving.TransformPointToWorld((-80, -60, 70), before)
    put_under(fixed, ELSEWHERE)
    fixed.HardenTransform()
    moving.TransformPointToWorld((-80, -60, 70), after)
    np.testing.assert_allclose([*after, 1], FLIP @ ELSEWHERE @ FLIP @ [*before, 1], atol=0.01)
    assert states(app.scene)[0][1] == "yes"


def test_a_chain_plays_in_step_and_is_fused_whole(app, logic, small_study, views):
    a, b, c = views
    logic.register(b, c)
    link = logic.register(a, b)
    browser_of(a).SetSelectedItemNumber(5)
    phases = [browser_of(each).GetSelectedItemNumber() / each.GetNumberOfDataNodes() for each in (a, c)]
    assert beats_between(*phases) < 0.1
    through = logic.fuse(a)
    assert json.loads(through.GetAttribute("views")) == [each.GetName() for each in views]
    assert "'Simulated apical' is left out" in logic.fuse(b).GetAttribute("notes")
    logic.restore(link)
    with pytest.raises(InputError, match="'Simulated parasternal' is left out: it is aligned to 'Simulated offaxis1'"):
        logic.fuse(a)
    logic.register_views(views)
    gains = [float(each.GetAttribute("fieldOfViewGain")) for each in (through, logic.fuse(a))]
    assert gains[0] == pytest.approx(gains[1], rel=0.02)


def test_a_hardened_view_is_fused_where_it_lies(app, logic, stills):
    fixed, moving, _ = stills
    node = logic.register(fixed, moving)
    logic.accept(node)
    expected, said = logic.fuse(fixed), states(app.scene)
    moving.HardenTransform()
    assert states(app.scene) == said
    assert_same_picture(logic.fuse(fixed), expected)
    with pytest.raises(InputError, match="hardened"):
        logic.restore(node)


def test_hardening_a_proxy_lasts_one_frame_and_the_verdict_says_so(app, logic, small_study, views):
    fixed, moving, _ = views
    node = logic.register(fixed, moving)
    proxy(moving).HardenTransform()
    assert states(app.scene) == [APPLIED]
    browser_of(fixed).SetSelectedItemNumber(5)
    assert states(app.scene) == [("reliable", "no")]
    logic.accept(node)
    browser_of(fixed).SetSelectedItemNumber(2)
    assert displayed_error(*small_study[:2], fixed, moving) < 3


def test_a_moved_result_is_unchecked_and_is_fused_only_once_accepted(app, panel, views):
    press(panel, panel.register_button)
    node = proxy(views[2]).GetParentTransformNode()
    move_by_hand(node, (30, 0, 0))
    let_events_run()
    assert panel.results.table.item(1, 1).text() == "moved\nby hand"
    assert panel.status.text == ""  # and no longer "Aligned."
    assert (node.reliable, node.GetAttribute("reliable")) == (False, "false")
    assert "30.0 mm from where it was found, so this pose is unchecked" in node.reason
    press(panel, panel.fusion.button)
    assert "'Simulated parasternal' is left out: it was moved by hand" in panel.status.text

    by_hand = world(views[2])
    panel.results.accept_buttons[1].click()
    np.testing.assert_allclose(world(views[2]), by_hand)
    assert states(app.scene) == [APPLIED, ("accepted by hand", "yes")]
    move_by_hand(node, (-30, 0, 0))
    assert node.reliable


def test_a_move_of_a_preview_is_the_next_start(app, panel, views, stranger):
    other = add_view(app.scene, stranger)[0]
    choose_views(panel, views[0], other)
    press(panel, panel.register_button)
    panel.results.show_buttons[0].click()
    move_by_hand(proxy(other).GetParentTransformNode(), (12, 0, 0))
    by_hand = world(other)
    choose(panel.settings.editors["start"].widget, "current")
    choose(panel.settings.editors["method"].widget, "none")
    press(panel, panel.register_button)
    panel.results.show_buttons[0].click()
    np.testing.assert_allclose(world(other), by_hand, atol=1e-6)


def test_the_console_can_accept_what_the_panel_previews(app, panel, views):
    node = panel.logic.register(*views[:2])
    panel.logic.restore(node)
    let_events_run()
    panel.results.show_buttons[0].click()
    panel.logic.accept(node)
    panel.leave()
    choose(panel.results.mode_box, "overlay off")
    assert states(app.scene) == [APPLIED]


def test_a_view_taken_out_of_its_result_stays_out(app, panel, views):
    press(panel, panel.register_button)
    proxy(views[1]).SetAndObserveTransformNodeID(None)
    let_events_run()
    assert (panel.overlay.is_on, panel.results.accept_buttons[0].text) == (False, "Accept")
    assert proxy(views[1]).GetParentTransformNode() is None


@pytest.mark.parametrize("change", ["spacing", "voxels", "frames"])
def test_a_changed_view_outdates_its_result(app, logic, stills, views, change):
    fixed, moving, other = views if change == "frames" else stills
    node = logic.register(fixed, moving)
    logic.accept(node)
    if change == "spacing":
        moving.SetSpacing(1, 1, 1)
    elif change == "voxels":
        slicer.util.updateVolumeFromArray(fixed, slicer.util.arrayFromVolume(other))
    else:
        moving.RemoveDataNodeAtValue(moving.GetNthIndexValue(3))
    assert states(app.scene) == [("outdated", "no")]
    with pytest.raises(InputError, match="has changed since it was registered"):
        logic.accept(node)


def test_a_warp_on_one_view_is_unchecked_and_on_both_changes_nothing(app, logic, views):
    fixed, moving, _ = views
    node = logic.register(fixed, moving)
    warp = app.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    node.SetAndObserveTransformNodeID(warp.GetID())
    assert states(app.scene) == [("moved by hand", "no")]
    proxy(fixed).SetAndObserveTransformNodeID(warp.GetID())
    assert states(app.scene) == [APPLIED]


def test_a_fused_clip_stays_with_its_fixed_view_until_it_is_registered_itself(app, logic, views):
    fixed, moving, _ = views
    logic.register(fixed, moving)
    fused = logic.fuse(fixed)
    put_under(fixed, ELSEWHERE)
    np.testing.assert_allclose(world(fused), ELSEWHERE, atol=1e-9)
    logic.accept(logic.register(fused, fixed, method="none", start=ELSEWHERE))
    np.testing.assert_allclose(world(fused), ELSEWHERE, atol=1e-9)


def test_a_left_handed_view_with_an_odd_name_is_the_same_after_reopening(app, logic, small_study, views, tmp_path):
    view = small_study[1]
    grid = view.clip.grid
    mirrored = grid.part((grid.size[0] - 1, 0, 0), (-1, 1, 1), grid.shape)
    clip = replace(view.clip, frames=view.clip.frames[..., ::-1].copy(), grid=mirrored, name="50%; 'a' <b>")
    logic.register(views[0], add_view(app.scene, replace(view, clip=clip))[0])
    reopen(app, tmp_path)
    assert states(app.scene) == [APPLIED]


def test_a_scene_saved_during_a_look_opens_at_the_applied_pose_without_the_panel(app, panel, views, tmp_path):
    press(panel, panel.register_button)
    aligned = world(views[1])
    panel.results.before_box.setChecked(True)
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    panel.cleanup()
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    np.testing.assert_allclose(world(sequence_named(app.scene, "Simulated offaxis1")), aligned, atol=1e-6)


def test_a_result_of_a_later_version_is_passed_over_with_a_warning(app, logic, views, caplog):
    first, second = logic.register_views(views)
    first.SetAttribute(RECORD, json.dumps({"format_version": 99}))
    move_by_hand(second, (0, 0, 1))
    assert "from a later version" in caplog.text
    assert (first.reliable, len(states(app.scene))) == (False, 1)


def test_the_released_scene_opens_plays_in_step_and_fuses(app, panel, tmp_path):
    (released,) = echo_multiview.read_results(RELEASED / "out/p001")
    assert app.scene.ReadFromMRB(str(RELEASED / "scene.mrb"))
    for _ in ("as it was stored", "saved again"):
        let_events_run()
        fixed, moving = (sequence_named(app.scene, f"Simulated {name}") for name in ("apical", "parasternal"))
        (alignment,) = panel.results.alignments
        assert states(app.scene) == [APPLIED]
        assert alignment.node.reason == "All parts of the overlap agree on this pose (correlation 0.87)."
        assert len(Alignment(alignment.node).result.score_history) == 6
        assert panel.results.plot_button.enabled
        assert app.sequences_module.toolbar_browser is browser_of(fixed)
        np.testing.assert_allclose(world(moving), released.moving_to_fixed, atol=0.05)
        for frame in range(10):
            browser_of(fixed).SetSelectedItemNumber(frame)
            assert browser_of(moving).GetSelectedItemNumber() == (frame + 3) % 10  # its end-diastole is at 3.455
        reopen(app, tmp_path)

    press(panel, panel.fusion.button)
    fused = sequence_named(app.scene, "Fused views")
    ours = np.stack([slicer.util.arrayFromVolume(fused.GetNthDataNode(frame)) for frame in range(10)]).astype(float)
    theirs = echo_multiview.read_sequence(RELEASED / "out/p001/fused.seq.nrrd").frames.astype(float)
    ours, theirs = (each.sum((2, 3)).sum(1) for each in (ours, theirs))
    fits = [np.corrcoef(ours, np.roll(theirs, shift))[0, 1] for shift in range(10)]
    assert np.argmax(fits) == 0
    assert fits[0] > 0.9

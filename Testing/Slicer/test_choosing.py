"""From the user's own files to a fused clip, by clicks."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from scene_tools import browser_of, choose_views, displayed_error, load_file, nest, press, proxy
from stand_in_boxes import click_checkbox, pick
from stand_ins import let_events_run

from EchoMultiViewRegistrationLib.sample import add_view
from shared_data import subject


def chosen(panel):
    let_events_run()
    return panel.view_boxes.fixed.currentNode(), [*panel.view_boxes.moving.checkedNodes()]


@pytest.mark.shared
@pytest.mark.parametrize("nested", [False, True])
def test_two_outside_files_are_loaded_ticked_aligned_and_fused(app, panel, tmp_path, nested):
    pair = [subject("subject1")[name] for name in ("apical", "parasternal")]
    fixed, moving = (load_file(app, view.clip, tmp_path, with_browser=nested) for view in pair)
    if nested:
        nest([fixed, moving])
    choose_views(panel, fixed)
    assert not panel.register_button.enabled
    click_checkbox(panel.view_boxes.moving, moving)
    press(panel, panel.register_button)
    assert displayed_error(*pair, fixed, moving) < 2
    press(panel, panel.fusion.button)
    fused = slicer.util.getFirstNodeByClassByName("vtkMRMLSequenceNode", "Fused views", app.scene)
    assert fused.GetNumberOfDataNodes() == fixed.GetNumberOfDataNodes()
    assert float(fused.GetAttribute("fieldOfViewGain")) > 1.2
    assert app.slices[0].GetSliceCompositeNode().GetBackgroundVolumeID() == proxy(fused).GetID()


def test_load_and_press_register(app, panel, small_study, tmp_path, quick_engine):
    first, second, third = small_study
    fixed, moving = (load_file(app, view.clip, tmp_path) for view in (first, second))
    load_file(app, replace(first.clip, frames=first.mask.voxels.astype(np.uint8), name="labels"), tmp_path)
    assert chosen(panel) == (fixed, [moving])
    late = load_file(app, third.clip, tmp_path)
    assert chosen(panel) == (fixed, [moving, late])
    press(panel, panel.register_button)
    assert displayed_error(first, third, fixed, late) < 3


def test_the_users_choice_stands_and_later_files_can_be_ticked(app, panel, small_study, tmp_path):
    first, second = (load_file(app, view.clip, tmp_path) for view in small_study[:2])
    let_events_run()
    pick(panel.view_boxes.fixed, second)
    assert chosen(panel) == (second, [first])
    late = load_file(app, small_study[2].clip, tmp_path)
    assert chosen(panel) == (second, [first])
    click_checkbox(panel.view_boxes.moving, late)
    assert chosen(panel) == (second, [first, late])


def test_a_sequence_that_is_filled_later_can_be_ticked(app, panel, views):
    choose_views(panel, views[0])
    recording = app.scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    let_events_run()
    recording.SetDataNodeAtValue(proxy(views[1]), "0")
    let_events_run()
    click_checkbox(panel.view_boxes.moving, recording)
    assert chosen(panel) == (views[0], [recording])


@pytest.mark.parametrize("by_the_user", [False, True])
def test_deleting_the_fixed_view_clears_that_choice(app, panel, views, by_the_user):
    if by_the_user:
        choose_views(panel, views[0], views[1])
    fixed, moving = chosen(panel)
    assert (fixed, moving[0]) == (views[0], views[1])
    app.scene.RemoveNode(views[0])
    assert chosen(panel) == (None, moving)
    assert not panel.register_button.enabled


def test_deleting_a_mask_clears_that_choice(app, panel, small_study):
    (fixed, mask), (moving, _) = (add_view(app.scene, view) for view in small_study[:2])
    choose_views(panel, fixed, moving)
    pick(panel.view_form.mask_box, proxy(mask))
    assert panel.parameters.about(fixed)["mask"] is proxy(mask)
    labels = proxy(mask)
    browser_of(mask).RemoveSynchronizedSequenceNode(mask.GetID())
    for node in (labels, mask):
        if app.scene.IsNodePresent(node):
            app.scene.RemoveNode(node)
    let_events_run()
    assert (panel.parameters.about(fixed)["mask"], panel.view_form.mask_box.currentNode()) == (None, None)


def test_a_closed_scene_gets_proposals_again(app, panel, views, small_study, tmp_path):
    choose_views(panel, views[1], views[2])
    app.scene.Clear()
    assert chosen(panel) == (None, [])
    fixed, moving = (load_file(app, view.clip, tmp_path) for view in small_study[:2])
    assert chosen(panel) == (fixed, [moving])

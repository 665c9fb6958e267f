"""What a mask adds: the heart's own planes, and the merged ventricle."""

import numpy as np
import pytest
import slicer
from scene_tools import (
    FLIP,
    browser_of,
    choose,
    choose_views,
    displayed_grid,
    nest,
    press,
    proxy,
    world,
)
from stand_in_boxes import pick

from echo_multiview.core.grid import transform_points
from echo_multiview.core.long_axis import find_long_axis
from EchoMultiViewRegistrationLib import ViewInput
from EchoMultiViewRegistrationLib.sample import add_view

pytestmark = pytest.mark.usefixtures("quick_engine")


@pytest.fixture
def traced(app, small_study):
    views, masks = zip(*(add_view(app.scene, view) for view in small_study[:2]), strict=True)
    nest(views)
    return views, masks


def give_masks(panel, masks):
    for number, mask in masks.items():
        panel.view_form.view_box.setCurrentIndex(number)
        pick(panel.view_form.mask_box, proxy(mask))


def slice_matrices(app):
    return [FLIP @ slicer.util.arrayFromVTKMatrix(each.GetSliceNode().GetSliceToRAS()) for each in app.slices]


def assert_cut_by_the_ventricle(app, truth, node):
    axis = find_long_axis(truth.mask.moved(world(node)))
    short, *long = slice_matrices(app)
    assert short[:3, 2] @ axis.direction > 0.98  # seen from the apex
    assert np.linalg.norm(short[:3, 3] - axis.at(0.5)) < 5
    for plane in long:
        assert plane[:3, 1] @ axis.direction > 0.98  # the apex is up
        assert abs(transform_points(np.linalg.inv(plane), axis.apex)[2]) < 5


@pytest.mark.parametrize("traced_view", [0, 1])
def test_the_overlay_cuts_along_and_across_the_ventricle(app, panel, small_study, traced, traced_view):
    (views, masks), own = traced, slice_matrices(app)
    choose_views(panel, *views)
    give_masks(panel, {traced_view: masks[traced_view]})
    press(panel, panel.register_button)
    assert_cut_by_the_ventricle(app, small_study[0], views[0])
    assert "Red: short axis, middle; Green: long axis 0°; Yellow: long axis 60°." in panel.results.details.text
    assert app.slices[0].GetSliceNode().GetRulerType()
    choose(panel.results.mode_box, "overlay off")
    np.testing.assert_allclose(slice_matrices(app), own)
    assert not app.slices[0].GetSliceNode().GetRulerType()


def test_fuse_gives_the_merged_ventricle_and_its_volumes(app, panel, small_study, traced, tmp_path):
    (views, masks), truth = traced, small_study[0].mask
    choose_views(panel, *views)
    press(panel, panel.register_button)
    give_masks(panel, dict(enumerate(masks)))
    press(panel, panel.fusion.button)
    assert_cut_by_the_ventricle(app, small_study[0], views[0])
    fused, layers = app.scene.GetFirstNodeByName("Fused views"), app.slices[0].GetSliceCompositeNode()
    true_volumes = truth.voxels.sum((1, 2, 3)) * truth.grid.voxel_volume / 1000
    volumes = slicer.util.arrayFromTableColumn(fused.GetNodeReference("volumes"), "Volume (ml)")
    np.testing.assert_allclose(volumes, true_volumes, rtol=0.1)
    fraction = float(fused.GetAttribute("ejectionFraction"))
    assert fraction == pytest.approx(1 - true_volumes.min() / true_volumes.max(), abs=0.04)
    assert f"{volumes.max():.0f} ml at end-diastole" in panel.status.text
    assert f"Ejection fraction {fraction:.0%}" in panel.status.text
    shown = proxy(fused.GetNodeReference("ventricle")).GetID()
    assert layers.GetLabelVolumeID() == shown
    panel.results.show_buttons[0].click()
    assert layers.GetLabelVolumeID() is None
    choose(panel.results.mode_box, "overlay off")
    assert layers.GetLabelVolumeID() == shown

    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    fused = app.scene.GetFirstNodeByName("Fused views")
    fixed, labels = fused.GetNodeReference("fixed"), fused.GetNodeReference("ventricle")
    nest([fixed], seed=1)
    browser_of(fused).SetSelectedItemNumber(4)
    drawn = np.argwhere(slicer.util.arrayFromVolume(proxy(labels)))[:, ::-1]
    assert len(drawn) * truth.grid.voxel_volume / 1000 == pytest.approx(true_volumes[4], rel=0.1)
    true_centre = transform_points(displayed_grid(fixed).index_to_world, np.argwhere(truth.voxels[4]).mean(0)[::-1])
    assert np.linalg.norm(transform_points(displayed_grid(labels).index_to_world, drawn.mean(0)) - true_centre) < 2


def test_one_tracing_gives_one_volume_and_an_empty_one_costs_no_fused_clip(app, logic, traced):
    views, masks = traced
    logic.register(*views)
    drawing = app.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    drawing.CopyContent(masks[0].GetNthDataNode(0))
    fused = logic.fuse(views[0], masks=[ViewInput(views[0], mask=drawing)], bend=False)
    assert "No ejection fraction" in fused.GetAttribute("ventricle")
    labels = fused.GetNodeReference("ventricle")
    assert [slicer.util.arrayFromVolume(labels.GetNthDataNode(frame)).any() for frame in (0, 1)] == [True, False]
    slicer.util.arrayFromVolume(drawing)[:] = 0
    fused = logic.fuse(views[0], masks=[ViewInput(views[0], mask=drawing)], bend=False)
    assert "The ventricle was not merged" in fused.GetAttribute("notes")

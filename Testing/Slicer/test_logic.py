import re
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scene_tools import FLIP, browser_of, displayed_error, nest, plain_volume, proxy, put_under, transforms, world
from stand_ins import spin

import echo_multiview
import EchoMultiViewRegistration
from echo_multiview import Cancelled, InputError
from echo_multiview.core.grid import affine
from echo_multiview.simulation.reposing import random_pose
from EchoMultiViewRegistrationLib.alignment import Alignment
from EchoMultiViewRegistrationLib.reports import results_table
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.driver import JobDriver
from hard_cases import with_frames


class TestSelfTest(EchoMultiViewRegistration.EchoMultiViewRegistrationTest):
    """The class behind Reload and Test."""

    @pytest.fixture(autouse=True)
    def _in_an_application(self, app):
        pass


def frames_of(sequence):
    return [
        slicer.util.arrayFromVolume(sequence.GetNthDataNode(n)).copy() for n in range(sequence.GetNumberOfDataNodes())
    ]


def test_views_under_nested_transforms_end_aligned_and_inputs_stay_as_they_were(app, logic, study, loaded):
    (fixed, _, moving), (fixed_mask, _, mask) = loaded
    nest([fixed, moving])
    fixed_world, earlier, name = world(fixed), world(moving), moving.GetName()
    node = logic.register(fixed, proxy(moving), fixed_mask=fixed_mask, moving_mask=mask)
    assert (node.reliable, node.GetAttribute("reliable"), node.GetAttribute("reason")) == (True, "true", node.reason)
    assert Alignment(node).result.dice.after > 0.9
    for frame in range(len(study[0].clip.frames)):
        browser_of(fixed).SetSelectedItemNumber(frame)
        assert displayed_error(study[0], study[2], fixed, moving) < 2.5
        np.testing.assert_allclose(world(mask), world(moving))
    np.testing.assert_allclose(world(fixed), fixed_world)
    assert np.array_equal(frames_of(moving), study[2].clip.frames)
    assert (moving.GetName(), moving.GetStorageNode()) == (name, None)

    count = len(transforms(app.scene))
    assert logic.register(fixed, moving, method="ssd") is node
    assert len(transforms(app.scene)) == count
    logic.restore(node)
    np.testing.assert_allclose(world(moving), earlier)
    np.testing.assert_allclose(world(mask), np.eye(4))


def test_a_manual_prealignment_counts_exactly_once(logic, study, loaded):
    fixed, _, moving = loaded[0]
    by_hand = affine(shift=(1, -1, 1)) @ study[2].true_pose(study[0])
    put_under(moving, by_hand)
    logic.register(fixed, moving, method="none", start="current")
    np.testing.assert_allclose(world(moving), by_hand, atol=1e-6)
    nest([fixed])
    logic.register(fixed, moving, start=by_hand)
    assert displayed_error(study[0], study[2], fixed, moving) < 2.5


def test_swapping_the_roles_back_and_forth_makes_no_loop(logic, study, loaded):
    first, second, _ = loaded[0]
    for fixed, moving in ((first, second), (second, first), (first, second)):
        before = world(fixed)
        logic.register(fixed, moving)
        np.testing.assert_allclose(world(fixed), before, atol=1e-9)
        assert displayed_error(*study[:2], first, second) < 2.5


def test_a_doubtful_result_waits_to_be_accepted_and_spares_an_earlier_one(app, logic, study, loaded, caplog):
    fixed, moving, _ = loaded[0]
    good = logic.register(fixed, moving)
    aligned = world(moving)
    doubtful = logic.register(fixed, moving, method="none", start=np.eye(4))
    assert (doubtful.reliable, proxy(moving).GetParentTransformNode()) == (False, good)
    assert "doubtful, and was not applied" in caplog.text
    np.testing.assert_allclose(world(moving), aligned)
    logic.accept(doubtful)
    assert transforms(app.scene) == [doubtful] == [proxy(moving).GetParentTransformNode()]
    logic.restore(doubtful)
    assert proxy(moving).GetParentTransformNode() is None


def test_views_beat_together_whatever_their_frame_counts_and_starts(app, logic, study):
    clip, mask = study[1].clip, study[1].mask
    rolled = replace(study[1], clip=replace(clip, frames=np.roll(clip.frames, 4, 0)), mask=mask)
    fixed, moving = (add_view(app.scene, view)[0] for view in (study[0], rolled))
    logic.register(fixed, moving)
    counts = len(study[0].clip.frames), len(clip.frames)
    for frame in [*range(1, counts[0]), 0]:
        browser_of(fixed).SetSelectedItemNumber(frame)
        shown = browser_of(moving).GetSelectedItemNumber()
        contraction, unrolled = study[0].contraction[frame], shown - 4
        gaps = abs(study[1].contraction - contraction)
        assert gaps[unrolled] < gaps.min() + 0.1
        assert not 0.3 < contraction < 0.8 or study[1].emptying[unrolled] == study[0].emptying[frame]
        assert np.array_equal(slicer.util.arrayFromVolume(proxy(moving)), rolled.clip.frames[shown])
    assert (fixed.GetNumberOfDataNodes(), moving.GetNumberOfDataNodes()) == counts


def test_files_that_we_wrote_load_in_slicer_and_agree_with_the_logic(app, logic, study, tmp_path):
    pose = random_pose(np.random.default_rng(0), shift=500)
    clips = [study[0].clip.moved(pose), study[2].clip]
    for clip in clips:
        echo_multiview.write_sequence(clip, tmp_path / f"{clip.name}.seq.nrrd")
    fixed, moving = (app.logics["Sequences"].AddSequence(str(tmp_path / f"{clip.name}.seq.nrrd")) for clip in clips)
    assert np.array_equal(frames_of(fixed), clips[0].frames)
    assert (fixed.GetIndexName(), fixed.GetIndexUnit()) == ("time", "s")
    assert float(fixed.GetNthIndexValue(3)) == pytest.approx(clips[0].frame_times[3])
    logic.register(fixed, moving)
    echo_multiview.write_transform(echo_multiview.register(*clips).moving_to_fixed, tmp_path / "a.tfm")
    from_file, storage = (
        app.scene.AddNewNodeByClass("vtkMRMLTransformNode"),
        app.scene.AddNewNodeByClass("vtkMRMLTransformStorageNode"),
    )
    storage.SetFileName(str(tmp_path / "a.tfm"))
    assert storage.ReadData(from_file)
    np.testing.assert_allclose(FLIP @ slicer.util.arrayFromTransformMatrix(from_file) @ FLIP, world(moving), atol=0.02)


def segmentation(app, view):
    """With the ventricle as one of two segments."""
    labels = 2 * view.mask.voxels[0].astype(np.uint8)
    labels[:4] = 1
    node = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "drawn")
    source = plain_volume(app.scene, labels, view.mask.grid, "vtkMRMLLabelMapVolumeNode")
    source.CreateDefaultDisplayNodes()
    assert app.logics["Segmentations"].ImportLabelmapToSegmentationNode(source, node)
    app.scene.RemoveNode(source)
    node.GetSegmentation().GetNthSegment(1).SetName("LV")
    return node


def test_plain_volumes_with_a_segment_and_a_label_map_on_another_grid(app, logic, study):
    fixed, moving = (plain_volume(app.scene, view.clip.frames[0], view.clip.grid) for view in study[:2])
    drawn, mask = segmentation(app, study[0]), study[1].mask
    coarse = mask.voxels[0, ::2, 1::2].astype(np.int16)
    elsewhere = random_pose(np.random.default_rng(0))
    labels = plain_volume(
        app.scene,
        coarse,
        mask.grid.part((0, 1, 0), (1, 2, 2), coarse.shape).moved(elsewhere),
        "vtkMRMLLabelMapVolumeNode",
    )
    put_under(labels, np.linalg.inv(elsewhere))
    logic.register(fixed, moving)
    with pytest.raises(InputError, match="'drawn' has several labels"):
        logic.register(fixed, moving, fixed_mask=drawn, moving_mask=labels)
    node = logic.register(
        fixed, moving, fixed_mask=drawn, fixed_segment="LV", moving_mask=labels, method="particle-filter"
    )
    result = Alignment(node).result
    assert (result.metric, node.reliable) == ("mask-ncc", True)
    assert result.dice.after > 0.9
    np.testing.assert_allclose(world(labels) @ elsewhere, world(moving), atol=1e-9)


def test_bad_nodes_are_refused_by_name(app, logic, loaded):
    (fixed, moving, _), masks = loaded
    for arguments, message in [
        ((fixed, proxy(fixed)), "chosen twice"),
        ((fixed, masks[1]), "offaxis1_lv' is not a volume"),
        ((fixed, None), "not nothing"),
    ]:
        with pytest.raises(InputError, match=message):
            logic.register(*arguments)
    warp = app.scene.AddNewNodeByClass("vtkMRMLTransformNode", "My warp")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    put_under(moving, np.eye(4)).SetAndObserveTransformNodeID(warp.GetID())
    with pytest.raises(InputError, match="non-linear transform 'My warp'"):
        logic.register(fixed, moving)


def test_results_go_to_a_table_and_a_plot(app, logic, loaded):
    loaded[0][1].SetName("=cmd()")
    nodes = logic.register_views(loaded[0], method="particle-filter", iterations=6)
    table = results_table(app.scene)
    assert [table.GetCellText(row, table.GetColumnIndex("Verdict")) for row in range(2)] == ["reliable"] * 2
    assert table.GetCellText(0, 0) == "'=cmd()"
    plotted = nodes[1].GetNodeReference("chart").GetPlotSeriesNode().GetTableNode()
    assert slicer.util.arrayFromTableColumn(plotted, "Score").tolist() == [*Alignment(nodes[1]).result.score_history]


def test_fusing_makes_a_sequence_that_plays_in_the_fixed_views_place(app, logic, study, stranger, loaded):
    fixed, other = loaded[0][0], add_view(app.scene, stranger)[0]
    nest(loaded[0])
    with pytest.raises(InputError, match="register or accept one first"):
        logic.fuse(fixed)
    logic.register_views([*loaded[0], other])
    fused, clips = logic.fuse(fixed), [view.clip for view in study]
    expected = echo_multiview.fuse(clips, echo_multiview.register_views(clips))
    browser_of(fused).SetSelectedItemNumber(4)
    assert np.abs(slicer.util.arrayFromVolume(proxy(fused)) - expected.frames[4].astype(int)).mean() < 0.1
    assert fused.GetNthIndexValue(4) == fixed.GetNthIndexValue(4)
    np.testing.assert_allclose(world(fused), world(fixed))


@pytest.mark.parametrize("choice", ["end-diastole", "each-frame"])
def test_the_bspline_acts_in_slicer_as_in_simpleitk(app, logic, study, tmp_path, monkeypatch, choice):
    clip = study[0].clip
    left_handed = clip.grid.part((clip.grid.size[0] - 1, 0, 0), (-1, 1, 1), clip.grid.shape).moved(
        random_pose(np.random.default_rng(0))
    )
    few = with_frames(study[0], clip.frames[np.arange(3) * len(clip.frames) // 3, ..., ::-1].copy()).clip
    clips = [replace(few, grid=left_handed), study[1].clip]
    for each in clips:
        echo_multiview.write_sequence(each, tmp_path / f"{each.name}.seq.nrrd")
    fixed, moving = (app.logics["Sequences"].AddSequence(str(tmp_path / f"{each.name}.seq.nrrd")) for each in clips)
    results, write = [], Alignment.write
    monkeypatch.setattr(Alignment, "write", lambda *arguments: results.append(arguments[-1]) or write(*arguments))
    node, result = logic.register(fixed, moving, nonrigid=choice), results[0]
    logic.accept(node)
    points = left_handed.centre + np.random.default_rng(1).normal(0, 60, (100, 3))
    for frame, deformation in result.deformations.items():
        browser_of(fixed).SetSelectedItemNumber(frame)
        echo_multiview.write_transform(result.moving_to_fixed, tmp_path / "a.tfm", deformation)
        expected = np.array([*map(sitk.ReadTransform(str(tmp_path / "a.tfm")).TransformPoint, points)])
        from_file, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
        storage.SetFileName(str(tmp_path / "a.tfm"))
        assert storage.ReadData(from_file)
        for transform in (node, from_file):
            general = vtk.vtkGeneralTransform()
            transform.GetTransformFromWorld(general)
            found = [general.TransformDoublePoint(point) for point in points * (-1, -1, 1)]
            np.testing.assert_allclose(np.multiply(found, (-1, -1, 1)), expected, atol=1e-3)
    logic.accept(logic.register(fixed, moving))
    assert len(transforms(app.scene)) == 1


def test_only_the_main_thread_touches_the_scene_and_the_timer_stops(app, logic, loaded):
    threads = set()
    app.scene.AddObserver(vtk.vtkCommand.AnyEvent, lambda *_: threads.add(threading.current_thread()))
    job = logic.register(*loaded[0][:2], background=True)
    (driver,) = JobDriver.running
    assert driver.timer.active
    spin(lambda: job.done)
    assert job.value.reliable
    assert threads == {threading.main_thread()}
    assert not driver.timer.active


@pytest.mark.parametrize("interruption", ["cancel", "delete", "close", "error"])
def test_an_interrupted_job_leaves_nothing_and_the_next_one_works(app, logic, study, loaded, interruption, monkeypatch):
    with monkeypatch.context() as patch:
        if interruption == "error":
            patch.setattr("echo_multiview.registration.register.check_inputs", None)
        job = logic.register(*loaded[0][:2], method="pca", background=True)
        spin(lambda: job.done or job.progress[0] > 0.05)
        {
            "cancel": job.cancel,
            "delete": lambda: app.scene.RemoveNode(loaded[0][1]),
            "close": app.scene.Clear,
            "error": str,
        }[interruption]()
        spin(lambda: not JobDriver.running)
    assert isinstance(job.error, TypeError if interruption == "error" else Cancelled)
    assert not transforms(app.scene)
    assert results_table(app.scene) is None
    assert logic.register(*(add_view(app.scene, view)[0] for view in study[:2])).reliable


@pytest.mark.parametrize("manual", ["docs/slicer.md", "Testing/Released/0.1.0/slicer.md"])
def test_the_console_recipes_in_the_docs_run(app, manual):
    recipes = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / manual).read_text("utf-8"), re.DOTALL)
    names = {"slicer": slicer}
    for recipe in recipes:
        exec(recipe, names)
    spin(lambda: names["job"].done)
    assert names["job"].value.reliable
    assert names["fused"].GetNumberOfDataNodes() == names["apical"].GetNumberOfDataNodes()

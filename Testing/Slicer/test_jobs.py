"""Jobs end cleanly, and so does installing torch."""

import gc
import pickle
import subprocess
import sys
import unittest
import weakref

import pytest
import vtk
from scene_tools import press
from stand_ins import let_events_run, spin

import echo_multiview
import EchoMultiViewRegistration
from echo_multiview import InputError
from EchoMultiViewRegistrationLib import dependencies
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.driver import JobDriver


def test_closing_the_module_waits_for_the_worker(panel, views):
    panel.parameters["method"] = "pca"
    let_events_run()
    panel.register_button.click()
    job = panel.job
    spin(lambda: job.progress[0] > 0.05)
    panel.cleanup()
    assert not job.is_working


def test_quitting_during_a_consoles_job_does_not_abort():
    script = f"""
import sys; sys.path[:] = {sys.path!r}
import time, torch
from EchoMultiViewRegistrationLib.job import Job

def work(report):
    try:
        while True:
            report(0.5, "Working")
            torch.rand(300, 300).svd()
    finally:
        print("stopped")

job = Job(work, print, lambda: True)
while job.progress[0] == 0:
    time.sleep(0.01)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout.split()[-1:]) == (0, ["stopped"])


def test_the_engine_warms_up_in_the_background_once_views_are_chosen(tmp_path, small_study):
    (tmp_path / "views").write_bytes(pickle.dumps([view.clip for view in small_study[:2]]))
    script = f"""
import sys; sys.path[:] = {sys.path!r}
import pathlib, pickle, stand_ins, EchoMultiViewRegistration as module
from EchoMultiViewRegistrationLib import dependencies, spare_arrays
from EchoMultiViewRegistrationLib.mrml import Index, add_sequence
from EchoMultiViewRegistrationLib.ui.driver import JobDriver

def settle():
    stand_ins.let_events_run()
    stand_ins.spin(lambda: not JobDriver.running)
    print("*", "torch" in sys.modules, sum(map(len, spare_arrays._spares.values())), panel.status.text)

app = stand_ins.Application({str(tmp_path)!r})
panel = module.Panel(module.EchoMultiViewRegistrationLogic())
has_torch, dependencies.has_torch = dependencies.has_torch, lambda: False
for clip in pickle.loads(pathlib.Path({str(tmp_path / "views")!r}).read_bytes()):
    add_sequence(app.scene, clip.name, "sample", clip.frames, clip.grid, Index([*map(str, clip.frame_times)]))
settle()
dependencies.has_torch = has_torch
for step in (panel.refresh, panel.leave, panel.enter, panel.register_button.click):
    step()
    settle()
panel.cleanup()
app.close()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    states = [line[1:].split()[:3] for line in run.stdout.splitlines() if line.startswith("*")]
    assert states == [["False", "0"], ["True", "2"], ["True", "0"], ["True", "2"], ["True", "0", "Aligned."]]


@pytest.mark.parametrize("ending", ["finished", "cancelled", "refused"])
def test_no_voxels_outlive_the_scene(app, panel, small_study, monkeypatch, quick_engine, ending):
    views = [add_view(app.scene, view)[0] for view in small_study[:2]]
    natives = [vtk_weak(view.GetNthDataNode(0).GetImageData().GetPointData().GetScalars()) for view in views]
    register_views, copies = echo_multiview.register_views, []

    def register_and_note(clips, **options):
        copies.extend(weakref.ref(clip.frames) for clip in clips)
        if ending == "refused":
            raise InputError("No.")
        return register_views(clips, **options)

    monkeypatch.setattr(echo_multiview, "register_views", register_and_note)
    let_events_run()
    panel.register_button.click()
    job = panel.job  # as a variable in the console would keep it
    spin(lambda: copies)
    if ending == "cancelled":
        job.cancel()
    spin(lambda: not JobDriver.running)
    if ending == "finished":
        press(panel, panel.fusion.button)
        fused = app.scene.GetFirstNodeByName("Fused views")
        natives.append(vtk_weak(fused.GetNthDataNode(0).GetImageData().GetPointData().GetScalars()))
        del fused
    del views
    app.scene.Clear()
    let_events_run()
    gc.collect()
    assert job.done
    assert [each() is None for each in copies] == [True, True]
    assert not [each for each in natives if each.Get() is not None]


def vtk_weak(subject):
    reference = vtk.vtkWeakReference()
    reference.Set(subject)
    return reference


def test_installing_shows_progress_and_cannot_be_started_twice(panel, views, monkeypatch):
    seen = []

    def install_as_slicer_5_10_does():
        seen.append((panel.progress_bar.visible, panel.progress_bar.maximum, panel.status.text))
        if len(seen) == 1:
            let_events_run()
            for button in (panel.install_button, panel.register_button, panel.sample_button):
                button.click()
            panel.load_sample()  # as the Sample Data module does
        return False

    monkeypatch.setattr(dependencies, "has_torch", lambda: False)
    monkeypatch.setattr(dependencies, "install_torch", install_as_slicer_5_10_does)
    panel.refresh()
    panel.install_button.click()
    assert seen == [(True, 0, "Installing PyTorch. This can take several minutes.")]
    assert (panel.progress_bar.visible, panel.install_button.enabled) == (False, True)


def test_the_self_test_skips_without_torch_and_spares_the_scene(app, views, monkeypatch, capfd):
    monkeypatch.setattr(dependencies, "has_torch", lambda: False)
    kind, outcome = EchoMultiViewRegistration.EchoMultiViewRegistrationTest, unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(kind).run(outcome)
    assert [reason.split(";")[0] for _, reason in outcome.skipped] == ["PyTorch is not installed"] * 3
    kind().runTest()
    assert "Skipped: PyTorch is not installed" in capfd.readouterr().out
    assert app.scene.IsNodePresent(views[0])

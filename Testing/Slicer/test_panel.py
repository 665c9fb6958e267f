import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import qt
import slicer
from scene_tools import (
    browser_of,
    choose,
    choose_views,
    displayed_error,
    nest,
    press_register,
    proxy,
    transforms,
    wait,
    world,
)
from stand_ins import Application, let_events_run, module

import EchoMultiViewRegistration
from EchoMultiViewRegistrationLib import RegistrationLogic, dependencies
from EchoMultiViewRegistrationLib.reports import results_table
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.panel import Panel


def test_a_newcomer_loads_the_sample_registers_and_fuses(app, panel):
    assert not panel.register_button.enabled
    assert not panel.results_fold.isVisible()
    panel.sample_button.click()
    wait(panel)
    panel.register_button.click()
    assert panel.cancel_button.visible
    assert not panel.register_button.enabled
    wait(panel)
    assert panel.status.text == "Aligned."
    assert [panel.results.table.item(row, 1).text() for row in range(2)] == ["reliable"] * 2
    assert "on the CPU" in panel.results.details.text or "on the GPU" in panel.results.details.text
    panel.fusion.button.click()
    wait(panel)
    fused = slicer.util.getFirstNodeByClassByName("vtkMRMLSequenceNode", "Fused views", app.scene)
    assert browser_of(fused).GetPlaybackActive()
    assert app.slices[0].GetSliceCompositeNode().GetBackgroundVolumeID() == proxy(fused).GetID()


def test_a_doubtful_view_can_be_previewed_accepted_and_restored(app, panel, loaded, stranger):
    other = add_view(app.scene, stranger)[0]
    other.SetName("<b>other</b>")
    press_register(panel, loaded[0][0], other)
    wait(panel)
    assert panel.status.text == "Doubtful, and not applied: <b>other</b>."
    assert panel.status.textFormat == qt.Qt.PlainText
    assert proxy(other).GetParentTransformNode() is None
    assert not panel.fusion.button.enabled
    panel.results.show_buttons[0].click()
    assert proxy(other).GetParentTransformNode() is not None
    panel.leave()
    assert proxy(other).GetParentTransformNode() is None
    panel.results.accept_buttons[0].click()
    assert proxy(other).GetParentTransformNode() is not None
    assert panel.results.accept_buttons[0].text == "Restore"
    panel.results.accept_buttons[0].click()
    assert proxy(other).GetParentTransformNode() is None


def test_overlays_and_the_users_own_display(app, panel, loaded):
    fixed, _, moving = loaded[0]
    proxy(fixed).GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeOcean")
    for logic in app.slices:
        logic.GetSliceCompositeNode().SetBackgroundVolumeID(proxy(fixed).GetID())
        logic.FitSliceToAll()
    own, node_count = app.render(), app.scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode")
    press_register(panel, fixed, moving)
    wait(panel)

    def agreement():
        green, magenta = np.moveaxis(app.render()[..., 1:].astype(float), -1, 0)
        both = (green > 0) & (magenta > 0)
        assert (magenta[green == 0] > 0).any()
        return np.corrcoef(green[both], magenta[both])[0, 1]

    after = agreement()
    panel.results.before_box.setChecked(True)
    assert agreement() < after - 0.25
    panel.results.before_box.setChecked(False)
    outlines = [
        node for node in slicer.util.getNodesByClass("vtkMRMLModelNode", app.scene) if "sector" in node.GetName()
    ]
    assert [node.GetParentTransformNode() for node in outlines] == [None, proxy(moving).GetParentTransformNode()]
    assert all(node.GetPolyData().GetNumberOfCells() > 20 for node in outlines)
    pictures = [app.render()]
    for mode in ("blend", "checkerboard"):
        choose(panel.results.mode_box, mode)
        pictures.append(app.render())
        assert not np.array_equal(*pictures[-2:])
    board = slicer.util.getFirstNodeByName("Checkerboard")
    browser_of(fixed).SetSelectedItemNumber(5)
    shown = slicer.util.arrayFromVolume(board)
    assert np.array_equal(shown[shown > 0], slicer.util.arrayFromVolume(proxy(moving))[shown > 0])
    browser_of(fixed).SetSelectedItemNumber(0)
    choose(panel.results.mode_box, "overlay off")
    assert np.array_equal(app.render(), own)
    assert app.scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode") == node_count
    assert app.slices[0].GetSliceCompositeNode().GetClipToBackgroundVolume()


def test_settings_masks_and_timing_reach_the_engine(panel, loaded):
    (fixed, moving, _), masks = loaded
    editors, form = panel.settings.editors, panel.view_form
    assert editors["particles"].widget.isHidden()
    choose(editors["method"].widget, "particle-filter")
    assert editors["gamma"].widget.isHidden()
    assert not editors["particles"].widget.isHidden()
    editors["iterations"].widget.setValue(4)
    editors["rotation_limit"].widget.setValue(1.5)
    assert all(editor.widget.toolTip for editor in editors.values())
    choose_views(panel, fixed, moving)
    for number in range(2):
        form.view_box.setCurrentIndex(number)
        form.mask_box.setCurrentNode(proxy(masks[number]))
    form.editors["beat_frames"].widget.setValue(moving.GetNumberOfDataNodes())
    form.editors["end_systole"].widget.setValue(5)
    panel.register_button.click()
    wait(panel)
    result = panel.results.alignments[0].result
    assert (result.metric, len(result.score_history)) == ("mask-ncc", 4)
    assert (result.settings.rotation_limit, result.settings.translation_limit) == (1.5, 2.5)
    assert (result.moving_timing.end_diastole, result.moving_timing.end_systole) == (0, 5)


def test_cancelling_bad_input_and_closing_the_scene(app, panel, loaded):
    fixed, moving, _ = loaded[0]
    press_register(panel, fixed, moving)
    panel.cancel_button.click()
    assert (panel.status.text, transforms(app.scene)) == ("Cancelled.", [])
    choose(panel.settings.editors["metric"].widget, "mask-ncc")
    panel.register_button.click()
    wait(panel)
    assert "needs masks" in panel.status.text
    choose(panel.settings.editors["metric"].widget, "automatic")
    panel.register_button.click()
    wait(panel)
    app.scene.RemoveNode(moving)
    let_events_run()
    assert not panel.overlay.is_on
    press_register(panel, fixed, loaded[0][2])
    app.scene.Clear()
    let_events_run()
    assert (panel.job, panel.register_button.enabled) == (None, False)


def test_a_saved_scene_keeps_alignment_playback_settings_and_results(app, panel, study, loaded, tmp_path):
    nest(loaded[0])
    earlier = world(loaded[0][2])
    choose(panel.settings.editors["method"].widget, "ssd")
    press_register(panel, loaded[0][0], loaded[0][2])
    wait(panel)
    saved_error = displayed_error(study[0], study[2], loaded[0][0], loaded[0][2])
    assert saved_error < 5
    panel.results.before_box.setChecked(True)  # only a look, which must not be what is saved
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))

    again = Application(tmp_path / "other cache")
    reopened = Panel(RegistrationLogic(again.scene))
    try:
        assert again.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
        let_events_run()
        fixed, (moving,) = reopened.view_boxes.fixed.currentNode(), reopened.view_boxes.moving.checkedNodes()
        assert displayed_error(study[0], study[2], fixed, moving) == pytest.approx(saved_error, abs=0.01)
        browser_of(fixed).SetSelectedItemNumber(6)
        assert browser_of(moving).GetSelectedItemNumber() == pytest.approx(
            6 * len(study[2].clip.frames) / len(study[0].clip.frames), abs=1
        )
        assert reopened.settings.editors["method"].widget.currentText == "ssd"
        table = results_table(again.scene)
        assert table.GetCellText(0, table.GetColumnIndex("Method")) == "ssd"
        choose(reopened.results.mode_box, "overlay off")
        assert proxy(fixed).GetDisplayNode().GetColorNodeID() == "vtkMRMLColorTableNodeGrey"

        count = len(transforms(again.scene))
        reopened.register_button.click()
        wait(reopened)
        assert (reopened.status.text, len(transforms(again.scene)), table.GetNumberOfRows()) == ("Aligned.", count, 1)
        reopened.results.accept_buttons[0].click()
        np.testing.assert_allclose(world(moving), earlier, atol=1e-3)
    finally:
        reopened.cleanup()
        again.close()


def test_the_module_registers_its_sample_and_opens(app, monkeypatch):
    sources, slots = [], []
    module(
        "SampleData",
        SampleDataLogic=types.SimpleNamespace(registerCustomSampleDataSource=lambda **source: sources.append(source)),
    )
    monkeypatch.setattr(slicer, "app", types.SimpleNamespace(connect=lambda _, slot: slots.append(slot)), raising=False)
    monkeypatch.setattr(slicer.util, "mainWindow", lambda: None)
    parent = types.SimpleNamespace()
    EchoMultiViewRegistration.EchoMultiViewRegistration(parent)
    slots[0]()
    assert not parent.icon.pixmap(32).isNull()
    assert Path(sources[0]["thumbnailFileName"]).exists()
    frame = qt.QWidget()
    frame.setLayout(qt.QVBoxLayout())
    widget = EchoMultiViewRegistration.EchoMultiViewRegistrationWidget(frame)
    widget.setup()
    widget.enter()
    monkeypatch.setattr(slicer.util, "selectModule", lambda _: None)
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda _: widget)
    sources[0]["customDownloader"](None)
    wait(widget.panel)
    assert widget.panel.register_button.enabled
    widget.exit()
    widget.cleanup()


def test_opening_the_module_imports_neither_torch_nor_any_optional_package(tmp_path):
    script = f"""
import sys; sys.path[:] = {sys.path!r}
import stand_ins, EchoMultiViewRegistration as module
app = stand_ins.Application({str(tmp_path)!r})
module.Panel(module.EchoMultiViewRegistrationLogic())
print([name for name in ("torch", "tqdm", "matplotlib", "distributed", "pandas", "SimpleITK") if name in sys.modules])
app.close()
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.splitlines()[
            -1
        ]
        == "[]"
    )


@pytest.mark.parametrize(
    ("driver", "card", "build"),
    [
        ("", "", "cpu"),
        ("13.1", "9.0", "cu130"),
        ("13.0", "6.1", "cu126"),
        ("12.5", "8.6", "cu124"),
        ("11.4", "7.5", "cpu"),
    ],
)
def test_the_torch_build_matches_the_driver(monkeypatch, driver, card, build):
    monkeypatch.setattr(
        dependencies, "_ask_nvidia_driver", lambda *query: card if query else f"| CUDA Version: {driver} |"
    )
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert dependencies.torch_build() == build
    assert (build in dependencies.unused_gpu_note.__wrapped__()) == (build != "cpu")


@pytest.mark.parametrize("consent", [False, True])
def test_torch_is_installed_only_with_consent_and_replaces_nothing(panel, loaded, monkeypatch, consent):
    pins = []
    monkeypatch.setattr(dependencies, "has_torch", lambda: bool(pins))
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda _: consent)
    monkeypatch.setattr(
        slicer.util,
        "pip_install",
        lambda words: pins.extend(Path(words[words.index("--constraint") + 1]).read_text().split()),
    )
    panel.refresh()
    assert panel.install_button.visible
    press_register(panel, *loaded[0][:2])
    wait(panel)
    assert (f"numpy=={np.__version__}" in pins) == consent
    assert panel.status.text == ("Aligned." if consent else "The module cannot run without PyTorch.")


def test_the_pytorch_extension_is_used_when_present(tmp_path, monkeypatch):
    (tmp_path / "PyTorchUtils.py").write_text(
        "calls = []\nclass PyTorchUtilsLogic:\n    def installTorch(self, **options): calls.append(options)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    dependencies.install_torch()
    assert sys.modules.pop("PyTorchUtils").calls == [{"askConfirmation": True}]

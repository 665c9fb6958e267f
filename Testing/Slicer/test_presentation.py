"""What the panel shows of a result, and how it gets on with the rest of Slicer."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import slicer
from PySide6 import QtGui, QtWidgets
from scene_tools import browser_of, choose, choose_views, press, proxy, table_rows
from stand_ins import APP, let_events_run

import echo_multiview
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.rhythm import Beat, Rhythm
from EchoMultiViewRegistrationLib.playback import steady_partners
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.panel import Panel

pytestmark = pytest.mark.usefixtures("quick_engine")


def test_slicers_toolbar_plays_the_views_and_keeps_its_keys(app, panel, views):
    let_events_run()
    assert app.sequences_module.toolbar_browser is browser_of(views[0])
    press(panel, panel.register_button)
    assert not panel.widget.findChildren(QtGui.QShortcut)


def test_playing_a_moving_view_plays_the_others_too(logic, views):
    logic.register_views(views)
    browsers = [*map(browser_of, views)]
    browsers[1].SetSelectedItemNumber(3)
    assert browsers[0].GetSelectedItemNumber() == 0
    browsers[1].SetPlaybackActive(True)
    browsers[1].SetSelectedItemNumber(views[1].GetNumberOfDataNodes() // 2)
    for view, browser in zip(views, browsers, strict=True):
        assert browser.GetSelectedItemNumber() / view.GetNumberOfDataNodes() == pytest.approx(0.5, abs=0.15)
    assert [browser.GetPlaybackActive() for browser in browsers] == [False, True, False]


def test_pixels_stay_square_when_a_view_was_resized_under_the_overlay(app, panel, views):
    press(panel, panel.register_button)
    app.slices[0].ResizeSliceNode(600, 200)
    choose(panel.results.mode_box, "overlay off")
    across, down, _ = app.slices[0].GetSliceNode().GetFieldOfView()
    assert across / down == pytest.approx(3)


def test_a_large_font_and_long_names_neither_widen_the_panel_nor_cut_the_verdict(logic, views):
    font = APP.font()
    APP.setFont(QtGui.QFont(font.family(), 12))
    panel = Panel(logic)
    try:
        panel.widget.show()
        views[1].SetName("IM_0042_apical_four_chamber_off_axis_full_volume_breath_hold_second_attempt")
        choose_views(panel, *views[:2])
        press(panel, panel.register_button)
        press(panel, panel.rescue.landmarks_button)
        assert panel.widget.minimumSizeHint().width() < 340
        table = panel.results.table
        assert table.columnWidth(1) >= QtWidgets.QTableView.sizeHintForColumn(table, 1)
    finally:
        panel.cleanup()
        panel.widget.close()
        APP.setFont(font)


def test_after_a_run_the_first_doubtful_views_reason_is_shown(app, panel, views, stranger):
    other = add_view(app.scene, stranger)[0]
    choose_views(panel, views[0], views[2], other)
    press(panel, panel.register_button)
    reliable, doubtful = (each.node for each in panel.results.alignments)
    assert (reliable.reliable, doubtful.reliable) == (True, False)
    assert doubtful.reason in panel.results.details.text
    panel.results.table.cellClicked.emit(0, 0)
    assert reliable.reason in panel.results.details.text


@pytest.fixture
def irregular(monkeypatch, views):
    """A result in which fixed frame f has the partner f + 2, but frame 4 has none, and one moving frame is corrupt."""
    counts = [view.GetNumberOfDataNodes() for view in views[:2]]
    pairing = np.eye(counts[1])[(np.arange(counts[0]) + 2) % counts[1]]
    pairing[4] = 0
    rhythms = []
    for count, beats in zip(counts, [(Beat(0, 4),), (Beat(None, 1), Beat(2, 6))], strict=True):
        phases = np.arange(count) / count
        rhythms.append(Rhythm(phases, np.sin(np.pi * phases), np.zeros((count, 3)), beats))
    rhythms[1].contraction[6] = np.nan
    changes = {
        "frame_pairing": pairing,
        "fixed_rhythm": rhythms[0],
        "moving_rhythm": rhythms[1],
        "uncertainty_mm": 1.84,
    }
    register_views = echo_multiview.register_views
    monkeypatch.setattr(
        echo_multiview,
        "register_views",
        lambda *given, **options: [replace(*register_views(*given, **options), **changes)],
    )
    return pairing


def test_uncertainty_and_beats_are_shown_with_the_verdict(app, panel, views, irregular):
    choose_views(panel, *views[:2])
    press(panel, panel.register_button)
    form, (row,) = panel.results, table_rows(app.scene)
    assert (form.table.item(0, 2).text(), row["Uncertainty (mm)"], row["Beats"]) == ("±1.8 mm", "1.84", "2")
    assert form.alignments[0].node.GetAttribute("uncertainty_mm") == "1.84"
    assert "below 1.8 mm" in form.details.text
    assert "offaxis1: plain echo; 2 beats; end-diastole in frame 2; end-systole in frames 1, 6." in form.details.text
    assert "No frame matches 1 of" in form.details.text


def test_playing_follows_the_pairing_and_shows_no_frame_that_has_no_partner(app, panel, views, irregular):
    choose_views(panel, *views[:2])
    press(panel, panel.register_button)
    shown = []
    for frame in (3, 4, 5):
        browser_of(views[0]).SetSelectedItemNumber(frame)
        opacity = app.slices[0].GetSliceCompositeNode().GetForegroundOpacity()
        shown.append((browser_of(views[1]).GetSelectedItemNumber(), opacity))
    assert shown == [(5, 1), (5, 0), (7, 1)]


def test_playing_keeps_to_one_beat_of_several():
    pairing = np.zeros((5, 15))
    for frame in (0, 1, 3, 4):
        pairing[frame, frame::5] = np.roll([0.4, 0.3, 0.3], frame)
    pairing[4] = np.eye(15)[9]
    assert steady_partners(ViewMapping.steady(np.eye(4), pairing)) == {0: 5, 1: 6, 3: 8, 4: 9}


def test_the_plot_of_beats_has_both_curves_and_the_pairs(app, panel, views, irregular):
    choose_views(panel, *views[:2])
    press(panel, panel.register_button)
    panel.results.beats_button.click()
    pairs, fixed, moving = (points_of(app.plots.chart.GetNthPlotSeriesNode(number)) for number in range(3))
    assert len({*fixed}) == len(irregular)
    assert len({*moving}) == irregular.shape[1] - 1
    drawn = {(start[0], end[0]) for start, end in pairwise(pairs) if end in moving}
    assert drawn == {*zip(*np.nonzero(irregular), strict=True)}


def points_of(series):
    names = series.GetXColumnName(), series.GetYColumnName()
    return [*zip(*(slicer.util.arrayFromTableColumn(series.GetTableNode(), name) for name in names), strict=True)]


def test_a_fused_clip_comes_up_playing_in_3d_with_its_notes(app, panel, views, monkeypatch):
    fuse = echo_multiview.fuse
    monkeypatch.setattr(
        echo_multiview, "fuse", lambda *given, **options: replace(fuse(*given, **options), notes=("Hm.",))
    )
    choose_views(panel, *views[:2])
    press(panel, panel.register_button)
    for _ in range(2):
        press(panel, panel.fusion.button)
    assert panel.status.text.endswith("Hm.")
    earlier, fused = slicer.util.getNodesByClass("vtkMRMLSequenceNode", app.scene)[-2:]
    assert app.sequences_module.toolbar_browser is browser_of(fused)
    renderings = [
        app.logics["VolumeRendering"].GetFirstVolumeRenderingDisplayNode(proxy(each)) for each in (earlier, fused)
    ]
    assert [each.GetVisibility() for each in renderings] == [False, True]
    assert [browser_of(each).GetPlaybackActive() for each in (earlier, fused)] == [False, True]
    voxels, opacity = (
        slicer.util.arrayFromVolume(proxy(fused)),
        renderings[1].GetVolumePropertyNode().GetScalarOpacity(),
    )
    blood, wall = np.percentile(voxels[voxels > 0], [20, 95])
    assert opacity.GetValue(0) == opacity.GetValue(blood) == 0
    assert opacity.GetValue(wall) > 0.3
    bounds, heart = [0.0] * 6, panel.results.alignments[0].result.heart_centre
    renderings[1].GetROINode().GetRASBounds(bounds)
    assert (renderings[1].GetCroppingEnabled(), bounds[3]) == (True, pytest.approx(-heart[1]))


def test_the_fused_frames_and_voxels_can_be_chosen(app, panel, views):
    editors = panel.settings.editors
    editors["fusion_bend"].widget.setChecked(False)
    editors["fusion_beat_frames"].widget.setValue(5)
    editors["fusion_voxel_size"].widget.setValue(4)
    choose_views(panel, *views[:2])
    press(panel, panel.register_button)
    press(panel, panel.fusion.button)
    fused = app.scene.GetFirstNodeByName("Fused views")
    assert (fused.GetNumberOfDataNodes(), fused.GetAttribute("bendsMm")) == (5, "[0.0, 0.0]")
    assert proxy(fused).GetSpacing() == pytest.approx((4, 4, 4))
    beat_seconds = [each.GetNumberOfDataNodes() / browser_of(each).GetPlaybackRateFps() for each in (views[0], fused)]
    assert beat_seconds[1] == pytest.approx(beat_seconds[0], rel=0.1)


def test_the_addresses_for_the_extensions_index_are_literal():
    root = Path(__file__).parents[2]
    addresses = dict(re.findall(r'set\(EXTENSION_(\w*URLS?|HOMEPAGE) "(.*)"\)', (root / "CMakeLists.txt").read_text()))
    assert {*addresses} == {"HOMEPAGE", "ICONURL", "SCREENSHOTURLS"}
    assert all(re.fullmatch(r"https://[\w./-]+", address) for address in addresses.values())
    assert all((root / addresses[key].partition("/raw/main/")[2]).is_file() for key in ("ICONURL", "SCREENSHOTURLS"))

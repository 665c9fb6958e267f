"""An MR or contrast sequence is a view like any other, but is not fused with plain echo."""

import json

import pytest
from scene_tools import (
    choose,
    choose_views,
    displayed_error,
    press,
    table_rows,
)

from echo_multiview import InputError
from echo_multiview.simulation import simulate_recording
from EchoMultiViewRegistrationLib.sample import add_view

pytestmark = pytest.mark.usefixtures("quick_engine")


def test_an_mr_sequence_is_aligned_shown_and_left_out_of_the_fusion(app, panel, small_study):
    cine = simulate_recording("mr", seed=3, spacing=2.0)
    fixed, _, mr = (add_view(app.scene, view)[0] for view in (*small_study[:2], cine))
    press(panel, panel.register_button)
    assert [row["Moving kind"] for row in table_rows(app.scene)] == ["echo", "mr"]
    panel.results.show_buttons[1].click()
    assert f"{mr.GetName()}: cine MR;" in panel.results.details.text
    assert displayed_error(small_study[0], cine, fixed, mr) < 6
    panel.logic.accept(panel.results.alignments[1].node)
    panel.settings.editors["fusion_bend"].widget.setChecked(False)
    press(panel, panel.fusion.button)
    assert f"'{mr.GetName()}' is left out: it is cine MR, and the fixed view is plain echo." in panel.status.text


def test_a_kind_can_be_stated_and_fusion_goes_through_a_view_that_it_leaves_out(app, logic, panel, small_study):
    contrast = simulate_recording("contrast", seed=3, spacing=3.0)
    views = [add_view(app.scene, view)[0] for view in (small_study[0], contrast, small_study[2])]
    choose_views(panel, *views[:2])
    panel.view_form.view_box.setCurrentIndex(1)
    choose(panel.view_form.editors["kind"].widget, "mr")  # which it would not be found to be
    press(panel, panel.register_button)
    assert "contrast: cine MR;" in panel.results.details.text
    logic.accept(panel.results.alignments[0].node)
    with pytest.raises(InputError, match=r"nothing to fuse.*it is cine MR"):
        logic.fuse(views[0])
    logic.accept(logic.register(*views[1:], fixed_kind="contrast"))
    names = json.loads(logic.fuse(views[0], bend=False).GetAttribute("views"))
    assert names == [views[0].GetName(), views[2].GetName()]

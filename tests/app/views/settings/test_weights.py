"""Editing weights and forcing gates by hand."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from gatescope_app.views.cell.canvas import Canvas
from tests.support.plots import lane, shown
from tests.support.window import field, open_layer, open_sample, press, recorded

SHIFT = Qt.KeyboardModifier.ShiftModifier
FORGET_BIAS = "layer0.forget_gate_bias_shift"


def test_the_forget_bias_reruns_during_a_drag_and_is_one_undo_step(window):
    controller = open_sample(window, "recall")
    view, before = shown(window, "gates"), recorded(controller, "output")
    row, means, answers = field(window, FORGET_BIAS), [], set()
    row.slider.setSliderDown(True)
    for position in (70, 50, 30):
        row.slider.setValue(position)
        shown(window, "gates")
        means.append(lane(view, "forget gate").picture.values.mean())
        answers.add(lane(view, "prediction").picture.values.tobytes())
        assert "unedited" in [curve.name for curve in lane(view, "unit 0").curves]
    row.slider.setSliderDown(False)
    controller.wait_until_idle()
    assert means[0] > means[1] > means[2]
    assert len(answers) == 3
    assert controller.settings.edits == {FORGET_BIAS: -5}
    assert row.cost.text() == window.scores.verdict.edit.metric.cost
    controller.undo()
    controller.wait_until_idle()
    assert np.array_equal(recorded(controller, "output"), before)


def test_an_edit_is_marked_wherever_its_gate_shows(window):
    controller = open_layer(window)
    controller.edit({FORGET_BIAS: 2, "layer0.candidate_recurrent_weights_factor": 0.5})
    for name in ("gates", "traces"):
        marks = {one.title: one.edits for one in shown(window, name).figure.lanes if one.edits}
        assert marks == {"forget gate": "bias +2", "candidate": "R × 0.5"}
    controller.show_view("weights")
    controller.wait_until_idle()
    rows = [tuple(row[:3]) for row in window.view("weights").plotted_rows()]
    assert ("forget gate", "bias", "bias +2") in rows
    snapshot = window.dock_view("cell").findChild(Canvas).snapshot
    assert (snapshot.edits_of("forget_gate"), snapshot.edits_of("cell")) == ("bias +2", "")


@pytest.mark.parametrize(
    ("kind", "name"), [("gru", "update_gate_bias_shift"), ("rnn", "recurrent_weights_factor")]
)
def test_each_kind_has_its_memory_slider_in_sight(window, kind, name):
    controller = open_layer(window, kind=kind)
    (row,) = window.dock_view("model").form.sections["memory"].rows.values()
    assert row.slider.isVisible()
    middle = row.slider.value()
    row.slider.setValue(middle + 10)
    assert list(controller.settings.edits) == [f"layer0.{name}"]
    row.slider.setValue(middle)
    assert not controller.settings.edits


def test_one_units_gate_is_forced_to_any_value_by_keyboard(window, qtbot):
    controller = open_layer(window)
    controller.select(signal="forget_gate", unit=3)
    press(window, Qt.Key.Key_V, SHIFT)
    entry = field(window, "layer0.force_forget_gate_3").entry
    assert window.focusWidget() is entry
    entry.selectAll()
    qtbot.keyClicks(entry, "0.25\r")
    controller.wait_until_idle()
    gate = lane(shown(window, "gates"), "forget gate").picture.values
    assert (gate[:, 3] == 0.25).all()
    assert (gate[:, 2] != 0.25).any()

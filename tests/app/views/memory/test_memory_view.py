"""The Memory view shows the engine's gradients, of the right value in the right runs."""

import csv

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import gatescope
from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope.gradients import influence
from gatescope.recording import track
from gatescope_app.shell import export
from gatescope_app.views.signals.state import PlotState
from tests.support.freshness import assert_fresh, shown_data
from tests.support.window import diagnose_only_when_asked, open_layer, press, recorded

CONTROL = Qt.KeyboardModifier.ControlModifier


def lanes(window):
    window.controller.wait_until_idle()
    figure = window.view("memory").figure
    figure.settle()
    return {lane.name: lane for lane in figure.lanes}


def sizes(window, lane="by state"):
    return {curve.name: 10**curve.data.values for curve in lanes(window)[lane].curves}


def in_float(window, **recipe):
    controller = open_layer(window, **recipe)
    controller.set_settings(Settings(), "Float")
    press(window, "B", CONTROL)
    return controller


def open_beside(window, key, settings=None):
    diagnose_only_when_asked(window)
    controller = window.controller
    controller.open(Sources.of_sample(sample(key)), settings or Settings(), keeps_pins=True)
    controller.wait_until_idle()
    return controller


def test_keys_lead_to_the_gradient_that_python_gives(window):
    controller, view = in_float(window, units=5, bidirectional=True), window.view("memory")
    assert controller.cursor == 29, "there is nothing to see at step 0"
    runner, x = gatescope.prepare(controller.preview.layer), recorded(controller, "input")
    for key in (Qt.Key.Key_Left, Qt.Key.Key_Down):
        press(window, key)
    assert view.heading.text().endswith("the output of unit 1 at step 28")
    expected = runner.gradient(x, 28, 1)[:29]
    np.testing.assert_allclose(lanes(window)["influence"].picture.values, expected, atol=1e-7)
    np.testing.assert_allclose(
        sizes(window, "by input")["this run"], np.linalg.norm(expected, axis=1), rtol=1e-5
    )
    controller.select(unit=7, step=10)
    picture = lanes(window)["influence"].picture
    assert "unit 7 (backward)" in view.heading.text()
    assert picture.start == 10
    np.testing.assert_allclose(picture.values, runner.gradient(x, 10, 7)[10:], atol=1e-7)
    assert "step 14, 4 ahead" in lanes(window)["by input"].readout(14, 0)


def test_a_float_run_has_no_quantization_words(window):
    in_float(window)
    words = " ".join([*shown_data(window.view("memory")), *sizes(window)]).lower()
    assert not [word for word in ("quant", "reference", "float", "clamp") if word in words]


def test_a_clip_cuts_the_memory_that_the_reference_keeps(window):
    controller = open_beside(window, "clipped")
    controller.show_view("memory")
    controller.select(sequence=77, signal="cell", unit=7, step=119)
    found, view = lanes(window), window.view("memory")
    (stopped,), own = found["by state"].marks, found["carried by"].picture.values[:, 7]
    clipped = np.flatnonzero(
        controller.preview.recording.variant.trace(0, 120).events("cell")[0, :, 7]
    )
    assert stopped.data.values[clipped[-1]]
    assert abs(own[clipped[-1] - 1]) < abs(own[clipped[-1]]) / 100
    curves = sizes(window, "by input")
    assert curves["quantized"][:40].max() < curves["reference"][:40].min() / 3
    half_lives = {run: steps for run, unit, steps in view.half_lives.plotted_rows() if unit == 7}
    assert half_lives["quantized"] < half_lives["reference"] / 5


def test_the_rnn_forgets_what_the_lstm_keeps(window):
    controller = open_beside(window, "recall_rnn")
    controller.pins.add(controller.preview)
    controller.show_view("memory")
    open_beside(window, "recall_lstm")
    curves, view = sizes(window), window.view("memory")
    assert "the score of “cue" in view.heading.text()
    assert "compared on the same class" in view.remark.text()
    assert not view.subject.buttons["unit"].isEnabled()
    assert export.caption(view).endswith("A: long_recall_rnn.onnx")
    assert curves["A: RNN"][0] < 1e-8 * curves["A: RNN"][-1]
    assert curves["live LSTM"][0] > 1e-3 * curves["live LSTM"][-1]
    view.subject.buttons["output"].click()
    assert sizes(window)["A: RNN"][-1] == pytest.approx(1)
    assert "compared on their whole output" in view.remark.text()


def test_the_class_is_the_top_one_until_another_is_chosen(window):
    controller = open_beside(window, "recall")
    window.commands["Memory of Class"].trigger()
    top, view = sizes(window, "by input")["this run"], window.view("memory")
    label = int(controller.session.data.truth.of_sequence(0)[0])
    assert view.heading.text().endswith(f"“cue {label}” at step 59")
    view.chosen_class.setFocus()
    press(window, Qt.Key.Key_Down)
    assert not np.allclose(sizes(window, "by input")["this run"], top)
    assert "“cue 0”" in view.heading.text()


def test_without_a_head_it_says_why_there_is_no_class(window):
    in_float(window)
    window.commands["Memory of Class"].trigger()
    lanes(window)
    view = window.view("memory")
    assert not view.subject.buttons["class"].isEnabled()
    assert view.remark.text() == "No dense layer follows this layer."
    assert "unit 0" in view.heading.text()


def test_the_curve_moves_during_a_drag_and_the_unedited_one_stays(window):
    controller = in_float(window)
    before, seen = sizes(window)["this run"], []
    half_lives = []
    for shift in (-1.0, 1.0, 3.0):
        controller.edit({"layer0.forget_gate_bias_shift": shift}, dragging=True)
        seen.append(sizes(window))
        np.testing.assert_allclose(seen[-1]["unedited"], before)
        half_lives.append(window.view("memory").half_lives.plotted_rows()[1][2])
    assert half_lives[0] < half_lives[1] / 2 < half_lives[2] / 4
    assert controller.is_dragging
    assert seen[0]["this run"][0] < seen[1]["this run"][0] < seen[2]["this run"][0]
    controller.end_drag()
    assert_fresh(window, ["memory"])


def test_a_long_run_is_replayed_as_far_as_the_reach_and_says_so(window, monkeypatch):
    monkeypatch.setattr(influence, "_REACH_STEPS", (100, 100))
    monkeypatch.setattr(track, "_BLOCK_CELLS", 40 * 4)
    monkeypatch.setattr(track, "KEPT_CELLS", 80 * 4)
    controller = in_float(window, steps=400, sequences=1, units=4)
    picture, kept = lanes(window)["influence"].picture, controller.preview.recording.variant
    assert (picture.start, picture.stop) == (300, 400)
    assert (
        "Followed for 100 steps; 300 further steps left out." in window.view("memory").remark.text()
    )
    assert sum(bool(kept.at_hand(step)) for step in range(0, 400, 40)) <= 2
    x = controller.preview.experiment.input_of(0)
    expected = gatescope.prepare(kept.layer).gradient(x, 399, 0)[300:]
    np.testing.assert_allclose(picture.values, expected, atol=1e-7)
    press(window, "F", Qt.KeyboardModifier.ShiftModifier)
    assert controller.time_range == (290, 400), "all that was followed, and a margin"


def test_zoom_to_memory_ends_where_the_gradient_has_died_away(window):
    in_float(window, kind="rnn", steps=200)
    window.commands["Zoom to Memory"].trigger()
    shown = sizes(window)["this run"]
    assert shown[0] < 1e-6 * shown.max() < shown[len(shown) // 3]


def test_text_is_coloured_by_the_gradient_and_a_click_follows_a_token(window):
    controller = open_beside(window, "characters")
    window.commands["Memory of Class"].trigger()
    assert "input" not in lanes(window)
    view, step = window.view("memory"), controller.cursor - 20
    QTest.mouseClick(
        view.text, Qt.MouseButton.LeftButton, pos=view.text.box_of(step).center().toPoint()
    )
    drawn = sizes(window, "by input")["this run"]
    _, tokens, values = zip(*view.text.plotted_rows()[1:], strict=True)
    assert (controller.cursor, tokens) == (step, controller.preview.names.tokens)
    assert max(values) == pytest.approx(drawn.max())
    assert values[step] > 0 == max(values[step + 1 :])
    assert_fresh(window, ["memory"])


def test_a_bar_selects_its_unit_and_a_scene_names_lanes(window):
    controller, view = in_float(window, units=4), window.view("memory")
    area = view.half_lives.area
    place = QPoint(int(area.left() + 0.6 * area.width()), int(area.center().y()))
    QTest.mouseClick(view.half_lives, Qt.MouseButton.LeftButton, pos=place)
    assert (controller.selection.unit, controller.cursor) == (2, 29)
    PlotState.of(controller).set(lanes=("input", "by state"))
    assert list(lanes(window)) == ["input", "by state"]
    assert view.half_lives.isHidden()


def test_it_saves_pictures_and_its_true_values(window, tmp_path):
    in_float(window, units=4)
    view, drawn = window.view("memory"), sizes(window)["this run"]
    export.write_csv(export.plotted_rows(view), tmp_path / "memory.csv")
    rows = list(csv.DictReader((tmp_path / "memory.csv").read_text("utf-8-sig").splitlines()))
    values = [float(row["value"]) for row in rows if row["plot"] == "by state"]
    np.testing.assert_allclose(values, drawn)
    assert [row["unit"] for row in rows if row["plot"] == "half-life"] == list("0123")
    assert export.picture_size(view).height() > view.figure.height() + view.half_lives.height()
    svg = export.render_svg(view).decode()
    assert all(words in svg for words in ("half-life", "10 back", "unit 0 at step 29"))

import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import Qt

from gatescope.api.sources import LayerSpec, Sources
from gatescope.edits.settings import Settings
from gatescope_app.shell import export
from gatescope_app.views.cell.canvas import Canvas
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack.time_axis import time_text
from tests.support.plots import lane, point, shown, traces
from tests.support.window import banner, open_layer, opened, press

Key = Qt.Key
RECIPES = {
    "lstm": {},
    "projected": {"projection": 3, "inputs": 9},
    "gru": {"kind": "gru", "bidirectional": True, "inputs": 1},
    "rnn": {"kind": "rnn"},
}


def curves(view, title):
    return {curve.name: curve.data.values for curve in lane(view, title).series()}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_every_signal_of_one_unit_is_a_curve(window, recipe):
    controller = open_layer(window, units=8, **recipe)
    controller.select(signal="sum" if recipe.get("kind") == "rnn" else "candidate", unit=5)
    view, (subject, reference) = shown(window, "traces"), traces(controller)
    assert len(view.figure.lanes) == len(view.signals())
    for name in view.signals()[1:]:
        unit = min(5, subject.real(name).shape[2] - 1)
        found = curves(view, name.replace("_", " "))
        assert np.array_equal(found["quantized"], subject.real(name)[0, :, unit])
        assert np.array_equal(found["reference"], reference.real(name)[0, :, unit])
    plot, x = lane(view, "input"), subject.real("input")[0]
    if x.shape[1] > 6:
        assert np.array_equal(plot.picture.values, x)
    else:
        assert np.array_equal([c.data.values for c in plot.curves[-x.shape[1] :]], x.T)


def test_a_clip_is_a_line_and_its_steps_are_marked_and_saved(window, tmp_path):
    controller = open_layer(window, units=8)
    controller.edit({"layer0.cell_clip": 0.25})
    view = shown(window, "traces")
    clipped = traces(controller)[0].events("cell")[0] & 1
    unit = int(clipped.sum(axis=0).argmax())
    controller.select(unit=unit)
    assert [guide[:2] for guide in lane(view, "cell").guides] == [("clip", -0.25), ("clip", 0.25)]
    assert np.array_equal(curves(view, "cell")["clipped"], clipped[:, unit])
    export.write_csv(export.plotted_rows(view), tmp_path / "a.csv")
    rows = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    marked = [(int(r[2]), int(r[4])) for r in rows if r[:2] == ["cell", "clipped"] and int(r[6])]
    assert marked == [(step, unit) for step in np.flatnonzero(clipped[:, unit])]
    svg = ElementTree.fromstring(export.render_svg(view))
    texts = [text.text.strip() for text in svg.findall(".//{*}text")]
    assert texts[0].startswith(f"Traces, unit {unit}")
    assert {"forget gate", "clip ±0.25", "clipped"} <= set(texts)
    assert "ref." not in texts  # the cursor's values stay behind with the cursor
    assert export.render_image(view).size() == export.picture_size(view) * 2


def test_kept_units_and_a_pinned_run_lie_over_the_selected_unit(window):
    controller = open_layer(window, units=8)
    view, before = shown(window, "traces"), traces(controller)[0].real("cell")[0]
    for key in (Key.Key_K, Key.Key_Down, Key.Key_Down, Key.Key_P):
        press(window, key)
    controller.edit({"layer0.cell_clip": 0.1})
    found = curves(shown(window, "traces"), "cell")
    after = traces(controller)[0].real("cell")[0]
    expected = {"run A": before[:, 2], "unit 0": after[:, 0], "unit 2": after[:, 2]}
    assert all(np.array_equal(found[name], values) for name, values in expected.items())
    notes = [(note.label, note.text) for note in lane(view, "cell").notes(7) if note.label]
    assert notes[2::-1] == [(name, number(float(values[7]))) for name, values in expected.items()]
    press(window, Key.Key_K, Qt.KeyboardModifier.ShiftModifier)
    assert "unit 0" not in curves(view, "cell")


def test_levels_appear_once_they_lie_far_enough_apart(window):
    controller = open_layer(window)
    controller.edit({"layer0.hidden_scale": 0.125})
    plot = lane(shown(window, "traces"), "output")
    assert set(np.diff(plot.grid_values())) == {0.125}
    assert set(plot.curves[-1].data.values) <= set(plot.grid_values())


def test_a_click_on_the_input_keeps_the_unit(window, qtbot):
    controller = open_layer(window, inputs=9)
    controller.select(unit=12)
    view = shown(window, "traces")
    at = point(lane(view, "input"), 20, 3)
    qtbot.mouseClick(view.figure.viewport(), Qt.MouseButton.LeftButton, pos=at)
    assert (controller.cursor, controller.selection.unit) == (20, 12)


def test_a_forced_gate_is_marked_and_a_key_that_cannot_act_says_why(window):
    controller = open_layer(window, units=8)
    press(window, Key.Key_O)
    assert banner(window) == "Force Gate Open: Select a gate first."
    controller.select(signal="forget_gate", unit=3)
    press(window, Key.Key_O)
    assert lane(shown(window, "gates"), "forget gate").forced == {3: 1.0}
    assert lane(shown(window, "traces"), "forget gate").notes(0)[0].text == "forced to 1"
    snapshot = window.dock_view("cell").findChild(Canvas).snapshot
    assert (snapshot.is_forced("forget_gate"), snapshot.is_forced("input_gate")) == (True, False)


def test_a_dated_table_names_the_features_and_the_times(window, tmp_path):
    rows = [f"2026-01-01 {hour:02}:00,{hour / 24},{-hour / 48}" for hour in range(20)]
    (tmp_path / "x.csv").write_text("\n".join(["time,wind,rain", *rows]))
    sources = Sources(recipe=LayerSpec(inputs=2), data=tmp_path / "x.csv")
    opened(window, sources, Settings(precision="int8"))
    view = shown(window, "traces")
    assert [curve.name for curve in lane(view, "input").curves] == ["wind", "rain"]
    assert view.figure.time_axis.name_of(5) == "5 h"
    assert lane(shown(window, "gates"), "input").tick_text(1) == "rain"


def test_times_are_as_exact_as_a_step():
    cases = (0, 0.01), (150, 0.01), (100_001, 0.016), (3, 1 / 16000), (10, 600), (400, 86400)
    expected = ["0 s", "1.5 s", "1,600.016 s", "0.000188 s", "100 min", "400 d"]
    assert [time_text(*case) for case in cases] == expected

import numpy as np
import pytest
from PySide6.QtGui import QColor

from gatescope.api.sources import LayerSpec, Sources
from gatescope.edits.settings import Settings
from gatescope.layers import Saturation
from gatescope_app.views.signals.maps import kind_colors
from gatescope_app.widgets import theme
from gatescope_app.widgets.numbers import number
from tests.support.plots import lane, pixels, shown, traces
from tests.support.window import open_layer, open_sample, opened

RECIPES = {
    "lstm": {},
    "projected": {"projection": 3, "cifg": True},
    "gru": {"kind": "gru", "bidirectional": True},
    "rnn": {"kind": "rnn"},
}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_gates_plots_the_traces(window, recipe):
    controller = open_layer(window, units=8, **recipe)
    controller.select(sequence=1, signal="output", unit=2)
    view = shown(window, "gates")
    subject, reference = traces(controller)
    for button, ours, theirs in (("subject", 1, 0), ("reference", 0, 1), ("error", 1, -1)):
        view.showing.buttons[button].click()
        for name in view.signals():
            expected = ours * subject.real(name)[0] + theirs * reference.real(name)[0]
            assert np.array_equal(lane(view, name.replace("_", " ")).picture.values, expected)
    for (x, y), trace in zip(lane(view, "unit 2").lines, (reference, subject), strict=True):
        assert np.array_equal([x[::2], x[1::2]], [np.arange(30), np.arange(1, 31)])  # stairs
        np.testing.assert_allclose(y[::2], trace.real("output")[0, :, 2])
    error = np.abs(subject.real("output") - reference.real("output"))[0].max(axis=1)
    assert np.array_equal(lane(view, "max error").curves[0].data.values, error)


@pytest.mark.parametrize(("clip", "is_shared"), [(0.05, False), (50.0, True)])
def test_both_sides_share_colours_unless_one_would_look_blank(window, clip, is_shared):
    controller = open_sample(window, "clipped")
    controller.edit({"layer0.cell_exponent": -8, "layer0.cell_clip": clip})
    controller.wait_until_idle()
    view = shown(window, "gates")
    quantized = lane(view, "cell").colors.high
    view.showing.buttons["reference"].click()
    assert (lane(view, "cell").colors.high == quantized) == is_shared
    assert quantized < 2 * clip


def test_a_hidden_view_does_no_work_and_is_fresh_when_shown(window, qtbot):
    controller = open_layer(window)
    error = shown(window, "error")
    before = lane(error, "accumulated").picture.values
    shown(window, "gates")
    with qtbot.assertNotEmitted(error.figure.pulled):
        controller.edit({"layer0.input_scale": 0.2})
        assert "one step" not in controller.previews.tasks
        controller.wait_until_idle()
    after = lane(shown(window, "error"), "accumulated").picture.values
    subject, reference = traces(controller)
    assert np.array_equal(after, np.abs(subject.real("output") - reference.real("output"))[0])
    assert not np.array_equal(after, before)


def test_error_sets_one_step_beside_the_accumulated(window):
    controller = open_layer(window, steps=60)
    controller.select(signal="cell")
    view = shown(window, "error")
    own, accumulated = (curve.data.values for curve in lane(view, "RMS error").curves)
    subject, reference = traces(controller)
    rms = np.sqrt(np.square(subject.real("cell") - reference.real("cell"))[0].mean(axis=1))
    np.testing.assert_allclose(accumulated, rms, rtol=1e-5)
    assert own[0] == pytest.approx(accumulated[0])  # nothing is carried into the first step
    assert own.mean() < accumulated.mean()


def test_saturation_counts_a_clip(window):
    controller = open_layer(window, units=8)
    controller.edit({"layer0.cell_clip": 0.25})
    controller.select(signal="cell")
    view = shown(window, "saturation")
    clipped = traces(controller)[0].events("cell")[0] & 1
    assert np.array_equal(lane(view, "cell").picture.values & 1, clipped)
    (bars,) = (curve for curve in lane(view, "how many").curves if curve.name == "clip")
    assert np.array_equal(bars.data.values, clipped.mean(axis=1))
    view.form.buttons["share"].click()
    assert [curve.name for curve in lane(view, "cell").curves] == ["clip"]


@pytest.mark.parametrize("spike", [25_013, 39_999])
def test_a_lone_clamped_step_is_painted_at_every_zoom(window, qtbot, tmp_path, spike):
    x = np.zeros((1, 40_000, 64), np.float32)
    x[0, spike, 41] = 3
    np.save(tmp_path / "x.npy", x)
    edits = {"layer0.input_scale": 1 / 64, "layer0.input_zero_point": 0}
    sources = Sources(recipe=LayerSpec("rnn", 64, 4), data=tmp_path / "x.npy")
    controller = opened(window, sources, Settings(None, "int8", edits))
    controller.set_cursor(12_000)
    clamp = QColor(kind_colors(theme.current(), is_harmful=False)[Saturation.CLAMP])
    for span in (40_000, 9_000, 700, 40, 4):
        controller.set_time_range(spike - span / 2, spike + span / 2)
        for name, title in (("gates", "saturation"), ("saturation", "input")):
            view = shown(window, name)
            plot = lane(view, title)
            area = plot.area.translated(plot.pos()).toRect()
            painted = pixels(view)[area.top() : area.bottom() + 1, area.left() : area.right() + 1]
            # Shading keeps the hue, and no other mark has less green than both red and blue.
            red, green, blue = ((painted >> shift & 255).astype(int) for shift in (16, 8, 0))
            marked = (red - green >= (clamp.red() - clamp.green()) // 6) & (blue > red)
            columns = area.left() + np.flatnonzero(marked.any(axis=0))
            assert len(columns), (span, name)
            assert columns[0] - 2 <= plot.x_of(spike + 0.5) <= columns[-1] + 3
    assert lane(view, "input").picture.span == 1
    assert np.argwhere(lane(view, "input").picture.values)[:, 0].size == 1


def test_a_pinned_run_is_compared_with_the_next(window):
    controller = open_layer(window, units=8)
    first = traces(controller)[0].real("cell")[0]
    assert not window.commands["B − A"].isEnabled()
    window.commands["Pin Run as A"].trigger()
    controller.edit({"layer0.cell_clip": 0.1})
    controller.wait_until_idle()
    window.commands["B − A"].trigger()
    view = shown(window, "gates")
    second = traces(controller)[0].real("cell")[0]
    assert np.array_equal(lane(view, "cell").picture.values, second - first)
    assert "run A" in [curve.name for curve in lane(view, "unit 0").curves]
    controller.select(sequence=1)
    controller.wait_until_idle()
    clipped = traces(controller)[0].real("cell")[0]
    change = lane(shown(window, "gates"), "cell").picture.values.copy()
    controller.undo()
    controller.wait_until_idle()
    assert np.array_equal(change, clipped - traces(controller)[0].real("cell")[0])


def test_sorting_reorders_the_rows(window):
    controller = open_layer(window, units=8)
    window.commands["Units by error"].trigger()
    view = shown(window, "gates")
    subject, reference = (trace.real("output")[0] for trace in traces(controller))
    order = np.argsort(-np.square(subject - reference).sum(axis=0))
    assert np.array_equal(lane(view, "output").picture.values, subject[:, order])


def test_the_second_cursor_tabulates_changes(window):
    controller = open_layer(window)
    controller.select(unit=3, step=4)
    view = shown(window, "gates")
    window.commands["Second Cursor"].trigger()
    controller.set_cursor(20)
    cell, column = traces(controller)[0].real("cell")[0, :, 3], view.signals().index("cell")
    assert view.cursor_table.model().index(2, 0).data() == "change: 4 → 20"
    expected = [number(float(x), 4) for x in (cell[20], cell[4], cell[20] - cell[4])]
    assert [view.cursor_table.model().index(row, column).data() for row in range(3)] == expected
    window.commands["Second Cursor"].trigger()
    assert not view.cursor_table.isVisible()


def test_the_input_and_the_prediction_share_the_time_axis(window):
    controller = open_sample(window)
    preview, x = controller.preview, traces(controller)[1].real("input")[0]
    window.commands["Input as waveform"].trigger()
    view = shown(window, "gates")
    assert np.array_equal([curve.data.values for curve in lane(view, "model input").curves], x.T)
    final = preview.experiment.run(preview.variant, [0]).outputs[0].real.ravel()
    np.testing.assert_allclose(lane(view, "prediction").column_at(len(x) - 1), final, atol=1e-5)
    assert lane(view, "prediction").tick_text(1) == preview.session.data.classes[1]
    window.commands["Input as image rows"].trigger()
    assert np.array_equal(lane(shown(window, "gates"), "model input").picture.values, x[:, ::-1])


def test_the_last_models_order_of_units_goes_with_its_run(window):
    controller = open_layer(window, units=2)
    window.commands["Units by error"].trigger()
    controller.wait_until_idle()
    orders = []
    controller.session_changed.connect(lambda: orders.append(controller.unit_order))
    open_layer(window, units=8)
    assert orders == [None]

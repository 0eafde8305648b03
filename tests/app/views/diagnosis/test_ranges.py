import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope_app.views.diagnosis.findings import FindingsView
from tests.support.diagnosis import X, in_int8, lstm
from tests.support.diagnosis_views import drag, grip_of, view_of
from tests.support.tflite_graphs import classifier, saved
from tests.support.window import open_layer, opened, press


def formats(controller):
    return controller.preview.layer.cells[0].formats


def test_dragging_a_limit_edits_live_as_one_undo_step(window):
    controller = open_layer(window)
    view, before = view_of(window, "ranges"), formats(controller).input
    grip = drag(view, "input", "upper limit", 2.0, 1.5, 1.0, release=False)
    low, high = formats(controller).input.real_range
    assert controller.is_dragging
    assert high == pytest.approx(1.0, abs=0.04)
    assert low == pytest.approx(before.real_range[0], abs=before.scale)
    QTest.mouseRelease(grip, Qt.MouseButton.LeftButton)
    assert not controller.is_dragging
    controller.undo()
    assert not controller.settings.edits

    controller.edit({"layer0.output_scale": 0.01, "layer0.output_zero_point": 0})
    controller.wait_until_idle()
    drag(view, "output", "lower limit", 0.2)  # a limit cannot cross zero
    low, high = formats(controller).output.real_range
    assert -0.02 < low <= 0 < high


def test_the_clip_is_dragged_and_reset(window):
    controller = open_layer(window)
    controller.edit({"layer0.cell_clip": 0.8})
    view = view_of(window, "ranges")
    grip = drag(view, "cell", "lower clip", -0.4)
    assert controller.preview.layer.cells[0].cell_clip == pytest.approx(0.4, abs=0.02)
    QTest.keyClick(grip, Qt.Key.Key_Delete)
    assert not controller.settings.edits


def test_keys_move_a_limit_and_not_the_cursor(window):
    controller = open_layer(window)
    view, before = view_of(window, "ranges"), formats(controller).cell.scale
    grip_of(view, "cell", "upper limit").setFocus()
    press(window, Qt.Key.Key_Right)
    assert (formats(controller).cell.scale, controller.cursor) == (2 * before, 0)
    press(window, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    press(window, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    assert formats(controller).cell.scale == 2**-9  # the widest that LiteRT computes
    press(window, Qt.Key.Key_Tab)
    assert not controller.is_dragging


def test_leaving_the_view_ends_a_drag(window):
    controller = open_layer(window)
    grip = drag(view_of(window, "ranges"), "input", "upper limit", 1.0, release=False)
    controller.show_view("gates")
    assert not controller.is_dragging
    QTest.mouseRelease(grip, Qt.MouseButton.LeftButton)


@pytest.mark.parametrize(
    ("recipe", "precision"),
    [
        ({"layer_norm": True, "projection": 8}, "int8"),
        ({}, "int16x8"),
        ({"kind": "gru", "bidirectional": True}, "int8"),
    ],
)
def test_every_limit_lands_where_it_is_put(window, recipe, precision):
    controller = open_layer(window, **recipe)
    controller.set_settings(Settings(precision=precision), "Precision")
    view = view_of(window, "ranges")
    movable = [signal for signal, plot in view.plots.items() if plot.grips]
    assert {"input", "output"} <= set(movable)
    for signal in movable:
        wanted = view.plots[signal].picture.holds[1] / 2
        if signal == "cell" and precision == "int8":
            wanted = max(wanted, 1)
        drag(view, signal, "upper limit", wanted)
        assert view.plots[signal].picture.holds[1] == pytest.approx(wanted, rel=0.06), signal


def test_without_fixed_ranges_it_says_what_to_choose(window):
    controller = open_layer(window)
    controller.set_settings(Settings(precision="hybrid"), "Precision")
    view = view_of(window, "ranges")
    assert not any(plot.grips for plot in view.plots.values())
    assert "int8" in view.hint.text()


def test_show_goes_to_the_range_of_the_models_output(window, tmp_path):
    path = saved(classifier(in_int8(lstm())), tmp_path)
    np.save(tmp_path / "x.npy", X[:, :6])
    narrow = Settings(edits={"output0.scale": 0.001})
    controller = opened(window, Sources(path, data=tmp_path / "x.npy"), narrow, diagnose=True)
    window.findChild(FindingsView).cards[0].show_button.click()
    controller.wait_until_idle()
    assert controller.workspace.view == "ranges"
    (marked,) = (plot for plot in window.view("ranges").plots.values() if plot.is_selected)
    assert (marked.picture.title, marked.picture.is_harmful) == ("model output 0", True)

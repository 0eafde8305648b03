import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from gatescope_app.views.settings.fields import OPTIONS, has_option
from gatescope_app.views.settings.panel import ModelPanel
from tests.support.window import field, open_layer, open_sample, press, recorded


def type_into(window, qtbot, name, text):
    entry = field(window, name).entry
    entry.selectAll()
    qtbot.keyClicks(entry, text)
    qtbot.keyClick(entry, Qt.Key.Key_Return)
    window.controller.wait_until_idle()


def choose(window, name, value):
    box = field(window, name).choices
    box.setCurrentIndex(box.findData(value))
    window.controller.wait_until_idle()


@pytest.mark.parametrize("key", ["lstm_int8", "four_options"])
def test_each_toggle_is_a_what_if_and_switching_back_restores_the_original(window, key):
    controller = open_sample(window, key)
    original, status = recorded(controller, "cell"), window.status.status.label.text()
    for option in OPTIONS:
        row, was_on = (
            field(window, f"layer0.{option}"),
            has_option(controller.preview.layer, option),
        )
        row.switch.click()
        controller.wait_until_idle()
        assert has_option(controller.preview.layer, option) != was_on
        assert window.status.status.label.text() == "what-if"
        assert row.cost.isVisible()
        assert row.cost.text().endswith("points")
        assert row.reset.isVisible()
        if not was_on:
            assert not np.array_equal(recorded(controller, "cell"), original)
        row.switch.click()
        controller.wait_until_idle()
        np.testing.assert_array_equal(recorded(controller, "cell"), original)
        assert (controller.settings.edits, window.status.status.label.text()) == ({}, status)


def test_a_typed_scale_runs_shows_its_range_and_is_undone(window, qtbot):
    controller = open_layer(window)
    original, sqnr = recorded(controller), window.status.sqnr.label.text()
    type_into(window, qtbot, "layer0.hidden_zero_point", "0")
    type_into(window, qtbot, "layer0.hidden_scale", "0.0625")
    assert controller.preview.layer.cells[0].formats.output.scale == 0.0625
    assert field(window, "layer0.hidden_scale").range.text() == "−8 … 7.94"
    assert np.abs(recorded(controller)).max() <= 16
    assert window.status.sqnr.label.text() != sqnr
    for _ in range(2):
        press(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    np.testing.assert_array_equal(recorded(controller), original)
    assert window.status.sqnr.label.text() == sqnr


def test_dragging_a_scale_runs_before_release_and_reset_removes_it(window, qtbot):
    controller = open_layer(window)
    row = field(window, "layer0.input_scale")
    scales, handle = [row.field.value], row.slider.rect().center()
    qtbot.mousePress(row.slider, Qt.MouseButton.LeftButton, pos=handle)
    for distance in (15, 30):
        qtbot.mouseMove(row.slider, handle + QPoint(distance, 0))
        controller.wait_until_idle()
        scales.append(controller.preview.layer.cells[0].formats.input.scale)
    qtbot.mouseRelease(row.slider, Qt.MouseButton.LeftButton, pos=handle + QPoint(30, 0))
    assert scales[0] < scales[1] < scales[2]
    assert not controller.is_dragging
    row.reset.click()
    controller.wait_until_idle()
    assert row.field.value == scales[0]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("layer0.input_scale", "-1", "Must be from"),
        ("layer0.input_scale", "<b>x", "Must be a number, not '<b>x'"),
        ("layer0.input_scale", "1,000", "Must be a number"),
        ("layer0.input_zero_point", "300", "Must be from -128 to 127"),
    ],
)
def test_an_invalid_value_is_refused_beside_its_field(window, qtbot, name, text, reason):
    controller = open_layer(window)
    row = field(window, name)
    form, below = window.part(ModelPanel).form, field(window, "layer0.hidden_scale")
    before, place = row.entry.text(), below.mapTo(window, QPoint())
    type_into(window, qtbot, name, text)
    assert form.problem.isVisible()
    assert form.problem.text().startswith(reason)
    assert below.mapTo(window, QPoint()) == place
    assert (controller.settings.edits, row.entry.text()) == ({}, before)


def test_a_decimal_comma_is_read(window, qtbot):
    controller = open_layer(window)
    type_into(window, qtbot, "layer0.input_scale", "0,05")
    assert controller.settings.edits == {"layer0.input_scale": 0.05}


def test_a_handle_stands_for_its_value_however_that_came_about(window, qtbot):
    controller = open_layer(window)
    slider = field(window, "layer0.input_scale").slider
    type_into(window, qtbot, "layer0.input_scale", "999")
    assert slider.value() == slider.maximum()
    type_into(window, qtbot, "layer0.input_scale", "0.1")
    typed = slider.value()
    assert typed > slider.maximum() / 2
    controller.open(controller.workspace.sources, controller.settings)
    controller.wait_until_idle()
    assert field(window, "layer0.input_scale").slider.value() == typed


def test_no_switch_moves_another_and_the_list_follows_them(window):
    controller = open_layer(window, inputs=4, units=8)

    def places():
        return [field(window, f"layer0.{name}").mapTo(window, QPoint()) for name in OPTIONS]

    before = places()
    controller.edit({"layer0.peephole": True, "layer0.projection": True})
    controller.wait_until_idle()
    assert places() == before
    assert window.part(ModelPanel).layers.tree.currentItem().text(0) == "LSTM 4→8→4"


def test_a_new_model_has_nothing_marked_as_edited_and_every_term_has_a_tooltip(window):
    open_layer(window)
    for section in window.part(ModelPanel).form.sections.values():
        section.header.setChecked(True)
        assert "edited" not in section.header.text()
        assert all(part.toolTip() for part in (section.header, *section.rows.values()))
    assert not field(window, "layer0.output_scale").isVisible()


def test_a_gru_says_why_it_has_no_toggles_and_offers_bit_widths(window, qtbot):
    controller = open_layer(window, kind="gru")
    assert field(window, "layer0.cifg") is None
    assert "Only an LSTM" in window.commands["CIFG"].toolTip()
    type_into(window, qtbot, "layer0.output_bits", "3")
    assert len(np.unique(recorded(controller))) <= 8


def test_a_simulated_gru_goes_portable_in_one_click_and_has_editable_scales(window, qtbot):
    controller = open_layer(window, kind="gru")
    offer = window.findChild(ModelPanel).portable_offer
    assert offer.isVisible()
    offer.click()
    controller.wait_until_idle()
    assert window.status.arithmetic.label.text() == "portable, LiteRT arithmetic"
    assert not offer.isVisible()
    type_into(window, qtbot, "layer0.output_scale", "2^-4")
    assert np.abs(controller.preview.recording.variant.trace(0, 30)["output"]).max() <= 16
    for name in ("second_products", "bias_correction"):
        switch = field(window, f"layer0.{name}").switch
        was_on = switch.isChecked()
        for expected in (not was_on, None):
            switch.click()
            controller.wait_until_idle()
            assert controller.settings.edits.get(f"layer0.{name}") == expected


def test_precision_runtime_and_state_reach_the_run(window):
    controller = open_layer(window)
    assert not field(window, "runtime").choices.isEnabled()
    choose(window, "target", "Microcontroller")
    assert window.status.arithmetic.label.text() == "int8, CMSIS-NN arithmetic"
    assert field(window, "runtime").choices.count() == 3
    choose(window, "runtime", "tflm")
    assert window.status.arithmetic.label.text() == "int8, TFLite Micro arithmetic"
    choose(window, "state", "carry")
    assert controller.steps == 3 * 30
    choose(window, "target", "own")
    choose(window, "precision", "shipped")
    assert recorded(controller).dtype == np.float32
    assert window.status.status.label.text() == "as built"


def test_a_refused_combination_says_why_and_can_be_changed_back(window):
    controller = open_layer(window)
    choose(window, "precision", "int16x8")
    choose(window, "target", "Phone")
    choose(window, "runtime", "nnapi")
    assert "NNAPI" in window.stage.state_page.detail.text()
    assert not window.tabs.isVisible()
    field(window, "target").reset.click()
    controller.wait_until_idle()
    assert window.tabs.isVisible()


def test_calibrating_replaces_a_bad_range(window, qtbot):
    controller = open_sample(window, "lstm_int8")
    type_into(window, qtbot, "layer0.hidden_scale", "0.5")
    damaged = controller.preview.recording.stats().sqnr_db
    window.commands["Calibrate on the Input"].trigger()
    controller.wait_until_idle()
    assert controller.settings.edits == {"layer0.calibration": "minmax"}
    assert controller.preview.recording.stats().sqnr_db > damaged + 6


def test_a_field_shows_the_value_in_force_after_changes_that_came_to_nothing(window):
    controller = open_layer(window)
    row = field(window, "layer0.input_scale")
    in_force = row.entry.text()
    row.slider.setSliderDown(True)
    row.slider.setValue(0)
    row.slider.setSliderDown(False)
    controller.undo()
    controller.wait_until_idle()
    assert row.entry.text() == in_force
    row.entry.selectAll()
    row.entry.insert(" ")
    row.entry.editingFinished.emit()
    assert row.entry.text() == in_force

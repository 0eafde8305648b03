"""Pinned runs of other models, beside the live one."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt

from gatescope import Session
from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope_app.views.signals.pin_bar import PinBar
from tests.support.plots import lane, shown
from tests.support.samples import small_copy
from tests.support.window import banner, drop, open_layer, opened, press


@pytest.fixture
def three(window, tmp_path):
    """An RNN as run A and a GRU as run B, beside a live LSTM."""
    _, data, labels = small_copy(sample("rnn"), tmp_path)
    controller = opened(window, Sources(sample("rnn").model, data=data, labels=labels), Settings())
    controller.select(sequence=2, step=17)
    for key in ("gru", "lstm"):
        controller.wait_until_idle()
        press(window, Qt.Key.Key_P)
        drop(window, sample(key).model)
    return controller


def output_of(key, controller):
    run = Session(sample(key).model, controller.workspace.sources.data).run()
    return run["layer0_output"][controller.selection.sequence]


def curves(window, title):
    return {c.name: c for c in lane(shown(window, "traces"), title).curves}


def test_three_models_stand_side_by_side_on_one_input(window, three):
    assert (three.session.name, three.selection.sequence, three.cursor) == (
        "motions_lstm.tflite",
        2,
        17,
    )
    press(window, Qt.Key.Key_A, Qt.KeyboardModifier.ShiftModifier)
    for sequence in (2, 4):
        three.select(sequence=sequence)
        view = shown(window, "gates")
        for title, key in (("output A", "rnn"), ("output B", "gru"), ("output", "lstm")):
            assert np.array_equal(lane(view, title).picture.values, output_of(key, three))
    answers = [lane(view, f"prediction{of}").picture.values for of in ("", " A", " B")]
    assert len({one.tobytes() for one in answers}) == 3
    assert all(one[-1].argmax() == three.session.data.labels[4] for one in answers)


def test_only_what_corresponds_is_compared_and_units_are_not_taken_for_the_same(window, three):
    found = curves(window, "output")
    assert list(found) == ["A: RNN", "B: GRU", "live LSTM"]
    assert len({curve.color for curve in found.values()}) == 3
    assert list(curves(window, "candidate")) == ["B: GRU", "live LSTM"]
    assert list(curves(window, "cell")) == ["live LSTM"]
    notes = lane(window.view("traces"), "output").notes(0)
    assert "own units" in [note.text for note in notes]
    assert "not the same unit" in window.part(PinBar).remark.text()
    assert "another model" in window.commands["B − A"].toolTip()
    assert not window.commands["B − A"].isEnabled()


def test_a_conversion_of_the_same_model_shares_its_units(window, three):
    press(window, Qt.Key.Key_P)
    drop(window, sample("lstm_int8").model)
    assert [pin.name for pin in three.pins] == ["A: RNN", "B: GRU", "run C"]
    assert "At most 3" in window.commands["Pin Run as A"].toolTip()
    press(window, Qt.Key.Key_B)
    change = lane(shown(window, "gates"), "output").picture.values
    assert 0 < np.abs(change).mean() < 0.1


def test_pins_are_saved_and_removed_one_by_one(window, make_window, three, tmp_path):
    window.document.write(tmp_path / "three.gatescope")
    expected = curves(window, "output")["B: GRU"].data.values
    second = make_window()
    drop(second, tmp_path / "three.gatescope")
    bar = second.part(PinBar)
    assert [bar.entries[k].model.text() for k in "AB"] == ["motions_rnn.h5", "motions_gru.onnx"]
    bar.unpin["A"].click()
    found = curves(second, "output")
    assert list(found) == ["B: GRU", "live LSTM"]
    assert np.array_equal(found["B: GRU"].data.values, expected)
    bar.unpin["B"].click()
    assert not bar.isVisible()


def test_an_input_that_does_not_fit_is_reported_and_the_pins_wait(window, three):
    data = three.workspace.sources.data
    drop(window, sample("recall").model)
    assert banner(window).startswith(f"{data.name} does not fit this model")
    assert not three.pins.ready
    bar = window.part(PinBar)
    assert bar.remark.text().startswith("Run A is not shown: it does not fit this input. Run B")
    assert "same values from generated sine" in bar.entries["A"].toolTip()
    drop(window, sample("lstm").model, data)
    assert len(three.pins.ready) == 2


def test_a_saved_pin_whose_file_has_changed_is_not_passed_off_as_the_old(window, tmp_path):
    model, data, _ = small_copy(sample("lstm"), tmp_path)
    controller = opened(window, Sources(model, data=data), Settings())
    press(window, Qt.Key.Key_P)
    drop(window, sample("gru").model)
    window.document.write(tmp_path / "work.gatescope")
    shutil.copy(sample("lstm_int8").model, model)
    drop(window, tmp_path / "work.gatescope")
    assert [pin.problem for pin in controller.pins] == ["its file has changed since it was pinned"]


def test_the_same_run_is_pinned_once(window):
    controller = open_layer(window)
    for _ in range(2):
        press(window, Qt.Key.Key_P)
    assert len(controller.pins) == 1
    assert "pinned already" in banner(window)

"""Drawing and typing the input."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gatescope.api.samples import sample
from gatescope.api.session import open_session
from gatescope.api.sources import LayerSpec, Sources
from gatescope_app.dialogs.building import SignalDialog
from gatescope_app.views.lessons.scene_table import SceneTable, scene_table
from gatescope_app.views.signals.drawing_pad import PAUSE_MILLISECONDS, DrawingPad
from tests.support.plots import lane, shown
from tests.support.window import dialog, drop, open_layer, open_sample, opened, press, wait

Key, LEFT = Qt.Key, Qt.MouseButton.LeftButton


@pytest.fixture
def pad(window):
    open_sample(window, "recall").select(sequence=4)
    window.controller.wait_until_idle()
    press(window, Key.Key_I)
    return window.part(DrawingPad)


def at(pad, step, value):
    pad.figure.settle()
    return QPoint(int(pad.lane.x_of(step + 0.5)), int(pad.lane.y() + pad.lane.y_of(value)))


def layer_input(window):
    return lane(shown(window, "gates"), "input").picture.values


def answer_of(window):
    return lane(shown(window, "gates"), "prediction").notes(59)[0]


@pytest.mark.parametrize("cue", [0, 2])
def test_a_drawn_cue_is_recalled_while_the_button_is_still_down(window, pad, cue):
    controller, paper = window.controller, pad.figure.viewport()
    pad.silence.click()
    pad.feature.activated.emit(cue)
    assert not layer_input(window).any()
    QTest.mousePress(paper, LEFT, pos=at(pad, 4, 1))
    QTest.mouseMove(paper, at(pad, 7, 1))
    assert controller.preview is not None  # nothing flickers
    drawn = layer_input(window)
    assert np.argwhere(drawn).tolist() == [[step, cue] for step in range(4, 8)]
    assert drawn[4:8, cue] == pytest.approx(1, abs=0.05)
    assert (answer_of(window).text, answer_of(window).color) == (f"cue {cue}", "")  # not judged
    QTest.mouseRelease(paper, LEFT, pos=at(pad, 7, 1))
    controller.wait_until_idle()
    assert window.scores.verdict.total.metric is None
    controller.undo()
    assert not layer_input(window).any()


def test_typed_numbers_run_at_each_key_and_can_be_taken_back(window, pad):
    before = layer_input(window).copy()
    window.controller.set_cursor(10)
    press(window, Key.Key_I)
    QTest.keyClicks(window.focusWidget(), "1 -0.5")
    assert layer_input(window)[10:12, 0] == pytest.approx([1, -0.5], abs=0.01)
    for _ in "0.5":
        press(window, Key.Key_Backspace)
    assert pad.problem.isHidden()
    assert np.array_equal(layer_input(window)[11:], before[11:])
    QTest.keyClicks(pad.values, "x")
    assert "is not a number" in pad.problem.text()
    press(window, Key.Key_Backspace)
    press(window, Key.Key_Return)
    assert (window.controller.cursor, pad.values.text()) == (11, "")
    window.controller.undo()
    assert np.array_equal(layer_input(window), before)


def test_a_drawing_is_saved_as_strokes_and_done_returns_to_the_file(window, pad, tmp_path):
    controller, file = window.controller, sample("recall").input.read_bytes()
    assert not window.isWindowModified()
    QTest.mouseClick(pad.figure.viewport(), LEFT, pos=at(pad, 30, 1))
    drawn = layer_input(window).copy()
    assert window.isWindowModified()
    window.document.write(tmp_path / "drawn.gatescope")
    pad.back.click()
    controller.wait_until_idle()
    assert (controller.selection.sequence, pad.isVisible()) == (4, False)
    assert controller.session.data.labels is not None
    controller.undo()
    drop(window, tmp_path / "drawn.gatescope")
    assert pad.isVisible()
    assert np.array_equal(layer_input(window), drawn)
    assert sample("recall").input.read_bytes() == file


def test_pinned_runs_answer_the_drawing_too(window):
    controller = open_sample(window, "gru")
    press(window, Key.Key_P)
    press(window, Key.Key_I)
    window.files.open_sample(sample("rnn"))
    controller.wait_until_idle()
    window.part(DrawingPad).silence.click()
    controller.wait_until_idle()
    ((pin, run),) = controller.pins.ready
    assert pin.name == "A: GRU"
    assert not run.recording.variant.trace(0, 100)["input"].any()


def test_text_runs_at_each_key_and_the_cursor_follows(window):
    controller = opened(window, Sources(recipe=LayerSpec(inputs=128, units=5), text="one\ntwo"))
    controller.select(sequence=1)
    controller.wait_until_idle()
    press(window, Key.Key_I)
    pad = window.part(DrawingPad)
    assert pad.text.toPlainText() == "two"
    for count, key in enumerate((Key.Key_P, Key.Key_Space, Key.Key_Return, Key.Key_I), 1):
        press(window, key)
        assert controller.preview.names.tokens == tuple("p \ni"[:count])
        assert (controller.steps, controller.cursor) == (count, count - 1)
    assert not controller.pins
    pad.text.insertPlainText("é")
    assert "the model knows only 0 to 127" in pad.problem.text()
    wait(window, PAUSE_MILLISECONDS + 40)
    assert pad.text.toPlainText() == "p \nié"
    controller.undo()
    assert (pad.text.toPlainText(), pad.problem.isVisible()) == ("two", False)


def test_the_signal_dialog_previews_what_it_will_generate(window):
    controller = open_layer(window)
    window.commands["Generate a Signal"].trigger()
    asking = dialog(window, SignalDialog)
    asking.signal.shape.setCurrentText("Sine")
    controller.wait_until_idle()
    previewed = asking.preview.plot._signal
    asking.confirm.click()
    controller.wait_until_idle()
    assert np.array_equal(previewed, controller.session.experiment.input_of(0))


@pytest.mark.parametrize("key", ["recall", "characters"])
def test_a_lessons_scene_holds_what_was_drawn_or_typed(tmp_path, key):
    stroke = {"feature": 0, "start": 5, "values": [1, 1]}
    drawn = {"silent": True, "strokes": [stroke]} if key == "recall" else {"text": "a (b)"}
    scene = SceneTable([{"sample": key, "sources": {"drawn": drawn}}], (), tmp_path).scene()
    assert SceneTable([scene_table(scene, tmp_path)], (), tmp_path).scene() == scene
    x = open_session(scene.workspace.sources).experiment.input_of(0)
    assert np.flatnonzero(x.any(axis=1)).tolist() == ([5, 6] if key == "recall" else [*range(5)])

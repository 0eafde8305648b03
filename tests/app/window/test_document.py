import shutil
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog, QLabel, QLineEdit

from gatescope.api.samples import sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope_app.dialogs.crash import CrashDialog, CrashReporter
from gatescope_app.dialogs.prompts import Question
from gatescope_app.shell import recovery
from tests.support.cli import run_cli
from tests.support.window import answer, dialog, drop, open_layer, opened, recorded

EVERY_KIND_OF_EDIT = {
    "cifg": True,
    "peephole": True,
    "peephole_strength": 0.3,
    "projection": True,
    "projection_rank": 6,
    "layer_norm": True,
    "cell_clip": 3.0,
    "projection_clip": 0.9,
    "input_scale": 0.0123456789,
    "input_zero_point": -3,
    "hidden_scale": 0.008,
    "output_scale": 0.01,
    "cell_exponent": -12,
    "forget_gate_sum_scale": 0.001,
    "candidate_input_weights_range": 0.4,
    "calibration": "percentile",
    "percentile": 99.0,
    "weight_rounding": "error_feedback",
    "bias_correction": True,
    "force_output_gate_2": 1.0,
    "silence_3": True,
}


@pytest.fixture
def saved(window, tmp_path):
    """A workspace with an edit, on a model of its own."""
    model = shutil.copy(sample("lstm_int8").model, tmp_path / "model.tflite")
    opened(window, Sources(model)).edit({"layer0.cell_clip": 2.0})
    window.document.write(tmp_path / "work.gatescope")
    open_layer(window)
    return tmp_path / "work.gatescope"


@pytest.mark.parametrize(
    ("precision", "more"),
    [("int8", {}), ("simulated", {"cell_bits": 7, "weight_bits": 5, "per_channel": True})],
)
def test_every_kind_of_edit_reopens_to_an_identical_trace(make_window, tmp_path, precision, more):
    first, path = make_window(), tmp_path / "work.gatescope"
    controller = open_layer(first)
    edits = {f"layer0.{name}": value for name, value in (EVERY_KIND_OF_EDIT | more).items()}
    controller.set_settings(replace(controller.settings, precision=precision, edits=edits), "All")
    controller.select(sequence=1, unit=4, signal="cell")
    controller.show_view("error")
    controller.wait_until_idle()
    first.document.write(path)
    second = make_window()
    drop(second, path)
    assert second.controller.workspace == controller.workspace
    assert second.controller.settings.edits == edits
    assert not second.isWindowModified()
    assert run_cli("run", path, "--out", tmp_path / "trace.npz")[0] == 0
    with np.load(tmp_path / "trace.npz") as archive:
        written = dict(archive)
    for signal in controller.preview.recording.widths:
        np.testing.assert_array_equal(
            recorded(second.controller, signal), recorded(controller, signal)
        )
        np.testing.assert_array_equal(written[f"layer0_{signal}"][1], recorded(controller, signal))


def test_a_moved_model_can_be_located_again(window, saved, tmp_path):
    moved = (tmp_path / "model.tflite").rename(tmp_path / "moved.tflite")
    drop(window, saved)
    answer(window, "Locate…")
    chooser = dialog(window, QFileDialog)
    chooser.findChild(QLineEdit).setText(str(moved))
    chooser.accept()
    window.controller.wait_until_idle()
    assert window.controller.session.model.path == moved
    assert window.controller.settings.edits == {"layer0.cell_clip": 2.0}
    assert window.isWindowModified()


def test_a_changed_model_opens_only_once_accepted(window, saved, tmp_path):
    shutil.copy(sample("clipped").model, tmp_path / "model.tflite")
    drop(window, saved)
    assert "has changed" in dialog(window, Question).findChild(QLabel).text()
    assert window.controller.session.model.path is None
    answer(window, "Use It Anyway")
    assert window.controller.session.model.path == tmp_path / "model.tflite"


def test_edits_are_not_discarded_without_asking(window):
    controller = open_layer(window)
    controller.edit({"layer0.cifg": True})
    drop(window, sample("lstm").model)
    answer(window, "Cancel")
    assert controller.settings.edits
    window.close()
    assert window.isVisible()
    answer(window, "Discard")
    assert not window.isVisible()


def test_a_save_that_fails_keeps_the_edits_and_says_why(window, tmp_path):
    open_layer(window).edit({"layer0.cifg": True})
    window.document.write(tmp_path / "absent" / "w.gatescope", then=pytest.fail)
    assert "cannot be written" in window.stage.banner.message.text()
    assert window.document.is_modified


def test_edits_survive_a_crash(make_window, config_folder):
    first = make_window()
    open_layer(first).edit({"layer0.cifg": True})
    first.document.keep_recovery_copy()
    assert recovery.abandoned() is None  # its window is still running
    (copy,) = config_folder.glob("recovery/*.gatescope")
    shutil.copy(copy, copy.with_stem("crashed"))
    first.close_without_asking()
    second = make_window()
    second.document.offer_recovery()
    answer(second, "Restore")
    assert second.controller.preview.layer.cells[0].cifg
    assert second.document.is_modified
    assert recovery.abandoned() is None


def test_work_goes_on_without_a_writable_settings_folder(window, config_folder, tmp_path):
    shutil.rmtree(config_folder, ignore_errors=True)
    config_folder.write_text("a file in the folder's place")
    controller = open_layer(window)
    assert "will not be remembered" in window.stage.banner.message.text()
    controller.edit({"layer0.cifg": True})
    window.document.keep_recovery_copy()
    assert "save them yourself" in window.stage.banner.message.text()
    window.document.write(tmp_path / "w.gatescope")
    assert window.close()


def test_closing_while_busy_cancels_the_work(window):
    controller = window.controller
    controller.open(Sources(recipe=LayerSpec(units=256), signal=Signal("noise", 200_000)))
    assert window.close()
    controller.wait_until_idle()
    assert controller.session is None


def test_an_unexpected_exception_offers_its_details_and_keeps_the_workspace(window, capsys):
    controller = open_layer(window)
    workspace, report = controller.workspace, CrashReporter(window)
    for _ in range(2):
        report(KeyError, KeyError("surprise"), None)
    controller.wait_until_idle()
    dialog(window, CrashDialog).copy.click()
    assert "KeyError: 'surprise'" in QGuiApplication.clipboard().text()
    assert controller.workspace == workspace

import re

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPushButton

import gatescope
from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.lessons.presentation import Presentation
from gatescope_app.views.repair.export_dialog import ExportDialog
from gatescope_app.views.repair.tune_dialog import TuneDialog
from tests.support.diagnosis_views import cells
from tests.support.window import (
    answer,
    dialog,
    open_layer,
    opened,
    recorded,
)


@pytest.fixture
def controller(window, tmp_path, monkeypatch):
    """A copy of the miscalibrated sample, with little data and a short search."""
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 40)
    files = sample("miscalibrated")
    (tmp_path / "model.tflite").write_bytes(files.model.read_bytes())
    np.save(tmp_path / "digits.npy", np.load(files.input)[:45])
    return opened(window, Sources(tmp_path / "model.tflite", data=tmp_path / "digits.npy"))


def start(window, command, kind):
    window.commands[command].trigger()
    window.controller.wait_until_idle()
    return dialog(window, kind)


def test_tuning_plots_its_trials_and_applies_the_ticked_edits_in_one_step(window, controller):
    original = recorded(controller)
    tuner = start(window, "Tune", TuneDialog)
    assert len(tuner.plot.plotted_rows()) - 1 == tuner.tuning.trials
    assert cells(tuner.edits, "Edit")[0] == "layer0 input range"
    assert not tuner.progress.isVisible()
    with_all = tuner.figures.text()
    tuner.edits.setCurrentIndex(tuner.edits.model().index(0, 2))
    QTest.keyClick(tuner.edits, Qt.Key.Key_Space)
    controller.wait_until_idle()
    assert "→" in tuner.figures.text() != with_all

    tuner.confirm.click()
    controller.wait_until_idle()
    assert controller.settings.edits
    assert "layer0.input_scale" not in controller.settings.edits
    controller.undo()
    controller.wait_until_idle()
    np.testing.assert_array_equal(recorded(controller), original)


def test_the_dialog_fits_the_window_in_large_type(window, controller):
    window.part(Presentation).enter(window.size())
    window.commands["Tune"].trigger()
    assert dialog(window, TuneDialog).height() < window.height() == 720


def test_cancelling_a_search_changes_nothing(window, controller):
    window.commands["Tune"].trigger()
    assert dialog(window, TuneDialog).progress.isVisible()
    dialog(window, TuneDialog).reject()
    assert not controller.jobs.tasks.keys() & {"tune"}
    controller.wait_until_idle()
    assert not controller.settings.edits


def test_tuning_is_disabled_on_a_generated_signal(window):
    open_layer(window)
    assert not window.commands["Tune"].isEnabled()
    assert "real input" in window.commands["Tune"].toolTip()


@pytest.mark.parametrize("lock", [False, True])
def test_export_warns_of_a_changed_input_and_can_lock_it(window, controller, tmp_path, lock):
    shipped = controller.session.model.graph.inputs[0].quantization
    controller.edit({"layer0.input_scale": 0.004, "layer0.cell_clip": 5.0}, "Edit")
    controller.wait_until_idle()
    exporter = start(window, "Export Model", ExportDialog)
    assert "Firmware" in exporter.notice.text()
    exporter.lock.setChecked(lock)
    exporter.write(tmp_path / "out.tflite")
    controller.wait_until_idle()
    assert exporter.written.report.checks
    written = gatescope.load(tmp_path / "out.tflite")
    assert written.layers[0].cells[0].cell_clip == 5
    assert (written.graph.inputs[0].quantization == shipped) == lock


def test_a_finding_reaches_a_file_and_its_constants_in_one_dialog(window, controller, tmp_path):
    findings = window.dock_view("findings")
    (write,) = (b for b in findings.findChildren(QPushButton) if b.text() == "Write File…")
    assert not write.isVisible()
    DiagnosisService.of(controller).run()
    controller.wait_until_idle()
    findings.cards[0].fix_button.click()
    controller.wait_until_idle()
    assert write.isVisible()
    write.click()
    exporter = dialog(window, ExportDialog)
    exporter.confirm.click()
    controller.wait_until_idle()
    exporter.copy_constants.click()
    defined = dict(re.findall(r"#define MODEL_EDITED_(\w+) (.*)", QApplication.clipboard().text()))
    graph = gatescope.load(tmp_path / "model_edited.tflite").graph
    for name, port in (("INPUT0", graph.inputs[0]), ("OUTPUT0", graph.outputs[0])):
        assert np.float32(defined[f"{name}_SCALE"][:-1]) == np.float32(port.quantization.scale)
        assert defined[f"{name}_ZERO_POINT"] == f"({port.quantization.zero_point})"


def test_a_typed_name_goes_beside_the_model_and_replaces_nothing_unasked(
    window, controller, tmp_path
):
    (tmp_path / "taken.tflite").write_bytes(b"mine")
    exporter = start(window, "Export Model", ExportDialog)
    exporter.destination.entry.setText(str(tmp_path))
    assert exporter.destination.path == tmp_path / "model_edited.tflite"
    exporter.destination.entry.setText("taken")
    exporter.confirm.click()
    answer(window, "Cancel")
    assert (tmp_path / "taken.tflite").read_bytes() == b"mine"
    exporter.confirm.click()
    answer(window, "Replace")
    assert gatescope.load(tmp_path / "taken.tflite").layers


def test_the_source_is_overwritten_only_after_asking(window, controller, tmp_path):
    source, before = tmp_path / "model.tflite", (tmp_path / "model.tflite").read_bytes()
    controller.edit({"layer0.cell_clip": 5.0}, "Edit")
    exporter = start(window, "Export Model", ExportDialog)
    exporter.write(source)
    answer(window, "Cancel")
    assert source.read_bytes() == before
    exporter.write(source)
    answer(window, "Overwrite")
    assert source.read_bytes() != before


def test_a_failed_export_says_why_and_stays_open(window, controller, tmp_path):
    exporter = start(window, "Export Model", ExportDialog)
    exporter.write(tmp_path / "missing" / "out.tflite")
    controller.wait_until_idle()
    assert exporter.isVisible()
    assert "does not exist" in exporter.notice.text()

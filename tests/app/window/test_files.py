import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel
from safetensors.numpy import save_file

from gatescope.api.samples import sample
from gatescope_app.dialogs.building import AssumptionsDialog, NewLayerDialog, SignalDialog
from gatescope_app.dialogs.importing import ImportDialog
from gatescope_app.models.preferences import read_preferences
from gatescope_app.widgets.basic import tooltip
from tests.support.window import dialog, drop, open_layer

SAMPLE = sample("lstm")


@pytest.fixture
def model(tmp_path):
    return shutil.copy(SAMPLE.model, tmp_path / "мой model.tflite")


def write_table(path, values, extra=""):
    header = ",".join(f"f{k}" for k in range(values.shape[1]))
    np.savetxt(path, values, delimiter=",", header=header + extra, comments="")
    return path


def test_an_empty_window_offers_a_sample_that_opens_already_run(window):
    assert window.stage.state_page.title.text() == "Open a recurrent model"
    assert "Open a model first" in window.commands["Play"].toolTip()
    window.commands[SAMPLE.title].trigger()
    window.controller.wait_until_idle()
    assert window.tabs.isVisible()
    assert "accuracy 90.0% (reference 90.0%)" in window.status.outputs.label.text()


def test_files_dropped_together_each_find_their_place(window):
    quantized = sample("lstm_int8")
    drop(window, quantized.labels, quantized.reference, quantized.input, quantized.model)
    sources = window.controller.workspace.sources
    assert (sources.model, sources.reference) == (quantized.model, quantized.reference)
    assert (sources.data, sources.labels) == (quantized.input, quantized.labels)


def test_a_model_alone_runs_on_a_labelled_generated_signal(window, model):
    drop(window, model)
    assert window.status.generated.label.text() == "generated sine"
    window.commands["Generate a Signal"].trigger()
    shown = dialog(window, SignalDialog)
    shown.signal.shape.setCurrentText("Impulse")
    shown.confirm.click()
    window.controller.wait_until_idle()
    assert window.status.generated.label.text() == "generated impulse"


def test_a_failed_load_keeps_the_open_model(window, tmp_path):
    preview = open_layer(window).preview
    broken = tmp_path / "broken.onnx"
    broken.write_bytes(b"")
    drop(window, broken)
    assert window.controller.preview is preview
    assert window.stage.banner.isVisible()
    assert "broken.onnx: the file is empty" in window.stage.banner.message.text()


def test_a_table_that_fits_needs_no_dialog(window, model, tmp_path):
    drop(window, model, write_table(tmp_path / "walk.csv", np.load(SAMPLE.input)[0]))
    assert not window.findChildren(ImportDialog)
    assert window.controller.session.data.name == "walk.csv"


def test_a_table_that_does_not_fit_is_imported_through_the_dialog(window, model, tmp_path):
    values = np.load(SAMPLE.input)[0]
    drop(window, model, write_table(tmp_path / "wide.csv", np.hstack([values, values[:, :3]])))
    shown = dialog(window, ImportDialog)
    assert not shown.confirm.isEnabled()
    assert "--" not in shown.verdict.text()
    assert shown.table.model().columnCount() == values.shape[1] + 3
    shown.fields.editors["gain"].setText("much")
    shown.read()
    assert "must be a number" in shown.verdict.text()
    shown.fields.editors["gain"].setText("2")
    header = shown.table.horizontalHeader()
    for section, keys in (
        (0, Qt.KeyboardModifier.NoModifier),
        (values.shape[1] - 1, Qt.KeyboardModifier.ShiftModifier),
    ):
        shown.table.scrollTo(shown.table.model().index(0, section))
        at = QPoint(header.sectionViewportPosition(section) + 10, 5)
        QTest.mouseClick(header.viewport(), Qt.MouseButton.LeftButton, keys, at)
    assert shown.fields.editors["columns"].text() == f"1-{values.shape[1]}"
    shown.read()
    window.controller.wait_until_idle()
    shown.confirm.click()
    window.controller.wait_until_idle()
    (imported,) = window.controller.session.data.groups[0].values()
    np.testing.assert_allclose(imported.reshape(values.shape), 2 * values, rtol=1e-6)


def test_a_new_layer_has_the_kind_and_size_chosen(window):
    window.commands["New Layer"].trigger()
    shown = dialog(window, NewLayerDialog)
    shown.kind.setCurrentText("GRU")
    shown.units.setValue(5)
    shown.bidirectional.setChecked(True)
    assert not shown.cifg.isEnabled()
    shown.confirm.click()
    window.controller.wait_until_idle()
    assert window.controller.preview.layer.title == "BiGRU 4→5"


def test_recent_files_and_layout_are_remembered(make_window, model):
    first = make_window()
    drop(first, model, SAMPLE.input)
    first.docks["model"].hide()
    first.close()
    second = make_window(read_preferences())
    assert not second.docks["model"].isVisible()
    menu = second.commands["Open Recent"].menu()
    menu.aboutToShow.emit()
    menu.actions()[0].trigger()
    second.controller.wait_until_idle()
    sources = second.controller.workspace.sources
    assert (sources.model, sources.data) == (model, SAMPLE.input)


def test_a_file_name_stays_text(window, tmp_path):
    drop(window, tmp_path / "<img src=x>.tflite")
    labels = [label for label in window.findChildren(QLabel) if "<img" in label.text()]
    assert {label.textFormat().name for label in labels} == {"PlainText"}
    assert "<img" not in tooltip("<img src=x>")


def test_reloading_reads_a_retrained_model_and_keeps_the_edits(window, model):
    drop(window, model)
    window.controller.edit({"layer0.cell_clip": 2.0})
    shutil.copy(sample("lstm_int8").model, model)
    window.commands["Reload"].trigger()
    window.controller.wait_until_idle()
    assert window.controller.session.model.layers[0].precision == "int8"
    assert window.controller.preview.layer.cells[0].cell_clip == 2


def test_changing_an_assumption_reads_the_model_again(window, tmp_path):
    shapes = {"weight_ih_l0": (12, 2), "weight_hh_l0": (12, 3)}
    save_file(
        {f"lstm.{k}": np.full(s, 0.1, "f4") for k, s in shapes.items()}, tmp_path / "m.safetensors"
    )
    drop(window, tmp_path / "m.safetensors")
    before = window.controller.session.model.graph.inputs[0].time_axis
    window.commands["Assumptions"].trigger()
    shown = dialog(window, AssumptionsDialog)
    layout = shown.fields["batch_first"]
    layout.setCurrentIndex(1 - layout.currentIndex())
    shown.confirm.click()
    window.controller.wait_until_idle()
    assert window.controller.session.model.graph.inputs[0].time_axis == 1 - before

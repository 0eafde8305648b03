import numpy as np
import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope_app.shell.export import plotted_rows, write_csv
from gatescope_app.views.compare.dump import DumpDialog
from gatescope_app.views.compare.runtimes import RealDialog, RuntimesDialog
from tests.support.dumps import changed, stack_experiment, trace_arrays
from tests.support.tflite_graphs import sequences
from tests.support.window import dialog, opened


@pytest.fixture
def controller(window, tmp_path):
    np.save(tmp_path / "x.npy", sequences())
    model = stack_experiment(tmp_path).model.path
    return opened(window, Sources(model, data=tmp_path / "x.npy"), Settings())


def start(window, command, kind):
    window.commands[command].trigger()
    window.controller.wait_until_idle()
    return dialog(window, kind)


def open_dump(window, path):
    chooser = start(window, "Compare a Device Dump", QFileDialog)
    chooser.findChild(QLineEdit).setText(str(path))
    chooser.accept()
    window.controller.wait_until_idle()
    return dialog(window, DumpDialog)


def place(controller):
    at = controller.selection
    return at.sequence, controller.cursor, at.layer, at.unit, at.signal


def test_another_runtime_is_overlaid_at_the_selected_signals_difference(window, controller):
    shown = start(window, "Compare Runtimes", RuntimesDialog)
    shown.runtime.setCurrentText("Arm NN")
    controller.wait_until_idle()
    keys = [signal.signal for signal in shown.report.comparison.signals]
    table = shown.report.signals
    table.selectRow(keys.index("layer1_cell"))
    at = shown.report.chosen
    shown.reveal.click()
    controller.wait_until_idle()
    assert place(controller) == (at.sequence, at.step, 1, at.unit, "cell")
    runs = controller.preview, controller.pins.ready[0][1]
    codes = [run.recording.reading("cell", at.step, at.unit).code for run in runs]
    assert codes == [at.ours.code, at.theirs.code]
    assert "Run A is Arm NN" in window.stage.banner.message.text()


def test_the_real_runtime_agrees_and_leaves_nothing_to_show(window, controller):
    shown = start(window, "Check Against the Real Runtime", RealDialog)
    assert "agree exactly" in shown.report.verdict.text()
    assert not shown.reveal.isEnabled()


def test_cancelling_from_the_status_bar_is_reported(window, controller):
    window.commands["Compare Runtimes"].trigger()
    controller.cancel(controller.jobs.tasks["compare"])
    controller.wait_until_idle()
    assert "cancelled" in dialog(window, RuntimesDialog).report.verdict.text()


def test_a_dump_leads_to_its_first_difference(window, controller, tmp_path):
    cell = trace_arrays(controller.session.experiment, tmp_path)["layer1_cell"]
    changed(cell, 5, 3, 2).tofile(tmp_path / "dump.bin")
    shown = open_dump(window, tmp_path / "dump.bin")
    assert "layer1_cell" in shown.report.readings.text()
    shown.signal.setCurrentText("model_output0")
    controller.wait_until_idle()
    assert shown.report.comparison is None
    shown.signal.setCurrentText("cell")
    controller.wait_until_idle()
    shown.reveal.click()
    controller.wait_until_idle()
    assert place(controller) == (5, 3, 1, 2, "cell")


def test_the_way_of_running_that_matches_a_dump_can_be_adopted(window, controller, tmp_path):
    trace_arrays(stack_experiment(tmp_path, "carry"), tmp_path, runtime="armnn")
    open_dump(window, tmp_path / "trace.npz").adopt.click()
    controller.wait_until_idle()
    assert (controller.settings.runtime, controller.session.experiment.carry) == ("armnn", True)
    assert open_dump(window, tmp_path / "trace.npz").report.comparison.agree


def test_a_saved_gates_view_reads_back(window, controller, tmp_path):
    write_csv(plotted_rows(window.view("gates")), tmp_path / "plot.csv")
    comparison = open_dump(window, tmp_path / "plot.csv").report.comparison
    assert comparison.agree
    assert "layer0_forget_gate" in [signal.signal for signal in comparison.signals]

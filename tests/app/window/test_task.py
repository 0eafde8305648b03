"""Targets and class names in the window."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import gatescope
from gatescope_app.dialogs.classes import ClassesDialog
from gatescope_app.dialogs.importing import ImportDialog
from gatescope_app.views.repair.quantize_dialog import QuantizeDialog
from gatescope_app.views.settings.sources import SourcesView
from gatescope_app.views.signals.prediction_lanes import PredictionCurves
from tests.app.window.test_front_end import SAMPLES, confirm
from tests.support.diagnosis_views import cells, diagnosed, open_part_of_sample, panel_of, view_of
from tests.support.freshness import assert_fresh
from tests.support.window import diagnose_only_when_asked, dialog, drop


def test_a_forecaster_goes_from_its_table_to_rmse_and_is_saved(window, tmp_path):
    diagnose_only_when_asked(window)
    drop(window, SAMPLES / "weather_lstm.onnx", SAMPLES / "weather.csv")
    window.commands["Input Options"].trigger()
    shown = dialog(window, ImportDialog)
    editors = shown.fields.editors
    editors["scaler"].fill_from(SAMPLES / "weather_scaler.json")
    editors["target_column"].setEditText("temperature")
    for name, value in {"hop": "10", "horizon": "3"}.items():
        QTest.keyClicks(editors[name], value)
    confirm(window, shown)
    metric = diagnosed(window).ranking.score.metric
    assert metric.beside() in window.status.outputs.label.text()
    assert window.findChild(SourcesView).rows["labels"].caption.text() == "Targets"
    degrees = np.loadtxt(SAMPLES / "weather.csv", delimiter=",", skiprows=1, usecols=1)[26::10]
    (lane,) = (x for x in view_of(window, "gates").figure.lanes if isinstance(x, PredictionCurves))
    at_end = {curve.name: curve.at(23) for curve in lane.curves}
    assert at_end["target"] == degrees[0]
    assert abs(at_end["reference"] - degrees[0]) < 2

    view = view_of(window, "sequences")
    assert [row[1] for row in view.forecast.plotted_rows()[1:]] == degrees.tolist()
    assert view.task.value.text() == metric.text(metric.value)
    QTest.mouseClick(view.forecast, Qt.MouseButton.LeftButton)
    assert 10 < window.controller.selection.sequence < 20
    assert_fresh(window, ["sequences"])

    np.save(tmp_path / "targets.npy", np.append(degrees, degrees[-1]))
    for name in ("column", "file"):
        window.document.write(tmp_path / f"{name}.gatescope")
        window.controller.wait_until_idle()
        truth = gatescope.Session(tmp_path / f"{name}.gatescope").data.truth
        assert truth.values[:31, 0].tolist() == degrees.tolist()
        drop(window, tmp_path / "targets.npy")
        if window.controller.workspace.sources.targets is None:  # the horizon no longer applies
            shown = dialog(window, ImportDialog)
            shown.fields.editors["horizon"].clear()
            confirm(window, shown)
    assert len(truth.values) == 32


def test_class_names_reach_the_tables_as_text(window, tmp_path):
    open_part_of_sample(window, "miscalibrated", tmp_path)
    window.commands["Name the Classes"].trigger()
    shown = dialog(window, ClassesDialog)
    shown.entry.setPlainText("a\nb")
    assert "2 names, but the model has 10" in shown.verdict.text()
    assert not shown.confirm.isEnabled()
    shown.entry.setPlainText("<b>a\n<b>a")
    assert "&lt;b&gt;a" in shown.confirm.toolTip()
    shown.entry.setPlainText("\n".join(f"<b>{k}" for k in range(10)))
    shown.confirm.click()
    window.controller.wait_until_idle()
    score, view = diagnosed(window).ranking.score, view_of(window, "sequences")
    assert cells(view.table, "Label") == [f"<b>{score.labels[k]}" for k in view.table.order]
    titles, *rows = view.plotted_rows()
    assert [row[titles.index("Label")] for row in rows] == cells(view.table, "Label")
    assert cells(view.changes, "Now") == [f"<b>{c.prediction}" for c in score.answers.changes]
    changed = np.count_nonzero(score.predictions != score.reference_predictions)
    assert sum(map(int, cells(view.changes, "Sequences"))) == changed > 0


def test_the_findings_and_the_quantizer_doubt_a_wrong_order_of_classes(window, tmp_path):
    np.save(tmp_path / "labels.npy", (np.load(SAMPLES / "motions_labels.npy") + 1) % 4)
    drop(window, SAMPLES / "motions_gru.keras", SAMPLES / "motions.npy", tmp_path / "labels.npy")
    diagnosed(window)
    assert "1, 2, 3, 0" in panel_of(window, "findings").summary.text()
    window.commands["Quantize"].trigger()
    window.controller.wait_until_idle()
    status = dialog(window, QuantizeDialog).status.text()
    assert "accuracy" in status
    assert "1, 2, 3, 0" in status

import csv
import gc
import weakref

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QLabel

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.diagnosis import weight_stats
from gatescope.edits.settings import Settings
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.layers.build import build_layer
from gatescope.layers.metrics import format_db
from gatescope_app.shell import export
from gatescope_app.widgets.columns import Column
from gatescope_app.widgets.table import Table
from tests.support.diagnosis_views import cells, diagnosed, open_part_of_sample, panel_of, view_of
from tests.support.plots import traces
from tests.support.window import open_layer, opened, press

VIEWS = ("ranges", "weights", "sequences", "causes")


def test_a_long_table_puts_only_visible_rows_into_words(qtbot):
    worded, values = [], np.random.default_rng(0).permutation(50_000)
    table = Table("Numbers", sortable=True, sorted_by=0)
    qtbot.addWidget(table)
    table.present([Column("Value", values, lambda value: worded.append(value) or str(value))])
    table.select(0)
    table.sort(0, descending=True)
    table.grab()
    assert table.model().index(0, 0).data() == "49999"
    assert table.row == 0
    assert len(worded) < 500


def test_sequences_sort_filter_and_open(window, tmp_path):
    controller = open_part_of_sample(window, "miscalibrated", tmp_path)
    ranking = diagnosed(window).ranking
    score, view = ranking.score, view_of(window, "sequences")
    assert cells(view.table, "Sequence") == [str(k) for k in ranking.order]
    assert view.sqnr.value.text() == format_db(score.sqnr_db)
    assert view.task.value.text() == f"{score.metric.value:.1%}"
    view.table.setFocus()
    press(window, Qt.Key.Key_Left)
    assert list(view.table.order) == list(np.argsort(score.sequence_sqnr_db))
    view.filter.buttons["wrong"].click()
    assert set(view.table.order) == set(np.flatnonzero(score.predictions != score.labels))

    press(window, Qt.Key.Key_End)
    press(window, Qt.Key.Key_Return)
    found, truth = (trace.real("output")[0] for trace in traces(controller))
    assert controller.selection.sequence == view.table.order[-1]
    assert controller.cursor == np.square(found - truth).sum(axis=1).argmax()
    assert controller.workspace.view == "gates"


def test_a_cause_opens_into_gates_and_units(window):
    controller = open_layer(window)
    controller.edit({"layer0.forget_gate_input_weights_range": 40.0})
    diagnosis, view = diagnosed(window), view_of(window, "causes")
    assert cells(view.table, "Source")[0] == "input weight rounding"
    assert cells(view.table, "Alone") == [format_db(c.alone_db) for c in diagnosis.causes]
    assert cells(view.stages, "Model") == ["source", "converted float (simulated)", "quantized"]
    assert cells(view.layers, "Inherited") == ["exact"]
    assert cells(view.breakdown.gates, "Gate")[0] == "forget gate"
    units = view.breakdown.units
    units.setFocus()
    press(window, Qt.Key.Key_Home)
    press(window, Qt.Key.Key_Return)
    assert (controller.workspace.view, controller.selection.unit) == ("gates", units.order[0])


@pytest.mark.parametrize("has_source", [False, True])
def test_causes_says_when_weight_rounding_is_not_counted(window, tmp_path, has_source):
    files = sample("miscalibrated")
    np.save(tmp_path / "few.npy", np.load(files.input)[:4])
    reference = files.reference if has_source else None
    opened(window, Sources(files.model, data=tmp_path / "few.npy", reference=reference))
    diagnosed(window)
    view = view_of(window, "causes")
    assert ("input weight rounding" in cells(view.table, "Source")) == has_source
    assert ("weight rounding" in view.unexplained.text()) != has_source


def test_weights_follow_an_edit(window):
    controller = open_layer(window)
    view = view_of(window, "weights")
    view.table.selectRow(3)
    controller.edit({"layer0.forget_gate_input_weights_range": 40.0})
    controller.wait_until_idle()
    stats = weight_stats(controller.session.experiment, controller.settings, 0)[3]
    assert (stats.gate, stats.role) == ("forget_gate", "input_weights")
    assert cells(view.table, "SQNR")[3] == format_db(stats.error.sqnr_db)
    assert cells(view.table, "Codes in use")[3] == f"{stats.codes_used:.1%}"
    assert view.error.matrix.pooled.max() == pytest.approx(stats.error.max_error)


def test_a_name_stays_text(window, tmp_path):
    name, markup = b"input_gate/input_weights", "<b>x</b><script>"
    content = write_layer(build_layer("lstm", 3, 4), steps=5)
    assert name in content
    path = tmp_path / "named.tflite"
    path.write_bytes(content.replace(name, markup.encode().ljust(len(name), b"_")))
    opened(window, Sources(model=path))
    view = view_of(window, "weights")
    tip = QTextDocument()
    tip.setHtml(view.name.toolTip())
    assert markup in tip.toPlainText()
    assert {label.textFormat() for label in view.findChildren(QLabel)} == {Qt.TextFormat.PlainText}


@pytest.mark.parametrize(
    ("recipe", "precision"),
    [({"kind": "gru"}, "int8"), ({"kind": "rnn"}, "float32"), ({"bidirectional": True}, "hybrid")],
)
def test_every_view_fills_and_exports(window, tmp_path, recipe, precision):
    controller = open_layer(window, **recipe)
    controller.set_settings(Settings(precision=precision), "Precision")
    diagnosed(window)
    for name in VIEWS:
        view = view_of(window, name)
        assert view.figure.isVisible(), view.message.text()
        assert b"<text" in export.render_svg(view)
        export.write_csv(export.plotted_rows(view), tmp_path / "rows.csv")
        with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
            assert len(list(csv.reader(file))) > 3
    assert window.size().toTuple() == (1280, 720)


def test_controls_have_names_and_tab_leaves_a_table(window):
    open_layer(window)
    diagnosed(window)
    for view in (*(panel_of(window, n) for n in ("findings", "support")), *map(window.view, VIEWS)):
        for control in view.findChildren(QAbstractButton):
            assert control.accessibleName() or control.text() or not control.isVisible()
    table = view_of(window, "causes").table
    assert all(t.accessibleName() for t in window.view("causes").findChildren(Table))
    table.setFocus()
    QTest.keyClick(table, Qt.Key.Key_Tab)
    assert isinstance(window.focusWidget(), QAbstractItemView)
    assert window.focusWidget() is not table


def test_hidden_views_let_a_closed_model_go(window):
    closed = weakref.ref(open_layer(window).session.experiment)
    diagnosed(window)
    for name in (*VIEWS, "gates"):
        view_of(window, name)
    panel_of(window, "support")
    panel_of(window, "findings")
    open_layer(window, seed=1)
    gc.collect()
    assert closed() is None


def test_the_filters_counts_go_with_their_model(window, tmp_path):
    open_part_of_sample(window, "clipped", tmp_path, count=4)
    diagnosed(window)
    view = view_of(window, "sequences")
    assert view.filter.isVisible()
    open_layer(window)
    assert not view.filter.isVisible()


def test_long_words_are_shortened_before_a_column_is_left_out(qtbot):
    table = Table("Causes")
    qtbot.addWidget(table)
    table.resize(420, 200)
    table.show()
    words = Column("Source", np.array(["a long cause " * 8]), is_words=True, stretches=True)
    table.present([words, Column("Without", np.array([1.0]), is_optional=True)])
    assert not table.isColumnHidden(1)
    table.resize(150, 200)
    assert table.isColumnHidden(1)

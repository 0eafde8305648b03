import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QToolTip

from gatescope_app.views.cell.stage_list import _readable
from gatescope_app.widgets.glossary import meaning_of
from gatescope_app.widgets.numbers import db_text
from tests.support.diagnosis_views import diagnosed, view_of
from tests.support.window import open_layer


@pytest.mark.parametrize(
    ("title", "term"),
    [
        ("forget gate", "forget gate"),
        ("input gate sum", "gate sum"),
        ("reset gate", "reset gate"),
        ("SQNR, dB", "SQNR"),
        ("integer clamp", "clamp"),
        ("Peak", ""),
    ],
)
def test_a_title_gets_the_meaning_of_its_main_term(title, term):
    assert meaning_of(title).partition(":")[0] == term


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_every_signal_lane_explains_its_name(window, kind):
    open_layer(window, kind=kind)
    for name in ("gates", "traces"):
        window.controller.show_view(name)
        window.controller.wait_until_idle()
        plots = window.view(name).figure
        plots.settle()
        for lane in plots.lanes:
            at = QPoint(20, int(lane.geometry().center().y()))
            QApplication.sendEvent(plots.viewport(), QHelpEvent(QEvent.Type.ToolTip, at, at))
            term = meaning_of(lane.title).partition(":")[0]
            assert term, lane.title
            assert f"{term}:" in QToolTip.text()


def test_a_multiplier_reads_as_its_factor():
    assert _readable("× 2^1 × 1871355776 ÷ 2^31, ties up") == "rescale × 1.743, ties up"


def test_decibels_have_a_true_minus_sign():
    assert (db_text(-4.94), db_text(float("inf"))) == ("−4.9 dB", "exact")


def test_in_a_low_window_causes_offers_its_curve(window, qtbot):
    open_layer(window)
    diagnosed(window)
    view = view_of(window, "causes")
    assert (view.by_step.isVisible(), view.layers.isVisible()) == (False, True)
    qtbot.mouseClick(view.swap, Qt.MouseButton.LeftButton)
    assert (view.by_step.isVisible(), view.layers.isVisible()) == (True, False)

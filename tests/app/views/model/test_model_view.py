from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QSizeF, Qt
from PySide6.QtTest import QTest

import gatescope
from gatescope.graph.chain import Chain, in_order
from gatescope.graph.outline import outline_of
from gatescope.layers.build import build_layer
from gatescope_app.shell import export
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.model.captions import LayerCard
from gatescope_app.views.model.placement import least_height, place
from tests.support.freshness import assert_fresh
from tests.support.onnx_models import noise
from tests.support.stacked import forked_model
from tests.support.window import diagnose_only_when_asked, drop, press


@pytest.fixture
def view(window, tmp_path):
    """The forked model, with a far too coarse output in its last layer."""
    diagnose_only_when_asked(window)
    np.savez(tmp_path / "x.npz", x=noise(40, 1, 1, 3))
    drop(window, forked_model(tmp_path), tmp_path / "x.npz")
    window.controller.edit({"layer2.hidden_scale": 0.5})
    window.controller.wait_until_idle()
    return window.view("model")


def test_several_layers_open_on_the_graph_and_a_click_opens_the_worst(window, view):
    assert view.isVisible()
    assert view.worst.text() == "Open the worst: layer2"
    centre = view.canvas.box_of(2).center()
    assert "block2" in view.canvas.tip_at(centre)
    QTest.mouseClick(view.canvas, Qt.MouseButton.LeftButton, pos=centre.toPoint())
    window.controller.wait_until_idle()
    assert (window.tabs.current, window.controller.preview.layer.index) == ("gates", 2)


def test_errors_need_no_diagnosis_and_equal_it_and_its_findings_follow(window, view):
    _, *before = view.plotted_rows()
    assert [row[7] for row in before] == [None] * 3
    assert before[0][6] == np.inf  # the first layer inherits nothing
    assert before[2][5] < 10 < before[1][5]
    DiagnosisService.of(window.controller).run()
    window.controller.wait_until_idle()
    _, *after = view.plotted_rows()
    np.testing.assert_allclose([row[4:7] for row in after], [row[4:7] for row in before])
    assert view.canvas.cards[2].severity == "error"
    assert view.canvas.cards[2].problem


def test_it_works_by_keyboard_follows_edits_and_saves(window, view):
    unit = window.controller.selection.unit
    view.canvas.setFocus()
    press(window, Qt.Key.Key_Down)
    assert (window.controller.selection.layer, window.controller.selection.unit) == (1, unit)
    assert b"layer2" in export.render_svg(view)
    window.controller.undo()
    assert_fresh(window, ["model"])
    view.canvas.setFocus()
    press(window, Qt.Key.Key_Return)
    assert window.tabs.current == "gates"


@pytest.mark.parametrize(
    ("in_file", "shown"),
    [
        ("tfl.unidirectional_sequence_lstm1", ""),
        ("mul_2;functional_3/lstm_4/lstm_cell_4/StatefulPartitionedCall/mul_2", "lstm_4"),
        ("sequential/net/while", "net"),
        ("If_0_then_branch__Inline_0__/decoder/rnn/LSTM", "decoder/rnn"),
        ("GRU_153", ""),
        ("gru_1", "gru_1"),
        ("rnn.l0", "rnn.l0"),
    ],
)
def test_a_card_has_only_the_authors_part_of_a_name(in_file, shown):
    card = LayerCard(replace(build_layer("lstm", 3, 4), name=in_file), None, None)
    assert (card.name, in_file in card.tip) == (shown, True)


def test_layers_that_keep_their_own_state_share_no_feedback_line():
    graph = Chain(in_order([build_layer("lstm", 3, 4), build_layer("gru", 4, 4)]))
    placement = place(outline_of(graph, carry=True), QSizeF(800, 600), 1.0)
    (_, first_end), (second_start, _) = placement.stems
    assert first_end.y() < second_start.y()


@pytest.mark.parametrize("width", [320, 800])
def test_nodes_never_overlap_or_leave_the_canvas(tmp_path, width):
    outline = outline_of(gatescope.load(forked_model(tmp_path)).graph)
    height = least_height(outline, width)
    boxes = place(outline, QSizeF(width, height), 1.0).boxes.values()
    assert not any(one.intersects(other) for one, other in combinations(boxes, 2))
    assert all(0 <= b.left() < b.right() <= width and b.bottom() <= height for b in boxes)

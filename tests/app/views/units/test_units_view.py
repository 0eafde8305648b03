"""The Units view, by clicks and keys."""

import csv

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError
from gatescope.units import silencing
from gatescope_app.controllers import tasks
from gatescope_app.shell import export
from gatescope_app.views.units import text
from gatescope_app.views.units.text import wrap
from tests.support.freshness import assert_fresh
from tests.support.samples import typed
from tests.support.window import diagnose_only_when_asked, opened, press, recorded

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key
QUOTE_UNIT = 31
STORY = 'the cat saw "a grey owl". a fox met the\n"old king" and the <b>dog</b> fed "a maid".'


def units_view(window, sources=None, precision="shipped", **recipe):
    sources = sources or Sources(recipe=LayerSpec(units=6, **recipe), signal=Signal("noise", 60, 5))
    controller = opened(window, sources, Settings(precision=precision))
    diagnose_only_when_asked(window)
    controller.show_view("units")
    controller.wait_until_idle()
    return controller, window.view("units")


def titles(table):
    return next(table.plotted_rows())


def click_line(table, line, click=QTest.mouseClick):
    click(table.viewport(), LEFT, pos=table.visualRect(table.model().index(line, 0)).center())
    table.window().controller.wait_until_idle()


def drag(widget, start, end):
    QTest.mousePress(widget, LEFT, pos=start)
    QTest.mouseMove(widget, end)
    QTest.mouseRelease(widget, LEFT, pos=end)
    widget.window().controller.wait_until_idle()


def test_the_columns_are_those_that_apply(window):
    controller, view = units_view(window, projection=3)
    assert titles(view.table) == ["Unit", "Output", "Range"]
    assert len(view.table.order) == 3
    controller.select(signal="cell")
    controller.wait_until_idle()
    in_float = ["Unit", "Cell", "Silenced", "Half-life", "Range", "Flat"]
    assert titles(view.table) == in_float
    view.table.sort(in_float.index("Flat"), True)
    controller.set_settings(Settings(precision="int8"), "Precision")
    controller.wait_until_idle()
    assert titles(view.table) == [*in_float[:4], "SQNR", "Saturated", "Range", "Flat"]
    assert view.table.sorting == (7, True)
    for signal, sorting in {"output": (0, False), "forget_gate": (7, True)}.items():
        controller.select(signal=signal)
        controller.wait_until_idle()
        assert view.table.sorting == sorting


def test_a_narrow_table_leaves_columns_out_but_not_the_one_it_is_sorted_by(window):
    controller, view = units_view(window, precision="int8")
    table = view.table
    window.resize(960, 600)
    controller.set_second_cursor(9)
    controller.wait_until_idle()
    assert titles(table)[2] == "In the span"
    assert view.plot.width() > table.width()
    for section in range(len(titles(table))):
        table.sort(section, True)
        assert not table.isColumnHidden(section)
        assert table.horizontalHeader().length() <= table.viewport().width()


def test_half_lives_are_those_of_the_memory_view_where_there_is_one_sequence(window):
    sources = Sources(recipe=LayerSpec(units=6), signal=Signal("noise", 60, 1))
    controller, view = units_view(window, sources)
    controller.show_view("memory")
    controller.wait_until_idle()
    _, *bars = window.view("memory").half_lives.plotted_rows()
    np.testing.assert_allclose([steps for *_, steps in bars], view.results.figures.value.half_life)


def test_a_row_is_the_selected_unit_and_enter_opens_its_traces(window):
    controller, view = units_view(window)
    click_line(view.table, 4)
    press(window, Key.Key_Up)
    assert controller.selection.unit == 3
    controller.select(unit=1)
    assert view.table.row == 1
    press(window, Key.Key_Return)
    assert controller.workspace.view == "traces"


def test_a_drag_selects_a_span_whose_matches_are_a_click_away(window):
    _, view = units_view(window)
    stack, results = view.plot.figure, view.results
    stack.settle()
    lane = stack.lanes[-1]
    ends = (QPoint(int(lane.x_of(step + 0.5)), int(lane.y()) + 20) for step in (20, 26))
    drag(stack.viewport(), *ends)
    found = results.spans.value
    assert (found.marks.span.first, found.marks.span.last) == (20, 26)
    assert view.table.order.tolist() == np.argsort(-np.abs(found.marks.marks)).tolist()
    line, span = next((k, m.span) for k, m in enumerate(found.search.matches) if m.span.sequence)
    click_line(view.matches.table, line)
    assert (results.selected, results.spans.value, view.matches.table.row) == (span, found, line)
    press(window, Key.Key_Return)
    assert results.spans.value.marks.span == span
    assert_fresh(window, ["units"])
    view.clear.click()
    assert (view.table.order.tolist(), view.matches.table.isVisible()) == ([*range(6)], False)


def test_the_selected_row_stays_in_sight_when_the_table_shrinks(window):
    sources = Sources(recipe=LayerSpec(units=24), signal=Signal("noise", 10, 1))
    controller, view = units_view(window, sources)
    controller.select(unit=20)
    controller.wait_until_idle()
    window.resize(1280, 620)
    controller.wait_until_idle()
    line = view.table.visualRect(view.table.model().index(20, 0))
    assert view.table.viewport().rect().contains(line)


def test_keys_select_a_span(window):
    controller, view = units_view(window)
    for key in (Key.Key_Right, Key.Key_S, Key.Key_Right, Key.Key_Right):
        press(window, key)
    assert view.matches.heading.text() == "SPANS LIKE STEPS 1 TO 3"
    press(window, Key.Key_Home)
    controller.set_second_cursor(59)
    controller.wait_until_idle()
    assert view.matches.note.text().startswith("Select a shorter span")


def test_silencing_fills_in_stops_and_goes_on(window, monkeypatch):
    silenced, real = [], silencing.apply_probes

    def stop_at_the_fourth(layer, probes):
        silenced.extend(int(name.removeprefix("silence_")) for name in probes)
        if len(silenced) == 4:
            raise CancelledError
        return real(layer, probes)

    monkeypatch.setattr(silencing, "apply_probes", stop_at_the_fourth)
    monkeypatch.setattr(tasks, "PUBLISH_SECONDS", 0)
    controller, view = units_view(window)
    assert "Silenced 3 of 6 in float, on all 5 sequences" in view.status.text()
    view.table.sort(titles(view.table).index("Silenced"), True)
    assert view.table.order[3:].tolist() == [3, 4, 5]
    view.work.click()
    assert view.work.text() == "Stop"
    view.work.click()
    controller.wait_until_idle()
    assert (view.work.text(), len(silenced)) == ("Continue", 4)
    view.work.click()
    controller.wait_until_idle()
    assert (silenced, view.work.isVisible()) == ([0, 1, 2, 3, 3, 4, 5], False)
    controller.set_settings(Settings(precision="int8"), "Precision")
    controller.wait_until_idle()
    assert len(silenced) == 7  # the float model is still the same


def test_text_is_coloured_selected_and_saved(window, tmp_path):
    controller, view = units_view(window, typed(STORY))
    controller.select(signal="cell", unit=QUOTE_UNIT)
    controller.wait_until_idle()
    _, *rows = view.text.plotted_rows()
    assert [value for *_, value in rows] == recorded(controller, "cell")[:, QUOTE_UNIT].tolist()
    first, last = STORY.index('"a grey'), STORY.index('". a fox') - 1
    drag(view.text, *(view.text.box_of(step).center().toPoint() for step in (first, last)))
    assert view.table.order[0] == QUOTE_UNIT
    quoted = [row[-1] for row in view.matches.plotted_rows()[1:4]]
    assert sorted(quoted) == ['"a grey owl', '"a maid', '"old king']
    picture, corner = view.text.grab().toImage(), QPoint(1, 1)
    inside, outside = (
        picture.pixelColor(view.text.box_of(step).topLeft().toPoint() + corner)
        for step in (first + 2, first - 1)
    )
    assert (inside.red() > inside.blue()) != (outside.red() > outside.blue())

    export.save_picture(view, tmp_path / "units.svg")
    assert ">Half-life<" in (svg := (tmp_path / "units.svg").read_text())
    assert ">&lt;unk&gt;<" in svg
    export.write_csv(export.plotted_rows(view), tmp_path / "units.csv")
    best = next(csv.DictReader((tmp_path / "units.csv").read_text("utf-8-sig").splitlines()))
    assert int(best["unit"]) == QUOTE_UNIT
    assert float(best["half_life_steps"]) == view.results.figures.value.half_life[QUOTE_UNIT]


def test_a_long_text_is_shown_by_the_page_of_the_cursor(window, monkeypatch):
    monkeypatch.setattr(text, "PAGE_TOKENS", 30)
    controller, view = units_view(window, typed(STORY))
    controller.set_cursor(45)
    controller.wait_until_idle()
    assert "".join(token for _, token, _ in view.text.plotted_rows()[1:15]) == STORY[30:44]
    QTest.mouseClick(view.text, LEFT, pos=view.text.box_of(33).center().toPoint())
    assert (controller.cursor, view.text.accessibleDescription()[-14:]) == (33, "steps 30 to 59")


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        ("ab cd efg", ["ab cd ", "efg"]),
        ("a bcdefghij k", ["a ", "bcdefg", "hij k"]),
        ("a\n\nb cdefg", ["a\n", "\n", "b ", "cdefg"]),
    ],
)
def test_lines_break_between_words_where_they_can(given, lines):
    numbers, lefts = wrap([1] * len(given), [c * c.isspace() for c in given], 6)
    assert ["".join(np.array([*given])[numbers == k]) for k in range(numbers[-1] + 1)] == lines
    assert lefts.tolist() == [k for line in lines for k in range(len(line))]

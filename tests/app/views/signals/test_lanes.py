"""Arranging lanes, and finding one's way along the time axis."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gatescope_app.views.signals.markers import MarkerDialog
from gatescope_app.views.signals.run_until import UntilDialog
from tests.support.plots import lane, point, shown
from tests.support.window import dialog, open_layer, press

LEFT, Key, Keys = Qt.MouseButton.LeftButton, Qt.Key, Qt.KeyboardModifier


@pytest.fixture
def view(window):
    open_layer(window, steps=100, units=8)
    return shown(window, "gates")


def drag(view, start, end):
    plots = view.figure.viewport()
    QTest.mousePress(plots, LEFT, pos=start)
    QTest.mouseMove(plots, end)
    QTest.mouseRelease(plots, LEFT, pos=end)
    view.figure.settle()


def names(view):
    return [one.name for one in view.figure.lanes]


def test_lanes_are_moved_and_resized_by_dragging(view):
    cell, first = lane(view, "cell"), names(view)
    drag(view, QPoint(30, int(cell.y()) + 10), QPoint(30, 8))
    assert names(view) == ["cell", *(name for name in first if name != "cell")]
    before = [one.area.height() for one in view.figure.lanes]
    edge = QPoint(300, int(cell.geometry().bottom()) + 2)
    drag(view, edge, edge + QPoint(0, 15))
    grown = [one.area.height() - old for one, old in zip(view.figure.lanes, before, strict=True)]
    assert grown[:2] == pytest.approx([15, -15], abs=3)
    assert max(map(abs, grown[2:])) <= 1
    assert view.controller.selection.signal == "output"


def test_lanes_are_arranged_by_key_in_one_view_and_outlast_an_edit(window, view):
    first, height = names(view), lane(view, "output").area.height()
    press(window, Key.Key_Up, Keys.AltModifier)
    press(window, Key.Key_Up, Keys.AltModifier | Keys.ShiftModifier)
    assert names(view).index("output") == first.index("output") - 1
    assert lane(view, "output").area.height() > 1.2 * height
    press(window, Key.Key_H)
    view.controller.edit({"layer0.projection": True})
    assert "output" not in names(shown(window, "gates"))
    assert "hidden" in names(view)
    assert "output" in names(shown(window, "traces"))
    menu = shown(window, "gates").lane_button.menu()
    menu.aboutToShow.emit()
    (unticked,) = (a for a in menu.actions() if a.isCheckable() and not a.isChecked())
    unticked.trigger()
    assert "output" in names(view)
    press(window, Key.Key_H, Keys.ShiftModifier)
    assert [name for name in names(view) if name != "hidden"] == first


def test_the_overview_and_the_cursors_flag_lead_back(view):
    controller, stack = view.controller, view.figure
    assert stack.overview.area.isEmpty()
    controller.set_cursor(15)
    controller.set_time_range(10, 30)
    stack.settle()
    assert len(stack.overview.curve.values) == 100
    held = stack.overview.in_sight().center().toPoint() + QPoint(9, 0)
    drag(view, held, held + QPoint(round(stack.overview.area.width() / 2), 0))
    assert controller.time_range == pytest.approx((60, 80), abs=0.2)
    QTest.mouseClick(stack.viewport(), LEFT, pos=stack.overlay().flag(15).center().toPoint())
    assert controller.time_range == pytest.approx((5.5, 25.5))
    assert controller.cursor == 15
    controller.set_time_range(0, 100 - 1e-9)
    stack.settle()
    assert stack.overview.area.isEmpty()


def test_the_cursor_is_grabbed_from_beside_its_line(view):
    view.controller.set_cursor(40)
    cell = lane(view, "cell")
    drag(view, point(cell, 40) + QPoint(7, 0), point(cell, 70))
    assert (view.controller.cursor, view.controller.is_zoomed) == (70, False)


def test_a_double_click_enlarges_and_selects_nothing(view):
    controller, at = view.controller, point(lane(view, "cell"), 57, 5)
    before = controller.selection, controller.cursor
    QTest.mouseClick(view.figure.viewport(), LEFT, pos=at)
    QTest.mouseDClick(view.figure.viewport(), LEFT, pos=at)
    QTest.mouseRelease(view.figure.viewport(), LEFT, pos=at)
    assert view.figure.enlarged is lane(view, "cell")
    assert (controller.selection, controller.cursor) == before


def test_markers_are_named_visited_and_kept_by_sequence(window, view):
    controller = view.controller
    for step, name in ((60, "<b>late"), (20, " ")):
        controller.set_cursor(step)
        window.commands["Mark This Step"].trigger()
        asking = dialog(window, MarkerDialog)
        asking.name.setText(name)
        asking.accept()
    assert controller.marked_steps == {20: "Marker 2", 60: "<b>late"}
    for command, step in (("Next", 60), ("Next", 20), ("Previous", 60)):
        window.commands[f"{command} Marker"].trigger()
        assert controller.cursor == step
    window.commands["Remove Nearest Marker"].trigger()
    for sequence, marked in ((1, {}), (0, {20: "Marker 2"})):
        controller.select(sequence=sequence)
        controller.wait_until_idle()
        assert controller.marked_steps == marked


def test_run_until_moves_on_from_the_first_step(window, view):
    window.commands["Error Above a Limit"].trigger()
    asking = dialog(window, UntilDialog)
    asking.value.setValue(0)
    asking.accept()
    view.controller.wait_until_idle()
    assert view.controller.cursor == 1

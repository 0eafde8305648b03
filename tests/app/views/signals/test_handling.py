import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QMenu

from gatescope.errors import WriteError
from gatescope_app.shell import export
from gatescope_app.views.signals.run_until import UntilDialog
from tests.support.plots import lane, point, scroll, shown, traces
from tests.support.window import dialog, open_layer

LEFT, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def view(window):
    open_layer(window, steps=100, units=8)
    return shown(window, "gates")


def test_a_click_selects_and_hovering_reads_out(view, qtbot):
    controller, at = view.controller, point(lane(view, "forget gate"), 57, 5)
    qtbot.mouseClick(view.figure.viewport(), LEFT, pos=at)
    selection = controller.selection
    assert (selection.signal, selection.unit, controller.cursor) == ("forget_gate", 5, 57)
    qtbot.mouseMove(view.figure.viewport(), point(lane(view, "output"), 20, 2))
    where, value, *_ = view.figure.crosshair[1]
    code = str(traces(controller)[0]["output"][0, 20, 2]).replace("-", "−")
    assert where == "output, unit 2, step 20"
    assert value.startswith("quantized")
    assert value.endswith(f"(code {code})")
    qtbot.mouseClick(view.figure.viewport(), LEFT, SHIFT, point(lane(view, "cell"), 80, 1))
    assert (controller.cursor, controller.second_cursor, controller.selection.unit) == (57, 80, 5)


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(view, qtbot):
    controller, stack, at = view.controller, view.figure, point(lane(view, "cell"), 70, 3)
    held = stack.time_at(at.x())
    scroll(view, at, 4)
    start, stop = controller.time_range
    assert stop - start == pytest.approx(100 * 0.8**4)
    assert stack.time_at(at.x()) == pytest.approx(held)
    target = at + QPoint(60, 0)
    qtbot.mousePress(stack.viewport(), LEFT, pos=at)
    qtbot.mouseMove(stack.viewport(), target)
    qtbot.mouseRelease(stack.viewport(), LEFT, pos=target)
    assert stack.time_at(target.x()) == pytest.approx(held)
    assert controller.cursor == 0
    assert lane(view, "cell").picture.start == int(controller.time_range[0])


def test_the_wheel_works_before_new_lanes_are_painted(view):
    at = point(lane(view, "cell"), 70, 3)
    view.state.set(input_style="waveform")
    scroll(view, at, 1)
    assert view.controller.time_range == pytest.approx((14.1, 94.1), abs=0.1)


def test_control_and_the_wheel_zoom_along_the_units(window, view):
    scroll(view, point(lane(view, "cell"), 50, 7), 3, Qt.KeyboardModifier.ControlModifier)
    assert lane(view, "output").order.tolist() == [4, 5, 6, 7]
    window.commands["Zoom to Fit"].trigger()
    assert len(lane(view, "output").order) == 8


def test_events_are_visited_in_turn(window, view):
    controller = view.controller
    controller.edit({"layer0.cell_clip": 1.0})
    controller.wait_until_idle()
    trace = traces(controller)[0]
    steps = np.flatnonzero(np.any([trace.events(name)[0].any(axis=1) for name in trace], axis=0))
    controller.set_cursor(steps[0])
    for command, step in (("Next", steps[1]), ("Next", steps[2]), ("Previous", steps[1])):
        window.commands[f"{command} Event"].trigger()
        controller.wait_until_idle()
        assert controller.cursor == step


def test_run_until_a_gate_passes_a_value(window, view):
    controller = view.controller
    controller.select(signal="forget_gate")
    gate = traces(controller)[0].real("forget_gate")[0]
    for value in (float(np.quantile(gate, 0.99)), 2):
        window.commands["Gate Past a Value"].trigger()
        asking = dialog(window, UntilDialog)
        asking.value.setValue(value)
        value = asking.value.value()
        asking.accept()
        controller.wait_until_idle()
        if value < 2:
            assert controller.cursor == 1 + np.flatnonzero((gate[1:] > value).any(axis=1))[0]
    assert "is above 2 at no step" in window.stage.banner.message.text()


def test_probes_from_the_menus(window, view):
    controller = view.controller
    assert "Select a gate" in window.commands["Force Gate Shut"].toolTip()
    controller.select(signal="forget_gate", unit=4)
    window.commands["Force Gate Shut"].trigger()
    values = lane(shown(window, "gates"), "forget gate").picture.values
    assert np.flatnonzero(~values.any(axis=0)).tolist() == [4]
    view.pointer.menu_wanted.emit(lane(view, "cell"), 6, QPoint())
    menu = dialog(view, QMenu)
    next(action for action in menu.actions() if action.text() == "Silence Unit 6").trigger()
    menu.close()
    assert not lane(shown(window, "gates"), "output").picture.values[:, 6].any()
    window.commands["Remove All Probes"].trigger()
    assert not controller.settings.edits


def test_pictures(window, view, tmp_path):
    export.save_picture(view, tmp_path / "a.png")
    assert QImage(str(tmp_path / "a.png")).size() == export.picture_size(view) * 2
    export.save_picture(view, tmp_path / "a.svg")
    svg = ElementTree.parse(tmp_path / "a.svg")
    texts = [text.text.strip() for text in svg.findall(".//{*}text")]
    assert {"forget gate", "step"} <= set(texts)
    assert texts[0].startswith("Gates, quantized")
    assert "what-if" in texts[0]
    window.commands["Copy Picture"].trigger()
    assert QGuiApplication.clipboard().image().size() == export.picture_size(view) * 2
    QGuiApplication.clipboard().clear()
    with pytest.raises(WriteError):
        export.save_picture(view, tmp_path / "missing" / "a.png")


def saved_rows(view, path):
    export.write_csv(export.plotted_rows(view), path)
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_plotted_data_as_csv(view, tmp_path):
    view.controller.set_time_range(10, 20)
    header, *rows = saved_rows(view, tmp_path / "a.csv")
    assert header == ["plot", "series", "step", "steps", "unit", "units", "value"]
    cells = {(int(row[2]), int(row[4])): np.float32(row[6]) for row in rows if row[0] == "cell"}
    cell = traces(view.controller)[0].real("cell")[0]
    assert cells == {(step, unit): cell[step, unit] for step in range(10, 20) for unit in range(8)}


def test_every_view_saves_a_table_and_a_drawing(window, tmp_path):
    controller = open_layer(window, steps=12, units=4)
    for name in window.view_names:
        controller.show_view(name)
        controller.wait_until_idle()
        assert saved_rows(window.view(name), tmp_path / "a.csv")[0], name
        assert b"<svg" in export.render_svg(window.view(name)), name


def test_saved_text_is_no_formula(tmp_path):
    export.write_csv([("=curve", "-1.5", -2)], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8-sig").strip() == "'=curve,-1.5,-2"

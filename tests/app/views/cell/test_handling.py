"""The diagram and the inspector in the real window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtTest import QTest

from gatescope_app.models.preferences import Preferences
from gatescope_app.shell import export
from gatescope_app.views.cell import snapshot_builder
from gatescope_app.views.cell.geometry import FULL
from gatescope_app.views.cell.snapshot_service import PATIENCE_MILLISECONDS
from gatescope_app.widgets import theme
from tests.support.cells import docked, node, place_of
from tests.support.window import diagnose_only_when_asked, open_layer, press, wait

Key = Qt.Key


@pytest.fixture
def controller(window):
    return open_layer(window)


@pytest.fixture
def snapshots(window, monkeypatch):
    """The step of every snapshot taken, and whether that was a worker's doing."""
    taken, take = [], snapshot_builder.take_snapshot

    def note(request):
        taken.append((request.step, window.controller.scheduler.is_working))
        return take(request)

    monkeypatch.setattr(snapshot_builder, "take_snapshot", note)
    return taken


def cell_view(window):
    window.controller.show_view("cell")
    window.controller.wait_until_idle()
    return window.view("cell")


def red_pixels(canvas, key):
    area = canvas.page.transform.mapRect(node(canvas, key).rect).toRect()
    image, red = canvas.grab(area).toImage(), QColor(theme.current().danger)
    places = ((x, y) for x in range(image.width()) for y in range(image.height()))
    return sum(image.pixelColor(*place) == red for place in places)


def test_both_docks_follow_the_cursor_with_one_snapshot_from_a_worker(
    window, controller, snapshots
):
    canvas, inspector = docked(window, "cell").figure, docked(window, "arithmetic")
    assert canvas.width() == pytest.approx(290, abs=12)
    controller.select(unit=5)
    controller.wait_until_idle()
    snapshots.clear()
    press(window, Key.Key_Right)
    assert snapshots == [(1, True)]
    assert canvas.snapshot.place == inspector.head.title == "unit 5, step 1"
    code = controller.preview.recording.reading("output", 1, 5).code
    assert canvas.snapshot.values["output"].code == code
    assert inspector.list.stages.entries[-1].line.value.code == code
    assert inspector.list.horizontalScrollBar().maximum() == 0


def test_hidden_parts_do_no_work_and_catch_up(window, controller, snapshots):
    canvas = docked(window, "cell").figure
    window.docks["cell"].hide()
    window.docks["arithmetic"].hide()
    controller.set_cursor(9)
    controller.wait_until_idle()
    assert not snapshots
    window.docks["cell"].show()
    assert canvas.snapshot.step == 9  # at once, though its numbers have yet to come
    controller.wait_until_idle()
    assert canvas.snapshot.values
    assert [step for step, _ in snapshots] == [9]


def test_a_covered_dock_rests_until_it_is_raised(window, controller):
    inspector = docked(window, "arithmetic")
    docked(window, "findings")
    controller.set_cursor(9)
    controller.wait_until_idle()
    assert not inspector.isVisible()
    assert docked(window, "arithmetic").isVisible()


def test_a_drag_asks_seldom_and_ends_on_its_last_value(window, controller, snapshots):
    diagnose_only_when_asked(window)  # waiting for it would let time pass
    canvas = docked(window, "cell").figure
    snapshots.clear()
    for clip in (0.3, 0.2, 0.01):
        controller.edit({"layer0.cell_clip": clip}, dragging=True)
        controller.wait_until_idle()
    assert len(snapshots) == 1
    controller.end_drag()
    controller.wait_until_idle()
    assert len(snapshots) == 2
    assert abs(canvas.snapshot.values["cell"].subject) <= 0.0101


def test_outdated_numbers_go_while_new_ones_are_slow(window, controller):
    canvas = docked(window, "cell").figure
    controller.scheduler.advance(1000)
    controller.set_cursor(7)
    controller.scheduler.advance(PATIENCE_MILLISECONDS - 1)
    assert (canvas.snapshot.step, bool(canvas.snapshot.values)) == (0, True)
    controller.scheduler.advance(1)
    assert (canvas.snapshot.step, bool(canvas.snapshot.values)) == (7, False)
    controller.wait_until_idle()
    assert (canvas.snapshot.step, bool(canvas.snapshot.values)) == (7, True)


def test_options_rewire_it_and_a_clip_turns_it_red(window, controller):
    canvas = cell_view(window).figure
    assert red_pixels(canvas, "cell") == 0
    options = {f"layer0.{name}": True for name in ("cifg", "peephole", "projection", "layer_norm")}
    controller.edit(options | {"layer0.cell_clip": 0.001})
    controller.select(step=8)
    controller.wait_until_idle()
    texts = {node.text for node in canvas.page.schematic.nodes}
    assert texts >= {"1 − f", "peephole", "projection", "layer norm", "clip"}
    assert "i[t] = 1 − f[t]" in canvas.accessibleDescription()
    assert red_pixels(canvas, "cell") > 50
    assert red_pixels(canvas, "forget_gate") == 0
    headings = [e.words for e in docked(window, "arithmetic").list.stages.entries if not e.line]
    assert {"cell, clip", "cell, clamp"} & set(headings)


def test_a_click_plots_and_the_pointer_reads_out(window, controller, qtbot):
    canvas, inspector = docked(window, "cell").figure, docked(window, "arithmetic")
    controller.show_view("error")
    # An earlier test may have left the pointer over a plot, and leaving that clears the readout.
    with qtbot.waitSignal(controller.readout_changed, check_params_cb=bool) as said:
        QTest.mouseMove(window.windowHandle(), canvas.mapTo(window, place_of(canvas, "candidate")))
    assert said.args[0].startswith("candidate: ")
    assert "Q0.15" in said.args[0]
    QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place_of(canvas, "candidate"))
    assert (controller.selection.signal, controller.workspace.view) == ("candidate", "gates")
    assert inspector.list.top_group == "candidate"
    controller.edit({"layer0.layer_norm": True})
    controller.wait_until_idle()
    assert inspector.list.top_group == "candidate"


def test_the_keyboard_plots_beneath_the_large_diagram(window, controller):
    view = cell_view(window)
    view.figure.setFocus()
    press(window, Key.Key_Right)
    press(window, Key.Key_Right)
    press(window, Key.Key_Return)
    assert controller.cursor == 0
    assert controller.selection.signal == "forget_gate"
    assert controller.workspace.view == "cell"
    assert view.strip.isVisible()
    press(window, Key.Key_Escape)
    press(window, Key.Key_Right)
    assert controller.cursor == 1


def test_it_animates_only_during_play(window, controller):
    canvas = docked(window, "cell").figure
    press(window, Key.Key_Right)
    assert not canvas.is_animating
    window.transport.play()
    wait(window, 300)
    assert canvas.is_animating
    window.transport.pause()
    wait(window, 33)
    assert not canvas.is_animating


def test_the_dock_steps_aside_for_the_view_but_is_remembered(make_window):
    preferences = Preferences()
    window = make_window(preferences)
    controller = open_layer(window)
    cell_view(window)
    assert window.docks["cell"].isHidden()
    controller.show_view("gates")
    assert window.docks["cell"].isVisible()
    cell_view(window)
    window.close_without_asking()
    assert make_window(preferences).docks["cell"].isVisible()


def test_it_exports_as_vectors_pixels_and_a_table(window, controller):
    view = cell_view(window)
    svg = export.render_svg(view).decode()
    assert "forget gate" in svg
    assert "<image" not in svg
    export.copy_picture(view)
    assert QGuiApplication.clipboard().image().width() == 2 * view.figure.width()
    rows = {row[0]: row for row in view.plotted_rows()}
    assert rows["cell"][1] == controller.preview.recording.reading("cell", 0, 0).code


def test_an_exported_gate_is_only_as_full_as_it_is_open(window, controller):
    view = cell_view(window)
    renderer = QSvgRenderer(export.render_svg(view))
    image = QImage(export.picture_size(view), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        renderer.render(painter)
    page, caption = view.figure.page, image.height() - view.figure.height()
    tank = next(n for n in page.schematic.nodes if (n.shape, n.key) == ("gate", "input_gate"))
    inside = (
        page.transform.mapRect(tank.rect.adjusted(10, 4, 0, -4)).toRect().translated(0, caption)
    )
    top, bottom = (image.pixelColor(at) for at in (inside.topLeft(), inside.bottomLeft()))
    assert top.lightness() > bottom.lightness() + 30


def test_stages_copy_as_a_table(window, controller):
    inspector = docked(window, "arithmetic")
    stages = inspector.list.stages

    def copied():
        return [line.split("\t") for line in QGuiApplication.clipboard().text().splitlines()]

    inspector.copy_all()
    assert len(copied()) == 1 + sum(entry.line is not None for entry in stages.entries)
    inspector.list.setFocus()
    inspector.list.setCurrentIndex(stages.heading("cell"))
    press(window, Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    header, *rows = copied()
    assert {row[0] for row in rows} == {"cell"}
    last, reading = (
        dict(zip(header, rows[-1], strict=True)),
        controller.preview.recording.reading("cell", 0, 0),
    )
    assert (int(last["integer"]), float(last["value"])) == (reading.code, reading.variant)
    press(window, Key.Key_Return)
    assert controller.selection.signal == "cell"


def test_an_inspector_behind_another_tab_does_no_work(window, controller, snapshots):
    window.docks["cell"].hide()
    docked(window, "findings")
    controller.set_cursor(4)
    controller.wait_until_idle()
    assert not snapshots
    assert docked(window, "arithmetic").head.title == "unit 0, step 4"


def test_a_presentation_begun_in_the_view_neither_shows_nor_loses_the_dock(window, controller):
    canvas = cell_view(window).figure
    usual = canvas.page.scale
    press(window, Key.Key_F11)
    assert canvas.page.scale * canvas.page.sizes.type_size > usual * FULL.type_size
    controller.show_view("gates")
    assert window.docks["cell"].isHidden()
    press(window, Key.Key_F11)
    assert window.docks["cell"].isVisible()

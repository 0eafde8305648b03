"""Turning pages, callouts, and the user's own work around a lesson."""

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from gatescope_app.shell import export
from gatescope_app.shell.transport import Transport
from gatescope_app.views.lessons.library import course, lesson
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets.plot_stack import PlotStack
from tests.support.freshness import shown_data
from tests.support.lessons import SMALL, bubbles, changed_copy, open_small, visit
from tests.support.window import (
    answer,
    banner,
    choose,
    drop,
    open_layer,
    press,
    shown_docks,
    wait,
)

Key, Modifier = Qt.Key, Qt.KeyboardModifier


def test_the_clicker_turns_pages_and_never_changes_the_data(window):
    player, controller, seen = open_small(window), window.controller, []
    for key in [Key.Key_PageUp] + [Key.Key_PageDown] * 4 + [Key.Key_PageUp] * 3:
        window.transport.sequence.box.setFocus()  # which would take these keys for itself
        press(window, key)
        seen.append((*player.place[1:], controller.selection.sequence))
    pages = [(0, False, 0), (1, False, 1), (1, True, 1), (2, False, 0)]
    assert seen == [pages[k] for k in (0, 1, 2, 3, 3, 2, 1, 0)]
    assert window.focusWidget() is window.stage
    press(window, Key.Key_PageDown, Modifier.ShiftModifier)
    assert controller.selection.sequence == 1
    press(window, Key.Key_W, Modifier.ControlModifier)
    press(window, Key.Key_PageDown)
    assert controller.selection.sequence == 2


def test_the_answer_waits_for_its_click(window):
    bar = open_small(window, 1).bar
    assert "The input gate" not in bar.text.text() + bar.exercise.text()
    bar.controls.rows["layer0.cifg"].switch.click()
    window.controller.wait_until_idle()
    assert window.controller.preview.settings.edits == {"layer0.cifg": True}
    assert bar.next.text() == "Show Answer"
    bar.next.click()
    assert "The input gate" in bar.exercise.text()
    assert list(bubbles(window)) == ["Coupled"]
    QTest.mouseClick(bar.marks, Qt.MouseButton.LeftButton, pos=bar.marks.rect().topRight())
    assert bar.progress.text() == "3 of 3"


def test_a_changed_scene_is_named_and_offered_back(window):
    bar = open_small(window).bar
    assert not bar.reset.isVisible()
    press(window, Key.Key_Right)
    assert bar.reset.isVisible()
    assert bar.note.text() == "You have changed the scene."
    assert len(bubbles(window)) == 2
    press(window, Key.Key_Up)
    assert list(bubbles(window)) == ["On the map"]
    window.commands["Next Sequence"].trigger()
    assert bubbles(window) == {}
    press(window, Key.Key_Space)
    QTest.mouseClick(bar.reset, Qt.MouseButton.LeftButton)
    assert window.focusWidget() is window.stage
    assert len(bubbles(window)) == 2
    assert (bar.note.text(), window.controller.cursor) == ("A small lesson", 7)
    assert not window.part(Transport).is_playing
    assert not bar.reset.isVisible()


def test_callouts_hold_to_their_data_and_appear_in_pictures(window):
    open_small(window)
    view = window.view("gates")
    for size, zoom in (((1280, 720), (0, 30)), ((1000, 640), (8, 24))):
        window.resize(*size)
        window.controller.set_time_range(*zoom)
        bubble = bubbles(window)["On the map"]
        at = view.figure.mapFrom(window, bubble.target.center())
        lane = view.figure.lane_at(at.y())
        found = lane.name, int(view.figure.time_at(at.x())), lane.unit_at(at.y() - lane.y())
        assert found == ("cell", 12, 2)
        assert not bubble.box.intersects(bubble.target)
    picture = export.render_image(view)
    below_caption = QPointF(4, picture.height() / 2 - view.figure.height() + 4)
    inside = (view.figure.mapFrom(window, bubble.box.topLeft()) + below_caption) * 2
    assert picture.pixelColor(inside.toPoint()).name() == "#1c2129"
    assert b"On the map" in export.render_svg(view)
    window.controller.set_time_range(14, 24)
    assert list(bubbles(window)) == ["On the curve ["]


def test_the_course_runs_on_and_ticks_what_is_finished(window):
    player, (first, second, *_) = window.part(Player), course().values()
    start = window.commands[f"1  {first.title}"]
    start.trigger()
    assert not player.bar.back.isEnabled()
    assert not start.isChecked()
    player.bar.next.click()  # before the first step has opened
    window.controller.wait_until_idle()
    assert window.controller.selection == first.steps[1].scene.workspace.selection
    visit(window, second)
    player.bar.back.click()
    assert (player.place, player.bar.next.text()) == (first.places[-1], "Next Lesson")
    assert start.isChecked()
    assert window.preferences.finished_lessons == ("gates",)
    press(window, Key.Key_Right, Modifier.AltModifier)  # back, before the other has opened
    assert window.controller.session.name == "motions_rnn.h5"


def test_a_float_scene_shows_nothing_of_quantization(window):
    visit(window, lesson("gates"), 5, is_answer=True)
    window.controller.set_second_cursor(3)
    window.commands["Pin Run as A"].trigger()
    said = []
    for name in ("gates", "traces", "memory", "units", "cell"):
        window.controller.show_view(name)
        bubbles(window)
        view = window.view(name)
        said += [export.caption(view), *shown_data(window.status)]
        said += [export.render_svg(view).decode()] if name == "cell" else shown_data(window.stage)
        said += [lane.readout(5, 5) for s in view.findChildren(PlotStack) for lane in s.lanes]
    words = ("float", "sqnr", " db", "quantiz", "reference", "saturat", "difference", "rounding")
    assert [(word, text) for text in said for word in words if word in text.lower()] == []
    assert window.status.outputs.label.text() == "all 60: accuracy 25.0% (was 100.0%)"


def test_the_figures_return_with_an_integer_run_or_at_the_end(window):
    player = open_small(window, 2)
    assert window.status.sqnr.isVisible()
    visit(window, player.place.lesson)
    assert not window.status.sqnr.isVisible()
    player.bar.leave.click()
    window.controller.wait_until_idle()
    assert window.status.sqnr.isVisible()
    assert len(window.view("gates").figure.lanes) > 2


def own_work(window):
    controller = open_layer(window, kind="gru")
    controller.pins.add(controller.preview)
    controller.edit({"layer0.silence_1": True})
    controller.edit({"layer0.silence_2": True})
    controller.undo()
    controller.select(sequence=2, unit=5, step=11)
    controller.wait_until_idle()
    controller.mark(4, "mine")
    controller.set_time_range(3, 20)
    controller.show_view("traces")
    PlotState.of(controller).set(showing="change", lanes=("output",))
    window.docks["arithmetic"].hide()
    controller.wait_until_idle()
    return controller


def state_of(window):
    controller, document = window.controller, window.document
    history = controller.history.undo_title, controller.history.redo_title
    shown = shown_docks(window), PlotState.of(controller).options, window.windowTitle()
    return (
        controller.session,
        document.workspace,
        document.path,
        document.is_modified,
        history,
        shown,
    )


@pytest.mark.parametrize("is_saved", [False, True])
def test_leaving_brings_back_the_users_work_whole(window, tmp_path, config_folder, is_saved):
    controller = own_work(window)
    if is_saved:
        window.document.write(tmp_path / "mine.gatescope")
    before = state_of(window)
    player = open_small(window, 2)
    controller.edit({"layer0.peephole": True})
    window.commands["Save Workspace"].trigger()
    choose(window, tmp_path / "scene.gatescope")
    copies = [path.read_text() for path in config_folder.glob("recovery/*.gatescope")]
    assert ["silence_1" in copy for copy in copies] == [True] * (not is_saved)
    visit(window, lesson("gates"))
    player.go_to(lesson("forgetting"))
    player.bar.leave.click()  # while that is opening
    controller.wait_until_idle()
    assert state_of(window) == before
    assert len(controller.pins.ready) == 1
    assert not player.bar.isVisible()
    controller.redo()
    assert len(controller.settings.edits) == 2


@pytest.mark.parametrize("command", ["Quit", "Activity RNN"])
def test_unsaved_work_is_asked_about_before_anything_replaces_it(window, command):
    own_work(window)
    before = state_of(window)
    open_small(window)
    window.commands[command].trigger()
    answer(window, "Cancel")
    assert window.isVisible()
    assert state_of(window) == before


def test_opening_another_model_ends_the_lesson(window):
    before = shown_docks(window)
    player = open_small(window)
    window.commands["Activity RNN"].trigger()
    window.controller.wait_until_idle()
    assert player.place is None
    assert window.controller.session.name == "motions_rnn.h5"
    assert shown_docks(window) == before
    assert PlotState.of(window.controller).options.lanes == ()


def test_a_broken_lesson_changes_nothing(window, tmp_path):
    own_work(window)
    before = state_of(window)
    window.commands["Open Lesson"].trigger()
    choose(window, changed_copy(tmp_path, "sequence = 1", "sequence = 9"))
    assert "line 29: sequence is 9" in banner(window)
    assert state_of(window) == before
    drop(window, SMALL, tmp_path / "input.csv")
    assert "open it alone" in banner(window)


def test_what_only_the_run_can_show_is_reported_with_its_line(window, tmp_path):
    on_curve = 'lane = "unit", step = 20'
    for old, new, message in [
        ("unit = 3", "unit = 4", "line 7: unit is 4, but here it goes from 0 to 3"),
        ('lane = "cell"', 'lane = "cel"', "line 18: there is no lane 'cel'"),
        (on_curve, f'{on_curve}, curve = "this rum"', "line 19: there is no curve 'this rum'; did"),
        (on_curve, 'control = "Sequense"', "line 19: there is no control 'Sequense'; did"),
        (on_curve, 'control = "Sequence", row = "7"', "line 19: 'Sequence' has no row"),
        (on_curve, f'{on_curve}, curve = "this run"', ""),
        (on_curve, 'control = "Sequ"', ""),
    ]:
        drop(window, changed_copy(tmp_path, old, new))
        wait(window, 500)
        assert message in banner(window)
        assert bool(banner(window)) == bool(message)

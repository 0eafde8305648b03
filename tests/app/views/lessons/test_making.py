"""Making a lesson in the window, and taking it away as a GIF or a web page."""

import base64
import io
import re
import shutil

import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.data import DrawnInput
from gatescope_app.views.lessons import animation
from gatescope_app.views.lessons.band import LessonBand
from gatescope_app.views.lessons.editor import Editor
from gatescope_app.views.lessons.editor_bar import CalloutDialog
from gatescope_app.views.lessons.filming import Filming, stage_area
from gatescope_app.views.lessons.lesson import Callout
from gatescope_app.views.lessons.lesson_file import read_lesson
from gatescope_app.views.lessons.player import Player
from tests.support.lessons import bubbles, changed_copy, open_small
from tests.support.window import (
    answer,
    banner,
    choose,
    diagnose_only_when_asked,
    dialog,
    drop,
    open_layer,
    open_sample,
    press,
    wait,
)

LEFT = Qt.MouseButton.LeftButton
MARKUP = "<img src=x onerror=alert(1)> & h_{t}"


def click(window, name):
    QTest.mouseClick(window.part(Editor).bar.buttons[name], LEFT)
    window.controller.wait_until_idle()


def capture(window, title, **paragraphs):
    click(window, "capture")
    QTest.keyClicks(window.focusWidget(), title)
    for name, text in paragraphs.items():
        QTest.keyClicks(window.part(Editor).bar.paragraphs[name], text)


def point(window, words, start, end=None):
    """Add a callout by clicking, or dragging between, points of the window."""
    click(window, "callout")
    QTest.mousePress(window.windowHandle(), LEFT, pos=start)
    QTest.mouseRelease(window.windowHandle(), LEFT, pos=end or start)
    wording = dialog(window, CalloutDialog)
    QTest.keyClicks(wording.words, words)
    wording.accept()
    window.activateWindow()
    window.controller.wait_until_idle()


def on_map(window, name, step, unit):
    stack = window.view("gates").figure
    stack.settle()
    lane = stack.all_lanes[name]
    return stack.mapTo(window, QPoint(lane.x_of(step + 0.5), lane.y() + lane.row_of(unit)))


def titles(window):
    return [step.title for step in window.part(Editor).draft.steps]


def test_three_steps_are_made_reopened_and_presented_with_one_key(window, make_window, tmp_path):
    (folder := tmp_path / "course").mkdir()
    recall, controller = sample("recall"), window.controller
    drop(window, *(shutil.copy(path, folder / path.name) for path in (recall.model, recall.input)))
    window.commands["Make a Lesson"].trigger()
    controller.select(step=6, unit=6)
    capture(window, "The cue", text=MARKUP)
    point(window, "Here", on_map(window, "input", 5, 2), on_map(window, "input", 7, 2))
    controller.show_view("cell")
    capture(window, "The cell", question="And with CIFG?", answer="It changes.")
    window.part(Editor).bar.pages.setCurrentRow(2)
    controller.edit({"layer0.cifg": True})
    controller.wait_until_idle()
    click(window, "recapture")
    controller.select(sequence=3)
    controller.wait_until_idle()
    capture(window, "Another cue")
    click(window, "save")
    choose(window, folder / "mine.toml")
    click(window, "close")
    assert (controller.settings.edits, controller.workspace.view) == ({}, "gates")

    window = make_window()
    drop(window, folder.rename(tmp_path / "moved") / "mine.toml")
    controller, bar, seen = window.controller, window.part(Player).bar, []
    assert str(tmp_path / "moved" / "mine.toml") in [
        entry.path for entry in window.preferences.recent
    ]
    press(window, Qt.Key.Key_F11)
    assert list(bubbles(window)) == ["Here"]
    assert window.part(Player).place.page.callouts == (Callout("Here", "input", 5, 7, 2),)
    assert bar.text.text() == "&lt;img src=x onerror=alert(1)&gt; &amp; h_{t}"
    for _ in range(4):
        edits, sequence = controller.preview.settings.edits, controller.preview.sequence
        seen.append((bar.title.text(), window.tabs.current, bool(edits), sequence))
        press(window, Qt.Key.Key_PageDown)
    assert seen == [
        ("The cue", "gates", False, 0),
        ("The cell", "cell", False, 0),
        ("The cell", "cell", True, 0),
        ("Another cue", "cell", True, 3),
    ]


def test_steps_are_reordered_and_deleted_and_never_lost_unasked(window, tmp_path):
    controller, editor = open_layer(window), window.part(Editor)
    window.commands["Make a Lesson"].trigger()
    for step, title in enumerate("abc"):
        controller.set_cursor(step)
        capture(window, title)
    click(window, "up")
    click(window, "up")
    assert (titles(window), controller.cursor) == (["c", "a", "b"], 2)
    click(window, "down")
    click(window, "delete")
    answer(window, "Delete")
    assert (titles(window), controller.cursor) == (["a", "b"], 1)
    click(window, "play")
    assert (editor.bar.isVisible(), window.part(Player).bar.title.text()) == (False, "a")
    assert window.part(LessonBand).height() == window.part(Player).bar.height() < 100
    window.part(Player).bar.leave.click()
    assert editor.bar.isVisible()
    window.close()
    answer(window, "Cancel")
    assert window.isVisible()
    window.close()
    answer(window, "Save")
    choose(window, tmp_path / "kept.toml")
    assert not window.isVisible()
    assert [step.title for step in read_lesson(tmp_path / "kept.toml").lesson.steps] == ["a", "b"]


def test_a_lesson_is_edited_in_place(window, tmp_path):
    path, editor = changed_copy(tmp_path, "Third", "Last"), window.part(Editor)
    drop(window, path)
    press(window, Qt.Key.Key_PageDown)
    window.commands["Edit This Lesson"].trigger()
    bubbles(window)
    canvas = window.view("cell").figure
    node = next(node for node in canvas.page.schematic.nodes if node.key == "cell.kept")
    point(
        window,
        "Kept",
        canvas.mapTo(window, canvas.page.transform.map(node.rect.center())).toPoint(),
    )
    box = window.transport.sequence.box
    point(window, "Which", box.mapTo(window, box.rect().center()))
    assert list(bubbles(window)) == ["Kept", "Which"]
    editor.bar.controls.aboutToShow.emit()
    actions = [action for part in editor.bar.controls.actions() for action in part.menu().actions()]
    next(action for action in actions if action.text() == "Peephole").trigger()
    click(window, "save")
    first, second, _ = read_lesson(path).lesson.steps
    assert second.callouts == (
        Callout("Kept", part="cell.kept"),
        Callout("Which", control="Sequence"),
    )
    assert second.controls == ("layer0.cifg", "layer0.peephole")
    assert first.claims["size"].says == "4"


def film(window, command, path):
    window.commands[command].trigger()
    choose(window, path)
    while any(filming.isVisible() for filming in window.findChildren(Filming)):
        wait(window, 33)


def test_a_scenes_panels_are_filmed_whole_and_its_diagram_has_room(window, tmp_path):
    cell = window.docks["cell"]
    open_layer(window)
    window.resizeDocks([cell], [100], Qt.Orientation.Vertical)
    drop(window, changed_copy(tmp_path, "unit = 3", 'panels = ["cell", "arithmetic"]'))
    assert stage_area(window).contains(cell.geometry())
    assert cell.height() > window.height() / 3


def test_a_played_run_becomes_a_gif(window, tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "MAX_FRAMES", 5)
    open_small(window)
    film(window, "Save Played Run as GIF", tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        assert (gif.n_frames, gif.width) == (5, 1280)
        assert gif.info["duration"] == 1200  # 30 steps at 5 a second
    assert window.controller.cursor == 7
    assert "run.gif" in banner(window)


@pytest.mark.parametrize("name", ["run.gif", "no folder/run.gif"])
def test_a_gif_that_is_cancelled_or_fails_leaves_nothing(window, tmp_path, name):
    open_layer(window, steps=4).set_cursor(2)
    filming = animation.GifFilming(window, tmp_path / name)
    filming.start()
    wait(window, 66)
    if name == "run.gif":
        filming.confirm.click()
    wait(window, 500)
    assert ("cannot be written" in banner(window)) == (name != "run.gif")
    assert window.controller.cursor == 2
    assert not list(tmp_path.rglob("*.gif"))


def test_a_lesson_becomes_one_page_whose_text_stays_text(window, tmp_path):
    text = changed_copy(tmp_path, "The input gate.", MARKUP.replace("{t}", "{{t}}")).read_text()
    for words in ("A small lesson", "Second", "Coupled"):
        text = text.replace(words, '\\"><script>')
    (tmp_path / "marked.toml").write_text(text)
    drop(window, tmp_path / "marked.toml")
    film(window, "Save Lesson as Web Page", tmp_path / "lesson.html")
    page = (tmp_path / "lesson.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<summary>Answer</summary>\n<p>&lt;img src=x onerror=alert(1)&gt; &amp; h_{t}" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(set(sources)) == 4
    for source in sources:
        with Image.open(
            io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,")))
        ) as picture:
            assert picture.width == 1280
    assert window.part(Player).place[1:] == (0, False)


def test_a_scene_holds_the_learning_views_pins_edits_and_typed_text(window, make_window, tmp_path):
    controller, editor = open_sample(window, "recall_rnn"), window.part(Editor)
    window.commands["Make a Lesson"].trigger()
    window.commands["Pin Run as A"].trigger()
    controller.open(Sources.of_sample(sample("recall_lstm")), keeps_pins=True)
    controller.wait_until_idle()
    controller.edit({"layer0.forget_gate_bias_shift": -2.0, "layer0.force_input_gate_3": 0.5})
    window.commands["Memory of Class"].trigger()
    controller.wait_until_idle()
    capture(window, "Memory")
    open_sample(window, "characters").draw(DrawnInput(text="a cat (who met a dog)"), "Typing")
    controller.show_view("units")
    controller.wait_until_idle()
    controller.set_cursor(6)
    controller.set_second_cursor(20)
    controller.wait_until_idle()
    view = window.view("units")
    view.table.sort(1, True)
    capture(window, "Units")
    bubbles(window)
    point(window, "Open", view.text.mapTo(window, view.text.box_of(6).center()).toPoint())
    editor.path = tmp_path / "all.toml"
    click(window, "save")

    window = make_window()
    diagnose_only_when_asked(window)
    drop(window, editor.path)
    ((pin, _),), controller = window.controller.pins.ready, window.controller
    assert (pin.model_name, len(controller.settings.edits)) == ("long_recall_rnn.onnx", 2)
    assert (window.view("memory").source.kind, controller.cursor) == ("class", 199)
    press(window, Qt.Key.Key_PageDown)
    assert list(bubbles(window)) == ["Open"]
    assert "".join(controller.preview.names.tokens) == "a cat (who met a dog)"
    assert window.view("units").table.order.tolist() == view.table.order.tolist()
    assert window.part(Player).bar.note.text() == "all"

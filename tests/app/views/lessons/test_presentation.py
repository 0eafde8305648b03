import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox

from gatescope_app.views.lessons.library import lesson
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.presentation import Presentation
from gatescope_app.widgets import theme
from tests.support.cli import run_cli
from tests.support.lessons import FILES, SMALL, changed_copy, open_small, visit
from tests.support.window import open_layer, press, shown_docks


def test_a_key_enters_and_escape_leaves(window):
    controller, presentation = open_layer(window), window.part(Presentation)
    before = shown_docks(window)
    press(window, Qt.Key.Key_F11)
    assert window.isFullScreen()
    assert theme.current().font_scale > 1
    assert shown_docks(window) == set()

    boxes = {box.text(): box for box in presentation.options.findChildren(QCheckBox)}
    assert [box.isVisible() for box in boxes.values()] == [True] * 4
    boxes["Peephole"].click()
    press(window, Qt.Key.Key_C, Qt.KeyboardModifier.AltModifier)
    assert controller.settings.edits == {"layer0.peephole": True, "layer0.cifg": True}
    assert boxes["CIFG"].isChecked()

    press(window, Qt.Key.Key_Escape)
    assert not window.isFullScreen()
    assert not presentation.options.isVisible()
    assert theme.current().font_scale == 1
    assert shown_docks(window) == before


def test_a_maximized_window_is_maximized_again(window):
    window.showMaximized()
    press(window, Qt.Key.Key_F11)
    press(window, Qt.Key.Key_Escape)
    assert window.windowState() == Qt.WindowState.WindowMaximized


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080)])
def test_large_type_fits_the_window(window, size):
    window.resize(*size)
    window.part(Presentation).enter(window.size())
    player = window.part(Player)
    player.go_to(lesson("calibration"), 2)  # with a panel, so the least room
    window.controller.wait_until_idle()
    assert window.size().toTuple() == size
    assert shown_docks(window) == {"findings"}
    for paragraph in (player.bar.text, player.bar.exercise):
        assert paragraph.height() >= paragraph.heightForWidth(paragraph.width())
    assert window.toolbar.sizeHint().width() <= window.width()
    assert window.menuBar().sizeHint().width() <= window.width()


def test_on_a_projector_the_plots_get_most_of_the_height(window):
    window.resize(1366, 768)
    window.part(Presentation).enter(window.size())
    visit(window, lesson("gates"))
    assert window.view("gates").figure.height() > 0.7 * window.height()
    visit(window, lesson("gates"), 2)
    assert window.view("cell").figure.page.sizes.is_full
    assert window.view("cell").strip.figure.lanes[0].name == "input"
    window.part(Player).bar.leave.click()
    assert window.toolbar.isVisible()


def test_the_panels_come_back_at_their_sizes(window):
    open_layer(window)
    before = window.docks["cell"].height()
    open_small(window)
    for key in (Qt.Key.Key_F11, Qt.Key.Key_Escape):
        press(window, key)
    window.part(Player).bar.leave.click()
    window.controller.wait_until_idle()
    assert window.docks["cell"].height() == pytest.approx(before, abs=2)


def test_the_users_own_layout_is_the_one_remembered(make_window):
    first = make_window()
    before = shown_docks(first)
    first.part(Player).go_to(lesson("gates"))
    first.part(Presentation).enter(first.size())
    first.commands["Close Lesson"].trigger()
    assert shown_docks(first) == set()
    first.part(Player).go_to(lesson("gates"))
    first.close()
    assert shown_docks(make_window(first.preferences)) == before


def test_screenshot_refuses_a_callout_that_points_at_nothing(qapp, tmp_path):
    path = changed_copy(tmp_path, "step = 20", 'step = 20, curve = "run Z"')
    status, _, errors = run_cli("screenshot", path, "--out", tmp_path / "lesson.png")
    assert status != 0
    assert "line 19: there is no curve 'run Z'" in " ".join(errors.split())


def test_screenshot_of_a_lesson(qapp, tmp_path):
    out = tmp_path / "lesson.png"
    options = ("--lesson", "gates", "--lesson-step", "2", "--present", "--size", "1280x720")
    assert run_cli("screenshot", "--out", out, *options)[0] == 0
    with Image.open(out) as picture:
        assert picture.size == (1280, 720)
    assert theme.current().font_scale == 1


def test_the_command_writes_a_lessons_page(qapp, tmp_path):
    out = tmp_path / "lesson.html"
    assert (
        run_cli("screenshot", FILES / "version_1.toml", "--out", out, "--size", "960x600")[0] == 0
    )
    assert out.read_text(encoding="utf-8").count("<img") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--lesson", "attention"), "there is no lesson"),
        (("--lesson", "gates", "--lesson-step", "40"), "past the last"),
        (("--lesson-step", "2"), "needs --lesson"),
        (("--lesson", SMALL, "--answer"), "step 1 has no answer"),
        ((SMALL, "--precision", "int8"), "brings its own"),
        (("--lesson", "gates", "--precision", "int8"), "brings its own"),
    ],
)
def test_screenshot_refuses(tmp_path, options, message):
    status, _, errors = run_cli("screenshot", "--out", tmp_path / "lesson.png", *options)
    assert status != 0
    assert message in errors

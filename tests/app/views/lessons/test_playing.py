"""Plays every lesson in the real window."""

import re

import pytest
from PySide6.QtCore import Qt

from gatescope_app.shell.transport import Transport
from gatescope_app.views.lessons.library import lesson, lessons
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.signals.state import PlotState
from tests.support.claims import agrees, measure
from tests.support.window import (
    answer,
    diagnose_only_when_asked,
    open_layer,
    open_sample,
    press,
    shown_docks,
)

ALT = Qt.KeyboardModifier.AltModifier


@pytest.fixture
def window(window):
    diagnose_only_when_asked(window)  # the lessons open whole samples
    return window


def visit(window, entry, index=0):
    window.part(Player).go_to(entry, index)
    window.controller.wait_until_idle()


def assert_shows(window, scene):
    """The controller limits what is out of range, so this also finds what does not exist."""
    controller, selection = window.controller, window.controller.selection
    assert controller.preview.settings == scene.settings
    assert window.tabs.current == scene.view
    assert shown_docks(window) == set(scene.panels)
    assert (selection.sequence, selection.signal) == (scene.sequence, scene.signal)
    assert (selection.unit, controller.cursor) == (scene.unit, scene.step)
    assert controller.second_cursor == scene.second_step
    first, last = scene.zoom or (0, controller.steps - 1)
    assert controller.time_range == (first, last + 1)
    assert [run.settings for _, run in controller.pins.ready] == (
        [scene.pin.settings] if scene.pin else []
    )
    if lanes := scene.plots.get("lanes"):
        assert len(window.view("gates").figure.lanes) == len(lanes)
    assert window.stage.banner.isHidden()
    assert not window.document.is_modified


def follow_links(window):
    """In the order of the text. Those that would open a dialog need only be ready."""
    paragraph = window.part(Player).bar.exercise
    for name in re.findall(r'href="([^"]+)"', paragraph.text()):
        assert window.commands[name].isEnabled(), name
        if not window.commands[name].text().endswith("…"):
            paragraph.linkActivated.emit(name)
            window.controller.wait_until_idle()


@pytest.mark.parametrize("entry", lessons(), ids=lambda entry: entry.name)
def test_the_window_shows_what_each_step_says(window, entry):
    """Backwards, and after the reader's meddling: no step may lean on the one before."""
    bar = window.part(Player).bar
    for index, step in reversed(list(enumerate(entry.steps))):
        visit(window, entry, index)
        assert_shows(window, step.scene)
        assert bar.progress.text() == f"{index + 1} of {len(entry.steps)}"
        assert bar.height() < window.tabs.height() / 3
        for name, claim in step.claims.items():
            measured = measure(window, claim)
            assert agrees(claim.says, measured), (step.title, name, measured)
            if claim.after:
                visit(window, entry, index)
        follow_links(window)
    assert window.size().toTuple() == (1280, 720)


def test_buttons_and_keys_turn_the_pages(window):
    player, (first, second, *_, final) = window.part(Player), lessons()
    window.commands[f"1  {first.title}"].trigger()
    assert not player.bar.back.isEnabled()
    player.bar.next.click()  # before the first step has opened
    window.controller.wait_until_idle()
    assert_shows(window, first.steps[1].scene)
    assert "<b>0.89</b>" in player.bar.text.text()
    press(window, Qt.Key.Key_PageDown)
    player.bar.reset.click()
    window.controller.wait_until_idle()
    assert_shows(window, first.steps[1].scene)
    press(window, Qt.Key.Key_Space)
    press(window, Qt.Key.Key_Right, ALT)
    assert player.place == (first, 2)
    assert not window.part(Transport).is_playing

    visit(window, second)
    player.bar.back.click()
    assert player.place == (first, len(first.steps) - 1)
    assert player.bar.next.text() == "Next Lesson"
    press(window, Qt.Key.Key_Right, ALT)  # back to the open model, before the other has opened
    assert_shows(window, second.steps[0].scene)

    visit(window, final, len(final.steps) - 1)
    assert not player.bar.next.isEnabled()


def test_starting_asks_before_discarding_edits(window):
    controller, player = open_layer(window), window.part(Player)
    controller.edit({"layer0.cifg": True})
    visit(window, lesson("gates"))
    answer(window, "Cancel")
    assert player.bar.isHidden()
    assert controller.settings.edits == {"layer0.cifg": True}

    visit(window, lesson("gates"))
    answer(window, "Discard")
    assert_shows(window, lesson("gates").steps[0].scene)


def test_edits_to_a_saved_workspace_are_asked_about_even_in_a_lesson(window, tmp_path):
    visit(window, lesson("gates"))
    window.document.write(tmp_path / "mine.gatescope")
    window.controller.edit({"layer0.cifg": True})
    visit(window, lesson("gates"), 1)
    answer(window, "Cancel")
    assert window.part(Player).place == (lesson("gates"), 0)
    assert window.document.is_modified


@pytest.mark.parametrize("ending", ["close", "open"])
def test_the_layout_returns_when_the_lesson_ends(window, ending):
    window.docks["arithmetic"].hide()
    before = shown_docks(window)
    visit(window, lesson("gates"))
    if ending == "close":
        press(window, Qt.Key.Key_W, Qt.KeyboardModifier.ControlModifier)
    else:
        open_sample(window, "rnn")
    assert window.part(Player).bar.isHidden()
    assert shown_docks(window) == before
    assert PlotState.of(window.controller).options.lanes == ()

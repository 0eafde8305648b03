"""Plays every lesson of the course in the real window, and measures what it says."""

import re

import pytest
from PySide6.QtCore import QPointF

from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.lessons.anchors import check_target
from gatescope_app.views.lessons.checking import WindowNames, check_names
from gatescope_app.views.lessons.lesson import LessonError
from gatescope_app.views.lessons.library import course, lesson
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.prose import SCENE_FIELDS, names_in, texts_of
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.widgets.table import Table
from tests.support.claims import agrees, measure
from tests.support.lessons import bubbles, visit
from tests.support.window import shown_docks

NAMES = re.compile(r"\b(int8|the four options)\b", re.IGNORECASE)
#: "Zero" and "one" are left out: they also serve as ordinary words.
NUMBER = re.compile(
    r"\d|\b(two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
    r"(twen|thir|for|fif|six|seven|eigh|nine)ty|dozen|hundred|thousand|half(?!-li[fv]e)|third|"
    r"quarter|tenth|twice)s?\b",
    re.IGNORECASE,
)


def unbacked_numbers(text):
    return [
        found.group() for found in NUMBER.finditer(NAMES.sub("", re.sub(r"\{[^{}]*\}", " ", text)))
    ]


def test_the_course_is_complete():
    assert " ".join(course()) == (
        "gates forgetting gradient gru options text int8 saturation calibration microcontroller"
    )
    with pytest.raises(LessonError, match="there are gates, forgetting"):
        lesson("attention")


@pytest.mark.parametrize("name", course())
def test_every_figure_is_a_claim_and_every_claim_is_quoted(name):
    entry = lesson(name)
    paragraphs = [text for place in entry.places for _, text in texts_of(place)]
    headings = [entry.title, entry.summary, *(step.title for step in entry.steps)]
    assert [text for text in paragraphs + headings if unbacked_numbers(text)] == []
    assert set().union(*map(names_in, paragraphs)) - set(SCENE_FIELDS) == set(entry.claims)
    assert len(entry.claims) == sum(len(place.page.claims) for place in entry.places)
    assert not set(entry.claims) & set(SCENE_FIELDS)
    assert any(step.question and step.exercise and step.answer for step in entry.steps)
    assert sum(bool(place.page.callouts) for place in entry.places) > len(entry.places) / 2


def test_the_checks_catch_what_they_should():
    assert unbacked_numbers("In int8, {gate} is 0.5 after three steps.") == ["0", "5", "three"]
    assert agrees("−0.83", -0.826)
    assert agrees("4,992", 4992)
    assert agrees("81.5%", 0.815)
    assert not agrees("−0.83", 0.83)
    assert not agrees("25.1 dB", 25.16)
    assert not agrees("2", "8")


def assert_shows(window, place):
    """The controller limits what is out of range, so this also finds what does not exist."""
    controller, scene, bar = window.controller, place.page.scene, window.part(Player).bar
    wanted, viewpoint = scene.workspace, scene.viewpoint
    assert len(bubbles(window)) == len(place.page.callouts)
    for callout in place.page.callouts:
        check_target(callout, window, controller.preview, ())
    assert controller.preview.settings == wanted.settings
    assert (window.tabs.current, controller.selection) == (wanted.view, wanted.selection)
    assert shown_docks(window) == set(scene.panels)
    assert controller.cursor == viewpoint.cursor
    assert controller.second_cursor == viewpoint.second_cursor
    assert controller.time_range == (viewpoint.zoom or (0, controller.steps))
    pinned = [run.settings for _, run in controller.pins.ready]
    assert pinned == [pin.settings for pin in viewpoint.pins]
    assert window.part(Staging).capture().plots == scene.plots
    if wanted.view == "gates" and (lanes := scene.plots.get("lanes")):
        assert len(window.view("gates").figure.lanes) == len(lanes)
    assert tuple(bar.controls.rows) == place.step.controls
    assert bar.progress.text() == f"{place.number + 1} of {len(place.lesson.steps)}"
    assert (bar.note.text(), bar.reset.isVisible()) == (place.lesson.title, False)
    assert window.stage.banner.isHidden()
    assert not window.document.is_modified


def assert_no_heading_is_covered(window):
    for bubble in bubbles(window).values():
        if isinstance(table := bubble.host, Table):
            header = table.horizontalHeader()
            for section in range(header.count()):
                start = QPointF(header.sectionViewportPosition(section) + 12, header.height() / 3)
                assert not bubble.box.contains(header.mapTo(window, start)), bubble.text


def diagram_frame(window):
    canvas = window.view("cell").figure
    return canvas.mapTo(window, canvas.page.transform.map(QPointF())).toTuple(), canvas.page.scale


def follow_links(window):
    """In the order of the text. Those that would open a dialog need only be ready."""
    paragraph = window.part(Player).bar.exercise
    for name in re.findall(r'href="([^"]+)"', paragraph.text()):
        assert window.commands[name].isEnabled(), name
        if not window.commands[name].text().endswith("…"):
            paragraph.linkActivated.emit(name)
            window.controller.wait_until_idle()


@pytest.mark.parametrize("name", course())
def test_the_window_shows_what_each_page_says(window, name):
    """Backwards, and after the reader's meddling: no page may lean on the one before."""
    bar, heights, frames = window.part(Player).bar, set(), set()
    for place in reversed(lesson(name).places):
        check_names(place, WindowNames(window.commands, window.view_names, window.docks))
        visit(window, *place)
        if any(callout.row for callout in place.page.callouts):
            DiagnosisService.of(window.controller).run()  # as a user's window does by itself
        assert_shows(window, place)
        assert_no_heading_is_covered(window)
        heights.add(bar.height())
        if name == "options" and 1 <= place.number <= 4:
            frames.add(diagram_frame(window))
        for key, claim in place.page.claims.items():
            measured = measure(window, claim)
            assert agrees(claim.says, measured), (place.step.title, key, measured)
            if claim.after or claim.edits:
                visit(window, *place)
        follow_links(window)
    assert len(frames) == (name == "options")  # the diagram holds still through the options
    (height,) = heights
    assert height < window.tabs.height() / 3
    assert window.size().toTuple() == (1280, 720)

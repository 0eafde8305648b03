"""The lessons as data: their format, and that the prose states no figure of its own."""

import re
from string import Formatter

import pytest

from gatescope_app.views.lessons.bar import SCENE_FIELDS
from gatescope_app.views.lessons.library import LessonError, lesson, lessons, read_lesson
from tests.support.claims import agrees

NAMES = re.compile(r"\b(int8|the four options)\b", re.IGNORECASE)
#: "Zero" and "one" are left out: they also serve as ordinary words.
NUMBER = re.compile(
    r"\d|\b(two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
    r"(twen|thir|for|fif|six|seven|eigh|nine)ty|dozen|hundred|thousand|half|third|quarter|"
    r"tenth|twice)s?\b",
    re.IGNORECASE,
)
SMALL = """
version = 1
title = "Title"
summary = "Summary."
scene = { sample = "gru", unit = 3 }
[[steps]]
title = "First"
text = "Text."
try = "Try."
scene = { unit = 5 }
"""


def unbacked_numbers(text):
    prose = " ".join(literal for literal, *_ in Formatter().parse(text))
    return [found.group() for found in NUMBER.finditer(NAMES.sub("", prose))]


def fields(text):
    return {name for _, name, *_ in Formatter().parse(text) if name and not name.startswith("do[")}


def test_the_course_is_complete():
    names = ["gates", "forgetting", "options", "int8", "saturation", "calibration"]
    assert [entry.name for entry in lessons()] == names
    with pytest.raises(LessonError, match="there are gates, forgetting"):
        lesson("attention")


@pytest.mark.parametrize("entry", lessons(), ids=lambda entry: entry.name)
def test_every_figure_is_a_claim_and_every_claim_is_quoted(entry):
    paragraphs = [text for step in entry.steps for text in (step.text, step.exercise)]
    headings = [entry.title, entry.summary, *(step.title for step in entry.steps)]
    assert [text for text in paragraphs + headings if unbacked_numbers(text)] == []
    assert set().union(*map(fields, paragraphs)) - set(SCENE_FIELDS) == set(entry.claims)
    assert len(entry.claims) == sum(len(step.claims) for step in entry.steps)
    assert not set(entry.claims) & {*SCENE_FIELDS, "do"}


def test_the_checks_catch_what_they_should():
    assert unbacked_numbers("In int8, {gate} is 0.5 after three steps.") == ["0", "5", "three"]
    assert agrees("−0.83", -0.826)
    assert agrees("4,992", 4992)
    assert agrees("81.5%", 0.815)
    assert not agrees("−0.83", 0.83)
    assert not agrees("25.1 dB", 25.16)
    assert not agrees("2", "8")


def test_a_step_takes_the_rest_of_its_scene_from_the_lesson(tmp_path):
    path = tmp_path / "7-small.toml"
    path.write_text(SMALL)
    small = read_lesson(path)
    scene = small.steps[0].scene
    assert (small.name, scene.sample, scene.unit) == ("small", "gru", 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version is 2, not 1"),
        ("unit = 5", "units = 5", "unknown field `units`"),
        ('try = "Try."', "", "missing required field `try`"),
        ('"First"', "First", "line 7"),
    ],
)
def test_a_faulty_lesson_is_refused(tmp_path, old, new, message):
    path = tmp_path / "7-small.toml"
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(LessonError, match=message):
        read_lesson(path)

"""Reading and writing lessons."""

import shutil
import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from gatescope.api.samples import sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope.util.files import bundled
from gatescope.util.progress import silent
from gatescope_app.models.workspace import PinnedRun, Workspace, replace
from gatescope_app.views.lessons.checking import WindowNames, open_lesson
from gatescope_app.views.lessons.lesson import Lesson, LessonError, LessonStep, Scene
from gatescope_app.views.lessons.lesson_file import MAX_BYTES, read_lesson, write_lesson
from gatescope_app.views.lessons.library import course
from gatescope_app.views.lessons.prose import from_typed, plain_text, to_typed
from tests.support.lessons import FILES, SMALL, changed_copy

NAMES = WindowNames(["Next Sequence"], ["gates", "cell"], ["model"])


def test_a_scene_is_laid_over_the_lessons_and_an_answers_over_its_steps():
    first, second, third = read_lesson(SMALL).lesson.steps
    assert first.scene.workspace.sources == Sources(
        recipe=LayerSpec(units=4), signal=Signal("noise", 30, 3)
    )
    assert (first.scene.workspace.selection.unit, first.scene.viewpoint.cursor) == (3, 7)
    revealed = replace(second.scene.workspace, settings=Settings(edits={"layer0.cifg": True}))
    assert second.answer.scene.workspace == revealed
    assert third.scene.viewpoint.pins == (PinnedRun(Settings(precision="float32")),)


def test_the_manuals_example_opens(tmp_path):
    page = (bundled("docs") / "lessons.md").read_text(encoding="utf-8")
    (tmp_path / "a.toml").write_text(page.partition("```toml")[2].partition("```")[0])
    names = WindowNames(["Play"], ["gates"], [])
    assert len(open_lesson(tmp_path / "a.toml", names, silent).lesson.places) == 2


def test_version_1_opens_whole():
    old = open_lesson(FILES / "version_1.toml", NAMES, silent).lesson
    first, second = (step.scene for step in old.steps)
    assert first.workspace.sources == Sources(
        recipe=LayerSpec(units=4), signal=Signal("noise", 30, 2)
    )
    assert (first.viewpoint.zoom, first.plots) == ((0, 10), {"lanes": ("cell", "unit")})
    assert first.viewpoint.pins == (PinnedRun(Settings(precision="int8")),)
    assert (
        plain_text(old.steps[0].text, old.places[0]) == "Unit 3 at step 7, against step 2: 4 units."
    )
    assert (second.workspace.view, second.panels) == ("cell", ("model",))
    assert second.workspace.settings.edits == {"layer0.cifg": True}


def test_what_is_written_reads_the_same(tmp_path):
    fixtures = [read_lesson(path).lesson for path in FILES.iterdir()]
    for lesson in (*fixtures, *course().values()):
        write_lesson(lesson, tmp_path / "copy.toml")
        assert read_lesson(tmp_path / "copy.toml").lesson == lesson
    assert (tmp_path / "copy.toml").read_text(encoding="utf-8").startswith("version = 2\n")


def test_a_lesson_moves_with_its_files(tmp_path):
    (before := tmp_path / "before").mkdir()
    model = shutil.copy(sample("rnn").model, before / "my model.h5")
    step = LessonStep(title="Mine", scene=Scene(Workspace(Sources(model))))
    write_lesson(Lesson(title="Mine", steps=(step,)), before / "mine.toml")
    after = before.rename(tmp_path / "after")
    moved = read_lesson(after / "mine.toml").lesson.steps[0].scene.workspace.sources
    assert moved.model == after / "my model.h5"
    moved.model.unlink()
    with pytest.raises(LessonError, match=r"line 4: its model is not at .*my model\.h5"):
        read_lesson(after / "mine.toml")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("version = 2", "version = 3", 1, "Update Gatescope"),
        ("version = 2", "", 1, "not a lesson"),
        ('"First"', "First", 10, "not TOML"),
        ("unit = 3", "unit =\xa03", 7, r"unit =\\xa03"),
        ('title = "A small', 'titel = "A small', 2, "did you mean 'title'"),
        ('title = "Second"', "", 22, "'title' is missing"),
        ('title = "Second"', "title = 2", 23, "title: expected text, got a whole number"),
        ("unit = 3", "units = 3", 7, "no key 'units'"),
        ("unit = 3", 'unit = "3"', 7, "unit: expected a whole number, got text"),
        ("units = 4", "unit = 4", 5, "did you mean 'units'"),
        ("units = 4", "units = -4", 5, "units"),
        ('"noise"', '"nose"', 6, "'nose' is not one of its choices"),
        ("of {size}", "of {sise}", 11, "no claim 'sise'"),
        ("[Next Sequence]", "[Format Disk]", 14, "no command 'Format Disk'"),
        ("cursor = 7", "cursor = -7", 15, "at least 0"),
        ("lanes =", "lane =", 15, "no plot option 'lane'"),
        ('["cell", "unit"]', '"cell"', 15, "expected a list"),
        ("step = 20", "stop = 20", 19, "no key 'stop'"),
        ('lane = "unit", ', "", 19, "points at one of"),
        ('["layer0.cifg"]', '["layer0.cigf"]', 25, "no control"),
        ('view = "cell"', 'view = "cells"', 28, "no view 'cells'"),
        ("sequence = 1", "sequence = 3", 29, "from 0 to 2"),
        ("sequence = 1", 'sample = "none"', 29, "no sample 'none'"),
        ('"layer0.cifg" = true', '"layer0.cigf" = true', 36, "layer0.cigf"),
        ('"layer0.cifg" = true', '"layer0.cifg" = [1]', 36, "expected"),
        ('"layer0.cifg" = true', "layer0.cifg = true", 36, "needs quotes"),
        ('"float32" }]', '"float33" }]', 40, "not one of its choices"),
        ('"Third"', f'"{"x" * 201}"', 39, "at most 200"),
    ],
)
def test_a_faulty_lesson_is_refused_with_its_line(tmp_path, old, new, line, message):
    with pytest.raises(LessonError, match=f"changed.toml, line {line}: .*{message}"):
        open_lesson(changed_copy(tmp_path, old, new), NAMES, silent)


def test_a_fault_in_version_1_is_found_under_its_old_name(tmp_path):
    with pytest.raises(LessonError, match=r"line 6: .*'lstn'"):
        read_lesson(changed_copy(tmp_path, '"lstm"', '"lstn"', FILES / "version_1.toml"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"#" * (MAX_BYTES + 1), "at most 1,048,576 bytes"),
        (b"version = 2\n" + b"[[steps]]\n" * 201, "line 202: a lesson has from 1 to 200"),
        (b"version = 2\ntitle = " + b"[" * 5000, "deeply nested"),
        (b'version = 2\ntitle = "\xe9"', "line 2: this is not UTF-8"),
    ],
    ids=["bytes", "steps", "depth", "encoding"],
)
def test_limits(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(LessonError, match=message):
        read_lesson(tmp_path / "bad.toml")


def test_a_file_from_notepad_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf" + SMALL.read_bytes().replace(b"\n", b"\r\n"))
    assert read_lesson(tmp_path / "a.toml").lesson == read_lesson(SMALL).lesson


def test_a_lesson_that_could_not_be_read_again_leaves_the_old_file(tmp_path):
    path, small = shutil.copy(SMALL, tmp_path / "mine.toml"), read_lesson(SMALL).lesson
    too_long = small.with_steps(0, 1, replace(small.steps[0], text="x" * 2001))
    with pytest.raises(LessonError, match=r"not saved: in step 1, text: .*at most 2000"):
        write_lesson(too_long, path)
    assert path.read_bytes() == SMALL.read_bytes()


def test_fields_run_no_code():
    text = "{unit.__class__} {unit:>999999} {do.keys} {0} {"
    assert plain_text(text, read_lesson(SMALL).lesson.places[0]) == text


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text() | st.text("{}[]do\"'\\\n\x7f t"))
def test_whatever_is_typed_stays_as_it_was_typed(typed):
    lesson = course()["gates"]
    stored = tomllib.loads(tomli_w.dumps({"text": from_typed(typed, lesson, ())}))["text"]
    assert to_typed(stored) == plain_text(stored, lesson.places[0]) == typed

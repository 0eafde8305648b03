"""Lessons as TOML files. No Qt here."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from gatescope.util.files import write_atomically
from gatescope_app.views.lessons.lesson import MAX_STEPS, KeyPath, Lesson, LessonError, LessonPlace
from gatescope_app.views.lessons.prose import SCENE_FIELDS, names_in, texts_of
from gatescope_app.views.lessons.scene_table import (
    V1_SPELLINGS,
    SceneTable,
    from_version_1,
    scene_table,
)
from gatescope_app.views.lessons.tables import TableError, require_known, table_of, typed
from gatescope_app.views.lessons.toml_text import line_of

VERSION = 2
MAX_BYTES = 1 << 20
_TARGETS = ("lane", "part", "equation", "control")
#: What a callout may say besides, and the target that each goes with.
_DETAILS = {"step": "lane", "last_step": "lane", "unit": "lane", "curve": "lane", "row": "control"}


@dataclass(frozen=True, eq=False)
class LessonFile:
    """A lesson with its text, so that a fault found later can still be given its line."""

    path: Path
    text: str
    lesson: Lesson

    def message(self, fault: TableError) -> str:
        return _message(self.path, self.text, fault)


def read_lesson(path: Path) -> LessonFile:
    try:
        if path.exists() and not path.is_file():
            raise LessonError(f"{path}: this is not a file")
        with path.open("rb") as file:
            return _parse(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise LessonError(f"{path}: {error.strerror or error}") from error


def write_lesson(lesson: Lesson, path: Path) -> LessonFile:
    """Writes only what can be read again."""
    folder = path.resolve().parent
    table = {"version": VERSION} | table_of(lesson, folder)
    table["steps"] = [{"title": step["title"]} | step for step in table["steps"]]
    for place in lesson.places:
        page = table["steps"][place.number]
        page = page["answer"] if place.is_answer else page
        page["scene"] = scene_table(place.page.scene, folder)
        if place.is_answer:
            _keep_differences(page, place, folder)
    content = tomli_w.dumps(table).encode(errors="backslashreplace")
    try:
        written = _parse(content, path)
    except LessonError as error:
        fault, reason = error.__cause__, str(error)
        if isinstance(fault, TableError) and len(fault.at) > 1:
            reason = f"in step {int(fault.at[1]) + 1}, {fault.reason}"
        raise LessonError(f"The lesson was not saved: {reason}") from error
    write_atomically(path, content)
    return written


def _keep_differences(page: dict[str, Any], place: LessonPlace, folder: Path) -> None:
    """An answer's scene is laid over its step's, unless it says that it stands alone."""
    ours, theirs = page.pop("scene"), scene_table(place.step.scene, folder)
    if theirs.keys() - ours.keys():
        page["scene"] = {"inherit": False} | ours
    elif ours != theirs:
        page["scene"] = {key: value for key, value in ours.items() if theirs.get(key) != value}


def _parse(content: bytes, path: Path) -> LessonFile:
    if len(content) > MAX_BYTES:
        raise LessonError(f"{path}: a lesson has at most {MAX_BYTES:,} bytes")
    try:
        text = content.decode("utf-8-sig")
        table = tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise LessonError(f"{path}, line {line}: this is not UTF-8; save it as that") from error
    except (ValueError, RecursionError) as error:
        where = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error))
        if where is None:
            raise LessonError(f"{path}: a value is too long or too deeply nested") from error
        line = int(where[2] or text.rstrip().count("\n") + 1)
        found = text.split("\n")[line - 1].strip("\r ")[:60]  # quoted, so that odd spaces show
        raise LessonError(f"{path}, line {line}: {found!r} is not TOML: {where[1]}") from error
    with _placing_faults(path, text):
        lesson = _lesson(table, path.resolve().parent)
        _check_pages(lesson)
    return LessonFile(path, text, lesson)


@contextmanager
def _placing_faults(path: Path, text: str) -> Iterator[None]:
    try:
        yield
    except TableError as fault:
        raise LessonError(_message(path, text, fault)) from fault
    except RecursionError as error:
        raise LessonError(f"{path}: a value is too deeply nested") from error


def _message(path: Path, text: str, fault: TableError) -> str:
    at = fault.at
    if "scene" in at[:-1]:
        at = _where_given(tomllib.loads(text), at)
    return f"{path}, line {line_of(text, at)}: {fault.reason}"


def _where_given(table: dict[str, Any], at: KeyPath) -> KeyPath:
    """A key of a page's scene may come from its step's scene, or from the lesson's."""
    rest = at[at.index("scene") + 1 :]
    if table.get("version") == 1:
        for old, new in V1_SPELLINGS.items():
            rest = (old, *rest[len(new) :]) if rest[: len(new)] == new else rest
    owner = at[: at.index("scene")]
    for length in (len(owner), min(len(owner), 2), 0):
        page = table
        for key in owner[:length]:
            page = page[key]  # type: ignore[index]
        if rest[0] in page.get("scene", ()):
            return (*owner[:length], "scene", *rest)
    return at


def _lesson(table: dict[str, Any], folder: Path) -> Lesson:
    if "version" not in table:
        raise TableError((), f"this is not a lesson, which starts with 'version = {VERSION}'")
    version = typed(table.pop("version"), int, ("version",))
    if not 1 <= version <= VERSION:
        advice = ". Update Gatescope to open it" * (version > VERSION)
        raise TableError(("version",), f"its version is {version}, not 1 to {VERSION}{advice}")
    shared = typed(table.pop("scene", {}), dict[str, Any], ("scene",))
    steps = typed(table.get("steps", []), list[dict[str, Any]], ("steps",))
    if not 0 < len(steps) <= MAX_STEPS:
        raise TableError(("steps", MAX_STEPS), f"a lesson has from 1 to {MAX_STEPS} [[steps]]")
    for number, step in enumerate(steps):
        at: KeyPath = ("steps", number, "scene")
        own = typed(step.get("scene", {}), dict[str, Any], at)
        layers = [from_version_1(own, shared)] if version == 1 else [shared, own]
        step["scene"] = SceneTable(layers, at, folder).scene()
        if isinstance(step.get("answer"), str):
            step["answer"] = {"text": step["answer"]}
        if isinstance(answer := step.get("answer"), dict):
            at = ("steps", number, "answer", "scene")
            own = typed(answer.get("scene", {}), dict[str, Any], at)
            answer["scene"] = SceneTable([*layers, own], at, folder).scene()
    lesson: Lesson = typed(table | {"steps": steps}, Lesson, ())
    return lesson


def _check_pages(lesson: Lesson) -> None:
    names = dict.fromkeys((*SCENE_FIELDS, *lesson.claims))
    for place in lesson.places:
        for at, text in texts_of(place):
            for name in names_in(text):
                require_known(name, names, "claim", at)
        for number, callout in enumerate(place.page.callouts):
            at = (*place.key_path, "callouts", number)
            if sum(bool(getattr(callout, target)) for target in _TARGETS) != 1:
                raise TableError(at, f"a callout points at one of {', '.join(_TARGETS)}")
            for detail, target in _DETAILS.items():
                if getattr(callout, detail) not in (None, "") and not getattr(callout, target):
                    raise TableError((*at, detail), f"'{detail}' goes with a {target}")

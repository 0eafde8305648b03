"""The course in resources/lessons. No Qt here."""

from functools import cache

from gatescope.util.files import bundled
from gatescope_app.views.lessons.lesson import Lesson, LessonError
from gatescope_app.views.lessons.lesson_file import read_lesson


@cache
def course() -> dict[str, Lesson]:
    """By name, in the order of their files, which are named NUMBER-NAME.toml."""
    paths = sorted((bundled("resources") / "lessons").glob("*.toml"))
    return {path.stem.partition("-")[2]: read_lesson(path).lesson for path in paths}


def lesson(name: str) -> Lesson:
    if name not in course():
        raise LessonError(f"there is no lesson '{name}'; there are {', '.join(course())}")
    return course()[name]


def name_in_course(wanted: Lesson) -> str | None:
    return next((name for name, known in course().items() if known is wanted), None)

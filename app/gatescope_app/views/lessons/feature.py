"""Fills the Learn menu."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.models.preferences import Preferences, Recent
from gatescope_app.shell.export import file_stem
from gatescope_app.shell.frame import Shell, always
from gatescope_app.views.lessons.animation import MAX_FRAMES, GifFilming
from gatescope_app.views.lessons.band import LessonBand
from gatescope_app.views.lessons.callouts import CalloutLayer
from gatescope_app.views.lessons.editor import Editor
from gatescope_app.views.lessons.filming import Filming
from gatescope_app.views.lessons.lesson import LESSON_FILTER
from gatescope_app.views.lessons.library import course, name_in_course
from gatescope_app.views.lessons.panels import Panels
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.presentation import Presentation
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.views.lessons.web_page import PageFilming
from gatescope_app.widgets.basic import menu_text

#: The commands' names as released, whatever a lesson's place in the course is now.
_RELEASED_NAMES = {
    "gates": "1  How gates remember",
    "forgetting": "2  Why a plain RNN forgets",
    "options": "3  The four options",
    "int8": "4  What int8 does to a signal",
    "saturation": "5  Saturation that hurts, and saturation that doesn't",
    "calibration": "6  Finding and repairing a bad calibration",
}


def install(shell: Shell, preferences: Preferences) -> None:
    LessonBand(shell)
    panels = Panels(shell)
    staging = Staging(shell, panels)
    callouts = CalloutLayer(shell, staging)
    player = Player(shell, staging, callouts)
    editor = Editor(shell, staging, callouts, player)
    _add_course(shell, player, preferences)
    _add_making(shell, player, editor)
    _add_filming(shell, player, editor)

    def remember() -> None:
        if player.file:
            preferences.remember(Recent(str(player.file.path.absolute())))

    player.turned.connect(remember)
    Presentation(shell, panels)


def _add_course(shell: Shell, player: Player, preferences: Preferences) -> None:
    """A lesson is ticked once its last page has been reached."""
    actions = {
        name: shell.add_action(
            "Learn/lessons",
            f"{'&' * (number < 10)}{number}  {menu_text(lesson.title)}",
            partial(player.go_to, lesson),
            tip=lesson.summary,
            obstacle=always,
            checkable=True,
            name=_RELEASED_NAMES.get(name, lesson.title),
        )
        for number, (name, lesson) in enumerate(course().items(), 1)
    }

    def tick() -> None:
        place = player.place
        is_last = place is not None and place == place.lesson.places[-1]
        name = name_in_course(place.lesson) if place and is_last else None
        if name and name not in preferences.finished_lessons:
            preferences.finished_lessons += (name,)
        for name, action in actions.items():
            action.setChecked(name in preferences.finished_lessons)

    player.turned.connect(tick)
    tick()


def _add_making(shell: Shell, player: Player, editor: Editor) -> None:
    add = partial(shell.add_action, "Learn/making")
    choose = partial(choose_path, shell, "Open Lesson", player.open, LESSON_FILTER)
    add("&Open Lesson…", choose, tip="You can also drop its file on the window", obstacle=always)
    tip = "Capture scenes from the window, and write text for them"
    add("&Make a Lesson", editor.start_new, tip=tip, obstacle=always)
    add("&Edit This Lesson", editor.start_on_lesson, obstacle=player.without_lesson)
    add(
        "Save Lesson &As…",
        editor.save_as,
        obstacle=lambda: None if editor.place else "Make or edit a lesson first.",
    )


def _add_filming(shell: Shell, player: Player, editor: Editor) -> None:
    def ask(kind: str, suffix: str, make: Callable[[Shell, Path], Filming]) -> None:
        stem = file_stem(shell.controller)
        if suffix == ".html":
            stem = player.file.path.stem if player.file else "lesson"
        filters, start = {kind: (suffix,)}, Path(stem + suffix)
        choose_path(
            shell,
            f"Save {kind}",
            lambda path: make(shell, path).start(),
            filters,
            mode="save",
            start=start,
        )

    def film_lesson(shell: Shell, path: Path) -> Filming:
        if player.place is None:
            editor.play()
        return PageFilming(shell, path)

    shell.add_action(
        "File/export",
        "Save Played Run as &GIF…",
        partial(ask, "animation", ".gif", GifFilming),
        tip=f"The cursor crossing the steps in sight, in at most {MAX_FRAMES} frames",
    )
    shell.add_action(
        "Learn/making",
        "Save Lesson as &Web Page…",
        partial(ask, "web page", ".html", film_lesson),
        tip="One HTML file with the text and a picture of each scene",
        obstacle=lambda: None if editor.place else player.without_lesson(),
    )

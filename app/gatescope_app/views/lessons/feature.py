"""Fills the Learn menu."""

from functools import partial

from gatescope_app.shell.frame import Shell, always
from gatescope_app.views.lessons.library import lessons
from gatescope_app.views.lessons.panels import Panels
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.presentation import Presentation


def install(shell: Shell) -> None:
    panels = Panels(shell)
    player = Player(shell, panels)
    for number, lesson in enumerate(lessons(), 1):
        start = partial(player.go_to, lesson)
        text = f"&{number}  {lesson.title}"
        shell.add_action("Learn/lessons", text, start, tip=lesson.summary, obstacle=always)
    Presentation(shell, panels)

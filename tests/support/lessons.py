"""Going through lessons in the real window."""

from pathlib import Path

from gatescope_app.views.lessons.callouts import CalloutLayer
from gatescope_app.views.lessons.player import Player
from tests.support.window import drop

FILES = Path(__file__).parents[1] / "app" / "views" / "lessons" / "files"
SMALL = FILES / "version_2.toml"


def visit(window, lesson, number=0, is_answer=False):
    """Only the page is painted, and not each state on the way to it."""
    window.setUpdatesEnabled(False)
    window.part(Player).go_to(lesson, number, is_answer)
    window.controller.wait_until_idle()
    window.setUpdatesEnabled(True)
    window.controller.wait_until_idle()


def open_small(window, number=0, is_answer=False):
    """Returns the player."""
    drop(window, SMALL)
    player = window.part(Player)
    if number or is_answer:
        visit(window, player.place.lesson, number, is_answer)
    return player


def changed_copy(folder, old, new, of=SMALL):
    text = of.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path = folder / "changed.toml"
    path.write_text(text.replace(old, new), encoding="utf-8")
    return path


def bubbles(window):
    """The callouts in sight, by their words."""
    window.controller.wait_until_idle()  # which paints, and a view then asks for its data
    return {bubble.text: bubble for bubble in window.part(CalloutLayer).bubbles()}

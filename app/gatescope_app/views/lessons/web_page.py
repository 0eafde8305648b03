"""A lesson as one HTML page, with a picture of each scene."""

import base64
import html
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QImage

from gatescope.util.files import write_atomically
from gatescope.util.progress import Progress
from gatescope.util.templates import page_template
from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.filming import Filming, stage_picture
from gatescope_app.views.lessons.lesson import Lesson, LessonPlace
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.lessons.prose import plain_text, rich_text
from gatescope_app.widgets.basic import png_bytes

#: Of a picture, so that a page from a large screen stays small enough to send.
_WIDEST = 2200


class PageFilming(Filming):
    """Goes through the lesson that is on show."""

    def __init__(self, shell: Shell, path: Path) -> None:
        self._player = shell.part(Player)
        assert self._player.place is not None
        self._start = self._player.place
        self._places = self._start.lesson.places
        super().__init__(shell, "Saving the lesson as a web page", path, len(self._places))

    def pose(self, number: int) -> None:
        self._player.go_to(*self._places[number])

    def is_busy(self) -> bool:
        return super().is_busy() or self._controller.jobs.busy

    def picture(self) -> QImage:
        shell = self._shell
        return stage_picture(shell, min(shell.devicePixelRatioF(), _WIDEST / shell.width()))

    def develop(self, picture: QImage, progress: Progress) -> bytes:
        return png_bytes(picture)

    def write(self, developed: Sequence[bytes], path: Path, progress: Progress) -> None:
        content = lesson_page(self._start.lesson, developed).encode(errors="replace")
        progress(1.0, path.name)
        write_atomically(path, content)

    def restore(self) -> None:
        self._player.go_to(*self._start)


def lesson_page(lesson: Lesson, pictures: Sequence[bytes]) -> str:
    """`pictures` are PNG files, one for each of the lesson's pages."""

    def rich(text: str, place: LessonPlace) -> str:
        return rich_text(text, place, lambda name: f"<i>{html.escape(name)}</i>")

    encoded = (base64.b64encode(picture).decode() for picture in pictures)
    pages = zip(lesson.places, encoded, strict=True)
    return page_template("lessons", rich=rich, plain=plain_text).render(lesson=lesson, pages=pages)

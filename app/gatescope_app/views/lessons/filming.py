"""Poses the window again and again, and writes a file of its pictures."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPoint, QRect
from PySide6.QtGui import QImage, QPainter, QRegion

from gatescope.errors import GatescopeError
from gatescope.util.progress import Progress
from gatescope_app.dialogs.base import Dialog
from gatescope_app.shell.frame import Shell
from gatescope_app.widgets.basic import ProgressBar

_JOB = "filming"
_LOOK_MILLISECONDS = 10


def stage_area(shell: Shell) -> QRect:
    """The view, the strips below it and the panels beside it, within the window."""
    area = shell.stage.geometry()
    area.setTop(shell.tabs.page.mapTo(shell, QPoint()).y())
    for dock in shell.docks.values():
        if not dock.isFloating() and not dock.visibleRegion().isEmpty():
            area |= dock.geometry()
    return area


def stage_picture(shell: Shell, scale: float) -> QImage:
    area = stage_area(shell)
    image = QImage(area.size() * scale, QImage.Format.Format_RGB888)
    image.setDevicePixelRatio(scale)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        shell.render(painter, QPoint(), QRegion(area))
    return image


class Filming(Dialog):
    """Takes one picture at a time, when the window is at rest; a worker develops and writes them.

    It is modal, so that nothing else changes the window meanwhile.
    """

    def __init__(self, shell: Shell, title: str, path: Path, poses: int) -> None:
        super().__init__(shell, title, f"To {path.name}")
        self._shell, self._controller, self._path = shell, shell.controller, path
        self._developed: list[Any] = []
        self._has_rested = False
        self.confirm.setText("Cancel")
        self._bar = ProgressBar()
        self.content.addWidget(self._bar)
        self._poses = poses
        self._looking = self._controller.scheduler.timer(self, _LOOK_MILLISECONDS, self._look)
        self.finished.connect(self._end)

    def pose(self, number: int) -> None:
        raise NotImplementedError

    def picture(self) -> QImage:
        raise NotImplementedError

    def develop(self, picture: QImage, progress: Progress) -> Any:
        """On a worker: what is to be kept of a picture."""
        raise NotImplementedError

    def write(self, developed: Sequence[Any], path: Path, progress: Progress) -> None:
        """On a worker."""
        raise NotImplementedError

    def restore(self) -> None:
        """Put the window back as it was."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        return self._controller.is_previewing

    def start(self) -> None:
        self._shell.stage.banner.hide()  # it would be in the pictures
        self.open()
        self._next()

    def _next(self) -> None:
        done = len(self._developed)
        self._bar.show_share(done / (self._poses + 1))
        if done < self._poses:
            self.pose(done)
            self._has_rested = False
            self._looking.start()
        else:
            self._submit(partial(self.write, self._developed, self._path), self._report_written)

    def _look(self) -> None:
        """A view asks for what it lacks when it is painted, so the first picture is a trial."""
        if not self.is_busy():
            picture = self.picture()
            if self._has_rested and not self.is_busy():
                self._submit(partial(self.develop, picture), self._keep)
                return
            self._has_rested = True
        self._looking.start()

    def _keep(self, developed: Any) -> None:
        self._developed.append(developed)
        self._next()

    def _submit(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        self._controller.jobs.submit(_JOB, work, done, failed=self._fail, cancelled=self.reject)

    def _fail(self, error: GatescopeError) -> None:
        self.reject()
        self._controller.report(error)

    def _report_written(self, _: None) -> None:
        self.accept()
        self._shell.stage.banner.tell(f"Wrote {self._path}")

    def _end(self) -> None:
        self._looking.stop()
        self._controller.jobs.withdraw(_JOB)
        self.restore()

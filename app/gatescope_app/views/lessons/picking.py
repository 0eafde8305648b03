"""Lets the lecturer click what a callout is to point at."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QWidget

from gatescope_app.models.workspace import replace
from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.lesson import Callout


class CalloutPicker(QWidget):
    """Covers the window for one click, or one drag along a lane. Escape gives up."""

    def __init__(self, shell: Shell, then: Callable[[Callout | None], None]) -> None:
        super().__init__(shell)
        self._shell, self._then = shell, then
        self._pressed = QPoint()
        self.setGeometry(shell.rect())
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.show()
        self.raise_()
        self.setFocus()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = event.position().toPoint()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.hide()
        first, last = self._at(self._pressed), self._at(event.position().toPoint())
        if first and last and first.lane == last.lane and first.step != last.step:
            steps = sorted(step for step in (first.step, last.step) if step is not None)
            unit = first.unit if first.unit == last.unit else None
            first = replace(first, step=steps[0], last_step=steps[-1], unit=unit, curve="")
        self._finish(first if event.button() == Qt.MouseButton.LeftButton else None)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._finish(None)

    def _at(self, point: QPoint) -> Callout | None:
        from gatescope_app.views.lessons.anchors import callout_at  # imports the plots

        return callout_at(self._shell, self._shell.childAt(point), point)

    def _finish(self, callout: Callout | None) -> None:
        self.hide()
        self.deleteLater()
        self._then(callout)

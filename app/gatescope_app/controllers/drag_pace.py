"""Leaves the time of a drag to the plots."""

from collections.abc import Callable

from PySide6.QtCore import QObject

from gatescope_app.controllers.controller import Controller

PAUSE_MILLISECONDS = 200


class DragPace(QObject):
    """Calls a method at once or, during a drag, after a pause since the last call."""

    def __init__(self, owner: QObject, controller: Controller, method: Callable[[], None]) -> None:
        super().__init__(owner)
        self._controller, self._method, self._is_due = controller, method, False
        self._pause = controller.scheduler.timer(self, PAUSE_MILLISECONDS, self._end_pause)
        controller.preview_changed.connect(self._catch_up)
        controller.previews.drag_ended.connect(self._catch_up)

    def call(self) -> None:
        is_dragging = self._controller.is_dragging
        self._is_due = is_dragging and self._pause.isActive()
        if not self._is_due:
            if is_dragging:
                self._pause.start()
            self._method()

    def _end_pause(self) -> None:
        if self._controller.main_task is None:  # else it goes with the frame that is on its way
            self._catch_up()

    def _catch_up(self) -> None:
        if self._is_due:
            self.call()

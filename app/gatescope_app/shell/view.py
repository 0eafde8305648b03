"""The base of everything that shows a preview: tabs and docks."""

from collections.abc import Callable

from PySide6.QtCore import QObject, SignalInstance
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.drag_pace import DragPace
from gatescope_app.widgets import theme


class View(QWidget):
    """A tab or dock that reads the controller and sends it requests. A hidden view does no work.

    Create items once in `__init__`, colour them in `restyle`, and fill them in `refresh`. Both
    are called before the view is first seen.
    """

    #: If true, the window covers this view, and calls none of its methods, while there is no
    #: `controller.preview`. If false, `controller.session` may be None as well.
    needs_preview = True
    #: If false, it keeps up with a drag only now and then, as suits text and figures.
    follows_drags = True

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.__due: dict[Callable[[], None], bool] = {}
        self.__pace = (
            None if self.follows_drags else DragPace(self, controller, lambda: self.__catch_up())
        )
        self.watch(theme.manager().changed, self.restyle)
        self.watch(theme.manager().changed, self.refresh)
        self.watch(controller.preview_changed, self.refresh)

    def restyle(self) -> None:
        """Take colours and fonts from `theme.current()`."""

    def refresh(self) -> None:
        """Show `controller.preview`, which is new or has filled in further."""

    def watch(self, signal: SignalInstance, method: Callable[[], None]) -> None:
        """Call `method` on `signal`, or once the view can be seen again, and when first shown."""

        def fire() -> None:
            self.__due[method] = True
            (self.__pace.call if self.__pace else self.__catch_up)()

        self.__due[method] = True
        signal.connect(_Trigger(self, fire).fire)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.__catch_up()

    def __catch_up(self) -> None:
        if not self.isVisible() or (self.needs_preview and self.controller.preview is None):
            return
        for method in list(self.__due):
            if self.__due[method]:
                self.__due[method] = False
                method()


class _Trigger(QObject):
    """A slot that is a child of the view, so that its connection ends when the view is deleted."""

    def __init__(self, view: View, callback: Callable[[], None]) -> None:
        super().__init__(view)
        self._callback = callback

    def fire(self) -> None:
        self._callback()

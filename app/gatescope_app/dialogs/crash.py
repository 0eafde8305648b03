"""The dialog for an exception that nothing expected."""

import platform
import sys
import traceback
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal, qVersion
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from gatescope_app.dialogs.base import Dialog
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import button, named


def versions() -> str:
    from importlib.metadata import version  # slow to import, and seldom needed

    return (
        f"Gatescope {version('gatescope')}, Python {platform.python_version()}, "
        f"Qt {qVersion()}, {platform.platform()}"
    )


class CrashDialog(Dialog):
    def __init__(self, parent: QWidget, details: str) -> None:
        advice = (
            "Your model, input and edits are untouched, and you can carry on or save them. "
            "This is a defect in Gatescope: please report it with the details below."
        )
        super().__init__(parent, "Something went wrong", advice)
        self.details = named(QPlainTextEdit(details, readOnly=True), "Details")
        self.details.setFont(theme.font(0.92, mono=True))
        self.content.addWidget(self.details)
        self.copy = button("Copy Details", lambda: QGuiApplication.clipboard().setText(details))
        self.buttons.insertWidget(0, self.copy)
        self.resize(680, 420)


class CrashReporter(QObject):
    """A `sys.excepthook`. It shows each distinct error once, and one at a time."""

    _raised = Signal(str)

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self._seen: set[str] = set()
        # Queued: the exception may come from the middle of a paint event.
        self._raised.connect(self._show, Qt.ConnectionType.QueuedConnection)

    def __call__(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        sys.__excepthook__(kind, error, trace)
        self._raised.emit("".join(traceback.format_exception(kind, error, trace)))

    def _show(self, details: str) -> None:
        is_showing = any(shown.isVisible() for shown in self._window.findChildren(CrashDialog))
        if details not in self._seen and not is_showing:
            self._seen.add(details)
            CrashDialog(self._window, f"{versions()}\n\n{details}").open()

"""A side panel's frame."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow

from gatescope_app.widgets.basic import ElidedLabel, close_button, framed, row
from gatescope_app.widgets.theme import GAP, SPACE


class Dock(QDockWidget):
    """A side panel. Its title bar gives way while a tab shows the same title."""

    def __init__(self, window: QMainWindow, name: str, title: str) -> None:
        super().__init__(title, window)
        self._window = window
        self.setObjectName(name)
        features = QDockWidget.DockWidgetFeature
        self.setFeatures(features.DockWidgetClosable | features.DockWidgetMovable)
        tip = "Close. The View menu opens it again."
        close = close_button(f"Close the {title} panel", tip, self.close)
        close.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the View menu has it
        parts = row(ElidedLabel(title.upper(), "heading"), close)
        parts.setContentsMargins(SPACE + 1, GAP + 1, GAP, 1)
        parts.setStretch(0, 1)
        self._title = framed(parts)
        self.setTitleBarWidget(framed(row(self._title)))
        self.toggleViewAction().triggered.connect(self._bring_forward)

    def _bring_forward(self, is_on: bool) -> None:
        """A dock behind another tab, which Qt moves out of sight, is raised, not closed."""
        if is_on or self.geometry().right() < 0:
            self.show()
            self.raise_()

    def fit_title(self) -> None:
        neighbours = self._window.tabifiedDockWidgets(self)
        self._title.setHidden(any(not other.isHidden() for other in neighbours))

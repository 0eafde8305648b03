"""A side panel's frame."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QToolButton, QWidget

from gatescope_app.widgets.basic import ElidedLabel, named, row, set_role
from gatescope_app.widgets.theme import GAP, SPACE


class Dock(QDockWidget):
    """A side panel. Its title bar gives way while a tab shows the same title."""

    def __init__(self, window: QMainWindow, name: str, title: str) -> None:
        super().__init__(title, window)
        self._window = window
        self.setObjectName(name)
        features = QDockWidget.DockWidgetFeature
        self.setFeatures(features.DockWidgetClosable | features.DockWidgetMovable)
        close = named(QToolButton(), f"Close the {title} panel")
        close.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the View menu has it
        close.setToolTip("Close. The View menu opens it again.")
        close.clicked.connect(self.close)
        set_role(close, "close")
        self._title = QWidget()
        parts = row(ElidedLabel(title.upper(), "heading"), close)
        parts.setContentsMargins(SPACE + 1, GAP + 1, GAP, 1)
        parts.setStretch(0, 1)
        self._title.setLayout(parts)
        bar = QWidget()
        bar.setLayout(row(self._title))
        self.setTitleBarWidget(bar)
        self.toggleViewAction().triggered.connect(self._bring_forward)

    def _bring_forward(self, is_on: bool) -> None:
        """A dock behind another tab, which Qt moves out of sight, is raised, not closed."""
        if is_on or self.geometry().right() < 0:
            self.show()
            self.raise_()

    def fit_title(self) -> None:
        neighbours = self._window.tabifiedDockWidgets(self)
        self._title.setHidden(any(not other.isHidden() for other in neighbours))

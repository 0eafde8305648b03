"""Small controls that several views share."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QSizePolicy, QToolButton, QWidget

from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, named, row, set_role, tooltip
from gatescope_app.widgets.theme import GAP


def toggle(text: str, run: Callable[[], None]) -> QToolButton:
    """A flat button that stays down."""
    button = named(QToolButton(), text)
    button.setText(text)
    button.setCheckable(True)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(lambda: run())
    return button


class Segments(QWidget):
    """Buttons of which one is down."""

    def __init__(
        self, name: str, choices: Mapping[str, tuple[str, str]], choose: Callable[[Any], None]
    ) -> None:
        """`choices` gives each value's text and tooltip."""
        super().__init__(accessibleName=name)
        self.buttons: dict[str, QToolButton] = {}
        for value, (text, tip) in choices.items():
            button = self.buttons[value] = QToolButton()
            button.setText(text)
            button.setCheckable(True)
            button.setAutoExclusive(True)
            button.setAccessibleName(f"{name}: {text}")
            button.setToolTip(tooltip(tip))
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.clicked.connect(lambda _=False, value=value: choose(value))
        self.setLayout(row(*self.buttons.values(), spacing=2))

    def show_value(self, value: str) -> None:
        self.buttons[value].setChecked(True)


class SteadyComboBox(QComboBox):
    """A list in a form that scrolls. The wheel moves the form, and never changes the value."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class Chooser(QComboBox):
    """A list whose value follows the state, and that announces only the user's choices."""

    def __init__(self, name: str, choose: Callable[[Any], None]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setToolTip(tooltip(name))
        self._choices: Mapping[str, str] = {}
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMinimumWidth(60)  # so that large type never widens the window
        self.activated.connect(lambda index: choose(self.itemData(index)))

    def show_value(self, value: str, choices: Mapping[str, str]) -> None:
        if choices != self._choices:
            self._choices = choices
            self.clear()
            for key, text in choices.items():
                self.addItem(text, key)
        self.setCurrentIndex(self.findData(value))


class Section(QWidget):
    """A titled part of a panel that folds away."""

    def __init__(self, title: str, is_open: bool = True) -> None:
        super().__init__()
        self.title = title
        self.header = named(QToolButton(), title)
        self.header.setText(title)
        self.header.setCheckable(True)
        self.header.setChecked(is_open)
        self.header.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.header.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        set_role(self.header, "section")
        self.body = QWidget()
        self.content = column(spacing=GAP - 1)
        self.content.setContentsMargins(GAP, 0, 0, GAP)
        self.body.setLayout(self.content)
        self.heading = row(self.header, spacing=0)
        self.setLayout(column(self.heading, self.body, spacing=GAP // 2))
        self.body.setVisible(is_open)
        self.header.toggled.connect(self._fold)

    def restyle(self) -> None:
        side = theme.current().scaled(14)
        self.header.setIconSize(QSize(side, side))
        name = "chevron-down" if self.header.isChecked() else "chevron-right"
        self.header.setIcon(theme.icon(name, theme.current().muted))

    def _fold(self, is_open: bool) -> None:
        self.body.setVisible(is_open)
        self.restyle()

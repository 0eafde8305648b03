"""The small controls above and below the plots."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QComboBox,
    QFrame,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QToolButton,
    QWidget,
)

from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import row, tooltip
from gatescope_app.widgets.plot_stack import Note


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


class SignalTable(QTableWidget):
    """A few rows of figures, with a column for each signal. It never scrolls."""

    chosen = Signal(str)  # the signal whose column was clicked

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._signals: Sequence[str] = ()
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.horizontalHeader().hide()
        self.horizontalHeader().setMinimumSectionSize(1)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.cellClicked.connect(self._choose)

    def show_rows(
        self, corner: str, signals: Sequence[str], rows: Mapping[str, Sequence[Note]], selected: str
    ) -> None:
        colors, self._signals = theme.current(), signals
        titles = [Note(signal_title(signal), colors.signal_color(signal)) for signal in signals]
        lines = [(corner, titles), *rows.items()]
        self.setRowCount(len(lines))
        self.setColumnCount(1 + len(signals))
        fonts = theme.font(0.88, bold=True), theme.font(0.88)
        for line, (name, notes) in enumerate(lines):
            for place, note in enumerate([Note(name, colors.muted), *notes]):
                item = self._item(line, place)
                is_selected = place > 0 and signals[place - 1] == selected
                ground = colors.surface if line else colors.window
                item.setText(note.text)
                item.setFont(fonts[min(line, 1)])
                item.setForeground(QColor(note.color or colors.text))
                item.setBackground(QColor(colors.selection if is_selected else ground))
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(0, colors.scaled(116))
        self.verticalHeader().setDefaultSectionSize(colors.scaled(18))
        self.setFixedHeight(len(lines) * colors.scaled(18) + 2)

    def _item(self, line: int, place: int) -> QTableWidgetItem:
        item = self.item(line, place)
        if item is None:
            item = QTableWidgetItem()
            across = Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
            item.setTextAlignment(across | Qt.AlignmentFlag.AlignVCenter)
            self.setItem(line, place, item)
        return item

    def _choose(self, line: int, place: int) -> None:
        if place:
            self.chosen.emit(self._signals[place - 1])

"""The table of figures below the plots."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QFrame,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
)

from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.plot_stack import Note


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

"""The table of figures below the plots."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QHeaderView

from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.columns import Column
from gatescope_app.widgets.glossary import meaning_of
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP

_TYPE, _NAME_WIDTH = 0.88, 124


class TableFigure(NamedTuple):
    """What a cell says."""

    text: str
    color: str = ""
    tip: str = ""


class SignalTable(Table):
    """A few rows of figures, with a column for each signal. It never scrolls."""

    signal_clicked = Signal(str)
    figure_clicked = Signal(str, int)  # follows that, with the row

    row_height = 18

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._signals: Sequence[str] = ()
        self._header = _ColouredHeader(self)
        self.setHorizontalHeader(self._header)
        self.setSelectionMode(Table.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(Table.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._header.sectionClicked.connect(self._choose)
        self.clicked.connect(lambda index: self._choose(index.column(), index.row()))

    def show_rows(
        self,
        corner: str,
        signals: Sequence[str],
        rows: Mapping[str, Sequence[TableFigure]],
        selected: str,
    ) -> None:
        """`rows` gives each row's name, and its figure for each signal."""
        colors, self._signals = theme.current(), signals
        names = list(rows)
        columns = [
            Column(
                corner,
                np.array(names),
                is_words=True,
                color=lambda _: colors.muted,
                row_tip=lambda row: meaning_of(names[row]) or names[row],
            )
        ]
        for signal, figures in zip(signals, zip(*rows.values(), strict=True), strict=True):
            columns.append(_column(signal, figures, signal == selected))
        height = colors.scaled(self.row_height)
        self._header.columns = columns
        self._header.colors = [colors.muted, *map(colors.signal_color, signals)]
        self._header.setFixedHeight(height)
        self.setFont(theme.font(_TYPE))
        self.setFixedHeight((1 + len(rows)) * height + 2)
        self.present(columns)

    def least_widths(self, columns: Sequence[Column]) -> list[int]:
        """The signals share the room equally, so that columns hold still as figures change."""
        return [theme.current().scaled(_NAME_WIDTH), *[1] * (len(columns) - 1)]

    def _choose(self, section: int, row: int | None = None) -> None:
        if section:
            signal = self._signals[section - 1]
            self.signal_clicked.emit(signal)
            if row is not None:
                self.figure_clicked.emit(signal, row)


def _column(signal: str, figures: Sequence[TableFigure], is_selected: bool) -> Column:
    return Column(
        signal_title(signal),
        np.array([figure.text for figure in figures]),
        stretches=True,
        color=lambda row: figures[row].color,
        row_tip=lambda row: figures[row].tip,
        is_marked=is_selected,
    )


class _ColouredHeader(QHeaderView):
    """Titles in their signals' colours, which the style sheet would override."""

    def __init__(self, table: Table) -> None:
        super().__init__(Qt.Orientation.Horizontal, table)
        self.columns: Sequence[Column] = ()
        self.colors: Sequence[str] = ()
        self.setSectionsClickable(True)
        self.setMinimumSectionSize(1)
        self.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        column, colors = self.columns[section], theme.current()
        area = rect.adjusted(GAP + 2, 0, -GAP - 2, 0)
        across = Qt.AlignmentFlag.AlignRight if section else Qt.AlignmentFlag.AlignLeft
        painter.fillRect(rect, colors.selection if column.is_marked else colors.window)
        painter.setFont(theme.font(_TYPE, bold=True))
        painter.setPen(self.colors[section])
        elide = Qt.TextElideMode.ElideRight
        text = painter.fontMetrics().elidedText(column.title, elide, area.width())
        painter.drawText(area, across | Qt.AlignmentFlag.AlignVCenter, text)

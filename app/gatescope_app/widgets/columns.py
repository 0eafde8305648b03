"""A table's columns, as arrays. Only the rows in sight are ever turned into text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QPointF,
    QRect,
    QRectF,
    Qt,
)
from PySide6.QtGui import QColor, QFontMetrics, QPaintEngine, QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTableView

from gatescope.layers import Array
from gatescope.util.text import percent
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.glossary import meaning_of
from gatescope_app.widgets.plot_style import tinted
from gatescope_app.widgets.theme import GAP, SPACE

_Index = QModelIndex | QPersistentModelIndex
_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_ROOT = QModelIndex()
_MEASURED_ROWS = 40
_LEAST_BAR, _LEAST_SPARKLINE = 24, 70


def share_text(share: float) -> str:
    """A share with one decimal, so that a column lines up."""
    return percent(share, tenths=True)


@dataclass(frozen=True, eq=False)
class Sparklines:
    """A small curve for each row."""

    heights: Array  # [rows, points], from 0 to 1
    color: str
    shaded: tuple[float, float] | None = None  # a part of the width, as shares

    def draw(self, painter: QPainter, area: QRect, row: int) -> None:
        if self.shaded:
            tint, (start, stop) = tinted(theme.current().second_cursor, 0.27), self.shaded
            left, width = area.left() + start * area.width(), (stop - start) * area.width()
            painter.fillRect(QRectF(left, area.top(), max(width, 1), area.height()), tint)
        heights, plot = self.heights[row], QRectF(area).adjusted(0, 3.5, 0, -3.5)
        x = plot.left() + plot.width() * (np.arange(len(heights)) + 0.5) / len(heights)
        y = plot.bottom() - plot.height() * heights
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(self.color)
        painter.drawPolyline(list(map(QPointF, x.tolist(), y.tolist())))
        painter.restore()


@dataclass(frozen=True, eq=False)
class Column:
    title: str
    values: Array  # what sorting and CSV use; NaN where there is none
    text: Callable[[Any], str] = str
    tip: str = ""
    is_words: bool = False  # aligned to the left
    stretches: bool = False
    is_optional: bool = False  # left out where the table is too narrow
    full_bar: float = 0.0  # if given, a bar stands beside the text, and is full at this value
    widest_figure: str = ""  # where some rows would not show it; beside a bar, a share by default
    color: Callable[[int], str] | None = None  # of a row's bar if it has one, else of its text
    row_tip: Callable[[int], str] | None = None  # by default, words are their own tooltip
    is_marked: bool = False  # drawn as if selected
    ticks: Array | None = None  # if given, a check box for each row, which the user's clicks change
    row_text: Callable[[int], str] | None = None  # for a text that the value alone does not give
    sparklines: Sparklines | None = None  # drawn in place of the text
    saves_text: bool = False  # CSV gets the text, since the values are only codes for it

    def text_at(self, row: int) -> str:
        value = self.values[row]
        if value != value:
            return "–"
        return self.row_text(row) if self.row_text else self.text(value)

    def figure_width(self, metrics: QFontMetrics) -> int:
        """The room beside a bar."""
        return metrics.horizontalAdvance(self.widest_figure or "under 0.1%") + GAP

    def least_width(self, metrics: QFontMetrics, is_sortable: bool) -> int:
        """Judged by some of its rows, and by the first and last in sorted order."""
        count, title = len(self.values), metrics.horizontalAdvance(self.title)
        rows = np.linspace(0, count - 1, min(count, _MEASURED_ROWS)).astype(int).tolist()
        rows += [int(self.values.argmin()), int(self.values.argmax())] if count else []
        widest = max(map(metrics.horizontalAdvance, (self.widest_figure, *map(self.text_at, rows))))
        if self.ticks is not None:
            widest += metrics.height() + SPACE
        if self.full_bar:
            widest = self.figure_width(metrics) + _LEAST_BAR
        if self.sparklines:
            widest = _LEAST_SPARKLINE
        return max(widest, title + metrics.height() * is_sortable) + 2 * SPACE


def text_columns(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Column]:
    """A column for each title, from rows of text. A short row's last cells are empty."""
    return [
        Column(title, np.array([row[k] if k < len(row) else "" for row in rows], str))
        for k, title in enumerate(titles)
    ]


class ColumnModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.columns: Sequence[Column] = ()
        self.order: Array = np.zeros(0, int)  # the row of the data on each line
        self._sorted_by: int | None = None

    def reset(self, columns: Sequence[Column], order: Array, sorted_by: int | None) -> None:
        self.beginResetModel()
        self.columns, self.order, self._sorted_by = columns, order, sorted_by
        self.endResetModel()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return section if role == _Role.DisplayRole else None
        if section >= len(self.columns):
            return None
        column = self.columns[section]
        if role == _Role.TextAlignmentRole:
            is_left = column.is_words or bool(column.full_bar or column.sparklines)
            is_under_arrow = section == self._sorted_by and not is_left
            return _Align.AlignCenter if is_under_arrow else _alignment(is_left)
        if role == _Role.ToolTipRole:
            return tooltip(column.tip or meaning_of(column.title)) or None
        return column.title if role == _Role.DisplayRole else None

    def data(self, index: _Index, role: int = 0) -> Any:
        column, row = self.columns[index.column()], int(self.order[index.row()])
        if role == _Role.DisplayRole:
            return column.text_at(row)
        if role == _Role.TextAlignmentRole:
            return _alignment(column.is_words)
        if role == _Role.CheckStateRole and column.ticks is not None:
            return Qt.CheckState.Checked if column.ticks[row] else Qt.CheckState.Unchecked
        if role == _Role.ToolTipRole and column.row_tip:
            return tooltip(column.row_tip(row)) or None
        if role == _Role.ToolTipRole and column.is_words:
            return tooltip(column.text_at(row))
        if role == _Role.ForegroundRole and column.color and not column.full_bar:
            return QColor(column.color(row) or theme.current().text)
        return None

    def flags(self, index: _Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        has_box = index.isValid() and self.columns[index.column()].ticks is not None
        return flags | Qt.ItemFlag.ItemIsUserCheckable if has_box else flags

    def setData(self, index: _Index, value: Any, role: int = 0) -> bool:
        ticks = self.columns[index.column()].ticks
        if role != _Role.CheckStateRole or ticks is None:
            return False
        ticks[self.order[index.row()]] = Qt.CheckState(value) == Qt.CheckState.Checked
        self.dataChanged.emit(index, index)
        return True


def _alignment(is_left: bool) -> Qt.AlignmentFlag:
    return (_Align.AlignLeft if is_left else _Align.AlignRight) | _Align.AlignVCenter


class CellPainter(QStyledItemDelegate):
    """Draws cells more quickly than the style sheet would, and with bars."""

    def __init__(self, parent: QTableView, model: ColumnModel) -> None:
        super().__init__(parent)
        self._table, self._model = parent, model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        column, row = self._model.columns[index.column()], int(self._model.order[index.row()])
        colors, cell = theme.current(), option.rect
        is_cut = cell.bottom() > self._table.viewport().height()
        if is_cut and painter.paintEngine().type() == QPaintEngine.Type.SVG:
            return  # an SVG file keeps no clipping
        if column.ticks is not None:
            super().paint(painter, option, index)
            return
        if column.is_marked or self._table.selectionModel().isSelected(index):
            painter.fillRect(cell, colors.selection)
        area, color = cell.adjusted(GAP + 2, 0, -GAP - 2, 0), column.color and column.color(row)
        if column.sparklines:
            column.sparklines.draw(painter, area, row)
            return
        if column.full_bar and not np.isnan(column.values[row]):
            room = column.figure_width(option.fontMetrics)
            track = QRect(area.left(), area.center().y() - 3, area.width() - room, 8)
            painter.fillRect(track, colors.grid)
            share = min(float(np.nan_to_num(column.values[row])) / column.full_bar, 1.0)
            track.setWidth(max(round(track.width() * share), int(share > 0)))
            painter.fillRect(track, color or colors.quantized)
        text = option.fontMetrics.elidedText(
            column.text_at(row), option.textElideMode, area.width()
        )
        painter.setFont(option.font)
        painter.setPen((not column.full_bar and color) or colors.text)
        painter.drawText(area, _alignment(column.is_words), text)

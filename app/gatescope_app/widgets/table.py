"""A sortable table that stays quick with any number of rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from PySide6.QtCore import QEvent, QModelIndex, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from gatescope.layers import Array
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.columns import CellPainter, Column, ColumnModel

_ROW_HEIGHT = 22
_LEAST_ROWS = 3


class Table(QTableView):
    """Rows are always named by their place in the data, however they are sorted.

    A click on a heading sorts by it; so do Left and Right, and Shift with either reverses.
    """

    chosen = Signal(int)  # by a click or the arrow keys
    opened = Signal(int)  # by a double click or Enter

    def __init__(self, name: str, sorted_by: str = "", descending: bool = False) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._model = ColumnModel(self)
        self._rows: Array = np.zeros(0, int)
        self._widths: Sequence[int] = ()
        self._sorted_by, self._descending = sorted_by, descending
        self.setModel(self._model)
        self.setItemDelegate(CellPainter(self, self._model))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().sectionClicked.connect(self._sort_by_click)
        self.selectionModel().selectionChanged.connect(self._announce)
        self.doubleClicked.connect(self._open)

    @property
    def row(self) -> int | None:
        """The selected one."""
        lines = self.selectionModel().selectedRows()
        return int(self._model.order[lines[0].row()]) if lines else None

    @property
    def order(self) -> Array:
        return self._model.order

    def present(self, columns: Sequence[Column], rows: Array | None = None) -> None:
        """Show these columns, with all their rows or only some. The selection stays."""
        self._rows = np.arange(len(columns[0].values)) if rows is None else rows
        self.verticalHeader().setDefaultSectionSize(theme.current().scaled(_ROW_HEIGHT))
        metrics = QFontMetrics(theme.font())
        self._widths = [column.least_width(metrics, bool(self._sorted_by)) for column in columns]
        self._sort(columns)
        self.updateGeometry()

    def select(self, row: int | None) -> None:
        """Without a signal, and without scrolling."""
        lines = np.flatnonzero(self.order == row)
        self.setAutoScroll(False)
        with QSignalBlocker(self):
            if len(lines):
                self.selectRow(int(lines[0]))
            else:
                self.clearSelection()
        self.setAutoScroll(True)

    def sort(self, title: str, descending: bool) -> None:
        self._sorted_by, self._descending = title, descending
        self._sort(self._model.columns)
        self.scrollToTop()

    def height_for(self, rows: int) -> int:
        header = self.horizontalHeader().sizeHint().height()
        return header + rows * self.verticalHeader().defaultSectionSize() + 2 * self.frameWidth()

    def plotted_rows(self) -> Iterator[Row]:
        """The values at full precision, in the order shown."""
        columns, order = self._model.columns, self.order

        def rows() -> Iterator[Row]:
            yield [column.title for column in columns]
            for line in zip(*(column.values[order].tolist() for column in columns), strict=True):
                yield ["" if value != value else value for value in line]

        return rows()

    def sizeHint(self) -> QSize:
        return QSize(sum(self._widths), self.height_for(_LEAST_ROWS))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def event(self, event: QEvent) -> bool:
        is_claim = event.type() == QEvent.Type.ShortcutOverride
        if is_claim and isinstance(event, QKeyEvent) and self._is_sorting_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        ends = {Qt.Key.Key_Home.value: 0, Qt.Key.Key_End.value: len(self.order) - 1}
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._open(self.currentIndex())
        elif self._is_sorting_key(event):
            self._sort_by_key(event)
        elif event.key() in ends:
            self.selectRow(ends[event.key()])
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Letters are the window's shortcuts, and a search would put every row into words."""

    def _is_sorting_key(self, event: QKeyEvent) -> bool:
        return bool(self._sorted_by) and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right)

    def _sort_by_key(self, event: QKeyEvent) -> None:
        titles = [column.title for column in self._model.columns]
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.sort(self._sorted_by, not self._descending)
        elif titles:
            at = titles.index(self._sorted_by) if self._sorted_by in titles else 0
            by = 1 if event.key() == Qt.Key.Key_Right else -1
            self._sort_by_click((at + by) % len(titles))

    def _sort_by_click(self, section: int) -> None:
        column = self._model.columns[section]
        if self._sorted_by:
            is_again = column.title == self._sorted_by
            self.sort(column.title, not self._descending if is_again else bool(column.full_bar))

    def _sort(self, columns: Sequence[Column]) -> None:
        order, selected, scrolled = self._rows, self.row, self.verticalScrollBar().value()
        titles, header = [column.title for column in columns], self.horizontalHeader()
        if self._sorted_by in titles:
            section = titles.index(self._sorted_by)
            values = columns[section].values[order]
            if self._descending:  # by rank, so that ties keep their order
                values = -np.unique(values, return_inverse=True)[1]
            order = order[np.argsort(values, kind="stable")]
        self._model.reset(columns, order)
        header.setSortIndicatorShown(self._sorted_by in titles)
        if self._sorted_by in titles:
            header.setSortIndicator(section, Qt.SortOrder(int(self._descending)))
        self._fit_columns()
        self.select(selected)
        self.verticalScrollBar().setValue(scrolled)

    def _fit_columns(self) -> None:
        """Spare room goes to the columns that stretch; without any, the optional ones go."""
        columns, room = self._model.columns, self.viewport().width()
        widths = list(self._widths)
        for section in reversed(range(len(columns))):
            if columns[section].is_optional and sum(widths) > room:
                widths[section] = 0
        growing = [k for k, column in enumerate(columns) if column.stretches or column.full_bar]
        spare = max(room - sum(widths), 0) // max(len(growing), 1)
        for section, width in enumerate(widths):
            self.setColumnHidden(section, not width)
            if width:
                self.setColumnWidth(section, width + spare * (section in growing))

    def _announce(self) -> None:
        if (row := self.row) is not None:
            self.chosen.emit(row)

    def _open(self, index: QModelIndex) -> None:
        if index.isValid():
            self.clearFocus()  # else a button of the next view takes it, and with it Space
            self.opened.emit(int(self.order[index.row()]))

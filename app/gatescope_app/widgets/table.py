"""The one table of the window. It stays quick with any number of rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from PySide6.QtCore import QEvent, QMetaMethod, QModelIndex, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from gatescope.layers import Array
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row, is_shortcut_offer
from gatescope_app.widgets.columns import CellPainter, Column, ColumnModel

_LEAST_ROWS = 3
#: Words are shortened to this many pixels before any column is left out.
_AMPLE_WORDS = 200
_LEAST_WORDS = 120  # pixels, to which a column of long texts may shrink
_SPARKLINE_SHARE = 5  # of the spare room, for each share that a bar gets


class Table(QTableView):
    """Shows `Column`s. Rows are named by their place in the data, however they are sorted.

    If it is sortable, a click on a heading sorts by it; so do Left and Right, and Shift with
    either reverses.
    """

    chosen = Signal(int)  # by a click or the arrow keys
    opened = Signal(int)  # by a double click or Enter
    ticked = Signal()  # a check box has changed

    row_height = 22

    def __init__(
        self,
        name: str,
        *,
        sortable: bool = False,
        sorted_by: int | None = None,
        descending: bool = False,
    ) -> None:
        """`sorted_by` is the index of a column; without it, rows start in the data's order."""
        super().__init__()
        self.setAccessibleName(name)
        self._model = ColumnModel(self)
        self._rows: Array = np.zeros(0, int)
        self._widths: Sequence[int] = ()
        self._is_sortable, self._sorted_by, self._descending = sortable, sorted_by, descending
        self.setModel(self._model)
        self.setItemDelegate(CellPainter(self, self._model))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().sectionClicked.connect(self._sort_by_click)
        self.selectionModel().selectionChanged.connect(self._announce)
        self.doubleClicked.connect(self._open)
        self._model.dataChanged.connect(self.ticked)

    @property
    def row(self) -> int | None:
        """The selected one."""
        lines = self.selectionModel().selectedRows()
        return int(self._model.order[lines[0].row()]) if lines else None

    @property
    def order(self) -> Array:
        return self._model.order

    @property
    def sorting(self) -> tuple[int | None, bool]:
        """The arguments of `sort` that give the present order."""
        return self._sorted_by, self._descending

    def present(self, columns: Sequence[Column], rows: Array | None = None) -> None:
        """Show these columns, with all their rows or only some. The selection stays."""
        self._rows = np.arange(len(columns[0].values) if columns else 0) if rows is None else rows
        self.verticalHeader().setDefaultSectionSize(theme.current().scaled(self.row_height))
        self._widths = self.least_widths(columns)
        self._sort(columns)
        self.updateGeometry()

    def least_widths(self, columns: Sequence[Column]) -> list[int]:
        metrics = QFontMetrics(theme.font())
        return [column.least_width(metrics, self._is_sortable) for column in columns]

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

    def reveal(self) -> None:
        """Scroll to the selected row."""
        for line in self.selectionModel().selectedRows():
            self.scrollTo(line)

    def sort(self, section: int | None, descending: bool) -> None:
        self._sorted_by, self._descending = section, descending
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
                yield [
                    column.text(value) if column.saves_text else "" if value != value else value
                    for column, value in zip(columns, line, strict=True)
                ]

        return rows()

    def sizeHint(self) -> QSize:
        return QSize(sum(self._widths), self.height_for(_LEAST_ROWS))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def event(self, event: QEvent) -> bool:
        if is_shortcut_offer(event) and self._is_sorting_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        ends = {Qt.Key.Key_Home.value: 0, Qt.Key.Key_End.value: len(self.order) - 1}
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            event.setAccepted(self._open(self.currentIndex()))  # else a dialog's button takes it
        elif event.key() == Qt.Key.Key_Space and (box := self._current_box()).isValid():
            role, states = Qt.ItemDataRole.CheckStateRole, Qt.CheckState
            is_on = self._model.data(box, role) == states.Checked
            self._model.setData(box, states.Unchecked if is_on else states.Checked, role)
        elif self._is_sorting_key(event):
            self._sort_by_key(event)
        elif event.key() in ends:
            self.selectRow(ends[event.key()])
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Letters are the window's shortcuts, and a search would put every row into words."""

    def _current_box(self) -> QModelIndex:
        """The check box of the current row; invalid if there is none."""
        boxes = (k for k, column in enumerate(self._model.columns) if column.ticks is not None)
        return self.currentIndex().siblingAtColumn(next(boxes, -1))

    def _is_sorting_key(self, event: QKeyEvent) -> bool:
        return self._is_sortable and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right)

    def _sort_by_key(self, event: QKeyEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.sort(self._sorted_by, not self._descending)
        elif count := len(self._model.columns):
            by = 1 if event.key() == Qt.Key.Key_Right else -1
            self._sort_by_click(((self._sorted_by or 0) + by) % count)

    def _sort_by_click(self, section: int) -> None:
        if self._is_sortable:
            has_bars = bool(self._model.columns[section].full_bar)
            self.sort(section, not self._descending if section == self._sorted_by else has_bars)

    def _sort(self, columns: Sequence[Column]) -> None:
        order, selected, scrolled = self._rows, self.row, self.verticalScrollBar().value()
        section, header = self._sorted_by, self.horizontalHeader()
        if section is not None and section >= len(columns):
            section = None
        if section is not None:
            values = columns[section].values[order]
            if self._descending:  # by rank, so that ties keep their order and gaps stay last
                values = np.where(values != values, 1, -np.unique(values, return_inverse=True)[1])
            order = order[np.argsort(values, kind="stable")]
        self._model.reset(columns, order, section)
        header.setSortIndicatorShown(section is not None)
        if section is not None:
            header.setSortIndicator(section, Qt.SortOrder(int(self._descending)))
        self._fit_columns()
        self.select(selected)
        self.verticalScrollBar().setValue(scrolled)

    def _fit_columns(self) -> None:
        """Spare room goes to the columns that stretch. If it is short, the optional ones go.

        The one that the table is sorted by stays, so Left and Right reach them all.
        """
        columns, room = self._model.columns, self.viewport().width()
        widths = list(self._widths)
        wordy = (w for w, c in zip(widths, columns, strict=True) if c.stretches and c.is_words)
        most = room + sum(max(width - _AMPLE_WORDS, 0) for width in wordy)
        for section in reversed(range(len(columns))):
            if columns[section].is_optional and section != self._sorted_by and sum(widths) > most:
                widths[section] = 0
        for section, column in enumerate(columns):
            if column.stretches and column.is_words:
                least = min(widths[section] // 2, _LEAST_WORDS)
                widths[section] -= min(max(sum(widths) - room, 0), widths[section] - least)
        shares = [
            _SPARKLINE_SHARE if c.sparklines else c.stretches or c.full_bar != 0 for c in columns
        ]
        spare = max(room - sum(widths), 0) // max(sum(shares), 1)
        for section, width in enumerate(widths):
            self.setColumnHidden(section, not width)
            if width:
                self.setColumnWidth(section, width + spare * shares[section])

    def _announce(self) -> None:
        if (row := self.row) is not None:
            self.chosen.emit(row)

    def _open(self, index: QModelIndex) -> bool:
        """Returns whether there was a row to open, and something to open it."""
        if not (index.isValid() and self.isSignalConnected(QMetaMethod.fromSignal(self.opened))):
            return False
        self.clearFocus()  # else a button of the next view takes it, and with it Space
        self.opened.emit(int(self.order[index.row()]))
        return True

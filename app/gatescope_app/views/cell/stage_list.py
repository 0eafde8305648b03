"""Shows the stages: each on two lines, its operation above its numbers, to fit a narrow dock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    QPointF,
    QRect,
    QSize,
    Qt,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPaintEvent, QStaticText
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from gatescope_app.views.cell import readout
from gatescope_app.views.cell.painting import draw_warning
from gatescope_app.views.cell.snapshot import EdgeValue, Line, Snapshot
from gatescope_app.views.cell.wiring import group_of
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_style import tinted
from gatescope_app.widgets.theme import GAP, SPACE

#: Each column of numbers, with the share of the width at which it ends.
COLUMNS = {"integer": 0.31, "value": 0.54, "float": 0.77, "error": 1.0}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_TYPE, _LINE_HEIGHT, _INDENT = 0.92, 13, SPACE + 1
_MOST_DIGITS = 11
_MULTIPLIER = re.compile(r"(?:× 2\^(\d+) )?× (\d+) ÷ 2\^(\d+)")


@lru_cache(maxsize=256)
def _readable(operation: str) -> str:
    """A multiplier is given as the factor that it stands for. The tooltip has its integers."""
    operation = _MULTIPLIER.sub(_as_factor, operation)
    raised = re.sub(r"\^(-?\d+)", lambda match: match[1].translate(_SUPERSCRIPTS), operation)
    return raised.replace("-32768…32767", "16 bits").replace("-", "−").replace("…", " … ")


def _as_factor(found: re.Match[str]) -> str:
    left, multiplier, right = (int(part or 0) for part in found.groups())
    return f"rescale × {number(multiplier * 2.0 ** (left - right), 4)}"


Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True)
class StageRow:
    """A stage, or the heading of a gate's stages."""

    group: str  # the signal that the stages lead to
    line: Line | None
    event: str  # what cut its value, or any value under the heading
    is_harmful: bool

    @property
    def words(self) -> str:
        if self.line is None:
            return ", ".join(filter(None, (signal_title(self.group), self.event)))
        stage, facts = self.line.stage, readout.in_words(self.line.value)
        return f"{stage.step}, {stage.operation}: {facts}"


class StageModel(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.entries: list[StageRow] = []

    def present(self, snapshot: Snapshot) -> bool:
        """Returns whether the rows are other ones, and not the same with new numbers."""
        entries = []
        for group, members in groupby(snapshot.lines, lambda line: group_of(line.stage.signal)):
            harms = snapshot.is_harmful(group)
            rows = [
                StageRow(group, line, readout.event_word(line.value), harms) for line in members
            ]
            entries += [
                StageRow(group, None, next((r.event for r in rows if r.event), ""), harms),
                *rows,
            ]
        is_new = [e.group for e in entries] != [e.group for e in self.entries]
        if is_new:
            self.beginResetModel()
            self.entries = entries
            self.endResetModel()
        elif entries:
            self.entries = entries
            self.dataChanged.emit(self.index(0), self.index(len(entries) - 1))
        return is_new

    def heading(self, group: str) -> QModelIndex:
        """Invalid if there is no such group."""
        return self.index(next((k for k, e in enumerate(self.entries) if e.group == group), -1))

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.entries)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            return self.entries[index.row()].words
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(self.entries[index.row()].words)
        return None


class _Type:
    """A font that lays each text out once: most come again in the next row or at the next step."""

    def __init__(self, font: QFont) -> None:
        self._font = font
        self._laid_out = lru_cache(maxsize=512)(self._lay_out)

    def width(self, text: str) -> int:
        return self._laid_out(text)[1]

    def elided(self, text: str, width: int) -> str:
        if self.width(text) <= width:
            return text
        return QFontMetrics(self._font).elidedText(text, Qt.TextElideMode.ElideRight, width)

    def draw(self, painter: QPainter, left: int, top: int, text: str, color: str) -> None:
        painter.setFont(self._font)
        painter.setPen(color)
        painter.drawStaticText(left, top, self._laid_out(text)[0])

    def draw_up_to(self, painter: QPainter, right: int, top: int, text: str, color: str) -> None:
        self.draw(painter, right - self.width(text), top, text, color)

    def _lay_out(self, text: str) -> tuple[QStaticText, int]:
        static = QStaticText(text)
        static.setTextFormat(Qt.TextFormat.PlainText)
        static.prepare(font=self._font)
        return static, round(static.size().width())


def _column_ends(row: QRect) -> list[int]:
    left, width = row.left() + _INDENT, row.width() - _INDENT - GAP
    return [left + round(share * width) for share in COLUMNS.values()]


class StageDelegate(QStyledItemDelegate):
    def __init__(self, model: StageModel, parent: QWidget) -> None:
        super().__init__(parent)
        self._model = model
        self.restyle()

    def restyle(self) -> None:
        self._plain, self._bold = _Type(theme.font(_TYPE)), _Type(theme.font(_TYPE, bold=True))
        self._colors = theme.current()

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        lines = 1 if self._model.entries[index.row()].line is None else 2
        return QSize(1, lines * self._colors.scaled(_LINE_HEIGHT) + 3)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        is_selected = QStyle.StateFlag.State_Selected in option.state
        self.draw(painter, option.rect, self._model.entries[index.row()], is_selected)

    def draw(self, painter: QPainter, rect: QRect, entry: StageRow, is_selected: bool) -> None:
        colors, color = self._colors, self._colors.signal_color(entry.group)
        cut = colors.saturation_color(entry.is_harmful)
        x, y, width, height = rect.x(), rect.y(), rect.width(), rect.height()
        if is_selected:
            painter.fillRect(rect, QColor(colors.selection))
        elif entry.line is None:
            painter.fillRect(rect, QColor(colors.surface))
            painter.fillRect(rect, tinted(color, 0.14))
        elif entry.event:
            painter.fillRect(rect, tinted(cut, 0.1))
        painter.fillRect(x, y + height - 1, width, 1, QColor(colors.grid))
        painter.fillRect(x, y, 3, height, QColor(color))
        left, right, top = x + _INDENT, x + width - GAP, y + 1
        if entry.event:
            right = self._event(painter, right, top, entry.event, cut)
        if entry.line is None:
            self._bold.draw(painter, left, top, signal_title(entry.group), colors.text)
        else:
            self._operation(painter, left, right, top, entry.line)
            self._numbers(painter, rect, top + colors.scaled(_LINE_HEIGHT), entry.line.value, cut)

    def _event(self, painter: QPainter, right: int, top: int, word: str, color: str) -> int:
        """Returns where it starts."""
        self._bold.draw_up_to(painter, right, top, word, color)
        size = self._colors.scaled(9)
        middle = right - self._bold.width(word) - size
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw_warning(painter, QPointF(middle, top + 0.75 * size), size, color)
        painter.restore()
        return middle - size

    def _operation(self, painter: QPainter, left: int, right: int, top: int, line: Line) -> None:
        """With the number format, where there is room for it."""
        plain, text, value = self._plain, _readable(line.stage.operation), line.value
        plain.draw(painter, left, top, plain.elided(text, right - left), self._colors.text)
        tag = readout.short_format(value)
        if value.code is not None and plain.width(text) + SPACE + plain.width(tag) <= right - left:
            plain.draw_up_to(painter, right, top, tag, self._colors.muted)

    def _numbers(self, painter: QPainter, row: QRect, top: int, value: EdgeValue, cut: str) -> None:
        colors, digits = self._colors, readout.integer(value.code)
        ours = cut if value.events else colors.quantized
        if len(digits) > _MOST_DIGITS:  # a 64-bit intermediate
            digits = number(value.code or 0, 6)
        cells = (
            (self._plain, digits, ours),
            (self._bold, readout.figure(value.subject, 4), ours),
            (self._plain, readout.figure(value.reference, 4), colors.reference),
            (self._plain, readout.figure(readout.error(value), 4), colors.muted),
        )
        for end, (style, text, color) in zip(_column_ends(row), cells, strict=True):
            style.draw_up_to(painter, end, top, text, color)


class StageList(QListView):
    """The list of stages. It keeps the topmost heading in sight, and its place as rows change."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = StageModel(self)
        self.delegate = StageDelegate(self.stages, self)
        self._place = "", 0  # a group, and how far it is scrolled past its heading
        self.setModel(self.stages)
        self.setItemDelegate(self.delegate)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)

    @property
    def top_group(self) -> str:
        top = self.indexAt(QPoint())
        return self.stages.entries[top.row()].group if top.isValid() else ""

    def present(self, snapshot: Snapshot) -> None:
        if group := self.top_group:
            self._place = group, -self.visualRect(self.stages.heading(group)).top()
        if self.stages.present(snapshot):
            self.doItemsLayout()
            self.scroll_to_group(*self._place)

    def scroll_to_group(self, group: str, offset: int = 0) -> None:
        """Also if its rows have yet to arrive."""
        self._place, heading, bar = (
            (group, offset),
            self.stages.heading(group),
            self.verticalScrollBar(),
        )
        if heading.isValid():
            bar.setValue(bar.value() + self.visualRect(heading).top() + offset)

    def dataChanged(self, first: Index, last: Index, roles: Sequence[int] = ()) -> None:
        self.viewport().update()  # Qt would measure every row first

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        heading = self.stages.heading(self.top_group)
        rect = self.visualRect(heading)
        if heading.isValid() and rect.top() < 0:
            rect.moveTop(0)
            beneath = self.indexAt(rect.bottomLeft())
            if beneath.isValid() and self.stages.entries[beneath.row()].line is None:
                rect.moveBottom(self.visualRect(beneath).top() - 1)  # the next one pushes it out
            with QPainter(self.viewport()) as painter:
                self.delegate.draw(painter, rect, self.stages.entries[heading.row()], False)


class ListHead(QWidget):
    """Says what the list shows, and names its columns.

    A label in its place would have the whole window laid out again at every step.
    """

    def __init__(self, stages: StageList) -> None:
        super().__init__()
        self._viewport = stages.viewport()
        self.title = ""

    def restyle(self) -> None:
        self._plain, self._bold = _Type(theme.font(_TYPE)), _Type(theme.font(bold=True))
        self.setFixedHeight(2 * theme.current().scaled(_LINE_HEIGHT + GAP) + 2)

    def set_title(self, title: str) -> None:
        self.title = title
        self.setAccessibleName(title)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, row = theme.current(), self._viewport.geometry()
        room = (self.childrenRect().left() or self.width()) - _INDENT - GAP
        with QPainter(self) as painter:
            self._bold.draw(
                painter, _INDENT, GAP + 1, self._bold.elided(self.title, room), colors.text
            )
            top = self.height() - colors.scaled(_LINE_HEIGHT) - 2
            for name, end in zip(COLUMNS, _column_ends(row), strict=True):
                self._plain.draw_up_to(painter, end, top, name, colors.muted)

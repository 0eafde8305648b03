"""What is drawn over a stack's lanes: cursors, markers, the crosshair and the selected unit."""

from collections.abc import Sequence
from functools import cached_property

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF, QRegion

from gatescope_app.models.timeline import Timeline
from gatescope_app.widgets.plot_stack.lane import NAME_INDENT, Lane
from gatescope_app.widgets.plot_stack.overview import Overview
from gatescope_app.widgets.plot_style import CENTER, RIGHT, Style, tinted

#: From this width on, the whole step under a cursor is tinted.
_TINTED_FROM = 14
#: How far, in pixels, the readout keeps from the pointer.
_TIP_DISTANCE = 14
_MARKER_ROOM = 160


class Overlay:
    """The cursors and the values at them, which move without the lanes being drawn again."""

    def __init__(
        self,
        timeline: Timeline,
        lanes: Sequence[Lane],
        look: Style,
        ticks: range,
        overview: Overview,
    ) -> None:
        self._ticks, self._overview = ticks, overview
        self._timeline, self._lanes, self._look = timeline, lanes, look
        self._top = lanes[0].y()
        self._bottom = lanes[-1].geometry().bottom()

    @cached_property
    def _clearings(self) -> list[QRectF]:
        return [self._clearing(step) for step, _ in self._cursors()]

    def region(self) -> QRegion:
        """Everything that depends on where the cursors are."""
        height = int(self._bottom) + 3 * self._look.line
        region = QRegion(NAME_INDENT, 0, self._look.names - NAME_INDENT, height)
        for step, _ in self._cursors():
            left, right = self._sides(step)
            region += QRect(int(left) - 6, 0, int(right - left) + 14, height)
        for clearing in self._clearings:
            region += clearing.toAlignedRect().adjusted(-1, -1, 1, 1)
        return region + self._overview.area.toAlignedRect()

    def draw(self, painter: QPainter, with_notes: bool = True) -> None:
        if with_notes:
            self.draw_notes(painter, with_values=True)
        for clearing in self._clearings:
            painter.fillRect(clearing.adjusted(0, 2, 0, 0), self._look.colors.surface)
        self.draw_lines(painter)
        for step, color in self._cursors():
            self._overview.draw_tick(painter, step, color)
            _fill_rounded(painter, self.flag(step), color)
            ground = self._look.colors.surface
            self._look.text(painter, self.flag(step), self._flag_text(step), ground, CENTER)

    def draw_lines(self, painter: QPainter) -> None:
        """All that lies over the plots."""
        for step, color in self._cursors():
            if self._timeline.shows(step):
                self._draw_line(painter, step, color)

    def draw_notes(self, painter: QPainter, with_values: bool) -> None:
        look = self._look
        for lane in self._lanes:
            notes = [n for n in lane.notes(self._timeline.cursor) if with_values or n.is_caption]
            for area, note in zip(lane.note_areas, notes, strict=False):
                if not note.label:
                    look.figure(painter, area, note.text, note.color)
                    continue
                look.figure(painter, area.adjusted(0, 0, -2, 0), note.text, note.color, RIGHT)
                taken = round(look.width_of(note.text)) + 4
                look.text(painter, area.adjusted(0, 0, -taken, 0), note.label)

    def flag(self, step: int) -> QRectF:
        """Where a cursor's number stands: beside the axis if its step is out of sight."""
        lane, width = self._lanes[0], round(self._look.width_of(self._flag_text(step))) + 12
        left = lane.x_of(step + 0.5) - width / 2
        if not self._timeline.shows(step):
            is_before = step < self._timeline.time_range[0]
            left = lane.area.left() - width - 2 if is_before else lane.area.right() + 2
        return QRectF(round(left), self._bottom + 3, width, self._look.line + 5)

    def _flag_text(self, step: int) -> str:
        if self._timeline.shows(step):
            return f"{step:,}"
        return f"← {step:,}" if step < self._timeline.time_range[0] else f"{step:,} →"

    def _cursors(self) -> list[tuple[int, str]]:
        """With the main cursor last."""
        timeline, colors = self._timeline, self._look.colors
        both = (timeline.second_cursor, colors.second_cursor), (timeline.cursor, colors.cursor)
        return [(step, color) for step, color in both if step is not None]

    def _sides(self, step: int) -> tuple[float, float]:
        lane = self._lanes[0]
        first, last = lane.area.left(), lane.area.right()
        left, right = (max(min(lane.x_of(edge), last), first) for edge in (step, step + 1))
        return left, right

    def _clearing(self, step: int) -> QRectF:
        """A cursor's flag, and the tick label that it would partly cover."""
        flag, ticks = self.flag(step), self._ticks
        if not ticks:
            return flag
        place = min(max(round((step - ticks.start) / ticks.step), 0), len(ticks) - 1)
        label = self.flag(ticks[place]).adjusted(4, 0, -4, 0)
        return flag.united(label) if flag.intersects(label) else flag

    def _draw_line(self, painter: QPainter, step: int, color: str) -> None:
        lane, top, height = self._lanes[0], self._top, self._bottom - self._top + 4
        halo, (left, right) = tinted(self._look.colors.surface, 0.5), self._sides(step)
        if right - left >= _TINTED_FROM:
            painter.fillRect(QRectF(left, top, right - left, height - 4), tinted(color, 0.09))
        x = int(min(lane.x_of(step + 0.5), lane.area.right() - 1))
        painter.fillRect(QRectF(x - 1, top, 3, height), halo)
        painter.fillRect(QRectF(x, top, 1, height), QColor(color))
        corners = QPointF(x - 4, top - 4), QPointF(x + 5, top - 4), QPointF(x + 0.5, top + 3)
        _fill_triangles(painter, [corners], QColor(color))


def draw_markers(painter: QPainter, timeline: Timeline, lanes: Sequence[Lane], look: Style) -> None:
    """A line through the lanes for each, with its name as far as the next one leaves room."""
    first, bottom, color = lanes[0], lanes[-1].geometry().bottom(), look.colors.good
    named = {
        int(first.x_of(step + 0.5)): name
        for step, name in timeline.marked_steps.items()
        if timeline.shows(step)
    }
    ends = [*named, first.area.right() + look.key - 4][1:]
    for (x, name), end in zip(named.items(), ends, strict=True):
        painter.setPen(QPen(QColor(color), 1, Qt.PenStyle.DashLine))
        painter.drawLine(x, int(first.y()), x, int(bottom))
        width = min(look.width_of(name) + 10, end - x - 1, _MARKER_ROOM)
        flag = QRectF(x, first.y(), max(width, 4), look.line + 3)
        _fill_rounded(painter, flag, color)
        look.text(painter, flag.adjusted(4, 0, -4, 0), name, look.colors.surface)


def draw_crosshair(
    painter: QPainter, at: QPointF, lines: Sequence[str], plots: QRectF, look: Style
) -> None:
    """Lines through the pointer, and beside it what lies there. The first line is the heading."""
    painter.setPen(QPen(QColor(look.colors.muted), 1, Qt.PenStyle.DotLine))
    x, y = at.toPoint().x(), at.toPoint().y()
    painter.drawLine(x, int(plots.top()), x, int(plots.bottom()))
    painter.drawLine(int(plots.left()), y, int(plots.right()), y)
    if not lines:
        return
    pitch, right = look.line + 2, plots.right() + look.key
    width, height = min(max(map(look.width_of, lines)) + 16, right - 4), pitch * len(lines) + 8
    left = x + _TIP_DISTANCE if x + _TIP_DISTANCE + width < right else x - _TIP_DISTANCE - width
    top = y + _TIP_DISTANCE
    top = top if top + height < plots.bottom() else y - _TIP_DISTANCE - height
    box = QRectF(round(max(left, 2)), max(top, 2), round(width), height)
    _fill_rounded(painter, box.adjusted(-1, -1, 1, 1), look.colors.muted)
    _fill_rounded(painter, box, look.colors.surface)
    for place, text in enumerate(lines):
        area = QRectF(box.left() + 7, box.top() + 4 + place * pitch, width - 12, pitch)
        look.figure(painter, area, text, look.colors.text if place else "")


def draw_unit_mark(painter: QPainter, lane: Lane, look: Style) -> None:
    """Arrowheads on both sides of the selected unit's row, joined faintly in the selected lane."""
    row = lane.marked_row()
    if row is None:
        return
    y, area, color = int(lane.y() + row) + 0.5, lane.area, QColor(look.colors.cursor)
    if lane.reaches_margin(painter):
        ends = (area.left(), area.left() - 5), (area.right(), area.right() + 5)
        arrows = [(QPointF(tip, y), QPointF(x, y - 3), QPointF(x, y + 3)) for tip, x in ends]
        _fill_triangles(painter, arrows, color)
    if lane.is_selected:
        color.setAlpha(90)
        painter.fillRect(QRectF(area.left(), y - 0.5, area.width(), 1), color)


def _fill_triangles(painter: QPainter, corners: Sequence[Sequence[QPointF]], color: QColor) -> None:
    path = QPainterPath()
    for triangle in corners:
        path.addPolygon(QPolygonF(list(triangle)))
    _fill_smoothly(painter, path, color)


def _fill_rounded(painter: QPainter, area: QRectF, color: str) -> None:
    path = QPainterPath()
    path.addRoundedRect(area, 3, 3)
    _fill_smoothly(painter, path, QColor(color))


def _fill_smoothly(painter: QPainter, path: QPainterPath, color: QColor) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillPath(path, color)
    painter.restore()

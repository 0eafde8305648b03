"""What is drawn over a stack's cached picture: cursors, their values and the selected unit."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRect, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPolygonF, QRegion

from gatescope_app.models.timeline import Timeline
from gatescope_app.widgets.plot_stack.lane import NAME_INDENT, Lane
from gatescope_app.widgets.plot_style import CENTER, Style

#: From this width on, a step under a cursor is outlined rather than crossed by a line.
_OUTLINED_FROM = 14


class Overlay:
    def __init__(
        self, timeline: Timeline, lanes: Sequence[Lane], look: Style, ticks: range
    ) -> None:
        self._ticks = ticks
        self._timeline, self._lanes, self._look = timeline, lanes, look
        self._top = lanes[0].y()
        self._bottom = lanes[-1].geometry().bottom()
        self._clearings = [self._clearing(step) for step, _ in self._cursors()]

    def region(self) -> QRegion:
        """Everything that depends on where the cursors are."""
        height = int(self._bottom) + 3 * self._look.line
        region = QRegion(NAME_INDENT, 0, self._look.names - NAME_INDENT, height)
        for step, _ in self._cursors():
            left, right = self._sides(step)
            region += QRect(int(left) - 2, 0, int(right - left) + 6, height)
        for clearing in self._clearings:
            region += clearing.toAlignedRect().adjusted(-1, -1, 1, 1)
        return region

    def draw(self, painter: QPainter) -> None:
        for lane in self._lanes:
            self._draw_notes(painter, lane)
        for clearing in self._clearings:
            painter.fillRect(clearing.adjusted(0, 2, 0, 0), self._look.colors.surface)
        for step, color in self._cursors():
            self._draw_cursor(painter, step, color)

    def _cursors(self) -> list[tuple[int, str]]:
        """The visible ones, with the main cursor last."""
        timeline, colors = self._timeline, self._look.colors
        start, stop = timeline.time_range
        both = (timeline.second_cursor, colors.second_cursor), (timeline.cursor, colors.cursor)
        return [(s, color) for s, color in both if s is not None and start <= s + 0.5 <= stop]

    def _sides(self, step: int) -> tuple[float, float]:
        lane = self._lanes[0]
        left, right = lane.x_of(step), lane.x_of(step + 1)
        if right - left < _OUTLINED_FROM:
            left = right = (left + right) / 2
        first, last = lane.area.left(), lane.area.right() - 1
        return int(max(min(left, last), first)), int(max(min(right, last), first))

    def _flag(self, step: int) -> QRectF:
        width = self._look.width_of(f"{step:,}") + 12
        left = round(self._lanes[0].x_of(step + 0.5) - width / 2)
        return QRectF(left, self._bottom + 3, round(width), self._look.line + 5)

    def _clearing(self, step: int) -> QRectF:
        """A cursor's flag, and the tick label that it would partly cover."""
        flag, ticks = self._flag(step), self._ticks
        nearest = ticks.start + round((step - ticks.start) / ticks.step) * ticks.step
        label = self._flag(nearest).adjusted(4, 0, -4, 0)
        return flag.united(label) if nearest in ticks and flag.intersects(label) else flag

    def _draw_cursor(self, painter: QPainter, step: int, color: str) -> None:
        look, height = self._look, self._bottom - self._top + 4
        halo = QColor(look.colors.surface)
        halo.setAlpha(130)
        for x in set(self._sides(step)):
            painter.fillRect(QRectF(x - 1, self._top, 3, height), halo)
            painter.fillRect(QRectF(x, self._top, 1, height), QColor(color))
        flag, outline = self._flag(step), QPainterPath()
        outline.addRoundedRect(flag, 3, 3)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillPath(outline, QColor(color))
        painter.restore()
        look.text(painter, flag, f"{step:,}", look.colors.surface, CENTER)

    def _draw_notes(self, painter: QPainter, lane: Lane) -> None:
        for area, note in zip(lane.note_areas, lane.notes(self._timeline.cursor), strict=False):
            self._look.figure(painter, area, note.text, note.color)


def draw_unit_mark(painter: QPainter, lane: Lane, look: Style) -> None:
    """Arrowheads on both sides of the selected unit's row, joined faintly in the selected lane."""
    row = lane.marked_row()
    if row is None:
        return
    y, area, color = int(lane.y() + row) + 0.5, lane.area, QColor(look.colors.cursor)
    arrows = QPainterPath()
    for tip, back in ((area.left(), area.left() - 5), (area.right(), area.right() + 5)):
        arrows.addPolygon(QPolygonF([QPointF(tip, y), QPointF(back, y - 3), QPointF(back, y + 3)]))
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillPath(arrows, color)
    painter.restore()
    if lane.is_selected:
        color.setAlpha(90)
        painter.fillRect(QRectF(area.left(), y - 0.5, area.width(), 1), color)

"""The strip above zoomed lanes: the whole run, and the part of it that is in sight."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from gatescope.recording import Pooled
from gatescope_app.models.timeline import Timeline
from gatescope_app.widgets.plot_style import RIGHT, Style

#: The part in sight is drawn at least this wide, so that it can be found and held.
_NARROWEST = 5


class Overview:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.area = QRectF()  # empty while the whole run is in sight
        self.curve: Pooled | None = None  # something of the whole run to find one's way by

    def time_at(self, x: float) -> float:
        return (x - self.area.left()) / self.area.width() * self._timeline.steps

    def in_sight(self) -> QRectF:
        left, right = map(self._x_of, self._timeline.time_range)
        width = max(right - left, _NARROWEST)
        return QRectF((left + right - width) / 2, self.area.top(), width, self.area.height())

    def draw(self, painter: QPainter, look: Style) -> None:
        area, colors, (start, stop) = self.area, look.colors, self._timeline.time_range
        if area.isEmpty():
            return
        look.text(
            painter, QRectF(0, area.top(), area.left() - 7, area.height()), "whole run", "", RIGHT
        )
        share = f"{round(stop - start):,} steps"
        look.text(painter, QRectF(area.right() + 8, area.top(), look.key - 8, area.height()), share)
        painter.fillRect(area, colors.window)
        painter.fillRect(self.in_sight(), colors.selection)
        if self.curve is not None and len(self.curve.values) > 1:
            values = np.nan_to_num(self.curve.values.astype(float), posinf=0, neginf=0)
            heights = (values - values.min()) / (np.ptp(values) or 1) * (area.height() - 5)
            middles = (self.curve.edges[:-1] + self.curve.edges[1:]) / 2
            x = area.left() + middles / max(self._timeline.steps, 1) * area.width()
            painter.setPen(colors.muted)
            painter.drawPolyline(pg.functions.arrayToQPolygonF(x, area.bottom() - 3 - heights))
        for step in self._timeline.marked_steps:
            self.draw_tick(painter, step, colors.good)
        painter.setPen(colors.accent)
        painter.drawRect(self.in_sight().adjusted(0, 0, -1, -1))

    def draw_tick(self, painter: QPainter, step: int, color: str) -> None:
        if not self.area.isEmpty():
            x = int(min(max(self._x_of(step + 0.5) - 1, self.area.left()), self.area.right() - 2))
            painter.fillRect(QRectF(x, self.area.top(), 2, self.area.height()), QColor(color))

    def _x_of(self, time: float) -> float:
        return self.area.left() + time / max(self._timeline.steps, 1) * self.area.width()

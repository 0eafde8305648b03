"""A weight tensor as a map with a colour bar."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from gatescope.layers import Array
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import ColorScale
from gatescope_app.widgets.plot_style import CENTER, RIGHT, Style
from gatescope_app.widgets.small_chart import Margins, SmallChart
from gatescope_app.widgets.theme import GAP, SPACE, MapName

_MOST_PIXELS = 128  # on each side; no more than a map has on the screen, so that none is dropped


@dataclass(frozen=True, eq=False)
class WeightMap:
    values: Array  # [rows, columns]
    pooled: Array  # the value of largest magnitude in each block
    colors: MapName

    @classmethod
    def of(cls, values: Array, colors: MapName) -> "WeightMap":
        values = pooled = np.nan_to_num(values).reshape(len(values), -1)
        for axis, size in enumerate(values.shape):
            starts = np.linspace(0, size, min(size, _MOST_PIXELS), endpoint=False).astype(int)
            low, high = (f.reduceat(pooled, starts, axis) for f in (np.minimum, np.maximum))
            pooled = np.where(-low > high, low, high)
        return cls(values, pooled, colors)

    @property
    def scale(self) -> ColorScale:
        peak = round_up(float(np.abs(self.pooled).max()))
        return ColorScale(self.colors, -peak if self.colors == "diverging" else 0.0, peak)


class WeightMapPlot(SmallChart):
    def __init__(self, title: str) -> None:
        super().__init__(f"{title.capitalize()} of the selected tensor")
        self.title, self.message = title, ""
        self.matrix: WeightMap | None = None
        self._across = ""

    def margins(self) -> Margins:
        look = self.look
        left, key = look.width_of("unit") + SPACE, look.width_of("−0.0005") + 3 * SPACE
        return left, look.line + GAP + 2, key, look.line + GAP

    def present(
        self, matrix: WeightMap | None, across: str, look: Style, message: str = ""
    ) -> None:
        """`across` names the columns; `message` says why there is no matrix."""
        self.matrix, self._across, self.look, self.message = matrix, across, look, message
        self.setAccessibleDescription(message)
        self.update()

    def draw_chart(self, painter: QPainter) -> None:
        look, area = self.look, self.area
        heading = QRectF(area.left(), 0, self.width() - area.left(), look.line + GAP)
        look.text(painter, heading, self.title, look.colors.text, is_title=True)
        if self.matrix is None:
            area.setRight(self.width() - 2)
            painter.setFont(look.small_font)
            painter.setPen(QColor(look.colors.muted))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(area.adjusted(SPACE, 0, -SPACE, 0), flags, self.message)
        else:
            self._draw_map(painter, self.matrix)
        self.draw_frame(painter, area)

    def readout(self, at: QPointF) -> str:
        area, text = self.area, ""
        if self.matrix is not None and area.adjusted(0, 0, -1, -1).contains(at):
            rows, columns = self.matrix.values.shape
            row = int((at.y() - area.top()) / area.height() * rows)
            column = int((at.x() - area.left()) / area.width() * columns)
            place = f"unit {row}" + (f", {self._across} {column}" if columns > 1 else "")
            text = f"{place}: {number(float(self.matrix.values[row, column]), 4)}"
        return text

    def _draw_map(self, painter: QPainter, matrix: WeightMap) -> None:
        look, area, scale = self.look, self.area, matrix.scale
        levels = np.interp(matrix.pooled, (scale.low, scale.high), (0, 255)).round().astype(int)
        pixels = np.ascontiguousarray(look.colors.color_map(matrix.colors)[levels])
        height, width, _ = pixels.shape
        image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        painter.drawImage(area, image.scaled(area.size().toSize()))
        key = QRectF(area.right() + SPACE, area.top(), self.width() - area.right(), area.height())
        scale.draw_key(painter, key, look)
        rows, columns = matrix.values.shape
        for place, text in ((0.0, "0"), (0.5, "unit"), (1.0, str(rows - 1))):
            top = area.top() + place * (area.height() - look.line)
            look.text(painter, QRectF(0, top, area.left() - GAP, look.line), text, align=RIGHT)
        if columns > 1:
            below = QRectF(area.left(), area.bottom() + 2, area.width(), look.line)
            look.text(painter, below, self._across, align=CENTER)
            if below.width() > look.width_of(f"{columns} {self._across} {columns}"):
                look.text(painter, below, "0")
                look.text(painter, below, str(columns - 1), align=RIGHT)

"""A regression's targets over time, beside what the reference and the variant predict."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter

from gatescope.layers import Array
from gatescope.util.axis import Axis, thinned
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_style import current_style, draw_legend
from gatescope_app.widgets.small_chart import Margins, SmallChart
from gatescope_app.widgets.theme import GAP, SPACE

_NAMES = ("target", "reference", "prediction")


class ForecastPlot(SmallChart):
    """A click chooses the sequence under the pointer."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__("Targets and predictions over time")
        self._unit, self._selected = "step", -1
        self._sequences = self._times = np.zeros(0, np.intp)
        self._curves: Array = np.zeros((3, 0))

    def present(self, unit: str, sequences: Array, curves: Array) -> None:
        """`curves` are the targets and both predictions; `sequences` has each point's."""
        self._unit, self._sequences, self._curves = unit, sequences, curves
        self._times = sequences if unit == "sequence" else np.arange(len(sequences))
        self.look = current_style()
        self.update()

    def select(self, sequence: int) -> None:
        self._selected = sequence
        self.update()

    def plotted_rows(self) -> list[Row]:
        rows = zip(self._times.tolist(), *self._curves.tolist(), strict=True)
        return [tuple(name.capitalize() for name in (self._unit, *_NAMES)), *rows]

    def margins(self) -> Margins:
        look = self.look
        left, legend = (
            look.width_of("sequence") + 2 * SPACE,
            look.width_of("prediction") + 4 * SPACE,
        )
        return left, 1, legend, look.line + GAP

    def draw_chart(self, painter: QPainter) -> None:
        if not len(self._times):
            return
        colors, area, (x, y) = self.look.colors, self.area, self._axes()
        self.draw_y_axis(painter, y, "")
        self.draw_count_axis(painter, x, self._unit)
        pens = ((colors.good, 1.0), (colors.reference, 2.6), (colors.quantized, 1.2))
        for values, pen in zip(self._curves, pens, strict=True):
            line = thinned(x.at(self._times), y.at(values), 2 * int(area.width()))
            self.draw_curve(painter, *line, *pen)
        if self._unit == "sequence" and self._selected in self._times:
            at = float(x.at(self._selected))
            painter.setPen(QColor(colors.cursor))
            painter.drawLine(QLineF(at, area.top(), at, area.bottom()))
        key = QRectF(area.right() + SPACE, area.top(), self.margins()[2] - SPACE, area.height())
        draw_legend(painter, key, self.look, [(n, p[0]) for n, p in zip(_NAMES, pens, strict=True)])
        self.draw_frame(painter)

    def readout(self, at: QPointF) -> str:
        if (point := self._point_at(at)) is None:
            return ""
        values = zip(_NAMES, self._curves[:, point].tolist(), strict=True)
        listed = ", ".join(f"{name} {number(value, 5)}" for name, value in values)
        return f"{self._unit} {self._times[point]:,}: {listed}"

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (point := self._point_at(event.position())) is not None:
            self.chosen.emit(int(self._sequences[point]))

    def _axes(self) -> tuple[Axis, Axis]:
        return self.axes_around(self._times, self._curves, 0.05)

    def _point_at(self, at: QPointF) -> int | None:
        if not len(self._times) or not self.area.contains(at):
            return None
        return int(np.abs(self._axes()[0].at(self._times) - at.x()).argmin())

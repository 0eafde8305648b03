"""Each layer's SQNR along the sequence, pooled over the data."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from gatescope.diagnosis import LayerError
from gatescope.diagnosis.report.charts import Axis
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.plot_style import CENTER, RIGHT, Style, current_style
from gatescope_app.widgets.theme import GAP, SPACE


class SqnrByStepPlot(QWidget):
    """The selected layer stands out from the others."""

    def __init__(self) -> None:
        super().__init__(accessibleName="SQNR of each layer's output by step")
        self._layers: Sequence[LayerError] = ()
        self._selected = 0
        self._look: Style = current_style()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def present(self, layers: Sequence[LayerError]) -> None:
        self._layers, self._look = layers, current_style()
        self.update()

    def select(self, layer: int) -> None:
        self._selected = layer
        self.update()

    def plotted_rows(self) -> list[Row]:
        rows = [
            (f"layer{error.layer}", *point)
            for error in self._layers
            for point in zip(error.steps.tolist(), error.by_step_db.tolist(), strict=True)
        ]
        return [("Output of", "From step", "SQNR"), *rows]

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._layers:
            return
        look = self._look
        margins = look.width_of("−100 dB") + SPACE, 1, -1, -look.line - GAP
        area = QRectF(self.rect()).adjusted(*margins)
        steps = np.concatenate([error.steps for error in self._layers])
        decibels = np.concatenate([error.by_step_db for error in self._layers])
        x = Axis.around(steps, area.left(), area.right())
        y = Axis.around(decibels, area.bottom(), area.top(), 0.1)
        with QPainter(self) as painter:
            if np.isfinite(decibels).any():
                self._draw_axes(painter, area, x, y)
                self._draw_curves(painter, area, x, y)
            else:
                look.text(painter, area, "No step has an error that can be plotted.", align=CENTER)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QColor(look.colors.border))
            painter.drawRect(area.adjusted(-1, -1, 0, 0))

    def _draw_axes(self, painter: QPainter, area: QRectF, x: Axis, y: Axis) -> None:
        look, below = self._look, area.bottom() + 2
        for at, text in y.ticks(max(int(area.height()) // (3 * look.line), 2)):
            painter.setPen(QColor(look.colors.grid))
            painter.drawLine(QLineF(area.left(), round(at), area.right(), round(at)))
            box = QRectF(0, max(at - look.line / 2, 0), area.left() - GAP, look.line)
            look.text(painter, box, f"{text} dB".replace("-", "−"), align=RIGHT)
        corner = QRectF(0, below, area.left() - 2 * SPACE, look.line)
        look.text(painter, corner, "step", align=RIGHT)
        for at, text in x.ticks(10, 1):
            if at + look.width_of(text) / 2 < self.width():
                look.text(painter, QRectF(at - 50, below, 100, look.line), text, align=CENTER)

    def _draw_curves(self, painter: QPainter, area: QRectF, x: Axis, y: Axis) -> None:
        colors = self._look.colors
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for error in sorted(self._layers, key=lambda error: error.layer == self._selected):
            is_selected = error.layer == self._selected
            color = colors.quantized if is_selected else colors.disabled
            points = list(map(QPointF, x.at(error.steps).tolist(), y.at(error.by_step_db).tolist()))
            painter.setPen(QPen(QColor(color), 1.6 if is_selected else 1))
            painter.drawPolyline(points)
            if len(points) == 1:
                painter.drawEllipse(points[0], 2, 2)
        name = QRectF(area.left(), area.top() + GAP, area.width() - SPACE, self._look.line)
        self._look.text(painter, name, f"layer{self._selected}", colors.quantized, RIGHT)

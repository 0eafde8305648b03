"""Each layer's SQNR along the sequence, pooled over the data."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gatescope.diagnosis import LayerError
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.plot_style import CENTER, RIGHT, current_style
from gatescope_app.widgets.small_chart import Margins, SmallChart
from gatescope_app.widgets.theme import GAP, SPACE


class SqnrByStepPlot(SmallChart):
    """A curve for each layer. The selected one stands out from the others."""

    def __init__(self) -> None:
        super().__init__("SQNR of each layer's output by step")
        self._layers: Sequence[LayerError] = ()
        self._selected = 0

    def present(self, layers: Sequence[LayerError]) -> None:
        self._layers, self.look = layers, current_style()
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

    def margins(self) -> Margins:
        return self.look.width_of("−100 dB") + SPACE, 1, 1, self.look.line + GAP

    def draw_chart(self, painter: QPainter) -> None:
        if not self._layers:
            return
        look, area = self.look, self.area
        steps = np.concatenate([error.steps for error in self._layers])
        decibels = np.concatenate([error.by_step_db for error in self._layers])
        if np.isfinite(decibels).any():
            x, y = self.axes_around(steps, decibels)
            self.draw_y_axis(painter, y, "dB")
            self.draw_count_axis(painter, x, "step")
            for error in sorted(self._layers, key=lambda error: error.layer == self._selected):
                is_selected = error.layer == self._selected
                pen = (look.colors.quantized, 1.6) if is_selected else (look.colors.disabled, 1.0)
                self.draw_curve(painter, x.at(error.steps), y.at(error.by_step_db), *pen)
            name = QRectF(area.left(), area.top() + GAP, area.width() - SPACE, look.line)
            look.text(painter, name, f"layer{self._selected}", look.colors.quantized, RIGHT)
        else:
            look.text(painter, area, "No step has an error that can be plotted.", align=CENTER)
        self.draw_frame(painter)

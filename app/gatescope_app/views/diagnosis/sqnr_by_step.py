"""Each layer's SQNR along the sequence, pooled over the data."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gatescope.diagnosis import LayerError
from gatescope.util.text import counted
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.plot_style import CENTER, RIGHT, current_style
from gatescope_app.widgets.small_chart import Margins, SmallChart
from gatescope_app.widgets.theme import GAP, SPACE

_NAMED_WORST = 2


class SqnrByStepPlot(SmallChart):
    """The selected layer's curve, among those of the layers that take the same steps."""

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
        selected = self._layers[min(self._selected, len(self._layers) - 1)]
        steps = selected.steps
        alike = [error for error in self._layers if np.array_equal(error.steps, steps)]
        decibels = np.concatenate([error.by_step_db for error in alike])
        worst = sorted(alike, key=lambda error: error.total_db)[:_NAMED_WORST]
        colors = dict(
            zip((e.layer for e in worst), (look.colors.pinned, look.colors.text), strict=False)
        )
        colors[selected.layer] = look.colors.quantized
        if np.isfinite(decibels).any():
            x, y = self.axes_around(steps, decibels)
            self.draw_y_axis(painter, y, "dB")
            self.draw_count_axis(painter, x, "step")
            for error in sorted(
                alike, key=lambda error: (error is selected, error.layer in colors)
            ):
                pen = colors.get(error.layer, look.colors.disabled), 1.6 if error is selected else 1
                self.draw_curve(painter, x.at(error.steps), y.at(error.by_step_db), *pen)
            name = QRectF(area.left(), area.top() + GAP, area.width() - SPACE, look.line)
            keys = {f"layer{layer}": color for layer, color in colors.items()}
            if others := len(self._layers) - len(alike):
                keys[f"not shown: {counted(others, 'layer')} with other steps"] = look.colors.muted
            for text, color in keys.items():
                look.text(painter, name, text, color, RIGHT)
                name.setRight(name.right() - look.width_of(text) - SPACE)
        else:
            look.text(painter, area, "No step has an error that can be plotted.", align=CENTER)
        self.draw_frame(painter)

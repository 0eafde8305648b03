"""The axis of steps."""

import math
from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gatescope.util.axis import round_step
from gatescope.util.text import visible
from gatescope_app.widgets.plot_style import CENTER, Style

#: How far, in pixels, a label at either end may reach past the axis.
_MARGIN = 50


class TimeAxis(pg.AxisItem):  # type: ignore[misc]
    """The axis below the lanes. Step k fills k to k + 1, and its tick stands in the middle."""

    def __init__(self) -> None:
        super().__init__("bottom")
        self.labelled = range(0)  # the steps that have a tick
        self.tokens: Sequence[str] = ()  # one for each step, if the input is text
        self._shown: object = None

    def restyle(self, look: Style) -> None:
        self._look = look
        self.setPen(look.colors.border)
        self.setTickPen(look.colors.muted)
        self.setTextPen(look.colors.muted)
        self.setStyle(
            tickFont=look.small_font, tickLength=4, tickTextOffset=2, hideOverlappingLabels=_MARGIN
        )

    def draw_tokens(self, painter: QPainter, top: float, start: float, stop: float) -> None:
        """Every step's token where they have room, and else those of the steps with a tick."""
        look, area = self._look, self.geometry()
        pitch = area.width() / (stop - start)
        steps = range(max(math.ceil(start - 0.5), 0), math.floor(stop - 0.5) + 1)
        lengths = sorted(map(len, self.tokens[steps.start : min(steps.stop, steps.start + 200)]))
        usual = min(lengths[len(lengths) // 2], 4) if lengths else 1
        if pitch < look.width_of("n" * usual):
            steps = self.labelled
        room = max(pitch * steps.step - 2, look.width_of("W") + 2)
        for step in steps:
            if 0 <= step < len(self.tokens):
                left = area.left() + (step + 0.5 - start) * pitch - room / 2
                cell = QRectF(left, top, room, look.line + 2)
                look.text(painter, cell, visible(self.tokens[step]), look.colors.text, CENTER)

    def show_range(self, start: float, stop: float) -> None:
        if self._shown == (start, stop, self.geometry(), self._look):
            return
        self._shown = (start, stop, self.geometry(), self._look)
        label = self._look.width_of(f"{int(stop):,}") + 2.5 * self._look.line
        least = max((stop - start) * label / max(self.geometry().width(), 1), 1)
        gap = round(round_step(least))
        steps = range(math.ceil((start - 0.5) / gap) * gap, math.floor(stop - 0.5) + 1, gap)
        self.labelled = steps
        self.setRange(start, stop)
        self.setTicks([[(step + 0.5, f"{step:,}") for step in steps]])

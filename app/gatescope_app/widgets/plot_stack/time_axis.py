"""The axis of steps."""

import math

import pyqtgraph as pg

from gatescope.util.axis import round_step
from gatescope_app.widgets.plot_style import Style

#: How far, in pixels, a label at either end may reach past the axis.
_MARGIN = 50


class TimeAxis(pg.AxisItem):  # type: ignore[misc]
    """The axis below the lanes. Step k fills k to k + 1, and its tick stands in the middle."""

    def __init__(self) -> None:
        super().__init__("bottom")
        self.labelled = range(0)  # the steps that have a tick
        self._shown: object = None

    def restyle(self, look: Style) -> None:
        self._look = look
        self.setPen(look.colors.border)
        self.setTickPen(look.colors.muted)
        self.setTextPen(look.colors.muted)
        self.setStyle(
            tickFont=look.small_font, tickLength=4, tickTextOffset=2, hideOverlappingLabels=_MARGIN
        )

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

"""The search as it happens: every trial, and the best so far."""

import numpy as np
import pyqtgraph as pg

from gatescope.tuning import Trial
from gatescope_app.widgets import theme


class TrialPlot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        colors = theme.current()
        super().__init__(background=colors.surface, enableMenu=False)
        self.setAccessibleName("Output SQNR of each trial")
        self.setMinimumHeight(colors.scaled(150))
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.plotItem.layout.setContentsMargins(4, 10, 12, 4)
        for side, name in (("left", "output SQNR (dB)"), ("bottom", "trial")):
            axis = self.getAxis(side)
            axis.setPen(colors.border)
            axis.setTextPen(colors.muted)
            axis.setStyle(maxTickLevel=0)
            axis.setLabel(name, color=colors.muted)
        legend = self.addLegend(offset=(-4, -4), labelTextColor=colors.muted, colCount=2)
        legend.setBrush(colors.surface)
        dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colors.muted}
        self.tried = self.plot(name="tried", pen=None, **dots)
        self.best = self.plot(name="kept", pen=pg.mkPen(colors.accent, width=2), stepMode="right")
        self._trials: list[Trial] = []

    def restart(self) -> None:
        self._trials.clear()
        self._draw()

    def add(self, trial: Trial) -> None:
        self._trials.append(trial)
        self._draw()

    def _draw(self) -> None:
        table = np.array([(t.number, t.sqnr_db, t.best_db) for t in self._trials]).reshape(-1, 3)
        for curve, column in ((self.tried, 1), (self.best, 2)):
            finite = np.isfinite(table[:, column])  # a refused trial has no figure
            curve.setData(table[finite, 0], table[finite, column])

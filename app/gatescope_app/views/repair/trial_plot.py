"""The search as it happens: every trial, and the best so far."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QSizePolicy

from gatescope.tuning import Trial
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.plot_style import draw_legend
from gatescope_app.widgets.small_chart import Margins, SmallChart, points
from gatescope_app.widgets.theme import GAP, SPACE


class TrialPlot(SmallChart):
    def __init__(self) -> None:
        super().__init__("Output SQNR of each trial")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(self.look.colors.scaled(150))
        self._trials: list[Trial] = []

    def restart(self) -> None:
        self._trials.clear()
        self.update()

    def add(self, trial: Trial) -> None:
        self._trials.append(trial)
        self.update()

    def plotted_rows(self) -> list[Row]:
        rows = [(trial.number, trial.sqnr_db, trial.best_db) for trial in self._trials]
        return [("trial", "tried", "kept"), *rows]

    def margins(self) -> Margins:
        look = self.look
        left, key = look.width_of("−100.5 dB") + SPACE, look.width_of("tried") + 3 * SPACE
        return left, look.line + GAP + 2, key, look.line + GAP

    def draw_chart(self, painter: QPainter) -> None:
        look, colors, area = self.look, self.look.colors, self.area
        heading = QRectF(area.left(), 0, area.width(), look.line + GAP)
        look.text(painter, heading, "output SQNR", colors.text, is_title=True)
        key = QRectF(area.right() + SPACE, area.top(), self.width() - area.right(), area.height())
        draw_legend(painter, key, look, [("kept", colors.accent), ("tried", colors.muted)])
        painter.fillRect(area, colors.surface)
        self.draw_frame(painter)
        numbers, tried, kept = np.array(self.plotted_rows()[1:], float).reshape(-1, 3).T
        has_tried, has_kept = np.isfinite(tried), np.isfinite(kept)  # a refused trial has no figure
        if not has_tried.any():
            return
        ends = np.array([numbers[0] - 1, numbers[-1] + 1])
        x, y = self.axes_around(ends, np.concatenate([tried, kept]))
        self.draw_y_axis(painter, y, "dB")
        self.draw_count_axis(painter, x, "trial")
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(colors.muted), 4, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoints(points(x.at(numbers[has_tried]), y.at(tried[has_tried])))
        stairs = x.at(numbers[has_kept]).repeat(2)[1:], y.at(kept[has_kept]).repeat(2)[:-1]
        self.draw_curve(painter, *stairs, colors.accent, 2)

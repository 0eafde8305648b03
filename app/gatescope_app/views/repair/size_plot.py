"""Size against error for the files that a model can become. The user picks one."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QSizePolicy

from gatescope.export.quantized.request import SizePoint
from gatescope.layers import Array
from gatescope.util.axis import Axis
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.numbers import db_text, number
from gatescope_app.widgets.plot_style import CENTER, RIGHT
from gatescope_app.widgets.small_chart import Margins, SmallChart, points
from gatescope_app.widgets.theme import GAP, SPACE

_STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Down: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: 1}
_HIGHEST_DB = 120.0  # where a file without error is drawn


class SizePlot(SmallChart):
    picked = Signal()

    def __init__(self) -> None:
        super().__init__("Output SQNR against the size of the file")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(self.look.colors.scaled(170))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.points: Sequence[SizePoint] = ()
        self._index = 0

    @property
    def point(self) -> SizePoint | None:
        return self.points[self._index] if self.points else None

    def present(self, found: Sequence[SizePoint]) -> None:
        """The pick stays where it is while further points arrive."""
        self.points = found
        self.pick(self._index)

    def pick(self, index: int) -> None:
        self._index = min(max(index, 0), max(len(self.points) - 1, 0))
        self.update()
        self.picked.emit()

    def plotted_rows(self) -> list[Row]:
        return [("bytes", "SQNR", "with"), *((p.size, p.sqnr_db, p.added) for p in self.points)]

    def margins(self) -> Margins:
        look = self.look
        return look.width_of("−100.5 dB") + SPACE, look.line + GAP + 2, SPACE, look.line + GAP

    def draw_chart(self, painter: QPainter) -> None:
        look, colors, area = self.look, self.look.colors, self.area
        heading = QRectF(area.left(), 0, area.width(), look.line + GAP)
        look.text(painter, heading, "output SQNR", colors.text, is_title=True)
        if len(self.points) > 1:
            look.text(painter, heading, "Click a point, or use the arrow keys", align=RIGHT)
        painter.fillRect(area, colors.surface)
        self.draw_frame(painter)
        if not self.points:
            return
        x, y, xs, ys = self._layout()
        self.draw_y_axis(painter, y, "dB")
        for at, kilobytes in x.ticks(8):
            self.draw_x_label(painter, at, f"{number(kilobytes, 6)} kB")
        self.draw_curve(painter, xs, ys, colors.muted, 1.5)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        places = points(xs, ys)
        painter.setPen(QPen(QColor(colors.muted), 8, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoints(places)
        chosen = places[self._index]
        painter.setPen(QPen(QColor(colors.accent), 12, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoint(chosen)
        if self.hasFocus():
            painter.setPen(QPen(QColor(colors.accent), 1.5))
            painter.drawEllipse(chosen, 10, 10)
        # Below and to the right, where the rising curve never passes.
        box = QRectF(chosen.x() - 26, chosen.y() + 11, 100, look.line)
        look.text(
            painter, box, db_text(self.points[self._index].sqnr_db), colors.text, align=CENTER
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.points:
            self.pick(self._nearest(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (step := _STEPS.get(Qt.Key(event.key()))) is None:
            super().keyPressEvent(event)
        else:
            self.pick(self._index + step)

    def _nearest(self, at: QPointF) -> int:
        _, _, xs, ys = self._layout()
        return int(np.hypot(xs - at.x(), ys - at.y()).argmin())

    def _layout(self) -> tuple[Axis, Axis, Array, Array]:
        """Both axes, and where the points lie on them."""
        sizes = np.array([point.size / 1000 for point in self.points])
        figures = np.nan_to_num([point.sqnr_db for point in self.points]).clip(
            -_HIGHEST_DB, _HIGHEST_DB
        )
        ends = np.array([0.9 * sizes.min(), 1.06 * sizes.max()])
        x, y = self.axes_around(ends, np.r_[figures - 1, figures + 1], 0.2)
        return x, y, x.at(sizes), y.at(figures)

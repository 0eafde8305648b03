"""A glance at the first sequence of an import."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from gatescope.layers import Array
from gatescope_app.widgets import theme
from gatescope_app.widgets.theme import SPACE

MAX_CURVES = 4
_COLORS = ("output_gate", "forget_gate", "input_gate", "candidate")


class Sparkline(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("The first sequence, as the model gets it")
        self.hide()
        self.setFixedHeight(theme.current().scaled(110))
        self._signal: Array = np.zeros((1, 1))

    def present(self, signal: Array | None) -> None:
        """`signal` is [time, features]."""
        self.setVisible(signal is not None and len(signal) > 1)
        if signal is not None:
            self._signal = signal
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, (steps, features) = theme.current(), self._signal.shape
        chosen = np.linspace(0, features, min(features, MAX_CURVES), endpoint=False).astype(int)
        low, high = float(self._signal.min()), float(self._signal.max())
        caption = (
            f"As the model gets it: {len(chosen)} of {features:,} features over "
            f"{steps:,} steps; values from {low:.4g} to {high:.4g}"
        )
        inner = QRectF(self.rect()).adjusted(SPACE, SPACE / 2, -SPACE, -SPACE)
        area = inner.adjusted(0, 1.5 * self.fontMetrics().height(), 0, 0)
        xs = np.linspace(area.left(), area.right(), steps)
        ys = area.bottom() - (self._signal - low) / (high - low or 1) * area.height()
        with QPainter(self) as painter:
            painter.setPen(QColor(colors.border))
            painter.setBrush(QColor(colors.surface))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.setPen(QColor(colors.muted))
            painter.drawText(inner, Qt.AlignmentFlag.AlignTop, caption)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for feature, name in zip(chosen, _COLORS, strict=False):
                painter.setPen(QPen(QColor(colors.signal_color(name)), 1.0))
                painter.drawPolyline(list(map(QPointF, xs.tolist(), ys[:, feature].tolist())))

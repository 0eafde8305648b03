"""The axis of steps."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QGraphicsWidget, QStyleOptionGraphicsItem, QWidget

from gatescope.util.axis import round_step
from gatescope.util.text import visible
from gatescope_app.widgets.plot_style import CENTER, Style

_TIME_UNITS = {"d": 86400, "h": 3600, "min": 60}


def time_text(step: int, step_seconds: float) -> str:
    """The time at which a step begins, in a unit that suits the steps' length."""
    unit, size = next((pair for pair in _TIME_UNITS.items() if step_seconds >= pair[1]), ("s", 1))
    decimals = max(1 - math.floor(math.log10(step_seconds / size)), 1)
    digits = f"{step * step_seconds / size:,.{decimals}f}".rstrip("0").rstrip(".")
    return f"{digits} {unit}"


class TimeAxis(QGraphicsWidget):
    """The axis below the lanes. Step k fills k to k + 1, and its tick stands in the middle."""

    def __init__(self) -> None:
        super().__init__()
        self.labelled = range(0)  # the steps that have a tick
        self.tokens: Sequence[str] = ()  # one for each step, if the input is text
        self.step_seconds: float | None = None  # if the input has a rate
        self._range = (0.0, 1.0)

    def restyle(self, look: Style) -> None:
        self._look = look

    @property
    def second_line(self) -> str:
        """What stands below the steps' numbers, if anything."""
        return "token" if self.tokens else "time" if self.step_seconds else ""

    def name_of(self, step: int) -> str:
        """A step's token or time, if it has one."""
        if self.tokens:
            return visible(self.tokens[step]) if 0 <= step < len(self.tokens) else ""
        return time_text(step, self.step_seconds) if self.step_seconds else ""

    def draw_second_line(self, painter: QPainter, top: float, start: float, stop: float) -> None:
        """Every step's token where they have room, and else those of the steps with a tick."""
        look, area = self._look, self.geometry()
        pitch = area.width() / (stop - start)
        steps = range(max(math.ceil(start - 0.5), 0), math.floor(stop - 0.5) + 1)
        lengths = sorted(map(len, self.tokens[steps.start : min(steps.stop, steps.start + 200)]))
        usual = min(lengths[len(lengths) // 2], 4) if lengths else 1
        if not self.tokens or pitch < look.width_of("n" * usual):
            steps = self.labelled
        room = max(pitch * steps.step - 2, look.width_of("W") + 2)
        for step in steps:
            left = area.left() + (step + 0.5 - start) * pitch - room / 2
            cell = QRectF(left, top, room, look.line + 2)
            look.text(painter, cell, self.name_of(step), look.colors.text, CENTER)

    def show_range(self, start: float, stop: float) -> None:
        self._range = start, stop
        time = time_text(int(stop), self.step_seconds) if self.step_seconds else ""
        label = max(map(self._look.width_of, (f"{int(stop):,}", time))) + 2.5 * self._look.line
        least = max((stop - start) * label / max(self.geometry().width(), 1), 1)
        gap = round(round_step(least))
        steps = range(math.ceil((start - 0.5) / gap) * gap, math.floor(stop - 0.5) + 1, gap)
        self.labelled = steps

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        look, (start, stop) = self._look, self._range
        pitch = self.geometry().width() / (stop - start)
        for step in self.labelled:
            x = int((step + 0.5 - start) * pitch)
            painter.fillRect(QRectF(x, 0, 1, 4), look.colors.muted)
            label = QRectF(x - look.key, 5, 2 * look.key, look.line + 2)
            look.text(painter, label, f"{step:,}", align=CENTER)

"""Each unit's half-life, as bars on a log axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QMouseEvent, QPainter
from PySide6.QtWidgets import QSizePolicy

from gatescope.layers import Array
from gatescope.layers.half_life import HALF_LIFE_TIP
from gatescope.util.axis import Axis, round_step
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row, tooltip
from gatescope_app.widgets.numbers import half_life_text
from gatescope_app.widgets.plot_stack.lane import NAME_INDENT
from gatescope_app.widgets.plot_style import CENTER, RIGHT, SWATCH_WIDTH, current_style, draw_legend
from gatescope_app.widgets.small_chart import Margins, SmallChart

_LINES_HIGH = 6
_LOWEST, _HIGHEST = -1, 6  # powers of ten
_SCOPE = "Over the sequence on show; Units goes by the data set."


class Bars(NamedTuple):
    name: str
    color: str
    steps: Array  # [units]


class HalfLifeChart(SmallChart):
    """For each unit, a bar for each run. It lines up with the lanes."""

    unit_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__("Half-life of each unit")
        self.setToolTip(tooltip(f"{_SCOPE} {HALF_LIFE_TIP}"))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._runs: Sequence[Bars] = ()
        self._order: Array = np.arange(1)
        self._selected: int | None = None
        self._shown: object = None

    def present(self, runs: Sequence[Bars], order: Array, selected: int | None) -> None:
        """Most calls, which follow the cursor, change nothing."""
        bars = [(run.name, run.steps.tobytes()) for run in runs]
        shown = bars, order.tobytes(), selected, theme.current()
        if shown == self._shown:
            return
        self._runs, self._order, self._selected, self._shown = runs, order, selected, shown
        self.look = current_style()
        self.setFixedHeight(_LINES_HIGH * self.look.line)
        self.setAccessibleDescription("" if selected is None else self._describe(selected))
        self.update()

    def plotted_rows(self) -> list[Row]:
        order = self._order.tolist()
        rows = [(run.name, unit, float(run.steps[unit])) for run in self._runs for unit in order]
        return [("Run", "Unit", "Half-life"), *rows]

    def margins(self) -> Margins:
        return self.look.left, self.look.line // 2, self.look.key, self.look.line + 4

    def draw_chart(self, painter: QPainter) -> None:
        look, area = self.look, self.area
        self._draw_names(painter)
        shown = np.array([run.steps[self._order] for run in self._runs])
        powers = np.log10(np.nan_to_num(shown).clip(10.0**_LOWEST, 10.0**_HIGHEST))
        top = math.ceil(powers.max(initial=2))
        axis, pitch = Axis(_LOWEST, top, area.bottom(), area.top()), area.width() / len(self._order)
        for place in np.flatnonzero(self._order == self._selected).tolist():
            slot = QRectF(area.left() + place * pitch, area.top(), max(pitch, 3), area.height())
            painter.fillRect(slot, look.colors.selection)
        for power in range(0, top + 1, 1 if top < 4 else 2):
            y = round(float(axis.at(power)))
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), look.colors.grid)
            box = QRectF(look.names - 4, y - look.line / 2, look.left - look.names - 2, look.line)
            look.text(painter, box, f"{10**power}" if power < 4 else f"1e{power}", align=RIGHT)
        gap = (pitch > 3) + 0.15 * pitch * (pitch > 12)
        for k, run in reversed(list(enumerate(self._runs))):  # where they overlap, the first wins
            width = (pitch - gap) / len(self._runs)
            for place, y in enumerate(np.minimum(axis.at(powers[k]), area.bottom() - 1).tolist()):
                left = area.left() + place * pitch + gap / 2 + k * width
                painter.fillRect(QRectF(left, y, max(width, 1), area.bottom() - y), run.color)
        room = look.width_of(str(self._order.max())) + look.line
        for place in range(0, len(self._order), round(round_step(max(room / pitch, 1)))):
            self.draw_x_label(painter, area.left() + (place + 0.5) * pitch, str(self._order[place]))
        if not self._runs:
            look.text(painter, area, "measuring…", align=CENTER)
        self.draw_frame(painter)

    def readout(self, at: QPointF) -> str:
        return "" if (unit := self._unit_at(at)) is None else self._describe(unit)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (unit := self._unit_at(event.position())) is not None:
            self.unit_clicked.emit(unit)

    def _draw_names(self, painter: QPainter) -> None:
        look, area = self.look, self.area
        painter.fillRect(QRectF(6, area.top(), 3, area.height()), look.colors.border)
        line = QRectF(NAME_INDENT, area.top(), look.names - NAME_INDENT, look.line + 2)
        look.text(painter, line, "half-life", look.colors.text, is_title=True)
        look.text(painter, line.translated(0, look.line + 1), "in steps, on")
        look.text(painter, line.translated(0, 2 * look.line + 1), "this sequence")
        if self._runs and self._selected is not None:
            text = f"unit {self._selected}: {half_life_text(self._runs[0].steps[self._selected])}"
            look.text(painter, line.translated(0, 3 * look.line + 1), text, look.colors.text)
        corner = QRectF(0, area.bottom() + 2, look.names + 8, look.line)
        look.text(painter, corner, "unit", align=RIGHT)
        key = QRectF(area.right() + 8, area.top(), look.key - 10, area.height())
        draw_legend(painter, key, look, [(run.name, run.color) for run in self._runs], SWATCH_WIDTH)

    def _unit_at(self, at: QPointF) -> int | None:
        place = math.floor((at.x() - self.area.left()) / self.area.width() * len(self._order))
        return int(self._order[place]) if 0 <= place < len(self._order) else None

    def _describe(self, unit: int) -> str:
        values = ", ".join(f"{run.name} {half_life_text(run.steps[unit])}" for run in self._runs)
        return values and f"half-life of unit {unit} on this sequence, in steps: {values}"

"""Lanes with a value axis: curves, and bars."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPaintEngine, QPainter, QPen

from gatescope.layers import Array
from gatescope.recording import Pooled
from gatescope.util.axis import round_values
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack.colors import pixel
from gatescope_app.widgets.plot_stack.lane import Lane, PlottedValue
from gatescope_app.widgets.plot_style import RIGHT, draw_legend

ValueRange = tuple[float, float]

#: Wide smooth lines cost three times as much to draw, so only short curves get them.
_WIDE_UP_TO = 250
#: The strength of a backdrop's colour.
_PALE = 0.45
#: That of a curve that only gives context, and of the ground behind a marked step.
_FAINT, _TINT = 0.4, 0.12
#: From so many pixels on, a step is drawn as a stair and a format's levels as lines.
_STAIR_WIDTH, _LEVEL_GAP = 4, 5
#: No bar is lower than this many pixels, so that a single unit's event shows.
_LOWEST_BAR = 4


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    color: str
    data: Pooled
    is_backdrop: bool = False  # drawn broad and pale, so that it shows behind an equal curve
    is_dashed: bool = False
    is_faint: bool = False
    unit: int | None = None

    def at(self, step: int) -> float | None:
        return float(self.data.at(step)) if self.data.covers(step) else None


class Guide(NamedTuple):
    """A level that a lane's curves are to be read against, such as a clip."""

    name: str
    value: float
    color: str


class AxisLane(Lane):
    """Holds named series, and an axis whose end labels stay inside the lane."""

    #: Follows each tick's number.
    suffix = ""

    def __init__(self, title: str, weight: float = 1.0) -> None:
        super().__init__(title, weight)
        self.curves: Sequence[Curve] = ()
        self.value_range: ValueRange = (0.0, 1.0)
        self._ticks: dict[float, str] = {}
        self._shown: object = None

    def show_range(self, value_range: ValueRange, scale: float = 1.0) -> None:
        """Ticks show the values times `scale`."""
        if self.keeps_scale:
            return
        self.value_range = low, high = value_range
        plot = self.value_area()
        if self._shown == (value_range, plot, self.look):
            return
        self._shown = (value_range, plot, self.look)
        ticks = _ticks(low, high, int(plot.height() // (2 * self.look.line)))
        ticks = ticks[-1:] if plot.height() < self.look.line - 2 else ticks
        digits = 3 + max(math.floor(math.log10(max(-low, high) / (high - low))), 0)
        self._ticks = {at: number(at * scale, digits) + self.suffix for at in ticks}

    def value_area(self) -> QRectF:
        """The part of the plot that the value range spans."""
        inset = min(self.look.line // 2 - 1, self.area.height() // 4)
        return self.area.adjusted(0, inset, 0, -inset)

    def draw_plot(self, painter: QPainter) -> None:
        for at in self.grid_values():
            line = QRectF(self.area.left(), self.y_of(at), self.area.width(), 1)
            painter.fillRect(line, self.look.colors.grid)
        self.draw_ticks(painter)

    def draw_ticks(self, painter: QPainter) -> None:
        look = self.look
        for at, text in self._ticks.items() if self.reaches_margin(painter) else ():
            area = QRectF(
                look.names - 4, self.y_of(at) - look.line / 2, look.left - look.names - 2, look.line
            )
            look.text(painter, area, text, align=RIGHT)

    def grid_values(self) -> Sequence[float]:
        return list(self._ticks)

    def y_of(self, value: float) -> int:
        (low, high), plot = self.value_range, self.value_area()
        return round(plot.bottom() - (value - low) / (high - low) * plot.height())

    def series(self) -> Sequence[Curve]:
        """All that is plotted."""
        return self.curves

    def value_text(self, value: float) -> str:
        return number(value)

    def readout(self, step: int, y: float) -> str:
        found = [(curve, value) for curve in self.curves if (value := curve.at(step)) is not None]
        if not found:
            return ""
        values = ", ".join(f"{curve.name} {self.value_text(value)}" for curve, value in found)
        return f"{self.title}, {steps_text(found[0][0].data, step)}: {values}"

    def samples(self) -> Iterator[PlottedValue]:
        curves = self.series()
        return (
            PlottedValue(curve.name, step, stop - step, curve.unit, units, value)
            for curve in curves
            for edges, units in [(curve.data.edges.tolist(), None if curve.unit is None else 1)]
            for step, stop, value in zip(edges, edges[1:], curve.data.values, strict=False)
        )


class CurveLane(AxisLane):
    """A lane of curves, the later ones on top. A subclass's `pull` calls `show_curves`."""

    def __init__(self, title: str, weight: float = 1.0) -> None:
        super().__init__(title, weight)
        self.lines: list[tuple[Array, Array]] = []  # each curve's corners, as times and values
        self.guides: Sequence[Guide] = ()
        #: Steps to mark, where a curve is not zero. They share their columns; the last is on top.
        self.marks: Sequence[Curve] = ()
        #: The distance between the values that the curves can take, if they are rounded.
        self.level_gap = 0.0

    def show_curves(self, curves: Sequence[Curve], value_range: ValueRange) -> None:
        """Infinite values are drawn at the ends of the range."""
        self.curves = curves
        self.show_range(value_range)
        low, high = self.value_range
        margin = (high - low) * self.value_area().top() / max(self.value_area().height(), 1)
        has_stairs = self.level_gap > 0 and self.x_of(1) - self.x_of(0) >= _STAIR_WIDTH
        self.lines = []
        for curve in curves:
            y = np.fmax(np.fmin(curve.data.values, high + margin / 2), low - margin / 2)
            corners = _stairs if has_stairs and curve.data.span == 1 else _points
            self.lines.append(corners(curve.data.edges, y.astype(float), *self.time_range))

    def series(self) -> Sequence[Curve]:
        return *self.curves, *self.marks

    def grid_values(self) -> Sequence[float]:
        """Each level of the format, once they lie far enough apart."""
        (low, high), gap = self.value_range, self.level_gap
        if gap * self.value_area().height() < _LEVEL_GAP * (high - low):
            return super().grid_values()
        return [k * gap for k in range(math.ceil(low / gap), math.floor(high / gap) + 1)]

    def draw_plot(self, painter: QPainter) -> None:
        if self.marks:
            self._draw_marks(painter, _TINT, self.area.height())
            self._draw_marks(painter, 1.0, 3)
        super().draw_plot(painter)
        for _, value, color in self._guides_in_sight():
            painter.setPen(QPen(QColor(color), 1, Qt.PenStyle.DashLine))
            y = self.y_of(value)
            painter.drawLine(int(self.area.left()), y, int(self.area.right()), y)
        self._draw_curves(painter)

    def _draw_curves(self, painter: QPainter) -> None:
        (low, high), (start, stop), plot = self.value_range, self.time_range, self.value_area()
        across, up = plot.width() / (stop - start), plot.height() / (high - low)
        left, bottom = plot.left() - start * across, plot.bottom() + 0.5 + low * up
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for curve, (times, values) in zip(self.curves, self.lines, strict=True):
            if len(times):
                _draw_line(painter, self._pen(curve), left + times * across, bottom - values * up)
        painter.restore()

    def _guides_in_sight(self) -> list[Guide]:
        low, high = self.value_range
        return [guide for guide in self.guides if low <= guide.value <= high]

    def _draw_marks(self, painter: QPainter, strength: float, height: float) -> None:
        ground = QColor(self.look.colors.surface)
        pixels = np.full((1, len(self.marks[0].data.values)), ground.rgb(), np.uint32)
        for mark in self.marks:
            pixels[0, mark.data.values > 0] = _paled(QColor(mark.color), ground, strength).rgb()
        self.draw_picture(painter, pixels, self.marks[0].data, height)

    def draw_key(self, painter: QPainter, area: QRectF) -> None:
        pens = {curve.name: self._pen(curve) for curve in self.listed()}
        guides = _guide_entries(self._guides_in_sight())
        entries = [(name, pen.color().name()) for name, pen in pens.items()]
        entries += [*guides.items(), *((mark.name, mark.color) for mark in self.marks)]
        dashed = [name for name, pen in pens.items() if pen.style() != Qt.PenStyle.SolidLine]
        draw_legend(painter, area, self.look, entries, dashed=[*dashed, *guides])

    def listed(self) -> Sequence[Curve]:
        """The curves in the legend's order. A low lane has no room for the last."""
        return self.curves

    def _pen(self, curve: Curve) -> QPen:
        colors, strength = self.look.colors, _FAINT if curve.is_faint else 1.0
        if len(curve.data.values) > _WIDE_UP_TO:
            return _make_pen(curve.color, colors.surface, strength, 1.0, False)
        width = (4 if curve.is_backdrop else 1.5) * self.density * colors.font_scale
        strength = _PALE if curve.is_backdrop else strength
        return _make_pen(curve.color, colors.surface, strength, width, curve.is_dashed)


class BarLane(AxisLane):
    """Shares of one, as bars. The shortest of a column is in front, so that none is hidden."""

    suffix = "%"

    def __init__(self, title: str, weight: float = 1.0) -> None:
        super().__init__(title, weight)
        self.pixels: Array = np.zeros((0, 0), np.uint32)

    def show_bars(self, curves: Sequence[Curve], top: float) -> None:
        """The curves share their columns. Of equal bars, the first shows."""
        self.curves = curves
        self.show_range((0.0, top), scale=100)
        rows = max(int(self.value_area().bottom()), 1)
        if not curves:
            self.pixels = np.zeros((rows, 0), np.uint32)
            return
        shares = np.stack([curve.data.values for curve in curves], axis=1)
        heights = np.ceil(shares / self.value_range[1] * self.value_area().height())
        heights = np.minimum(heights, rows).astype(np.int16)
        heights = np.maximum(heights, _LOWEST_BAR * np.sign(heights))
        palette = np.array([pixel(curve.color) for curve in curves], np.uint32)
        levels, columns = np.arange(rows, dtype=np.int16)[::-1, None], np.arange(len(heights))
        self.pixels = np.full((rows, len(heights)), pixel(self.look.colors.surface), np.uint32)
        for bars in np.argsort(heights, axis=1, kind="stable").T[::-1]:  # from back to front
            np.copyto(self.pixels, palette[bars], where=levels < heights[columns, bars])

    def draw_plot(self, painter: QPainter) -> None:
        if self.curves:
            self.draw_picture(painter, self.pixels, self.curves[0].data, len(self.pixels))
        floor = QRectF(self.area.left(), len(self.pixels), self.area.width(), 1)
        painter.fillRect(floor, self.look.colors.grid)
        self.draw_ticks(painter)

    def draw_key(self, painter: QPainter, area: QRectF) -> None:
        entries = [(curve.name, curve.color) for curve in self.curves]
        draw_legend(painter, area, self.look, entries, thickness=7)


def covering(*arrays: Array) -> ValueRange:
    """A range with round ends around the finite values."""
    values = np.concatenate([[], *(array.ravel() for array in arrays)])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    spread = max(high - low, 0.1 * max(abs(low), abs(high))) or 1.0
    grain = 10.0 ** math.floor(math.log10(spread / 2))
    low, high = math.floor(low / grain + 1e-3) * grain, math.ceil(high / grain - 1e-3) * grain
    return (low, high) if high > low else (low - grain, high + grain)


def steps_text(data: Pooled, step: int) -> str:
    """The steps of the column that holds `step`."""
    if data.span <= 1:
        return f"step {step:,}"
    first = int(step - (step - data.start) % data.span)
    return f"steps {first:,} to {int(min(first + data.span, data.stop)) - 1:,}"


def _paled(color: QColor, ground: QColor, strength: float) -> QColor:
    """Opaque, so that the segments of a line do not show where they overlap."""
    ours, theirs = (np.array([c.red(), c.green(), c.blue()]) for c in (color, ground))
    return QColor(*(round(part) for part in strength * ours + (1 - strength) * theirs))


def _points(edges: Array, values: Array, start: float, stop: float) -> tuple[Array, Array]:
    """The middle of each column in view, and two ends, so that even one step makes a line."""
    start, stop = max(start, edges[0]), min(stop, edges[-1])
    if start >= stop:
        return values[:0], values[:0]
    middles = (edges[:-1] + edges[1:]) / 2
    x = np.concatenate([[start], middles[(middles > start) & (middles < stop)], [stop]])
    return x, np.interp(x, middles, values)


@lru_cache(maxsize=256)
def _make_pen(color: str, ground: str, strength: float, width: float, is_dashed: bool) -> QPen:
    pen = QPen(_paled(QColor(color), QColor(ground), strength), width)
    pen.setCosmetic(True)
    if is_dashed:
        pen.setDashPattern([3, 2])
    if strength == 1:
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)  # overlapping ends would look like beads
    return pen


def _draw_line(painter: QPainter, pen: QPen, x: Array, y: Array) -> None:
    """On screen, a wide line is drawn ten times sooner as separate segments than whole."""
    painter.setPen(pen)
    is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
    if is_raster and pen.widthF() > 1 and pen.style() == Qt.PenStyle.SolidLine:
        segments = pg.Qt.internals.PrimitiveArray(QLineF, 4)
        segments.resize(len(x) - 1)
        segments.ndarray()[:] = np.stack([x[:-1], y[:-1], x[1:], y[1:]], axis=1)
        painter.drawLines(*segments.drawargs())
    else:
        painter.drawPolyline(pg.functions.arrayToQPolygonF(x, y))


def _guide_entries(guides: Sequence[Guide]) -> dict[str, str]:
    """A text and a colour for the guides of each name, as in "clip ±10"."""
    entries = {}
    for name, color in {guide.name: guide.color for guide in guides}.items():
        first, *others = (guide.value for guide in guides if guide.name == name)
        text = f"{name}s" if others else f"{name} {number(first)}"
        entries[f"{name} ±{number(abs(first))}" if others == [-first] else text] = color
    return entries


def _stairs(edges: Array, values: Array, start: float, stop: float) -> tuple[Array, Array]:
    """Each column in view as a level line."""
    return np.clip(np.repeat(edges, 2)[1:-1], start, stop), np.repeat(values, 2)


def _ticks(low: float, high: float, most_gaps: int) -> list[float]:
    """Round values, or the two ends where round ones would be too few."""
    values = round_values(low, high, (high - low) / max(most_gaps, 1))
    if len(values) > 1:
        return values
    has_middle_zero = most_gaps > 1 and min(-low, high) > (high - low) / 3
    return [low, 0.0, high] if has_middle_zero else [low, high]

"""A histogram against the range that a format can hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from gatescope.diagnosis import Distribution
from gatescope.layers import Array
from gatescope.util.axis import Axis
from gatescope.util.text import percent
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack import Note
from gatescope_app.widgets.plot_style import RIGHT, Style, tinted
from gatescope_app.widgets.small_chart import Margins, SmallChart, points
from gatescope_app.widgets.theme import GAP, SPACE

_Interval = tuple[float, float]

_MARGIN = 0.08  # of the values' span: room to drag a limit outwards
_TICK_ROOM = 48
_TICKS_ASKED = 5  # at least; round steps may leave only two of them
_FEWEST_BINS, _VALUES_PER_BIN = 16, 8


@dataclass(frozen=True, eq=False)
class Picture:
    title: str
    color: str
    distribution: Distribution
    holds: _Interval | None = None
    clip: _Interval | None = None
    notes: Sequence[Note] = ()  # the most important first; those that fit are shown
    is_harmful: bool = False  # what is cut off is measured to do harm


class Histogram(SmallChart):
    """Counts on a logarithmic scale, so that a few outliers show."""

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self.is_selected = False
        self.is_axis_held = False  # during a drag
        self._span: _Interval = (0.0, 1.0)

    def margins(self) -> Margins:
        return 1, self.look.line + GAP + 2, 1, self.look.line + GAP

    @property
    def axis(self) -> Axis:
        return Axis(*self._span, self.area.left(), self.area.right())

    def present(self, picture: Picture, look: Style) -> None:
        self.picture, self.look = picture, look
        if not self.is_axis_held:
            edges = picture.distribution.edges
            ends = np.array([edges[0], edges[-1], *(picture.holds or ()), *(picture.clip or ())])
            axis = Axis.around(ends, 0, 1, _MARGIN)
            self._span = axis.low, axis.high
        self.setMinimumHeight(4 * look.line + SPACE)
        self.setAccessibleName(f"{picture.title} histogram")
        self.setAccessibleDescription(", ".join(note.text for note in picture.notes))
        self.update()

    def plotted_rows(self) -> Iterator[Row]:
        """Title, a bin's two edges, its count, and the format's two limits."""
        if picture := self.picture:
            edges, counts = (array.tolist() for array in _bins(picture.distribution))
            for bounds in zip(edges, edges[1:], counts, strict=False):
                yield picture.title, *bounds, *(picture.holds or ("", ""))

    def draw_chart(self, painter: QPainter) -> None:
        if self.picture is not None:
            self._draw_heading(painter, self.picture)
            self._draw_ground(painter, self.picture)
            self._draw_counts(painter, self.picture)
            self._draw_limits(painter, self.picture)

    def readout(self, at: QPointF) -> str:
        if self.picture is None:
            return ""
        edges, counts = _bins(self.picture.distribution)
        value = self.axis.value_at(at.x())
        text = f"{self.picture.title}: {number(value)}"
        if 0 <= (k := int(np.searchsorted(edges, value)) - 1) < len(counts):
            share = percent(counts[k] / max(counts.sum(), 1))
            text = f"{share} lie from {number(edges[k])} to {number(edges[k + 1])}"
        return text

    def _draw_heading(self, painter: QPainter, picture: Picture) -> None:
        look = self.look
        line = QRectF(0, 0, self.width(), look.line + GAP)
        painter.setFont(look.title_font)
        width = painter.fontMetrics().horizontalAdvance(picture.title) + 2 * SPACE
        if self.is_selected:
            painter.fillRect(QRectF(0, 0, width, line.height()), look.colors.selection)
        painter.fillRect(QRectF(0, 0, 3, line.height()), picture.color)
        look.text(
            painter, line.adjusted(9, 0, 0, 0), picture.title, look.colors.text, is_title=True
        )
        room, fitting = line.width() - width, []
        for note in picture.notes:
            room -= look.width_of(note.text) + SPACE + GAP
            if room > -SPACE:
                fitting.append(note)
        for note in reversed(fitting):
            look.text(painter, line, note.text, note.color, RIGHT)
            line.setRight(line.right() - look.width_of(note.text) - SPACE - GAP)

    def _draw_ground(self, painter: QPainter, picture: Picture) -> None:
        look, area, axis = self.look, self.area, self.axis
        if picture.holds:
            painter.fillRect(area, look.colors.raised)
            painter.fillRect(self._between(picture.holds), look.colors.surface)
        fitting = int(area.width() / look.colors.scaled(_TICK_ROOM))
        for x, value in axis.ticks(max(fitting, _TICKS_ASKED)):
            painter.setPen(QColor(look.colors.grid))
            painter.drawLine(QLineF(round(x), area.top(), round(x), area.bottom()))
            self.draw_x_label(painter, x, number(value, 4))
        self.draw_frame(painter)

    def _draw_counts(self, painter: QPainter, picture: Picture) -> None:
        area, (edges, counts) = self.area, _bins(picture.distribution)
        heights = np.log1p(counts)
        heights *= (area.height() - 3) / (heights.max() or 1.0)
        xs, ys = self.axis.at(edges).repeat(2), area.bottom() - np.pad(heights.repeat(2), 1)
        kept = area
        for span in filter(None, (picture.holds, picture.clip)):
            # A bin may straddle a limit that none of its values passes.
            slack, found = 1e-6 * (span[1] - span[0]), picture.distribution
            if found.low < span[0] - slack or found.high > span[1] + slack:
                kept = kept.intersected(self._between(span).adjusted(-1, 0, 1, 0))
        before, after = QRectF(area), QRectF(area)
        before.setRight(kept.left())
        after.setLeft(kept.right())
        lost = self.look.colors.saturation_color(picture.is_harmful)
        for part, color in ((before, lost), (kept, picture.color), (after, lost)):
            # Cut, not clipped: SVG files keep no clipping.
            cut = xs.clip(part.left(), part.right())
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(tinted(color, 0.75))
            painter.drawPolygon(points(cut, ys))
        painter.setBrush(Qt.BrushStyle.NoBrush)

    def _draw_limits(self, painter: QPainter, picture: Picture) -> None:
        colors, area = self.look.colors, self.area
        for span, color, style in (
            (picture.holds, colors.muted, Qt.PenStyle.SolidLine),
            (picture.clip, colors.warning, Qt.PenStyle.DashLine),
        ):
            painter.setPen(QPen(QColor(color), 1, style))
            for x in np.round(self.axis.at(np.array(span or ()))).tolist():
                painter.drawLine(QLineF(x, area.top(), x, area.bottom()))

    def _between(self, span: _Interval) -> QRectF:
        left, right = self.axis.at(np.array(span)).tolist()
        return QRectF(left, self.area.top(), right - left, self.area.height())


def _bins(values: Distribution) -> tuple[Array, Array]:
    """Edges and counts, with neighbours merged while most bins would be empty."""
    edges, counts = values.edges, values.counts
    while len(counts) > _FEWEST_BINS and counts.sum() < _VALUES_PER_BIN * len(counts):
        edges, counts = edges[::2], counts.reshape(-1, 2).sum(axis=1)
    return edges, counts

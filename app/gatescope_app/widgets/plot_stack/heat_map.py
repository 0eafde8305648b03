"""A unit-by-time map, never larger than the screen that shows it."""

from collections.abc import Iterator, Sequence

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QPainter

from gatescope.layers import Array
from gatescope.recording import Pooled, Window
from gatescope_app.widgets.plot_stack.colors import ColorScale, FlagColors
from gatescope_app.widgets.plot_stack.lane import Lane, PlottedValue
from gatescope_app.widgets.plot_style import RIGHT

_NOTHING = Pooled(np.zeros((0, 0), np.float32), 0, 0, 1)


class MapLane(Lane):
    """A lane with a map of units by steps. A subclass's `pull` calls `show_map`."""

    #: The name of the vertical axis.
    axis_name = "unit"

    def __init__(self, title: str, weight: float = 1.0) -> None:
        super().__init__(title, weight)
        self.picture = _NOTHING
        self.order: Array = np.arange(1)  # the units from top to bottom
        self.row_names: Sequence[str] = ()  # by unit, where they have names
        self.colors: ColorScale | FlagColors = ColorScale("sequential", 0, 1)
        self.pixels: Array = np.zeros((0, 0), np.uint32)

    @property
    def most_rows(self) -> int:
        return max(int(self.area.height() * self.density), 1)

    @property
    def holds_colors(self) -> bool:
        return self.keeps_scale and self.pixels.size > 0 and isinstance(self.colors, ColorScale)

    def show_map(self, picture: Pooled, order: Array, scale: ColorScale | FlagColors) -> None:
        self.colors = self.colors if self.holds_colors else scale
        self.picture, self.order = picture, order
        self.pixels = self.colors.paint(picture, self.look)

    def show_nothing(self) -> None:
        """Keep the axis and the colour bar, so that they do not flicker while data is awaited."""
        self.show_map(_NOTHING, self.order, self.colors)

    def tick_text(self, unit: int) -> str:
        return self.row_names[unit] if unit < len(self.row_names) else str(unit)

    def unit_at(self, y: float) -> int | None:
        place = int(y / self.area.height() * len(self.order))
        return int(self.order[min(max(place, 0), len(self.order) - 1)])

    def column_at(self, step: int) -> Array | None:
        """The plotted values at a step, from top to bottom."""
        return self.picture.at(step) if self.picture.covers(step) else None

    def row_of(self, unit: int) -> float | None:
        """The height of the middle of a unit's row, if it is shown."""
        places = np.flatnonzero(self.order == unit)
        return (
            float(places[0] + 0.5) / len(self.order) * self.area.height() if len(places) else None
        )

    def draw_plot(self, painter: QPainter) -> None:
        self.draw_picture(painter, self.pixels, self.picture, self.area.height())
        if self.row_names or self.reaches_margin(painter):
            self._draw_row_labels(painter)

    def covered(self) -> QRect:
        start, stop = self.time_range
        is_whole = self.pixels.size and self.picture.start <= start and stop <= self.picture.stop
        return self.area.toRect().adjusted(1, 1, -1, -1) if is_whole else QRect()

    def _draw_row_labels(self, painter: QPainter) -> None:
        look, height = self.look, self.area.height()
        labels = {0.5: self.axis_name}
        if height >= 3 * look.line - 6 and len(self.order) > 1:
            labels |= {0.0: self.tick_text(self.order[0]), 1.0: self.tick_text(self.order[-1])}
        tops = {place * (height + 2 - look.line) - 1: text for place, text in labels.items()}
        pitch = height / len(self.order)
        if self.row_names and pitch >= look.line - 3:
            rows = enumerate(self.order)
            tops = {(k + 0.5) * pitch - look.line / 2: self.tick_text(unit) for k, unit in rows}
        room = look.left - look.names - 7
        are_cut = bool(self.row_names) and max(map(look.width_of, tops.values())) > 1.4 * room
        for top, text in tops.items():
            area = QRectF(look.names + 1, top, room, look.line)
            if are_cut and text != self.axis_name:  # so they stand on the map's first steps
                area = QRectF(look.left, top + 1, look.width_of(text) + 6, look.line - 2)
                area.setWidth(min(area.width(), self.area.width() / 4))
                painter.fillRect(area, look.colors.surface)
                area.adjust(0, 0, -3, 0)
            look.text(painter, area, text, align=RIGHT)

    def draw_key(self, painter: QPainter, area: QRectF) -> None:
        self.colors.draw_key(painter, area, self.look)

    def samples(self) -> Iterator[PlottedValue]:
        picture, order, name = self.picture, self.order, self.series_name()
        edges, units = picture.edges.tolist(), picture.units
        return (
            PlottedValue(name, step, stop - step, int(pooled[0]), len(pooled), value)
            for step, stop, column in zip(edges, edges[1:], picture.values, strict=False)
            for row, value in enumerate(column)
            for pooled in [order[row * units : (row + 1) * units]]
        )

    def series_name(self) -> str:
        """What the values are, for a table of them."""
        return self.title


def coarser(window: Window, pixels: float) -> Window:
    """The same steps, in columns that are at least `pixels` wide."""
    return Window(window.start, window.stop, max(int(window.columns / pixels), 1))

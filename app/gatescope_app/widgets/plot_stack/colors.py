"""How values become pixels, and the keys that say so."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter

from gatescope.layers import Array
from gatescope.recording import Pooled
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_style import SWATCH_WIDTH, Style, draw_legend
from gatescope_app.widgets.theme import MapName


def as_image(pixels: Array) -> QImage:
    """An image that shares the memory of contiguous uint32 pixels [rows, columns]."""
    rows, columns = pixels.shape
    return QImage(pixels.data, columns, rows, 4 * columns, QImage.Format.Format_RGB32)


def pixel(color: str) -> int:
    return QColor(color).rgb()


@lru_cache(maxsize=16)
def _table(style: Style, name: MapName | Literal["gray"]) -> Array:
    gray = np.repeat(np.arange(256)[:, None], 3, axis=1)
    red, green, blue = (gray if name == "gray" else style.colors.color_map(name)).astype("u4").T
    table: Array = 0xFF000000 | red << 16 | green << 8 | blue
    return table


@dataclass(frozen=True)
class ColorScale:
    """One of the theme's maps, or black to white, from `low` to `high`."""

    map: MapName | Literal["gray"]
    low: float
    high: float
    is_exceeded: bool = False  # some values lie beyond the ends, and take the ends' colours

    def paint(self, picture: Pooled, style: Style) -> Array:
        return picture.painted(_table(style, self.map), self.low, self.high)

    def draw_key(self, painter: QPainter, area: QRectF, style: Style) -> None:
        """A colour bar, with its ends labelled and, if there is room, its middle."""
        bar = QRectF(area.left(), area.top(), SWATCH_WIDTH, area.height())
        ramp = np.ascontiguousarray(_table(style, self.map)[::-1, None])
        painter.drawImage(bar, as_image(ramp))
        painter.setPen(QColor(style.colors.border))
        painter.drawRect(bar.adjusted(-1, -1, 0, 0))
        above, below = ("≥ ", "≤ " if self.low else "") if self.is_exceeded else ("", "")
        labels = {0.0: above + number(self.high), 1.0: below + number(self.low)}
        if area.height() < 2 * style.line - 4:
            labels = {0.5: f"{number(self.low)} … {number(self.high)}"}
        elif area.height() >= 4 * style.line:
            labels[0.5] = number((self.low + self.high) / 2)
        left = bar.right() + 5
        for place, text in labels.items():
            top = area.top() + place * (area.height() - style.line)
            style.text(painter, QRectF(left, top, area.right() - left, style.line), text)


@dataclass(frozen=True)
class FlagColors:
    """A colour for each bit of a set of flags. Where several are set, the last one shows."""

    colors: Mapping[int, str]
    names: Mapping[int, str]  # of the bits that the key lists

    def paint(self, picture: Pooled, style: Style) -> Array:
        table = np.full(256, pixel(style.colors.surface), np.uint32)
        for bit, color in self.colors.items():
            table[np.arange(256) & bit != 0] = pixel(color)
        return table.take(picture.values.T)

    def draw_key(self, painter: QPainter, area: QRectF, style: Style) -> None:
        entries = [(name, self.colors[bit]) for bit, name in self.names.items()]
        draw_legend(painter, area, style, entries, thickness=7)

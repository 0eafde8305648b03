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

#: "positive" is the upper half of "diverging", for sizes that are mostly next to nothing.
ScaleName = MapName | Literal["gray", "positive"]


def as_image(pixels: Array) -> QImage:
    """An image that shares the memory of contiguous uint32 pixels [rows, columns]."""
    rows, columns = pixels.shape
    return QImage(pixels.data, columns, rows, 4 * columns, QImage.Format.Format_RGB32)


def pixel(color: str) -> int:
    return QColor(color).rgb()


def _channels(color: str) -> Array:
    found = QColor(color)
    return np.array([found.red(), found.green(), found.blue()], np.float32)[:, None, None]


@lru_cache(maxsize=16)
def _table(style: Style, name: ScaleName) -> Array:
    if name == "positive":
        return _table(style, "diverging")[128:].repeat(2)
    gray = np.repeat(np.arange(256)[:, None], 3, axis=1)
    red, green, blue = (gray if name == "gray" else style.colors.color_map(name)).astype("u4").T
    table: Array = 0xFF000000 | red << 16 | green << 8 | blue
    return table


@dataclass(frozen=True)
class ColorScale:
    """One of the theme's maps, or black to white, from `low` to `high`."""

    map: ScaleName
    low: float
    high: float
    is_exceeded: bool = False  # some values lie beyond the ends, and take the ends' colours

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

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
            labels[0.5] = number(self.middle)
        left = bar.right() + 5
        for place, text in labels.items():
            top = area.top() + place * (area.height() - style.line)
            style.text(painter, QRectF(left, top, area.right() - left, style.line), text)


@dataclass(frozen=True)
class FlagColors:
    """A colour for each bit of a set of flags, as strong as its share. Later ones lie on top."""

    colors: Mapping[int, str]
    names: Mapping[int, str]  # of the bits that the key lists
    shares: Mapping[int, Array]  # shaped like the picture
    floors: Mapping[int, float]  # the least strength of a bit that is there at all

    def paint(self, picture: Pooled, style: Style) -> Array:
        shades = np.empty((3, *picture.values.shape), np.float32)
        shades[:] = _channels(style.colors.surface)
        for bit, share in self.shares.items():
            strength = np.clip(share, self.floors.get(bit, 0.0) * (share > 0), 1, dtype=np.float32)
            shades += strength * (_channels(self.colors[bit]) - shades)
        red, green, blue = (shades + 0.5).astype(np.uint32)
        return np.ascontiguousarray((0xFF000000 | red << 16 | green << 8 | blue).T)

    def draw_key(self, painter: QPainter, area: QRectF, style: Style) -> None:
        entries = [(name, self.colors[bit]) for bit, name in self.names.items()]
        draw_legend(painter, area, style, entries, thickness=7)

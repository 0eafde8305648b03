"""The measurements, type and text drawing that all plots share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QStaticText

from gatescope_app.widgets import theme
from gatescope_app.widgets.theme import Theme

#: The share of the spare width that goes before a text.
LEFT, CENTER, RIGHT = 0.0, 0.5, 1.0
#: Of a colour in a legend, and of a colour bar.
SWATCH_WIDTH = 8


@dataclass(frozen=True, eq=False)
class Style:
    """The colours, type and measurements of plots.

    A lane is four columns: its name and values, its ticks, its plot, and its key.
    """

    colors: Theme
    title_font: QFont
    small_font: QFont
    line: int  # the height of small text
    names: int  # where the first column ends
    left: int  # where the plot starts
    key: int  # the width of the last column

    def text(
        self,
        painter: QPainter,
        area: QRectF,
        text: str,
        color: str = "",
        align: float = LEFT,
        *,
        is_title: bool = False,
    ) -> None:
        """One line, shortened to fit; muted unless a colour is given."""
        if not text:
            return
        prepared, width, height = _prepared(self, text, is_title, area.width())
        painter.setFont(self.title_font if is_title else self.small_font)
        painter.setPen(color or self.colors.muted)
        x, y = area.x() + align * (area.width() - width), area.y() + (area.height() - height) / 2
        painter.drawStaticText(round(x), round(y), prepared)

    def figure(
        self, painter: QPainter, area: QRectF, text: str, color: str = "", align: float = LEFT
    ) -> None:
        """As `text`, for what differs in every frame and so is not worth preparing."""
        metrics = self._small_metrics
        painter.setFont(self.small_font)
        painter.setPen(color or self.colors.muted)
        baseline = round(area.y() + (area.height() - metrics.height()) / 2) + metrics.ascent()
        fitted = metrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width())
        spare = area.width() - metrics.horizontalAdvance(fitted) if align else 0
        painter.drawText(QPointF(round(area.x() + align * spare), baseline), fitted)

    def width_of(self, text: str) -> float:
        return self._small_metrics.horizontalAdvance(text)

    @cached_property
    def _small_metrics(self) -> QFontMetricsF:
        return QFontMetricsF(self.small_font)


@lru_cache(maxsize=512)
def _prepared(
    style: Style, text: str, is_title: bool, room: float
) -> tuple[QStaticText, float, float]:
    """Laying text out costs more than drawing it, and most is the same in every frame."""
    metrics = QFontMetricsF(style.title_font if is_title else style.small_font)
    width = metrics.horizontalAdvance(text)
    if width > room:
        text, width = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room), room
    prepared = QStaticText(text)
    prepared.setTextFormat(Qt.TextFormat.PlainText)
    return prepared, width, metrics.height()


def current_style() -> Style:
    """One for all plots, so that they share what has been laid out."""
    return _style_of(theme.current().name, theme.current().font_scale)


@lru_cache(maxsize=1)
def _style_of(*_: object) -> Style:
    """Measured from the fonts, which differ by system and grow in presentation mode."""
    title, small = theme.font(0.92, bold=True), theme.font(0.84)
    small_metrics = QFontMetricsF(small)
    names = round(QFontMetricsF(title).horizontalAdvance("accumulated")) + 18
    ticks = round(small_metrics.horizontalAdvance("−0.005")) + 9
    key = round(small_metrics.horizontalAdvance("accumulated")) + 26
    line = small.pixelSize() + 2
    return Style(theme.current(), title, small, line, names, names + ticks, key)


def tinted(color: str | int, opacity: float) -> QColor:
    result = QColor(color)
    result.setAlphaF(opacity)
    return result


def draw_legend(
    painter: QPainter,
    area: QRectF,
    style: Style,
    entries: Sequence[tuple[str, str]],
    thickness: int = 2,
    dashed: Collection[str] = (),
) -> None:
    """Names beside swatches of their colours: as many as fit, in the middle of `area`."""
    entries = entries[: int(area.height() + 4) // (style.line - 1)]
    pitch = min(style.line + 2, (area.height() + 4) / max(len(entries), 1))
    top = area.center().y() - pitch * len(entries) / 2
    for place, (name, color) in enumerate(entries):
        line = QRectF(area.left(), round(top + place * pitch), area.width(), round(pitch))
        swatch = QRectF(
            line.left(), round(line.center().y() - thickness / 2), SWATCH_WIDTH, thickness
        )
        painter.fillRect(swatch, QColor(color))
        if name in dashed:
            painter.fillRect(swatch.adjusted(3, 0, -3, 0), style.colors.surface)
        style.text(painter, line.adjusted(SWATCH_WIDTH + 5, -1, 0, 1), name)

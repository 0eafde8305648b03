"""Sets short formulas: lone letters in italics, and subscripts written `c_t` or `c_{t−1}`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFont, QFontMetricsF, QPainter

from gatescope_app.widgets import theme
from gatescope_app.widgets.plot_style import CENTER

#: Text is laid out at this size and scaled, since fonts come in whole pixels only.
_EM = 40
_SUBSCRIPT, _DROP, _CAP_HEIGHT = 0.72, 0.2, 0.72  # shares of the em
_SUBSCRIPTS = re.compile(r"_\{([^}]*)\}|_(\w)")
_LONE_LETTER = re.compile(r"(?<![A-Za-z\d])([A-Za-zγφ])(?![A-Za-z\d])")


@dataclass(frozen=True)
class _Run:
    text: str
    font: QFont
    at: QPointF
    letter: str  # the variable that it is, or is the subscript of


@dataclass(frozen=True)
class Text:
    runs: tuple[_Run, ...]
    ems: float  # its width

    def draw(
        self,
        painter: QPainter,
        box: QRectF,
        size: float,
        color: str,
        align: float = CENTER,
        letter_colors: Mapping[str, str] | None = None,
    ) -> None:
        """On one line, in the middle of the box's height; smaller if it would not fit."""
        size = min(size, box.width() / max(self.ems, 0.1))
        left = box.left() + align * (box.width() - size * self.ems)
        before = painter.transform()
        painter.translate(left, box.center().y() + size * _CAP_HEIGHT / 2)
        painter.scale(size / _EM, size / _EM)
        for run in self.runs:
            painter.setFont(run.font)
            painter.setPen(letter_colors.get(run.letter, color) if letter_colors else color)
            painter.drawText(run.at, run.text)
        painter.setTransform(before)


@lru_cache(maxsize=512)
def plain(text: str, bold: bool = False) -> Text:
    font, metrics = _font(bold, False, False)
    return Text((_Run(text, font, QPointF(), ""),), metrics.horizontalAdvance(text) / _EM)


@lru_cache(maxsize=512)
def formula(markup: str, bold: bool = False) -> Text:
    runs, x, letter = [], 0.0, ""
    for text, is_letter, is_subscript in _pieces(markup):
        font, metrics = _font(bold, is_letter, is_subscript)
        if not is_subscript:
            letter = text if is_letter else ""
        runs.append(_Run(text, font, QPointF(x, _DROP * _EM * is_subscript), letter))
        x += metrics.horizontalAdvance(text)
    return Text(tuple(runs), x / _EM)


def spoken(markup: str) -> str:
    """For screen readers and the status bar, as in "c[t−1]"."""
    return _SUBSCRIPTS.sub(lambda match: f"[{match[1] or match[2]}]", markup)


def _pieces(markup: str) -> Iterator[tuple[str, bool, bool]]:
    """Each stretch of one style, with whether it is a lone letter, and a subscript."""
    for position, part in enumerate(_SUBSCRIPTS.split(markup)):
        for index, text in enumerate(_LONE_LETTER.split(part or "")):
            if text:
                yield text, index % 2 == 1, position % 3 > 0


@cache
def _font(bold: bool, italic: bool, subscript: bool) -> tuple[QFont, QFontMetricsF]:
    font = theme.font(bold=bold)
    font.setItalic(italic)
    font.setPixelSize(round(_EM * (_SUBSCRIPT if subscript else 1)))
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font, QFontMetricsF(font)

"""The input as readable text, with each token coloured by the selected unit's value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFontMetricsF,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QScrollBar

from gatescope.layers import Array
from gatescope.recording import Pooled, Recording
from gatescope.util.text import visible
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.shell.view import View
from gatescope_app.views.signals.wording import signal_title, unit_name
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row, named
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack import ColorScale, covering
from gatescope_app.widgets.plot_style import SWATCH_WIDTH, current_style, tinted
from gatescope_app.widgets.theme import GAP, SPACE

#: A longer text is shown a page at a time: the one with the cursor.
PAGE_TOKENS = 4000
_LONGEST_TOKEN = 24  # characters
_KEY_WIDTH, _KEY_HEIGHT = 54, 110
_JUDGED_TOKENS = 200
#: The colours are paled, so that one ink reads on them all.
_STRENGTH = 0.6


@dataclass(frozen=True, eq=False)
class TextPage:
    start: int
    tokens: Sequence[str]
    values: Array  # [tokens, units]


def is_by_character(tokens: Sequence[str]) -> bool:
    """Padding, and the like in brackets, says nothing either way."""
    plain = (
        token for token in tokens[:_JUDGED_TOKENS] if token[:1] + token[-1:] not in ("<>", "[]")
    )
    return all(len(token) == 1 for token in plain)


def wrap(widths: Sequence[float], breaks: Sequence[str], room: float) -> tuple[Array, Array]:
    """Each token's line and left edge. A line may end at any of `breaks`, and must at a newline."""
    lines, lefts = np.zeros(len(widths), int), np.zeros(len(widths))
    line, x, word = 0, 0.0, 0  # `word` is the first token after the last place to break
    for k, width in enumerate(widths):
        if x + width > room and lefts[min(word, k - 1)] > 0 and word < k:
            line, x = line + 1, x - lefts[word]
            lines[word:k], lefts[word:k] = line, lefts[word:k] - lefts[word]
        if x + width > room and x > 0:
            line, x, word = line + 1, 0.0, k
        lines[k], lefts[k] = line, x
        line, x = (line + 1, 0.0) if breaks[k] == "\n" else (line, x + width)
        word = k + 1 if breaks[k] else word
    return lines, lefts


class ColouredText(View):
    """A click puts the cursor on a token, and a drag or Shift+click selects a span."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.setAccessibleName("Text")
        self.setMouseTracking(True)
        self.page: AsyncValue[TextPage] = AsyncValue(controller.previews, "text", drag_interval=0)
        self.bar = named(QScrollBar(Qt.Orientation.Vertical, self), "Lines of the text")
        self.bar.valueChanged.connect(lambda _: self.update())
        self._shown: TextPage | None = None
        self._labels: list[str] = []
        self._lines, self._lefts, self._widths = np.zeros(0, int), np.zeros(0), np.zeros(0)
        self._scale, self._grounds = ColorScale("diverging", -1, 1), np.zeros(0, np.uint32)
        self._pressed: tuple[QPointF, int] | None = None  # where, and on which step
        self.restyle()
        for signal in (self.page.changed, controller.selection_changed, controller.cursor_changed):
            self.watch(signal, self.refresh)
        self.watch(controller.cursor_changed, self._reveal_cursor)
        controller.session_changed.connect(self._forget)

    @property
    def wanted_height(self) -> int:
        lines = int(self._lines.max(initial=0)) + 1
        return self._top + max(lines * self._pitch, 3 * self._look.line) + GAP

    def restyle(self) -> None:
        self._look, self._font = current_style(), theme.font(1.0, mono=True)
        self._pitch = round(QFontMetricsF(self._font).height()) + 3
        self._top, self._shown = self._look.line + SPACE, None

    def refresh(self) -> None:
        preview, selection = self.controller.preview, self.controller.selection
        assert preview is not None
        if not (tokens := preview.step_names.tokens):
            self._forget()
            return
        recording, signal = preview.recording, selection.signal
        start = self.controller.cursor // PAGE_TOKENS * PAGE_TOKENS
        page = self.page.request(
            (recording, signal, start),
            partial(_read_page, recording, signal, start, tokens),
            subject=(preview.session, preview.place, signal, recording.widths[signal], start),
            start=recording.complete,
        )
        if page is not self._shown:
            self._shown = page
            self._lay_out()
        if page is not None:
            values = page.values[:, selection.unit]
            self._scale = _scale_of(values, signal)
            self._grounds = self._scale.paint(Pooled(values[:, None], 0, 1, 1), self._look)[0]
        self.setAccessibleDescription(self._title())
        self.update()

    def plotted_rows(self) -> list[Row]:
        page, selection = self._shown, self.controller.selection
        rows: list[Row] = [("step", "token", f"{selection.signal}_{selection.unit}")]
        if page is not None:
            pairs = zip(page.tokens, page.values[:, self._column].tolist(), strict=True)
            rows += [(step, *pair) for step, pair in enumerate(pairs, page.start)]
        return rows

    @property
    def steps_shown(self) -> range:
        """Those of the page, once it has been read."""
        page = self._shown
        return range(page.start, page.start + len(page.tokens)) if page else range(0)

    def box_of(self, step: int) -> QRectF:
        """Where a step's token is, whether or not it is scrolled into sight."""
        k = step - (self._shown.start if self._shown else 0)
        top = self._top + (self._lines[k] - self.bar.value()) * self._pitch
        return QRectF(SPACE + self._lefts[k], top, self._widths[k], self._pitch - 2)

    @property
    def key_box(self) -> QRectF:
        """Of the colour bar."""
        height = min(self.height() - self._top - GAP, theme.current().scaled(_KEY_HEIGHT))
        right = min((self._lefts + self._widths).max(initial=0) + 2 * SPACE, self._room)
        return QRectF(right + 2 * SPACE, self._top, self._key_width - SPACE, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            look = self._look
            title = QRectF(SPACE, 0, self.width() - SPACE, self._top - GAP)
            look.text(painter, title, self.page.failure or self._title())
            if self._shown is not None:
                self._draw_tokens(painter, self._shown)
                key = self.key_box
                self._scale.draw_key(painter, key, look)
                veil = tinted(look.colors.surface, 1 - _STRENGTH)
                painter.fillRect(QRectF(key.left(), key.top(), SWATCH_WIDTH, key.height()), veil)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def wheelEvent(self, event: QWheelEvent) -> None:
        QApplication.sendEvent(self.bar, event)

    def leaveEvent(self, event: QEvent) -> None:
        self.controller.show_readout("")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or self._shown is None:
            return
        step = self.step_at(event.position())
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.controller.set_second_cursor(step)
            return
        self._pressed = event.position(), step
        self.controller.set_second_cursor(None)
        self.controller.set_cursor(step)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (page := self._shown) is None:
            return
        step, controller = self.step_at(event.position()), self.controller
        k, unit = step - page.start, self._column
        value = number(page.values[k, unit], 4)
        controller.show_readout(f"step {step:,}, {visible(page.tokens[k])}: {value}")
        if self._pressed and (event.position() - self._pressed[0]).manhattanLength() > GAP:
            controller.set_cursor(step)
            controller.set_second_cursor(self._pressed[1])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pressed = None

    @property
    def _column(self) -> int:
        """Of the page's values."""
        return self.controller.selection.unit

    @property
    def _key_width(self) -> int:
        return theme.current().scaled(_KEY_WIDTH)

    @property
    def _room(self) -> int:
        return self.width() - self._key_width - self.bar.sizeHint().width() - SPACE

    def _title(self) -> str:
        selection, page = self.controller.selection, self._shown
        title = f"Coloured by the {signal_title(selection.signal)} of "
        title += f"{unit_name(selection.signal)} {selection.unit}"
        if page is not None and len(page.tokens) < self.controller.steps:
            title += f", steps {page.start:,} to {page.start + len(page.tokens) - 1:,}"
        return title

    def _lay_out(self) -> None:
        tokens, metrics = self._shown.tokens if self._shown else (), QFontMetricsF(self._font)
        is_words = not is_by_character(tokens)
        labels = {token: _label(token) for token in set(tokens)}
        sizes = {token: round(metrics.horizontalAdvance(text)) for token, text in labels.items()}
        self._labels = [labels[token] for token in tokens]
        self._widths = np.array([max(sizes[token], GAP) + SPACE * is_words for token in tokens])
        breaks = [token if token == "\n" else " " * (is_words or token == " ") for token in tokens]
        self._lines, self._lefts = wrap((self._widths + 2 * is_words).tolist(), breaks, self._room)
        bar, in_sight = self.bar, max((self.height() - self._top) // self._pitch, 1)
        bar.setPageStep(in_sight)
        bar.setMaximum(max(int(self._lines.max(initial=0)) + 1 - in_sight, 0))
        bar.setVisible(bar.maximum() > 0)
        width = bar.sizeHint().width()
        bar.setGeometry(self.width() - width, self._top, width, self.height() - self._top)
        self._reveal_cursor()
        self.updateGeometry()

    def _draw_tokens(self, painter: QPainter, page: TextPage) -> None:
        controller, colors, first_line = self.controller, self._look.colors, self.bar.value()
        in_sight = np.searchsorted(self._lines, [first_line, first_line + self.bar.pageStep()])
        steps = range(*(in_sight + page.start).tolist())
        ends = sorted((controller.cursor, controller.second_cursor or 0))
        painter.setFont(self._font)
        for step in steps:
            box, ground = (
                self.box_of(step),
                tinted(int(self._grounds[step - page.start]), _STRENGTH),
            )
            painter.fillRect(box, ground)
            painter.setPen(colors.text)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, self._labels[step - page.start])
            if controller.second_cursor is not None and ends[0] <= step <= ends[1]:
                painter.fillRect(box.adjusted(0, box.height() - 1, 0, 2), colors.text)
        cursors = (
            (controller.second_cursor, colors.second_cursor),
            (controller.cursor, colors.cursor),
        )
        for at, color in cursors:
            if at is not None and at in steps:
                painter.setPen(QPen(QColor(color), 1))
                painter.drawRect(self.box_of(at).adjusted(-1, -1, 0, 0))

    def step_at(self, at: QPointF) -> int:
        """The nearest token."""
        line = int((at.y() - self._top) // self._pitch) + self.bar.value()
        line = min(max(line, 0), int(self._lines[-1]))
        first, stop = np.searchsorted(self._lines, [line, line + 1])
        within = np.searchsorted(self._lefts[first:stop], at.x() - SPACE, side="right") - 1
        return int(first + max(within, 0)) + (self._shown.start if self._shown else 0)

    def _reveal_cursor(self) -> None:
        page, bar = self._shown, self.bar
        if page is not None and 0 <= (k := self.controller.cursor - page.start) < len(self._lines):
            line = int(self._lines[k])
            bar.setValue(min(max(bar.value(), line - bar.pageStep() + 1), line))

    def _forget(self) -> None:
        self.page.clear()
        self._shown = None


def _read_page(
    recording: Recording, signal: str, start: int, tokens: Sequence[str], task: Task
) -> TextPage:
    stop, parts = min(start + PAGE_TOKENS, recording.steps), []
    for overlap in recording.replay(start, stop):
        task.check()
        parts.append(overlap.variant_values(signal).copy())
    return TextPage(start, tokens[start:stop], np.concatenate(parts))


def _scale_of(values: Array, signal: str) -> ColorScale:
    """The unit's own, so that a quiet unit can be read too."""
    low, high = covering(values)
    if signal.endswith("_gate") and 0 <= low < high <= 1:
        return ColorScale("sequential", 0, 1)
    if low >= 0 or high <= 0:
        return ColorScale("sequential", low, high)
    limit = max(-low, high)
    return ColorScale("diverging", -limit, limit)


def _label(token: str) -> str:
    text = token if token == " " else visible(token)
    return text if len(text) <= _LONGEST_TOKEN else f"{text[: _LONGEST_TOKEN - 1]}…"

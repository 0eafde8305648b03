"""Draws a schematic with a snapshot's values."""

import math
from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from gatescope.layers import Function
from gatescope_app.views.cell import readout
from gatescope_app.views.cell.geometry import Schematic, Sizes, Symbol, Wire
from gatescope_app.views.cell.snapshot import EdgeValue, Snapshot
from gatescope_app.views.cell.typeset import formula, plain
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.plot_style import CENTER, LEFT, RIGHT, tinted

_UNSIGNED = (Function.SIGMOID, Function.HARD_SIGMOID, Function.SIGN_BIT)
#: From one moving dot to the next, in strokes.
_PULSE_SPACING = 18
_NO_PEN, _NO_BRUSH = Qt.PenStyle.NoPen, Qt.BrushStyle.NoBrush


def draw_warning(painter: QPainter, centre: QPointF, size: float, color: str) -> None:
    """A triangle with an exclamation mark, so that a cut value is not marked by colour alone."""
    colors, half = theme.current(), size / 2
    corners = QPointF(0, -half), QPointF(1.1 * half, half), QPointF(-1.1 * half, half)
    painter.setPen(_NO_PEN)
    painter.setBrush(QColor(color))
    painter.drawPolygon([centre + corner for corner in corners])
    painter.setPen(QPen(QColor(colors.surface), size / 7, c=Qt.PenCapStyle.FlatCap))
    for top, bottom in ((-0.2, 0.16), (0.26, 0.4)):
        painter.drawLine(centre + QPointF(0, top * size), centre + QPointF(0, bottom * size))


def gate_level(snapshot: Snapshot, node: Symbol) -> tuple[float, float]:
    """Where a gate's filling starts and ends, from 0 at the bottom to 1 at the top."""
    gate, value = snapshot.cell.gates.get(node.signal), readout.value_of(snapshot, node.key).subject
    zero = 0.5 if gate and gate.activation.function not in _UNSIGNED else 0.0
    if value is None or math.isnan(value):
        return zero, zero
    return zero, min(max(zero + value * (1 - zero), 0.0), 1.0)


class SchematicPainter:
    def __init__(self, painter: QPainter, sizes: Sizes, snapshot: Snapshot) -> None:
        self._painter, self._sizes, self._snapshot = painter, sizes, snapshot
        self._colors = theme.current()
        self._radius = 0.8 * sizes.bend

    def draw_fixed(self, schematic: Schematic, marked: str) -> None:
        """What is the same at every step. `marked` is the plotted signal."""
        for node in schematic.nodes:
            if node.shape != "gate":
                self._node(node, is_cut=False, is_marked=node.key == marked)

    def draw_live(self, schematic: Schematic, flow: float | None) -> None:
        """`flow` is how far the dots on the wires have moved, in spacings; None draws no dots."""
        painter = self._painter
        for wire in schematic.wires:
            self._wire(wire, flow)
        painter.setPen(_NO_PEN)
        for at, like in schematic.junctions:
            key, signal = (like.key, like.signal) if like else ("", "input")
            painter.setBrush(QColor(self._color(signal, readout.value_of(self._snapshot, key))))
            painter.drawEllipse(QPointF(*at), 2.2 * self._sizes.stroke, 2.2 * self._sizes.stroke)
        for node in schematic.nodes:
            value = readout.value_of(self._snapshot, node.key)
            if node.shape == "gate":
                self._gate(node)
            elif value.events:
                self._node(node, is_cut=True, is_marked=False)
            if node.shape == "value":
                self._numbers(node, value)

    def ring(self, node: Symbol, color: str, style: Qt.PenStyle) -> None:
        gap = 1.7 * self._sizes.stroke
        rect = node.rect.adjusted(-gap, -gap, gap, gap)
        radius = rect.height() / 2 if node.shape in ("times", "plus") else self._radius + gap
        self._painter.setPen(QPen(QColor(color), 1.2 * self._sizes.stroke, style))
        self._painter.setBrush(_NO_BRUSH)
        self._painter.drawRoundedRect(rect, radius, radius)

    def _cut_color(self, signal: str) -> str:
        return self._colors.saturation_color(self._snapshot.is_harmful(signal))

    def _color(self, signal: str, value: EdgeValue) -> str:
        return self._cut_color(signal) if value.events else self._colors.signal_color(signal)

    def _wire(self, wire: Wire, flow: float | None) -> None:
        """The larger the value, the thicker the wire."""
        painter, stroke = self._painter, self._sizes.stroke
        value = readout.value_of(self._snapshot, wire.key)
        is_bus = wire.target is None and wire.source is not None and not value.events
        color = QColor(self._color("input" if is_bus else wire.signal, value))
        size = 0.0 if is_bus or wire.is_dashed else abs(value.subject or 0.0)
        pen = QPen(color, stroke * (0.8 + min(1.0, size)), c=Qt.PenCapStyle.FlatCap)
        if wire.is_dashed:
            pen.setDashPattern([3.5, 2.5])
        has_arrow = wire.target is not None and (wire.target.shape != "value" or wire.is_dashed)
        painter.strokePath(wire.shaft if has_arrow else wire.path, pen)
        if has_arrow:
            self._arrow(wire, color)
        if flow is not None:
            dots = QPen(color, pen.widthF() + 2 * stroke, c=Qt.PenCapStyle.RoundCap)
            period = _PULSE_SPACING * stroke / dots.widthF()
            dots.setDashPattern([0.01, period - 0.01])
            dots.setDashOffset(period * (1 - flow % 1))
            painter.strokePath(wire.shaft, dots)

    def _arrow(self, wire: Wire, color: QColor) -> None:
        tip = QPointF(*wire.points[-1])
        back = QPointF(*wire.points[-2]) - tip
        back *= 4.4 * self._sizes.stroke / back.manhattanLength()
        side = QPointF(-back.y(), back.x()) * 0.6
        self._painter.setPen(_NO_PEN)
        self._painter.setBrush(color)
        self._painter.drawPolygon([tip, tip + back + side, tip + back - side])

    def _node(self, node: Symbol, is_cut: bool, is_marked: bool) -> None:
        painter, colors, sizes = self._painter, self._colors, self._sizes
        if node.shape == "caption":
            plain(node.text).draw(painter, node.rect, sizes.small_type_size, colors.muted)
        elif node.shape == "value":
            self._card(node, is_cut, is_marked)
        elif node.shape in ("times", "plus"):
            self._operator(
                node, self._cut_color(node.signal) if is_cut else colors.signal_color(node.signal)
            )
        else:
            is_option = node.shape == "option"
            edge = (
                self._cut_color(node.signal)
                if is_cut
                else colors.accent
                if is_option
                else colors.disabled
            )
            self._frame(node.rect, edge, QColor(colors.selection if is_option else colors.window))
            box = node.rect.adjusted(2 * sizes.stroke, 0, -2 * sizes.stroke, 0)
            formula(node.text).draw(painter, box, sizes.small_type_size + 0.5, colors.text)
            if is_cut and not sizes.is_full:  # the full drawing has a card for it
                draw_warning(painter, node.rect.topRight(), sizes.small_type_size - 2, edge)

    def _frame(self, rect: QRectF, edge: str, fill: QColor, weight: float = 0.7) -> None:
        self._painter.setPen(QPen(QColor(edge), weight * self._sizes.stroke))
        self._painter.setBrush(fill)
        self._painter.drawRoundedRect(rect, self._radius, self._radius)

    def _operator(self, node: Symbol, color: str) -> None:
        painter, centre, arm = self._painter, node.rect.center(), 0.23 * node.rect.width()
        painter.setPen(QPen(QColor(color), 1.1 * self._sizes.stroke))
        painter.setBrush(QColor(self._colors.surface))
        painter.drawEllipse(node.rect)
        painter.setPen(QPen(QColor(self._colors.text), 1.1 * self._sizes.stroke))
        for angle in (45, 135) if node.shape == "times" else (0, 90):
            end = QLineF.fromPolar(arm, angle).p2()
            painter.drawLine(centre - end, centre + end)

    def _gate(self, node: Symbol) -> None:
        painter, sizes, rect, colors = self._painter, self._sizes, node.rect, self._colors
        color = colors.signal_color(node.signal)
        zero, level = (rect.bottom() - y * rect.height() for y in gate_level(self._snapshot, node))
        outline, filled = QPainterPath(), QPainterPath()  # SVG export would ignore a clip
        outline.addRoundedRect(rect, self._radius, self._radius)
        filled.addRect(QRectF(rect.left(), level, rect.width(), zero - level).normalized())
        painter.fillPath(outline.intersected(filled), tinted(color, 0.4))
        self._frame(rect, color, tinted(color, 0.06), weight=1.2)
        if zero < rect.bottom():  # a signed value fills from these marks, up or down
            tick = QPointF(3 * sizes.stroke, 0)
            for edge in QPointF(rect.left(), zero), QPointF(rect.right(), zero) - tick:
                painter.drawLine(edge, edge + tick)
        box = rect.adjusted(3, 3, -3, -3)
        if sizes.is_full and node.key == node.signal:
            name, box = _rows(box, 2)
            title = plain(signal_title(node.signal), bold=True)
            title.draw(painter, name.translated(0, 1), sizes.type_size - 0.5, colors.text)
        text = formula(node.text, bold=not sizes.is_full)
        text.draw(painter, box, sizes.type_size + 1.5, colors.text)

    def _card(self, node: Symbol, is_cut: bool, is_marked: bool) -> None:
        """A value's frame and name."""
        painter, sizes, colors = self._painter, self._sizes, self._colors
        edge = (
            self._cut_color(node.signal)
            if is_cut
            else colors.accent
            if is_marked
            else colors.border
        )
        self._frame(node.rect, edge, QColor(colors.surface), 1.3 if is_cut or is_marked else 0.7)
        if is_cut:
            self._frame(node.rect, edge, tinted(edge, 0.1))
            draw_warning(
                painter, node.rect.topRight() - QPointF(1.5, 1), sizes.small_type_size - 1, edge
            )
        if node.text:
            size, color = sizes.small_type_size + 1, colors.signal_color(node.signal)
            box, align = _fields(node, sizes.is_full).title, LEFT if sizes.is_full else CENTER
            formula(node.text, bold=True).draw(painter, box, size, color, align)

    def _numbers(self, node: Symbol, value: EdgeValue) -> None:
        """The number format gives way to the name of whatever cut or forced the value."""
        painter, sizes, colors = self._painter, self._sizes, self._colors
        fields, word = _fields(node, sizes.is_full), readout.event_word(value)
        first, last = (LEFT, RIGHT) if sizes.is_full else (CENTER, CENTER)
        stated = "" if self._snapshot.is_plain_float else readout.short_format(value)
        tag = plain(word, bold=True) if word else plain(stated)
        color = self._cut_color(node.signal) if word else colors.muted
        if not word and self._snapshot.edits_of(node.key):
            tag, color = plain("edited", bold=True), colors.warning
        if self._snapshot.is_forced(node.key):
            tag, color = plain("forced", bold=True), colors.warning
        tag.draw(painter, fields.tag, sizes.small_type_size, color, last)
        if node.key == "input":
            count, box = self._snapshot.cell.inputs, fields.reference.united(fields.subject)
            text = plain(f"{count} feature{'s' * (count != 1)}")
            text.draw(painter, box, sizes.type_size - 1, colors.muted, first)
            return
        color = self._cut_color(node.signal) if word else colors.quantized
        ours, theirs = readout.figure(value.subject), readout.figure(value.reference)
        if self._snapshot.is_plain_float:
            box, color = fields.reference.united(fields.subject), color if word else colors.text
            size = sizes.type_size * (1.2 if sizes.is_full else 1.0)
            plain(ours, bold=True).draw(painter, box, size, color)
            return
        plain(theirs).draw(painter, fields.reference, sizes.type_size, colors.reference, first)
        plain(ours, bold=True).draw(painter, fields.subject, sizes.type_size, color, last)


class _Fields(NamedTuple):
    title: QRectF
    reference: QRectF
    subject: QRectF
    tag: QRectF


@lru_cache(maxsize=128)
def _fields(card: Symbol, is_full: bool) -> _Fields:
    """Two lines of two in the full drawing; one above the other in the compact one."""
    if not is_full:
        rows = _rows(card.rect.adjusted(3, 1.5, -3, -1.5), 4 if card.text else 3)
        return _Fields(rows[0].translated(0, -1), *rows[-3:])
    head, numbers = _rows(card.rect.adjusted(6, 2, -6, -2), 2)
    half = numbers.width() / 2
    return _Fields(
        head.adjusted(0, 0, -36, 0),
        numbers.adjusted(0, 0, -half - 3, 0),
        numbers.adjusted(half + 1, 0, 0, 0),
        head.adjusted(head.width() - 35, 0, 0, 0),
    )


def _rows(box: QRectF, count: int) -> list[QRectF]:
    height = box.height() / count
    return [QRectF(box.left(), box.top() + k * height, box.width(), height) for k in range(count)]

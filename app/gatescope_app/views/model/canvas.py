"""Paints the model's outline, and takes the pointer and keys on its layers."""

import math
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QResizeEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from gatescope.graph.outline import Outline, OutlineNode
from gatescope_app.views.diagnosis.base_view import STALE_OPACITY
from gatescope_app.views.model.captions import LayerCard, worst_layer
from gatescope_app.views.model.placement import Placement, Route, least_height, place
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import is_shortcut_offer, tooltip
from gatescope_app.widgets.theme import GAP, SPACE

_MOVES: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_FEEDBACK = "state for the next call"
_ARROW = _RADIUS = 5
#: A card of this height has a line for its finding alone.
_THREE_LINES = 56
_EMPTY = Placement({}, [], [], [], [], [])
_Align = Qt.AlignmentFlag


class OutlineCanvas(QWidget):
    opened = Signal(int)  # a layer's index
    selected = Signal(int)

    def __init__(self) -> None:
        super().__init__(accessibleName="Graph of the model", mouseTracking=True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.cards: Sequence[LayerCard] = ()
        self.captions: Mapping[OutlineNode, tuple[str, str]] = {}
        self.current, self.is_stale = 0, False
        self._outline: Outline | None = None
        self._placement = _EMPTY
        self._hovered: int | None = None

    def show_outline(
        self, outline: Outline | None, captions: Mapping[OutlineNode, tuple[str, str]]
    ) -> None:
        self._outline, self.captions, self.cards = outline, captions, ()
        self.arrange()

    def show_cards(self, cards: Sequence[LayerCard], current: int, is_stale: bool) -> None:
        """`is_stale` fades the figures, which are those of earlier settings."""
        self.cards, self.current, self.is_stale = cards, current, is_stale
        self.setAccessibleDescription(cards[current].tip)
        self.update()

    def arrange(self) -> None:
        self._placement, scale = _EMPTY, theme.current().font_scale
        if self._outline is not None:
            least = least_height(self._outline, self.width() / scale) * scale
            self.setMinimumHeight(math.ceil(least))
            self._placement = place(self._outline, QSizeF(self.size()), scale)
        self.update()

    def box_of(self, layer: int) -> QRectF:
        return self._placement.boxes[OutlineNode("layer", layer)]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), tooltip(self.tip_at(QPointF(event.pos()))), self)
            return True
        if is_shortcut_offer(event) and event.key() in _MOVES:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _MOVES:
            self.selected.emit(self.current + _MOVES[event.key()])
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.opened.emit(self.current)
        else:
            super().keyPressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hover(self._layer_at(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        layer = self._layer_at(event.position())
        if layer is not None and event.button() == Qt.MouseButton.LeftButton:
            self.opened.emit(layer)

    def tip_at(self, point: QPointF) -> str:
        if (layer := self._layer_at(point)) is not None:
            return self.cards[layer].tip
        for node, (_, tip) in self.captions.items():
            if self._placement.boxes[node].contains(point):
                return tip
        stems = self._placement.stems
        if self._outline and stems and abs(point.x() - stems[0][0].x()) < 2 * SPACE:
            names = (loop.name for loop in self._outline.loops)
            return "\n".join(("One call hands these on to the next:", *names))
        return ""

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, placement = theme.current(), self._placement
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for route in placement.shortcuts:
                _draw_route(painter, route, colors.border, has_arrow=True)
            for route in placement.edges:
                _draw_route(painter, route, colors.muted, has_arrow=True)
            self._draw_feedback(painter)
            for node, (text, _) in self.captions.items():
                _draw_pill(painter, placement.boxes[node], text, node.kind != "operators")
            worst = worst_layer(self.cards)
            for card in self.cards:
                self._draw_card(painter, card, card is worst)

    def _layer_at(self, point: QPointF) -> int | None:
        return next((k for k in range(len(self.cards)) if self.box_of(k).contains(point)), None)

    def _hover(self, layer: int | None) -> None:
        if layer != self._hovered:
            self._hovered, shapes = layer, Qt.CursorShape
            self.setCursor(shapes.ArrowCursor if layer is None else shapes.PointingHandCursor)
            self.update()

    def _draw_feedback(self, painter: QPainter) -> None:
        placement, color = self._placement, theme.current().signal_color("output")
        if not placement.stems:
            return
        for route in (*placement.stems, *placement.departures):
            _draw_route(painter, route, color, is_dashed=True)
        for route in placement.returns:
            _draw_route(painter, route, color, is_dashed=True, has_arrow=True)
        painter.save()
        painter.translate(QLineF(placement.stems[0][0], placement.stems[-1][1]).center())
        painter.rotate(90)
        painter.setFont(theme.font(0.92))
        painter.setPen(QColor(color))
        width = painter.fontMetrics().horizontalAdvance(_FEEDBACK)
        painter.drawText(QPointF(-width / 2, -GAP - 1), _FEEDBACK)
        painter.restore()

    def _draw_card(self, painter: QPainter, card: LayerCard, is_worst: bool) -> None:
        colors, index = theme.current(), card.layer.index
        box, is_current = self.box_of(index).adjusted(0.5, 0.5, -0.5, -0.5), index == self.current
        harms = {"error": colors.danger, "warning": colors.warning}
        harm = None if self.is_stale else harms.get(card.severity)
        edge = colors.accent if is_current or index == self._hovered else harm or colors.border
        painter.setPen(QPen(QColor(edge), 2 if is_current and self.hasFocus() else 1))
        painter.setBrush(QColor(colors.selection if is_current else colors.window))
        painter.drawRoundedRect(box, _RADIUS, _RADIUS)
        if harm:
            painter.fillRect(QRectF(box.left() + 3, box.top() + 5, 3, box.height() - 10), harm)

        count = 3 if card.problem and box.height() >= colors.scaled(_THREE_LINES) else 2
        pitch = min((box.height() - GAP) / count, colors.scaled(20))
        top, inset = box.center().y() - count * pitch / 2, SPACE + GAP
        lines = [
            QRectF(box.left() + inset, top + k * pitch, box.width() - inset - SPACE, pitch)
            for k in range(count)
        ]
        bold, plain, small = theme.font(bold=True), theme.font(), theme.font(0.92)
        painter.setOpacity(STALE_OPACITY if self.is_stale else 1.0)
        total = f"worst: {card.total}" if is_worst else card.total
        total_color = colors.danger if card.is_ruined else colors.text
        _write(painter, lines[0], total, bold, total_color, _Align.AlignRight)
        _write(painter, lines[1], card.parts, small, colors.muted, _Align.AlignRight)
        painter.setOpacity(1.0)
        _write(painter, lines[0], card.layer.id, bold, colors.text)
        _write(painter, lines[0], card.shape, plain, colors.text)
        _write(painter, lines[-1], card.problem, small, harm or colors.muted)
        is_taken = count == 2 and bool(card.problem)
        name_line = lines[0] if is_taken else lines[1]
        _write(painter, name_line, card.name, small, colors.muted, keeps_end=True)


def _write(
    painter: QPainter,
    line: QRectF,
    text: str,
    font: QFont,
    color: str,
    side: Qt.AlignmentFlag = _Align.AlignLeft,
    keeps_end: bool = False,
) -> None:
    """Write at one end of a line, which is left with the room that remains."""
    painter.setFont(font)
    painter.setPen(QColor(color))
    metrics, modes = painter.fontMetrics(), Qt.TextElideMode
    mode = modes.ElideLeft if keeps_end else modes.ElideRight
    if len(shown := metrics.elidedText(text, mode, int(line.width()))) < min(len(text), 4):
        return
    painter.drawText(line, side | _Align.AlignVCenter, shown)
    used = metrics.horizontalAdvance(shown) + SPACE * bool(shown)
    line.adjust(*((0, 0, -used, 0) if side == _Align.AlignRight else (used, 0, 0, 0)))


def _draw_pill(painter: QPainter, box: QRectF, text: str, is_port: bool) -> None:
    colors, radius = theme.current(), box.height() / 2 if is_port else GAP
    painter.setPen(QColor(colors.disabled if is_port else colors.border))
    painter.setBrush(QColor(colors.surface))
    painter.drawRoundedRect(box.adjusted(0.5, 0.5, -0.5, -0.5), radius, radius)
    font, color = theme.font(0.92), colors.text if is_port else colors.muted
    _write(painter, box.adjusted(SPACE, 0, -SPACE, 0), text, font, color, _Align.AlignHCenter)


def _draw_route(
    painter: QPainter, route: Route, color: str, is_dashed: bool = False, has_arrow: bool = False
) -> None:
    style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
    painter.setPen(QPen(QColor(color), 1, style))
    painter.drawPolyline(QPolygonF(route))
    last = QLineF(route[-1], route[-2])
    if has_arrow and last.length() >= _ARROW:
        wings = (QLineF.fromPolar(_ARROW + 1, last.angle() + turn).p2() for turn in (-30, 30))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawPolygon(QPolygonF([route[-1], *(route[-1] + wing for wing in wings)]))

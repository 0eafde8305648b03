"""Draws callouts over the window, and into its pictures."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QEvent, QLineF, QObject, QPoint, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from gatescope_app.shell.export import Annotations
from gatescope_app.shell.frame import Shell
from gatescope_app.views.lessons.lesson import Callout, LessonPlace
from gatescope_app.views.lessons.prose import plain_text
from gatescope_app.views.lessons.staging import Staging
from gatescope_app.widgets import theme

if TYPE_CHECKING:
    from gatescope_app.views.lessons.anchors import Anchor

#: The words are set on one line if they fit the first width, and narrower where room is short.
_WIDTHS, _PADDING = (260, 120), 6
#: How far the words may stand from what they point at; the nearest that covers nothing wins.
_DISTANCES = (14, 40, 80, 130, 220)
_SIDES = {"above": (0, -1), "below": (0, 1), "left": (-1, 0), "right": (1, 0)}
#: The Gates view's lanes that follow the selection, and the plots' options that change no value.
_CURVES = ("unit", "error", "saturation")
_LOOKS = ("ordering", "unit_range", "fits_values", "cell_lanes", "memory_scale", "unit_sort")
_TEXT = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignCenter


class Bubble(NamedTuple):
    """A callout as placed, in the window's coordinates."""

    text: str
    host: QWidget
    target: QRectF
    box: QRectF
    leader: QLineF


class CalloutLayer(Annotations):
    """Lies over the whole window, and lets the pointer through. Each paint finds its targets."""

    def __init__(self, shell: Shell, staging: Staging) -> None:
        super().__init__(shell)
        self.hide()
        self._shell, self._staging = shell, staging
        self._place: LessonPlace | None = None
        self._bubbles: list[Bubble] = []
        self._placed_for: object = None
        self._holding: list[bool] = []
        self._hosts: dict[Callout, QWidget] = {}
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        staging.changed.connect(self._follow)

    def present(self, place: LessonPlace | None) -> None:
        self._place, self._bubbles, self._placed_for, self._holding = place, [], None, []
        self._hosts = {}
        self._shell.removeEventFilter(self)
        if place and place.page.callouts:
            self._shell.installEventFilter(self)
            self.setGeometry(self._shell.rect())
            self.raise_()
        self.setVisible(bool(place and place.page.callouts))
        self.update()

    def bubbles(self) -> list[Bubble]:
        """Those that are in sight and still true."""
        place, wanted = self._place, []
        for callout in place.page.callouts if place else ():
            if place and self._holds(callout) and (anchor := self._anchor_of(callout)):
                corner = QPointF(anchor.host.mapTo(self._shell, QPoint()))
                wanted.append((plain_text(callout.text, place), callout.side, anchor, corner))
        if (wanted, theme.current()) != self._placed_for:
            self._placed_for, self._bubbles = (wanted, theme.current()), _place(wanted)
            self.update()  # a paint may be under way for only a part of the window
        return self._bubbles

    def draw_over(self, figure: QWidget, painter: QPainter) -> None:
        painter.save()
        painter.translate(-figure.mapTo(self._shell, QPoint()))
        _draw(
            painter, [b for b in self.bubbles() if figure.isAncestorOf(b.host) or figure is b.host]
        )
        painter.restore()

    def paintEvent(self, event: QPaintEvent) -> None:
        bubbles = self.bubbles()
        with QPainter(self) as painter:
            _draw(painter, bubbles)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self._shell.rect())
        return False

    def _anchor_of(self, callout: Callout) -> Anchor | None:
        """Where it was last found is tried first, since searching the window takes long."""
        from gatescope_app.views.lessons.anchors import anchor_in, anchor_of  # imports the plots

        host = self._hosts.get(callout)
        anchor = anchor_in(callout, host) if host and isValid(host) else None
        if anchor := anchor or anchor_of(callout, self._shell):
            self._hosts[callout] = anchor.host
        return anchor

    def _holds(self, callout: Callout) -> bool:
        """Words about values must go when other values take their place."""
        staging, controller = self._staging, self._shell.controller
        if staging.arrived is None or not staging.has_same_run:
            return False
        then, view = staging.arrived, controller.workspace.view
        if callout.control or callout.equation:
            return True
        has_moved = then.viewpoint.cursor != controller.cursor
        is_other_unit = then.workspace.selection != controller.selection
        if callout.part:
            return not has_moved and then.workspace.selection.unit == controller.selection.unit
        if view != then.workspace.view or _plotted(then.plots) != _plotted(staging.unusual_plots()):
            return False
        if view == "memory":  # a gradient is of the selection, at the cursor
            return callout.lane == "input" or not (has_moved or is_other_unit)
        is_map = callout.unit is not None or (view == "gates" and callout.lane not in _CURVES)
        return is_map or not is_other_unit

    def _follow(self) -> None:
        if self.isVisible() and self._place:
            holding = [self._holds(callout) for callout in self._place.page.callouts]
            if holding != self._holding:
                self._holding = holding
                self.update()


def _plotted(plots: Mapping[str, object]) -> dict[str, object]:
    return {option: value for option, value in plots.items() if option not in _LOOKS}


def _place(wanted: Sequence[tuple[str, str, Anchor, QPointF]]) -> list[Bubble]:
    targets = [anchor.target.translated(corner) for *_, anchor, corner in wanted]
    bubbles: list[Bubble] = []
    for (text, side, anchor, corner), target in zip(wanted, targets, strict=True):
        taken = [box.adjusted(-4, -4, 4, 4) for box in (*targets, *(b.box for b in bubbles))]
        busy, room = (
            [box.translated(corner) for box in anchor.busy()],
            anchor.room.translated(corner),
        )
        sizes = [_size(text, width) for width in _WIDTHS]
        boxes = [_within(box, room) for size in sizes for box in _around(target, size, side)]
        end = target.adjusted(4, target.height(), -4, 0) if anchor.is_text else target
        best = _cheapest(boxes, end, taken, busy)
        bubbles.append(Bubble(text, anchor.host, target, best, _leader(best, end)))
    return bubbles


def _cheapest(
    boxes: Sequence[QRectF], target: QRectF, taken: Sequence[QRectF], busy: Sequence[QRectF]
) -> QRectF:
    """In square pixels covered, and their equivalent for a long leader or more lines."""
    leaders = [_leader(box, target) for box in boxes]
    floors = [
        20 * _overlap(box, taken) + 8 * leader.length() + 12 * box.height()
        for box, leader in zip(boxes, leaders, strict=True)
    ]
    best = math.inf, 0
    for k in sorted(range(len(boxes)), key=floors.__getitem__):
        if floors[k] > best[0]:  # `busy` is long, so only a box that can still win is held to it
            break
        crossed = QRectF(leaders[k].p1(), leaders[k].p2()).normalized().adjusted(-2, -2, 2, 2)
        best = min(best, (floors[k] + 3 * _overlap(boxes[k], busy) + _overlap(crossed, busy), k))
    return boxes[best[1]]


def _size(text: str, widest: int) -> QSizeF:
    colors, metrics = theme.current(), QFontMetricsF(theme.font(1.05, bold=True))
    words = metrics.boundingRect(QRectF(0, 0, colors.scaled(widest), 1e4), _TEXT, text)
    padding = colors.scaled(_PADDING)
    return QSizeF(round(words.width() + 2 * padding + 2), round(words.height() + padding))


def _around(target: QRectF, size: QSizeF, side: str) -> Iterator[QRectF]:
    ways = [way for name, way in _SIDES.items() if side in ("any", name)]
    for distance, (across, down), shift in product(_DISTANCES, ways, (0, 0.6, -0.6)):
        x = (
            across * ((target.width() + size.width()) / 2 + distance)
            + abs(down) * shift * size.width()
        )
        y = down * ((target.height() + size.height()) / 2 + distance)
        y += abs(across) * shift * 2 * size.height()
        box = QRectF(QPointF(), size)
        box.moveCenter(target.center() + QPointF(x, y))
        yield box


def _within(box: QRectF, room: QRectF) -> QRectF:
    left = max(min(box.left(), room.right() - box.width() - 2), room.left() + 2)
    top = max(min(box.top(), room.bottom() - box.height() - 2), room.top() + 2)
    return QRectF(QPointF(round(left), round(top)), box.size())


def _overlap(box: QRectF, others: Sequence[QRectF]) -> float:
    shared = (box & other for other in others if box.intersects(other))
    return sum(part.width() * part.height() for part in shared)


def _leader(box: QRectF, target: QRectF) -> QLineF:
    def nearest(rect: QRectF, to: QPointF) -> QPointF:
        x = min(max(to.x(), rect.left()), rect.right())
        return QPointF(x, min(max(to.y(), rect.top()), rect.bottom()))

    tip = nearest(target, box.center())
    return QLineF(nearest(box.adjusted(3, 3, -3, -3), tip), tip)


def _draw(painter: QPainter, bubbles: Sequence[Bubble]) -> None:
    """In ink, which no signal has, with a halo so that it shows on any map."""
    colors = theme.current()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for color, width in ((colors.surface, 4.5), (colors.text, 2.0)):
        painter.setPen(QPen(QColor(color), width))
        for bubble in bubbles:
            radius = min(bubble.target.width() / 2, bubble.target.height() / 2, 7)
            painter.drawRoundedRect(bubble.target, radius, radius)
            painter.drawLine(bubble.leader)
    painter.setFont(theme.font(1.05, bold=True))
    painter.setBrush(QColor(colors.text))
    for bubble in bubbles:
        painter.setPen(QPen(QColor(colors.surface), 1))
        painter.drawRoundedRect(bubble.box, 5, 5)
        padding = colors.scaled(_PADDING)
        painter.drawText(bubble.box.adjusted(padding, 0, -padding, 0), _TEXT, bubble.text)

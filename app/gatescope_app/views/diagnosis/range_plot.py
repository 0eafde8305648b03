"""A signal's histogram with grips on its limits, for the mouse and the keyboard."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QHideEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QWidget

from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.histogram import Histogram, Picture
from gatescope_app.views.diagnosis.limits import Limit, Move
from gatescope_app.widgets.basic import is_shortcut_offer, tooltip
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_style import Style

_WIDTH = 15
_STRIDE = 5  # presses that Shift makes of one
#: Key presses closer together than this are one undo step.
_KEY_PAUSE_MILLISECONDS = 600
_Key = Qt.Key
_DIRECTIONS = {_Key.Key_Left.value: -1, _Key.Key_Right.value: 1}


class RangePlot(Histogram):
    def __init__(self, controller: Controller, signal: str) -> None:
        super().__init__()
        self.controller, self.signal = controller, signal
        self.grips: list[Grip] = []
        self._measured: tuple[Picture, Sequence[Limit]] | None = None
        self._moving: tuple[Limit, Move] | None = None  # ahead of what has been measured
        self.read_out.connect(controller.show_readout)

    def show_signal(self, picture: Picture, limits: Sequence[Limit], look: Style) -> None:
        self._measured, self.look = (picture, limits), look
        if not self.is_axis_held:
            self._moving = None
        while len(self.grips) > len(limits):
            self.grips[-1].hide()
            self.grips.pop().deleteLater()
        for limit in limits[len(self.grips) :]:
            self.grips.append(Grip(self, limit))
            self.grips[-1].show()
        for grip, limit in zip(self.grips, limits, strict=True):
            grip.adopt(limit, picture.title)
        self._redraw()

    def move_limit(self, limit: Limit, value: float) -> Move:
        move = limit.moved_to(value)
        self.is_axis_held, self._moving = True, (limit, move)
        self._redraw()
        self.controller.edit(move.changes, limit.title, dragging=True)
        self.controller.show_readout(f"{limit.title}: {' to '.join(map(number, move.span))}")
        return move

    def end_move(self) -> None:
        if self.is_axis_held:
            self.is_axis_held = False
            self.controller.end_drag()
            self.controller.show_readout("")
            self._redraw()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self.signal.startswith("model_"):  # which is no signal of the layer
            self.controller.select(signal=self.signal.replace("raw_sum", "sum"))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._redraw()

    def _redraw(self) -> None:
        if self._measured is None:
            return
        picture = self._measured[0]
        if self._moving:
            limit, span = self._moving[0], self._moving[1].span
            picture = replace(picture, clip=span) if limit.is_clip else replace(picture, holds=span)
        self.present(picture, self.look)
        area = self.area.toRect()
        for grip in self.grips:
            span = (picture.clip if grip.limit.is_clip else picture.holds) or grip.limit.span
            x = round(float(self.axis.at(span[grip.limit.side])))
            # With a clip, each kind takes half of the height, so that both can be reached.
            height = area.height() // 2 if picture.clip and picture.holds else area.height()
            top = area.bottom() + 1 - height if grip.limit.is_clip else area.top()
            grip.setGeometry(x - _WIDTH // 2, top, _WIDTH, height)
            grip.setAccessibleDescription(number(span[grip.limit.side]))


class Grip(QWidget):
    """The handle of a limit, to drag or move by Left and Right. Delete resets it."""

    def __init__(self, plot: RangePlot, limit: Limit) -> None:
        super().__init__(plot)
        self._plot, self.limit = plot, limit
        self._origin = limit  # as the move began, so that the other end does not creep
        self._presses = 0
        self._offset: float | None = None  # of the pointer from the limit, while it is held
        self._pause = plot.controller.scheduler.timer(self, _KEY_PAUSE_MILLISECONDS, self._end)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)

    def adopt(self, limit: Limit, signal: str) -> None:
        self.limit = limit
        self.setAccessibleName(f"{signal}, {limit.name}")
        how = "Drag it, or use Left and Right. A double click or Delete resets it."
        self.setToolTip(tooltip(f"{limit.name.capitalize()}: {number(limit.value)}\n{how}"))

    def event(self, event: QEvent) -> bool:
        if is_shortcut_offer(event) and event.key() in _DIRECTIONS:
            event.accept()
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = self._plot.look.colors
        color = QColor(colors.warning if self.limit.is_clip else colors.accent)
        is_active = self.underMouse() or self.hasFocus() or self._offset is not None
        knob = QRectF(0, 0, 10, min(18, self.height() - 2))
        knob.moveCenter(QPointF(_WIDTH / 2, self.height() / 2))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colors.text if is_active else colors.surface), 1.5))
            painter.setBrush(color)
            painter.drawRoundedRect(knob, 3, 3)
            painter.setPen(QColor(colors.surface))
            painter.drawLine(knob.center() - QPointF(0, 3), knob.center() + QPointF(0, 3))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._end()
            self._origin = self.limit
            self._offset = self._x_of(event) - float(self._plot.axis.at(self.limit.value))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._offset is not None:
            value = self._plot.axis.value_at(self._x_of(event) - self._offset)
            self._plot.move_limit(self._origin, value)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._end()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._reset()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (_Key.Key_Delete, _Key.Key_Backspace):
            self._reset()
        elif direction := _DIRECTIONS.get(event.key()):
            if not self._pause.isActive():
                self._origin, self._presses = self.limit, 0
            is_long = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self._presses += direction * (_STRIDE if is_long else 1)
            self._plot.move_limit(self._origin, self._origin.nudged(self._presses))
            self._pause.start()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        if self._pause.isActive():
            self._end()
        super().focusOutEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._end()

    def _x_of(self, event: QMouseEvent) -> float:
        return self._plot.mapFromGlobal(event.globalPosition()).x()

    def _end(self) -> None:
        self._offset = None
        self._pause.stop()
        self._plot.end_move()
        self.update()

    def _reset(self) -> None:
        self._end()
        keys = self.limit.moved_to(self.limit.value).changes
        self._plot.controller.edit(dict.fromkeys(keys), f"Reset {self.limit.title.lower()}")

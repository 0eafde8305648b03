"""What the mouse does in a plot stack."""

from typing import Literal

from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from gatescope_app.widgets.plot_stack.lane import Lane
from gatescope_app.widgets.plot_stack.stack import PlotStack

Drag = Literal["cursor", "second cursor", "pan"]

#: How near to a cursor, in pixels, a press takes hold of it.
_REACH = 4
_ZOOM_PER_NOTCH = 0.8
_PAN_PER_NOTCH = 0.1
_HINTS = {
    "plot": "Click to select, drag to pan, scroll to zoom. Shift+click sets a second cursor.",
    "name": "Click to select this signal; double-click to enlarge it.",
    "axis": "Drag to move the cursor; double-click to fit the whole sequence.",
}


class Pointer(QObject):
    """Moves the stack's timeline, and announces everything else."""

    selected = Signal(object, object)  # a lane, and a unit or None
    read_out = Signal(str)
    menu_wanted = Signal(object, object, QPoint)  # a lane or None, a unit or None, and where
    units_zoomed = Signal(float, float)  # a factor, and the share of the height to hold still
    units_panned = Signal(float)  # a share of the visible units

    def __init__(self, stack: PlotStack) -> None:
        super().__init__(stack)
        self._stack, self._timeline = stack, stack.timeline
        self._drag: Drag | None = None
        self._pressed = self._last = QPointF()
        self._has_moved = False
        self._hovered: QPointF | None = None
        stack.pulled.connect(self._read_out)  # the value under a resting pointer changes too
        stack.viewport().setMouseTracking(True)
        stack.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Leave:
            self._hovered = None
            self.read_out.emit("")
        if not isinstance(event, QMouseEvent | QWheelEvent | QContextMenuEvent):
            return False
        if not self._stack.lanes:
            return True
        self._stack.place()  # an event may come before new lanes are first painted
        if isinstance(event, QWheelEvent):
            self._scroll(event)
        elif isinstance(event, QContextMenuEvent):
            self.menu_wanted.emit(*self._target(QPointF(event.pos())), event.globalPos())
        elif kind == QEvent.Type.MouseMove:
            self._move(event.position())
        elif event.button() != Qt.MouseButton.LeftButton:
            pass
        elif kind == QEvent.Type.MouseButtonPress:
            self._press(event)
        elif kind == QEvent.Type.MouseButtonRelease:
            self._release(event.position())
        else:
            self._double_click(event.position())
        event.accept()
        return True

    def _zone(self, at: QPointF) -> str:
        stack = self._stack
        if stack.lane_at(at.y()) is None:
            return "axis" if at.y() > stack.time_axis.y() else ""
        area = stack.lanes[0].area
        return "name" if at.x() < area.left() else "plot" if at.x() <= area.right() else ""

    def _target(self, at: QPointF) -> tuple[Lane | None, int | None]:
        lane = self._stack.lane_at(at.y())
        in_plot = lane is not None and self._zone(at) == "plot"
        return lane, lane.unit_at(at.y() - lane.y()) if lane and in_plot else None

    def _step_at(self, x: float) -> int:
        start, stop = self._timeline.time_range
        return int(min(max(self._stack.time_at(x), start), stop - 1e-6))

    def _cursor_near(self, at: QPointF) -> Drag | None:
        timeline, lane = self._timeline, self._stack.lanes[0]
        cursors: dict[Drag, int | None]
        cursors = {"cursor": timeline.cursor, "second cursor": timeline.second_cursor}
        reach = 3 * _REACH if self._zone(at) == "axis" else _REACH
        for name, step in cursors.items():
            if step is not None and abs(lane.x_of(step + 0.5) - at.x()) <= reach:
                return name
        return None

    def _press(self, event: QMouseEvent) -> None:
        at = self._pressed = self._last = event.position()
        self._has_moved, zone = False, self._zone(at)
        if zone not in ("plot", "axis"):
            self._drag = None
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._drag = "second cursor"
        else:
            self._drag = self._cursor_near(at) or ("cursor" if zone == "axis" else "pan")
        self._move_cursor(at)

    def _move(self, at: QPointF) -> None:
        if self._drag is None:
            self._hover(at)
            return
        distance = (at - self._pressed).manhattanLength()
        self._has_moved |= distance >= QApplication.startDragDistance() / 2
        self._move_cursor(at)
        if self._drag == "pan" and self._has_moved:
            self._stack.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self._pan(self._stack.time_at(self._last.x()) - self._stack.time_at(at.x()))
            lane, unit = self._target(self._pressed)
            if lane is not None and unit is not None:
                self.units_panned.emit((self._last.y() - at.y()) / lane.area.height())
            self._last = at

    def _move_cursor(self, at: QPointF) -> None:
        if self._drag == "cursor":
            self._timeline.set_cursor(self._step_at(at.x()))
        elif self._drag == "second cursor":
            self._timeline.set_second_cursor(self._step_at(at.x()))

    def _release(self, at: QPointF) -> None:
        drag, self._drag = self._drag, None
        lane, unit = self._target(self._pressed)
        if not self._has_moved and drag != "second cursor":
            if drag == "pan":
                self._timeline.set_cursor(self._step_at(self._pressed.x()))
            if lane is not None:
                self.selected.emit(lane, unit)
        self._hover(at)

    def _double_click(self, at: QPointF) -> None:
        lane, self._has_moved = self._stack.lane_at(at.y()), True
        if lane is None:
            self._timeline.zoom_to_fit()
        else:
            self._stack.toggle_enlarged(lane)

    def _hover(self, at: QPointF) -> None:
        self._stack.settle()
        zone, self._hovered = self._zone(at), at
        self._read_out()
        shape = Qt.CursorShape.CrossCursor if zone == "plot" else Qt.CursorShape.ArrowCursor
        is_near = zone in ("plot", "axis") and self._cursor_near(at)
        self._stack.viewport().setCursor(Qt.CursorShape.SizeHorCursor if is_near else shape)

    def _read_out(self) -> None:
        at = self._hovered
        if at is None or self._drag or not self._stack.lanes or not self._stack.isVisible():
            return
        zone, lane = self._zone(at), self._stack.lane_at(at.y())
        text = ""
        if lane is not None and zone == "plot":
            text = lane.readout(self._step_at(at.x()), at.y() - lane.y())
        self.read_out.emit(text or _HINTS.get(zone, ""))

    def _scroll(self, event: QWheelEvent) -> None:
        at, keys = event.position(), event.modifiers()
        across, notches = event.angleDelta().x() / 120, event.angleDelta().y() / 120
        start, stop = self._timeline.time_range
        lane, unit = self._target(at)
        if keys & Qt.KeyboardModifier.ShiftModifier or abs(across) > abs(notches):
            self._pan(-(across + notches) * _PAN_PER_NOTCH * (stop - start))
        elif keys & Qt.KeyboardModifier.ControlModifier and lane and unit is not None:
            share = (at.y() - lane.y()) / lane.area.height()
            self.units_zoomed.emit(_ZOOM_PER_NOTCH**notches, share)
        else:
            about = min(max(self._stack.time_at(at.x()), start), stop)
            self._timeline.zoom(_ZOOM_PER_NOTCH**notches, about)

    def _pan(self, steps: float) -> None:
        start, stop = self._timeline.time_range
        self._timeline.set_time_range(start + steps, stop + steps)

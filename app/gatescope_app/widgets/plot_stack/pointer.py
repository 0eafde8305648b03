"""What the mouse does in a plot stack."""

from itertools import pairwise
from typing import Literal

from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QHelpEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.glossary import meaning_of
from gatescope_app.widgets.plot_stack.lane import Lane
from gatescope_app.widgets.plot_stack.stack import PlotStack

Drag = Literal["cursor", "second cursor", "span", "pan", "overview", "edge", "name"]
Zone = Literal["plot", "name", "axis", "edge", "overview", ""]

#: How near to a cursor, in pixels, a press takes hold of it.
_REACH = 8
_ZOOM_PER_NOTCH = 0.8
_PAN_PER_NOTCH = 0.1
_HINTS = {
    "plot": "Click to select, drag to pan, scroll to zoom. Shift+click sets a second cursor.",
    "span": "Drag to select a span, scroll to zoom, Shift+scroll to pan.",
    "name": "Click to select this signal, drag to move it, double-click to enlarge it.",
    "edge": "Drag to resize the lanes.",
    "overview": "Drag to move through the run; double-click to fit all of it.",
    "axis": "Drag to move the cursor; double-click to fit the whole sequence.",
}


_SHAPES = {
    "plot": Qt.CursorShape.CrossCursor,
    "edge": Qt.CursorShape.SplitVCursor,
    "overview": Qt.CursorShape.OpenHandCursor,
}


class Pointer(QObject):
    """Moves the stack's timeline, and announces everything else."""

    selected = Signal(object, object)  # a lane, and a unit or None
    click_withdrawn = Signal()  # the last click was only the first half of a double click
    hinted = Signal(str)  # what the mouse can do where it is
    menu_wanted = Signal(object, object, QPoint)  # a lane or None, a unit or None, and where
    units_zoomed = Signal(float, float)  # a factor, and the share of the height to hold still
    units_panned = Signal(float)  # a share of the visible units

    def __init__(self, stack: PlotStack) -> None:
        super().__init__(stack)
        self._stack, self._timeline = stack, stack.timeline
        self.selects_spans = False  # a drag in a plot puts a cursor at each of its ends
        self._drag: Drag | None = None
        self._pressed = self._last = QPointF()
        self._has_moved = False
        self._held: str | None = None  # the name of the lane that is being moved or resized
        self._grip = 0.0  # how many steps from its middle the overview's frame is held
        self._cursor_before: int | None = None  # while the last press was a click
        self._hovered: QPointF | None = None
        stack.pulled.connect(self._read_out)  # the value under a resting pointer changes too
        stack.viewport().setMouseTracking(True)
        stack.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Leave:
            self._hovered = None
            self._stack.show_crosshair(None)
            self.hinted.emit("")
        if isinstance(event, QHelpEvent) and self._stack.lanes:
            lane = (
                self._stack.lane_at(event.y())
                if self._zone(QPointF(event.pos())) == "name"
                else None
            )
            QToolTip.showText(event.globalPos(), tooltip(meaning_of(lane.title) if lane else ""))
            return True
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

    def _zone(self, at: QPointF) -> Zone:
        stack = self._stack
        if stack.overview.area.contains(at):
            return "overview"
        if self._lane_above_gap(at.y()):
            return "edge"
        if stack.lane_at(at.y()) is None:
            return "axis" if at.y() > stack.time_axis.y() else ""
        area = stack.lanes[0].area
        return "name" if at.x() < area.left() else "plot" if at.x() <= area.right() else ""

    def _lane_above_gap(self, y: float) -> Lane | None:
        pairs = pairwise(self._stack.lanes)
        return next((one for one, below in pairs if one.geometry().bottom() <= y < below.y()), None)

    def _target(self, at: QPointF) -> tuple[Lane | None, int | None]:
        lane = self._stack.lane_at(at.y())
        in_plot = lane is not None and self._zone(at) == "plot"
        return lane, lane.unit_at(at.y() - lane.y()) if lane and in_plot else None

    def _step_at(self, x: float) -> int:
        start, stop = self._timeline.time_range
        return int(min(max(self._stack.time_at(x), start), stop - 1e-6))

    def step_near(self, on_screen: QPoint) -> int:
        """The step at a point, or that of a marker within reach of it."""
        x, lane = self._stack.viewport().mapFromGlobal(on_screen).x(), self._stack.lanes[0]
        near = (s for s in self._timeline.marked_steps if abs(lane.x_of(s + 0.5) - x) <= _REACH)
        return next(near, self._step_at(x))

    def _cursor_near(self, at: QPointF) -> Drag | None:
        timeline, lane = self._timeline, self._stack.lanes[0]
        cursors: dict[Drag, int | None]
        cursors = {"cursor": timeline.cursor, "second cursor": timeline.second_cursor}
        reach = 2 * _REACH if self._zone(at) == "axis" else _REACH
        for name, step in cursors.items():
            if step is not None and abs(lane.x_of(step + 0.5) - at.x()) <= reach:
                return name
        return None

    def _press(self, event: QMouseEvent) -> None:
        at = self._pressed = self._last = event.position()
        stack, timeline, zone = self._stack, self._timeline, self._zone(at)
        self._has_moved, self._drag, self._cursor_before = False, None, timeline.cursor
        stack.show_crosshair(None)
        if zone == "overview":
            self._drag, is_on_frame = zone, stack.overview.in_sight().contains(at)
            middle = sum(timeline.time_range) / 2
            self._grip = stack.overview.time_at(at.x()) - middle if is_on_frame else 0.0
        elif zone in ("edge", "name"):
            lane = self._lane_above_gap(at.y()) or stack.lane_at(at.y())
            self._drag = "edge" if zone == "edge" else "name"
            self._held = lane.name if lane else None
        elif (far := self._cursor_out_of_sight(at)) is not None:
            timeline.centre_on(far + 0.5)
        elif zone and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._drag = "second cursor"
        elif zone:
            in_plot: Drag = "span" if self.selects_spans else "pan"
            self._drag = self._cursor_near(at) or ("cursor" if zone == "axis" else in_plot)
        self._move_in_time(at)

    def _cursor_out_of_sight(self, at: QPointF) -> int | None:
        """The step of a cursor whose flag is here, beside the axis."""
        timeline, overlay = self._timeline, self._stack.overlay()
        steps = (step for step in (timeline.cursor, timeline.second_cursor) if step is not None)
        return next(
            (s for s in steps if not timeline.shows(s) and overlay.flag(s).contains(at)), None
        )

    def _move(self, at: QPointF) -> None:
        if self._drag is None:
            self._hover(at)
            return
        distance = (at - self._pressed).manhattanLength()
        self._has_moved |= distance >= QApplication.startDragDistance() / 2
        self._move_in_time(at)
        if self._drag in ("edge", "name") and self._has_moved:
            self._move_lane(at.y())
        elif self._drag == "pan" and self._has_moved:
            self._stack.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self._pan(self._stack.time_at(self._last.x()) - self._stack.time_at(at.x()))
            lane, unit = self._target(self._pressed)
            if lane is not None and unit is not None:
                self.units_panned.emit((self._last.y() - at.y()) / lane.area.height())
            self._last = at

    def _move_in_time(self, at: QPointF) -> None:
        if self._drag == "cursor":
            self._timeline.set_cursor(self._step_at(at.x()))
        elif self._drag == "second cursor":
            self._timeline.set_second_cursor(self._step_at(at.x()))
        elif self._drag == "span" and self._has_moved:
            self._timeline.set_cursor(self._step_at(at.x()))
            self._timeline.set_second_cursor(self._step_at(self._pressed.x()))
        elif self._drag == "overview" and self._timeline.is_zoomed:
            self._timeline.centre_on(self._stack.overview.time_at(at.x()) - self._grip)

    def _move_lane(self, y: float) -> None:
        stack = self._stack
        held = next((lane for lane in stack.lanes if lane.name == self._held), None)
        if held is None:
            return
        if self._drag == "edge":
            if held is not stack.lanes[-1]:
                stack.move_edge(held, y)
            return
        stack.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
        low, high = sorted((held.geometry().center().y(), y))
        others = (lane for lane in stack.lanes if lane is not held)
        if passed := [lane for lane in others if low <= lane.geometry().center().y() <= high]:
            stack.move_lane(held, passed[-1] if y == high else passed[0])

    def _release(self, at: QPointF) -> None:
        drag, self._drag = self._drag, None
        lane, unit = self._target(self._pressed)
        if self._has_moved or drag not in ("pan", "span", "cursor", "name") or lane is None:
            self._cursor_before = None
        else:
            if drag in ("pan", "span"):
                self._timeline.set_cursor(self._step_at(self._pressed.x()))
            self.selected.emit(lane, unit)
        self._hover(at)

    def _double_click(self, at: QPointF) -> None:
        self._has_moved = True
        if self._cursor_before is not None:
            self._timeline.set_cursor(self._cursor_before)
            self.click_withdrawn.emit()
            self._stack.place()
        if self._zone(at) in ("axis", "overview"):
            self._timeline.zoom_to_fit()
        elif lane := self._stack.lane_at(at.y()):
            self._stack.toggle_enlarged(lane)

    def _hover(self, at: QPointF) -> None:
        self._stack.settle()
        zone, self._hovered = self._zone(at), at
        self._read_out()
        shape = _SHAPES.get(zone, Qt.CursorShape.ArrowCursor)
        is_near = zone in ("plot", "axis") and self._cursor_near(at)
        self._stack.viewport().setCursor(Qt.CursorShape.SizeHorCursor if is_near else shape)

    def _read_out(self) -> None:
        """A readout is "where: value, value", and each part gets a line beside the pointer."""
        stack, at = self._stack, self._hovered
        if at is None or self._drag or not stack.lanes or not stack.isVisible():
            stack.show_crosshair(None)
            return
        zone, lane, lines = self._zone(at), stack.lane_at(at.y()), []
        step = self._step_at(at.x())
        if lane is not None and zone == "plot" and (text := lane.readout(step, at.y() - lane.y())):
            where, _, values = text.rpartition(": ")
            name = stack.time_axis.name_of(step)
            lines = [f"{where} ({name})" if name else where, *values.split(", ")]
        stack.show_crosshair((at, lines) if zone == "plot" else None)
        hint = _HINTS.get("span" if zone == "plot" and self.selects_spans else zone, "")
        self.hinted.emit("" if lines else hint)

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

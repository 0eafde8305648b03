"""The lane on which the mouse draws one feature of the model's input."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QCoreApplication, QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QMouseEvent

from gatescope.api.session import Session
from gatescope.layers import Array
from gatescope.recording import Pooled, Window
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.unit_lanes import MOST_FEATURE_CURVES
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import Curve, CurveLane, Note, PlotStack

#: Within this many pixels of the zero line, the pen draws exactly zero.
_SNAP = 3
HINT = "Drag to draw this feature; drag with the right button to set it to zero."


def feature_names(session: Session, width: int) -> list[str]:
    names = session.data.axes.feature_names
    return list(names) if len(names) == width else [f"feature {k}" for k in range(width)]


class DrawingLane(CurveLane):
    """It shows the input as the model is given it, without waiting for the run."""

    def __init__(self, state: PlotState) -> None:
        super().__init__("your input")
        self._state, self._controller = state, state.controller
        self.values: Array = np.zeros((1, 1))
        self.is_held = False  # the pen is down, so the axis must not change under it

    @property
    def feature(self) -> int:
        return min(max(self._state.options.feature, 0), self.values.shape[1] - 1)

    def pull(self, window: Window) -> None:
        session, colors = self._controller.session, self.look.colors
        if session is None or (slate := self._controller.slate) is None:
            return
        self.color, self.values = colors.warning, session.experiment.input_of(0)
        width, steps = self.values.shape[1], max(self._controller.steps, 1)
        names = feature_names(session, width)
        others = [k for k in range(width) if k != self.feature] * (width <= MOST_FEATURE_CURVES)

        def curve(k: int, color: str) -> Curve:
            data = Pooled(self.values[:, k], 0, steps, steps / len(self.values))
            return Curve(names[k], color, data, is_faint=k != self.feature, unit=k)

        both = np.concatenate([slate.values, self.values])
        peak = round_up(float(np.abs(both).max()) or 1.0)
        is_one_sided = both.min() >= 0 and (slate.values.any() or slate.takes_whole_numbers)
        if slate.takes_whole_numbers and slate.layout.port.indices:
            peak = max(slate.layout.port.indices - 1, 1)
        extent = self.value_range if self.is_held else (0.0 if is_one_sided else -peak, peak)
        curves = [*(curve(k, colors.muted) for k in others), curve(self.feature, colors.warning)]
        self.show_curves(curves, extent)

    def listed(self) -> list[Curve]:
        return list(self.curves[-1:])

    def notes(self, step: int) -> list[Note]:
        value = self.values[self.index_at(step + 0.5), self.feature]
        return [Note(number(float(value)), self.look.colors.warning), Note("drag to draw")]

    def readout(self, step: int, y: float) -> str:
        at = self.index_at(step + 0.5)
        value = number(float(self.values[at, self.feature]), 4)
        return f"{self.curves[-1].name}, step {at:,}: {value}" if self.curves else ""

    def index_at(self, time: float) -> int:
        """The input's step, which is not the layer's if something between them pools."""
        count = len(self.values)
        return min(max(int(time * count / max(self._controller.steps, 1)), 0), count - 1)

    def value_at(self, y: float) -> float:
        (low, high), plot = self.value_range, self.value_area()
        if abs(y - self.y_of(0)) <= _SNAP:
            return 0.0
        return min(max(low + (plot.bottom() - y) / plot.height() * (high - low), low), high)


class Pen(QObject):
    """Takes the mouse's buttons within the plot. The wheel and the crosshair stay the pointer's."""

    def __init__(
        self,
        stack: PlotStack,
        lane: DrawingLane,
        stroke: Callable[[int, Array], None],
        lift: Callable[[], None],
    ) -> None:
        """`stroke` is given a first step and values, again and again until `lift`."""
        super().__init__(stack)
        self._stack, self._lane, self._stroke, self._lift = stack, lane, stroke, lift
        self._last: tuple[int, float] | None = None
        self._erases = False
        stack.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QMouseEvent):
            return False
        kind, lane = event.type(), self._lane
        if kind in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            self._stack.settle()
            if lane.area.left() <= event.position().x() <= lane.area.right():
                self._hold(True)
                self._erases = event.button() == Qt.MouseButton.RightButton
                QCoreApplication.sendEvent(watched, QEvent(QEvent.Type.Leave))  # ends the hovering
                self._draw_to(event.position())
            return True
        if not lane.is_held:
            return kind != QEvent.Type.MouseMove
        if kind == QEvent.Type.MouseMove:
            self._draw_to(event.position())
        else:
            self._hold(False)
            self._lift()
            self._stack.invalidate()
        return True

    def _hold(self, is_held: bool) -> None:
        """Qt drops mouse moves while the window is busy, which would cut a stroke's corners."""
        self._lane.is_held, self._last = is_held, None
        merging = Qt.ApplicationAttribute.AA_CompressHighFrequencyEvents
        QCoreApplication.setAttribute(merging, not is_held)

    def _draw_to(self, at: QPointF) -> None:
        """In a straight line from the last point, so that a quick move leaves no gaps."""
        lane, (start, stop) = self._lane, self._stack.timeline.time_range
        step = lane.index_at(min(max(self._stack.time_at(at.x()), start), stop - 1e-6))
        here = step, 0.0 if self._erases else lane.value_at(at.y() - lane.y())
        ends = [here] if self._last is None or self._last[0] == step else sorted([self._last, here])
        self._last, (steps, values) = here, zip(*ends, strict=True)
        self._stroke(steps[0], np.interp(np.arange(steps[0], steps[-1] + 1), steps, values))

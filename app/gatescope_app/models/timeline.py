"""The time axis, markers, units and lanes that all views share. None of it is undone."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import QObject, Signal

from gatescope.layers import Array
from gatescope_app.models.workspace import LaneArrangement, Marker

MIN_VISIBLE_STEPS = 4


class Timeline(QObject):
    cursor_changed = Signal()  # either cursor
    time_range_changed = Signal()
    unit_order_changed = Signal()
    markup_changed = Signal()  # the markers, the kept units or a view's lanes

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.steps = 0
        self.sequence = 0  # the one that the axis is of
        self.cursor = 0
        self.second_cursor: int | None = None
        #: The visible part of the axis, on which step k fills k to k + 1.
        self.time_range = (0.0, 1.0)
        #: By signal, the unit on each row of its heat map; None is the layer's own order.
        self.unit_order: Mapping[str, Array] | None = None
        self.markers: tuple[Marker, ...] = ()  # of every sequence, in order
        #: The layer and number of each unit whose curves stay beside the selected unit's.
        self.kept_units: tuple[tuple[int, int], ...] = ()
        self.arrangements: Mapping[str, LaneArrangement] = {}  # by view

    @property
    def is_zoomed(self) -> bool:
        return self.time_range != (0.0, float(max(self.steps, 1)))

    @property
    def marked_steps(self) -> dict[int, str]:
        """The names of the markers on this axis, by step."""
        ours = (marker for marker in self.markers if marker.sequence == self.sequence)
        return {marker.step: marker.name for marker in ours if marker.step < self.steps}

    def set_cursor(self, step: int) -> None:
        """Move the cursor, and scroll if it has left the visible range."""
        step = self._within(step)
        if step == self.cursor:
            return
        self.cursor = step
        if not self.shows(step):
            self.centre_on(step)
        self.cursor_changed.emit()

    def shows(self, step: int) -> bool:
        return self.time_range[0] <= step + 0.5 <= self.time_range[1]

    def centre_on(self, time: float) -> None:
        half = (self.time_range[1] - self.time_range[0]) / 2
        self.set_time_range(time - half, time + half)

    def set_second_cursor(self, step: int | None) -> None:
        self.second_cursor = None if step is None else self._within(step)
        self.cursor_changed.emit()

    def set_time_range(self, start: float, stop: float) -> None:
        """Show this range, moved or shortened to lie within the sequence."""
        whole = float(max(self.steps, 1))
        span = max(stop - start, MIN_VISIBLE_STEPS)
        span = whole if span > whole - 0.01 else span  # zooming in and out again is not exact
        start = min(max(start, 0.0), whole - span)
        if (start, start + span) != self.time_range:
            self.time_range = (start, start + span)
            self.time_range_changed.emit()

    def zoom(self, factor: float, about: float | None = None) -> None:
        """Show `factor` times as many steps, holding one moment still: by default the cursor."""
        start, stop = self.time_range
        fixed = min(max(self.cursor + 0.5, start), stop) if about is None else about
        factor = max(factor, MIN_VISIBLE_STEPS / (stop - start))
        self.set_time_range(fixed - (fixed - start) * factor, fixed + (stop - fixed) * factor)

    def zoom_to_fit(self) -> None:
        self.set_time_range(0, self.steps)

    def set_unit_order(self, order: Mapping[str, Array] | None) -> None:
        if order is not None or self.unit_order is not None:
            self.unit_order = order
            self.unit_order_changed.emit()

    def mark(self, step: int, name: str | None) -> None:
        """Name a step of this sequence, or with None take its name away."""
        others = [m for m in self.markers if (m.sequence, m.step) != (self.sequence, step)]
        new = [] if name is None else [Marker(self.sequence, step, name)]
        self.set_markers([*others, *new])

    def set_markers(self, markers: Iterable[Marker]) -> None:
        self.markers = tuple(sorted(markers))
        self.markup_changed.emit()

    def keep_units(self, units: Iterable[tuple[int, int]]) -> None:
        self.kept_units = tuple(units)
        self.markup_changed.emit()

    def set_arrangements(self, arrangements: Mapping[str, LaneArrangement]) -> None:
        self.arrangements = arrangements
        self.markup_changed.emit()

    def _rewind(self) -> None:
        self.markers, self.kept_units, self.arrangements = (), (), {}
        self.steps, self.time_range = 0, (0.0, 1.0)
        self.cursor, self.second_cursor = 0, None

    def _set_steps(self, steps: int) -> None:
        """Fit the axis to a new length, silently: views hear of it with the new preview."""
        if steps != self.steps:
            if not self.is_zoomed or self.time_range[1] > steps:
                self.time_range = (0.0, float(max(steps, 1)))
            self.steps = steps
        self.cursor = self._within(self.cursor)
        if self.second_cursor is not None:
            self.second_cursor = self._within(self.second_cursor)

    def _within(self, step: int) -> int:
        return min(max(int(step), 0), max(self.steps - 1, 0))

"""What the plots share beyond the controller: their options, and recordings derived on demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PySide6.QtCore import QObject, Signal

from gatescope.layers import Array
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.pin import Pin
from gatescope_app.models.preview import Preview, unedited_recording

if TYPE_CHECKING:
    from gatescope.recording import Measure, Ordering, Recording
    from gatescope.recording.stimulus import InputStyle

#: What the Gates view shows. The last three need a pinned run.
Showing = Literal["reference", "subject", "error", "pinned", "change", "beside"]
#: Units whose curves stay beside the selected one's; more could not be told apart.
MOST_KEPT = 4


@dataclass(frozen=True)
class PlotOptions:
    showing: Showing = "subject"
    pin: str = "A"  # the letter of the run that "pinned" and "change" show
    feature: int = 0  # the one that is drawn
    ordering: Ordering = "index"
    input_style: InputStyle | Literal["features"] = "features"
    prediction: bool = True
    measure: Measure = "rms"
    saturation: Literal["where", "share"] = "where"
    unit_range: tuple[float, float] = (0.0, 1.0)  # the visible part of each map's units
    fits_values: bool = True  # a zoomed unit's curves fill their lanes
    memory_of: Literal["unit", "class", "output"] = "unit"  # what the Memory view follows
    memory_class: str = "top"  # or a class's number
    memory_scale: Literal["linear", "log"] = "linear"  # of its maps
    #: The Units view's table: a column's title, whether it descends, and the span selected then.
    unit_sort: tuple[str, bool, tuple[int, ...]] = ("", False, ())
    #: The Gates view's lanes: signals, "prediction", "unit", "error", "saturation"; or the Memory
    #: view's. Empty is all.
    lanes: tuple[str, ...] = ()
    cell_lanes: tuple[Literal["input", "unit"], ...] = ()  # under the Cell view's diagram


class PlotState(QObject):
    """The options and derived recordings of a window's plots; `of` finds it.

    It imports no kernels until there is a preview.
    """

    options_changed = Signal()
    arrived = Signal()  # a worker has provided something that a view asked for

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.controller = controller
        self.options = PlotOptions()
        self._recording: Recording | None = None
        self._derived: list[AsyncValue[Any]] = []
        self.stepping: AsyncValue[Recording] = self.derived("one step")
        self._change: AsyncValue[Recording] = self.derived("change", drag_interval=0)
        self._unedited: AsyncValue[Recording] = self.derived("unedited", drag_interval=0)
        self._orders: AsyncValue[dict[str, Array]] = AsyncValue(controller.previews, "order")
        self._orders.arrived.connect(self._sort)
        controller.preview_changed.connect(self._follow_preview)
        controller.pins.changed.connect(self._follow_pin)
        controller.selection_changed.connect(self._reveal_unit)
        controller.opened.connect(self._start_afresh)

    @staticmethod
    def of(controller: Controller) -> PlotState:
        return controller.findChild(PlotState) or PlotState(controller)

    @property
    def preview(self) -> Preview:
        """For views, which are only asked to draw while there is one."""
        assert self.controller.preview is not None
        return self.controller.preview

    @property
    def subject_name(self) -> str:
        if self.controller.hides_quantization:
            return "this run"
        precision = self.preview.layer.precision
        return precision if precision.startswith("float") else "quantized"

    @property
    def sides(self) -> tuple[str, str]:
        """What the run and its reference are called. The second is empty if it is not shown."""
        return self.subject_name, "" if self.controller.hides_quantization else "reference"

    @property
    def subject(self) -> object:
        """During a drag, a derived result stands in for the next one while this stays the same."""
        return self.preview.place, self.preview.recording.widths, self.preview.recording.steps

    def set(self, **changes: Any) -> None:
        options = replace(self.options, **changes)
        if options != self.options:
            self.options = options
            self._sort()
            self.options_changed.emit()

    def derived(self, name: str, drag_interval: int | None = None) -> AsyncValue[Any]:
        """A result that the plots show, and that is dropped with the preview's recording."""
        value: AsyncValue[Any]
        value = AsyncValue(self.controller.previews, name, drag_interval=drag_interval)
        value.arrived.connect(self.arrived)
        value.failed.connect(self.arrived)
        self._derived.append(value)
        return value

    def zoom_units(self, factor: float, about: float) -> None:
        """Show `factor` times as many units, holding the one at share `about` of the height."""
        first, last = self.options.unit_range
        least = 2 / max(self.preview.recording.widths.values())
        span = min(max((last - first) * factor, least), 1.0)
        self._show_units(first + about * (last - first - span), span)

    def zoom_to_fit(self) -> None:
        self.controller.zoom_to_fit()
        self._show_units(0.0, 1.0)

    def pan_units(self, share: float) -> None:
        first, last = self.options.unit_range
        self._show_units(first + share * (last - first), last - first)

    def order_of(self, signal: str) -> Array:
        """The visible units of a signal, from top to bottom."""
        order = self._whole_order(signal)
        width = len(order)
        first, last = self.options.unit_range if signal != "input" else (0, 1)
        start = min(round(first * width), width - 1)
        return order[start : max(round(last * width), start + 1)]

    def unit_in(self, signal: str) -> int | None:
        """The selected unit, if this signal has it: an input feature is no cell's unit."""
        selection, layer = self.controller.selection, self.preview.layer
        apart = {"input"} | ({"output"} if layer.cells[0].projection is not None else set())
        is_shared = signal == selection.signal or not apart & {signal, selection.signal}
        return selection.unit if is_shared else None

    def kept_units(self) -> list[int]:
        """Those of this layer."""
        layer = self.preview.layer.index
        return [unit for of, unit in self.controller.kept_units if of == layer]

    def keep_obstacle(self) -> str | None:
        """Why the selected unit cannot be kept."""
        selection, kept = self.controller.selection, self.kept_units()
        if selection.signal == "input":
            return "Select a unit, not a feature of the input."
        is_full = len(kept) >= MOST_KEPT and selection.unit not in kept
        return f"At most {MOST_KEPT} units can be kept." if is_full else None

    def toggle_kept(self) -> None:
        kept, ours = (
            self.controller.kept_units,
            (self.preview.layer.index, self.controller.selection.unit),
        )
        self.controller.keep_units(
            [one for one in kept if one != ours] + [ours] * (ours not in kept)
        )

    def one_step(self) -> Recording | None:
        """The error that each step makes by itself."""
        recording = self.preview.recording
        work = _filling(recording.one_step)
        return self.stepping.request(recording, work, start=recording.complete)

    def unedited(self) -> Recording | None:
        """For an edited model: the reference beside the unedited one, if their sizes match."""
        from gatescope.recording.recording import signal_widths

        preview = self.preview
        recording, shipped = preview.recording, preview.session.model.layers[preview.layer.index]
        if not preview.reference.what_if or signal_widths(shipped) != recording.widths:
            return None
        work = _filling(partial(unedited_recording, preview))
        return self._unedited.request(
            recording, work, subject=self.subject, start=recording.complete
        )

    @property
    def live_name(self) -> str:
        """Of the live run's curves. Beside other models, its kind says more than its precision."""
        is_alone = all(pin.shares_units for pin, _ in self.pins())
        return self.subject_name if is_alone else f"live {self.preview.layer.kind.upper()}"

    def time_obstacle(self, pin: Pin) -> str | None:
        """Why a pinned run cannot be drawn on the live run's time axis."""
        live = self.controller.preview
        if pin.problem:
            return f"Run {pin.letter} is not shown: {pin.problem.splitlines()[0].rstrip('.')}."
        if pin.preview is None or live is None:
            return f"Run {pin.letter} has not finished."
        if live.recording.complete and pin.preview.recording.steps != live.recording.steps:
            if pin.preview.session.sources.drawn != live.session.sources.drawn:
                return f"Run {pin.letter} has not finished."
            return f"Run {pin.letter} is not shown: its layer has another number of steps."
        return None

    def pins(self, signal: str = "output") -> list[tuple[Pin, Preview]]:
        """The pinned runs that lie on this time axis, and have this signal."""
        return [
            (pin, run)
            for pin, run in self.controller.pins.ready
            if signal in run.recording.widths and not self.time_obstacle(pin)
        ]

    def unit_obstacle(self, pin: Pin) -> str | None:
        """Why a pinned run cannot be compared with the live one unit by unit."""
        if (obstacle := self.time_obstacle(pin)) or pin.preview is None:
            return obstacle
        if not pin.shares_units:
            return f"Run {pin.letter} is another model, so its units do not match this one's."
        if pin.preview.recording.widths != self.preview.recording.widths:
            return f"Run {pin.letter}'s signals have other sizes."
        return None

    def compared(self) -> Pin | None:
        """The pin that the maps show or subtract: the chosen one, or else the first that can be."""
        pins = sorted(self.controller.pins, key=lambda pin: pin.letter != self.options.pin)
        return min(pins, key=self._never_compares, default=None)

    def _never_compares(self, pin: Pin) -> bool:
        return bool(pin.problem or (pin.preview and self.unit_obstacle(pin)))

    def showing_obstacle(self, showing: str) -> str | None:
        if showing not in ("pinned", "change", "beside"):
            return None
        if (pin := self.compared()) is None:
            return "Pin a run first."
        return (
            self.unit_obstacle(pin) if showing != "beside" and self._never_compares(pin) else None
        )

    def pinned(self) -> Recording | None:
        """The compared pin's run, once it is there."""
        pin = self.compared()
        return (
            pin.preview.recording if pin and pin.preview and not self.unit_obstacle(pin) else None
        )

    def change(self) -> Recording | None:
        """The present run, with the compared pin as its reference."""
        from gatescope.recording import Recording

        ours, theirs = self.preview.recording, self.pinned()
        if theirs is None:
            return None
        work = _filling(lambda: Recording(ours.variant, theirs.variant))
        subject = self.subject, theirs
        return self._change.request((ours, theirs), work, subject=subject, start=ours.complete)

    def _show_units(self, first: float, span: float) -> None:
        first = min(max(first, 0.0), 1.0 - span)
        self.set(unit_range=(first, first + span))

    def _reveal_unit(self) -> None:
        """Scroll the maps to the selected unit, if zooming has left it out."""
        (first, last), selection = self.options.unit_range, self.controller.selection
        if self.controller.preview and selection.unit not in self.order_of(selection.signal):
            order = self._whole_order(selection.signal).tolist()
            place = (order.index(selection.unit) + 0.5) / len(order)
            self._show_units(place - (last - first) / 2, last - first)

    def _whole_order(self, signal: str) -> Array:
        orders = self.controller.unit_order
        return orders[signal] if orders else np.arange(self.preview.recording.widths[signal])

    def _follow_preview(self) -> None:
        preview = self.controller.preview
        recording = preview.recording if preview else None
        if recording is not self._recording:
            self._recording = recording
            is_dragged = recording is not None and self.controller.is_dragging
            for value in (*self._derived, self._orders):
                if not (is_dragged and value.follows_drags):
                    value.clear()
        self._follow_pin()
        self._sort()

    def _follow_pin(self) -> None:
        if self.pinned() is None:
            self._change.clear()
        if self.controller.preview and self.showing_obstacle(self.options.showing):
            self.set(showing="subject")

    def _start_afresh(self) -> None:
        self.set(unit_range=(0.0, 1.0), input_style="features", feature=0)

    def _sort(self) -> None:
        ordering, preview = self.options.ordering, self.controller.preview
        if ordering == "index":
            self._orders.clear()
            self.controller.set_unit_order(None)
        elif preview is not None and preview.recording.complete:
            from gatescope.recording import unit_orders

            recording = preview.recording
            orders = self._orders.request(
                (recording, ordering), lambda task: unit_orders(recording, ordering)
            )
            if orders is not None and orders is not self.controller.unit_order:
                self.controller.set_unit_order(orders)


def _filling(make: Callable[[], Recording]) -> Callable[[Task], Recording]:
    """Work that fills a new recording, and publishes it now and then."""

    def work(task: Task) -> Recording:
        recording = make()

        def report(share: float, activity: str) -> None:
            task(share, activity)
            task.publish_if_slow(recording)

        return recording.fill(report)

    return work

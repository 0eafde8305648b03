"""What the plots share beyond the controller: their options, and recordings derived on demand."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PySide6.QtCore import QObject, Signal

from gatescope.layers import Array
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import PUBLISH_SECONDS, Preview
from gatescope_app.views.signals.demand import Demand

if TYPE_CHECKING:
    from gatescope.recording import Measure, Ordering, Recording
    from gatescope.recording.stimulus import InputStyle

#: What the Gates view shows. The last two need a pinned run.
Showing = Literal["reference", "subject", "error", "pinned", "change"]


@dataclass(frozen=True)
class PlotOptions:
    showing: Showing = "subject"
    ordering: Ordering = "index"
    input_style: InputStyle | Literal["features"] = "features"
    prediction: bool = True
    measure: Measure = "rms"
    saturation: Literal["where", "share"] = "where"
    unit_range: tuple[float, float] = (0.0, 1.0)  # the visible part of each map's units
    #: The Gates view's lanes: signals, "prediction", "unit", "error", "saturation". Empty is all.
    lanes: tuple[str, ...] = ()


class PlotState(QObject):
    """One for each window; `of` finds it. It imports no kernels until there is a preview."""

    options_changed = Signal()
    arrived = Signal()  # a worker has provided something that a view asked for

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.controller = controller
        self.options = PlotOptions()
        self._recording: Recording | None = None
        self._demands: list[Demand[Any]] = []
        self.stepping: Demand[Recording] = self.demand("one step")
        self._change: Demand[Recording] = self.demand("change")
        self._orders: Demand[dict[str, Array]] = Demand(controller.previews, "order", self._sort)
        controller.preview_changed.connect(self._follow_preview)
        controller.pinned_changed.connect(self._follow_pin)
        controller.workspace_changed.connect(self._sort)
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
    def is_settled(self) -> bool:
        """Whether derived work is worth starting: the run is complete, and no drag goes on."""
        return self.preview.recording.complete and not self.controller.is_dragging

    @property
    def subject_name(self) -> str:
        precision = self.preview.layer.precision
        return precision if precision.startswith("float") else "quantized"

    def set(self, **changes: Any) -> None:
        options = replace(self.options, **changes)
        if options != self.options:
            self.options = options
            self._sort()
            self.options_changed.emit()

    def demand(self, name: str) -> Demand[Any]:
        """A result that holds for one recording, and is dropped with it."""
        self._demands.append(Demand(self.controller.previews, name, self.arrived.emit))
        return self._demands[-1]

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

    def one_step(self) -> Recording | None:
        """The error that each step makes by itself."""
        recording = self.preview.recording
        return self.stepping.get(recording, _filling(recording.one_step), start=self.is_settled)

    def pin_obstacle(self) -> str | None:
        """Why the pinned run cannot be laid beside the present one."""
        pinned, preview = self.controller.pinned, self.controller.preview
        if pinned is None or preview is None:
            return "Pin a run as A first."
        if pinned.place != preview.place:
            return f"Run A is of layer {pinned.layer.index} on sequence {pinned.sequence}."
        if pinned.recording.widths != preview.recording.widths:
            return "Run A's signals have other sizes."
        return None

    def pinned(self) -> Recording | None:
        """Run A, where it compares with the present run."""
        pinned = self.controller.pinned
        return pinned.recording if pinned and not self.pin_obstacle() else None

    def change(self) -> Recording | None:
        """The present run, with run A as its reference."""
        from gatescope.recording import Recording

        ours, theirs = self.preview.recording, self.pinned()
        if theirs is None:
            return None
        work = _filling(lambda: Recording(ours.variant, theirs.variant))
        return self._change.get((ours, theirs), work, start=ours.complete)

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
            for demand in (*self._demands, self._orders):
                demand.forget()
        self._follow_pin()
        self._sort()

    def _follow_pin(self) -> None:
        if self.pin_obstacle():
            self._change.forget()
            if self.options.showing in ("pinned", "change"):
                self.set(showing="subject")

    def _start_afresh(self) -> None:
        self.set(unit_range=(0.0, 1.0), input_style="features")

    def _sort(self) -> None:
        ordering, preview = self.options.ordering, self.controller.preview
        if ordering == "index":
            self._orders.forget()
            self.controller.set_unit_order(None)
        elif preview is not None and self.is_settled:
            from gatescope.recording import unit_orders

            recording = preview.recording
            orders = self._orders.get(
                (recording, ordering), lambda task: unit_orders(recording, ordering)
            )
            if orders is not None and orders is not self.controller.unit_order:
                self.controller.set_unit_order(orders)


def _filling(make: Callable[[], Recording]) -> Callable[[Task], Recording]:
    """Work that fills a new recording, and publishes it now and then."""

    def work(task: Task) -> Recording:
        recording, due = make(), time.monotonic() + PUBLISH_SECONDS

        def report(share: float, activity: str) -> None:
            nonlocal due
            task(share, activity)
            if time.monotonic() > due:
                task.publish(recording)
                due = time.monotonic() + PUBLISH_SECONDS

        return recording.fill(report)

    return work

"""The Traces view: one unit's input, gates, cell and output as stacked curves."""

from collections.abc import Sequence

from gatescope.recording import Recording
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import MOST_FEATURE_CURVES, FeatureCurves, SignalTrace
from gatescope_app.views.signals.wording import FIT_TIP, KEEP_TIP, PIN_TIP, unit_name
from gatescope_app.widgets.basic import label, tooltip
from gatescope_app.widgets.controls import toggle
from gatescope_app.widgets.plot_stack import Lane

#: What a unit remembers and gives gets more height than its gates.
_WEIGHTS = {"input": 1.3, "cell": 1.4, "output": 1.2}


class TracesView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Traces")
        state = self.state
        self.heading = label(role="strong")
        self.keep = toggle("Keep Unit", state.toggle_kept)
        self.pin = toggle("Pin Run", self._toggle_pin)
        self.fit = toggle("Fit Values", lambda: state.set(fits_values=self.fit.isChecked()))
        self.fit.setToolTip(tooltip(FIT_TIP))
        self.arrange([self.keep, self.pin, self.fit, None, self.heading, None])

    def recordings(self) -> Sequence[Recording | None]:
        return *super().recordings(), self.state.unedited()

    def layout_key(self) -> object:
        return self.signals(), self._input_kind()

    def make_lanes(self) -> list[Lane]:
        state, kind, weight = self.state, self._input_kind(), _WEIGHTS["input"]
        traces = [SignalTrace(state, name, _WEIGHTS.get(name, 1.0)) for name in self.signals()[1:]]
        if kind is SignalMap:
            return [SignalMap(state, "input"), *traces]
        if kind is FeatureCurves:
            return [FeatureCurves(state, weight), *traces]
        return [SignalTrace(state, "input", weight), *traces]

    def select_in(self, lane: Lane, unit: int | None) -> None:
        """A feature of the input would take the place of the unit that the view is about."""
        if lane.signal != "input":
            super().select_in(lane, unit)

    def refresh(self) -> None:
        super().refresh()
        state, controller, preview = self.state, self.controller, self.state.preview
        unit, signal = controller.selection.unit, controller.selection.signal
        what = f"{unit_name(signal)} {unit}"
        if preview.layer.bidirectional and signal != "input":
            what += ", backward" if 2 * unit >= preview.recording.widths[signal] else ", forward"
        self.heading.setText(what.capitalize())
        self.setAccessibleDescription(f"Traces, {what}")
        self.keep.setChecked(signal != "input" and unit in state.kept_units())
        self.keep.setEnabled(state.keep_obstacle() is None)
        self.keep.setToolTip(tooltip(state.keep_obstacle() or KEEP_TIP))
        is_pinned = controller.pins.holding(preview) is not None
        obstacle = None if is_pinned else controller.pins.obstacle(preview)
        self.pin.setChecked(is_pinned)
        self.pin.setEnabled(obstacle is None)
        self.pin.setToolTip(tooltip(obstacle or PIN_TIP))
        self.fit.setChecked(state.options.fits_values)

    def _input_kind(self) -> type[Lane]:
        """One feature in full, once the input is selected; else all of them."""
        width = self.state.preview.layer.inputs
        if width == 1 or self.controller.selection.signal == "input":
            return SignalTrace
        return FeatureCurves if width <= MOST_FEATURE_CURVES else SignalMap

    def _toggle_pin(self) -> None:
        pins, preview = self.controller.pins, self.state.preview
        if pin := pins.holding(preview):
            pins.remove(pin.letter)
        else:
            pins.add(preview)

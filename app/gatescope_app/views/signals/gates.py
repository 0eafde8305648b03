"""The Gates view: every signal of the layer, unit by unit and step by step."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gatescope.recording import Recording
from gatescope.run.saturation import EVENTS
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.input_lanes import InputPicture, InputSource, InputWaveform
from gatescope_app.views.signals.maps import MapSource, SignalMap
from gatescope_app.views.signals.prediction_lanes import PredictionSource
from gatescope_app.views.signals.series import ErrorCurves, ErrorOf, SaturationBars
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import UnitCurves
from gatescope_app.views.signals.wording import INPUT_STYLES, SHOWINGS, signal_title
from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.controls import Chooser, Segments
from gatescope_app.widgets.plot_stack import Lane


class GatesView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Gates")
        state = self.state
        self.input, self.prediction = InputSource(state), PredictionSource(state)
        self.showing = Segments("Show", SHOWINGS, lambda value: state.set(showing=value))
        self.input_style = Chooser("Look of the input", lambda value: state.set(input_style=value))
        self.arrange([self.showing, None, self.input_style])

    def layout_key(self) -> object:
        options, is_first = self.state.options, self.state.preview.layer.index == 0
        kind = self.prediction.lane_kind()
        return self.signals(), options.input_style, options.lanes, is_first, kind

    def make_lanes(self) -> list[Lane]:
        wanted = self.state.options.lanes
        return [make() for name, make in self._lane_makers() if not wanted or name in wanted]

    def _lane_makers(self) -> Iterator[tuple[str, Callable[[], Lane]]]:
        state, style, signals = self.state, self.state.options.input_style, self.signals()
        if style != "features":
            picture = InputWaveform if style == "waveform" else InputPicture
            yield "input", partial(picture, self.input, 1.4)
            # It takes the place of the first layer's input, which it mostly is.
            signals = signals[1:] if state.preview.layer.index == 0 else signals
        for signal in signals:
            yield signal, partial(SignalMap, state, signal, self._source)
        if prediction := self.prediction.lane_kind():
            yield "prediction", partial(prediction, self.prediction, 1.0)
        yield "unit", partial(UnitCurves, state, 1.7)
        errors = partial(ErrorCurves, "error", self._selected_title, lambda: "max", self._errors)
        yield "error", partial(errors, 1.0)
        yield "saturation", partial(SaturationBars, state, "saturation", self.signals, EVENTS, 0.9)

    def recordings(self) -> Sequence[Recording | None]:
        is_change = self.state.options.showing == "change"
        change = self.state.change() if is_change else None
        return *super().recordings(), change, self.state.unedited()

    def refresh(self) -> None:
        super().refresh()
        state, buttons = self.state, self.showing.buttons
        buttons["subject"].setText(state.subject_name.capitalize())
        for value in ("pinned", "change"):
            buttons[value].setVisible(self.controller.pinned is not None)
            buttons[value].setEnabled(state.pin_obstacle() is None)
            buttons[value].setToolTip(tooltip(state.pin_obstacle() or SHOWINGS[value][1]))
        self.showing.show_value(state.options.showing)
        self.setAccessibleDescription(f"Gates, {self._source().name}")
        self.input_style.show_value(state.options.input_style, INPUT_STYLES)

    def _source(self) -> MapSource:
        state, recording = self.state, self.state.preview.recording
        sides = state.subject_name, "reference"
        match state.options.showing:
            case "reference":
                return MapSource(recording, "reference", "reference", sides)
            case "error":
                return MapSource(recording, "error", "difference", sides)
            case "pinned":
                return MapSource(state.pinned(), "subject", "run A", ("run A", "its reference"))
            case "change":
                return MapSource(state.change(), "error", "B − A", ("run B", "run A"))
        return MapSource(recording, "subject", state.subject_name, sides)

    def _selected_title(self) -> str:
        return signal_title(self.controller.selection.signal)

    def _errors(self) -> list[ErrorOf]:
        state, signal, colors = (
            self.state,
            self.controller.selection.signal,
            self.figure.look.colors,
        )
        return [
            ("run A", colors.pinned, state.pinned(), signal),
            (
                "run B" if state.pinned() else "any unit",
                colors.quantized,
                state.preview.recording,
                signal,
            ),
        ]

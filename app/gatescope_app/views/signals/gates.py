"""The Gates view: every signal of the layer, unit by unit and step by step."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gatescope.recording import Recording
from gatescope.run.saturation import EVENTS
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.drag_pace import DragPace
from gatescope_app.views.signals.input_lanes import InputPicture, InputSource, InputWaveform
from gatescope_app.views.signals.maps import (
    LiveOutputMap,
    MapSource,
    PinnedOutputMap,
    SignalMap,
    live_source,
)
from gatescope_app.views.signals.prediction_lanes import PredictionMap, PredictionSource
from gatescope_app.views.signals.series import ErrorCurves, ErrorOf, SaturationBars, pinned_errors
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.unit_lanes import UnitCurves
from gatescope_app.views.signals.wording import INPUT_STYLES, SHOWINGS, signal_title
from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.controls import Chooser, Segments
from gatescope_app.widgets.plot_stack import Lane


class GatesView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Gates")
        self._controls = DragPace(self, controller, self._show_controls)
        state = self.state
        self.input, self.prediction = InputSource(state), PredictionSource(state)
        self.showing = Segments("Show", SHOWINGS, lambda value: state.set(showing=value))
        self.input_style = Chooser("Look of the input", lambda value: state.set(input_style=value))
        self.pin = Chooser("The pinned run to compare with", lambda value: state.set(pin=value))
        self.arrange([self.showing, self.pin, None, self.input_style])

    def layout_key(self) -> object:
        options, is_first = self.state.options, self.state.preview.layer.index == 0
        kind, is_plain = self.prediction.lane_kind(), self.controller.hides_quantization
        beside = options.showing == "beside" and [pin.letter for pin in self.controller.pins]
        return self.signals(), options.input_style, options.lanes, is_first, kind, beside, is_plain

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
        if state.options.showing == "beside":
            yield from self._side_by_side(signals)
            return
        for signal in signals:
            yield signal, partial(SignalMap, state, signal, self._source)
        if prediction := self.prediction.lane_kind():
            yield "prediction", partial(prediction, self.prediction, 1.0)
        yield "unit", partial(UnitCurves, state, 1.7)
        if self.controller.hides_quantization:
            return
        errors = partial(ErrorCurves, "error", self._selected_title, lambda: "max", self._errors)
        yield "error", partial(errors, 1.0)
        yield "saturation", partial(SaturationBars, state, "saturation", self.signals, EVENTS, 0.9)

    def _side_by_side(self, signals: Sequence[str]) -> Iterator[tuple[str, Callable[[], Lane]]]:
        """What any two models have in common: the input, an output and a prediction."""
        state, letters = self.state, [pin.letter for pin in self.controller.pins]
        if "input" in signals:
            yield "input", partial(SignalMap, state, "input", self._source)
        yield "output", partial(LiveOutputMap, state, "output", self._source)
        for letter in letters:
            yield "output", partial(PinnedOutputMap, state, letter)
        if prediction := self.prediction.lane_kind():
            yield "prediction", partial(prediction, self.prediction, 1.0)
        for letter in letters if prediction is PredictionMap else ():
            yield "prediction", partial(PredictionMap, self.prediction, 1.0, letter)

    def recordings(self) -> Sequence[Recording | None]:
        is_change = self.state.options.showing == "change"
        change = self.state.change() if is_change else None
        return *super().recordings(), change, self.state.unedited()

    def refresh(self) -> None:
        super().refresh()
        self._controls.call()

    def _show_controls(self) -> None:
        if self.controller.preview is None:
            return
        state, buttons = self.state, self.showing.buttons
        buttons["subject"].setText(state.subject_name.capitalize())
        pins, letter = self.controller.pins, self._compared_letter()
        own = {pin.letter: pin.letter for pin in pins if pin.shares_units and not pin.problem}
        buttons["pinned"].setText(f"Run {letter}")
        buttons["change"].setText(f"Live − {letter}")
        for value in ("pinned", "change", "beside"):
            obstacle = state.showing_obstacle(value)
            buttons[value].setVisible(bool(pins if value == "beside" else own))
            buttons[value].setEnabled(obstacle is None)
            buttons[value].setToolTip(tooltip(obstacle or SHOWINGS[value][1]))
        is_plain = self.controller.hides_quantization
        for value in ("reference", "error"):
            buttons[value].setVisible(not is_plain)
        live = buttons["subject"]
        live.setVisible(not is_plain or bool(pins))
        live.setAccessibleName(f"Show: {live.text()}")
        live.setToolTip(tooltip("The live run" if is_plain else SHOWINGS["subject"][1]))
        self.pin.setVisible(len(own) > 1)
        self.input_style.setVisible(not own)  # the row has no room for both; the View menu has it
        self.pin.show_value(letter, own)
        self.showing.show_value(state.options.showing)
        self.setAccessibleDescription(f"Gates, {self._source().name}")
        self.input_style.show_value(state.options.input_style, INPUT_STYLES)

    def _source(self) -> MapSource:
        state, recording = self.state, self.state.preview.recording
        if state.options.showing in ("subject", "beside"):
            return live_source(state)
        sides, letter = state.sides, self._compared_letter()
        pinned = f"run {letter}"
        match state.options.showing:
            case "reference":
                return MapSource(recording, "reference", "reference", sides)
            case "error":
                return MapSource(recording, "error", "difference", sides)
            case "pinned":
                sides = pinned, sides[1] and "its reference"
                return MapSource(state.pinned(), "subject", pinned, sides)
        return MapSource(state.change(), "error", f"live − {letter}", ("live run", pinned))

    def _compared_letter(self) -> str:
        pin = self.state.compared()
        return pin.letter if pin else "A"

    def _selected_title(self) -> str:
        return signal_title(self.controller.selection.signal)

    def _errors(self) -> list[ErrorOf]:
        state, signal, colors = (
            self.state,
            self.controller.selection.signal,
            self.figure.look.colors,
        )
        pinned = pinned_errors(state, signal, colors)
        name = "live run" if pinned else "any unit"
        return [*pinned, ErrorOf(name, colors.quantized, state.preview.recording, signal)]

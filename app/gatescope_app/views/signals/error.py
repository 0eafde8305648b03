"""The Error view: how large the error is, and how much of it each step makes by itself."""

from collections.abc import Callable, Sequence

from gatescope.layers.metrics import ErrorStats
from gatescope.recording import Measure, Recording
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.maps import ErrorMap, MapSource
from gatescope_app.views.signals.series import ErrorCurves, ErrorOf, pinned_errors
from gatescope_app.views.signals.signal_table import SignalTable, TableFigure
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.wording import MEASURES, signal_title
from gatescope_app.widgets.controls import Chooser, Segments
from gatescope_app.widgets.numbers import db_text, number
from gatescope_app.widgets.plot_stack import Lane


class ErrorView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Error")
        state = self.state
        self.measure = Segments("Measure", MEASURES, lambda value: state.set(measure=value))
        self.signal = Chooser("Signal", self.select_signal)
        self.table = SignalTable("Error of each signal")
        self.table.signal_clicked.connect(self.select_signal)
        self.arrange([self.measure, None, self.signal], self.table)

    def recordings(self) -> Sequence[Recording | None]:
        return *super().recordings(), self.state.one_step()

    def layout_key(self) -> object:
        return self.controller.selection.signal

    def make_lanes(self) -> list[Lane]:
        state, signal = self.state, self.controller.selection.signal
        accumulated = ErrorMap(state, signal, self._accumulated)
        own = ErrorMap(state, signal, self._own)
        accumulated.title = accumulated.name = "accumulated"
        own.title = own.name = "one step"
        by_signal = ErrorCurves(
            "by signal", lambda: "by signal", self._measure, self._by_signal, 1.5
        )
        by_signal.foremost = lambda: signal
        return [
            accumulated,
            own,
            ErrorCurves("by run", lambda: signal_title(signal), self._measure, self._by_run, 1.15),
            by_signal,
        ]

    def refresh(self) -> None:
        super().refresh()
        state, selected, signals = self.state, self.controller.selection.signal, self.signals()
        recording, own = state.preview.recording, state.one_step()
        self.measure.show_value(state.options.measure)
        titles = {name: signal_title(name).capitalize() for name in recording.widths}
        self.signal.show_value(selected, titles)

        def line(of: Recording | None, text: Callable[[ErrorStats], str]) -> list[TableFigure]:
            known = of.widths if of and of.filled else ()
            return [TableFigure(text(of.stats(s)) if of and s in known else "") for s in signals]

        rows = {
            "SQNR": line(recording, _decibels),
            "SQNR of one step": line(own, _decibels),
            **{f"SQNR of {pin.name}": line(run.recording, _decibels) for pin, run in state.pins()},
            "RMS error": line(recording, lambda stats: number(stats.rms)),
            "maximum error": line(recording, lambda stats: number(stats.max_error)),
        }
        self.table.show_rows("whole sequence", signals, rows, selected)

    def _measure(self) -> Measure:
        return self.state.options.measure

    def _accumulated(self) -> MapSource:
        sides = self.state.subject_name, "reference"
        return MapSource(self.state.preview.recording, "error", "accumulated error", sides)

    def _own(self) -> MapSource:
        sides = "one step from the reference's state", "reference"
        own = self.state.one_step()
        return MapSource(own, "error", "error of one step", sides, self.state.stepping.failure)

    def _by_run(self) -> list[ErrorOf]:
        state, signal, colors = (
            self.state,
            self.controller.selection.signal,
            self.figure.look.colors,
        )
        return [
            *pinned_errors(state, signal, colors),
            ErrorOf("one step", colors.warning, state.one_step(), signal),
            ErrorOf("accumulated", colors.quantized, state.preview.recording, signal),
        ]

    def _by_signal(self) -> list[ErrorOf]:
        recording, colors = self.state.preview.recording, self.figure.look.colors
        return [
            ErrorOf(signal_title(s), colors.signal_color(s), recording, s) for s in self.signals()
        ]


def _decibels(stats: ErrorStats) -> str:
    return db_text(stats.sqnr_db).replace("-", "−")

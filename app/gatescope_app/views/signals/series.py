"""Curves and bars of a recording, step by step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gatescope.layers import Saturation
from gatescope.recording import Measure, Recording, Window
from gatescope.util.text import percent
from gatescope_app.views.signals.maps import KIND_WORDS, kind_colors
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import short_name, signal_title
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import BarLane, Curve, CurveLane, Note, coarser
from gatescope_app.widgets.plot_style import Style
from gatescope_app.widgets.theme import Theme

MEASURE_NAMES: dict[Measure, str] = {"sqnr": "SQNR", "rms": "RMS error", "max": "max error"}


class ErrorOf(NamedTuple):
    """A curve of errors."""

    name: str
    color: str
    recording: Recording | None
    signal: str
    is_pinned: bool = False


def pinned_errors(state: PlotState, signal: str, colors: Theme) -> list[ErrorOf]:
    """Each against its own reference."""
    return [
        ErrorOf(pin.name, colors.pin_color(pin.letter), run.recording, signal, is_pinned=True)
        for pin, run in state.pins(signal)
    ]


class ErrorCurves(CurveLane):
    """One measure of error, over all the units of each step."""

    def __init__(
        self,
        name: str,
        subtitle: Callable[[], str],
        measure: Callable[[], Measure],
        wanted: Callable[[], Sequence[ErrorOf]],
        weight: float,
    ) -> None:
        super().__init__(name, weight)
        #: The signal whose curve stands out, where there is one for each.
        self.foremost: Callable[[], str] | None = None
        self._subtitle, self._measure, self._wanted = subtitle, measure, wanted

    def pull(self, window: Window) -> None:
        measure = self._measure()
        self.title = MEASURE_NAMES[measure] + (", dB" if measure == "sqnr" else "")
        wanted, foremost = self._wanted(), self.foremost() if self.foremost else None
        has_foremost = any(curve.signal == foremost for curve in wanted)
        curves = [
            Curve(
                name,
                color,
                recording.summary(window).error_series(signal, measure, window),
                is_dashed=is_pinned,
                is_faint=has_foremost and signal != foremost,
            )
            for name, color, recording, signal, is_pinned in wanted
            if recording is not None
        ]
        curves.sort(key=lambda curve: not curve.is_faint)
        values = np.concatenate([curve.data.values for curve in curves])
        finite = values[np.isfinite(values)]
        is_exact = len(values) > 0 and (values == (np.inf if measure == "sqnr" else 0)).all()
        self.message = "no error" if is_exact else ""
        if measure != "sqnr":
            self.show_curves(curves, (0.0, round_up(float(finite.max(initial=0)))))
        elif len(finite):
            low, high = np.floor(finite.min() / 10), np.floor(finite.max() / 10) + 1
            self.show_curves(curves, (10 * float(low), 10 * float(high)))
        else:
            self.show_curves(curves, (0.0, 100.0))

    def listed(self) -> Sequence[Curve]:
        return [*self.curves[-1:], *self.curves[:-1]]

    def value_text(self, value: float) -> str:
        if self._measure() != "sqnr":
            return number(value)
        return "exact" if value == np.inf else f"{number(value)} dB"

    def notes(self, step: int) -> list[Note]:
        """Values only where a column is one step: a pooled one is not the cursor's."""
        exact = [(c, c.at(step)) for c in self.listed() if c.data.span == 1 and not c.is_faint]
        values = [
            Note(self.value_text(at), curve.color, short_name(curve.name) * (len(self.curves) > 1))
            for curve, at in exact
            if at is not None
        ]
        return [Note(self._subtitle(), is_caption=True), *values]


class SaturationBars(BarLane):
    """The share of units saturated, by kind: in one signal, or in the worst of several."""

    def __init__(
        self,
        state: PlotState,
        title: str,
        signals: Callable[[], Sequence[str]],
        kinds: Saturation,
        weight: float,
    ) -> None:
        super().__init__(title, weight)
        self.state, self._signals, self._kinds = state, signals, kinds

    def restyle(self, look: Style) -> None:
        super().restyle(look)
        self.color = look.colors.signal_color(self.signal) if self.signal else ""

    def pull(self, window: Window) -> None:
        recording, signals = self.state.preview.recording, self._signals()
        summary, wide = recording.summary(window), coarser(window, 2 * self.density)
        self.is_selected = self.signal == self.state.controller.selection.signal
        curves = []
        harmful = self.state.controller.harmful_saturation
        for kind in reversed(KIND_WORDS):
            seen = [
                name for name in signals if kind in self._kinds and summary.saturated(name, kind)
            ]
            if seen:
                series = [summary.saturation_series(name, kind, wide) for name in seen]
                color = kind_colors(self.look.colors, not harmful.isdisjoint(seen))[kind]
                curves.append(Curve(KIND_WORDS[kind], color, series[0]))
                for other in series[1:]:  # a later one may be longer, while the run fills in
                    worst = curves[-1].data.values
                    np.maximum(worst, other.values[: len(worst)], out=worst)
        shortest = min((len(curve.data.values) for curve in curves), default=0)
        curves = [replace(c, data=replace(c.data, values=c.data.values[:shortest])) for c in curves]
        nothing = (
            "not saturated" if Saturation.FLAT in self._kinds else "nothing clipped or clamped"
        )
        top = max((float(curve.data.values.max(initial=0)) for curve in curves), default=0)
        self.message = "" if top else nothing
        self.show_bars(curves, min(round_up(max(top, 0.01)), 1.0) if top else 1.0)

    def value_text(self, value: float) -> str:
        return percent(value)

    def notes(self, step: int) -> list[Note]:
        signals = self._signals()
        whose = signal_title(signals[0]) if len(signals) == 1 else "worst signal"
        exact = [(curve, curve.at(step)) for curve in self.curves if curve.data.span == 1]
        values = [Note(f"{curve.name} {percent(at)}") for curve, at in exact if at]
        return values if self.signal else [Note(whose, is_caption=True), *values]

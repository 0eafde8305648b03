"""One unit's signals as curves, with the limits that they meet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.layers import GATES, Array, Cell, Quantization, Saturation
from gatescope.recording import Pooled, Quantity, Recording, Window
from gatescope.run.saturation import EVENTS
from gatescope_app.views.signals.maps import KIND_WORDS, kind_colors, reading_text
from gatescope_app.views.signals.probes import forced_values, weight_edits
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import short_name, signal_title, unit_name
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack import Curve, CurveLane, Guide, Note, coarser, covering
from gatescope_app.widgets.theme import Theme

_MARK_NAMES = {Saturation.CLIP: "clipped", Saturation.CLAMP: "clamped", Saturation.WRAP: "wrapped"}
#: A limit is brought into sight if it lies within this share of the curves' span of them.
_NEAR = 0.25
#: More features than this are drawn as a map.
MOST_FEATURE_CURVES = 6


class UnitCurves(CurveLane):
    """The selected unit of the selected signal, in each run and beside the kept units."""

    def __init__(self, state: PlotState, weight: float) -> None:
        super().__init__("unit", weight)
        self.state = state
        self._sources: dict[str, tuple[Quantity, int]] = {}  # each curve's side and unit
        self._pinned: list[str] = []  # the names of the pinned runs' curves
        self._captions: list[Note] = []

    @property
    def plotted(self) -> tuple[str, int]:
        """The signal and the unit. A signal that lacks the selected unit gives its last."""
        selection = self.state.controller.selection
        signal = self.signal or selection.signal
        return signal, min(selection.unit, self.state.preview.recording.widths[signal] - 1)

    def pull(self, window: Window) -> None:
        state, (signal, unit) = self.state, self.plotted
        recording, colors = state.preview.recording, self.look.colors
        self.color = colors.signal_color(signal)
        self._sources, self.edits = {}, weight_edits(recording.layer, signal)
        curves = self._curves(window)
        cells = recording.layer.cells
        direction = 0 if signal == "input" else unit * len(cells) // recording.widths[signal]
        rounding = state.preview.formats[direction].get(signal)
        self.level_gap = rounding.scale if rounding else 0.0
        self.guides = self._guides(cells[direction], rounding)
        wide = coarser(window, 2 * self.density)
        flags = recording.summary(window).curve(signal, "flags", wide, unit)
        self.marks = _marks(flags, self._event_colors(), unit)
        if self.keeps_scale:  # and the rest, which stands in the margins
            self.show_curves(curves, self.value_range)
            return
        self.show_curves(curves, self._range_of(curves))
        self._captions = self.headings()
        if signal != "input" and any(
            pin.name in self._pinned and not pin.shares_units for pin, _ in state.pins()
        ):
            self._captions.append(Note("own units", is_caption=True))
        if (level := forced_values(recording.layer, signal).get(unit)) is not None:
            self._captions.append(Note(f"forced to {level:g}", colors.warning, is_caption=True))

    def headings(self) -> list[Note]:
        """Set the title, and return the lines that follow it."""
        signal, unit = self.plotted
        names = self.state.preview.names.features if signal == "input" else ()
        self.title = f"{unit_name(signal)} {unit}"
        return [Note(names[unit] if names else signal_title(signal), is_caption=True)]

    def own_color(self) -> str:
        return self.look.colors.quantized

    def listed(self) -> Sequence[Curve]:
        return self.curves[::-1]

    def notes(self, step: int) -> list[Note]:
        """The values stand in the legend's order."""
        signal, notes = self.plotted[0], list(self._captions)
        for curve in self.listed():
            (quantity, unit), recording = self._sources[curve.name], self._run_of(curve.name)
            if recording and (reading := recording.reading(signal, step, unit)):
                value = reading.reference if quantity == "reference" else reading.variant
                notes.append(Note(number(value), curve.color, short_name(curve.name)))
        span = self.curves[0].data.span if self.curves else 1
        return [*notes, Note(f"means of {span:g}", is_caption=True)] if span > 1 else notes

    def readout(self, step: int, y: float) -> str:
        (signal, unit), state = self.plotted, self.state
        reading = state.preview.recording.reading(signal, step, unit)
        if reading is None:
            return super().readout(step, y)
        values = [reading_text(reading, *state.sides)]
        for name, (quantity, of) in self._sources.items():
            recording = self._run_of(name)
            is_told = recording is state.preview.recording and of == unit
            if recording and not is_told and (other := recording.reading(signal, step, of)):
                value = other.reference if quantity == "reference" else other.variant
                values.append(f"{name} {number(value, 4)}")
        where = f"{signal_title(signal)}, {unit_name(signal)} {unit}, step {step:,}"
        return f"{where}: {', '.join(values)}"

    def _run_of(self, curve: str) -> Recording | None:
        """Looked up each time, since a lane out of sight must not keep an old run in memory."""
        if curve == "unedited":
            return self.state.unedited()
        pinned = {pin.name: run.recording for pin, run in self.state.controller.pins.ready}
        return pinned.get(curve) if curve in self._pinned else self.state.preview.recording

    def _curves(self, window: Window) -> list[Curve]:
        state, colors, (signal, unit) = self.state, self.look.colors, self.plotted
        ours = state.preview.recording
        pins = [(p, run) for p, run in state.pins(signal) if unit < run.recording.widths[signal]]
        self._pinned = [pin.name for pin, _ in pins]

        def curve(name: str, color: str, of: Recording, quantity: Quantity, unit: int) -> Curve:
            self._sources[name] = quantity, unit
            data = of.summary(window).curve(signal, quantity, window, unit)
            return Curve(name, color, data, name == "reference", name in self._pinned, unit=unit)

        curves = []
        if unedited := state.unedited():
            curves.append(curve("unedited", colors.warning, unedited, "reference", unit))
        differs = state.subject_name == "quantized" or ours.stats(signal).max_error != 0
        if differs and not state.controller.hides_quantization:
            curves.append(curve("reference", colors.reference, ours, "reference", unit))
        for pin, run in pins:
            color = colors.pin_color(pin.letter)
            curves.append(curve(pin.name, color, run.recording, "subject", unit))
        kept = [] if signal == "input" else state.kept_units()
        others = [
            curve(f"unit {other}", color, ours, "subject", other)
            for other, color in zip(kept, _kept_colors(colors), strict=False)
            if other != unit and other < ours.widths[signal]
        ]
        # Beside other units, a colour stands for a unit and no longer for a signal.
        name = f"unit {unit}" if others else state.live_name
        color = colors.quantized if others or state.pins() or unedited else self.own_color()
        return [*curves, *others, curve(name, color, ours, "subject", unit)]

    def _event_colors(self) -> dict[Saturation, str]:
        is_harmful = self.plotted[0] in self.state.controller.harmful_saturation
        return kind_colors(self.look.colors, is_harmful)

    def _guides(self, cell: Cell, rounding: Quantization | None) -> list[Guide]:
        """A gate's format holds all that its activation gives, so its ends are no limit."""
        signal, colors = self.plotted[0], self.look.colors
        clips = {"cell": cell.cell_clip, "output": cell.projection_clip if cell.projection else 0.0}
        clip = cell.sum_clip if signal.endswith("sum") else clips.get(signal, 0.0)
        color = colors.saturation_color(signal in self.state.controller.harmful_saturation)
        guides = [Guide(KIND_WORDS[Saturation.CLIP], end, color) for end in (-clip, clip) if clip]
        if rounding and (signal == "output" or signal not in GATES[cell.kind]):
            ends = [end for end in rounding.real_range if not clip or abs(end) < clip]
            guides += [Guide("limit", end, color) for end in ends]
        return guides

    def _range_of(self, curves: list[Curve]) -> tuple[float, float]:
        """The whole run's range holds still during a pan, but means would be lost in it."""
        state, signal = self.state, self.plotted[0]
        is_fitted = state.options.fits_values and state.controller.is_zoomed
        ends: list[Array] = [curve.data.values for curve in curves]
        if not is_fitted and curves[-1].data.span == 1:
            ends = [
                end[unit : unit + 1]
                for name, (quantity, unit) in self._sources.items()
                if (recording := self._run_of(name))
                for end in recording.extremes(signal, quantity == "reference")
            ]
        if signal.endswith("_gate") and not is_fitted:
            ends.append(np.array([0, 1]))
        low, high = covering(*ends)
        margin = _NEAR * (high - low)
        near = [g.value for g in self.guides if low - margin <= g.value <= high + margin]
        return min([low, *near]), max([high, *near])


class SignalTrace(UnitCurves):
    """The selected unit of one signal, in that signal's colour."""

    def __init__(self, state: PlotState, signal: str, weight: float) -> None:
        super().__init__(state, weight)
        self.signal = signal
        self.title = self.name = signal_title(signal)

    def headings(self) -> list[Note]:
        (signal, unit), selection = self.plotted, self.state.controller.selection
        self.is_selected = signal == selection.signal
        names = self.state.preview.names.features if signal == "input" else ()
        if self.state.unit_in(signal) == unit and signal != "input":
            return []
        return [Note(names[unit] if names else f"{unit_name(signal)} {unit}", is_caption=True)]

    def own_color(self) -> str:
        return self.look.colors.quantized if self.signal == "input" else self.color


class FeatureCurves(CurveLane):
    """Every feature of a narrow input, as the layer gets it."""

    def __init__(self, state: PlotState, weight: float) -> None:
        super().__init__("input", weight)
        self.state = state

    def pull(self, window: Window) -> None:
        preview, colors = self.state.preview, self.look.colors
        summary, width = preview.recording.summary(window), preview.layer.inputs
        names = preview.names.features or [f"x[{k}]" for k in range(width)]
        hues = [colors.quantized, *_kept_colors(colors), colors.reference]
        curves = [
            Curve(name, hue, summary.curve("input", "subject", window, k), unit=k)
            for k, (name, hue) in enumerate(zip(names, hues, strict=False))
        ]
        rounding = preview.formats[0].get("input")
        is_harmful = "input" in self.state.controller.harmful_saturation
        self.color, self.level_gap = colors.signal_color("input"), rounding.scale if rounding else 0
        wide = coarser(window, 2 * self.density)
        flags = summary.image("input", "flags", wide, np.arange(width), 1)
        flags = replace(flags, values=flags.values[:, 0])
        self.marks = _marks(flags, kind_colors(colors, is_harmful), None)
        ends = rounding.real_range if rounding and self.marks else ()
        self.guides = [Guide("limit", end, colors.saturation_color(is_harmful)) for end in ends]
        self.show_curves(curves, covering(*(curve.data.values for curve in curves)))

    def notes(self, step: int) -> list[Note]:
        recording = self.state.preview.recording
        readings = [recording.reading("input", step, k) for k in range(len(self.curves))]
        return [
            Note(number(reading.variant), curve.color, curve.name)
            for curve, reading in zip(self.curves, readings, strict=True)
            if reading
        ]


def _kept_colors(colors: Theme) -> list[str]:
    return [colors.signals[name] for name in ("input_gate", "candidate", "forget_gate", "cell")]


def _marks(flags: Pooled, colors: dict[Saturation, str], unit: int | None) -> list[Curve]:
    """For each kind of event that is in sight, 1 at its steps."""
    found = {kind: np.sign(flags.values & int(kind)) for kind in EVENTS}
    return [
        Curve(_MARK_NAMES[kind], colors[kind], replace(flags, values=values), unit=unit)
        for kind, values in found.items()
        if values.any()
    ]

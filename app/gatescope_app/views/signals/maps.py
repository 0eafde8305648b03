"""Heat maps of a recording's signals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath

from gatescope.layers import Array, Saturation
from gatescope.recording import Pooled, Quantity, Reading, Recording, Window
from gatescope.run.saturation import EVENTS, describe
from gatescope_app.views.signals.probes import forced_values, weight_edits
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import signal_title, unit_name
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import (
    ColorScale,
    FlagColors,
    MapLane,
    Note,
    coarser,
    steps_text,
)
from gatescope_app.widgets.plot_style import Style
from gatescope_app.widgets.theme import Theme

#: From least to most serious; the most serious of a pixel's kinds shows.
KIND_WORDS = {
    Saturation.FLAT: "flat",
    Saturation.CLIP: "clip",
    Saturation.CLAMP: "clamp",
    Saturation.WRAP: "wrap",
}
#: Means over more steps than this shrink towards zero, so their colours span what is shown.
_LONG_MEAN = 8
#: Values within this share of a colour bar can hardly be told from zero.
_FAINT = 0.3
#: A lone clipped, clamped or wrapped value shows this strongly at any zoom.
_LEAST_SHADE = 0.2
_GATE_SCALE = ColorScale("sequential", 0, 1)


@dataclass(frozen=True)
class MapSource:
    """What a lane draws. There is no recording while a worker still makes it."""

    recording: Recording | None
    quantity: Quantity
    name: str  # of the values, as in "quantized"
    sides: tuple[str, str]  # what the recording's subject and reference are called
    failure: str = ""  # why there will be no recording


def live_source(state: PlotState) -> MapSource:
    sides = state.sides
    return MapSource(state.preview.recording, "subject", sides[0], sides)


def kind_colors(colors: Theme, is_harmful: bool) -> dict[Saturation, str]:
    """Red is for the events of a signal whose saturation is measured to do harm."""
    events = [colors.danger] * 3 if is_harmful else [colors.accent, colors.pinned, colors.text]
    return dict(zip(KIND_WORDS, (colors.disabled, *events), strict=True))


def value_scale(recording: Recording, signal: str, of_reference: bool) -> ColorScale:
    """One scale for the subject and the reference, unless it would leave the shown one blank."""
    shown, other = (recording.extremes(signal, side) for side in (of_reference, not of_reference))
    return _scale_of(np.array([*shown, *other], np.float32).tobytes(), signal)


@lru_cache(maxsize=32)
def _scale_of(extremes: bytes, signal: str) -> ColorScale:
    """They stay the same throughout a pan."""
    ends = np.frombuffer(extremes, np.float32).reshape(4, -1)
    ends = np.where(np.isfinite(ends), ends, 0)
    if (shared := _scale_over(ends, signal)) is _GATE_SCALE:
        return shared
    own = _scale_over(ends[:2], signal)
    return own if own.high < _FAINT * shared.high else shared


def _scale_over(ends: Array, signal: str) -> ColorScale:
    """`ends` has a column of extremes for each unit. A few outlying units do not stretch it."""
    low, high = float(ends.min()), float(ends.max())
    if signal.endswith("_gate") and low > -0.01 and high < 1.01:
        return _GATE_SCALE
    peaks = np.sort(np.abs(ends).max(axis=0))
    limit = round_up(float(peaks[len(peaks) * 9 // 10] or peaks[-1]) / 1.02)
    is_exceeded = bool(peaks[-1] > limit * 1.02)
    if signal == "input" and low >= 0:
        return ColorScale("sequential", 0, limit, is_exceeded)
    return ColorScale("diverging", -limit, limit, is_exceeded)


def error_scale(recording: Recording, signal: str, signed: bool) -> ColorScale:
    """Up to the largest error, unless that would leave the usual ones invisible."""
    stats = recording.stats(signal)
    limit = round_up(min(stats.max_error, 6 * stats.rms))
    is_exceeded = stats.max_error > limit * 1.001
    if signed:
        return ColorScale("diverging", -limit, limit, is_exceeded)
    return ColorScale("error", 0, limit, is_exceeded)


class SignalMap(MapLane):
    """One signal as values or as signed error."""

    signal: str

    def __init__(
        self,
        state: PlotState,
        signal: str,
        source: Callable[[], MapSource] | None = None,
        weight: float = 1.0,
    ) -> None:
        """Without a `source`, it shows the live run's values."""
        super().__init__(signal_title(signal), weight)
        self.state, self.signal, self.axis_name = state, signal, unit_name(signal)
        self._source = source or partial(live_source, state)
        self._name = ""
        self.forced: Mapping[int, float] = {}

    def restyle(self, look: Style) -> None:
        super().restyle(look)
        self.color = look.colors.signal_color(self.signal)

    def pull(self, window: Window) -> None:
        source, order = self._source(), self.state.order_of(self.signal)
        if self.holds_colors and source.recording:
            picture = self.fetch(source.recording, source.quantity, window, order)
            self.show_map(picture, order, self.colors)
            return
        self._name, self.message = source.name, source.failure
        self.is_selected = self.signal == self.state.controller.selection.signal
        self.row_names = self.state.preview.names.features if self.signal == "input" else ()
        self.forced = forced_values(source.recording.layer, self.signal) if source.recording else {}
        self.edits = weight_edits(source.recording.layer, self.signal) if source.recording else ""
        if source.recording is None:
            self.show_nothing()
            return
        picture = self.fetch(source.recording, source.quantity, window, order)
        self.show_map(picture, order, self.scale_for(source.recording, source.quantity, picture))

    def fetch(
        self, recording: Recording, quantity: Quantity, window: Window, order: Array
    ) -> Pooled:
        summary = recording.summary(window)
        return summary.image(self.signal, quantity, window, order, self.most_rows)

    def scale_for(
        self, recording: Recording, quantity: Quantity, picture: Pooled
    ) -> ColorScale | FlagColors:
        if quantity == "error":
            self.message = "" if recording.stats(self.signal).max_error else "no difference"
            return error_scale(recording, self.signal, signed=True)
        scale = value_scale(recording, self.signal, quantity == "reference")
        if picture.span <= _LONG_MEAN or scale.map != "diverging" or not picture.values.size:
            return scale
        limit = round_up(max(float(picture.values.max()), -float(picture.values.min())))
        return ColorScale("diverging", -limit, limit) if limit < scale.high else scale

    def series_name(self) -> str:
        return self._name

    def tick_text(self, unit: int) -> str:
        direction = self._direction(unit)
        return {"forward": "→ ", "backward": "← "}.get(direction, "") + super().tick_text(unit)

    def marked_row(self) -> float | None:
        return None if (unit := self.selected_unit()) is None else self.row_of(unit)

    def selected_unit(self) -> int | None:
        return self.state.unit_in(self.signal)

    def draw_plot(self, painter: QPainter) -> None:
        super().draw_plot(painter)
        pitch = self.area.height() / len(self.order)
        for row in np.flatnonzero(np.isin(self.order, list(self.forced))) if self.forced else ():
            mark = QRectF(self.area.right() - 14, row * pitch, 14, max(pitch, 3))
            painter.fillRect(mark.adjusted(-2, 0, 0, 0), self.look.colors.surface)
            # A pointer, since a block of colour would read as the last steps' values.
            pointer = QPainterPath(QPointF(mark.left(), mark.center().y()))
            pointer.lineTo(mark.topRight())
            pointer.lineTo(mark.bottomRight())
            painter.fillPath(pointer, QColor(self.look.colors.warning))
        width = self.state.preview.recording.widths[self.signal]
        forward = np.count_nonzero(self.order < width // 2)
        if self._direction(0) and 0 < forward < len(self.order):
            y = round(forward / len(self.order) * self.area.height())
            left, colors = self.area.left(), self.look.colors
            painter.fillRect(QRectF(left, y - 1, self.area.width(), 2), colors.surface)
            painter.fillRect(QRectF(left - 4, y - 1, 4, 2), colors.muted)

    def notes(self, step: int) -> list[Note]:
        source, unit = self._source(), self.selected_unit()
        if source.recording is None or unit is None:
            return []
        reading = source.recording.reading(self.signal, step, unit)
        notes = [] if reading is None else [self.note(reading, source.quantity)]
        if notes and unit in self.forced and source.quantity in ("subject", "reference"):
            return [Note(f"forced to {notes[0].text}", self.look.colors.warning)]
        forced = Note(f"{len(self.forced)} forced", self.look.colors.warning, is_caption=True)
        return [*notes, forced] if self.forced else notes

    @property
    def is_harmful(self) -> bool:
        return self.signal in self.state.controller.harmful_saturation

    def color_of(self, reading: Reading) -> str:
        is_cut = reading.flags and reading.flags & EVENTS
        return self.look.colors.danger if is_cut and self.is_harmful else ""

    def note(self, reading: Reading, quantity: Quantity) -> Note:
        if quantity == "reference":
            return Note(number(reading.reference))
        color = self.color_of(reading)
        return Note(number(reading.error if quantity == "error" else reading.variant), color)

    def readout(self, step: int, y: float) -> str:
        source, unit, picture = self._source(), self.unit_at(y), self.picture
        if source.recording is None or unit is None or not picture.covers(step):
            return ""
        detail = self.row_names[unit] if self.row_names else self._direction(unit)
        who = f"{self.title}, {self.axis_name} {unit}" + (f" ({detail})" if detail else "")
        if reading := source.recording.reading(self.signal, step, unit):
            return f"{who}, step {step:,}: {reading_text(reading, *source.sides)}"
        summary = source.recording.summary(Window(step, step + 1, 1))
        pooled = summary.curve(self.signal, source.quantity, Window(step, step + 1, 1), unit)
        if not len(pooled.values):
            return ""
        value = pooled.values[0]
        if source.quantity == "flags":
            return f"{who}, {steps_text(pooled, step)}: {describe(int(value)) or 'not saturated'}"
        how = "" if pooled.span == 1 else "largest " if source.quantity == "error" else "mean "
        return f"{who}, {steps_text(pooled, step)}: {how}{source.name} {number(value, 4)}"

    def _direction(self, unit: int) -> str:
        recording = self.state.preview.recording
        if not recording.layer.bidirectional or self.signal == "input":
            return ""
        return "forward" if unit < recording.widths[self.signal] // 2 else "backward"


class LiveOutputMap(SignalMap):
    """Among the pinned runs' outputs, a colour stands for a run and no longer for a signal."""

    def restyle(self, look: Style) -> None:
        super().restyle(look)
        self.color = look.colors.quantized

    def notes(self, step: int) -> list[Note]:
        kind = f"live {self.state.preview.layer.kind.upper()}"
        return [Note(kind, self.color, is_caption=True), *super().notes(step)]


class PinnedOutputMap(MapLane):
    """A pinned run's output. Its units are its own, so a click selects none."""

    def __init__(self, state: PlotState, letter: str) -> None:
        super().__init__(f"output {letter}")
        self.state, self._letter = state, letter

    def restyle(self, look: Style) -> None:
        super().restyle(look)
        self.color = look.colors.pin_color(self._letter)

    def pull(self, window: Window) -> None:
        if (recording := self._recording()) is None:
            pins = (pin for pin in self.state.controller.pins if pin.letter == self._letter)
            self.message = next((self.state.time_obstacle(pin) for pin in pins), "") or ""
            self.show_nothing()
            return
        order, summary = np.arange(recording.widths["output"]), recording.summary(window)
        picture = summary.image("output", "subject", window, order, self.most_rows)
        self.message = ""
        self.show_map(picture, order, value_scale(recording, "output", of_reference=False))

    def notes(self, step: int) -> list[Note]:
        recording = self._recording()
        return (
            [Note(recording.layer.kind.upper(), self.color, is_caption=True)] if recording else []
        )

    def readout(self, step: int, y: float) -> str:
        recording, unit = self._recording(), self.unit_at(y) or 0
        if recording is None or (reading := recording.reading("output", step, unit)) is None:
            return ""
        values = reading_text(reading, f"run {self._letter}", "its reference")
        return f"output of run {self._letter}, its unit {unit}, step {step:,}: {values}"

    def _recording(self) -> Recording | None:
        runs = {pin.letter: run.recording for pin, run in self.state.pins()}
        return runs.get(self._letter)


class ErrorMap(SignalMap):
    """The size of one signal's error, in the colours of the present run's accumulated error."""

    def fetch(
        self, recording: Recording, quantity: Quantity, window: Window, order: Array
    ) -> Pooled:
        picture = super().fetch(recording, quantity, window, order)
        return replace(picture, values=np.abs(picture.values))

    def scale_for(self, recording: Recording, quantity: Quantity, picture: Pooled) -> ColorScale:
        return error_scale(self.state.preview.recording, self.signal, signed=False)

    def pull(self, window: Window) -> None:
        super().pull(window)
        self.is_selected = False

    def note(self, reading: Reading, quantity: Quantity) -> Note:
        return Note(number(abs(reading.error)))


class SaturationMap(SignalMap):
    """Where one signal saturates, shaded by the share. A mark is at least two pixels each way."""

    _shares: Mapping[int, Array] = {}

    def fetch(
        self, recording: Recording, quantity: Quantity, window: Window, order: Array
    ) -> Pooled:
        wide, rows = coarser(window, 2 * self.density), int(self.area.height() // 2)
        summary = recording.summary(window)
        picture = summary.image(self.signal, "flags", wide, order, rows)
        # The run may fill in meanwhile, and make later pictures longer.
        self._shares = {
            kind: summary.share_image(self.signal, kind, wide, order, rows).values[
                : len(picture.values)
            ]
            for kind in KIND_WORDS
            if summary.saturated(self.signal, kind)
        }
        return picture

    def scale_for(self, recording: Recording, quantity: Quantity, picture: Pooled) -> FlagColors:
        seen = [kind for kind in KIND_WORDS if recording.overview.saturated(self.signal, kind)]
        self.message = "" if seen else "never saturated"
        colors = kind_colors(self.look.colors, self.is_harmful)
        return FlagColors(
            {kind: colors[kind] for kind in seen},
            {kind: KIND_WORDS[kind] for kind in reversed(seen)},
            self._shares,
            dict.fromkeys(EVENTS, _LEAST_SHADE),
        )

    def note(self, reading: Reading, quantity: Quantity) -> Note:
        words = [word for kind, word in reversed(KIND_WORDS.items()) if reading.flags & kind]
        return Note(", ".join(words), self.color_of(reading))


def reading_text(reading: Reading, subject: str, reference: str) -> str:
    if not reference:
        return f"{subject} {number(reading.variant, 4)}"
    code = "" if reading.code is None else f" (code {reading.code})".replace("-", "−")
    parts = (
        f"{subject} {number(reading.variant, 4)}{code}",
        f"{reference} {number(reading.reference, 4)}",
        f"difference {number(reading.error)}",
        describe(reading.flags),
    )
    return ", ".join(filter(None, parts))

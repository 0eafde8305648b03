"""The Memory view's lanes: maps of the gradient, and its size on a log axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gatescope.gradients.influence import Influence
from gatescope.layers import Array
from gatescope.recording import Pooled, Window
from gatescope.util.axis import round_step
from gatescope_app.views.memory.following import LIVE, REFERENCE, UNEDITED
from gatescope_app.views.memory.source import MemorySource
from gatescope_app.views.signals.wording import short_name
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import (
    ColorScale,
    Curve,
    CurveLane,
    MapLane,
    Note,
    PlottedValue,
    steps_text,
)
from gatescope_app.widgets.plot_stack.colors import ScaleName
from gatescope_app.widgets.plot_style import CENTER, Style

#: A log axis spans these powers at least, so that it holds still while a curve moves.
_LOWEST, _HIGHEST = -8, 1
#: A run's reach ends where its gradient last has this share of its peak.
_FADED = 0.01
#: A step is marked where this share of the gradient goes no further.
_MARKED = 0.1


@dataclass(frozen=True)
class LogScale(ColorScale):
    """For sizes, from `low` to `high` in equal ratios."""

    @property
    def middle(self) -> float:
        return math.sqrt(self.low * self.high)

    def paint(self, picture: Pooled, style: Style) -> Array:
        powers = replace(picture, values=np.log10(np.maximum(np.abs(picture.values), self.low)))
        return ColorScale(self.map, math.log10(self.low), math.log10(self.high)).paint(
            powers, style
        )


def _linear_scale(values: Array) -> ColorScale:
    """The last few steps nearly always count most, and may not wash all the others out."""
    peaks = np.sort(np.nan_to_num(np.abs(values).max(axis=1, initial=0), posinf=0))
    peak, usual = (peaks[-1], peaks[len(peaks) * 9 // 10]) if len(peaks) else (0, 0)
    limit = round_up(float(max(usual, peak / 10)))
    return ColorScale("diverging", -limit, limit, bool(peak > limit))


def log_scale(values: Array, colours: ScaleName = "sequential", decades: int = 6) -> ColorScale:
    top = max(math.ceil(math.log10(round_up(float(np.abs(values).max(initial=0))))), -30)
    return LogScale(colours, 10.0 ** (top - decades), 10.0**top)


def live_influence(source: MemorySource) -> Influence | None:
    return source.gradients.value.influences[LIVE] if source.gradients.value else None


def _distance_text(influence: Influence, step: int) -> str:
    distance = step - influence.origins[0]
    return f"{abs(distance):,} {'ahead' if distance > 0 else 'back'}"


class GradientMap(MapLane):
    """The live run's gradient by each feature of the input, or by each unit's state."""

    def __init__(self, source: MemorySource, of: Literal["input", "state"], weight: float) -> None:
        super().__init__("influence" if of == "input" else "carried by", weight)
        self._source, self._is_input = source, of == "input"
        self.axis_name = "feature" if self._is_input else "unit"

    def pull(self, window: Window) -> None:
        state, influence = self._source.state, live_influence(self._source)
        has_cell = state.preview.layer.kind == "lstm"
        self._signal = "input" if self._is_input else "cell" if has_cell else "output"
        self.row_names = state.preview.names.features if self._is_input else ()
        order = self.order = state.order_of(self._signal)
        values = self._values()
        if influence is None or values is None:
            self.show_nothing()
            return
        picture = influence.pooled(values, window, order, self.most_rows)
        is_log = state.options.memory_scale == "log"
        self.show_map(picture, order, (log_scale if is_log else _linear_scale)(picture.values))

    def notes(self, step: int) -> list[Note]:
        what = "per feature" if self._is_input else f"per {self._signal}"
        return [Note("gradient", is_caption=True), Note(what, is_caption=True)]

    def marked_row(self) -> float | None:
        unit = self._source.state.unit_in(self._signal)
        is_followed = self._source.kind == "unit" and not self._is_input
        return self.row_of(unit) if is_followed and unit is not None else None

    def readout(self, step: int, y: float) -> str:
        influence, values, row = live_influence(self._source), self._values(), self.unit_at(y)
        if influence is None or values is None or row is None:
            return ""
        if not influence.start <= step < influence.stop:
            return ""
        name = f" ({self.row_names[row]})" if self.row_names else ""
        place = f"{self.axis_name} {row}{name}, step {step:,}, {_distance_text(influence, step)}"
        return f"{self.title}, {place}: {number(float(values[step - influence.start, row]), 4)}"

    def series_name(self) -> str:
        return f"gradient by {self._signal}"

    def _values(self) -> Array | None:
        if (influence := live_influence(self._source)) is None:
            return None
        return influence.by_input if self._is_input else influence.by_state


class SizeCurves(CurveLane):
    """Every run's gradient by a whole step's input or state. Its curves hold powers of ten."""

    def __init__(self, source: MemorySource, of: Literal["input", "state"], weight: float) -> None:
        super().__init__(f"by {of}", weight)
        self._source, self._is_input = source, of == "input"
        self._notes: list[Note] = []

    def pull(self, window: Window) -> None:
        found, looks = self._source.gradients.value, self._source.looks()
        runs = {r: found.influences[r] for r in looks if r in found.influences} if found else {}
        curves, peaks, self.marks = [], [], []
        self._notes = [Note("steps over 1%", is_caption=True)] if runs else []
        for role, influence in runs.items():
            look, sizes = looks[role], self._sizes(influence)
            pooled = influence.pooled(sizes, window)
            with np.errstate(divide="ignore"):
                powers = replace(pooled, values=np.log10(pooled.values))
            curves.append(Curve(look.name, look.color, powers, role == REFERENCE, role == UNEDITED))
            peaks.append(float(sizes.max(initial=0, where=np.isfinite(sizes))))
            text = f"{influence.distance_above(sizes, _FADED):,}"
            label = short_name(look.name) * (len(runs) > 1)
            self._notes.insert(1, Note(text, look.color, label, True))
        if LIVE in runs and not self._is_input and (runs[LIVE].stopped >= _MARKED).any():
            stops = runs[LIVE].pooled((runs[LIVE].stopped >= _MARKED).astype(float), window)
            self.marks = [Curve("stopped", self.look.colors.muted, stops)]
        self.show_curves(curves, _powers_around(peaks))
        self.lines = [_above(*line, self.value_range[0]) for line in self.lines]

    def show_range(self, value_range: tuple[float, float], scale: float = 1.0) -> None:
        self.value_range = low, high = value_range
        room = max(self.value_area().height() // (1.4 * self.look.line), 1)
        gap = max(math.ceil((high - low) / room), 2)
        powers = range(math.ceil(low / gap) * gap, math.floor(high), gap)
        self._ticks = {power: f"1e{power}".replace("-", "−") if power else "1" for power in powers}

    def draw_ticks(self, painter: QPainter) -> None:
        super().draw_ticks(painter)
        self._draw_distances(painter)

    def listed(self) -> Sequence[Curve]:
        return self.curves[::-1]

    def notes(self, step: int) -> list[Note]:
        return self._notes

    def value_text(self, value: float) -> str:
        return number(10.0**value)

    def readout(self, step: int, y: float) -> str:
        text, influence = super().readout(step, y), live_influence(self._source)
        if not text or influence is None:
            return text
        when = steps_text(self.curves[-1].data, step)
        is_stopped = any(mark.at(step) for mark in self.marks)
        text += ", stopped here" * is_stopped
        return text.replace(when, f"{when}, {_distance_text(influence, step)}", 1)

    def samples(self) -> Iterator[PlottedValue]:
        marks = {mark.name for mark in self.marks}
        plotted = super().samples()
        return (p if p.series in marks else p._replace(value=10.0**p.value) for p in plotted)

    def _sizes(self, influence: Influence) -> Array:
        return influence.input_size if self._is_input else influence.state_size

    def _draw_distances(self, painter: QPainter) -> None:
        """Grid lines at round distances from where the gradient sets out."""
        if (influence := live_influence(self._source)) is None or len(set(influence.origins)) > 1:
            return
        look, area, origin = self.look, self.area, influence.origins[0]
        top = look.line + 3
        room = look.width_of(f"{influence.stop - influence.start:,} ahead") + 3 * look.line
        gap = round(round_step(max(room / (self.x_of(1) - self.x_of(0)), 1)))
        first = max(influence.start, math.ceil(self.time_range[0]))
        last = min(influence.stop, math.floor(self.time_range[1]))
        for step in range(first + (origin - first) % gap, last, gap):
            x, text = round(self.x_of(step + 0.5)), _distance_text(influence, step)
            half = look.width_of(text) / 2
            if step != origin and area.left() + half < x < area.right() - half:
                painter.fillRect(QRectF(x, top, 1, area.height() - top), look.colors.grid)
                look.text(painter, QRectF(x - room, 3, 2 * room, look.line), text, align=CENTER)


def _above(times: Array, values: Array, floor: float) -> tuple[Array, Array]:
    """A line ends where it leaves the axis for good: along the edge it would seem to level off."""
    inside = np.flatnonzero(values >= floor)
    kept = slice(max(inside[0] - 1, 0), inside[-1] + 2) if len(inside) else slice(0)
    return times[kept], values[kept]


def _powers_around(peaks: Sequence[float]) -> tuple[float, float]:
    """With room above for the distances, and six powers below the highest peak."""
    top = max((math.log10(peak) for peak in peaks if peak), default=0)
    return min(_LOWEST, math.floor(top) - 6), max(_HIGHEST, math.ceil(top)) + 1

"""The table with a row for each unit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from PySide6.QtCore import QPoint, QRect
from PySide6.QtGui import QResizeEvent

from gatescope.layers import Array
from gatescope.layers.half_life import HALF_LIFE_TIP
from gatescope.recording import Window
from gatescope.run.metric import Metric
from gatescope.units.figures import UnitFigures, is_of_cell
from gatescope.units.silencing import SilencingCosts
from gatescope.units.spans import Span, SpanMarks
from gatescope.util.text import percent
from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview
from gatescope_app.views.signals.probes import forced_values
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import signal_title, unit_name
from gatescope_app.views.units.results import UnitResults
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.columns import Column, Sparklines, share_text
from gatescope_app.widgets.numbers import db_text, half_life_text, number
from gatescope_app.widgets.table import Table

MARK, SILENCED = "In the span", "Silenced"
_SPARK_POINTS = 120
#: A sparkline's height is at least this share of the widest unit's, so an idle unit looks idle.
_LEAST_HEIGHT = 0.05
_TIPS = {
    "trace": "The unit along this sequence, scaled to its own range. It sorts by the mean.",
    "mark": (
        "Whether the unit is high or low just in the selected span. It is the correlation of its "
        "value with being in the span and not in the steps around it, less where the change is "
        "small beside the unit's range. 1 is a clean switch."
    ),
    "metric": (
        "What happens to the {} with this unit's output held at 0. It is measured in float, one "
        "unit at a time, so units that stand in for one another each cost little."
    ),
    "change": (
        "How far the model's outputs move with this unit's output held at 0: the RMS of the "
        "change over that of the outputs. It is measured in float, one unit at a time."
    ),
    "range": "The unit's lowest and highest value. It sorts by the distance between them.",
    "flat": "The share of steps at which its activation has under 4% of its steepest slope",
    "saturated": "The share of steps at which any signal of the unit is clipped, clamped or wraps",
    "sqnr": "The unit's signal against the float reference's; higher is better",
}


class UnitTable(Table):
    """A new span sorts it by the marks. An order waits for its column while that is away."""

    def __init__(self, controller: Controller, results: UnitResults) -> None:
        super().__init__("Units", sortable=True, sorted_by=0)
        self._controller, self._results = controller, results
        self._titles: list[str] = []
        self._state = PlotState.of(controller)
        self._ranked: Span | None = None
        self._saved: dict[str, Array] = {}  # the columns of the CSV file
        self.chosen.connect(lambda unit: controller.select(unit=unit))

    def fill(self, preview: Preview) -> None:
        signal, results = self._controller.selection.signal, self._results
        marks = results.spans.value.marks if results.spans.value else None
        self._saved = {}
        columns = list(self._own_columns(preview, signal))
        measured = [self._mark_column(marks)] if marks else []
        if is_of_cell(preview.layer, signal):
            measured.append(self._cost_column(preview, signal, results.costs.value))
        if figures := results.figures.value:
            measured += self._figure_columns(preview, figures)
        columns += [replace(column, is_optional=True) for column in measured]
        self._titles = [column.title for column in columns]
        self.present(columns)
        ranked = marks.span if marks else None
        is_new_ranking, self._ranked = ranked != self._ranked, ranked
        title, descending, span = self._state.options.unit_sort
        if ranked and span != self._span:
            title, descending = MARK, True
        elif title == MARK and not ranked:
            title = ""
        wanted = (self._titles.index(title), descending) if title in self._titles else (0, False)
        if wanted != self.sorting or is_new_ranking:
            super().sort(*wanted)
        if is_new_ranking and not ranked:
            self.reveal()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The selected unit stays in sight when a strip takes some of the room."""
        before = QRect(QPoint(), event.oldSize())
        lines = self.selectionModel().selectedRows()
        was_in_sight = any(self.visualRect(line).intersects(before) for line in lines)
        super().resizeEvent(event)
        if was_in_sight:
            self.reveal()

    def sort(self, section: int | None, descending: bool) -> None:
        super().sort(section, descending)
        title = "" if section is None else self._titles[section]
        self._state.set(unit_sort=(title, descending, self._span))

    @property
    def _span(self) -> tuple[int, ...]:
        return (self._ranked.first, self._ranked.last) if self._ranked else ()

    def saved_rows(self) -> Iterator[Row]:
        """Every figure at full precision, in the order shown."""
        lines = zip(*(values[self.order].tolist() for values in self._saved.values()), strict=True)
        return chain([list(self._saved)], (["" if v != v else v for v in line] for line in lines))

    def _own_columns(self, preview: Preview, signal: str) -> Iterator[Column]:
        recording, colors = preview.recording, theme.current()
        units, forced = np.arange(recording.widths[signal]), forced_values(preview.layer, signal)
        names = preview.names.features if signal == "input" else ()
        is_two_way = preview.layer.bidirectional and signal != "input"

        def name(unit: int) -> str:
            arrow = ("← " if 2 * unit >= len(units) else "→ ") * is_two_way
            return f"{arrow}{unit}"

        def remark(unit: int) -> str:
            way = ("Backward" if 2 * unit >= len(units) else "Forward") * is_two_way
            held = f"Forced to {forced[unit]:g}" if unit in forced else ""
            return ". ".join(filter(None, (names[unit] if names else way, held)))

        yield Column(
            unit_name(signal).capitalize(),
            units,
            name,
            "Amber where a probe holds it",
            color=lambda unit: colors.warning if unit in forced else "",
            row_tip=remark,
        )
        window = Window(0, recording.filled, _SPARK_POINTS)
        picture = recording.overview.image(signal, "subject", window, units, len(units))
        curves = np.nan_to_num(picture.values.T.astype(np.float64), posinf=0, neginf=0)
        means = curves @ np.diff(picture.edges) / max(picture.stop, 1)
        span, steps = self._results.selected, max(recording.filled, 1)
        shaded = (span.first / steps, min(span.last + 1, steps) / steps) if span else None
        lines = Sparklines(_heights(curves), colors.signal_color(signal), shaded)
        title = signal_title(signal).capitalize()
        yield Column(title, means, number, _TIPS["trace"], sparklines=lines)
        self._saved |= {unit_name(signal): units, f"{signal}_mean_on_this_sequence": means}

    def _mark_column(self, found: SpanMarks) -> Column:
        marks = found.marks
        self._saved[f"mark_of_steps_{found.span.first}_to_{found.span.last}"] = marks

        def text(unit: int) -> str:
            side = "high " if marks[unit] > 0 else "low " if marks[unit] < 0 else ""
            return f"{side}{abs(marks[unit]):.2f}"

        def means(unit: int) -> str:
            if np.isnan(marks[unit]):
                return ""
            inside, around = number(found.inside[unit]), number(found.around[unit])
            return f"Its mean is {inside} in the span, and {around} around it."

        color = theme.current().second_cursor
        return Column(
            MARK,
            np.abs(marks),
            tip=_TIPS["mark"],
            full_bar=1.0,
            widest_figure=" high 0.00",
            color=lambda _: color,
            row_text=text,
            row_tip=means,
        )

    def _cost_column(self, preview: Preview, signal: str, costs: SilencingCosts | None) -> Column:
        costs = costs or SilencingCosts("", preview.recording.widths[signal])
        changes, metrics = costs.of_all(costs.changes), costs.metrics
        self._saved["silenced_output_change"] = changes
        if not metrics:
            return Column(SILENCED, changes, percent, _TIPS["change"], full_bar=_largest(changes))
        drops, first = costs.of_all([metric.drop for metric in metrics]), metrics[0]
        self._saved[f"silenced_{first.key}"] = costs.of_all([metric.value for metric in metrics])

        def outcome(unit: int) -> str:
            if unit >= len(metrics):
                return ""
            moved = f"The outputs move by {percent(changes[unit])}."
            return f"Silencing it {metrics[unit].change(first.reference)}. {moved}"

        return Column(
            SILENCED,
            # A small sample gives many units the same accuracy, so the outputs break the ties.
            drops - 1e-6 / (1 + changes),
            tip=_TIPS["metric"].format(first.name),
            full_bar=_largest(drops),
            widest_figure=" −00.0 points" if first.key == "accuracy" else "RMSE +000.0%",
            row_text=lambda unit: _cost_text(metrics[unit]),
            row_tip=outcome,
        )

    def _figure_columns(self, preview: Preview, figures: UnitFigures) -> Iterator[Column]:
        """The most telling first, since a narrow table leaves out the last."""
        if figures.half_life is not None:
            self._saved["half_life_steps"] = figures.half_life
            tip = f"Over {figures.sample}; Memory goes by the sequence on show. {HALF_LIFE_TIP}"
            yield Column("Half-life", figures.half_life, half_life_text, tip)
        is_rounded = any(layer.precision != "float32" for layer in preview.variant.layers)
        if is_rounded:
            self._saved["sqnr_db"] = figures.sqnr_db
            yield Column("SQNR", figures.sqnr_db, db_text, _TIPS["sqnr"])
        if is_rounded or figures.saturated.any():
            self._saved["saturated_share"] = figures.saturated
            yield Column("Saturated", figures.saturated, share_text, _TIPS["saturated"])
        lowest, highest = figures.lowest, figures.highest
        self._saved |= {"lowest": lowest, "highest": highest}
        with np.errstate(invalid="ignore"):
            widths = highest - lowest
        yield Column(
            "Range",
            widths,
            tip=_TIPS["range"],
            widest_figure="−0.0000 to −0.00",
            row_text=lambda unit: _range_text(lowest[unit], highest[unit]),
        )
        if figures.flat is not None:
            self._saved["flat_share"] = figures.flat
            yield Column("Flat", figures.flat, share_text, _TIPS["flat"])


def _heights(curves: Array) -> Array:
    """Each row between 0 and 1, about its middle."""
    if curves.shape[1] < 2:
        return np.full((len(curves), 2), 0.5)
    low, high = curves.min(axis=1, keepdims=True), curves.max(axis=1, keepdims=True)
    extent = np.maximum(high - low, _LEAST_HEIGHT * (high - low).max() or 1.0)
    heights: Array = 0.5 + (curves - (low + high) / 2) / extent
    return heights


def _largest(values: Array) -> float:
    return float(values[np.isfinite(values)].max(initial=0.0)) or 1.0


def _cost_text(metric: Metric) -> str:
    if abs(metric.drop) < 0.05:
        return "next to none" if metric.drop else "no change"
    return metric.cost


def _range_text(lowest: float, highest: float) -> str:
    """An end that is next to nothing beside the other reads as 0."""
    least = 0.005 * max(abs(lowest), abs(highest))
    return " to ".join(number(0 if abs(end) < least else end, 2) for end in (lowest, highest))

"""The Ranges view: each signal's values against the range that its format can hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QGridLayout, QWidget

from gatescope.diagnosis import SignalRange, signal_ranges
from gatescope.diagnosis.ranges import input_ranges, output_ranges
from gatescope.edits.fields import layer_fields
from gatescope.layers import GATES, sum_of
from gatescope.util.text import percent
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview
from gatescope_app.views.diagnosis.base_view import FigureView
from gatescope_app.views.diagnosis.histogram import Picture
from gatescope_app.views.diagnosis.limits import Limit, limits_of
from gatescope_app.views.diagnosis.range_plot import RangePlot
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, row, tooltip
from gatescope_app.widgets.controls import Segments
from gatescope_app.widgets.numbers import db_text, number
from gatescope_app.widgets.plot_stack import Note
from gatescope_app.widgets.plot_style import current_style
from gatescope_app.widgets.theme import GAP, SPACE

_DIRECTIONS = {"0": ("Forward", "The forward cell"), "1": ("Backward", "The backward cell")}
_AXES = "Values in the float reference, counted on a log scale."
_WASTED_SHARE = 0.35
_MOST_PORTS = 3  # of the model's inputs, and of its outputs


@dataclass(frozen=True, eq=False)
class _Measured:
    """A signal's figures, which take a pass over its values each."""

    range: SignalRange
    limits: Sequence[Limit]
    outside: float
    clipped: float
    sqnr_db: float


class RangesView(FigureView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Ranges")
        self.plots: dict[str, RangePlot] = {}
        self._ranges: AsyncValue[list[_Measured]] = self.background("ranges", drag_interval=0)
        self._shown: list[_Measured] | None = None
        self._direction = 0
        self.hint = ElidedLabel(role="muted")
        self.hint.setContentsMargins(SPACE, 0, 0, 0)
        self.direction = Segments("Direction", _DIRECTIONS, self._choose_direction)
        self._grid = QGridLayout()
        self._grid.setHorizontalSpacing(2 * SPACE)
        self._grid.setVerticalSpacing(GAP)
        self.arrange(row(self.hint, self.direction), self._grid)
        self.watch(controller.selection_changed, self._mark_selected)
        self.watch(controller.examination_changed, self._recolor)

    def plotted_rows(self) -> Iterable[Row]:
        rows = [line for plot in self.plots.values() for line in plot.plotted_rows()]
        return [("signal", "from", "to", "count", "range_low", "range_high"), *rows]

    def restyle(self) -> None:
        self._look, self._shown = current_style(), None

    def refresh(self) -> None:
        preview = self.preview
        self._direction = min(self._direction, len(preview.layer.cells) - 1)
        self.direction.setVisible(len(preview.layer.cells) > 1)
        self.direction.show_value(str(self._direction))
        work = partial(_measure, preview, self._direction)
        found = self.of_layer(self._ranges, work, self._direction)
        if self._ranges.failure:
            self.tell(f"The ranges could not be measured: {self._ranges.failure}\nTry other input.")
        else:
            self.tell("" if found else "Measuring the signals on the data…")
        if found and found is not self._shown:
            self._show(found)
        self._shown = found

    def _show(self, found: Sequence[_Measured]) -> None:
        signals = [part.range.signal for part in found]
        if signals != list(self.plots):
            self._lay_out(signals)
        previous: QWidget = self.direction.buttons["1"]
        for part, plot in zip(found, self.plots.values(), strict=True):
            plot.show_signal(
                _picture(part, self._is_harmful(part.range.signal)), part.limits, self._look
            )
            for grip in plot.grips:
                self.setTabOrder(previous, grip)
                previous = grip
        if any(not limit.is_clip for part in found for limit in part.limits):
            advice = "Drag a grip to move its limit."
        elif any(part.range.format for part in found):
            advice = "Set Precision to int8 to move the limits."
        else:
            advice = "No signal has a fixed range; int8 gives them one."
        self.hint.setText(f"{_AXES} {advice}")
        self.hint.setToolTip(tooltip(self.hint.text()))
        self._mark_selected()

    def _is_harmful(self, signal: str) -> bool:
        gate = signal.removesuffix("_sum").removesuffix("_raw")
        return gate in self.controller.harmful_saturation

    def _recolor(self) -> None:
        if self._shown:
            self._show(self._shown)

    def _lay_out(self, signals: Sequence[str]) -> None:
        for plot in self.plots.values():
            plot.hide()
            self._grid.removeWidget(plot)
            plot.deleteLater()
        self.plots = {signal: RangePlot(self.controller, signal) for signal in signals}
        rows = _rows(signals)
        for line in range(max(len(rows), self._grid.rowCount())):
            self._grid.setRowStretch(line, int(line < len(rows)))
        for line, names in enumerate(rows):
            for place, name in enumerate(names):
                self._grid.addWidget(self.plots[name], line, place, 1, 2 // len(names))

    def _mark_selected(self) -> None:
        controller = self.controller
        is_shown = controller.pointed_at in self.plots
        chosen = controller.pointed_at if is_shown else controller.selection.signal
        for signal, plot in self.plots.items():
            plot.is_selected = signal == chosen
            plot.update()

    def _choose_direction(self, direction: str) -> None:
        self._direction = int(direction)
        self.refresh()


def _rows(signals: Sequence[str]) -> list[Sequence[str]]:
    """A row for each state, then the gates' sums in pairs. With layer norm all are in pairs."""
    sums = [signal for signal in signals if signal.endswith("sum")]
    states = [signal for signal in signals if signal not in sums]
    across = 2 if any(signal.endswith("raw_sum") for signal in sums) else 1
    return [
        names[k : k + width]
        for names, width in ((states, across), (sums, 2))
        for k in range(0, len(names), width)
    ]


def _measure(preview: Preview, direction: int, task: Task) -> list[_Measured]:
    layer, settings = preview.layer, preview.settings
    shipped = preview.session.model.layers[layer.index]
    fields = {field.name: field for field in layer_fields(shipped, layer, settings)}
    cell = layer.cells[direction]
    coupled = [sum_of(gate) for gate in GATES[cell.kind] if gate not in cell.gates]
    ranges = signal_ranges(preview.experiment, settings, layer.index, direction)
    sides = (of(preview.experiment, settings).values() for of in (input_ranges, output_ranges))
    ports = [port for side in sides for port in list(side)[:_MOST_PORTS]]
    return [
        _Measured(part, limits_of(part, layer, fields), part.outside, part.clipped, part.sqnr_db)
        for part in (*ranges, *ports)
        if part.signal not in coupled
    ]


def _picture(part: _Measured, is_harmful: bool) -> Picture:
    found = part.range
    return Picture(
        found.title.lower(),
        theme.current().signal_color(found.signal.replace("raw_sum", "sum")),
        found.distribution,
        found.format.real_range if found.format else None,
        (-found.clip, found.clip) if found.clip else None,
        list(_notes(part, is_harmful)),
        is_harmful,
    )


def _notes(part: _Measured, is_harmful: bool) -> Iterator[Note]:
    found, colors = part.range, theme.current()
    if found.clip:
        text = f"{percent(part.clipped)} beyond the clip of {number(found.clip)}"
        yield Note(text, colors.danger if part.clipped and is_harmful else "")
    if found.format is None:
        yield Note(f"{number(found.distribution.low)} to {number(found.distribution.high)}")
        return
    yield Note(
        f"{percent(part.outside)} outside", colors.danger * bool(part.outside and is_harmful)
    )
    is_wasted = (
        bool(part.limits) or found.signal.startswith("model_")
    ) and found.used < _WASTED_SHARE
    yield Note(f"uses {percent(found.used)}", colors.warning if is_wasted else "")
    low, high = found.format.real_range
    yield Note(f"{found.format.bits} bits hold {number(low)} to {number(high)}")
    yield Note(f"SQNR {db_text(part.sqnr_db)}")

"""The Weights view: every tensor by gate and role, and what rounding does to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gatescope.diagnosis import Distribution, WeightStats, weight_stats
from gatescope.layers import Quantization, Tensor
from gatescope.layers.metrics import absolute_error
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview
from gatescope_app.views.diagnosis.base_view import FigureView
from gatescope_app.views.diagnosis.histogram import Histogram, Picture
from gatescope_app.views.diagnosis.matrix import WeightMap, WeightMapPlot
from gatescope_app.views.signals.wording import signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, column, row, tooltip
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.numbers import db_text, number
from gatescope_app.widgets.plot_stack import Note
from gatescope_app.widgets.plot_style import current_style
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP, SPACE

_ACROSS = {"input_weights": "feature", "aux_weights": "feature", "recurrent_weights": "output"}
_LEAST_PLOT_HEIGHT = 130
_NO_SOURCE = "The file holds only the rounded weights. Open its float source as the reference"


@dataclass(frozen=True, eq=False)
class _Detail:
    values: WeightMap
    error: WeightMap | None
    distribution: Distribution


class WeightsView(FigureView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Weights")
        self._tensors: AsyncValue[tuple[Sequence[WeightStats], list[float]]]
        self._tensors = self.background("weights", drag_interval=0)
        self._detail: AsyncValue[_Detail] = self.background("tensor", drag_interval=0)
        self._stats: Sequence[WeightStats] = ()
        self.hint, self.name = ElidedLabel(role="muted"), ElidedLabel(role="strong")
        self.hint.setContentsMargins(SPACE, 0, 0, 0)
        self.table = Table("Weight tensors", sortable=True)
        self.table.chosen.connect(lambda _: self.refresh())
        self.values, self.error = WeightMapPlot("values"), WeightMapPlot("rounding error")
        self.histogram = Histogram()
        plots = row(spacing=SPACE)
        for plot in (self.values, self.error, self.histogram):
            plot.read_out.connect(controller.show_readout)
            plots.addWidget(plot, 1)
        plots.addStrut(_LEAST_PLOT_HEIGHT)
        content = column(self.table, self.name, plots, spacing=GAP + 2)
        content.setStretchFactor(self.table, 3)
        content.setStretchFactor(plots, 2)
        self.arrange(row(self.hint), content)

    def plotted_rows(self) -> Iterable[Row]:
        return self.table.plotted_rows()

    def restyle(self) -> None:
        self._look, self._stats = current_style(), ()

    def refresh(self) -> None:
        found = self.of_layer(self._tensors, partial(_measure, self.preview))
        if self._tensors.failure:
            self.tell(
                f"The weights could not be read: {self._tensors.failure}\nUndo the last change."
            )
        else:
            self.tell("" if found else "Measuring the weights…")
        if found is None:
            return
        if found[0] is not self._stats:
            self._show_table(*found)
        self._show_detail(self._stats[self.table.row or 0])

    def _show_table(self, stats: Sequence[WeightStats], peaks: Sequence[float]) -> None:
        self._stats = stats
        columns = _columns(stats, [self._gate(one) for one in stats], peaks)
        if any(one.edit for one in stats):
            edits, warning = np.array([one.edit for one in stats]), theme.current().warning
            columns.insert(2, Column("Edited", edits, is_words=True, color=lambda _: warning))
        self.table.present(columns)
        self.table.select(self.table.row or 0)
        self.table.setMaximumHeight(self.table.height_for(len(stats)))
        self.hint.setText(self._advice())
        self.hint.setToolTip(tooltip(self.hint.text()))

    def _gate(self, stats: WeightStats) -> str:
        is_paired = len(self.preview.layer.cells) > 1
        return signal_title(stats.gate) + (" →", " ←")[stats.direction] * is_paired

    def _advice(self) -> str:
        if any(stats.error for stats in self._stats):
            return "Rounding is measured against the reference's weights."
        if all(stats.tensor.data.dtype == np.float32 for stats in self._stats):
            return "These weights are not rounded. Choose int8 to see what rounding would do."
        return f"{_NO_SOURCE}." if self._lacks_source else "Rounding changes none of these weights."

    @property
    def _lacks_source(self) -> bool:
        session = self.preview.session
        shipped = session.model.layers[self.preview.layer.index]
        return session.reference is None and shipped.precision != "float32"

    def _show_detail(self, stats: WeightStats) -> None:
        title = f"{self._gate(stats)}, {signal_title(stats.role)}"
        self.name.setText(f"{title}, edited: {stats.edit}" if stats.edit else title)
        self.name.setToolTip(tooltip(stats.tensor.name and f"In the file: {stats.tensor.name}"))
        detail = self._detail.request(stats, partial(_look_into, stats))
        if detail is None:
            return
        across, look = _ACROSS.get(stats.role, "column"), self._look
        is_unknown = stats.tensor.quantization and self._lacks_source
        why = f"{_NO_SOURCE}." if is_unknown else "Every value equals the reference's."
        self.values.present(detail.values, across, look)
        self.error.present(detail.error, across, look, "" if detail.error else why)
        picture = Picture("histogram", look.colors.signal_color(stats.gate), detail.distribution)
        if isinstance(held := stats.tensor.quantization, Quantization):
            holds = held.real_range if held.bits <= 16 else None  # a bias's would dwarf its values
            picture = replace(picture, holds=holds, notes=[Note(f"step {number(held.scale)}")])
        self.histogram.present(picture, look)


def _columns(
    stats: Sequence[WeightStats], gates: Sequence[str], peaks: Sequence[float]
) -> list[Column]:
    def color(row: int) -> str:
        return theme.current().signal_color(stats[row].gate)

    shapes = np.array(["×".join(map(str, s.tensor.shape)) for s in stats])
    types = np.array([_type_of(s.tensor) for s in stats])
    decibels = np.array([s.error.sqnr_db if s.error else None for s in stats], float)
    used = np.array([s.codes_used for s in stats], float)
    tip = "The share of the codes that occur, of as many as could in a tensor of this size"
    return [
        Column("Gate", np.array(gates), is_words=True, color=color),
        Column("Role", np.array([signal_title(s.role) for s in stats]), is_words=True),
        Column("Shape", shapes, is_optional=True),
        Column("Type", types, is_words=True, is_optional=True),
        Column("Peak", np.array(peaks), number, "The largest magnitude", is_optional=True),
        Column("SQNR", decibels, db_text, "Of rounding this tensor; higher is better"),
        Column("Codes in use", used, share_text, tip, full_bar=1.0, color=color),
    ]


def _measure(preview: Preview, task: Task) -> tuple[Sequence[WeightStats], list[float]]:
    stats = weight_stats(preview.experiment, preview.settings, preview.layer.index)
    return stats, [one.peak for one in stats]


def _look_into(stats: WeightStats, task: Task) -> _Detail:
    real, exact = stats.tensor.real, stats.reference
    error = None if exact is None else WeightMap.of(absolute_error(exact, real), "error")
    unrounded = real if exact is None else exact
    return _Detail(WeightMap.of(real, "diverging"), error, Distribution.of(unrounded.ravel()))


def _type_of(tensor: Tensor) -> str:
    held = tensor.quantization
    if held is None:
        return tensor.data.dtype.name
    name = f"{'' if held.signed else 'u'}int{held.bits}"
    return name if isinstance(held, Quantization) else f"{name} by unit"

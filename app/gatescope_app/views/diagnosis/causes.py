"""The Causes view: the verdict, and each source of error switched on and off alone."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from gatescope.api.jobs.examine import Examination
from gatescope.diagnosis import SOURCE_TITLES, Cause, Diagnosis, summary
from gatescope.diagnosis.results import Switch, finite_db, shares_of
from gatescope.diagnosis.wording import WEIGHTS_UNMEASURED, simulation_sentence
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.base_view import DiagnosisView
from gatescope_app.views.diagnosis.breakdown import BreakdownPanel
from gatescope_app.views.diagnosis.jumps import show_divergence
from gatescope_app.views.diagnosis.sqnr_by_step import SqnrByStepPlot
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Row,
    button,
    column,
    framed,
    label,
    row,
    tooltip,
)
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.numbers import db_text, with_true_signs
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP, SPACE

_SHARE_COLUMN = 1
_LEAST_CAUSES, _MOST_LAYERS = 5, 4  # in sight at once
_HEIGHT_FOR_PLOT = 720  # in a lower view it takes turns with the last two tables


class CausesView(DiagnosisView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Causes")
        self._causes: Sequence[Cause] = ()
        self._chosen: Switch | None = None  # by the user; else the first is open
        self._health = label()
        self.headline = label(role="title", wrap=True, selectable=True)
        self.verdict = label(wrap=True, selectable=True)
        self.table = Table(
            "Causes of the error", sortable=True, sorted_by=_SHARE_COLUMN, descending=True
        )
        self.table.setToolTip(tooltip("Double-click a source to open the sequence it harms most."))
        self.table.setTextElideMode(Qt.TextElideMode.ElideRight)  # a caveat goes before the name
        self.table.chosen.connect(self._choose)
        self.table.opened.connect(
            lambda row: show_divergence(controller, self._causes[row].worst_sequence)
        )
        self.unexplained = label(role="caption", wrap=True)
        self.breakdown = BreakdownPanel(controller, self.background("cause"))
        self.stages, self.layers = Table("Stages of the conversion"), Table("Error by layer")
        self.layers.chosen.connect(lambda row: controller.select(layer=row))
        self.stages.setSelectionMode(Table.SelectionMode.NoSelection)
        self.by_step = SqnrByStepPlot()
        self._by_step_box = framed(_titled("SQNR along the sequence", self.by_step))
        self._tables_box, self._prefers_plot = QWidget(), False
        self.swap = button("", self._swap, "link")
        self.swap.setToolTip(tooltip("A higher window has room for both."))
        self._lay_out()
        self.watch(controller.selection_changed, self._mark_layer)

    def _lay_out(self) -> None:
        headline = row(self._health, self.headline)
        headline.setStretch(1, 1)
        causes = _titled("Simulated SQNR with each source alone, and without it", self.table)
        causes.addWidget(self.unexplained)
        middle = row(causes, self.breakdown, spacing=2 * SPACE)
        middle.setStretch(0, 5)
        middle.setStretch(1, 2)
        bottom = row(
            _titled("From source to device", self.stages),
            _titled("Own and inherited error", self.layers),
            spacing=2 * SPACE,
        )
        bottom.setStretch(0, 1)
        bottom.setStretch(1, 1)
        self._tables_box.setLayout(bottom)
        words = column(headline, self.verdict, spacing=GAP)
        content = column(words, middle, self._tables_box, spacing=3 * GAP)
        content.addWidget(self._by_step_box, 2)
        content.setStretchFactor(middle, 3)
        self.arrange(row(self.status_line, self.swap), content)

    def plotted_rows(self) -> Iterable[Row]:
        """Each table in turn, with an empty row between them."""
        tables = (self.table, *self.breakdown.tables, self.stages, self.layers)
        rows = [line for table in tables for line in (*table.plotted_rows(), ())]
        return [*rows, *self.by_step.plotted_rows()]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._share_room()

    def _swap(self) -> None:
        self._prefers_plot = not self._prefers_plot
        self._share_room()

    def _share_room(self) -> None:
        has_room = self.height() >= theme.current().scaled(_HEIGHT_FOR_PLOT)
        self._tables_box.setVisible(has_room or not self._prefers_plot)
        self._by_step_box.setVisible(has_room or self._prefers_plot)
        self.swap.setVisible(not has_room)
        self.swap.setText("Show the error by " + ("layer" if self._prefers_plot else "step"))

    def restyle(self) -> None:
        super().restyle()
        self.breakdown.restyle()

    def forget(self) -> None:
        super().forget()
        self._chosen = None

    def refresh(self) -> None:
        super().refresh()
        self._open_cause(self.table.row)

    def present(self, results: Examination) -> None:
        diagnosis = results.diagnosis
        assert diagnosis is not None
        self._causes = diagnosis.causes
        self._show_verdict(diagnosis)
        self._show_causes(diagnosis)
        self._show_stages(diagnosis)
        self._show_layers(diagnosis)
        self.by_step.present(diagnosis.layers)
        self._mark_layer()
        switches = [cause.switch for cause in self._causes]
        self.table.select(switches.index(self._chosen) if self._chosen in switches else 0)
        self.table.setMinimumHeight(self.table.height_for(_LEAST_CAUSES))
        rows = min(max(len(diagnosis.stages), len(diagnosis.layers)), _MOST_LAYERS)
        for table in (self.stages, self.layers):
            table.setFixedHeight(table.height_for(rows))

    def _choose(self, row: int) -> None:
        self._chosen = self._causes[row].switch
        self._open_cause(row)

    def _mark_layer(self) -> None:
        layer = self.controller.selection.layer
        self.by_step.select(layer)
        self.layers.select(layer if len(self.layers.order) > 1 else None)

    def _open_cause(self, row: int | None) -> None:
        results = self.results if self.service.is_current(self.results) else None
        if results:
            self.breakdown.present(results, None if row is None else self._causes[row])
        else:
            self.breakdown.stop()

    def _show_verdict(self, diagnosis: Diagnosis) -> None:
        first, *others = map(with_true_signs, summary(diagnosis))
        self.headline.setText(first)
        self.verdict.setText("\n".join(others))
        self.verdict.setVisible(bool(others))
        colors = theme.current()
        name, color = {
            "healthy": ("check-circle", colors.good),
            "degraded": ("alert", colors.warning),
            "damaged": ("alert-circle", colors.danger),
        }[diagnosis.verdict.health]
        self._health.setPixmap(theme.icon(name, color).pixmap(colors.scaled(22)))

    def _show_causes(self, diagnosis: Diagnosis) -> None:
        causes = diagnosis.causes
        is_stacked = len(diagnosis.layers) > 1
        titles = np.array(
            [(c.title if is_stacked else SOURCE_TITLES[c.source]) + c.caveat for c in causes]
        )
        parts = *(cause.sqnr_db for cause in causes), *diagnosis.attribution.left_out.values()
        shares = shares_of(np.array([10 ** (-finite_db(db) / 10) for db in parts]))[: len(causes)]
        decibels = partial(Column, text=db_text)
        self.table.present(
            [
                Column("Source", titles, is_words=True, stretches=True),
                Column(
                    "Share",
                    shares,
                    share_text,
                    "Its part of the sources' summed error. Where an earlier error hides a "
                    "source, only what it adds counts.",
                    full_bar=1.0,
                ),
                decibels(
                    "Alone",
                    np.array([cause.alone_db for cause in causes]),
                    tip="The output's SQNR with only this source on; lower is worse",
                ),
                decibels(
                    "Without",
                    np.array([cause.without_db for cause in causes]),
                    tip="The output's SQNR with every other source on",
                    is_optional=True,
                ),
            ]
        )
        together = simulation_sentence(diagnosis)
        if WEIGHTS_UNMEASURED in diagnosis.notes:
            together += " To count weight rounding too, open the float source as the reference."
        self.unexplained.setText(
            together if causes else "Nothing is rounded or clipped. Choose int8 for a what-if."
        )

    def _show_stages(self, diagnosis: Diagnosis) -> None:
        stages = diagnosis.stages
        columns = [
            Column("Model", np.array([s.title for s in stages]), is_words=True, stretches=True),
            Column("SQNR", np.array([s.sqnr_db for s in stages]), db_text, "Against the source"),
        ]
        if stages[-1].agreement is not None:
            shares = np.array([s.agreement for s in stages], float)
            tip = "How often its top class is the source's"
            columns.append(Column("Top-1", shares, share_text, tip, is_optional=True))
        if metric := stages[-1].metric:
            values = np.array([s.metric and s.metric.value for s in stages], float)
            columns.insert(1, Column(metric.title, values, metric.text, "On the task"))
        self.stages.present(columns)
        self.stages.setToolTip(tooltip("\n".join(diagnosis.notes)))

    def _show_layers(self, diagnosis: Diagnosis) -> None:
        layers = diagnosis.layers
        names = np.array([f"layer{error.layer}" for error in layers])
        figures = (
            ("In all", [e.total_db for e in layers], "The SQNR of the layer's output"),
            ("Own", [e.own_db for e in layers], "Its arithmetic, on the reference's input"),
            ("Inherited", [e.inherited_db for e in layers], "Float, on the input it really gets"),
        )
        self.layers.present(
            [
                Column("Output of", names, is_words=True, stretches=True),
                *(Column(title, np.array(dbs), db_text, tip) for title, dbs, tip in figures),
            ]
        )


def _titled(title: str, content: QWidget) -> QBoxLayout:
    box = column(ElidedLabel(title.upper(), "heading"), content, spacing=GAP)
    box.setStretch(1, 1)
    return box

"""The Sequences view: the data set, ranked by the error at the model's outputs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.examine import Examination
from gatescope.diagnosis import Ranking
from gatescope.diagnosis.wording import change_table
from gatescope.layers import Array
from gatescope.run.answers import Answers
from gatescope.run.scoring import Score
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.base_view import DiagnosisView
from gatescope_app.views.diagnosis.forecast import ForecastPlot
from gatescope_app.views.diagnosis.jumps import show_worst_step
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, column, label, row, tooltip
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.controls import Segments
from gatescope_app.widgets.numbers import db_text
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP, SPACE

_FILTERS = {
    "all": ("All", "Every sequence"),
    "changed": ("Changed", "Sequences whose top class differs from the reference's"),
    "wrong": ("Wrong", "Sequences whose top class differs from their label"),
}
_SHARE_COLUMN = 2
_CHANGE_TIPS = (
    "The reference's top class",
    "The top class now",
    "How often that happened",
    "Of those, how often the reference was right",
    "Of those, how often the new class is right",
)
_SHOWN_CHANGES = 4
_FEW = 0.05  # of the sequences


class Tile(QWidget):
    """One figure of the summary."""

    def __init__(self, name: str) -> None:
        super().__init__(accessibleName=name)
        self.value, self.detail = label(role="title"), ElidedLabel(role="caption")
        self.name = ElidedLabel(name.upper(), "heading")
        self.setLayout(column(self.name, self.value, self.detail, spacing=0))

    def present(self, value: str, detail: str, name: str = "") -> None:
        if name:
            self.name.setText(name.upper())
            self.setAccessibleName(name)
        self.value.setText(value)
        self.detail.setText(detail)
        self.setToolTip(tooltip(detail))
        self.setAccessibleDescription(f"{value}, {detail}")


class SequencesView(DiagnosisView):
    of_ranking = True

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Sequences")
        self.sqnr, self.agreement = Tile("Output SQNR"), Tile("Top-1 agreement")
        self.task, self.spread = Tile("Accuracy"), Tile("Concentration")
        self.changes = Table("Changes of class")
        self.changes.setSelectionMode(Table.SelectionMode.NoSelection)
        self.forecast = ForecastPlot()
        self.forecast.chosen.connect(lambda sequence: controller.select(sequence=sequence))
        self.forecast.read_out.connect(controller.show_readout)
        self.answers_title = ElidedLabel(role="heading")
        self.filter = Segments("Show", _FILTERS, self._choose_filter)
        self._filter = "all"
        self._numbers: Array = np.zeros(0, int)
        self.table = Table("Sequences", sortable=True, sorted_by=_SHARE_COLUMN, descending=True)
        self.table.chosen.connect(lambda row: controller.select(sequence=self._numbers[row]))
        self.table.opened.connect(lambda row: show_worst_step(controller, int(self._numbers[row])))
        self.hint = ElidedLabel(role="caption")
        tiles = row(self.task, self.agreement, self.sqnr, self.spread)
        for place in range(tiles.count()):
            tiles.setStretch(place, 1)
        answers = self.answers_title, self.forecast, self.changes
        content = column(tiles, *answers, self.table, self.hint, spacing=SPACE)
        content.setStretchFactor(self.forecast, 1)
        content.setStretchFactor(self.table, 1)
        self.arrange(row(self.status_line, self.filter, spacing=GAP), content)
        self.watch(controller.selection_changed, self._mark_selected)

    def plotted_rows(self) -> Iterable[Row]:
        return self.table.plotted_rows()

    def refresh(self) -> None:
        super().refresh()
        if self.results is None:
            self.filter.hide()  # its counts would be an earlier model's

    def present(self, results: Examination) -> None:
        ranking, self._numbers = results.ranking, results.ranked.sequences
        subsets = _subsets(ranking.score)
        self._filter = self._filter if self._filter in subsets else "all"
        self.filter.setVisible(len(subsets) > 1)
        self.filter.show_value(self._filter)
        for name, button in self.filter.buttons.items():
            button.setVisible(name in subsets)
            button.setText(f"{_FILTERS[name][0]} {len(subsets.get(name, ())):,}")
        self.table.present(list(self._columns(ranking)), subsets[self._filter])
        self.hint.setText(
            "Double-click a sequence, or press Enter, to open it at its worst step."
            if len(subsets[self._filter])
            else "No sequence is of this kind. Choose All to see the others."
        )
        self._summarize(ranking)
        self._show_answers(ranking.score.answers)
        self._mark_selected()

    def _summarize(self, ranking: Ranking) -> None:
        score, count = ranking.score, len(ranking.order)
        lowest = db_text(float(score.sequence_sqnr_db.min()))
        self.sqnr.present(db_text(score.sqnr_db), f"lowest: {lowest}")
        metric = score.metric
        if metric:
            detail = f"reference: {metric.text(metric.reference)}"
            self.task.present(metric.text(metric.value), detail, metric.title)
        else:
            self.task.present("–", "needs labels or targets", "Accuracy or RMSE")
        if metric and metric.mae is not None and metric.reference_mae is not None:
            detail = f"reference: {metric.text(metric.reference_mae)}"
            self.agreement.present(metric.text(metric.mae), detail, "MAE")
        elif score.agreement is None:
            self.agreement.present("–", "the output has no classes", "Top-1 agreement")
        else:
            self.agreement.present(
                share_text(score.agreement), "with the reference", "Top-1 agreement"
            )
        few = max(round(_FEW * count), 1)
        if count > 1 and score.error_energy.any():
            detail = f"of the error is in the worst {few:,}"
            self.spread.present(share_text(ranking.share_of_worst(few)), detail)
        else:
            self.spread.present("–", "there is no error" if count > 1 else "needs more sequences")

    def _columns(self, ranking: Ranking) -> Iterator[Column]:
        score, colors, name = ranking.score, theme.current(), self.preview.session.data.class_name
        yield Column("Sequence", self._numbers, "{:,}".format)
        tip = "The model's outputs against the reference's; higher is better"
        yield Column("SQNR", score.sequence_sqnr_db, db_text, tip)
        yield Column(
            "Error share", ranking.shares, share_text, full_bar=ranking.shares.max() or 1.0
        )
        metric, answers = score.metric, score.answers
        if metric and answers and (metric.each_step or metric.key == "rmse"):
            theirs, ours = answers.by_sequence.T
            yield Column(metric.title, ours, metric.text, "Of this sequence alone")
            yield Column("Reference's", theirs, metric.text, f"The reference's {metric.name}")
            return
        found, wanted, labels = score.predictions, score.reference_predictions, score.labels
        if found is None or wanted is None:
            return

        def marking(other: Array, color: str) -> Callable[[int], str]:
            return lambda row: color if found[row] != other[row] else ""

        classes = partial(Column, text=name, saves_text=bool(self.preview.session.data.classes))
        tip = "The top class; red where it differs from the reference's"
        yield classes("Prediction", found, tip=tip, color=marking(wanted, colors.danger))
        yield classes("Reference", wanted, tip="The reference's top class", is_optional=True)
        if labels is not None:
            tip = "The true class; amber where the prediction misses it"
            yield classes(
                "Label", labels, tip=tip, color=marking(labels, colors.warning), is_optional=True
            )

    def _show_answers(self, answers: Answers | None) -> None:
        """Targets over time, or the classes that changed."""
        data, title = self.preview.session.data, ""
        if (course := answers and answers.over_time()) and data.truth:
            unit, sequences, curves = course
            self.forecast.present(unit, self._numbers[sequences], curves)
            title = f"PREDICTION AND TARGET: {data.truth.title}"
        if table := change_table(answers, data.class_name):
            columns = zip(zip(*table, strict=True), _CHANGE_TIPS, strict=False)
            self.changes.present(
                [
                    Column(str(name).capitalize(), np.array(cells), tip=tip, is_words=k < 2)
                    for k, ((name, *cells), tip) in enumerate(columns)
                ]
            )
            self.changes.setFixedHeight(
                self.changes.height_for(min(len(table) - 1, _SHOWN_CHANGES))
            )
            title = "WHAT CHANGED CLASS"
        self.forecast.setVisible(bool(course))
        self.changes.setVisible(bool(table))
        self.answers_title.setText(title)
        self.answers_title.setVisible(bool(title))

    def _choose_filter(self, name: str) -> None:
        self._filter = name
        if self.results:
            self.present(self.results)

    def _mark_selected(self) -> None:
        rows = np.flatnonzero(self._numbers == self.controller.selection.sequence)
        self.table.select(int(rows[0]) if len(rows) else None)
        self.forecast.select(self.controller.selection.sequence)


def _subsets(score: Score) -> dict[str, Array]:
    """The rows of each filter that applies."""
    subsets = {"all": np.arange(len(score.error_energy))}
    if score.answers and score.metric and score.metric.each_step and score.predictions is not None:
        subsets["changed"] = np.flatnonzero(score.agreeing < 1)
        subsets["wrong"] = np.flatnonzero(score.answers.errors[:, 1])
    elif score.predictions is not None:
        subsets["changed"] = np.flatnonzero(score.predictions != score.reference_predictions)
        if score.labels is not None:
            subsets["wrong"] = np.flatnonzero(score.predictions != score.labels)
    return subsets

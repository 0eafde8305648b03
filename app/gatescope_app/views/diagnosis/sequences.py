"""The Sequences view: the data set, ranked by the error at the model's outputs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.examine import Examination
from gatescope.api.samples import samples
from gatescope.diagnosis import Ranking
from gatescope.layers import Array
from gatescope.layers.metrics import format_db
from gatescope.run.scoring import Score
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.base_view import DiagnosisView
from gatescope_app.views.diagnosis.jumps import show_worst_step
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, column, label, row, tooltip
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.controls import Segments
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP, SPACE

_FILTERS = {
    "all": ("All", "Every sequence"),
    "changed": ("Changed", "Sequences whose top class differs from the reference's"),
    "wrong": ("Wrong", "Sequences whose top class differs from their label"),
}
_SHARE_COLUMN = 2
_FEW = 0.05  # of the sequences


class Tile(QWidget):
    """One figure of the summary."""

    def __init__(self, name: str) -> None:
        super().__init__(accessibleName=name)
        self.value, self.detail = label(role="title"), ElidedLabel(role="caption")
        self.setLayout(
            column(ElidedLabel(name.upper(), "heading"), self.value, self.detail, spacing=0)
        )

    def present(self, value: str, detail: str) -> None:
        self.value.setText(value)
        self.detail.setText(detail)
        self.setToolTip(tooltip(detail))
        self.setAccessibleDescription(f"{value}, {detail}")


class SequencesView(DiagnosisView):
    of_ranking = True

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Sequences")
        self.sqnr, self.agreement = Tile("Output SQNR"), Tile("Top-1 agreement")
        self.accuracy, self.spread = Tile("Accuracy"), Tile("Concentration")
        self.filter = Segments("Show", _FILTERS, self._choose_filter)
        self._filter = "all"
        self._numbers: Array = np.zeros(0, int)
        self.table = Table("Sequences", sortable=True, sorted_by=_SHARE_COLUMN, descending=True)
        self.table.chosen.connect(lambda row: controller.select(sequence=self._numbers[row]))
        self.table.opened.connect(lambda row: show_worst_step(controller, int(self._numbers[row])))
        self.hint = ElidedLabel(role="caption")
        tiles = row(self.sqnr, self.agreement, self.accuracy, self.spread)
        for place in range(tiles.count()):
            tiles.setStretch(place, 1)
        content = column(tiles, self.table, self.hint, spacing=SPACE)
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
        self._mark_selected()

    def _summarize(self, ranking: Ranking) -> None:
        score, count = ranking.score, len(ranking.order)
        lowest = format_db(float(score.sequence_sqnr_db.min()))
        self.sqnr.present(format_db(score.sqnr_db), f"lowest: {lowest}")
        if score.agreement is None:
            self.agreement.present("–", "the output has no classes")
        else:
            self.agreement.present(share_text(score.agreement), "with the reference")
        if score.accuracy is not None and score.reference_accuracy is not None:
            detail = f"reference: {share_text(score.reference_accuracy)}"
            self.accuracy.present(share_text(score.accuracy), detail)
        elif score.agreement is None:
            self.accuracy.present("–", "the output has no classes")
        else:
            self.accuracy.present("–", "needs File > Open Labels")
        few = max(round(_FEW * count), 1)
        if count > 1 and score.error_energy.any():
            detail = f"of the error is in the worst {few:,}"
            self.spread.present(share_text(ranking.share_of_worst(few)), detail)
        else:
            self.spread.present("–", "there is no error" if count > 1 else "needs more sequences")

    def _columns(self, ranking: Ranking) -> Iterator[Column]:
        score, colors, name = ranking.score, theme.current(), self._class_namer()
        yield Column("Sequence", self._numbers, "{:,}".format)
        tip = "The model's outputs against the reference's; higher is better"
        yield Column("SQNR", score.sequence_sqnr_db, format_db, tip)
        yield Column(
            "Error share", ranking.shares, share_text, full_bar=ranking.shares.max() or 1.0
        )
        found, wanted, labels = score.predictions, score.reference_predictions, score.labels
        if found is None or wanted is None:
            return

        def marking(other: Array, color: str) -> Callable[[int], str]:
            return lambda row: color if found[row] != other[row] else ""

        tip = "The top class; red where it differs from the reference's"
        yield Column("Prediction", found, name, tip, color=marking(wanted, colors.danger))
        yield Column("Reference", wanted, name, "The reference's top class", is_optional=True)
        if labels is not None:
            tip = "The true class; amber where the prediction misses it"
            yield Column("Label", labels, name, tip, color=marking(labels, colors.warning))

    def _class_namer(self) -> Callable[[Any], str]:
        """A sample's classes have names."""
        path = self.preview.session.sources.labels
        names = dict(enumerate(next((s.classes for s in samples() if s.labels == path), ())))
        return lambda number: names.get(int(number), str(int(number)))

    def _choose_filter(self, name: str) -> None:
        self._filter = name
        if self.results:
            self.present(self.results)

    def _mark_selected(self) -> None:
        rows = np.flatnonzero(self._numbers == self.controller.selection.sequence)
        self.table.select(int(rows[0]) if len(rows) else None)


def _subsets(score: Score) -> dict[str, Array]:
    """The rows of each filter that applies."""
    subsets = {"all": np.arange(len(score.error_energy))}
    if score.predictions is not None:
        subsets["changed"] = np.flatnonzero(score.predictions != score.reference_predictions)
        if score.labels is not None:
            subsets["wrong"] = np.flatnonzero(score.predictions != score.labels)
    return subsets

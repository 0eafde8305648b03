"""Runs the search, and lets the user choose which of its edits to take."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from gatescope.api.session import Session
from gatescope.errors import GatescopeError
from gatescope.run.scoring import Score
from gatescope.tuning import Repair, Trial, Tuning
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.base import Dialog, switch
from gatescope_app.views.repair.trial_plot import TrialPlot
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ProgressBar, button, label, set_role, tooltip
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.numbers import db_text, with_true_signs
from gatescope_app.widgets.table import Table

_SEARCH, _RESCORE = "tune", "tune/chosen"
_ABOUT = "Searches on two thirds of the input. The other third is held out to judge the result."
_WORTH = "The held-out SQNR that is lost by leaving out this edit alone."


class TuneDialog(Dialog):
    def __init__(
        self, parent: QWidget, controller: Controller, session: Session, export: Callable[[], None]
    ) -> None:
        super().__init__(parent, "Tune the quantization", _ABOUT, "Apply")
        self._controller, self._session = controller, session.with_settings(controller.settings)
        self.tuning: Tuning | None = None
        self.plot = TrialPlot()
        self.status = label(role="strong", wrap=True)
        self.progress = ProgressBar("Progress of the search")
        self.edits = Table("Proposed edits")
        self._ticks = np.zeros(0, bool)
        self.figures = label(role="muted", wrap=True)
        self.caveat = label(role="caption", wrap=True)
        self.lock = switch("Keep the model's input and output quantization", False)
        self.lock.setToolTip(tooltip("Firmware has these scales built in. This searches again."))
        results = self.edits, self.caveat, self.figures
        for widget in (self.plot, self.status, self.progress, *results, self.lock):
            self.content.addWidget(widget, int(widget in (self.plot, self.edits)))

        def apply_and_export() -> None:
            self.accept()
            export()

        self._export = button("Apply and Export…", apply_and_export)
        self.buttons.insertWidget(self.buttons.count() - 1, self._export)
        self.resize((QSize(820, 600) * theme.current().font_scale).boundedTo(parent.size() * 0.9))
        self.lock.toggled.connect(self._search)
        self.edits.ticked.connect(self._score_chosen)
        self.accepted.connect(self._apply)
        self.finished.connect(self._stop)
        controller.session_changed.connect(self.reject)
        self._search()

    def chosen(self) -> list[Repair]:
        repairs = self.tuning.repairs if self.tuning else ()
        return [repair for repair, is_on in zip(repairs, self._ticks, strict=True) if is_on]

    def _search(self) -> None:
        session, lock = self._session, self.lock.isChecked()
        self.tuning = None
        self.plot.restart()
        self.caveat.hide()
        self._show_repairs((), False)
        self._score_chosen()
        self._say("Preparing the search…")
        self.progress.show_share(0)
        self.progress.show()
        task: Task = self._controller.jobs.submit(
            _SEARCH,
            lambda task: session.tune(lock_io=lock, progress=task, watch=task.publish).tuning,
            self._present,
            failed=self._fail,
            partial=self._follow,
            progressed=lambda: self.progress.show_share(task.share),
            cancelled=lambda: self._end_with("The search was cancelled. Nothing was changed."),
            title="Tuning",
        )

    def _follow(self, trial: Trial) -> None:
        self.plot.add(trial)
        self._say(f"Trial {trial.number}: {trial.knob}. Best so far: {db_text(trial.best_db)}.")

    def _present(self, tuning: Tuning) -> None:
        self._end_with(tuning.verdict)
        self._show_repairs(tuning.repairs, tuning.accepted)
        self.caveat.setText(" ".join(filter(None, (tuning.caveat, tuning.advice))))
        self.caveat.setVisible(bool(self.caveat.text()))
        self.tuning = tuning
        self._score_chosen()

    def _show_repairs(self, repairs: Sequence[Repair], are_ticked: bool) -> None:
        self._ticks = np.full(len(repairs), are_ticked)
        titles, worths = np.array([r.title for r in repairs]), [r.worth_db for r in repairs]
        self.edits.present(
            [
                Column("Edit", titles, is_words=True, stretches=True, ticks=self._ticks),
                Column(
                    "Before", np.array([with_true_signs(r.before) for r in repairs]), is_words=True
                ),
                Column(
                    "After", np.array([with_true_signs(r.after) for r in repairs]), is_words=True
                ),
                Column("Worth", np.array(worths), _worth, _WORTH, row_tip=lambda _: _WORTH),
            ]
        )

    def _score_chosen(self) -> None:
        tuning, chosen = self.tuning, self.chosen()
        reason = "Tick at least one edit." if tuning else "The search has not finished."
        is_portable = tuning is not None and tuning.start.precision == "portable"
        changes = bool(chosen) or (is_portable and self._session.settings.precision != "portable")
        for control in (self.confirm, self._export):
            control.setEnabled(changes)
            control.setToolTip("" if changes else reason)
        self.figures.setText("Measuring…" if chosen else "")
        self._controller.jobs.withdraw(_RESCORE)
        if tuning and chosen:
            experiment, settings = self._session.experiment, tuning.with_repairs(chosen)
            self._controller.jobs.submit(
                _RESCORE,
                lambda task: tuning.held_out.score(experiment.variant(settings), task),
                lambda score: self.figures.setText(_comparison(tuning.before, score)),
                failed=lambda error: self.figures.setText(str(error)),
            )

    def _fail(self, error: GatescopeError) -> None:
        self._end_with(str(error), is_error=True)

    def _end_with(self, text: str, is_error: bool = False) -> None:
        self.progress.hide()
        self._say(text, is_error)

    def _say(self, text: str, is_error: bool = False) -> None:
        self.status.setText(text)
        set_role(self.status, "error" if is_error else "strong")

    def _apply(self) -> None:
        if self.tuning:
            self._controller.set_settings(self.tuning.with_repairs(self.chosen()), "Tuning")

    def _stop(self) -> None:
        for key in (_SEARCH, _RESCORE):
            self._controller.jobs.withdraw(key)


def _worth(decibels: float) -> str:
    return with_true_signs(f"{decibels:+.1f} dB")


def _comparison(before: Score, after: Score) -> str:
    parts = [f"SQNR {db_text(before.sqnr_db)} → {db_text(after.sqnr_db)}"]
    if before.agreement is not None and after.agreement is not None:
        parts.append(
            f"top-1 agreement {share_text(before.agreement)} → {share_text(after.agreement)}"
        )
    if before.metric and (metric := after.metric):
        change = " → ".join(map(metric.text, (before.metric.value, metric.value)))
        parts.insert(0, f"{metric.name} {change}")
    return f"With the ticked edits, held out: {', '.join(parts)}."

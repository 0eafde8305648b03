"""Runs the search, and lets the user choose which of its edits to take."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QHeaderView, QProgressBar, QTreeWidget, QTreeWidgetItem, QWidget

from gatescope.api.session import Session
from gatescope.errors import GatescopeError
from gatescope.layers.metrics import format_db
from gatescope.run.scoring import Score
from gatescope.tuning import Repair, Trial, Tuning
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.base import Dialog, switch
from gatescope_app.views.repair.trial_plot import TrialPlot
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import button, label, named, set_role, tooltip

_SEARCH, _RESCORE = "tune", "tune/chosen"
_ABOUT = "Searches on two thirds of the input. The other third is held out to judge the result."
_WORTH = (
    "The held-out SQNR that is lost by leaving out this edit alone. Below zero, the edit helped "
    "in the search but not on the held-out third."
)


class TuneDialog(Dialog):
    def __init__(
        self, parent: QWidget, controller: Controller, session: Session, export: Callable[[], None]
    ) -> None:
        super().__init__(parent, "Tune the quantization", _ABOUT, "Apply")
        self._controller, self._session = controller, session.with_settings(controller.settings)
        self.tuning: Tuning | None = None
        self.plot = TrialPlot()
        self.status = label(role="strong", wrap=True)
        self.progress = named(QProgressBar(textVisible=False), "Progress of the search")
        self.edits = named(QTreeWidget(), "Proposed edits")
        self.edits.setRootIsDecorated(False)
        self.edits.setHeaderLabels(["Edit", "Before", "After", "Worth"])
        self.edits.headerItem().setToolTip(3, tooltip(_WORTH))
        self.edits.header().setStretchLastSection(False)
        self.edits.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.edits.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.figures = label(role="muted", wrap=True)
        self.lock = switch("Keep the model's input and output quantization", False)
        self.lock.setToolTip(tooltip("Firmware has these scales built in. This searches again."))
        for widget in (self.plot, self.status, self.progress, self.edits, self.figures, self.lock):
            self.content.addWidget(widget, int(widget in (self.plot, self.edits)))

        def apply_and_export() -> None:
            self.accept()
            export()

        self._export = button("Apply and Export…", apply_and_export)
        self.buttons.insertWidget(self.buttons.count() - 1, self._export)
        self.resize((QSize(820, 600) * theme.current().font_scale).boundedTo(parent.size() * 0.9))
        self.lock.toggled.connect(self._search)
        self.edits.itemChanged.connect(self._score_chosen)
        self.accepted.connect(self._apply)
        self.finished.connect(self._stop)
        controller.session_changed.connect(self.reject)
        self._search()

    def chosen(self) -> list[Repair]:
        repairs = self.tuning.repairs if self.tuning else ()
        items = (self.edits.topLevelItem(k) for k in range(len(repairs)))
        ticks = (item and item.checkState(0) == Qt.CheckState.Checked for item in items)
        return [repair for repair, ticked in zip(repairs, ticks, strict=True) if ticked]

    def _search(self) -> None:
        session, lock = self._session, self.lock.isChecked()
        self.tuning = None
        self.plot.restart()
        self.edits.clear()
        self._score_chosen()
        self._say("Preparing the search…")
        self.progress.setValue(0)
        self.progress.show()
        task: Task = self._controller.jobs.submit(
            _SEARCH,
            lambda task: session.tune(lock_io=lock, progress=task, watch=task.publish).tuning,
            self._present,
            failed=self._fail,
            partial=self._follow,
            progressed=lambda: self.progress.setValue(round(100 * task.share)),
            cancelled=lambda: self._end_with("The search was cancelled. Nothing was changed."),
            title="Tuning",
        )

    def _follow(self, trial: Trial) -> None:
        self.plot.add(trial)
        self._say(f"Trial {trial.number}: {trial.knob}. Best so far: {format_db(trial.best_db)}.")

    def _present(self, tuning: Tuning) -> None:
        self._end_with(tuning.verdict)
        for repair in tuning.repairs:
            texts = [repair.title, repair.before, repair.after, f"{repair.worth_db:+.1f} dB"]
            item = QTreeWidgetItem(texts)
            item.setTextAlignment(3, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            item.setToolTip(0, tooltip(repair.title))
            item.setToolTip(3, tooltip(_WORTH))
            state = Qt.CheckState.Checked if tuning.accepted else Qt.CheckState.Unchecked
            item.setCheckState(0, state)
            self.edits.addTopLevelItem(item)
        self.tuning = tuning
        self._score_chosen()

    def _score_chosen(self) -> None:
        tuning, chosen = self.tuning, self.chosen()
        reason = "Tick at least one edit." if tuning else "The search has not finished."
        for control in (self.confirm, self._export):
            control.setEnabled(bool(chosen))
            control.setToolTip("" if chosen else reason)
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


def _comparison(before: Score, after: Score) -> str:
    parts = [f"SQNR {format_db(before.sqnr_db)} → {format_db(after.sqnr_db)}"]
    if after.agreement is not None:
        parts.append(f"top-1 agreement {before.agreement:.1%} → {after.agreement:.1%}")
    if after.accuracy is not None:
        parts.append(f"accuracy {before.accuracy:.1%} → {after.accuracy:.1%}")
    return f"With the ticked edits, held out: {', '.join(parts)}."

"""One line that says what a result covers and whether it is current."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.examine import Examination
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.widgets.basic import (
    ElidedLabel,
    ProgressBar,
    Role,
    button,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP, SPACE


class _State(NamedTuple):
    text: str
    role: Role = "muted"
    offer: str = ""
    run: Callable[[], object] | None = None
    is_working: bool = False


class StatusLine(QWidget):
    """A sentence on the diagnosis, its progress, and a link to start or cancel it.

    It keeps its height, so that nothing moves when a run starts or ends.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._service = controller, DiagnosisService.of(controller)
        self._state = _State("")
        self.text = ElidedLabel()
        self.offer = button("", self._accept, "link")
        self._bar = ProgressBar("Progress of the diagnosis")
        self._bar.setFixedWidth(56)
        layout = row(self.text, self._bar, self.offer, spacing=GAP)
        layout.setStretch(0, 1)
        layout.setContentsMargins(SPACE + 1, 0, GAP, 0)
        self.setLayout(layout)
        self._service.progressed.connect(self._show_progress)

    def present(self, results: Examination | None, *, of_ranking: bool = False) -> None:
        self._state = state = self._describe(results, of_ranking)
        self.text.setText(state.text)
        self.text.setToolTip(tooltip(state.text))
        set_role(self.text, state.role)
        self.offer.setText(state.offer)
        self.offer.setVisible(bool(state.offer))
        self._bar.setVisible(state.is_working)
        self.setFixedHeight(self.fontMetrics().height() + SPACE + GAP)
        self._show_progress()

    def _describe(self, results: Examination | None, of_ranking: bool) -> _State:
        service, controller = self._service, self._controller
        cancel = partial(controller.cancel, service.task) if service.task else None
        if results and service.is_current(results):
            sample = results.ranked if of_ranking else results.diagnosed
            if cancel and not sample.is_whole and results.diagnosis:
                return _State(
                    "Running on all the data…", "muted", "Cancel", cancel, is_working=True
                )
            text = f"On {sample.title}"
            if sample.is_whole:
                return _State(text)
            return _State(text, "warning", "Run all", partial(service.run, whole=True))
        role: Role = "warning" if results else "muted"
        stale = "Out of date. " if results else ""
        if service.failure:
            return _State(f"{stale}{service.failure}", "danger", "Try again", service.run)
        if cancel:
            return _State(f"{stale}Diagnosing…", role, "Cancel", cancel, is_working=True)
        if controller.preview is None:
            return _State(f"{stale}Nothing has run.", role)
        if not service.is_due:
            why = "Cancelled." if service.is_stopped else "Not diagnosed."
            return _State(stale or why, role, "Diagnose", service.run)
        return _State(f"{stale}Waiting to diagnose…", role)

    def _accept(self) -> None:
        if self._state.run:
            self._state.run()

    def _show_progress(self) -> None:
        if task := self._service.task:
            self._bar.show_share(task.share)

"""The "Will it run there?" panel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from gatescope.edits.settings import Settings
from gatescope.run.experiment import Experiment
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.views.diagnosis.base_view import ResultView
from gatescope_app.views.diagnosis.service import has_answer
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Role,
    Row,
    column,
    framed,
    label,
    row,
    scrolling,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP, SPACE

if TYPE_CHECKING:
    from gatescope.comparison.targets import TargetAnswer, TargetSurvey

_UNTESTED = "The rules behind this answer have not been held against the real build."
#: Each answer's icon, and its colour's name in the theme, which is also its label's role.
_LOOKS: dict[str, tuple[str, Role]] = {
    "same bits": ("check", "good"),
    "differs": ("approximately-equal", "warning"),
    "wrong": ("alert", "danger"),
    "refused": ("close", "danger"),
    "not checked": ("help", "muted"),
}


class TargetRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.device = label(role="heading")
        self.device.setContentsMargins(0, GAP, 0, GAP // 2)
        self._icon, self.name, self.answer = label(), ElidedLabel(role="strong"), label()
        self.basis = label("untested", "caption")
        self.basis.setToolTip(tooltip(_UNTESTED))
        self.reason = label(role="caption", wrap=True)
        heading = row(self._icon, self.name, self.basis, self.answer, spacing=GAP + 2)
        heading.setStretch(1, 1)
        self.setLayout(column(self.device, heading, self.reason, spacing=1))

    def present(self, found: TargetAnswer, before: TargetAnswer | None) -> None:
        colors, (icon, role) = theme.current(), _LOOKS[found.answer]
        is_first = before is None or before.device != found.device
        self.device.setText(found.device.upper())
        self.device.setVisible(is_first)
        self._icon.setPixmap(theme.icon(icon, getattr(colors, role)).pixmap(colors.scaled(15)))
        self.name.setText(found.target)
        self.answer.setText(found.answer.capitalize())
        set_role(self.answer, role)
        self.basis.setVisible(found.untested)
        is_repeat = not is_first and before is not None and before.reason == found.reason
        self.reason.setText("As above." if is_repeat else found.reason)
        self.reason.setVisible(bool(found.reason))
        self.reason.setIndent(colors.scaled(15) + GAP + 2)
        self.setAccessibleName(f"{found.target}: {found.answer}")
        self.setAccessibleDescription(f"{found.reason} {_UNTESTED * found.untested}")


class SupportView(ResultView):
    """Each target, and what becomes of the whole model there.

    It follows the settings, not the run, since a refusal is what it explains.
    """

    follows_drags = False
    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Support")
        self.rows: list[TargetRow] = []
        self.answers: Sequence[TargetAnswer] = ()
        self._survey: AsyncValue[tuple[str, TargetSurvey]] = self.background("support")
        self.subject = label(role="muted", wrap=True)
        self.footnote = label(role="caption", wrap=True)
        self._list = column(spacing=GAP + 2)
        holder = framed(column(self.subject, self._list, self.footnote, None, margin=SPACE))
        self.setLayout(column(scrolling(holder, "Targets, and whether the model runs there")))
        self.watch(controller.workspace_changed, self.refresh)

    def plotted_rows(self) -> Iterable[Row]:
        rows = [(a.device, a.target, a.answer, a.reason, a.untested) for a in self.answers]
        return [("device", "target", "answer", "reason", "untested"), *rows]

    def restyle(self) -> None:
        self._show(self.answers)

    def refresh(self) -> None:
        controller, session = self.controller, self.controller.session
        if session is None:
            self.subject.setText("Open a model to see which targets can run it.")
            return
        # Every target is judged, so the chosen one does not matter.
        question = session.experiment, replace(controller.settings, runtime=None)
        work = partial(_judge, *question)
        found = self._survey.request(question, work, start=has_answer(controller))
        if found is None and not self._survey.failure:
            self.subject.setText("Checking…")
            return
        subject, survey = found or (f"{self._survey.failure}\nUndo the last change.", None)
        self.subject.setText(subject)
        self.footnote.setText(" ".join(survey.notes) if survey else "")
        if (answers := survey.answers if survey else ()) != self.answers:
            self._show(answers)

    def _show(self, answers: Sequence[TargetAnswer]) -> None:
        self.answers = answers
        while len(self.rows) < len(answers):
            self.rows.append(TargetRow())
            self._list.addWidget(self.rows[-1])
        for place, line in enumerate(self.rows):
            line.setVisible(place < len(answers))
        for line, found, before in zip(self.rows, answers, (None, *answers), strict=False):
            line.present(found, before)


def _judge(experiment: Experiment, settings: Settings, task: Task) -> tuple[str, TargetSurvey]:
    from gatescope.comparison.targets import survey_targets

    survey = survey_targets(experiment, settings, progress=task)
    precisions = dict.fromkeys(part.layer.precision for part in experiment.resolved(settings))
    return f"The whole model, {' and '.join(precisions)}. {survey.basis}", survey

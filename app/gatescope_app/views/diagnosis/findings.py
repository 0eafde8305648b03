"""The Findings panel: what is wrong, what it costs, and what to do about it."""

from collections.abc import Iterable, Sequence
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.examine import Examination
from gatescope.diagnosis.wording import verdict_sentences
from gatescope.edits.settings import Settings
from gatescope.findings import Finding
from gatescope.run.experiment import Experiment
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.views.diagnosis.base_view import ResultView
from gatescope_app.views.diagnosis.finding_card import FindingCard
from gatescope_app.views.diagnosis.service import DiagnosisService, has_answer
from gatescope_app.views.diagnosis.status_line import StatusLine
from gatescope_app.widgets.basic import (
    HEALTH_ROLES,
    Row,
    column,
    framed,
    label,
    row,
    scrolling,
    set_role,
)
from gatescope_app.widgets.controls import Section
from gatescope_app.widgets.theme import GAP, SPACE

_SEVERITIES = ("error", "warning", "info")
_REPAIRED = "✓ With your edits, nothing needs repair on this data."


class FindingsView(ResultView):
    """A card for each finding.

    Findings of the settings alone show even where the runtime refuses to run the model.
    """

    follows_drags = False
    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Findings")
        self.service, self.status_line = DiagnosisService.of(controller), StatusLine(controller)
        self.cards: list[FindingCard] = []
        self._static: AsyncValue[list[Finding]] = self.background("static findings")
        self.headline, self.summary = label(wrap=True), label(wrap=True)
        self.information = Section("Information", is_open=False)
        self.information.header.setToolTip("Worth knowing, but needs no repair")
        self._grave = column(spacing=GAP + 2)
        content = column(
            self.headline, self.summary, self._grave, self.information, None, spacing=GAP + 2
        )
        content.setContentsMargins(SPACE, 0, SPACE, SPACE)
        self.area = scrolling(framed(content), "Findings, worst first")
        #: For what follows an edit. It shows while there are edits.
        self.next_steps = row(
            label("Edits leave the model's file alone.", "muted", wrap=True), margin=GAP + 2
        )
        self.next_steps.setStretch(0, 1)
        self._footer = framed(self.next_steps)
        self._footer.hide()
        self.setLayout(column(self.status_line, self.area, self._footer, spacing=0))
        self.watch(self.service.changed, self.refresh)

    def plotted_rows(self) -> Iterable[Row]:
        found = [card.finding for card in self.cards]
        rows = [(f.severity, f.code, f.layer, f.message, f.remedy, f.cost_db) for f in found]
        return [("severity", "code", "layer", "message", "remedy", "cost_db"), *rows]

    def restyle(self) -> None:
        self.information.restyle()
        for card in self.cards:
            card.restyle()

    def refresh(self) -> None:
        service, results = self.service, self.service.diagnosed
        service.want()
        self.status_line.present(results)
        self._footer.setVisible(bool(self.controller.settings.edits))
        static, is_static_current = self._static_findings()
        has_run = not self.controller.failure
        newest = service.ranked if has_run and service.is_current(service.ranked) else None
        measured = results.diagnosis.findings if has_run and results and results.diagnosis else ()
        is_current = service.is_current(results)
        # A diagnosis holds the static findings too, with their costs. Until it is complete, those
        # and its first findings stand in for it.
        first = newest.first_findings if newest else ()
        found = {(f.code, f.layer) for f in first}
        static = [f for f in static if (f.code, f.layer) not in found]
        known = found | {(f.code, f.layer) for f in static}
        others = [f for f in measured if (f.code, f.layer) not in known]
        findings = measured if is_current else [*first, *others, *static]
        self._show(sorted(findings, key=lambda f: _SEVERITIES.index(f.severity)))
        fresh = [*first, *(static if is_static_current else ())]
        for card in self.cards:
            card.set_stale(not (is_current or card.finding in fresh))
        self._summarize(results if is_current and has_run else newest)

    def showEvent(self, event: QShowEvent) -> None:
        self.service.want(at_once=True)
        super().showEvent(event)

    def _static_findings(self) -> tuple[list[Finding], bool]:
        """The newest, and whether they are current."""
        controller, session = self.controller, self.controller.session
        if session is None:
            return [], True
        work = partial(_find_static, session.experiment, controller.settings)
        key = session, controller.settings
        found = self._static.request(key, work, subject=session, start=has_answer(controller))
        return found or [], self._static.is_current

    def _show(self, findings: Sequence[Finding]) -> None:
        if list(findings) == [card.finding for card in self.cards]:
            return
        if any(card.isAncestorOf(self.focusWidget()) for card in self.cards):
            self.area.setFocus()
        for card in self.cards:
            card.hide()
            card.deleteLater()
        self.cards = [FindingCard(self.controller, finding) for finding in findings]
        previous: QWidget = self.area
        for card in self.cards:
            is_folded = card.finding.severity == "info"
            (self.information.content if is_folded else self._grave).addWidget(card)
        grave = [card for card in self.cards if card.finding.severity != "info"]
        folded = self.cards[len(grave) :]
        self.information.header.setText(f"Information · {len(folded)}")
        buttons = [[b for card in cards for b in card.buttons] for cards in (grave, folded)]
        for control in (*buttons[0], self.information.header, *buttons[1]):
            self.setTabOrder(previous, control)
            previous = control

    def _summarize(self, results: Examination | None) -> None:
        severities = {card.finding.severity for card in self.cards}
        self.information.setVisible("info" in severities)
        session, failure = self.controller.session, self.service.failure or self._static.failure
        health = results.ranking.verdict.health if results and results.diagnosis else None
        if results:
            verdict = results.ranking.verdict
            self.headline.setText(next(verdict_sentences(verdict, results.what_if)))
            set_role(self.headline, HEALTH_ROLES[verdict.health])
        self.headline.setVisible(results is not None)
        metric = results.ranking.verdict.total.metric if results else None
        text, is_good = "", False
        if session is None:
            text = "Open a model to see what is wrong with it."
        elif failure:
            text = f"{failure}\nChange the settings, or undo the last change."
        elif session.sources.drawn:
            text = "The input is your own. Click Done below it to see whether the ranges fit."
        elif session.data.generated:
            text = "The input is generated. Open real input to see whether the ranges fit."
        elif metric and metric.doubt:
            text = metric.doubt
        elif health == "healthy" and severities <= {"info"}:
            text, is_good = "✓ Nothing needs repair on this data.", True
            if self.controller.settings.edits:
                text = _REPAIRED
        elif health and severities <= {"info"}:
            text = "No range or clip is at fault. See Causes."
        self.summary.setText(text)
        self.summary.setVisible(bool(text))
        set_role(self.summary, "good" if is_good else "muted")


def _find_static(experiment: Experiment, settings: Settings, task: Task) -> list[Finding]:
    from gatescope.compatibility import static_findings

    return static_findings(experiment.resolved(settings), experiment.carried_layers)

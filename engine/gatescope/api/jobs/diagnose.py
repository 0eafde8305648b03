"""Naming the causes of a model's error."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatescope import diagnosis as diagnosing
from gatescope.api.result import Account, JobResult, TextGrid, TextLine, heading, note_lines
from gatescope.api.session import Session
from gatescope.diagnosis import Cause, Diagnosis, summary
from gatescope.diagnosis.report import as_data, html_report
from gatescope.diagnosis.wording import as_options, simulation_sentence
from gatescope.errors import EditError
from gatescope.findings import Finding
from gatescope.layers.metrics import format_db
from gatescope.util.files import write_atomically
from gatescope.util.progress import Progress, portion

_LISTED_CAUSES = 10


@dataclass(frozen=True, eq=False, repr=False)
class DiagnoseResult(JobResult):
    """A diagnosis, and whether it passed the check that was asked for."""

    _session: Session
    _diagnosis: Diagnosis
    _min_sqnr: float | None
    html: Path | None

    @property
    def sqnr_db(self) -> float:
        return self._diagnosis.sqnr_db

    @property
    def accuracy(self) -> float | None:
        return self._diagnosis.ranking.score.accuracy

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self._diagnosis.causes

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._diagnosis.findings

    @property
    def passed(self) -> bool:
        is_comparable = not self._session.experiment.conversion.changes_sizes
        return self._min_sqnr is None or (is_comparable and self.sqnr_db >= self._min_sqnr)

    def _data(self) -> dict[str, Any]:
        return as_data(self._diagnosis) | {
            "input": self._session.data.name,
            "generated": self._session.data.generated,
            "state": self._session.state,
            "passed": self.passed,
            "html": self.html,
        }

    def _headline(self) -> str:
        return f"{self._diagnosis.label}\n  {summary(self._diagnosis)[0]}"

    def account(self) -> Account:
        diagnosis = self._diagnosis
        first, *others = summary(diagnosis)
        yield from (heading(self._session, diagnosis.label), TextLine(), TextLine(first, "strong"))
        yield from (*map(TextLine, others), TextLine())
        if diagnosis.causes:
            yield from _causes(diagnosis)
        if len(diagnosis.layers) > 1:
            rows = [
                (f"layer{e.layer}", *map(format_db, (e.total_db, e.own_db, e.inherited_db)))
                for e in diagnosis.layers
            ]
            yield from (TextGrid(("output of", "in all", "its own", "inherited"), rows), TextLine())
        for finding in diagnosis.findings:
            yield from _finding(finding)
        yield from note_lines(diagnosis.notes)
        if self.html is not None:
            yield TextLine(f"Wrote {self.html}")
        if not self.passed:
            shortfall = f"{self.sqnr_db:.2f} dB is below the limit of {self._min_sqnr:g} dB"
            if self._session.experiment.conversion.changes_sizes:
                shortfall = "the outputs have other sizes than the source's"
            yield TextLine(f"Failed: {shortfall}.", "error")


def diagnose(
    session: Session, html: Path | None, min_sqnr: float | None, progress: Progress
) -> DiagnoseResult:
    if min_sqnr is not None and not math.isfinite(min_sqnr):
        raise EditError("--min-sqnr", "must be a finite number")
    found = diagnosing.diagnose(session.experiment, session.settings, portion(progress, 0, 0.95))
    if html is not None:
        write_report(session, found, html, portion(progress, 0.95, 1))
    return DiagnoseResult(session, found, min_sqnr, html)


def write_report(session: Session, diagnosis: Diagnosis, path: Path, progress: Progress) -> None:
    page = html_report(session.experiment, diagnosis, progress)
    write_atomically(path, page.encode(errors="replace"))


def _causes(diagnosis: Diagnosis) -> Account:
    rows = [
        (
            cause.title + cause.caveat,
            format_db(cause.alone_db),
            format_db(cause.without_db),
        )
        for cause in diagnosis.causes[:_LISTED_CAUSES]
    ]
    yield TextGrid(("simulated cause", "SQNR with it alone", "without it"), rows)
    yield TextLine(simulation_sentence(diagnosis))
    yield TextLine()


def _finding(finding: Finding) -> Account:
    severity = finding.severity
    yield TextLine(f"{severity}: {finding.message}", "plain" if severity == "info" else severity)
    if severity != "info":
        yield TextLine(f"  {finding.remedy}")
        if finding.fix:
            yield TextLine(f"  Fix: {' '.join(as_options(finding))}")

"""Naming the causes of a model's error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatescope import diagnosis as diagnosing
from gatescope.api.result import Account, JobResult, TextGrid, TextLine, heading, note_lines
from gatescope.api.session import Session
from gatescope.diagnosis import Cause, Diagnosis, summary
from gatescope.diagnosis.report import as_data, html_report
from gatescope.diagnosis.wording import change_table, simulation_sentence
from gatescope.edits.settings import as_options
from gatescope.errors import EditError
from gatescope.findings import Finding
from gatescope.layers.metrics import format_db
from gatescope.run.metric import figures
from gatescope.util.files import write_atomically
from gatescope.util.progress import Progress, portion
from gatescope.util.text import counted

_LISTED_CAUSES = 10
_LISTED_CHANGES = 6


@dataclass(frozen=True, eq=False, repr=False)
class DiagnoseResult(JobResult):
    """A diagnosis, and whether it passed the check that was asked for."""

    _session: Session
    _diagnosis: Diagnosis
    _min_sqnr: float | None
    _max_drop: float | None
    html: Path | None

    @property
    def sqnr_db(self) -> float:
        return self._diagnosis.sqnr_db

    @property
    def accuracy(self) -> float | None:
        return figures(self._diagnosis.ranking.score.metric)["accuracy"]

    @property
    def rmse(self) -> float | None:
        return figures(self._diagnosis.ranking.score.metric)["rmse"]

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self._diagnosis.causes

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._diagnosis.findings

    @property
    def passed(self) -> bool:
        return not any(self._failures())

    def _failures(self) -> Iterator[str]:
        if self._min_sqnr is not None and self._session.experiment.conversion.changes_sizes:
            yield "the outputs have other sizes than the source's"
        elif self._min_sqnr is not None and not self.sqnr_db >= self._min_sqnr:
            yield f"{self.sqnr_db:.2f} dB is below the limit of {self._min_sqnr:g} dB"
        metric = self._diagnosis.verdict.total.metric  # an edit's cost counts too
        if self._max_drop is not None and metric and not metric.drop <= self._max_drop:
            yield metric.past_limit(self._max_drop)

    def _data(self) -> dict[str, Any]:
        return as_data(self._diagnosis, self._session.data) | {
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
        if table := change_table(diagnosis.ranking.score.answers, self._session.data.class_name):
            yield TextGrid(tuple(map(str, table[0])), table[1 : _LISTED_CHANGES + 1])
            if (more := len(table) - 1 - _LISTED_CHANGES) > 0:
                yield TextLine(f"and {counted(more, 'rarer change')} of class")
            yield TextLine()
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
        yield from (TextLine(f"Failed: {failure}.", "error") for failure in self._failures())


def diagnose(
    session: Session,
    html: Path | None,
    min_sqnr: float | None,
    max_drop: float | None,
    progress: Progress,
) -> DiagnoseResult:
    for name, limit in (("--min-sqnr", min_sqnr), ("--max-drop", max_drop)):
        if limit is not None and not math.isfinite(limit):
            raise EditError(name, "must be a finite number")
    data = session.experiment.data
    if max_drop is not None and data.truth is None:
        why = [note.rstrip(".") for note in data.notes if " left out: " in note]
        raise EditError("--max-drop", ". ".join(("needs --labels or --targets", *why)))
    found = diagnosing.diagnose(session.experiment, session.settings, portion(progress, 0, 0.95))
    if html is not None:
        write_report(session, found, html, portion(progress, 0.95, 1))
    return DiagnoseResult(session, found, min_sqnr, max_drop, html)


def write_report(session: Session, diagnosis: Diagnosis, path: Path, progress: Progress) -> None:
    page = html_report(session.experiment, diagnosis, progress)
    write_atomically(path, page.encode(errors="replace"))


def _causes(diagnosis: Diagnosis) -> Account:
    metric = diagnosis.causes_metric
    rows = [
        (
            cause.title + cause.caveat,
            format_db(cause.alone_db),
            format_db(cause.without_db),
            *([metric.text(cause.without_metric or 0.0)] if metric else []),
        )
        for cause in diagnosis.causes[:_LISTED_CAUSES]
    ]
    task = [f"{metric.name} without it"] if metric else []
    yield TextGrid(("simulated cause", "SQNR with it alone", "without it", *task), rows)
    yield TextLine(simulation_sentence(diagnosis))
    yield TextLine()


def _finding(finding: Finding) -> Account:
    severity = finding.severity
    yield TextLine(f"{severity}: {finding.message}", "plain" if severity == "info" else severity)
    if severity != "info":
        yield TextLine(f"  {finding.remedy}")
        if finding.fix:
            yield TextLine(f"  Fix: {' '.join(as_options(finding.fix))}")

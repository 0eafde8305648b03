"""Writing the edited model, a layer or golden vectors."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gatescope import export as exporting
from gatescope.api.result import Account, JobResult, TextLine, note_lines
from gatescope.api.session import Session
from gatescope.export import ExportOptions, ExportReport
from gatescope.run.metric import figures
from gatescope.util.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class ExportResult(JobResult):
    """A written file, and the checks that it passed."""

    report: ExportReport

    @property
    def path(self) -> Path:
        return self.report.path

    @property
    def io_changes(self) -> tuple[str, ...]:
        return self.report.io_changes

    def _data(self) -> dict[str, Any]:
        data = asdict(self.report)
        if loss := self.report.loss:
            del data["loss"]["metric"]
            data["loss"] |= figures(loss.metric)
        return data

    def _headline(self) -> str:
        return f"Wrote {self.path} ({self.report.size:,} bytes): {self.report.summary}"

    def account(self) -> Account:
        yield TextLine(self._headline())
        yield from (TextLine(check.message) for check in self.report.checks)
        if self.report.loss:
            yield TextLine(self.report.loss.message, "strong")
        yield from note_lines(self.report.notes)
        yield from (TextLine(change, "strong") for change in self.io_changes)
        if self.io_changes:
            yield TextLine("Firmware must follow these changes; --lock-io forbids them.", "strong")


def export(
    session: Session, path: Path, options: ExportOptions, progress: Progress
) -> ExportResult:
    report = exporting.export(session.experiment, session.settings, path, options, progress)
    return ExportResult(report)

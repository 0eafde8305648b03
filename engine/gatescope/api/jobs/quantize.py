"""Writing the whole model as one integer file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gatescope.api.result import Account, JobResult, TextGrid, TextLine, note_lines
from gatescope.api.session import Session
from gatescope.edits.keys import STRUCTURE_GROUPS, group_of
from gatescope.export.quantized import writing
from gatescope.export.quantized.request import (
    PortFormat,
    QuantizeReport,
    QuantizeRequest,
    SizePoint,
    WholePrecision,
)
from gatescope.layers.metrics import format_db
from gatescope.run.metric import figures
from gatescope.util.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class QuantizeResult(JobResult):
    """A whole integer model, with its error, its size and the checks that it passed."""

    report: QuantizeReport
    input_notes: tuple[str, ...] = ()  # on how the model and its calibration data were read

    @property
    def path(self) -> Path:
        return self.report.paths[0]

    @property
    def sqnr_db(self) -> float:
        return self.report.score.sqnr_db

    @property
    def passed(self) -> bool:
        """False only if `min_sqnr` was given and not reached."""
        return self.report.reaches_target

    @property
    def _doubt(self) -> str:
        metric = self.report.score.metric
        return metric.doubt if metric else ""

    def _data(self) -> dict[str, Any]:
        report, score = self.report, self.report.score
        return {
            "path": self.path,
            "header": next(iter(report.paths[1:]), None),
            "precision": report.request.precision,
            "layers": report.layers,
            "edits": dict(report.edits),
            "sqnr_db": score.sqnr_db,
            "agreement": score.agreement,
            **figures(score.metric),
            "held_out": report.is_held_out,
            "sequences": len(score.error_energy),
            "min_sqnr": report.request.min_sqnr,
            "passed": self.passed,
            "bytes": report.size,
            "operators": report.operators,
            "macs_per_step": report.macs_per_step,
            "arena_bytes": report.arena_bytes,
            "inputs": [asdict(port) for port in report.inputs],
            "outputs": [asdict(port) for port in report.outputs],
            "points": [
                {"added": p.added, "bytes": p.size, "sqnr_db": p.sqnr_db} for p in report.points
            ],
            "checks": [asdict(check) for check in report.checks],
            "notes": list(filter(None, (self._doubt, *report.notes, *self.input_notes))),
        }

    def _headline(self) -> str:
        report = self.report
        names = " and ".join(map(str, report.paths))
        error = f"{format_db(self.sqnr_db)} on {report.points[-1].judged_on}"
        return f"Wrote {names}: {report.size:,} bytes, {error}"

    def account(self) -> Account:
        report, score = self.report, self.report.score
        yield TextLine(f"{self._headline()}.", "strong")
        if score.metric:
            yield TextLine(score.metric.line("float"), "strong")
        elif score.agreement is not None:
            yield TextLine(f"Top class as in float: {score.agreement:.1%}")
        if self._doubt:
            yield TextLine(self._doubt, "warning")
        if not self.passed:
            target = f"{report.request.min_sqnr:g} dB"
            yield TextLine(f"This is the best file, and it falls short of {target}.", "error")
        if len(report.points) > 1:
            rows = [(f"{p.size:,}", format_db(p.sqnr_db), p.added) for p in report.points]
            yield TextGrid(("bytes", "SQNR", "with"), rows)
        arena = f"; TFLite Micro's arena {report.arena_bytes:,} bytes" if report.arena_bytes else ""
        yield TextLine(f"Layers: {', '.join(report.layers)}")
        yield TextLine(f"Cost: {report.macs_per_step:,} multiplications a step{arena}")
        yield TextLine(f"Operators: {', '.join(report.operators)}")
        ports = [
            *(_row("input", p) for p in report.inputs),
            *(_row("output", p) for p in report.outputs),
        ]
        yield TextGrid(("port", "name", "type", "shape", "scale", "zero point"), ports)
        for port in report.inputs:
            if port.fed_from:
                yield TextLine(f"After each call, copy {port.fed_from} into {port.name}.")
        yield from (TextLine(check.message) for check in report.checks)
        yield from note_lines((*report.notes, *self.input_notes))


def quantize(
    session: Session, out: Path, request: QuantizeRequest, progress: Progress
) -> QuantizeResult:
    paths = [session.destination(path) for path in writing.destinations(out)]
    report = writing.quantize(session.experiment, session.settings, request, paths, progress)
    return QuantizeResult(report, (*session.model.notes, *session.data.notes))


def size_points(
    session: Session, request: QuantizeRequest, progress: Progress
) -> Iterator[SizePoint]:
    return writing.size_points(session.experiment, session.settings, request, progress)


def suggested_precision(session: Session) -> WholePrecision:
    """int8 where the session has scales that were chosen for it, as by tuning."""
    settings = session.settings
    names = (key.partition(".")[2] for key in settings.edits if key.startswith("layer"))
    is_tuned = any(group_of(name) not in STRUCTURE_GROUPS for name in names)
    return "int8" if is_tuned and settings.precision in ("int8", "shipped") else "portable"


def _row(side: str, port: PortFormat) -> tuple[object, ...]:
    codes = ("", "") if port.scale is None else (f"{port.scale:.9g}", port.zero_point)
    return side, port.name, port.dtype, list(port.shape), *codes

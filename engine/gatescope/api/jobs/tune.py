"""Searching for a better quantization, and writing the repaired model."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gatescope import tuning as searching
from gatescope.api.jobs.export import ExportResult
from gatescope.api.result import Account, JobResult, TextGrid, TextLine, note_lines
from gatescope.api.session import Session
from gatescope.edits.settings import EditValue, Settings, as_options
from gatescope.errors import WriteError
from gatescope.export.locking import locked_port_type
from gatescope.export.one_layer import first_fusable
from gatescope.export.writing import is_written_whole
from gatescope.run.metric import figures
from gatescope.run.scoring import Score
from gatescope.tuning import Trial, Tuning, starting_points
from gatescope.util.progress import Progress, portion


@dataclass(frozen=True, eq=False, repr=False)
class TuneResult(JobResult):
    """The edits that a search found, what they gain on held-out data, and the written file."""

    tuning: Tuning
    export: ExportResult | None = None
    scope: str = ""  # a sentence, if the file holds less than the model
    input_notes: tuple[str, ...] = ()  # on how the model and the data were read

    @property
    def accepted(self) -> bool:
        return self.tuning.accepted

    @property
    def precision(self) -> str:
        return self.tuning.settings.precision

    @property
    def edits(self) -> dict[str, EditValue]:
        return dict(self.tuning.settings.edits)

    def _data(self) -> dict[str, Any]:
        tuning = self.tuning
        return {
            "accepted": self.accepted,
            "verdict": self._headline(),
            "before": _figures(tuning.before),
            "after": _figures(tuning.after),
            "repairs": [asdict(repair) for repair in tuning.repairs],
            "edits": self.edits,
            "trials": tuning.trials,
            "searched_sequences": tuning.searched_sequences,
            "held_out_sequences": len(tuning.before.error_energy),
            "portable": tuning.portable and _figures(tuning.portable),
            "export": self.export and self.export.to_dict(),
            "notes": self.input_notes,
        }

    def _headline(self) -> str:
        return f"{self.scope} {self.tuning.verdict}".lstrip()

    def account(self) -> Account:
        tuning, before, after = self.tuning, self.tuning.before, self.tuning.after
        if self.scope:
            yield TextLine(self.scope, "strong")
        yield TextLine(tuning.verdict, "strong")
        if self.accepted:
            rows = [(r.title, r.before, r.after, f"{r.worth_db:+.1f} dB") for r in tuning.repairs]
            yield TextGrid(("edit", "before", "after", "worth"), rows)
            if tuning.caveat:
                yield TextLine(tuning.caveat)
        if self.accepted and before.metric and after.metric:
            change, reference = after.metric.change(before.metric.value), after.metric.reference
            yield TextLine(f"Held out, that {change} (reference {after.metric.text(reference)}).")
        elif before.metric:
            yield TextLine(f"Held out: {before.metric.beside()}.")
        if before.metric and before.metric.doubt:
            yield TextLine(before.metric.doubt, "warning")
        if tuning.advice:
            yield TextLine(tuning.advice)
        yield from note_lines(self.input_notes)
        if self.export:
            yield from self.export.account()
        else:
            edits = as_options(self.edits)
            yield TextLine(" ".join((f"To use the result: --precision {self.precision}", *edits)))


class NotWrittenError(WriteError):
    """The search ended, but no file can hold its `result`."""

    def __init__(self, message: str, result: TuneResult) -> None:
        super().__init__(message)
        self.result = result


def obstacle_to_writing(session: Session) -> str:
    """Why no file can hold what tuning this session finds; empty if one can."""
    start = _start(session)
    if start.precision == "portable":
        return session.experiment.in_integers(start).obstacle or ""
    layers = (part.layer for part in session.experiment.resolved(start))
    simulated = ", ".join(layer.id for layer in layers if layer.precision == "simulated")
    return simulated and f"no runtime has the simulated quantization of {simulated}"


def lone_layer(session: Session) -> int | None:
    """The one layer that a tuned file will hold; None if it holds the whole model, or nothing."""
    if is_written_whole(session.experiment, _start(session)) or obstacle_to_writing(session):
        return None
    return first_fusable(session.model.layers)


def scope_of(session: Session) -> str:
    """What to know before the search, if the tuned file will hold one layer alone."""
    if (layer := lone_layer(session)) is None:
        return ""
    return (
        f"The file will hold layer{layer} alone, so only that is tuned. "
        "The figures are with the rest of the model in float. quantize writes the whole model."
    )


def tune(
    session: Session,
    out: Path | None,
    lock_io: bool,
    progress: Progress,
    watch: Callable[[Trial], None],
) -> TuneResult:
    if out is not None and out.suffix.lower() != ".tflite":
        raise WriteError(f"{out}: name a .tflite file")
    if lock_io and _start(session).precision == "portable":
        locked_port_type(session.model)
    share = 1.0 if out is None else 0.9
    layer = None if out is None else lone_layer(session)
    tuning = searching.tune(
        session.experiment, session.settings, lock_io, portion(progress, 0, share), watch, layer
    )
    result = TuneResult(tuning, input_notes=(*session.model.notes, *session.data.notes))
    if out is None:
        return result
    if obstacle := obstacle_to_writing(session):
        raise NotWrittenError(f"{out}: not written, because {obstacle}", result)
    tuned, writing = session.with_settings(tuning.settings), portion(progress, share, 1)
    written = tuned.export(out, lock_io=lock_io, progress=writing)
    return replace(result, export=written, scope=scope_of(session))


def _start(session: Session) -> Settings:
    return starting_points(session.experiment, session.settings)[1]


def _figures(score: Score) -> dict[str, float | None]:
    return {"sqnr_db": score.sqnr_db, "agreement": score.agreement, **figures(score.metric)}

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gatescope.edits.settings import Settings
from gatescope.errors import WriteError
from gatescope.export import ExportOptions, export
from gatescope.run.scoring import Score
from gatescope.tuning import Tuning, starting_points, tune
from gatescope.util.progress import portion
from gatescope_app.cli.export import say_report
from gatescope_app.cli.options import JsonFlag, Request, refuse_overwriting, with_request
from gatescope_app.cli.output import progress_bar, say, say_json, say_table


@with_request()
def command(
    request: Request,
    out: Annotated[Path, typer.Option(help="The .tflite file to write.")],
    lock_io: Annotated[
        bool, typer.Option("--lock-io", help="Keep the input and output quantization.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Search for a better quantization, and write the repaired model."""
    session, settings = request.open()
    refuse_overwriting(out, session)
    if out.suffix.lower() != ".tflite" or not out.parent.is_dir():
        raise WriteError(f"{out}: name a .tflite file in a folder that exists")
    experiment = session.experiment
    _, start = starting_points(experiment, settings)
    simulated = [p.layer.id for p in experiment.resolved(start) if p.layer.precision == "simulated"]
    obstacle = f"no runtime has the simulated quantization of {', '.join(simulated)}"
    if simulated:
        print(f"Searching for edits, but writing no file: {obstacle}.", file=sys.stderr)
    report = None
    with progress_bar() as progress:
        tuning = tune(experiment, settings, lock_io, portion(progress, 0.0, 0.9))
        if not simulated:
            options = ExportOptions(lock_io=lock_io)
            report = export(experiment, tuning.settings, out, options, portion(progress, 0.9, 1))
    if as_json:
        say_json(_as_data(tuning) | {"export": report and asdict(report)})
    else:
        _say_tuning(tuning)
        if report:
            say_report(report)
        else:
            _say_options(tuning.settings)
    if report is None:
        raise WriteError(f"{out}: not written, because {obstacle}")


def _say_options(settings: Settings) -> None:
    edits = (f"--set {name}={value}" for name, value in settings.edits.items())
    say(" ".join((f"To use the result: --precision {settings.precision}", *edits)))


def _say_tuning(tuning: Tuning) -> None:
    say(tuning.verdict, "bold")
    if tuning.accepted:
        rows = ((r.title, r.before, r.after, f"{r.worth_db:+.1f} dB") for r in tuning.repairs)
        say_table(("edit", "before", "after", "worth"), rows)
        before, after = tuning.before, tuning.after
        if after.accuracy is not None:
            say(
                f"Held-out accuracy: {before.accuracy:.1%} to {after.accuracy:.1%} "
                f"(reference {after.reference_accuracy:.1%})"
            )


def _figures(score: Score) -> dict[str, float | None]:
    return {"sqnr_db": score.sqnr_db, "agreement": score.agreement, "accuracy": score.accuracy}


def _as_data(tuning: Tuning) -> dict[str, object]:
    return {
        "accepted": tuning.accepted,
        "verdict": tuning.verdict,
        "before": _figures(tuning.before),
        "after": _figures(tuning.after),
        "repairs": [asdict(repair) for repair in tuning.repairs],
        "edits": dict(tuning.settings.edits),
        "trials": tuning.trials,
        "searched_sequences": tuning.searched_sequences,
        "held_out_sequences": len(tuning.before.error_energy),
    }

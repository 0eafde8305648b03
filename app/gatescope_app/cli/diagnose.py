import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gatescope.diagnosis import Diagnosis, diagnose, verdict
from gatescope.diagnosis.report import as_data, html_report
from gatescope.diagnosis.wording import as_options
from gatescope.errors import WriteError
from gatescope.findings import Finding
from gatescope.layers.metrics import format_db
from gatescope.run.experiment import opening_settings
from gatescope.util.files import write_atomically
from gatescope.util.progress import portion
from gatescope.util.text import percent
from gatescope_app.cli.exit_status import CHECK_FAILED
from gatescope_app.cli.options import JsonFlag, Request, refuse_overwriting, with_request
from gatescope_app.cli.output import progress_bar, say, say_json, say_notes, say_table
from gatescope_app.models.workspace_file import is_workspace

_LISTED_CAUSES = 10
_STYLES = {"error": "red", "warning": "yellow", "info": None}


def _finite(limit: float | None) -> float | None:
    if limit is not None and not math.isfinite(limit):
        raise typer.BadParameter("must be a finite number")
    return limit


@with_request()
def command(
    request: Request,
    html: Annotated[Path | None, typer.Option(help="Write a report with plots.")] = None,
    min_sqnr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Exit with 1 below this output SQNR.", callback=_finite),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how far the model is from its float reference, and why.

    A float file is diagnosed as an int8 what-if, unless `--precision` or `--reference` is given.
    """
    session, settings = request.open()
    experiment = session.experiment
    is_saved = request.model is not None and is_workspace(request.model)
    if not (request.precision or request.reference or is_saved):
        settings = replace(settings, precision=opening_settings(session.model).precision)
    if html is not None:
        refuse_overwriting(html, session)
        if html.is_dir() or not html.parent.is_dir():
            raise WriteError(f"{html}: name a file in a folder that exists")
    with progress_bar() as progress:
        diagnosis = diagnose(experiment, settings, portion(progress, 0, 0.95))
        if html is not None:
            page = html_report(experiment, diagnosis, portion(progress, 0.95, 1))
            write_atomically(html, page.encode(errors="replace"))
    passed = min_sqnr is None or diagnosis.sqnr_db >= min_sqnr
    state = "carry" if experiment.carry else "reset"
    if as_json:
        data = {"input": experiment.data.name, "generated": experiment.data.generated}
        say_json(as_data(diagnosis) | data | {"state": state, "passed": passed, "html": html})
    else:
        say(f"{session.name} on {experiment.data.name}: {diagnosis.label} | state: {state}")
        _say_diagnosis(diagnosis)
        if html is not None:
            say(f"Wrote {html}")
        if not passed:
            say(f"Failed: {diagnosis.sqnr_db:.2f} dB is below the limit of {min_sqnr:g} dB.", "red")
    if not passed:
        raise typer.Exit(CHECK_FAILED)


def _say_diagnosis(diagnosis: Diagnosis) -> None:
    first, *others = verdict(diagnosis)
    say(f"\n{first}", "bold")
    say("".join(f"{line}\n" for line in others))
    if diagnosis.causes:
        _say_causes(diagnosis)
    if len(diagnosis.layers) > 1:
        rows = (
            (f"layer{e.layer}", *map(format_db, (e.total_db, e.own_db, e.inherited_db)))
            for e in diagnosis.layers
        )
        say_table(("output of", "in all", "its own", "inherited"), rows)
        say()
    for finding in diagnosis.findings:
        _say_finding(finding)
    say_notes(diagnosis.notes)


def _say_causes(diagnosis: Diagnosis) -> None:
    attribution = diagnosis.attribution
    rows = (
        (
            cause.title + " (partly hidden by errors upstream)" * cause.hidden_by_upstream,
            format_db(cause.alone_db),
            format_db(cause.without_db),
        )
        for cause in diagnosis.causes[:_LISTED_CAUSES]
    )
    say_table(("cause", "SQNR with it alone", "without it"), rows)
    say(
        f"All {len(diagnosis.causes)} together give {format_db(attribution.simulated_db)}, which "
        f"leaves {percent(attribution.unexplained)} of the real error unexplained.\n"
    )


def _say_finding(finding: Finding) -> None:
    say(f"{finding.severity}: {finding.message}", _STYLES[finding.severity])
    if finding.severity != "info":
        say(f"  {finding.remedy}")
        if finding.fix:
            say(f"  Fix: {' '.join(as_options(finding))}")

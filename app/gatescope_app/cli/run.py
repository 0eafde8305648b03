from pathlib import Path
from typing import Annotated

import typer

from gatescope.compatibility import static_findings
from gatescope.export.trace_file import write_trace
from gatescope_app.cli.options import JsonFlag, Request, refuse_overwriting, with_request
from gatescope_app.cli.output import progress_bar, say, say_json, say_notes


@with_request()
def command(
    request: Request,
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    signals: Annotated[
        str | None,
        typer.Option(help="Write only these, as in `cell,layer1_output,model_output0`."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write every signal at every step."""
    session, settings = request.open()
    refuse_overwriting(out, session)
    experiment = session.experiment
    variant = experiment.variant(settings)
    wanted = None if signals is None else [name.strip() for name in signals.split(",")]
    with progress_bar() as progress:
        shapes = write_trace(out, experiment, variant, wanted, progress)
    state = "carry" if experiment.carry else "reset"
    defects = (
        f"layer{finding.layer}: {finding.message} {finding.remedy}"
        for finding in static_findings(variant.resolved)
        if finding.severity != "info"
    )
    notes = (*session.model.notes, *experiment.data.notes, *variant.notes, *defects)
    if as_json:
        summary = {"out": out, "label": variant.label, "what_if": variant.what_if, "state": state}
        data = {"input": session.data.name, "generated": session.data.generated}
        say_json(summary | data | {"notes": notes, "arrays": shapes})
        return
    say(f"{session.name} on {session.data.name}: {variant.label} | state: {state}")
    say_notes(notes)
    say(f"Wrote {len(shapes)} arrays to {out}")

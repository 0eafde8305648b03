from pathlib import Path
from typing import Annotated

import typer

from gatescope.api.arguments import Arguments
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result
from gatescope_app.exit_status import CHECK_FAILED


@with_arguments()
def command(
    arguments: Arguments,
    html: Annotated[Path | None, typer.Option(help="Write a report with plots.")] = None,
    min_sqnr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Exit with 1 below this output SQNR."),
    ] = None,
    max_drop: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help="Exit with 1 if accuracy falls by more points, or RMSE rises by more per cent.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how far the model is from its float reference, and why.

    A float file is diagnosed as an int8 what-if, unless `--precision` or `--reference` is given.
    """
    with progress_bar() as progress:
        result = session_for(arguments).diagnose(
            html=html, min_sqnr=min_sqnr, max_drop=max_drop, progress=progress
        )
    say_result(result, as_json)
    if not result.passed:
        raise typer.Exit(CHECK_FAILED)

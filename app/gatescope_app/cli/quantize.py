from pathlib import Path
from typing import Annotated

import typer

from gatescope.api.arguments import Arguments
from gatescope.export.quantized.request import PortType
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result
from gatescope_app.exit_status import CHECK_FAILED

_MIN_SQNR_HELP = "Spend bytes until held-out data reaches this many dB; exit 1 if it cannot."
_KEEP_FLOAT_HELP = "Leave a .tflite operator in float if it cannot be written in integers."


@with_arguments()
def command(
    arguments: Arguments,
    out: Annotated[Path, typer.Option(help="A .tflite file, or a .cc file with its header.")],
    min_sqnr: Annotated[float | None, typer.Option(metavar="DB", help=_MIN_SQNR_HELP)] = None,
    streaming: Annotated[
        bool, typer.Option("--streaming", help="One step a call, with the states as ports.")
    ] = False,
    io: Annotated[PortType | None, typer.Option(help="The type of the ports.")] = None,
    keep_float: Annotated[bool, typer.Option("--keep-float", help=_KEEP_FLOAT_HELP)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the whole model as one integer file: portable (the default) or int8."""
    with progress_bar() as progress:
        result = session_for(arguments).quantize(
            out,
            min_sqnr=min_sqnr,
            streaming=streaming,
            io=io,
            keep_float=keep_float,
            progress=progress,
        )
    say_result(result, as_json)
    if not result.passed:
        raise typer.Exit(CHECK_FAILED)

import sys
from pathlib import Path
from typing import Annotated

import typer

from gatescope.api.arguments import Arguments
from gatescope.api.jobs.tune import NotWrittenError, obstacle_to_writing, scope_of
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result


@with_arguments()
def command(
    arguments: Arguments,
    out: Annotated[Path, typer.Option(help="The .tflite file to write.")],
    lock_io: Annotated[
        bool, typer.Option("--lock-io", help="Keep the input and output quantization.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Search for a better quantization, and write the repaired model."""
    session = session_for(arguments)
    if obstacle := obstacle_to_writing(session):
        print(f"Searching for edits, but writing no file: {obstacle}.", file=sys.stderr)
    elif scope := scope_of(session):
        print(scope, file=sys.stderr)
    try:
        with progress_bar() as progress:
            result = session.tune(out, lock_io=lock_io, progress=progress)
    except NotWrittenError as error:
        say_result(error.result, as_json)
        raise
    say_result(result, as_json)

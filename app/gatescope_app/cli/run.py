from pathlib import Path
from typing import Annotated

import typer

from gatescope.api.arguments import Arguments
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result


@with_arguments()
def command(
    arguments: Arguments,
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    signals: Annotated[
        str | None,
        typer.Option(help="Write only these, as in `cell,layer1_output,model_output0`."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write every signal at every step."""
    with progress_bar() as progress:
        result = session_for(arguments).run(out, signals=signals, progress=progress)
    say_result(result, as_json)

from pathlib import Path
from typing import Annotated

import typer

from gatescope.api.arguments import Arguments
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result

_OUT_HELP = "A .tflite or .onnx model, a .json operator, or golden vectors as .npz, .csv or .h."


@with_arguments()
def command(
    arguments: Arguments,
    out: Annotated[Path, typer.Option(help=_OUT_HELP)],
    layer: Annotated[int | None, typer.Option(help="Write this layer alone.", min=0)] = None,
    sequence: Annotated[int, typer.Option(help="The sequence for golden vectors.", min=0)] = 0,
    lock_io: Annotated[
        bool, typer.Option("--lock-io", help="Keep the input and output quantization.")
    ] = False,
    fuse: Annotated[bool, typer.Option(help="Replace LSTM loops by the fused operator.")] = True,
    overwrite_source: Annotated[
        bool, typer.Option("--overwrite-source", help="Let --out be the model itself.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the edited model, one layer or golden vectors."""
    with progress_bar() as progress:
        result = session_for(arguments).export(
            out,
            layer=layer,
            sequence=sequence,
            lock_io=lock_io,
            fuse=fuse,
            overwrite_source=overwrite_source,
            progress=progress,
        )
    say_result(result, as_json)

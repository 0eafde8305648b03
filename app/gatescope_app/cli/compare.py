from pathlib import Path
from typing import Annotated, Any

import typer

from gatescope.api.arguments import Arguments
from gatescope.comparison.dump.options import Layout, Meaning, RawType
from gatescope.data.options import Decimal, Delimiter
from gatescope_app.cli.options import JsonFlag, TargetChoice, session_for, with_arguments
from gatescope_app.cli.output import progress_bar, say_result
from gatescope_app.exit_status import CHECK_FAILED

_REAL_HELP = "Run the file in LiteRT, ONNX Runtime, or with `--runtime tflm` TFLite Micro."
_TOLERANCE_HELP = "For floats. Default: 1e-4; float16 2e-3; hybrid 2e-2."


def _of_dump(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="Reading the dump", **more)


@with_arguments()
def command(
    arguments: Arguments,
    against: Annotated[
        TargetChoice | None, typer.Option(help="Another runtime's arithmetic.")
    ] = None,
    real: Annotated[bool, typer.Option("--real", help=_REAL_HELP)] = False,
    dump: Annotated[
        Path | None, typer.Option(help="Values from a device: .npz, .npy, CSV or raw binary.")
    ] = None,
    tolerance: Annotated[float | None, typer.Option(help=_TOLERANCE_HELP)] = None,
    signal: Annotated[str | None, _of_dump("As in `cell` or `model_output0`.")] = None,
    layer: Annotated[int | None, _of_dump("The layer that it comes from.", min=0)] = None,
    dtype: Annotated[RawType | None, _of_dump("The type of raw, little-endian values.")] = None,
    layout: Annotated[Layout | None, _of_dump("The order of its values.")] = None,
    values: Annotated[Meaning | None, _of_dump("Integer codes, or real values.")] = None,
    sequence: Annotated[int, _of_dump("The input's sequence at which it starts.", min=0)] = 0,
    dump_delimiter: Annotated[Delimiter, _of_dump("What separates a table's columns.")] = "auto",
    dump_decimal: Annotated[Decimal, _of_dump("A table's decimal mark.")] = "auto",
    dump_encoding: Annotated[str, _of_dump("A table's text encoding.")] = "utf-8",
    as_json: JsonFlag = False,
) -> None:
    """Find the first value that differs from another runtime's, or from a device's."""
    with progress_bar() as progress:
        result = session_for(arguments).compare(
            against,
            real=real,
            dump=dump,
            tolerance=tolerance,
            progress=progress,
            signal=signal,
            layer=layer,
            dtype=dtype,
            layout=layout,
            values=values,
            sequence=sequence,
            dump_delimiter=dump_delimiter,
            dump_decimal=dump_decimal,
            dump_encoding=dump_encoding,
        )
    say_result(result, as_json)
    if not result.agree:
        raise typer.Exit(CHECK_FAILED)

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gatescope.comparison import (
    Comparison,
    DumpOptions,
    compare_dump,
    compare_real,
    compare_runtimes,
    wording,
)
from gatescope.comparison.dump.options import Layout, Meaning, RawType
from gatescope.data import ImportOptions
from gatescope.data.options import Decimal, Delimiter
from gatescope.errors import DataError
from gatescope_app.cli.exit_status import CHECK_FAILED
from gatescope_app.cli.options import JsonFlag, Request, with_request
from gatescope_app.cli.output import progress_bar, say, say_json, say_notes, say_table

_Runtime = Literal["litert", "tflm", "nnapi", "armnn"]
_REAL_HELP = "Run the file in LiteRT, ONNX Runtime, or with `--runtime tflm` TFLite Micro."
_TOLERANCE_HELP = "For floats. Default: 1e-4; float16 2e-3; hybrid 2e-2."


def _of_dump(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="Reading the dump", **more)


@with_request()
def command(
    request: Request,
    against: Annotated[_Runtime | None, typer.Option(help="Another runtime's arithmetic.")] = None,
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
    text = ImportOptions(delimiter=dump_delimiter, decimal=dump_decimal, encoding=dump_encoding)
    options = DumpOptions(signal, layer, dtype, layout, values, sequence, text)
    if (against is not None) + real + (dump is not None) != 1:
        raise DataError("compare needs exactly one of --against RUNTIME, --real and --dump FILE")
    if dump is None and options != DumpOptions():
        raise DataError("the options for reading a dump need --dump FILE")
    session, settings = request.open()
    experiment = session.experiment
    with progress_bar() as progress:
        if dump is not None:
            result = compare_dump(experiment, settings, dump, options, tolerance, progress)
        elif against is not None:
            result = compare_runtimes(experiment, settings, against, tolerance, progress)
        else:
            result = compare_real(experiment, settings, tolerance, progress)
    label, state = experiment.variant(settings).label, "carry" if experiment.carry else "reset"
    notes = (*session.model.notes, *session.data.notes, *result.notes)
    if as_json:
        summary = {"agree": result.agree, "verdict": wording.verdict(result), **asdict(result)}
        run = {"label": label, "state": state, "input": session.data.name, "notes": notes}
        say_json(summary | run | {"explanations": wording.explanations(result)})
    else:
        say(f"{session.name} on {session.data.name}: {label} | state: {state}")
        _say_comparison(result)
        say_notes(notes)
    if not result.agree:
        raise typer.Exit(CHECK_FAILED)


def _say_comparison(result: Comparison) -> None:
    for reading in result.readings:
        say(reading)
    say(wording.verdict(result), "bold")
    for sentence in (*wording.details(result), *wording.explanations(result)):
        say(sentence)
    for match in result.matches or ():
        options = (f"--{name} {value}" for name, value in asdict(match).items() if value)
        say(f"To run it that way, add {' '.join(options)}")
    say()
    say_table(wording.COLUMNS, map(wording.table_row, result.signals))
    say()
    say(wording.footnote(result), "dim")

"""What an import would give, for a dialog that shows it beside the model's shape."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatescope.data.dataset import Dataset
from gatescope.data.folders import data_files
from gatescope.data.layout import Layout, describe
from gatescope.data.loading import Location, load_data
from gatescope.data.options import ImportOptions
from gatescope.data.readers import kind_of, read_arrays, reading
from gatescope.data.tables import read_table
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import counted

PREVIEW_ROWS = 20
PREVIEW_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class ImportPreview:
    expected: str  # what the model takes, in words
    found: str = ""  # what the file holds, in words
    #: A table's own first rows; for other files, the first steps that the model would get.
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    arrays: tuple[str, ...] = ()  # the choices for `ImportOptions.array`
    groups: tuple[str, ...] = ("windows", "scaling")  # the groups of options that apply
    dataset: Dataset | None = None  # the result, unless there is an error
    signal: Array | None = None  # [time, features]: the start of the first sequence, in real values
    error: str | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return self.dataset.notes if self.dataset else ()


def preview(
    path: Location,
    model: Model,
    options: ImportOptions | None = None,
    labels: Location | None = None,
) -> ImportPreview:
    """Load the data, and describe the file even if that fails."""
    path, options, layout = Path(path), options or ImportOptions(), Layout.of(model)
    result = ImportPreview(layout.expected)
    with suppress(DataError), reading(path):  # loading meets the same error and reports it
        result = _described(result, path, options)
    try:
        dataset = load_data(path, model, options, labels)
    except DataError as error:
        return replace(result, error=str(error))
    signal = _first_steps(dataset, layout)
    if not result.rows:
        corner = signal[:PREVIEW_ROWS, :PREVIEW_COLUMNS]
        rows = tuple(tuple(f"{value:.5g}" for value in step) for step in corner)
        result = replace(result, columns=_titles([""] * corner.shape[1]), rows=rows)
    return replace(result, dataset=dataset, signal=signal)


def _titles(names: list[str]) -> tuple[str, ...]:
    return tuple(name or str(number) for number, name in enumerate(names, 1))


def _described(blank: ImportPreview, path: Path, options: ImportOptions) -> ImportPreview:
    kind = kind_of(path)
    if kind == "folder":
        files, _ = data_files(path)
        first = _described(blank, files[0], options)
        return replace(first, found=f"{counted(len(files), 'file')}; the first: {first.found}")
    if kind == "image":
        return replace(blank, found="an image")
    result = replace(blank, found=kind, groups=(kind, *blank.groups))
    if kind == "arrays":
        arrays = read_arrays(path)
        shapes = (f"{name} {describe(a.shape)} {a.dtype}".strip() for name, a in arrays.items())
        return replace(result, found=", ".join(shapes), arrays=tuple(filter(None, arrays)))
    if kind == "table":
        with suppress(DataError):  # its options must stay on offer, since they may be the cure
            table = read_table(path, options)
            return replace(
                result,
                found=f"{counted(len(table.rows), 'row')} of {counted(len(table.names), 'column')}",
                columns=_titles(list(table.names)),
                rows=tuple(tuple(row.cells) for row in table.rows[:PREVIEW_ROWS]),
            )
    return result


def _first_steps(dataset: Dataset, layout: Layout, most: int = 1000) -> Array:
    calls = dataset.groups[0][layout.port.name][: most if layout.streaming else 1]
    steps = layout.steps_of(calls)[:most]
    if layout.port.quantization is not None and steps.dtype.kind != "f":
        return layout.port.quantization.dequantize(steps)
    return steps.astype(np.float32)

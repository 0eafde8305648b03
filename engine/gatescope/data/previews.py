"""What an import would give, for a dialog that shows it beside the model's shape."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.data.audio_features import STAGES, kind_for
from gatescope.data.dataset import Dataset
from gatescope.data.fitting import reading
from gatescope.data.folders import at_one_rate, data_files
from gatescope.data.layout import Layout, describe
from gatescope.data.loading import Location, load_data
from gatescope.data.options import ImportOptions
from gatescope.data.readers import FileReader, read_arrays
from gatescope.data.tables import read_table
from gatescope.data.text import TypedText, takes_tokens
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import counted, visible

PREVIEW_ROWS = 20
PREVIEW_COLUMNS = 64
_PLOTTED_STEPS = 1000
_TEXT_GROUPS = ("text", "windows")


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
    front_end: Mapping[str, Any] = field(default_factory=dict)  # as in `Dataset`

    @property
    def notes(self) -> tuple[str, ...]:
        return self.dataset.notes if self.dataset else ()


def preview(
    given: Location | TypedText,
    model: Model,
    options: ImportOptions | None = None,
    labels: Location | None = None,
    inputs: Mapping[str, Path] | None = None,
    targets: Location | None = None,
    classes: Sequence[str] = (),
) -> ImportPreview:
    """Load the data, and describe the file even if that fails."""
    reader = FileReader(model, layout := Layout.of(model), options or ImportOptions())
    result = ImportPreview(layout.expected)
    if isinstance(given, TypedText):
        result = replace(result, found="text", groups=_TEXT_GROUPS)
    else:
        with suppress(DataError), reading(Path(given)):  # loading reports the same error
            result = _described(result, Path(given), reader)
    if targets or "table" in result.groups:
        result = replace(result, groups=(*result.groups, "targets"))
    try:
        dataset = load_data(given, model, options, labels, inputs, targets, classes)
    except DataError as error:
        if not isinstance(given, TypedText) and "arrays" in result.groups:
            result = _with_own_array(result, Path(given), reader.options.array)
        if isinstance(given, TypedText) or "audio" not in result.groups:
            return replace(result, error=str(error))
        return replace(_with_first_recording(result, Path(given), reader), error=str(error))
    result = replace(result, dataset=dataset, front_end=dataset.front_end)
    signal = _first_steps(dataset, layout)
    if tokens := dataset.tokens(0, model.graph.streaming)[:PREVIEW_COLUMNS]:
        ids = signal.argmax(1) if signal.shape[1] > 1 else signal[:, 0]
        pairs = zip(tokens, ids, strict=False)
        rows = tuple((visible(token), f"{number:.0f}") for token, number in pairs)
        return replace(result, columns=("token", "id"), rows=rows)
    return _with_steps(result, signal, dataset.axes.feature_names)


def _with_steps(result: ImportPreview, signal: Array, names: tuple[str, ...]) -> ImportPreview:
    if result.rows:
        return replace(result, signal=signal)
    corner = signal[:PREVIEW_ROWS, :PREVIEW_COLUMNS]
    rows = tuple(tuple(f"{value:.5g}" for value in step) for step in corner)
    columns = _titles(list(names[:PREVIEW_COLUMNS]) or [""] * corner.shape[1], first=0)
    return replace(result, columns=columns, rows=rows, signal=signal)


def _with_first_recording(result: ImportPreview, path: Path, reader: FileReader) -> ImportPreview:
    """With the first file's features, which help most while they do not fit yet."""
    try:
        with reading(path):
            paths = data_files(path, reader.options)[0] if path.is_dir() else [path]
            source = at_one_rate(paths, reader)[0].read(paths[0])
    except DataError:
        return result
    signal = np.array(source.blocks[0].values[0, :_PLOTTED_STEPS])
    return _with_steps(
        replace(result, front_end=source.front_end), signal, source.axes.feature_names
    )


def _with_own_array(result: ImportPreview, path: Path, chosen: str | None) -> ImportPreview:
    """With the start of the chosen or the largest array as the file has it, last axis across."""
    with suppress(DataError), reading(path):
        arrays = {n: a for n, a in read_arrays(path).items() if a.size and a.dtype.kind in "biuf"}
        if arrays:
            array = arrays.get(chosen or "", max(arrays.values(), key=np.size))
            width = array.shape[-1] if array.ndim > 1 else 1
            start = array.flat[: PREVIEW_ROWS * width].reshape(-1, width)
            return replace(_with_steps(result, start.astype(np.float64), ()), signal=None)
    return result


def _titles(names: list[str], first: int) -> tuple[str, ...]:
    """Features count from 0, as in the plots; a table's columns from 1, as its options do."""
    return tuple(name or str(number) for number, name in enumerate(names, first))


def _described(blank: ImportPreview, path: Path, reader: FileReader) -> ImportPreview:
    options = reader.options
    if takes_tokens(reader.layout, options):
        blank = replace(blank, groups=("text", *blank.groups))
    try:
        kind = reader.kind(path)
    except DataError:  # the option that is at fault must stay on offer
        return replace(blank, groups=(*blank.groups, "raw" if options.given("raw") else "table"))
    if kind == "folder":
        try:
            files, _ = data_files(path, options)
        except DataError:
            return replace(blank, groups=("raw", *blank.groups))
        first = _described(blank, files[0], reader)
        return replace(first, found=f"{counted(len(files), 'file')}; the first: {first.found}")
    if kind == "image":
        return replace(blank, found="an image")
    if kind == "text":
        table_group = ("table",) * (path.suffix.lower() != ".txt" or bool(options.given("table")))
        return replace(blank, found="text", groups=(*_TEXT_GROUPS, *table_group))
    if kind == "audio":
        from gatescope.data.audio import describe_audio

        stages = STAGES[kind_for(options, reader.layout)]
        return replace(blank, found=describe_audio(path), groups=(*stages, *blank.groups))
    result = replace(blank, found=kind, groups=(kind, *blank.groups))
    if kind == "raw":
        return replace(result, found=f"{counted(path.stat().st_size, 'byte')} with no header")
    if kind == "arrays":
        arrays = read_arrays(path)
        shapes = (f"{name} {describe(a.shape)} {a.dtype}".strip() for name, a in arrays.items())
        return replace(result, found=", ".join(shapes), arrays=tuple(filter(None, arrays)))
    if kind == "table":
        if path.suffix.lower() == ".txt":
            result = replace(result, groups=(*result.groups, "text"))  # for a one-hot model
        with suppress(DataError):  # its options must stay on offer, since they may be the cure
            table = read_table(path, options)
            return replace(
                result,
                found=f"{counted(len(table.rows), 'row')} of {counted(len(table.names), 'column')}",
                columns=_titles(list(table.names), first=1),
                rows=tuple(tuple(row.cells) for row in table.rows[:PREVIEW_ROWS]),
            )
    return result


def _first_steps(dataset: Dataset, layout: Layout) -> Array:
    calls = dataset.groups[0][layout.port.name][: _PLOTTED_STEPS if layout.streaming else 1]
    return layout.real_steps(calls)[:_PLOTTED_STEPS].copy()

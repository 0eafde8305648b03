"""From a file, a folder or arrays to a data set."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from gatescope.data.arrays import Arrays, named_arrays
from gatescope.data.calls import as_calls, sequence_calls
from gatescope.data.dataset import Dataset
from gatescope.data.fitting import assemble, calls_for, fit, located
from gatescope.data.folders import read_folder
from gatescope.data.labels import LABEL_ARRAYS, as_classes, flattened, read_labels
from gatescope.data.layout import Layout
from gatescope.data.options import ImportOptions
from gatescope.data.readers import (
    from_array,
    inputs_among,
    kind_of,
    read_arrays,
    read_file,
    reading,
)
from gatescope.data.shaping import scaled, shape
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.values import check_numbers, convert
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.layers.metrics import OVERFLOWING
from gatescope.util.text import counted

Location = str | PathLike[str]


def load_data(
    given: Location | Arrays,
    model: Model,
    options: ImportOptions | None = None,
    labels: Location | Array | None = None,
) -> Dataset:
    """Read input and fit it to the model. `Dataset.notes` says what was done to it."""
    options = options or ImportOptions()
    data = Path(given) if isinstance(given, str | PathLike) else given
    place = data if isinstance(data, Path) else "input"
    # With a file of labels, the label column is one of that file's.
    own_options = options if labels is None else replace(options, label_column=None)
    with reading(place):
        content, others, classes = _read(data, model, own_options)
    labels_place = place
    if isinstance(labels, np.ndarray):
        with reading(labels_place := "labels"):
            classes = flattened(labels)
    elif labels is not None:
        with reading(labels_place := Path(labels)):
            files = content.files if isinstance(content, RawInput) else []
            classes = read_labels(Path(labels), options, files)
    if isinstance(content, RawInput):
        if classes is not None and (blocks := _attached(content, classes)):
            content.blocks, classes = blocks, None
        with reading(place):
            content = _from_source(content, others, model, options)
    dataset = replace(content, name=data.name if isinstance(data, Path) else "the given arrays")
    dataset = replace(dataset, notes=(*dataset.notes, *_magnitude_notes(dataset)))
    try:
        with reading(labels_place):
            return _with_classes(dataset, classes, model)
    except DataError as error:
        if labels is not None or options.label_column is not None:
            raise
        # Labels that were only found, not asked for, must not keep the data from loading.
        return replace(dataset, labels=None, notes=(*dataset.notes, f"Labels left out: {error}."))


def _read(
    data: Path | Arrays, model: Model, options: ImportOptions
) -> tuple[RawInput | Dataset, Mapping[str, Array], Array | None]:
    """The main input, unless all inputs fit as they are; the other inputs; any array of labels."""
    if isinstance(data, list):
        return _from_list(data, Layout.of(model), options), {}, None
    if isinstance(data, Path) and (kind := kind_of(data)) != "arrays":
        return (read_folder if kind == "folder" else read_file)(data, model, options), {}, None
    arrays = read_arrays(data) if isinstance(data, Path) else named_arrays(data)
    classes = _take_labels(arrays, model, options)
    given, notes = inputs_among(arrays, model, options)
    layout = Layout.of(model)
    main = given.get(layout.port.name)
    reshapes = options.columns or options.transpose or options.window or options.hop
    if main is not None and (reshapes or not as_calls(main, layout)):
        source = from_array(given.pop(layout.port.name), layout, options)
        source.notes += notes
        return source, given, classes
    if main is not None and options.rescales:
        check_numbers(main)
        (main,), scaling_notes = scaled([main], layout.pooled_axes(main.ndim), options)
        given[layout.port.name], notes = main, (*notes, *scaling_notes)
    if main is not None and options.codes:
        given[layout.port.name] = convert(main, layout.port, codes=True)
    if main is not None:
        notes = (*notes, *_axis_notes(main, layout))
    dataset = fit(given, model)
    return replace(dataset, notes=(*notes, *dataset.notes)), {}, classes


def _from_list(sequences: list[Array], layout: Layout, options: ImportOptions) -> RawInput:
    whole = RawInput([])
    for number, sequence in enumerate(sequences):
        with located(f"sequence {number}"):
            part = from_array(sequence, layout, options)
        whole.blocks += part.blocks
        whole.divided |= part.divided
    return whole


def _take_labels(arrays: dict[str, Array], model: Model, options: ImportOptions) -> Array | None:
    """Remove and return the array of an .npz file that holds classes, if one does."""
    inputs = {port.name for port in model.graph.inputs} | {options.array}
    for name in LABEL_ARRAYS:
        if name in arrays and name not in inputs and len(arrays) > 1:
            if name == "y" and (arrays[name].dtype.kind == "f" or arrays[name].ndim != 1):
                continue  # as likely a regression target
            with suppress(DataError):  # otherwise it is ignored like any spare array
                classes = flattened(arrays[name])
                del arrays[name]
                return classes
    return None


def _attached(source: RawInput, classes: Array) -> list[EqualSequences] | None:
    """The blocks with their labels, if there is one for each sequence or for each step."""
    if len(classes) == source.sequences:
        ends = np.cumsum([len(block.values) for block in source.blocks])
        parts = np.split(classes, ends[:-1])
        return [block.labelled(part) for block, part in zip(source.blocks, parts, strict=True)]
    if source.sequences == 1 and len(classes) == source.blocks[0].values.shape[1]:
        return [EqualSequences(source.blocks[0].values, classes[None])]
    return None


def _from_source(
    source: RawInput, others: Mapping[str, Array], model: Model, options: ImportOptions
) -> Dataset:
    layout = Layout.of(model)
    port = layout.port
    whole = source.blocks[0].values.dtype.kind in "iu" and not options.rescales
    zero = port.quantization.zero_point if port.quantization and (whole or options.codes) else 0
    source = shape(source, layout, options, zero)
    values = [convert(block.values, port, options.codes) for block in source.blocks]
    calls = {port.name: sequence_calls(values, layout), **calls_for(others, model)}
    lengths = [array.shape[1] for array in values]
    steps = f"{min(lengths):,} to " * (min(lengths) < max(lengths)) + counted(max(lengths), "step")
    summary = (
        f"Read as {counted(source.sequences, 'sequence')} of {steps} "
        f"of {counted(values[0].shape[2], 'feature')}."
    )
    notes = (*source.notes, summary, *_range_notes(values, layout))
    labels = [block.labels[:, -1] for block in source.blocks if block.labels is not None]
    dataset = assemble(calls, model, "", notes)
    return replace(dataset, labels=np.concatenate(labels) if len(labels) == len(values) else None)


def _range_notes(values: list[Array], layout: Layout) -> tuple[str, ...]:
    """A warning for real values that look like codes, or like unscaled data."""
    quantization = layout.port.quantization
    if quantization is None or values[0].dtype.kind != "f":
        return ()
    low, high = quantization.real_range
    margin = (high - low) / 2
    if not any(x.min() < low - margin or x.max() > high + margin for x in values):
        return ()
    return (
        f"Some values lie far outside the input's range of {low:.4g} to {high:.4g}. Use --codes "
        "if they are integer codes, or --scaling or --gain if the model expects scaled data.",
    )


def _axis_notes(array: Array, layout: Layout) -> tuple[str, ...]:
    """Says which axis was taken for time, if the batch's would fit as well."""
    extra = array.ndim - len(layout.port.shape)
    if layout.batch_axis is None or layout.time_axis is None or extra < 0:
        return ()
    batch, time = extra + layout.batch_axis, extra + layout.time_axis
    rows, steps = array.shape[batch], array.shape[time]
    if min(rows, steps) == 1 or not as_calls(array.swapaxes(batch, time), layout):
        return ()
    return (
        f"Axis {batch} was read as {rows:,} sequences and axis {time} as {steps:,} steps, as the "
        "model orders them. They would fit the other way round too; if that is meant, swap them.",
    )


def _magnitude_notes(dataset: Dataset) -> tuple[str, ...]:
    arrays = (x for group in dataset.groups for x in group.values() if x.dtype.kind == "f")
    peak = max((max(-float(x.min()), float(x.max())) for x in arrays if x.size), default=0.0)
    if peak < OVERFLOWING:
        return ()
    return (
        f"The input reaches {peak:.3g}, so large that float32 arithmetic on it overflows. "
        "Look for a marker of missing values, or a wrong dtype.",
    )


def _with_classes(dataset: Dataset, labels: Array | None, model: Model) -> Dataset:
    labels = dataset.labels if labels is None else labels
    if labels is None:
        return dataset
    usual, other = (
        dataset.episodes(carry) * dataset.rows
        for carry in (model.graph.streaming, not model.graph.streaming)
    )
    if len(labels) != usual and not (len(labels) == other and model.graph.streaming):
        raise DataError(
            f"it has {counted(len(labels), 'label')}, but the input has "
            f"{counted(usual, 'sequence')}"
        )
    classes, notes = as_classes(labels)
    return replace(dataset, labels=classes, notes=(*dataset.notes, *notes))

"""From files, a folder, text or arrays to a data set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.data.answers import GivenAnswers, truth_of, with_class_names, with_truth
from gatescope.data.arrays import Arrays, named_arrays
from gatescope.data.audio_features import STAGES
from gatescope.data.calls import PortCalls, as_calls, sequence_calls
from gatescope.data.dataset import Dataset
from gatescope.data.fitting import assemble, calls_for, located, reading
from gatescope.data.folders import read_folder
from gatescope.data.labels import LABEL_ARRAYS, UnplacedNamesError
from gatescope.data.layout import Layout, main_port
from gatescope.data.options import ImportOptions, flag
from gatescope.data.readers import FileReader, from_array, inputs_among, read_arrays
from gatescope.data.shaping import scaled, shape
from gatescope.data.source import RawInput
from gatescope.data.targets import looking_ahead
from gatescope.data.text import TypedText, from_text
from gatescope.data.truth import AnswerForm
from gatescope.data.values import check_numbers, convert, integers_read
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.layers import Array
from gatescope.layers.metrics import OVERFLOWING
from gatescope.util.text import counted, quoted

Location = str | PathLike[str]
_FOR_TABLES_ONLY = ("label_column", "sequence_column", "delimiter", "header")


def load_data(
    given: Location | TypedText | Arrays,
    model: Model,
    options: ImportOptions | None = None,
    labels: Location | Array | None = None,
    inputs: Mapping[str, Path] | None = None,
    targets: Location | Array | None = None,
    classes: Sequence[str] = (),
) -> Dataset:
    """Read input and fit it to the model. `Dataset.notes` says what was done to it.

    `inputs` has a file for each further input, by its name or its number.
    """
    options = options or ImportOptions()
    data = Path(given) if isinstance(given, str | PathLike) else given
    further, beside = files_by_input(inputs or {}, model), {}
    if (main := main_port(model).name) in further:
        if not isinstance(data, dict) or main in data:
            raise DataError(f"input '{main}' is given twice")
        beside = {input_named(name, model).name: array for name, array in data.items()}
        data = further.pop(main)
    place = data if isinstance(data, Path) else "text" if isinstance(data, TypedText) else "input"
    _check_one_task(options, labels is not None, targets is not None)
    # With a file of labels or targets, a chosen column is one of that file's.
    is_apart = labels is not None or targets is not None
    own_options = replace(options, label_column=None, target_column=None) if is_apart else options
    reader = FileReader(model, Layout.of(model), own_options)
    if options.vocabulary:
        reader.tokenizer.ids  # noqa: B018 (read first, so that its errors name that file alone)
    others, other_notes = _further_calls({**beside, **further}, model, options)
    with reading(place):
        content, answers = _read(data, reader, others, other_notes)
    is_table = isinstance(content, RawInput) and content.is_table
    form, answers_place = AnswerForm.of(model), place
    for role, own in (("labels", labels), ("targets", targets)):
        if own is not None:
            own = own if isinstance(own, np.ndarray) else Path(own)
            read = GivenAnswers.of_labels if role == "labels" else GivenAnswers.of_targets
            with reading(answers_place := own if isinstance(own, Path) else role):
                answers = read(own, options, form, getattr(content, "files", ()))
    if isinstance(content, RawInput):
        with reading(answers_place):
            answers = _attach(content, answers, form, options)
        with reading(place):
            content = _from_source(content, others, reader)
    name = data.name if isinstance(data, Path) else "the given arrays"
    dataset = replace(
        content,
        name=quoted(" ".join(data.text.split())) if isinstance(data, TypedText) else name,
        notes=(
            *content.notes,
            *other_notes,
            *_unused_notes(content, own_options, is_table),
            *_magnitude_notes(content),
        ),
    )
    if options.vocabulary and not dataset.front_end.keys() & {"tokens", "audio"}:
        # It names the ids of an array or a table.
        dataset = replace(dataset, axes=reader.tokenizer.axes())
    truth, dataset = dataset.truth, with_class_names(replace(dataset, truth=None), model, classes)
    is_asked = is_apart or options.label_column or options.given("targets")
    try:
        with reading(answers_place):
            truth = answers.paired(dataset, model) if answers else truth
            if (truth is None or truth.is_classes) and (unused := options.given("targets")):
                raise DataError(
                    f"{flag(next(iter(unused)))} needs targets: a column of a table, or --targets"
                )
            return with_truth(dataset, truth, model, options) if truth else dataset
    except DataError as error:
        if is_asked and not isinstance(error.__cause__, UnplacedNamesError):
            raise
        # Labels that were only found, or only lack an order, must not keep the data from loading.
        what = "Targets" if answers and answers.noun == "target" else "Labels"
        return replace(dataset, notes=(*dataset.notes, f"{what} left out: {error}."))


def _check_one_task(options: ImportOptions, has_labels: bool, has_targets: bool) -> None:
    if (has_labels or options.label_column) and (has_targets or options.target_column):
        raise DataError("labels are for classes and targets for regression; give one of them")


def _attach(
    source: RawInput, answers: GivenAnswers | None, form: AnswerForm, options: ImportOptions
) -> GivenAnswers | None:
    """Put answers on the source before it is cut, if they fit it; if not, they are returned."""
    if answers and (blocks := answers.attached(source)):
        source.blocks, source.axes = blocks, replace(source.axes, target_names=answers.names)
        answers = None
    elif answers:
        source.blocks = [replace(block, answers=None, each_step=False) for block in source.blocks]
    has_targets = any(b.answers is not None and b.answers.ndim > 2 for b in source.blocks)
    if has_targets or (options.horizon and answers):
        looking_ahead(source, form, options)
    return answers


def input_named(name: str, model: Model) -> Port:
    """The input with this name, signature name or number (from 1). "" is the main one."""
    if not name:
        return main_port(model)
    ports = model.graph.inputs
    named = (port for port in ports if name in (port.name, port.alias))
    numbered = (port for number, port in enumerate(ports, 1) if name == str(number))
    if port := next(named, None) or next(numbered, None):
        return port
    known = ", ".join(quoted(port.name) for port in ports)
    raise DataError(f"the model has no input {quoted(name)}; it has {known}")


def files_by_input(files: Mapping[str, Path], model: Model) -> dict[str, Path]:
    """The files under their inputs' own names."""
    found: dict[str, Path] = {}
    for key, path in files.items():
        with reading(path):
            if (name := input_named(key, model).name) in found:
                raise DataError(f"input '{name}' is given twice")
        found[name] = path
    return found


def holds_tokens(
    data: Path | TypedText | Arrays, direct: Model, embedded: Model, options: ImportOptions
) -> bool:
    """Whether input is for the model that takes token ids, not for its twin that takes floats."""

    def fits(model: Model) -> bool:
        with suppress(DataError):
            return bool(load_data(data, model, options))
        return False

    if isinstance(data, TypedText) or options.given("text"):
        return True
    if isinstance(data, list):
        return all(x.dtype.kind in "iu" and x.ndim == 1 for x in data)
    with suppress(DataError), reading("input"):  # loading reports it
        reader = FileReader(embedded, Layout.of(embedded), options)
        if (kind := reader.kind(data) if isinstance(data, Path) else "arrays") == "text":
            return True
        if kind == "arrays":
            arrays = read_arrays(data) if isinstance(data, Path) else named_arrays(data)
            if all(x.dtype.kind in "iu" and x.ndim < 3 for x in arrays.values()):
                return True
    return not fits(direct) and fits(embedded)


def _further_calls(
    given: Mapping[str, Path | Array], model: Model, options: ImportOptions
) -> tuple[dict[str, PortCalls], list[str]]:
    """The inputs besides the main one. They share its audio, text and window options."""
    shared = options.given(*STAGES["mfcc"], "text", "windows")
    options = replace(ImportOptions(**shared), encoding=options.encoding, transpose=False)
    calls, notes = {}, []
    for name, each in given.items():
        layout = Layout.of(model, input_named(name, model))
        # An input without a time axis has one value for each sequence, and is not cut.
        is_static = layout.port.time_axis is None and len(layout.port.shape) < 3
        own = replace(options, window=None, hop=None) if is_static else options
        reader = FileReader(model, layout, own)
        with reading(each if isinstance(each, Path) else f"input '{name}'"):
            calls[name], said = _calls_of(each, reader)
        source = [f"Input '{name}' comes from {each.name}."] if isinstance(each, Path) else []
        notes += [" ".join((*source, *said))] if source or said else []
    return calls, notes


def _calls_of(given: Path | Array, reader: FileReader) -> tuple[PortCalls, list[str]]:
    layout, options = reader.layout, reader.options
    if isinstance(given, Path) and (kind := reader.kind(given)) != "arrays":
        source = read_folder(given, reader) if kind == "folder" else reader.read(given)
    else:
        array = reader.array_of(given) if isinstance(given, Path) else given
        if not (options.window or options.hop) and as_calls(array, layout):
            (array,), notes = integers_read([array], layout.port, codes=False)
            return calls_for({layout.port.name: array}, reader.model)[layout.port.name], notes
        source = from_array(array, layout, options)
    source, values = _fitted(source, reader)
    return sequence_calls(values, layout), source.notes


def _read(
    data: Path | TypedText | Arrays,
    reader: FileReader,
    others: dict[str, PortCalls],
    notes: list[str],
) -> tuple[RawInput | Dataset, GivenAnswers | None]:
    """The main input, unless all inputs fit as they are; and any labels or targets beside it.

    The further inputs that come with it are added to `others`, and remarks on them to `notes`.
    """
    model, layout, options = reader.model, reader.layout, reader.options
    if isinstance(data, TypedText):
        return from_text(data.text, reader.tokenizer), None
    if isinstance(data, list):
        return _from_list(data, layout, options), None
    if isinstance(data, Path) and (kind := reader.kind(data)) != "arrays":
        return read_folder(data, reader) if kind == "folder" else reader.read(data), None
    arrays = read_arrays(data) if isinstance(data, Path) else named_arrays(data)
    answers = _take_answers(arrays, model, options)
    given, ignored = inputs_among(arrays, model, options)
    if twice := next((name for name in given if name in others), None):
        raise DataError(f"input '{twice}' is given twice")
    main = given.get(layout.port.name)
    for port in model.graph.inputs:
        if port.name in given and port is not layout.port:
            (given[port.name],), said = integers_read([given[port.name]], port, options.codes)
            notes += said
    reshapes = options.columns or options.transpose or options.window or options.hop
    reshapes = reshapes or options.horizon is not None
    if main is not None and (reshapes or not as_calls(main, layout)):
        source = from_array(given.pop(layout.port.name), layout, options)
        source.notes += ignored
        others |= calls_for(given, model)
        return source, answers
    front_end: dict[str, Any] = {}
    said = []
    if main is not None:
        if options.rescales:
            check_numbers(main)
            (main,), said, front_end = scaled([main], layout.pooled_axes(main.ndim), options)
        else:
            (main,), said = integers_read([main], layout.port, options.codes)
        given[layout.port.name] = convert(main, layout.port, codes=True) if options.codes else main
        said += _axis_notes(main, layout)
    dataset = assemble(calls_for(given, model) | others, model, "", (*ignored, *said))
    return replace(dataset, front_end=front_end), answers


def _unused_notes(dataset: Dataset, options: ImportOptions, is_table: bool) -> Iterator[str]:
    """Options for a kind of input that this is not."""
    unused = [flag(name) for name in options.given("table") if name in _FOR_TABLES_ONLY]
    if unused and not is_table:
        yield f"The main input is not a table, so it makes no use of {', '.join(unused)}."
    for kind, key, groups in (("audio", "audio", STAGES["mfcc"]), ("text", "tokens", ("text",))):
        unused = [flag(name) for name in options.given(*groups)]
        if "audio" not in dataset.front_end and "--vocabulary" in unused:
            unused.remove("--vocabulary")
        if unused and key not in dataset.front_end:
            yield f"The main input is not {kind}, so it makes no use of {', '.join(unused)}."
        if options.transpose and key in dataset.front_end:
            yield f"The main input is {kind}, so it makes no use of --transpose."


def _from_list(sequences: list[Array], layout: Layout, options: ImportOptions) -> RawInput:
    whole = RawInput([])
    for number, sequence in enumerate(sequences):
        with located(f"sequence {number}"):
            part = from_array(sequence, layout, options)
        whole.blocks += part.blocks
        whole.divided |= part.divided
    return whole


def _take_answers(
    arrays: dict[str, Array], model: Model, options: ImportOptions
) -> GivenAnswers | None:
    """Remove and return the array of an .npz file that holds classes or targets, if one does."""
    inputs = {port.name for port in model.graph.inputs} | {options.array}
    form = AnswerForm.of(model)
    for name in (*LABEL_ARRAYS, "targets"):
        if name in arrays and name not in inputs and len(arrays) > 1:
            if name == "y" and (arrays[name].dtype.kind == "f" or arrays[name].ndim != 1):
                continue  # it may be either
            read = GivenAnswers.of_targets if name == "targets" else GivenAnswers.of_labels
            with suppress(DataError):  # otherwise it is ignored like any spare array
                answers = read(arrays[name], options, form, ())
                del arrays[name]
                return answers
    return None


def _fitted(source: RawInput, reader: FileReader) -> tuple[RawInput, list[Array]]:
    """The source, scaled and cut; and its blocks' values as the input takes them."""
    layout, options, port = reader.layout, reader.options, reader.layout.port
    if source.is_text:
        tokenizer = reader.tokenizer
        source.notes += tokenizer.notes()
        source.axes, source.front_end = tokenizer.axes(), tokenizer.parameters()
    if not options.rescales:
        arrays, notes = integers_read([b.values for b in source.blocks], port, options.codes)
        source.blocks = [replace(b, values=a) for a, b in zip(arrays, source.blocks, strict=True)]
        source.notes += notes
    whole = source.blocks[0].values.dtype.kind in "iu" and not options.rescales
    zero = port.quantization.zero_point if port.quantization and (whole or options.codes) else 0
    each_step = AnswerForm.of(reader.model).each_step
    source = shape(source, layout, options, source.padding or zero, each_step)
    return source, [convert(block.values, port, options.codes) for block in source.blocks]


def _from_source(source: RawInput, others: Mapping[str, PortCalls], reader: FileReader) -> Dataset:
    model, layout = reader.model, reader.layout
    source, values = _fitted(source, reader)
    calls = {layout.port.name: sequence_calls(values, layout), **others}
    lengths = [array.shape[1] for array in values]
    steps = f"{min(lengths):,} to " * (min(lengths) < max(lengths)) + counted(max(lengths), "step")
    summary = (
        f"Read as {counted(source.sequences, 'sequence')} of {steps} "
        f"of {counted(values[0].shape[2], 'feature')}."
    )
    notes = (*source.notes, summary, *_range_notes(values, layout))
    dataset = assemble(calls, model, "", notes)
    dataset = replace(dataset, axes=source.axes, front_end=source.front_end)
    return replace(dataset, truth=truth_of(source.blocks, layout))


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
        "if they are integer codes, or --scaler or --gain if the model expects scaled data.",
    )


def _axis_notes(array: Array, layout: Layout) -> tuple[str, ...]:
    """Says which axis was taken for time, if the batch's would fit as well."""
    extra = array.ndim - len(layout.port.shape)
    has_no_rows = layout.batch_axis is None and layout.time_axis == extra == 0
    if has_no_rows and array.ndim == 3 and min(array.shape[:2]) > 1:
        return (
            f"The model steps along axis 0, so this is one sequence of {len(array):,} steps. If "
            "that axis holds sequences, the model has batch and time swapped: check batch_first.",
        )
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

"""Fitting named arrays to a model's inputs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gatescope.data.calls import PortCalls, as_calls, as_sequences, sequence_calls
from gatescope.data.dataset import Dataset
from gatescope.data.layout import Layout, describe, main_port
from gatescope.data.values import convert
from gatescope.errors import DataError, GatescopeError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.graph.program import Port, Values
from gatescope.layers import Array


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place, such as a file or an array, before the message of any `DataError`."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from error


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file in any error that its content or the system causes."""
    try:
        yield
    except GatescopeError as error:
        raise DataError(f"{path}: {error}") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise DataError(f"{path}: there is not enough memory to hold it") from error


def fit(arrays: Values | Array, model: Model, name: str = "") -> Dataset:
    """Divide arrays into the model's calls. A lone array goes to the main input."""
    given, notes = assign(arrays if isinstance(arrays, Mapping) else {"": arrays}, model)
    return assemble(calls_for(given, model), model, name, notes)


def calls_for(given: Values, model: Model) -> dict[str, PortCalls]:
    ports = [port for port in model.graph.inputs if port.name in given]
    # Rows can become calls only if every input can be cut the same way.
    split_rows = all(port.batch_axis is not None or None not in port.shape for port in ports)
    calls = {}
    for port in ports:
        layout = Layout.of(model, port)
        with located(f"input '{port.name}'"):
            array = convert(np.asarray(given[port.name]), port)
        calls[port.name] = as_calls(array, layout, split_rows) or sequence_calls(
            [as_sequences(array, layout)], layout
        )
    return calls


def assign(arrays: Values, model: Model) -> tuple[dict[str, Array], tuple[str, ...]]:
    """The array for each input that has one, and a note on those left over."""
    keys = {p.name: k for p in model.graph.inputs for k in (p.alias, p.name) if k and k in arrays}
    given = {name: arrays[key] for name, key in keys.items()}
    spare = [key for key in arrays if key not in keys.values()]
    main = main_port(model)
    if main.name not in given and spare and not (given and main.default is not None):
        layout = Layout.of(model)
        fitting = spare if len(spare) == 1 else [k for k in spare if _fits(arrays[k], layout)]
        if len(fitting) != 1:
            found = ", ".join(f"'{key}' {describe(arrays[key].shape)}" for key in spare)
            raise DataError(
                f"no array is named '{main.name}', which takes {layout.expected}; there are "
                f"{found}. Rename one, or choose it with --array"
            )
        given[main.name] = arrays[fitting[0]]
        spare.remove(fitting[0])
    if not spare:
        return given, ()
    listed = ", ".join(f"'{key}'" for key in spare)
    why = "no input has that name" + (", or it is fed-back state" if model.graph.streaming else "")
    return given, (f"Ignored {listed}: {why}.",)


def _fits(array: Array, layout: Layout) -> bool:
    try:
        return bool(
            as_calls(array, layout) or sequence_calls([as_sequences(array, layout)], layout)
        )
    except DataError:
        return False


def assemble(
    calls: Mapping[str, PortCalls], model: Model, name: str, notes: tuple[str, ...] = ()
) -> Dataset:
    """Join the inputs' calls. A default, or a single call, is repeated for every call."""
    lead = calls.get(main_port(model).name) or next(iter(calls.values()), None)
    if lead is None:
        raise DataError("it holds no arrays")
    counts = [len(group) for group in lead.groups]
    columns = {}
    for port in model.graph.inputs:
        if port.name in calls:
            groups = calls[port.name].groups
        elif port.counts_steps and (time := main_port(model).time_axis) is not None:
            groups = [
                np.full((len(g), lead.rows), g.shape[1 + time], port.dtype) for g in lead.groups
            ]
        elif isinstance(model.graph, Chain):  # one unconnected layer must not hold up the others
            shapes = ((*group.shape[:-1], port.shape[-1] or 1) for group in lead.groups)
            groups = [np.broadcast_to(np.float32(0), shape) for shape in shapes]
            notes += (f"There is no data for input '{port.name}', so it gets zeros.",)
        else:
            groups = [_default(port, lead.rows)]
        found = [len(group) for group in groups]
        if found == [1] and counts != [1]:
            groups = [np.broadcast_to(groups[0], (n, *groups[0].shape[1:])) for n in counts]
        elif found != counts:
            raise DataError(
                f"input '{port.name}' has data for {sum(found)} calls, but "
                f"'{main_port(model).name}' for {sum(counts)}"
            )
        columns[port.name] = groups
    joined = tuple(dict(zip(columns, g, strict=True)) for g in zip(*columns.values(), strict=True))
    return Dataset(joined, name, lead.rows, call_axis=lead.call_axis, notes=notes)


def _default(port: Port, rows: int) -> Array:
    if port.default is None:
        raise DataError(
            f"there is no data for input '{port.name}' {describe(port.shape)}; give a file for "
            f"it with --input {port.name}=FILE, or an .npz file with an array for each input"
        )
    value = np.asarray(port.default)
    axis = port.batch_axis
    if axis is not None and port.shape[axis] is None and value.shape[axis] == 1:
        value = value.repeat(rows, axis)
    return value[None]

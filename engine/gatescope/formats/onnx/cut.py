"""How a layer takes the place of some of a network's nodes."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.program import LayerResult, Values
from gatescope.layers import Array, Layer, State, Tensor
from gatescope.layers.trace import Feed


class Wiring(Protocol):
    """Converts between the network's values, each with an axis of calls, and a layer's."""

    def feed(self, values: Values, calls: int) -> Feed: ...

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values: ...


@dataclass(frozen=True)
class Carried:
    """One part of a layer's state, for pairing a streaming model's inputs and outputs."""

    initial: str
    finals: tuple[str, ...]  # the written values that hold it after the last step, best first


@dataclass(frozen=True, eq=False)
class Cut:
    """A layer that computes `writes` from `reads`.

    The nodes that produced `writes` are dropped, with all that only they needed. Layers are
    numbered when the graph is assembled, so `layer.index` is ignored.
    """

    layer: Layer
    wiring: Wiring
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    states: tuple[Carried, ...] = ()
    needs_cell: bool = False  # `publish` reads the cell at every step
    stateful: bool = False  # the layer keeps its own state from call to call
    lengths: str = ""  # the value among `reads` that holds each row's number of steps


@dataclass(frozen=True)
class StateNames:
    """The values of one direction's state, each [batch, width]; "" where there is none."""

    output: str = ""
    cell: str = ""


@dataclass(frozen=True)
class PlainWiring:
    """For values that are already laid out as a layer's are, but for the order of their axes."""

    input: str
    output: str = ""  # every step, both directions, in input order
    layout: Literal["batch_major", "time_major", "single_step"] = "batch_major"
    initial: tuple[StateNames, ...] = ()  # for each direction
    final: tuple[StateNames, ...] = ()
    mask: str = ""  # bool [batch, time]
    dtype: np.dtype[Any] = np.dtype("f4")  # noqa: RUF009 (immutable)

    def cut(self, layer: Layer, stateful: bool = False) -> Cut:
        starts = [name for state in self.initial for name in (state.output, state.cell)]
        ends = [name for state in self.final for name in (state.output, state.cell)]
        states = [
            Carried(start, (end, self.output) if k % 2 == 0 else (end,))
            for k, (start, end) in enumerate(zip(starts, ends or [""] * len(starts), strict=False))
            if start
        ]
        reads = tuple(filter(None, (self.input, self.mask, *starts)))
        writes = tuple(filter(None, (self.output, *ends)))
        return Cut(layer, self, reads, writes, tuple(states), stateful=stateful)

    def feed(self, values: Values, calls: int) -> Feed:
        x = values[self.input]
        if self.layout == "single_step":
            x = x.reshape(calls, -1, 1, x.shape[-1])
        check_sequences(self.input, x)
        x = x.swapaxes(1, 2) if self.layout == "time_major" else x
        rows = x.shape[1]

        def part(name: str) -> Tensor | None:
            return state_rows(name, values[name], rows) if name else None

        state = tuple(state_of(part(names.output), part(names.cell)) for names in self.initial)
        mask = stacked_rows(values[self.mask]).astype(bool) if self.mask else None
        return Feed(float_rows(x), state or None, mask, call_rows=rows)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        y = by_call(result.output, calls)
        if self.layout == "single_step":
            y = y.reshape(*values[self.input].shape[:-1], -1)
        written = {self.output: y.swapaxes(1, 2) if self.layout == "time_major" else y}
        for names, state in zip(self.final, result.state, strict=False):
            written[names.output] = by_call(state.output, calls)
            if state.cell is not None:
                written[names.cell] = by_call(state.cell, calls)
        return {name: np.asarray(array, self.dtype) for name, array in written.items() if name}


def check_sequences(name: str, x: Array) -> None:
    if x.ndim != 4 or 0 in x.shape:
        raise DataError(
            f"the input's size does not suit the model: it reaches a recurrent layer as '{name}' "
            f"with the shape {list(x.shape[1:])}"
        )


def stacked_rows(array: Array) -> Array:
    """[calls, rows, ...] as [calls * rows, ...]."""
    return array.reshape(-1, *array.shape[2:])


def float_rows(array: Array) -> Tensor:
    return Tensor(stacked_rows(array).astype(np.float32, copy=False))


def by_call(tensor: Tensor, calls: int) -> Array:
    """[calls * rows, ...] as real values [calls, rows, ...]."""
    return tensor.real.reshape(calls, -1, *tensor.shape[1:])


def state_rows(name: str, state: Array, rows: int) -> Tensor:
    """A state [calls, ..., width] with a row for each sequence; a single row serves them all."""
    state = state.reshape(len(state), -1, state.shape[-1])
    if state.shape[1] not in (1, rows):
        raise DataError(f"the state '{name}' has {state.shape[1]} rows, but the input has {rows}")
    return float_rows(np.broadcast_to(state, (len(state), rows, state.shape[2])))


def state_of(output: Tensor | None, cell: Tensor | None) -> State | None:
    if output is None:
        return None if cell is None else State(Tensor(np.zeros_like(cell.data)), cell)
    return State(output, cell)

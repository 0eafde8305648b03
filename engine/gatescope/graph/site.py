"""A layer's step in a program: from the graph's tensors to its feed, and from its result back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.cut import Cut, Link, as_link, as_sequences, fixed_value
from gatescope.graph.structure import Graph, Operand
from gatescope.layers import Array, Layer, State, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed

_Values = Mapping[str, Array]  # as `program.Values`

_HANDED_OVER = Operand("(between layers)", "FLOAT32")


@dataclass(frozen=True, eq=False)
class LayerResult:
    """What a layer hands back to the graph. Rows are those of its feed."""

    output: Tensor  # [rows, time, outputs], both directions, in input order
    state: tuple[State, ...]  # for each cell, at the end of each row's call
    cell: Tensor | None = None  # [rows, time, units], if the site asks for it
    gates: Mapping[str, Tensor] = field(default_factory=dict)  # likewise, with the cell


@dataclass(frozen=True, eq=False)
class Site:
    """A cut, in the graph whose tensors it reads and writes."""

    graph: Graph
    cut: Cut

    @property
    def layer(self) -> int:
        return self.cut.layer.index

    @property
    def continues(self) -> bool:
        return self.cut.continues

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The keys of the values that it takes, as for a segment."""
        return tuple(self.graph.key(link.tensor) for link in self.cut.reads)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.graph.key(link.tensor) for link in self.cut.writes)

    @property
    def needs_cell(self) -> bool:
        """Whether the graph reads the gates, or the cell at steps other than the last."""
        cells = (link for link in self.cut.writes if link.signal == "cell")
        return any("t" in link.axes or link.step is not None for link in cells)

    def as_seen(self, layer: Layer) -> Layer:
        """The edited layer, with only the output maps that are left to be applied for the graph."""
        return replace(layer, output_maps=()) if self.cut.maps_outputs else layer

    def feed(self, values: _Values, calls: int) -> Feed:
        """The layer's input, with the calls stacked on the batch axis."""
        x = concatenate(self._read_all("input", values, calls), 1)
        aux = next(iter(self._read_all("aux", values, calls)), None)
        rows, steps, _ = x.shape
        mask = self._mask(values, calls, rows, steps)
        return Feed(x, self._state(values, calls, rows), mask, aux, rows // calls)

    def publish(self, result: LayerResult, values: _Values, calls: int) -> _Values:
        """The layer's results as the graph's tensors, in their layout and format."""
        published = {}
        for link in self.cut.writes:
            operand = self._operand(link)
            directions = range(len(result.state)) if link.direction is None else [link.direction]
            parts = [
                self._written(link, result, k, values, calls).encoded(operand.format)
                for k in directions
            ]
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts, 2)
            dtype = operand.dtype or self._float_type(values)
            array = as_link(whole.astype(dtype, copy=False), link, calls, len(parts))
            published[self.graph.key(link.tensor)] = array
        return published

    def _operand(self, link: Link) -> Operand:
        return _HANDED_OVER if link.handed_over else self.graph.operands[link.tensor]

    def _float_type(self, values: _Values) -> np.dtype[Any]:
        """For results whose type the file does not declare: that of the input."""
        link = self.cut.inputs[0]
        x = values.get(self.graph.key(link.tensor))
        return self._operand(link).dtype or (np.dtype("f4") if x is None else x.dtype)

    def _read(self, link: Link, values: _Values, calls: int) -> Tensor:
        operand, constant = self._operand(link), fixed_value(self.graph, link)
        if constant is None:
            array, format = values[self.graph.key(link.tensor)], operand.format
        else:
            array, format = np.broadcast_to(constant.real, (calls, *constant.shape)), None
        if array.ndim != len(link.axes) + 1 or not array.size:
            raise DataError(
                "the input's size does not suit the model: it reaches a recurrent layer as "
                f"'{operand.name}' with the shape {list(array.shape[1:])}"
            )
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        return Tensor(as_sequences(array, link), format)

    def _read_all(self, signal: str, values: _Values, calls: int) -> list[Tensor]:
        return [self._read(link, values, calls) for link in self.cut.reads if link.signal == signal]

    def _mask(self, values: _Values, calls: int, rows: int, steps: int) -> Array | None:
        for link in self.cut.reads:
            if link.signal == "mask":
                return self._read(link, values, calls).data[:, :, 0].astype(bool)
            if link.signal == "lengths":
                lengths = self._read(link, values, calls).data[:, 0]
                if len(lengths) != rows or lengths.min() < 0 or lengths.max() > steps:
                    raise DataError(
                        f"'{self._operand(link).name}' must hold a length from 0 to {steps} "
                        f"for each of {rows // calls} rows"
                    )
                mask: Array = np.arange(steps) < lengths
                return mask
        return None

    def _state(self, values: _Values, calls: int, rows: int) -> tuple[State | None, ...] | None:
        links, cells = self.cut.states, self.cut.layer.cells
        if not links:
            return None

        def given(signal: str, k: int, widths: Sequence[int]) -> Tensor:
            for link in links:
                if link.signal == signal and link.direction in (None, k):
                    width = widths[k] if link.direction == k else sum(widths)
                    tensor = self._initial(link, values, calls, rows, width)
                    return tensor if link.direction == k else tensor[:, _columns(widths, k)]
            return Tensor(np.zeros((rows, widths[k]), np.float32))

        return tuple(
            State(
                given("output", k, [part.outputs for part in cells]),
                given("cell", k, [part.units for part in cells]) if cell.kind == "lstm" else None,
            )
            for k, cell in enumerate(cells)
        )

    def _initial(self, link: Link, values: _Values, calls: int, rows: int, width: int) -> Tensor:
        """A state as [rows, width]. A single row serves all those of its call."""
        state = self._read(link, values, calls)[:, 0]
        if state.shape not in ((rows, width), (calls, width)):
            raise DataError(
                f"the state '{self._operand(link).name}' has {state.shape[0] // calls} rows of "
                f"{state.shape[1]}, but its layer needs {rows // calls} of {width}"
            )
        return state if state.shape[0] == rows else state[np.arange(rows) * calls // rows]

    def _written(
        self, link: Link, result: LayerResult, k: int, values: _Values, calls: int
    ) -> Tensor:
        """One direction's share of a link, [rows, time, width]."""
        cells, state = self.cut.layer.cells, result.state[k]
        rows, steps, _ = result.output.shape
        is_last = "t" not in link.axes and link.step is None
        if is_last and link.signal != "output":
            final = state.output if link.signal == "state" else state.cell
            assert final is not None
            return self._cleared_if_empty(final, values, calls)[:, None]
        if link.signal == "output":
            whole = result.output[:, :, _columns([cell.outputs for cell in cells], k)]
        else:
            assert result.cell is not None
            whole = result.cell[:, :, _columns([cell.units for cell in cells], k)]
        if not is_last:
            return whole if link.step is None or "t" in link.axes else whole[:, link.step, None]
        order = np.s_[:, :] if cells[k].reverse else np.s_[:, ::-1]
        mask = self._mask(values, calls, rows, steps)
        if mask is None:
            return whole[order][:, :1]
        last = whole[order].real[np.arange(rows), mask[order].argmax(1)]
        if state.output.shape == last.shape:
            last = np.where(mask.any(1, keepdims=True), last, state.output.real)
        return Tensor(last[:, None])

    def _cleared_if_empty(self, state: Tensor, values: _Values, calls: int) -> Tensor:
        """ONNX Runtime gives a sequence of length zero a final state of zeros, not its first."""
        for lengths in self._read_all("lengths", values, calls):
            state = Tensor(np.where(lengths.data[:, 0] == 0, np.float32(0), state.real))
        return state


def stand_in(layer: Layer, feed: Feed) -> LayerResult:
    """Results of the right shapes in which, as in the real ones, only a row's own steps mix."""
    x = np.nan_to_num(feed.input.real)
    if x.shape[2] != layer.inputs:
        raise DataError(f"'{layer.name}' takes {layer.inputs} features, but gets {x.shape[2]}")
    rng = np.random.default_rng(0)
    mixed = np.sin(np.cumsum(x @ rng.normal(size=(layer.inputs, 1)), axis=1) + 1)

    def spread(width: int) -> Tensor:
        return Tensor((mixed * rng.uniform(-1, 1, width)).astype(np.float32))

    states = tuple(
        State(
            spread(cell.outputs)[:, -1], spread(cell.units)[:, -1] if cell.kind == "lstm" else None
        )
        for cell in layer.cells
    )
    return LayerResult(spread(layer.outputs), states, spread(layer.units * len(layer.cells)))


def _columns(widths: Sequence[int], k: int) -> slice:
    return slice(sum(widths[:k]), sum(widths[: k + 1]))

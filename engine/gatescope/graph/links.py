"""Converts between a graph's tensors, in any layout, and a layer's [batch, time, features]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gatescope.errors import DataError
from gatescope.graph.program import LayerResult, Values
from gatescope.layers import Array, Layer, Quantization, State, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed


@dataclass(frozen=True)
class Link:
    """A tensor that holds one of a layer's signals.

    `axes` has a letter for each axis of the tensor: b(atch), t(ime), f(eatures), or 1 for an
    axis of size one, as in "tbf" or "1bf". Without a "t" it holds one step.
    """

    tensor: int
    axes: str
    signal: Literal["input", "aux", "mask", "output", "cell"] = "input"
    #: For a write of one step: which, in input order. None is the step that the cell takes last.
    step: int | None = None
    direction: int | None = None  # the cell that it belongs to; None is all, side by side
    reversed: bool = False  # its time axis runs against input order

    @property
    def handed_over(self) -> bool:
        """A negative number is no tensor: it names a value that one cut passes to another."""
        return self.tensor < 0


def as_sequences(array: Array, link: Link) -> Array:
    """A link's [calls, *axes] as [calls * batch, time, features], in input order."""
    axes = link.axes
    if array.ndim != len(axes) + 1:
        raise DataError(f"a layer got a tensor of shape {list(array.shape[1:])} for axes '{axes}'")
    order = [axes.index(axis) + 1 for axis in "btf" if axis in axes]
    ones = [k + 1 for k, axis in enumerate(axes) if axis == "1"]
    steps, width = (array.shape[axes.index(axis) + 1] if axis in axes else 1 for axis in "tf")
    sequences = array.transpose(0, *order, *ones).reshape(-1, steps, width)
    return sequences[:, ::-1] if link.reversed else sequences


def as_link(sequences: Array, link: Link, calls: int) -> Array:
    """The inverse of `as_sequences`."""
    sequences = sequences[:, ::-1] if link.reversed else sequences
    by_call = sequences.reshape(calls, -1, *sequences.shape[1:])
    sizes = dict(zip("btf", by_call.shape[1:], strict=True))
    order = sorted("btf", key=link.axes.find)
    ordered = by_call.transpose(0, *("btf".index(axis) + 1 for axis in order))
    return ordered.reshape(calls, *(sizes.get(axis, 1) for axis in link.axes))


@dataclass(frozen=True, eq=False)
class LinkedSite:
    """A layer's site, given the tensors at its edges.

    "input" links join along time, in order. "output" and "cell" links among `reads` are initial
    states; a state without a link starts at zero.
    """

    original: Layer  # as its file has it
    reads: tuple[Link, ...]
    writes: tuple[Link, ...]
    name: Callable[[int], str]  # a tensor's key among the values
    format: Callable[[Link], Quantization | None] = lambda link: None
    fixed: Callable[[Link], Tensor | None] = lambda link: None  # a value that is not handed in
    continues: bool = True

    @property
    def layer(self) -> int:
        return self.original.index

    @property
    def needs_cell(self) -> bool:
        cells = (link for link in self.writes if link.signal == "cell")
        return any("t" in link.axes or link.step is not None for link in cells)

    def feed(self, values: Values, calls: int) -> Feed:
        x = concatenate(self._read_all("input", values, calls), 1)
        aux = next(iter(self._read_all("aux", values, calls)), None)
        state = self._state(values, calls, x.shape[0])
        return Feed(x, state, self._mask(values, calls), aux, x.shape[0] // calls)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        published = {}
        for link in self.writes:
            directions = range(len(result.state)) if link.direction is None else [link.direction]
            parts = [self._written(link, result, k, values, calls) for k in directions]
            whole = np.concatenate([part.encoded(self.format(link)) for part in parts], 2)
            published[self.name(link.tensor)] = as_link(whole, link, calls)
        return published

    def _read(self, link: Link, values: Values, calls: int) -> Tensor:
        constant = self.fixed(link)
        if constant is None:
            return Tensor(as_sequences(values[self.name(link.tensor)], link), self.format(link))
        repeated = np.broadcast_to(constant.real, (calls, *constant.shape))
        return Tensor(as_sequences(repeated, link))

    def _read_all(self, signal: str, values: Values, calls: int) -> list[Tensor]:
        return [self._read(link, values, calls) for link in self.reads if link.signal == signal]

    def _mask(self, values: Values, calls: int) -> Array | None:
        masks = self._read_all("mask", values, calls)
        return masks[0].data[:, :, 0].astype(bool) if masks else None

    def _state(self, values: Values, calls: int, rows: int) -> tuple[State | None, ...] | None:
        links = [link for link in self.reads if link.signal in ("output", "cell")]
        if not links:
            return None
        cells = self.original.cells

        def given(signal: str, k: int, widths: Sequence[int]) -> Tensor:
            for link in links:
                if link.signal == signal and link.direction in (None, k):
                    tensor = self._read(link, values, calls)[:, 0]
                    tensor = tensor if link.direction == k else tensor[:, _columns(widths, k)]
                    # A constant state may hold one row for the whole batch.
                    return tensor[np.arange(rows) * tensor.shape[0] // rows]
            return Tensor(np.zeros((rows, widths[k]), np.float32))

        return tuple(
            State(
                given("output", k, [part.outputs for part in cells]),
                given("cell", k, [part.units for part in cells]) if cell.kind == "lstm" else None,
            )
            for k, cell in enumerate(cells)
        )

    def _written(
        self, link: Link, result: LayerResult, k: int, values: Values, calls: int
    ) -> Tensor:
        """One direction's share of a link, [rows, time, width]."""
        cells, state = self.original.cells, result.state[k]
        if link.signal == "output":
            whole = result.output[:, :, _columns([cell.outputs for cell in cells], k)]
        elif "t" in link.axes or link.step is not None:
            assert result.cell is not None
            whole = result.cell[:, :, _columns([cell.units for cell in cells], k)]
        else:
            assert state.cell is not None
            return state.cell[:, None]
        if "t" in link.axes:
            return whole
        if link.step is not None:
            return whole[:, link.step, None]
        order = np.s_[:, :] if cells[k].reverse else np.s_[:, ::-1]
        mask = self._mask(values, calls)
        if mask is None:
            return whole[order][:, :1]
        last = whole[order].real[np.arange(len(mask)), mask[order].argmax(1)]
        if state.output.shape == last.shape:
            last = np.where(mask.any(1, keepdims=True), last, state.output.real)
        return Tensor(last[:, None])


def _columns(widths: Sequence[int], k: int) -> slice:
    return slice(sum(widths[:k]), sum(widths[: k + 1]))

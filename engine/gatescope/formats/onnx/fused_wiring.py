"""The inputs and outputs of ONNX's recurrent operators, as a layer takes and gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gatescope.errors import DataError
from gatescope.formats.onnx.cut import (
    Carried,
    Cut,
    by_call,
    check_sequences,
    float_rows,
    state_of,
    state_rows,
)
from gatescope.graph.program import LayerResult, Values
from gatescope.layers import Array, Layer, Tensor
from gatescope.layers.trace import Feed


@dataclass(frozen=True)
class FusedWiring:
    """Names are "" for what the node leaves out."""

    input: str
    lengths: str
    initial: tuple[str, str]  # output, then cell
    output: str
    final: tuple[str, str]
    directions: int
    batch_major: bool  # layout=1
    dtype: np.dtype[Any]

    def cut(self, layer: Layer) -> Cut:
        finals = (self.final[0], self.output), (self.final[1],)
        states = [Carried(*pair) for pair in zip(self.initial, finals, strict=True) if pair[0]]
        reads = tuple(filter(None, (self.input, self.lengths, *self.initial)))
        writes = tuple(filter(None, (self.output, *self.final)))
        return Cut(layer, self, reads, writes, tuple(states), lengths=self.lengths)

    def feed(self, values: Values, calls: int) -> Feed:
        x = np.asarray(values[self.input], self.dtype)
        check_sequences(self.input, x)
        x = x if self.batch_major else x.swapaxes(1, 2)
        rows, steps = x.shape[1:3]
        state = None
        if any(self.initial):
            parts = (self._initial(name, values, rows) for name in self.initial)
            state = tuple(map(state_of, *parts))
        mask = self._mask(values[self.lengths], rows, steps) if self.lengths else None
        return Feed(float_rows(x), state, mask, call_rows=rows)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        y = by_call(result.output, calls)
        y = y.reshape(*y.shape[:3], self.directions, -1)
        written = {self.output: y if self.batch_major else y.transpose(0, 2, 3, 1, 4)}
        outputs = [state.output for state in result.state]
        cells = [state.cell for state in result.state if state.cell is not None]
        for name, parts in zip(self.final, (outputs, cells), strict=True):
            if name and parts:
                state = np.stack([by_call(part, calls) for part in parts], 2)
                if self.lengths:  # ONNX Runtime gives an empty sequence zeros, not its first state
                    state[values[self.lengths] == 0] = 0
                written[name] = state if self.batch_major else state.swapaxes(1, 2)
        return {name: np.asarray(array, self.dtype) for name, array in written.items() if name}

    def _initial(self, name: str, values: Values, rows: int) -> list[Tensor | None]:
        if not name:
            return [None] * self.directions
        state, axis = values[name], 2 if self.batch_major else 1
        if state.ndim != 4 or state.shape[axis] != self.directions:
            raise DataError(f"the initial state '{name}' has the shape {list(state.shape[1:])}")
        return [state_rows(name, part, rows) for part in np.moveaxis(state, axis, 0)]

    def _mask(self, lengths: Array, rows: int, steps: int) -> Array:
        if lengths.shape[1:] != (rows,) or lengths.min() < 0 or lengths.max() > steps:
            raise DataError(
                f"'{self.lengths}' must hold a length from 0 to {steps} for each of {rows} rows"
            )
        mask: Array = np.arange(steps) < lengths.reshape(-1, 1)
        return mask

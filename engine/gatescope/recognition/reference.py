"""A recovered cell in NumPy, for comparison with the operators that it came from."""

import numpy as np
from numpy.typing import DTypeLike

from gatescope.layers import Array, Cell, sum_of
from gatescope.recognition.functions import activate


def _clip(values: Array, bound: float) -> Array:
    return np.clip(values, -bound, bound) if bound else values


class ReferenceCell:
    def __init__(self, cell: Cell, dtype: DTypeLike = np.float64) -> None:
        self._cell = cell
        self._dtype = dtype
        self._weights = {(gate, role): t.real.astype(dtype) for gate, role, t in cell.tensors()}

    def step(self, x: Array, h: Array, c: Array) -> dict[str, Array]:
        """Every signal of one step. Only an LSTM reads `c`."""
        x, h, c = (values.astype(self._dtype, copy=False) for values in (x, h, c))
        signals: dict[str, Array] = {}
        if self._cell.kind == "lstm":
            self._lstm(signals, x, h, c)
        elif self._cell.kind == "gru":
            self._gru(signals, x, h)
        else:
            self._gate(signals, "output", x, self._recurrent("output", h))
        return signals

    def _recurrent(self, gate: str, h: Array) -> Array:
        return np.asarray(h @ self._weights[gate, "recurrent_weights"].T)

    def _gate(self, signals: dict[str, Array], name: str, x: Array, rest: Array) -> Array:
        total = x @ self._weights[name, "input_weights"].T + rest
        if (gain := self._weights.get((name, "norm_gain"))) is not None:
            spread = np.sqrt(total.var(-1, keepdims=True) + self._cell.norm_epsilon)
            total = gain * (total - total.mean(-1, keepdims=True)) / spread
        signals[sum_of(name)] = total = total + self._weights[name, "bias"]
        signals[name] = activate(self._cell.gates[name].activation, total)
        return signals[name]

    def _gru(self, signals: dict[str, Array], x: Array, h: Array) -> None:
        update = self._gate(signals, "update_gate", x, self._recurrent("update_gate", h))
        reset = self._gate(signals, "reset_gate", x, self._recurrent("reset_gate", h))
        if self._cell.reset_after:
            inner_bias = self._weights["candidate", "recurrent_bias"]
            rest = reset * (self._recurrent("candidate", h) + inner_bias)
        else:
            rest = self._recurrent("candidate", reset * h)
        signals["output"] = update * h + (1 - update) * self._gate(signals, "candidate", x, rest)

    def _lstm(self, signals: dict[str, Array], x: Array, h: Array, c: Array) -> None:
        cell = self._cell

        def gate(name: str, state: Array) -> Array:
            peephole = self._weights.get((name, "peephole"), 0) * state
            return self._gate(signals, name, x, self._recurrent(name, h) + peephole)

        for name in ("input_gate", "forget_gate", "candidate"):
            if name in cell.gates:
                gate(name, c)
        for name, other in (("input_gate", "forget_gate"), ("forget_gate", "input_gate")):
            if name not in cell.gates:
                signals[name], signals[sum_of(name)] = 1 - signals[other], -signals[sum_of(other)]
        c = signals["forget_gate"] * c + signals["input_gate"] * signals["candidate"]
        signals["cell"] = c = _clip(c, cell.cell_clip)
        signals["hidden"] = h = gate("output_gate", c) * activate(cell.cell_activation, c)
        if cell.projection is not None:
            h = h @ self._weights["projection", "weights"].T
            h = _clip(h + self._weights.get(("projection", "bias"), 0), cell.projection_clip)
        signals["output"] = h

"""One step of any cell in NumPy, with every value on the way named.

Besides the signals of `signals_of`, a step gives these where the cell has them:

    {gate}.weighted_input   W x
    {gate}.recurrent        R h. A GRU's candidate has R h + b, or R (r h) if it resets first
    {gate}.reset            that candidate's recurrent term, after the reset gate
    {gate}.aux              A aux
    {gate}.peephole         p c
    {gate}_raw_sum          those terms added, before layer norm and bias
    {gate}.normalized       less the mean, over the deviation
    {gate}.gained           times the gain
    cell.kept               f c, or a GRU's z h
    cell.admitted           i g, or a GRU's (1 - z) candidate
    cell.unclipped          an LSTM's sum of the two
    cell.activated          tanh(c)
    output.unclipped        the projection
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from gatescope.layers.cell import Cell
from gatescope.layers.signals import KEPT_CELL, raw_sum_of, sum_of
from gatescope.layers.tensor import Array

#: Real values by name, each [rows, width].
Values = dict[str, Array]


class NumpyCell:
    """A cell's float maths, for whatever needs more than a kernel records, or no compiler.

    Its methods are given "input", "previous_output", an LSTM's "previous_cell", and "aux" if the
    cell has weights for it. Rows are independent, so they may as well be different steps.
    """

    def __init__(self, cell: Cell, dtype: DTypeLike = np.float64) -> None:
        self._cell, self._dtype = cell, dtype
        self._weights = {
            (gate, role): tensor.real.astype(dtype, copy=False)
            for gate, role, tensor in cell.tensors()
        }

    def step(self, given: Mapping[str, Array]) -> Values:
        """Every value of one step, with the cell's clips, simulated formats and forced values.

        Any other signal that is given stands in for the computed one, so that a recorded step
        can be explained from its own signals.
        """
        values = {name: array.astype(self._dtype, copy=False) for name, array in given.items()}
        if rounding := self._cell.simulated.get("input"):
            values |= {name: rounding.rounded(values[name]) for name in {"input", "aux"} & {*given}}
        {"lstm": self._lstm, "gru": self._gru, "rnn": self._rnn}[self._cell.kind](values)
        return values

    def raw_sum(self, gate: str, given: Mapping[str, Array]) -> Array:
        """One gate's sum before layer norm and bias. The output gate's peephole needs "cell"."""
        return self._add_terms(dict(given), gate)

    def _rnn(self, values: Values) -> None:
        self._open(values, "output")

    def _gru(self, values: Values) -> None:
        update, _, candidate = (
            self._open(values, gate) for gate in ("update_gate", "reset_gate", "candidate")
        )
        values["cell.kept"] = update * values["previous_output"]
        values["cell.admitted"] = (1 - update) * candidate
        self._settle(values, "output", values["cell.kept"] + values["cell.admitted"])

    def _lstm(self, values: Values) -> None:
        cell = self._cell
        for gate in ("input_gate", "forget_gate", "candidate"):
            if gate in cell.gates:
                self._open(values, gate)
        for tied, source in (("input_gate", "forget_gate"), ("forget_gate", "input_gate")):
            if tied not in cell.gates:
                values.setdefault(sum_of(tied), -values[sum_of(source)])
                self._settle(values, tied, 1 - values[source])

        self._settle(values, KEPT_CELL, values["forget_gate"] * values["previous_cell"])
        values["cell.admitted"] = values["input_gate"] * values["candidate"]
        values["cell.unclipped"] = values["cell.kept"] + values["cell.admitted"]
        self._settle(values, "cell", values["cell.unclipped"], cell.cell_clip)

        values["cell.activated"] = cell.cell_activation(values["cell"])
        self._settle(values, "hidden", self._open(values, "output_gate") * values["cell.activated"])
        if cell.projection is None:
            self._settle(values, "output", values["hidden"])
        else:
            projected = values["hidden"] @ self._weights["projection", "weights"].T
            values["output.unclipped"] = projected + self._weights.get(("projection", "bias"), 0)
            self._settle(values, "output", values["output.unclipped"], cell.projection_clip)

    def _open(self, values: Values, gate: str) -> Array:
        """A gate's value, from its terms."""
        total = self._add_terms(values, gate)
        if (gain := self._weights.get((gate, "norm_gain"))) is None:
            values[raw_sum_of(gate)] = total
        else:
            total = self._settle(values, raw_sum_of(gate), total)
            centred = total - total.mean(-1, keepdims=True)
            deviation = np.sqrt(total.var(-1, keepdims=True) + self._cell.norm_epsilon)
            values[f"{gate}.normalized"] = centred / deviation
            values[f"{gate}.gained"] = total = gain * centred / deviation
        total = total + self._weights[gate, "bias"]
        total = self._settle(values, sum_of(gate), total, self._cell.sum_clip)
        return self._settle(values, gate, self._cell.gates[gate].activation(total))

    def _add_terms(self, values: Values, gate: str) -> Array:
        weights = self._weights
        terms = {"weighted_input": values["input"] @ weights[gate, "input_weights"].T}
        if self._cell.kind == "gru" and gate == "candidate":
            terms["reset"] = self._reset_term(values)
        else:
            terms["recurrent"] = values["previous_output"] @ weights[gate, "recurrent_weights"].T
        if (gate, "aux_weights") in weights:
            terms["aux"] = values["aux"] @ weights[gate, "aux_weights"].T
        if (gate, "peephole") in weights:
            seen = values["cell" if gate == "output_gate" else "previous_cell"]
            terms["peephole"] = weights[gate, "peephole"] * seen
        values |= {f"{gate}.{name}": term for name, term in terms.items()}
        total: Array = reduce(np.add, terms.values())
        return total

    def _reset_term(self, values: Values) -> Array:
        reset, state, after = (
            values["reset_gate"],
            values["previous_output"],
            self._cell.reset_after,
        )
        weights = self._weights["candidate", "recurrent_weights"]
        bias = self._weights.get(("candidate", "recurrent_bias"), 0)
        product: Array = (state if after else reset * state) @ weights.T + bias
        values["candidate.recurrent"] = product
        return reset * product if after else product

    def _settle(self, values: Values, signal: str, computed: Array, clip: float = 0.0) -> Array:
        """Clip, round and force a signal, in the kernels' order, unless it was given."""
        if clip:
            computed = np.clip(computed, -clip, clip)
        if rounding := self._cell.simulated.get(signal):
            computed = rounding.rounded(computed)
        if (forced := self._cell.forced.get(signal)) is not None:
            computed = np.where(np.isnan(forced), computed, forced)
        return values.setdefault(signal, computed)

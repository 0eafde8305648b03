"""The stages of float arithmetic. Signals come from the trace, and the terms from the weights."""

import math

import numpy as np

from gatescope.inspection.moment import Moment
from gatescope.inspection.stage import Stage
from gatescope.layers import Activation, Array, Cell, Gate, Layer, Tensor, sum_of
from gatescope.layers.activation import TANH
from gatescope.runtimes import floating
from gatescope.runtimes.floating import FloatPlan


def _evaluate(activation: Activation, value: float) -> float:
    """The rarer activations exist only in the kernels, so a one-unit RNN computes them."""
    if activation == TANH:
        return math.tanh(value)
    one = np.ones((1, 1), np.float32)
    cell = Cell(
        "rnn", {"output": Gate(Tensor(one), Tensor(0 * one), Tensor(0 * one[0]), activation)}
    )
    record = floating.plan(Layer(0, "", (cell,)), cell).run(value * one[None], None, 1)
    return float(record.signals["output"].data.item())


class FloatWalk:
    def __init__(self, moment: Moment, plan: FloatPlan, is_hybrid: bool) -> None:
        self._moment, self._cell, self._plan = moment, plan.cell, plan
        self._caveat = ", before the vector is quantized" if is_hybrid else ""
        cell, state, rounding = plan.cell, moment.state, plan.cell.simulated.get("input")
        self._x = rounding.dequantize(rounding.quantize(moment.x)) if rounding else moment.x
        if plan.quirks.half_signals:
            self._x = self._x.astype(np.float16).astype(np.float32)
        self._state = state.output.real[0] if state else np.zeros(cell.outputs, np.float32)
        entering_cell = state and state.cell
        self._previous = entering_cell.real[0] if entering_cell else np.zeros(cell.units)
        # Layer norm needs every unit's sum.
        self._rows = slice(None) if cell.layer_norm else slice(moment.unit, moment.unit + 1)

    def walk(self) -> None:
        with np.errstate(all="ignore"):  # a diverging model is shown, not warned about
            {"lstm": self._lstm, "gru": self._gru, "rnn": self._rnn}[self._cell.kind]()

    def _add(self, key: str, signal: str, step: str, operation: str, value: Array | float) -> None:
        if isinstance(value, np.ndarray):
            value = value[self._moment.unit if self._cell.layer_norm else 0]
        self._moment.stages.append(Stage(key, signal, step, operation, float(value)))

    def _value(self, signal: str) -> float:
        return float(self._moment.recorded(signal).real[self._moment.unit])

    def _real(self, tensor: Tensor) -> Array:
        return tensor[self._rows].real

    def _input_term(self, name: str, gate: Gate) -> Array:
        term: Array = self._real(gate.input_weights) @ self._x
        formula = "W·x"
        if gate.aux_weights is not None and (aux := self._moment.aux) is not None:
            term, formula = term + self._real(gate.aux_weights) @ aux, "W·x + A·aux"
        if gate.norm_gain is None:
            term, formula = term + self._real(gate.bias), f"{formula} + b"
        self._add(f"{name}.input", sum_of(name), "accumulate", formula + self._caveat, term)
        return term

    def _gate(self, name: str, cell: Array | None = None) -> None:
        gate, signal = self._cell.gates[name], sum_of(name)
        total = self._input_term(name, gate)
        term = self._real(gate.recurrent_weights) @ self._state
        self._add(f"{name}.recurrent", signal, "accumulate", "R·h" + self._caveat, term)
        total = total + term
        self._add(f"{name}.linear", signal, "add", "add both", total)
        if gate.peephole is not None and cell is not None:
            term = self._real(gate.peephole) * cell[self._rows]
            self._add(f"{name}.peephole", signal, "multiply", "p·c", term)
            total = total + term
        if gate.norm_gain is not None:
            self._normalize(name, total, gate.norm_gain)
        self._activate(name, "+ the bias" if gate.norm_gain else "the whole sum")

    def _normalize(self, name: str, total: Array, gain: Tensor) -> None:
        signal = sum_of(name)
        if rounding := self._cell.simulated.get(f"{name}_raw_sum"):
            total = rounding.dequantize(rounding.quantize(total))
        self._add(f"{name}.raw_sum", signal, "add", "the whole sum", total)
        centred = total - total.mean()
        variance, epsilon = centred @ centred / len(centred), self._cell.norm_epsilon
        variance = (
            (variance or epsilon) if self._plan.quirks.squares_variance else variance + epsilon
        )
        normalized = centred / np.sqrt(variance)
        operation = "less the mean, over the deviation"
        self._add(f"{name}.normalized", signal, "normalize", operation, normalized)
        self._add(f"{name}.gained", signal, "multiply", "× the gain", normalized * gain.real)

    def _activate(self, name: str, operation: str) -> None:
        clip = f", clip to ±{self._cell.sum_clip:g}" if self._cell.sum_clip else ""
        self._moment.add_recorded(sum_of(name), "add", operation + clip)
        self._moment.add_recorded(name, "activate", str(self._cell.gates[name].activation))

    def _rnn(self) -> None:
        self._gate("output")

    def _gru(self) -> None:
        self._gate("update_gate")
        self._gate("reset_gate")
        gate, signal = self._cell.gates["candidate"], "candidate_sum"
        total, weights = self._input_term("candidate", gate), self._real(gate.recurrent_weights)
        inner_bias = self._real(gate.recurrent_bias) if gate.recurrent_bias else 0
        if self._cell.reset_after:
            term = weights @ self._state + inner_bias
            self._add("candidate.recurrent", signal, "accumulate", "R·h + b", term)
            term, formula = self._value("reset_gate") * term, "× r"
        else:
            reset = self._moment.recorded("reset_gate").real * self._state
            term, formula = weights @ reset + inner_bias, "R·(r·h)"
        self._add("candidate.reset", signal, "multiply", formula, term)
        self._add("candidate.linear", signal, "add", "add both", total + term)
        self._activate("candidate", "the whole sum")
        update, previous = self._value("update_gate"), float(self._state[self._moment.unit])
        self._add("cell.kept", "output", "multiply", "z·h", update * previous)
        admitted = (1 - update) * self._value("candidate")
        self._add("cell.admitted", "output", "multiply", "(1 − z)·candidate", admitted)
        self._moment.add_recorded("output", "add", "add both")

    def _lstm(self) -> None:
        moment, cell = self._moment, self._cell
        for name in ("input_gate", "forget_gate", "candidate"):
            if name in cell.gates:
                self._gate(name, self._previous)
        for tied, source in (("input_gate", "forget"), ("forget_gate", "input")):
            if tied not in cell.gates:
                moment.add_recorded(sum_of(tied), "tie", f"the {source} sum, negated")
                moment.add_recorded(tied, "tie", f"1 − {source[0]}")
        kept = self._value("forget_gate") * float(self._previous[moment.unit])
        admitted = self._value("input_gate") * self._value("candidate")
        self._add("cell.kept", "cell", "multiply", "f·c", kept)
        self._add("cell.admitted", "cell", "multiply", "i·g", admitted)
        self._clipped("cell", "add", "add both", kept + admitted, cell.cell_clip)
        self._gate("output_gate", moment.recorded("cell").real)
        self._hidden()
        self._output()

    def _clipped(self, signal: str, step: str, operation: str, value: float, clip: float) -> None:
        if clip:
            self._add(f"{signal}.unclipped", signal, step, operation, value)
            step, operation = "clip", f"clip to ±{clip:g}"
        self._moment.add_recorded(signal, step, operation)

    def _hidden(self) -> None:
        if self._plan.quirks.hidden_from_candidate:
            operation, activated = "the candidate, in place of the cell", self._value("candidate")
        else:
            function = self._cell.cell_activation
            operation, activated = str(function), _evaluate(function, self._value("cell"))
        self._add("cell.activated", "hidden", "activate", operation, activated)
        self._moment.add_recorded("hidden", "multiply", "× o")

    def _output(self) -> None:
        moment, cell, output = self._moment, self._cell, self._moment.output
        if cell.projection is None:
            moment.add_recorded("output", "read", "the hidden value")
        elif output is not None:
            total = cell.projection[output].real @ moment.recorded("hidden").real
            total += cell.projection_bias.real[output] if cell.projection_bias else 0
            self._clipped("output", "accumulate", "P·m + b", float(total), cell.projection_clip)

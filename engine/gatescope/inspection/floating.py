"""The stages of float arithmetic. Signals come from the trace, and the rest from `NumpyCell`."""

from dataclasses import replace

import numpy as np

from gatescope.inspection.stage import RecordedStep, Stage
from gatescope.layers import raw_sum_of, sum_of
from gatescope.layers.numpy_cell import NumpyCell, Values
from gatescope.runtimes.floating import FloatPlan, to_half


def _explained(recorded: RecordedStep, plan: FloatPlan) -> Values:
    """Every value of the step, each worked out from the recorded signals before it."""
    cell, state = plan.cell, recorded.state
    given = {"input": recorded.x[None]}
    if recorded.aux is not None:
        given["aux"] = recorded.aux[None]
    if plan.quirks.half_signals:
        given = {name: to_half(values) for name, values in given.items()}
    given["previous_output"] = state.output.real if state else np.zeros((1, cell.outputs))
    given["previous_cell"] = state.cell.real if state and state.cell else np.zeros((1, cell.units))
    given |= {name: recorded.signal(name).real[None] for name in recorded.record.signals}
    if plan.quirks.squares_variance:  # its epsilon only keeps zero from dividing zero
        cell = replace(cell, norm_epsilon=float(np.finfo(np.float32).tiny))
    with np.errstate(all="ignore"):  # a diverging model is shown, not warned about
        return NumpyCell(cell, np.float32).step(given)


class FloatWalk:
    """Puts a float step's values in order, and says how each came about."""

    def __init__(self, recorded: RecordedStep, plan: FloatPlan, is_hybrid: bool) -> None:
        self._recorded, self._cell, self._quirks = recorded, plan.cell, plan.quirks
        self._caveat = ", before the vector is quantized" if is_hybrid else ""
        self._values = _explained(recorded, plan)

    def walk(self) -> None:
        {"lstm": self._lstm, "gru": self._gru, "rnn": self._rnn}[self._cell.kind]()

    def _value(self, name: str) -> float:
        return float(self._values[name][0, self._recorded.index(name.partition(".")[0])])

    def _add(
        self, key: str, signal: str, step: str, operation: str, value: float | None = None
    ) -> float:
        """A stage whose value is, by default, the one that `NumpyCell` names `key`."""
        value = self._value(key) if value is None else value
        self._recorded.stages.append(Stage(key, signal, step, operation, value))
        return value

    def _input_term(self, name: str) -> float:
        """The bias is shown here, where the integer kernels add it."""
        gate = self._cell.gates[name]
        term, formula = self._value(f"{name}.weighted_input"), "W·x"
        if gate.aux_weights is not None:
            term, formula = term + self._value(f"{name}.aux"), "W·x + A·aux"
        if gate.norm_gain is None:
            term, formula = term + float(gate.bias.real[self._recorded.unit]), f"{formula} + b"
        return self._add(f"{name}.input", sum_of(name), "accumulate", formula + self._caveat, term)

    def _gate(self, name: str) -> None:
        gate, signal = self._cell.gates[name], sum_of(name)
        total = self._input_term(name)
        total += self._add(f"{name}.recurrent", signal, "accumulate", "R·h" + self._caveat)
        self._add(f"{name}.linear", signal, "add", "add both", total)
        if gate.peephole is not None:
            self._add(f"{name}.peephole", signal, "multiply", "p·c")
        if gate.norm_gain is not None:
            raw_sum = self._value(raw_sum_of(name))
            self._add(f"{name}.raw_sum", signal, "add", "the whole sum", raw_sum)
            operation = "less the mean, over the deviation"
            self._add(f"{name}.normalized", signal, "normalize", operation)
            self._add(f"{name}.gained", signal, "multiply", "× the gain")
        self._activate(name, "+ the bias" if gate.norm_gain else "the whole sum")

    def _activate(self, name: str, operation: str) -> None:
        clip = f", clip to ±{self._cell.sum_clip:g}" if self._cell.sum_clip else ""
        self._recorded.add_signal(sum_of(name), "add", operation + clip)
        self._recorded.add_signal(name, "activate", str(self._cell.gates[name].activation))

    def _rnn(self) -> None:
        self._gate("output")

    def _gru(self) -> None:
        self._gate("update_gate")
        self._gate("reset_gate")
        signal, after = "candidate_sum", self._cell.reset_after
        total = self._input_term("candidate")
        if after:
            self._add("candidate.recurrent", signal, "accumulate", "R·h + b")
        total += self._add("candidate.reset", signal, "multiply", "× r" if after else "R·(r·h)")
        self._add("candidate.linear", signal, "add", "add both", total)
        self._activate("candidate", "the whole sum")
        self._add("cell.kept", "output", "multiply", "z·h")
        self._add("cell.admitted", "output", "multiply", "(1 − z)·candidate")
        self._recorded.add_signal("output", "add", "add both")

    def _lstm(self) -> None:
        recorded, cell = self._recorded, self._cell
        for name in ("input_gate", "forget_gate", "candidate"):
            if name in cell.gates:
                self._gate(name)
        for tied, source in (("input_gate", "forget"), ("forget_gate", "input")):
            if tied not in cell.gates:
                recorded.add_signal(sum_of(tied), "tie", f"the {source} sum, negated")
                recorded.add_signal(tied, "tie", f"1 − {source[0]}")
        self._add("cell.kept", "cell", "multiply", "f·c")
        self._add("cell.admitted", "cell", "multiply", "i·g")
        self._clipped("cell", "add", "add both", cell.cell_clip)
        self._gate("output_gate")
        if self._quirks.hidden_from_candidate:
            operation = "the candidate, in place of the cell"
            self._add("cell.activated", "hidden", "activate", operation, self._value("candidate"))
        else:
            self._add("cell.activated", "hidden", "activate", str(cell.cell_activation))
        recorded.add_signal("hidden", "multiply", "× o")
        if cell.projection is None:
            recorded.add_signal("output", "read", "the hidden value")
        elif recorded.output is not None:
            self._clipped("output", "accumulate", "P·m + b", cell.projection_clip)

    def _clipped(self, signal: str, step: str, operation: str, clip: float) -> None:
        if clip:
            self._add(f"{signal}.unclipped", signal, step, operation)
            step, operation = "clip", f"clip to ±{clip:g}"
        self._recorded.add_signal(signal, step, operation)

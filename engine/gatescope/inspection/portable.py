"""The stages of a portable cell: each of its operators, with the codes that the kernel computed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.graph.step import step_of
from gatescope.inspection.stage import UNSATURATED, RecordedStep, Stage
from gatescope.kernels.integer.fixed_point import INT16_MAX, INT16_MIN
from gatescope.kernels.integer.portable import Opcode
from gatescope.layers import GATES, Quantization, Saturation, sum_of
from gatescope.runtimes.portable.assembler import Value
from gatescope.runtimes.portable.plan import PortablePlan

#: By operator: the stage's one word, and a formula of the operands' codes.
_WORDING = {
    "ADD": ("add", "add both"),
    "SUB": ("subtract", ""),
    "MUL": ("multiply", "{} × {}, rescaled"),
    "QUANTIZE": ("rescale", "{} at another scale"),
    "LOGISTIC": ("activate", "sigmoid of {}"),
    "TANH": ("activate", "tanh of {}"),
    "RELU": ("activate", "ReLU of {}"),
    "ABS": ("normalize", "magnitude of {}"),
    "MEAN": ("normalize", "mean of all units"),
    "MAXIMUM": ("clip", "{}, from below"),
    "MINIMUM": ("clip", "{}, from above"),
}
#: Formulas for the quantities that have a name, by the end of their key.
_FORMULAS = {
    "peephole": "p·c",
    "reset": "r·(R·h + b)",
    "gained": "× the gain",
    "lstm.kept": "f·c",
    "lstm.admitted": "i·g",
    "gru.kept": "z·h",
    "gru.admitted": "(1 − z)·candidate",
    "hidden": "× o",
}


class PortableWalk:
    """Lists one unit's operators in running order, under the keys that the other walks use."""

    def __init__(self, recorded: RecordedStep, plan: PortablePlan) -> None:
        self._recorded, self._assembly, self._cell = recorded, plan.assembly, plan.cell
        self._step = step_of(plan.cell)
        self._registers, self._accumulators = plan.workings(recorded.x[None, None], recorded.state)
        self._keys: dict[int, str] = {}  # by register

    def walk(self) -> None:
        recorded = self._recorded
        for signal, result in self._assembly.signals.items():
            if signal == "output" and recorded.output is None:
                continue
            values = [value for value in self._assembly.computed if value.signal == signal]
            self._keys = dict(self._named(signal, values)) | {result.register: signal}
            for value in values:
                recorded.stages += self._stages(value)
            if result not in values:
                recorded.add_signal(signal, "read", "the same codes")
                recorded.stages[-1] = replace(recorded.stages[-1], saturation=UNSATURATED)

    def _named(self, signal: str, values: Sequence[Value]) -> Iterator[tuple[int, str]]:
        """The registers of the quantities that every arithmetic has, told by their operands."""
        cell = self._cell
        gate = next((name for name in GATES[cell.kind] if sum_of(name) == signal), None)
        if values and not self._is_in_file(values[-1]):
            return  # the file holds the opposite gate
        if gate is not None:
            yield from self._named_in_sum(gate, values)
        elif signal == ("output" if cell.kind == "gru" else "cell"):
            total = [value for value in values if _is(value, Opcode.ADD)][-1]
            yield total.register, "cell.unclipped"
            for term in total.operands:
                yield term.register, "cell.kept" if self._keeps(term) else "cell.admitted"
        elif signal == "hidden":
            product = [value for value in values if _is(value, Opcode.MUL)][-1]
            for factor in (each for each in product.operands if each.signal == signal):
                yield factor.register, "cell.activated"
        elif signal == "output" and cell.projection_clip:
            clips = (value for value in values if _is(value, Opcode.CLIP))
            yield from ((c.operands[0].register, "output.unclipped") for c in list(clips)[:1])

    def _named_in_sum(self, gate: str, values: Sequence[Value]) -> Iterator[tuple[int, str]]:
        terms: dict[int, str] = {}
        means = [value for value in values if _is(value, Opcode.MEAN)]
        for value in values[: values.index(means[0])] if means else values:
            known = [terms.get(operand.register) for operand in value.operands]
            if value.accumulators and (term := self._term(value)) in terms.values():
                terms[value.register] = f"{term}_error"
            elif value.accumulators:
                terms[value.register] = self._term(value)
            elif _is(value, Opcode.MUL) and (self._cell.kind == "lstm" or "recurrent" in known):
                terms[value.register] = "peephole" if self._cell.kind == "lstm" else "reset"
            elif len(known) == 2 and known[0] and known[1] == f"{known[0]}_error":
                terms[value.register] = known[0]
            elif len(known) == 2 and set(known) in ({"input", "recurrent"}, {"input", "reset"}):
                terms[value.register] = "linear"
        if means:
            gained = [value for value in values if _is(value, Opcode.MUL)][-1]
            terms[means[0].operands[0].register] = "raw_sum"
            terms |= {gained.operands[0].register: "normalized", gained.register: "gained"}
        return ((register, f"{gate}.{term}") for register, term in terms.items())

    def _term(self, product: Value) -> str:
        x, h = self._step.graph.inputs[:2]
        return {x: "input", h: "recurrent"}.get(product.operands[0].columns.tensor, "reset")

    def _keeps(self, term: Value) -> bool:
        """Whether a term of the state's update comes from the old state."""
        if term.columns.tensor == self._step.graph.inputs[-1]:
            return True
        is_own = term.signal == ("output" if self._cell.kind == "gru" else "cell")
        return is_own and any(map(self._keeps, term.operands))

    def _is_in_file(self, value: Value) -> bool:
        graph = self._step.graph
        return value.columns.tensor in graph.upstream(graph.outputs)

    def _stages(self, value: Value) -> Iterator[Stage]:
        op, operator, signal = value.instruction, value.operator, value.signal
        assert op is not None
        key = self._keys.get(value.register, f"{signal}.{value.register}")
        format, code = self._step.format(value.columns.tensor), self._code(value)

        def stage(step: str, operation: str, saturation: Saturation = UNSATURATED) -> Stage:
            return Stage(
                key, signal, step, operation, format.scale * code, code, format, saturation
            )

        if operator is None:
            if self._recorded.is_forced(signal):
                yield stage("force", "forced")
            else:
                yield stage("read", "not forced in this unit")
        elif value.accumulators is None:
            step, formula = _WORDING[operator.name]
            if operator.name == "MUL":
                quantity = key.replace("cell.", f"{self._cell.kind}.")
                formula = _FORMULAS.get(quantity) or _FORMULAS.get(key.split(".")[-1], formula)
            elif operator.name == "SUB":
                formula = " − ".join(f"{self._real(operand):.4g}" for operand in value.operands)
            codes = (self._code(operand, signal) for operand in value.operands)
            floor = ", at least 0" if operator.option("fusedActivationFunction") else ""
            operation = f"{operator.name}: {formula.format(*codes)}{floor}"
            yield stage(step, operation, self._saturation(value))
        elif self._is_curve(value):
            if op.low != 0:  # its hinges belong to no unit
                operation = f"two {operator.name}: a piecewise-linear curve"
                yield stage("normalize", operation, self._saturation(value))
        else:
            at = self._assembly.accumulator(*value.accumulators) + self._recorded.index(signal)
            bias, multiplier, shift = self._assembly.code.rows[:, at].tolist()
            total, scale = int(self._accumulators[at]), format.scale * multiplier / 2**shift
            operation = f"{operator.name}: {self._product_formula(value, key)}{' + b' * bool(bias)}"
            wide = Quantization(scale, bits=64)
            yield Stage(key, signal, "accumulate", operation, scale * total, total, wide)
            ties = "away from zero" if op.option else "up"
            yield stage(
                "multiply", f"× {multiplier} ÷ 2^{shift}, ties {ties}", self._saturation(value)
            )

    def _is_curve(self, product: Value) -> bool:
        """Whether a product opens or adds up the hinges of a layer norm's curve."""
        ends = (product, product.operands[0])
        return any(v.accumulators and v.instruction and v.instruction.low == 0 for v in ends)

    def _product_formula(self, value: Value, key: str) -> str:
        formula = {"input": "W·x", "recurrent": "R·h", "reset": "R·(r·h)"}[self._term(value)]
        formula = "P·m" if value.signal == "output" else formula
        return f"the rest of {formula}" if key.endswith("_error") else formula

    def _code(self, value: Value, signal: str = "") -> int:
        """The unit's code, or the one that all units share."""
        index = min(self._recorded.index(signal or value.signal), value.columns.width - 1)
        return int(self._registers[value.register + index])

    def _real(self, value: Value) -> float:
        return self._code(value) * self._step.format(value.columns.tensor).scale

    def _saturation(self, value: Value) -> Saturation:
        """The kernel marks a signal's clamps. They belong to the operators at their limit."""
        op, code = value.instruction, self._code(value)
        if op is None or not op.event_width:
            return UNSATURATED
        if op.opcode == Opcode.CLIP:
            is_cut = code != self._code(value.operands[0], value.signal)
            return Saturation.CLIP if is_cut else UNSATURATED
        events = self._recorded.saturation(value.signal) & (Saturation.CLAMP | Saturation.WRAP)
        return events if code in (INT16_MIN, INT16_MAX) else UNSATURATED


def _is(value: Value, opcode: Opcode) -> bool:
    return value.instruction is not None and value.instruction.opcode == opcode

"""The stages of the integer kernel, worked out again from its recipe with the same primitives.

Each signal is derived from the recorded signals before it, and arrives at the recorded value.
"""

from dataclasses import dataclass, replace

import numpy as np

from gatescope.inspection.stage import UNSATURATED, RecordedStep, Stage
from gatescope.kernels.integer import fixed_point as fixed
from gatescope.kernels.integer.fixed_point import INT16_MAX, INT16_MIN, NORM_BITS, Integers, Rescale
from gatescope.kernels.integer.layout import INT16, NEON_SQUARES, NEON_UNITS, STRIDE, Bounds
from gatescope.layers import Array, Quantization, Saturation, sum_of
from gatescope.layers.cell import GATE_FORMAT, GATE_SUM_FORMAT
from gatescope.runtimes.integer import tables
from gatescope.runtimes.integer.multipliers import ratio_of
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.integer.recipe import UNBOUNDED, GateRecipe, MatrixProduct, Norm


@dataclass(frozen=True)
class _Chain:
    """Adds stages under one key. Codes are the unit's own integer, or an array of every unit's."""

    recorded: RecordedStep
    key: str
    signal: str

    def note(
        self,
        step: str,
        operation: str,
        codes: Integers,
        quantization: Quantization,
        saturated: Integers = False,
        event: int = Saturation.WRAP,
    ) -> None:
        code = int(self._own(codes))
        value = quantization.scale * (code - quantization.zero_point)
        saturation = Saturation(event) if self._own(saturated) else UNSATURATED
        stage = Stage(self.key, self.signal, step, operation, value, code, quantization, saturation)
        self.recorded.stages.append(stage)

    def _own(self, values: Integers) -> Integers:
        return values[self.recorded.unit] if isinstance(values, np.ndarray) else values

    def rescaled(
        self, formula: str, codes: Integers, by: Rescale, scale: float, away: Integers = -1
    ) -> Integers:
        """From an accumulator to codes of `scale`."""
        accumulator = Quantization(scale * ratio_of(by), bits=by.operand_bits)
        self.note("accumulate", formula, codes, accumulator)
        return self.multiplied(codes, by, scale, away)

    def multiplied(self, codes: Integers, by: Rescale, scale: float, away: Integers) -> Integers:
        codes, overflowed = fixed.high_product(codes, by)
        if by.product_shift:
            factor = f"× {by.mantissa} " if by.mantissa != 1 else ""
            operation = f"{factor}÷ 2^{by.product_shift}, ties up"
            operation = f"× 2^{by.left} {operation}" if by.left else operation
            self.note("multiply", operation, codes, _int32(scale / 2**by.right), overflowed)
        if by.right or not by.product_shift:
            codes = fixed.shift_ties_away(codes, by.right, away)
            ties = "away from zero" if self._own(away) else "up"
            self.note("shift", f"÷ 2^{by.right}, ties {ties}", codes, _int32(scale))
        return codes

    def cut(
        self, codes: Integers, bounds: Bounds, quantization: Quantization, before: str = ""
    ) -> Integers:
        """`before` says how the codes came about, where no stage of its own does."""
        if isinstance(codes, np.ndarray):
            inside = np.minimum(np.maximum(codes, bounds.low), bounds.high)
        else:
            inside = min(max(codes, bounds.low), bounds.high)
        step = "clip" if bounds.event == Saturation.CLIP else "clamp"
        operation = f"{before}{', ' if before else ''}{step} to {bounds.low}…{bounds.high}"
        self.note(step, operation, inside, quantization, inside != codes, bounds.event)
        return inside


def _int32(scale: float) -> Quantization:
    return Quantization(scale, bits=32)


def _accumulators(product: MatrixProduct, vector: Array, rows: int | slice) -> Integers:
    centred = vector.astype(np.int64) - product.vector_zero_point
    # Float64 holds these sums exactly, and has a fast matrix product.
    total = (product.weights[rows] @ centred.astype(np.float64)).astype(np.int64)
    total -= product.weight_zero_point * centred.sum()
    total = total if product.bias is None else total + product.bias[rows]
    return total if isinstance(rows, slice) else int(total)


class IntegerWalk:
    """Takes one unit through a `Recipe`, and notes every rounding and clamp."""

    def __init__(self, recorded: RecordedStep, plan: IntegerPlan) -> None:
        self._recorded, self._recipe, self._formats = recorded, plan.recipe, plan.formats
        output, cell = plan.state_codes(recorded.state)
        self._state = np.broadcast_to(output, (1, recorded.cell.outputs))[0]
        self._previous_cell = np.broadcast_to(cell, (1, recorded.cell.units))[0].astype(np.int64)

    def walk(self) -> None:
        gates = self._recipe.gates
        for name in ("input_gate", "forget_gate", "candidate"):
            if name in gates:
                self._gate(name, self._previous_cell)
        if "input_gate" not in gates:
            self._tied_gate()
        self._cell()
        self._gate("output_gate", self._recorded.signal("cell").data.astype(np.int64))
        self._hidden()
        if self._recorded.output is not None:
            self._output(self._recorded.output)

    def _chain(self, key: str, signal: str | None = None) -> _Chain:
        return _Chain(self._recorded, key, signal or key)

    def _code(self, signal: str) -> int:
        return int(self._recorded.signal(signal).data[self._recorded.unit])

    def _force(self, signal: str) -> None:
        if self._recorded.is_forced(signal):
            self._recorded.add_signal(signal, "force", "forced")
            self._recorded.stages[-1] = replace(self._recorded.stages[-1], saturation=UNSATURATED)

    def _gate(self, name: str, cell: Array) -> None:
        gate, signal = self._recipe.gates[name], sum_of(name)
        rows = slice(None) if gate.norm else self._recorded.unit
        raw_format = Quantization(gate.sum_scale, bits=16)
        codes = self._linear(name, gate, rows, raw_format)
        total = self._chain(f"{name}.raw_sum" if gate.norm else signal, signal)
        if gate.peephole is not None:
            index, ties_up = self._recipe.peephole_layout(self._recorded.call_rows)
            place = self._recorded.row % len(index)
            weights = np.where(index[place] >= 0, gate.peephole.weights[index[place]], 0)
            products, away = (weights * cell)[rows], ties_up[place, rows] - np.int64(1)
            chain = self._chain(f"{name}.peephole", signal)
            term = chain.rescaled("p·c", products, gate.peephole.rescale, gate.sum_scale, away)
            codes = total.cut(codes + term, INT16, raw_format, "add the peephole")
        if gate.norm is not None:
            codes = self._normalized(name, gate.norm, codes)
        elif gate.peephole is None or raw_format != GATE_SUM_FORMAT:
            total.note("read", "read as Q3.12", codes, GATE_SUM_FORMAT)
        table, function = self._recipe.tables.gate, "integer sigmoid"
        if name == "candidate" and self._recipe.tables.candidate is not table:
            table = self._recipe.tables.candidate
            function = "no activation" if table is tables.unchanged() else "integer tanh"
        result = table[codes - INT16_MIN]
        self._chain(name).note("activate", function, result, GATE_FORMAT)
        self._force(name)

    def _linear(
        self, name: str, gate: GateRecipe, rows: int | slice, raw_format: Quantization
    ) -> Integers:
        recipe, signal, scale = self._recipe, sum_of(name), gate.sum_scale
        from_input = _accumulators(gate.input, self._recorded.x, rows)
        from_state = _accumulators(gate.recurrent, self._state, rows)
        linear, away = self._chain(f"{name}.linear", signal), 0 if recipe.recurrent_ties_up else -1
        if recipe.one_accumulator:
            both = from_input + from_state
            codes = linear.rescaled("W·x + R·h + b", both, gate.recurrent.rescale, scale, away)
            return linear.cut(codes, INT16, raw_format)
        chain = self._chain(f"{name}.input", signal)
        formula = "W·x" if gate.input.bias is None else "W·x + b"
        from_input = chain.rescaled(formula, from_input, gate.input.rescale, scale)
        from_input = chain.cut(from_input, INT16, raw_format)
        chain = self._chain(f"{name}.recurrent", signal)
        from_state = chain.rescaled("R·h", from_state, gate.recurrent.rescale, scale, away)
        if recipe.recurrent_term_bounds != UNBOUNDED:
            from_state = chain.cut(from_state, recipe.recurrent_term_bounds, raw_format)
        return linear.cut(from_input + from_state, INT16, raw_format, "add both")

    def _normalized(self, name: str, norm: Norm, sums: Array) -> int:
        units, unit, signal = len(sums), self._recorded.unit, sum_of(name)
        total = int(sums.sum()) << NORM_BITS
        mean = total // units if total >= 0 else -(-total // units)
        neon, squares = self._recipe.neon_norm, int(sums @ sums)
        away = 0 if neon and unit < units - units % NEON_UNITS else -1
        if neon:
            squares -= self._lost_squares(name, sums)
        variance = fixed.norm_variance(squares, mean, (1 << 2 * NORM_BITS) // units)
        variance = variance if variance >= 1 else norm.variance_floor
        by_deviation = fixed.inverse_square_root(variance)
        formula = f"less the mean of {mean / 2**NORM_BITS:g} codes, over √{variance}"
        centred = (int(sums[unit]) << NORM_BITS) - mean
        chain = self._chain(f"{name}.normalized", signal)
        normalized = chain.rescaled(formula, centred, by_deviation, 2.0**-NORM_BITS, away)
        scale = GATE_SUM_FORMAT.scale * ratio_of(norm.rescale)  # the gain's
        exact = normalized * int(norm.gain[unit])
        fine = Quantization(scale / 2**NORM_BITS, bits=64 if neon else 32)
        gained = fixed.wrap(exact, fine.bits)
        chain = self._chain(f"{name}.gained", signal)
        chain.note("multiply", f"× the gain, {norm.gain[unit]}", gained, fine, gained != exact)
        chain, exact = self._chain(signal), gained + int(norm.bias[unit])
        fine = replace(fine, bits=32 if self._recipe.narrow_norm_bias else 64)
        affine = fixed.wrap(exact, fine.bits)
        chain.note("add", f"+ the bias, {norm.bias[unit]}", affine, fine, affine != exact)
        affine = fixed.shift_ties_away(affine, NORM_BITS, away)
        ties = "away from zero" if away else "up"
        chain.note("shift", f"÷ 2^{NORM_BITS}, ties {ties}", affine, _int32(scale))
        codes = chain.multiplied(affine, norm.rescale, GATE_SUM_FORMAT.scale, away)
        return int(chain.cut(codes, INT16, GATE_SUM_FORMAT))

    def _lost_squares(self, name: str, sums: Array) -> int:
        """What ARM64 loses of the sum of squares, where a group's sum wraps."""
        whole = sums[: len(sums) - len(sums) % STRIDE]
        groups = np.square(whole).reshape(-1, NEON_SQUARES).sum(axis=1)
        wrapped, own = fixed.wrap(groups, 32), self._recorded.unit // NEON_SQUARES
        if own < len(groups) and wrapped[own] != groups[own]:
            squared = _int32(self._recipe.gates[name].sum_scale ** 2)
            chain = self._chain(f"{name}.squares", sum_of(name))
            operation = f"the squares of {NEON_SQUARES} units, in 32 bits"
            chain.note("accumulate", operation, int(wrapped[own]), squared, True)
        return int((groups - wrapped).sum())

    def _tied_gate(self) -> None:
        negated = min(-self._code("forget_gate_sum"), INT16_MAX)
        self._chain("input_gate_sum").note(
            "tie", "the forget sum, negated", negated, GATE_SUM_FORMAT
        )
        opened = INT16_MAX - self._code("forget_gate")
        self._chain("input_gate").note("tie", f"{INT16_MAX} − f", opened, GATE_FORMAT)
        self._force("input_gate")

    def _cell(self) -> None:
        recipe, previous = self._recipe, int(self._previous_cell[self._recorded.unit])
        i, f, g = (self._code(name) for name in ("input_gate", "forget_gate", "candidate"))
        total = self._cell_term("cell.kept", "f·c", f * previous, recipe.forget)
        total += self._cell_term("cell.admitted", "i·g", i * g, recipe.admit)
        has_clip, quantization = recipe.cell_clip != UNBOUNDED, self._formats["cell"]
        chain = self._chain("cell.unclipped" if has_clip else "cell", "cell")
        total = chain.cut(total, INT16, quantization, "add both")
        if has_clip:
            self._chain("cell").cut(total, recipe.cell_clip, quantization)

    def _cell_term(self, key: str, formula: str, product: int, by: Rescale) -> int:
        chain, quantization = self._chain(key, "cell"), self._formats["cell"]
        term = chain.rescaled(formula, product, by, quantization.scale)
        if bounds := self._recipe.cell_term_bounds:
            return int(term if bounds == UNBOUNDED else chain.cut(term, bounds, quantization))
        narrowed = int(fixed.wrap(term, 16))
        chain.note("narrow", "keep the low 16 bits", narrowed, quantization, narrowed != term)
        return narrowed

    def _hidden(self) -> None:
        recipe, quantization = self._recipe, self._formats["hidden"]
        if recipe.input_gate_for_cell:
            operation, activated = "the input gate, in place of tanh", self._code("input_gate")
        else:
            operation = "integer tanh"
            activated = int(recipe.tables.cell[self._code("cell") - INT16_MIN])
        self._chain("cell.activated", "hidden").note("activate", operation, activated, GATE_FORMAT)
        chain, product = self._chain("hidden"), self._code("output_gate") * activated
        codes = chain.rescaled("o·tanh(c)", product, recipe.hidden, quantization.scale)
        self._to_codes(chain, codes, quantization)
        self._force("hidden")

    def _to_codes(self, chain: _Chain, codes: int, quantization: Quantization) -> Integers:
        offset = quantization.zero_point
        before = f"add {offset}" if offset else ""
        return chain.cut(codes + offset, self._recipe.code_bounds, quantization, before)

    def _output(self, output: int) -> None:
        recipe, quantization = self._recipe, self._formats["output"]
        final, state_format = self._chain("output"), recipe.formats.state
        if recipe.projection is None:
            final.note("read", "the hidden codes", self._code("hidden"), quantization)
        else:
            has_clip = recipe.projection_clip != UNBOUNDED
            chain = self._chain("output.unclipped", "output") if has_clip else final
            total = _accumulators(recipe.projection, self._recorded.signal("hidden").data, output)
            ties_up = recipe.projection_ties_up(self._recorded.call_rows)
            away = int(ties_up[self._recorded.row % len(ties_up), output]) - 1
            by = recipe.projection.rescale
            total = chain.rescaled("P·m + b", total, by, state_format.scale, away)
            codes = self._to_codes(chain, total, state_format)
            if has_clip:
                codes = final.cut(codes, recipe.projection_clip, state_format)
            if quantization != state_format:
                final.note("read", "read with the output's scale", codes, quantization)
        self._force("output")

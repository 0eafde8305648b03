"""The stages of one integer LSTM step, for one row of the batch.

Gate sums are Q3.12, gates are Q0.15, and the cell's scale is a power of two. All are stored as
int16 and computed in int32 lanes. Whatever could outgrow those goes through int64, so that every
wraparound is seen.

In the formulas, [y] is y rescaled to the format on its right, and "sat" clamps it to int16.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gatescope.kernels.integer import layout
from gatescope.kernels.integer.fixed_point import (
    INT16_MAX,
    INT16_MIN,
    INT32_MAX,
    NORM_BITS,
    Integers,
    Rescale,
    inverse_square_root,
    norm_variance,
    shift_ties_away,
)
from gatescope.kernels.integer.lanes import (
    cut,
    event_where,
    load_codes,
    narrowed,
    scale,
    scale_down,
    scale_wide,
)
from gatescope.kernels.integer.layout import ACTIVATED, INT16, OUTPUT, STRIDE
from gatescope.layers.signals import (
    CANDIDATE,
    CELL,
    EVENT_BITS,
    FORGET_GATE,
    HIDDEN,
    INPUT_GATE,
    OUTPUT_GATE,
    Saturation,
)
from gatescope.simd import Memory, Variable, Vector, quotient, span, when
from gatescope.simd import ops as v


@dataclass(frozen=True)
class IntegerStep:
    """One row's place in the buffers at one step, and the arithmetic to fill it with."""

    signals: Memory  # [plane, unit]
    previous: Memory  # likewise, one step earlier
    events: Memory  # [unit]
    weights: layout.IntegerWeights
    options: layout.IntegerOptions

    def units(self) -> Iterator[Vector]:
        """The first unit of each vector."""
        return span(0, self.options.units, STRIDE)

    def rescale(self, row: Integers) -> Rescale:
        return Rescale(*(self.weights.rescales[row, k] for k in range(len(Rescale._fields))))

    def read(self, plane: Integers, unit: Vector) -> Vector:
        return load_codes(self.signals.at(plane), unit)

    def write(self, plane: Integers, unit: Vector, codes: Vector) -> None:
        v.store(self.signals, (plane, unit), codes)

    def note(self, plane: Integers, unit: Vector, events: Vector, width: Vector) -> None:
        """Record events, except in the padding beyond `width`."""
        with when(v.any_lane(events != 0)):
            is_real = v.lane_numbers(np.int32, STRIDE) < width - unit
            slotted = v.select(is_real, events << (EVENT_BITS * plane), 0).astype(np.uint32)
            v.store(self.events, unit, v.load(self.events, unit, STRIDE) | slotted)

    def record(self, plane: Integers, unit: Vector, codes: Vector, events: Vector) -> None:
        self.write(plane, unit, codes)
        self.note(plane, unit, events, self.options.units)


def clear_events(step: IntegerStep) -> None:
    for unit in span(0, step.events.shape[0], STRIDE):
        v.store(step.events, unit, v.broadcast(0, np.uint32, STRIDE))


def sum_gate(step: IntegerStep, gate: Vector, from_input: Memory, from_state: Memory) -> None:
    """sum = sat(sat[W x + b] + [R h]).

    int32 or int64 accumulators -> Q3.12, or the gate's own scale if layer norm follows.
    """
    with when(step.options.wide_accumulators):
        _sum_gate(step, gate, from_input, from_state, scale_wide)
    with when(~step.options.wide_accumulators):
        _sum_gate(step, gate, from_input, from_state, scale)


def _sum_gate(
    step: IntegerStep,
    gate: Vector,
    from_input: Memory,
    from_state: Memory,
    scaled: Callable[..., tuple[Vector, Vector]],
) -> None:
    options = step.options
    by_input, by_state = step.rescale(layout.BY_INPUT + gate), step.rescale(layout.BY_STATE + gate)
    for unit in step.units():
        first, second = v.load(from_input, unit, STRIDE), v.load(from_state, unit, STRIDE)
        second += v.select(options.one_accumulator, first, 0)
        first, first_wrapped = scaled(first, by_input)
        first, first_clamped = cut(first, INT16)
        second, second_wrapped = scaled(second, by_state, options.state_ties_away)
        second, second_clamped = cut(second, options.state_term_bounds)
        codes, clamped = cut(first + second, INT16)
        events = first_wrapped | first_clamped | second_wrapped | second_clamped | clamped
        step.record(gate, unit, codes, events)


def add_peephole(step: IntegerStep, gate: Vector, weights: Memory, away: Memory) -> None:
    """sum = sat(sum + [p c]). The output gate sees the new cell, and the others the previous one.

    int16 weights × the cell's scale -> the sum's scale.
    """
    by = step.rescale(layout.BY_PEEPHOLE + gate)
    for unit in step.units():
        previous = load_codes(step.previous.at(CELL), unit)
        cell = v.select(gate == OUTPUT_GATE, step.read(CELL, unit), previous)
        term, wrapped = scale(load_codes(weights, unit) * cell, by, load_codes(away, unit))
        codes, clamped = cut(step.read(gate, unit) + term, INT16)
        step.record(gate, unit, codes, wrapped | clamped)


def normalize(step: IntegerStep, gate: Vector) -> None:
    """Layer norm: sum = sat[gain (sum - mean) / deviation + b].

    The gate's own scale -> Q21.10 once normalized -> the gain's scale -> Q3.12.
    On ARM64 the product with the gain has 64 bits, and ties go up in whole groups of units.
    """
    units, neon = step.options.units, step.options.neon_norm
    sums, squares = (Variable(v.broadcast(0, np.int64, STRIDE)) for _ in range(2))
    for unit in step.units():
        codes = step.read(gate, unit)  # the padding is zero
        sums.value += codes.astype(np.int64)
        squares.value += (codes * codes).astype(np.int64)
        with when(neon & (unit + STRIDE <= units)):
            _wrap_squares(step, gate, unit, codes * codes, squares)
    mean = quotient(v.total(sums.value) << NORM_BITS, units)
    variance = norm_variance(v.total(squares.value), mean, (1 << 2 * NORM_BITS) // units)
    floor = step.weights.variance_floors[gate]
    by_deviation = inverse_square_root(v.select(variance < 1, floor, variance))
    by_gain_scale = step.rescale(layout.BY_GAIN_SCALE + gate)
    gains, biases = (step.weights.norm.at(part, gate) for part in range(2))
    for unit in step.units():
        away = v.select(neon & (unit < (units & -layout.NEON_UNITS)), 0, -1)
        normalized = scale_down((step.read(gate, unit) << NORM_BITS) - mean, by_deviation, away)
        gain, bias = (load_codes(row, unit).astype(np.int64) for row in (gains, biases))
        wide = normalized.astype(np.int64) * gain
        narrow, gain_wrapped = narrowed(wide)
        gained = v.select(neon, wide, narrow.astype(np.int64))
        gain_wrapped = v.select(neon, 0, gain_wrapped)
        narrow, sum_wrapped = narrowed(gained + bias)
        biased = v.select(step.options.narrow_norm_bias, narrow.astype(np.int64), gained + bias)
        gain_wrapped |= v.select(step.options.narrow_norm_bias, sum_wrapped, 0)
        affine = shift_ties_away(biased, NORM_BITS, away)
        codes, wrapped = scale(affine, by_gain_scale, away)
        codes, clamped = cut(codes, INT16)
        step.record(gate, unit, codes, gain_wrapped | wrapped | clamped)


def _wrap_squares(
    step: IntegerStep, gate: Vector, unit: Vector, squares: Vector, total: Variable
) -> None:
    """Take from the total what ARM64 loses where a group's sum of squares overflows int32."""
    with when(v.any_lane(squares >= (1 << 31) // layout.NEON_SQUARES)):
        lanes = v.lane_numbers(np.int32, STRIDE)
        for first in range(0, STRIDE, layout.NEON_SQUARES):
            in_group = (lanes & -layout.NEON_SQUARES) == first
            with when(v.total(v.select(in_group, squares, 0).astype(np.int64)) > INT32_MAX):
                total.value -= v.select(lanes == first, 1, 0).astype(np.int64) << 32
                step.note(gate, unit, event_where(in_group, Saturation.WRAP), step.options.units)


def look_up(step: IntegerStep, source: Integers, target: Integers, table: Memory) -> None:
    """An activation, from a table of all 65,536 codes.

    Q3.12, or the cell's scale -> Q0.15.
    """
    for unit in step.units():
        step.write(target, unit, v.gather(table.after(-INT16_MIN), step.read(source, unit)))


def force(step: IntegerStep, plane: Integers) -> None:
    """Put in the codes that the user forced."""
    with when(step.options.forces):
        for unit in span(0, step.events.shape[0], STRIDE):
            codes = load_codes(step.weights.forced.at(plane), unit)
            step.write(plane, unit, v.select(codes == layout.FREE, step.read(plane, unit), codes))


def tie_input_gate(step: IntegerStep) -> None:
    """CIFG: i = 32767 - f, in Q0.15.

    The runtime has no sum for this gate; the negated forget sum is what it amounts to.
    """
    for unit in step.units():
        step.write(INPUT_GATE, unit, cut(-step.read(FORGET_GATE, unit), INT16)[0])
        opened = INT16_MAX - step.read(ACTIVATED + FORGET_GATE, unit)
        step.write(ACTIVATED + INPUT_GATE, unit, opened)


def _cell_term(
    product: Vector, by: Rescale, options: layout.IntegerOptions
) -> tuple[Vector, Vector]:
    """A product of two signals at the cell's scale, wrapped to int16 or cut to its bounds."""
    term, wraps = scale_down(product, by), options.wraps_cell_terms
    inside, event = cut(term, options.cell_term_bounds)
    wrapped = term.astype(np.int16).astype(np.int32)
    event = v.select(wraps, event_where(wrapped != term, Saturation.WRAP), event)
    return v.select(wraps, wrapped, inside), event


def update_cell(step: IntegerStep) -> None:
    """c = clip(sat([f c] + [i g])).

    Q0.15 × the cell's scale, and Q0.15 × Q0.15 -> the cell's scale.
    """
    by_forget, by_admit = step.rescale(layout.BY_FORGET), step.rescale(layout.BY_ADMIT)
    for unit in step.units():
        i, f, g = (step.read(ACTIVATED + k, unit) for k in (INPUT_GATE, FORGET_GATE, CANDIDATE))
        previous = load_codes(step.previous.at(CELL), unit)
        kept, kept_events = _cell_term(f * previous, by_forget, step.options)
        admitted, admitted_events = _cell_term(i * g, by_admit, step.options)
        cell, clamped = cut(kept + admitted, INT16)
        cell, clipped = cut(cell, step.options.cell_clip)
        step.record(CELL, unit, cell, kept_events | admitted_events | clamped | clipped)


def gate_hidden(step: IntegerStep) -> None:
    """m = clamp([o tanh(c)] + zero point). The hidden plane holds tanh(c) until this replaces it.

    Q0.15 × Q0.15 -> the hidden format.
    """
    options, by = step.options, step.rescale(layout.BY_HIDDEN)
    factor = v.select(options.input_gate_for_cell, ACTIVATED + INPUT_GATE, HIDDEN)
    for unit in step.units():
        product = step.read(ACTIVATED + OUTPUT_GATE, unit) * step.read(factor, unit)
        hidden = scale_down(product, by)
        hidden, clamped = cut(hidden + options.hidden_zero_point, options.code_bounds)
        step.record(HIDDEN, unit, hidden, clamped)


def project(step: IntegerStep, accumulators: Memory, away: Memory) -> None:
    """h = clip(clamp([P m + b] + zero point)).

    int32 accumulators -> the state's format.
    """
    options, by = step.options, step.rescale(layout.BY_PROJECTION)
    for unit in span(0, options.outputs, STRIDE):
        output, wrapped = scale(v.load(accumulators, unit, STRIDE), by, load_codes(away, unit))
        output, clamped = cut(output + options.output_zero_point, options.code_bounds)
        output, clipped = cut(output, options.projection_clip)
        step.write(OUTPUT, unit, output)
        step.note(OUTPUT, unit, wrapped | clamped | clipped, options.outputs)


def pass_hidden_on(step: IntegerStep) -> None:
    """h = m, code for code."""
    for unit in step.units():
        step.write(OUTPUT, unit, step.read(HIDDEN, unit))

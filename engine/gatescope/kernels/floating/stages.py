"""The stages that cells are made of. All but layer norm work on one vector, in registers.

Options are tested at run time, so one compiled kernel serves them all; the branches always go the
same way, and cost next to nothing.
"""

import numpy as np

from gatescope.kernels.floating.activations import other_function, to_half
from gatescope.kernels.floating.arithmetic import transform
from gatescope.kernels.floating.loop import RowStep, UnitVector
from gatescope.layers.activation import Function
from gatescope.layers.signals import EVENT_BITS, Saturation
from gatescope.simd import LANES, Memory, Number, Variable, Vector, rarely, when
from gatescope.simd import ops as v


def record(at: UnitVector, values: Vector, plane: Number) -> Vector:
    """Write values to their plane, past the caches, where they would push the weights out."""
    v.stream(at.buffers.signals, (plane, at.row, at.step, at.unit), values)
    return values


def treat(at: UnitVector, values: Vector, signal: Number, slot: Number | None = None) -> Vector:
    """Clip, round and force a signal, in that order. Events go to `slot`, if it has one."""
    if not at.is_treated:
        return values
    table, result = at.cell.treatments, Variable(values)
    with when(table.active >> signal & 1 != 0):
        clip, scale = table.clips[signal], table.scales[signal]
        flags = Variable(_flag(v.absolute(values) > clip, Saturation.CLIP))
        result.value = v.clamp(values, -clip, clip)
        with when(scale > 0):
            code = v.round_away(result.value / scale)
            lowest, highest = table.lowest[signal], table.highest[signal]
            flags.value |= _flag((code < lowest) | (code > highest), Saturation.CLAMP)
            result.value = v.clamp(code, lowest, highest) * scale
        forced = at[table.forced.at(signal)]
        result.value = v.select(forced == forced, forced, result.value)
        if slot is not None:
            with when(v.any_lane(flags.value != 0)):  # untouched pages of events cost nothing
                real = v.lane_numbers(np.int32, LANES) < table.widths[signal] - at.unit
                events = at.buffers.events.at(at.row, at.step)
                at[events] |= v.select(real, flags.value << EVENT_BITS * slot, 0)
    return result.value


def _flag(mask: Vector, kind: Saturation) -> Vector:
    return v.select(mask, v.broadcast(int(kind), np.uint32, LANES), 0)


def activate(at: UnitVector, sums: Vector, gate: Number) -> Vector:
    function, result = at.cell.functions[gate], Variable(sums)
    is_sigmoid, is_tanh = function == Function.SIGMOID, function == Function.TANH
    with when(is_sigmoid):
        result.value = at.arithmetic.sigmoid(sums, gate, at.row, at.unit)
    with when(is_tanh):
        result.value = at.arithmetic.tanh(sums)
    with when(~(is_sigmoid | is_tanh)):
        alpha, beta = at.cell.parameters[gate, 0], at.cell.parameters[gate, 1]
        result.value = rarely(other_function, sums, function, alpha, beta)
    return result.value


def normalize(now: RowStep, sums: Memory, gate: Number) -> None:
    """Layer norm in place: sum = gain (sum - mean) / sqrt(variance + epsilon) + b."""
    options, mean_of = now.cell.options, now.arithmetic.mean
    mean = mean_of(lambda x: x, sums, options.units)
    centre = v.select(options.squares_variance, 0, mean)
    squares = mean_of(lambda x: (x - centre) * (x - centre), sums, options.units)
    difference = squares - mean * mean
    variance = v.select(
        options.squares_variance,
        v.select(difference == 0, options.norm_epsilon, difference),
        squares + options.norm_epsilon,
    )
    factor, row = 1 / v.sqrt(variance), sums.between(0, now.width)
    gains, biases = now.cell.norm_gains.at(gate), now.cell.norm_biases.at(gate)
    transform(row, lambda x, gain, bias: (x - mean) * factor * gain + bias, row, gains, biases)


def record_sum(at: UnitVector, sums: Vector, gate: Number) -> Vector:
    return record(at, treat(at, sums, gate, slot=gate), gate)


def record_gate(at: UnitVector, values: Vector, gate: Number) -> Vector:
    signal = at.output_signal + 1 + gate
    return record(at, treat(at, values, signal), signal - 1)  # the output has no plane


def open_gate(at: UnitVector, sums: Vector, gate: Number) -> Vector:
    """From a gate's sum to its value, recording both."""
    return record_gate(at, activate(at, record_sum(at, sums, gate), gate), gate)


def as_state(at: UnitVector, values: Vector) -> Vector:
    """The values as the next step will read them."""
    result = Variable(values)
    with when(at.cell.options.half_state):
        result.value = to_half(values)
    return result.value


def finish_output(at: UnitVector, values: Vector) -> None:
    """Treat the output, record it, and keep it for the next step."""
    output = as_state(at, treat(at, values, at.output_signal, slot=at.output_signal))
    at[at.output] = output
    with when(at.buffers.output.shape[0] > 0):
        v.stream(at.buffers.output, (at.row, at.step, at.unit), output)

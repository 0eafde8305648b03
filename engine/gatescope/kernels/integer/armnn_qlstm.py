"""Arm NN CpuRef's QLstm: float32 arithmetic that rounds to an integer format after every term.

Nothing here may be reordered or fused, since each rounding feeds the next. Units are independent,
so they share vectors. In the formulas, [y] is y rounded to its row's format; the plan chooses
those. Gates, and tanh(c), have the cell's format rather than Q0.15.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gatescope.kernels.integer.fixed_point import Integers
from gatescope.kernels.integer.layout import ACTIVATED, FREE, OUTPUT, PLANES, STRIDE, CodeBuffers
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
from gatescope.simd import Memory, Variable, Vector, kernel, span, traced, when
from gatescope.simd import ops as v

#: Rows of `WorkRows`: the buffers' planes, then the values in between. The first five of these
#: are followed by one row for each gate.
AFTER_INPUT, AFTER_STATE, AFTER_PEEPHOLE, NORMALIZED, GAINED = range(PLANES, PLANES + 20, 4)
KEPT, UNCLIPPED_CELL, CELL_TANH, PROJECTED, UNCLIPPED_OUTPUT = range(PLANES + 20, PLANES + 25)
ROWS = PLANES + 25


class WorkRows(NamedTuple):
    """The present step, as real values that lie on each row's grid."""

    values: Any  # float32 [ROWS, unit]
    events: Any  # uint32 [ROWS, unit]: the `Saturation` on the way to this row
    grids: Any  # float32 [ROWS, scale or zero point or lowest code or highest code]


class ArmnnWeights(NamedTuple):
    """A cell as real float32 values, with the last axis padded to the buffers' width."""

    input: Any  # [gate, feature, unit]
    recurrent: Any  # [gate, output, unit]
    peephole: Any  # [gate, unit]
    norm: Any  # [gate, gain or bias, unit]; no gates without layer norm
    projection: Any  # [1 + unit, output]: the bias, then each unit's weights; or no rows
    forced: Any  # int32 [plane, unit]
    units: Any
    first_gate: Any  # 1 under CIFG
    cell_clip: Any  # infinite for none
    projection_clip: Any


def _vectors(work: WorkRows) -> Iterator[Vector]:
    return span(0, work.values.shape[1], STRIDE)


def _at(array: Memory, unit: Vector, *row: Integers) -> Vector:
    return v.load(array, (*row, unit), STRIDE)


def _event(happened: Vector, event: Saturation) -> Vector:
    return v.select(happened, v.broadcast(event, np.uint32, STRIDE), 0)


def _put(work: WorkRows, row: Integers, unit: Vector, value: Vector, events: Any = 0) -> None:
    """Quantize and dequantize again, adding any clamp to `events`."""
    scale, zero_point, lowest, highest = (work.grids[row, field] for field in range(4))
    code = v.round_away(value / scale) + zero_point
    inside = v.clamp(code, lowest, highest)
    v.store(work.values, (row, unit), (inside - zero_point) * scale)
    v.store(work.events, (row, unit), _event(inside != code, Saturation.CLAMP) | events)


def _derive(
    work: WorkRows, row: Integers, source: Integers, formula: Callable[[Vector, Vector], Vector]
) -> None:
    """Fill a row with `formula(the source's values, unit)`, carrying the source's events along."""
    for unit in _vectors(work):
        value = formula(_at(work.values, unit, source), unit)
        _put(work, row, unit, value, _at(work.events, unit, source))


def _copy(work: WorkRows, row: Integers, source: Integers) -> None:
    _derive(work, row, source, lambda value, _: value)


def _clip(work: WorkRows, row: int, source: int, limit: Vector) -> None:
    for unit in _vectors(work):
        value = _at(work.values, unit, source)
        inside = v.clamp(value, -limit, limit)
        events = _at(work.events, unit, source) | _event(inside != value, Saturation.CLIP)
        _put(work, row, unit, inside, events)


def _accumulate(work: WorkRows, row: Integers, weights: Memory, vector: Memory) -> None:
    """row = [row + weight × value], for each term in turn."""
    for term in span(0, weights.shape[0]):
        for unit in _vectors(work):
            value = _at(work.values, unit, row) + _at(weights, unit, term) * vector[term]
            _put(work, row, unit, value, _at(work.events, unit, row))


def _activate(work: WorkRows, row: Integers, source: Integers, function: Any) -> None:
    for unit in _vectors(work):
        _put(work, row, unit, function(_at(work.values, unit, source)))


def _force(work: WorkRows, row: Integers, forced: Memory) -> None:
    for unit in _vectors(work):
        codes = _at(forced, unit, row)
        value = v.select(codes == FREE, _at(work.values, unit, row), _real(work, row, codes))
        v.store(work.values, (row, unit), value)


def _real(work: WorkRows, row: Integers, codes: Vector) -> Vector:
    real: Vector = (codes.astype(np.float32) - work.grids[row, 1]) * work.grids[row, 0]
    return real


def _normalize(work: WorkRows, gate: Vector, w: ArmnnWeights) -> Vector:
    """sum = [[gain [(sum - mean) / deviation]] + b], ending in Q3.12.

    Returns the variance. Rounding can make it negative, which has no defined result.
    """
    total, squares = (Variable(v.broadcast(0, np.float32, 0)) for _ in range(2))
    for unit in span(0, w.units):
        value = work.values[AFTER_PEEPHOLE + gate, unit]
        total.value += value
        squares.value += value * value
    mean = total.value / w.units
    variance: Vector = squares.value / w.units - mean * mean
    by_deviation = 1 / v.sqrt(v.select(variance > 0, variance, 1e-8))
    _derive(work, NORMALIZED + gate, AFTER_PEEPHOLE + gate, lambda a, _: (a - mean) * by_deviation)
    _derive(work, GAINED + gate, NORMALIZED + gate, lambda a, unit: _at(w.norm, unit, gate, 0) * a)
    _derive(work, gate, GAINED + gate, lambda a, unit: a + _at(w.norm, unit, gate, 1))
    return variance


def _open_gate(
    work: WorkRows, gate: Vector, x: Memory, w: ArmnnWeights, least_variance: Variable
) -> None:
    """gate = [σ(sum)] or [tanh(sum)]; sum = W x + R h + p c, at its intermediate scale."""
    for unit in _vectors(work):
        _put(work, AFTER_INPUT + gate, unit, v.broadcast(0, np.float32, STRIDE))
    _accumulate(work, AFTER_INPUT + gate, w.input.at(gate), x)
    _copy(work, AFTER_STATE + gate, AFTER_INPUT + gate)
    _accumulate(work, AFTER_STATE + gate, w.recurrent.at(gate), work.values.at(OUTPUT))

    def peep(a: Vector, unit: Vector) -> Vector:
        return a + _at(w.peephole, unit, gate) * _at(work.values, unit, CELL)

    _derive(work, AFTER_PEEPHOLE + gate, AFTER_STATE + gate, peep)
    with when(w.norm.shape[0] > 0):
        least_variance.value = v.minimum(least_variance.value, _normalize(work, gate, w))
    with when(w.norm.shape[0] == 0):  # and then no bias either
        _copy(work, gate, AFTER_PEEPHOLE + gate)
    with when(gate == CANDIDATE):
        _activate(work, ACTIVATED + gate, gate, v.library_tanh)
    with when(gate != CANDIDATE):
        _activate(work, ACTIVATED + gate, gate, lambda a: 1 / (1 + v.library_exp(-a)))
    _force(work, ACTIVATED + gate, w.forced)


def _update_cell(work: WorkRows, w: ArmnnWeights) -> None:
    """c = clip[[f c] + g i], in the cell's format. Under CIFG, i = [1 - f]."""

    def gate(number: int, unit: Vector) -> Vector:
        return _at(work.values, unit, ACTIVATED + number)

    with when(w.first_gate != INPUT_GATE):
        for unit in _vectors(work):
            _put(work, INPUT_GATE, unit, -_at(work.values, unit, FORGET_GATE))
            v.store(work.events, (INPUT_GATE, unit), v.broadcast(0, np.uint32, STRIDE))
            _put(work, ACTIVATED + INPUT_GATE, unit, 1 - gate(FORGET_GATE, unit))
        _force(work, ACTIVATED + INPUT_GATE, w.forced)
    for unit in _vectors(work):
        _put(work, KEPT, unit, gate(FORGET_GATE, unit) * _at(work.values, unit, CELL))
    _derive(
        work, UNCLIPPED_CELL, KEPT, lambda c, at: c + gate(CANDIDATE, at) * gate(INPUT_GATE, at)
    )
    _clip(work, CELL, UNCLIPPED_CELL, w.cell_clip)


def _output(work: WorkRows, w: ArmnnWeights) -> None:
    """m = [o [tanh(c)]]; h = clip[b + P m], summed in int16 at the state's scale, or h = [m]."""
    _activate(work, CELL_TANH, CELL, v.library_tanh)
    for unit in _vectors(work):
        opened = _at(work.values, unit, ACTIVATED + OUTPUT_GATE)
        _put(work, HIDDEN, unit, opened * _at(work.values, unit, CELL_TANH))
    _force(work, HIDDEN, w.forced)
    with when(w.projection.shape[0] == 0):
        _activate(work, PROJECTED, HIDDEN, lambda hidden: hidden)
    with when(w.projection.shape[0] > 0):
        for unit in _vectors(work):
            _put(work, PROJECTED, unit, _at(w.projection, unit, 0))
        _accumulate(work, PROJECTED, w.projection.after(1), work.values.at(HIDDEN))
    _copy(work, UNCLIPPED_OUTPUT, PROJECTED)
    _clip(work, OUTPUT, UNCLIPPED_OUTPUT, w.projection_clip)
    _force(work, OUTPUT, w.forced)


def _record(
    work: WorkRows, buffers: CodeBuffers, row: Vector, time: Vector, w: ArmnnWeights
) -> None:
    """Write the step's signals as codes, and its events."""
    for unit in _vectors(work):
        events = Variable(v.broadcast(0, np.uint32, STRIDE))
        for plane in span(0, PLANES):
            steps = v.round_even(_at(work.values, unit, plane) / work.grids[plane, 0])
            v.store(buffers.signals, (plane, row, time, unit), steps + work.grids[plane, 1])
        for plane in span(0, ACTIVATED):
            width = v.select(plane == OUTPUT, w.recurrent.shape[1], w.units)
            is_real = v.lane_numbers(np.int64, STRIDE) < width - unit
            slotted = _at(work.events, unit, plane) << (EVENT_BITS * plane)
            events.value |= v.select(is_real, slotted, 0)
        v.store(buffers.events, (row, time, unit), events.value)


@traced
def _run(x: Memory, buffers: CodeBuffers, work: WorkRows, w: ArmnnWeights) -> Vector:
    least_variance = Variable(v.broadcast(0, np.float32, 0))
    for row in span(0, x.shape[0]):
        for unit in _vectors(work):
            for plane in (CELL, OUTPUT):
                entering = _real(work, plane, _at(buffers.signals, unit, plane, row, 0))
                v.store(work.values, (plane, unit), entering)
        for time in span(0, x.shape[1]):
            for gate in span(w.first_gate, OUTPUT_GATE + 1):
                with when(gate == OUTPUT_GATE):  # last, since its peephole sees the new cell
                    _update_cell(work, w)
                _open_gate(work, gate, x.at(row, time), w, least_variance)
            _output(work, w)
            _record(work, buffers, row, time + 1, w)
    return least_variance.value >= 0


@kernel
def run(x: Any, buffers: CodeBuffers, work: WorkRows, weights: ArmnnWeights) -> Any:
    """Fill the buffers from x, real [batch, time, features]. False if a result was undefined."""
    return _run(x, buffers, work, weights)

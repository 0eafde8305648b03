"""The kernel of portable cells. It runs a list of int16 operators for each step.

Each row of the batch has a file of int16 registers, in which a value's units lie side by side,
padded to whole vectors. An operator reads one or two values and writes another. Codes are computed
in int32 lanes, as in `stages.py`; "sat" clamps to int16, and [y] is y rescaled to the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gatescope.kernels.integer.fixed_point import (
    INT16_MIN,
    Integers,
    Rescale,
    shift_ties_away,
    shift_ties_up,
)
from gatescope.kernels.integer.lanes import cut, event_where, load_codes, scale
from gatescope.kernels.integer.layout import INT16, STRIDE, Bounds, CodeBuffers
from gatescope.kernels.integer.product import TILE, Int8Matrix, multiply
from gatescope.layers.signals import Saturation
from gatescope.simd import Memory, Variable, Vector, kernel, span, traced, when
from gatescope.simd import ops as v

#: ADD and SUB shift both operands left by this much before they rescale them.
ADD_SHIFT = 15
#: The first two planes of the buffers hold the state.
STATES = 2


class Opcode(IntEnum):
    MULTIPLY_MATRIX = 0
    SCALE_ROWS = 1
    ADD = 2
    MUL = 3
    RESCALE = 4
    LOOK_UP = 5
    CLIP = 6
    MEAN = 7
    SPREAD = 8
    FORCE = 9


class Instruction(NamedTuple):
    """One operator. The kernel gets it as a row of int64, with each `Rescale` spread out."""

    opcode: Integers
    result: Integers  # a register: the place of its first unit
    width: Integers  # of the result; for MEAN and MULTIPLY_MATRIX, of the operand
    first: Integers = 0  # a register, or for SCALE_ROWS a place among the accumulators
    second: Integers = 0  # a register, a table or a matrix
    option: Integers = 0  # see each stage
    low: Integers = INT16_MIN  # the result's lowest code: 0 under a ReLU
    event_shift: Integers = 0  # to the bits of the signal that it helps to compute
    event_width: Integers = 0  # that signal's width, or 0 to record no events
    by: Rescale = Rescale(0, 0, 0, 0)
    by_first: Rescale = Rescale(0, 0, 0, 0)  # the last two: ADD's operands
    by_second: Rescale = Rescale(0, 0, 0, 0)

    def flat(self) -> list[Integers]:
        return [*self[:_PLAIN_FIELDS], *self.by, *self.by_first, *self.by_second]


_PLAIN_FIELDS = Instruction._fields.index("by")


class StepCode(NamedTuple):
    """A step's instructions, and the constants that they refer to."""

    instructions: Any  # int64 [instruction, field]
    tables: Any  # int16 [table, all 65,536 codes, lowest first]
    matrices: Any  # int64 [matrix, (its first row in `panels`, panels, pairs, first accumulator)]
    panels: Any  # int8 [pairs of features of every panel of every matrix, a panel's weights]
    rows: Any  # int64 [(bias, Q0.15 multiplier, right shift), accumulator]
    planes: Any  # int64 [plane]: the register that it records
    ports: Any  # int64: the registers of the entering h and c, and of x


@kernel
def run(x: Any, buffers: CodeBuffers, registers: Any, accumulators: Any, code: StepCode) -> None:
    """Fill the buffers from x, int16 [batch, time, features padded to whole vectors].

    `registers`, int16 [TILE, all], hold the constants. `accumulators` are int64 [TILE, all].
    """
    _run(x, buffers, registers, accumulators, code)


@traced
def _run(
    x: Memory, buffers: CodeBuffers, registers: Memory, accumulators: Memory, code: StepCode
) -> None:
    """Take every row through every step, TILE rows sharing each instruction."""
    batch, steps, features = x.shape
    signals, width = buffers.signals, buffers.events.shape[2]
    for first_row in span(0, batch, TILE):
        rows = v.minimum(batch - first_row, TILE)
        for time in span(0, steps):
            events = buffers.events.transposed().at(time + 1).after(first_row)
            for k in span(0, rows):
                own, row = registers.at(k), first_row + k
                _copy(x.at(row, time), own.after(code.ports[STATES]), features)
                for state in range(STATES):
                    _copy(signals.at(state, row, time), own.after(code.ports[state]), width)
                for unit in span(0, width, STRIDE):
                    v.store(events, (k, unit), v.broadcast(0, np.uint32, STRIDE))
            for line in span(0, code.instructions.shape[0]):
                _execute(code.instructions.at(line), rows, registers, accumulators, events, code)
            for k in span(0, rows):
                for plane in span(0, code.planes.shape[0]):
                    source = registers.at(k).after(code.planes[plane])
                    _copy(source, signals.at(plane, first_row + k, time + 1), width)


def _copy(source: Memory, target: Memory, width: Vector) -> None:
    for unit in span(0, width, STRIDE):
        v.store(target, unit, v.load(source, unit, STRIDE))


def _decoded(fields: Memory) -> Instruction:
    size = len(Rescale._fields)
    values = [fields[k] for k in range(_PLAIN_FIELDS + 3 * size)]
    rescales = (Rescale(*values[k : k + size]) for k in range(_PLAIN_FIELDS, len(values), size))
    return Instruction._make([*values[:_PLAIN_FIELDS], *rescales])


def _execute(
    fields: Memory,
    rows: Vector,
    registers: Memory,
    accumulators: Memory,
    events: Memory,
    code: StepCode,
) -> None:
    opcode = fields[0]
    with when(opcode == int(Opcode.MULTIPLY_MATRIX)):
        _multiply_matrix(_decoded(fields), rows, registers, accumulators, code)
    for number, stage in _STAGES.items():
        with when(opcode == int(number)):
            op = _decoded(fields)
            for k in span(0, rows):
                stage(_Row(op, registers.at(k), accumulators.at(k), events.at(k), code))


def _multiply_matrix(
    op: Instruction, rows: Vector, registers: Memory, accumulators: Memory, code: StepCode
) -> None:
    """accumulators = W x + b, for all the products that read one value."""
    start, panels, pairs, column = (code.matrices[op.second, k] for k in range(4))
    flat = code.panels.after(start)
    stride = flat.strides[0]
    shaped = replace(
        flat, shape=(panels, pairs, flat.shape[1]), strides=(pairs * stride, stride, 1)
    )
    bias = code.rows.at(0).after(column)
    vectors = registers.between(op.first, registers.shape[1], axis=1)
    out = accumulators.between(column, accumulators.shape[1], axis=1)
    multiply(Int8Matrix(shaped, bias, bias.between(0, 0)), vectors, rows, op.width, out)


@dataclass(frozen=True)
class _Row:
    """An instruction, on one row of the batch."""

    op: Instruction
    registers: Memory
    accumulators: Memory
    events: Memory
    code: StepCode

    def units(self) -> Iterator[Vector]:
        """The first unit of each vector."""
        return span(0, self.op.width, STRIDE)

    def read(self, register: Vector, unit: Vector) -> Vector:
        return load_codes(self.registers, register + unit)

    def write(self, unit: Integers, codes: Vector) -> None:
        v.store(self.registers, self.op.result + unit, codes)

    def saturate(self, unit: Integers, codes: Vector, events: Integers = 0) -> None:
        """Write the codes as int16. A ReLU's floor is no event."""
        floor = v.select(self.op.low == INT16_MIN, np.iinfo(np.int32).min, self.op.low)
        codes, clamped = cut(v.maximum(codes, floor), INT16)
        self.write(unit, codes)
        self.note(unit, clamped | events)

    def note(self, unit: Integers, events: Vector) -> None:
        """Record events. One in a value that all units share, such as a mean, counts for each."""
        op = self.op
        with when(v.any_lane(events != 0)):
            events = v.select(_is_within(unit, op.width), events << op.event_shift, 0)
            with when(op.width == op.event_width):
                self._flag(unit, events)
            with when((op.width != op.event_width) & v.any_lane(events != 0)):
                clamp = v.broadcast(int(Saturation.CLAMP), np.int32, STRIDE) << op.event_shift
                for each in span(0, op.event_width, STRIDE):
                    self._flag(each, v.select(_is_within(each, op.event_width), clamp, 0))

    def _flag(self, unit: Integers, events: Vector) -> None:
        v.store(self.events, unit, v.load(self.events, unit, STRIDE) | events.astype(np.uint32))


def _is_within(unit: Integers, width: Vector) -> Vector:
    within: Vector = v.lane_numbers(np.int32, STRIDE) < width - unit
    return within


def _scale_rows(row: _Row) -> None:
    """CONV_2D: sat[W x + b], by a Q0.15 multiplier for each unit, rounded once.

    Ties go up, or away from zero where `option` is -1.
    """
    op, rows = row.op, row.code.rows
    for unit in row.units():
        at = op.first + unit
        multiplier, shift = (v.load(rows, (k, at), STRIDE) for k in (1, 2))
        product = v.load(row.accumulators, at, STRIDE) * multiplier
        half = (v.broadcast(1, np.int64, STRIDE) << shift) >> 1
        rounded = (product + half + v.select(product < 0, op.option, 0)) >> shift
        codes = rounded.astype(np.int32)
        row.saturate(unit, codes, event_where(codes.astype(np.int64) != rounded, Saturation.WRAP))


def _add(row: _Row) -> None:
    """ADD and SUB: sat[[a << 15] ± [b << 15]], with the sign in `option`.

    All three scales are powers of two apart, so each rescale is only its two roundings.
    """
    op = row.op
    for unit in row.units():
        first = _halved(row.read(op.first, unit) << ADD_SHIFT, op.by_first)
        second = _halved(row.read(op.second, unit) << ADD_SHIFT, op.by_second)
        row.saturate(unit, _halved(first + second * op.option, op.by))


def _halved(x: Vector, by: Rescale) -> Vector:
    halved: Vector = shift_ties_away(shift_ties_up(x, by.product_shift), by.right)
    return halved


def _mul(row: _Row) -> None:
    """MUL: sat[a b]."""
    op = row.op
    for unit in row.units():
        row.saturate(unit, *scale(row.read(op.first, unit) * row.read(op.second, unit), op.by))


def _rescale(row: _Row) -> None:
    """QUANTIZE and RELU: sat[a]."""
    for unit in row.units():
        row.saturate(unit, *scale(row.read(row.op.first, unit), row.op.by))


def _look_up(row: _Row) -> None:
    """LOGISTIC, TANH and ABS, from a table of all 65,536 codes."""
    table = row.code.tables.at(row.op.second).after(-INT16_MIN)
    for unit in row.units():
        row.write(unit, v.gather(table, row.read(row.op.first, unit)))


def _clip(row: _Row) -> None:
    """MAXIMUM and MINIMUM with a constant: from `low` to `option`."""
    bounds = Bounds(row.op.low, row.op.option, int(Saturation.CLIP))
    for unit in row.units():
        codes, clipped = cut(row.read(row.op.first, unit), bounds)
        row.write(unit, codes)
        row.note(unit, clipped)


def _mean(row: _Row) -> None:
    """MEAN: sat[the sum over units], with the division folded into the multiplier."""
    op, total = row.op, Variable(v.broadcast(0, np.int32, STRIDE))
    for unit in row.units():
        total.value += v.select(_is_within(unit, op.width), row.read(op.first, unit), 0)
    everywhere = v.broadcast(v.total(total.value), np.int32, STRIDE)
    replace(row, op=op._replace(width=v.broadcast(1, np.int64, 0))).saturate(
        0, *scale(everywhere, op.by)
    )


def _spread(row: _Row) -> None:
    """A broadcast: one code, for every unit."""
    codes = v.broadcast(row.registers[row.op.first], np.int16, STRIDE)
    for unit in row.units():
        row.write(unit, codes)


def _force(row: _Row) -> None:
    """A probe: the second operand's codes, wherever the register in `option` is not zero."""
    op = row.op
    for unit in row.units():
        own, forced, is_forced = (row.read(at, unit) for at in (op.first, op.second, op.option))
        row.write(unit, v.select(is_forced != 0, forced, own))


_STAGES: dict[Opcode, Callable[[_Row], None]] = {
    Opcode.SCALE_ROWS: _scale_rows,
    Opcode.ADD: _add,
    Opcode.MUL: _mul,
    Opcode.RESCALE: _rescale,
    Opcode.LOOK_UP: _look_up,
    Opcode.CLIP: _clip,
    Opcode.MEAN: _mean,
    Opcode.SPREAD: _spread,
    Opcode.FORCE: _force,
}

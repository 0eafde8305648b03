"""Backpropagation through time, for every cell, in float32.

A step's derivative is linear in the gradient, so the kernel needs no activation, clip or format:
`gradients/slopes.py` folds them all into the slopes. Below, dh is the gradient by a step's output,
dc by its cell, and ds by a gate's sum. Rows are padded with zeros to whole vectors.

After each step, dh and dc are brought back to about 1 by a power of two, which a float64 `scale`
takes up. So a gradient can vanish or explode far past float32's range, and lose no digit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gatescope.kernels.floating.arithmetic import Arithmetic, transform
from gatescope.kernels.floating.layout import PackedMatrix
from gatescope.layers.signals import CANDIDATE, RESET_GATE, UPDATE_GATE
from gatescope.simd import LANES, Data, Memory, Number, Vector, kernel, span, traced, when
from gatescope.simd import ops as v

#: The planes of a step's slopes. A plane for each gate with weights follows from `GATE_SLOPES`, and
#: under layer norm another for each with its normalized sum.
KEPT = 0  # of the state, by the state before
OUTPUT_PASSES = RESET = 1  # an LSTM's output is free to move; a GRU's reset gate
HIDDEN_BY_CELL = 2
GATE_SLOPES = 3
#: The bits of a step's flags.
IS_REAL, IS_FRESH = 1, 2  # it is not masked; it starts from a zero state, whatever came before

#: A part this much smaller than the whole is dropped, before it turns denormal and slow.
_NEGLIGIBLE = 2.0**-60
_FLOAT = Arithmetic()


class Transposed(NamedTuple):
    """A cell's weights, from each product's result back to its operand."""

    joined: PackedMatrix  # from all the gates' sums to the last output, and after it the input
    second: PackedMatrix  # an LSTM's projection, or the recurrent weights of a GRU's candidate
    peepholes: Data  # [gate, width]
    units: Data
    layer_norm: Data
    projection: Data
    reset_after: Data


class Flow(NamedTuple):
    """The gradient between two steps, for each row. It is `scale` times these values."""

    output: Data  # [batch, width]
    cell: Data  # [batch, width]
    scale: Data  # float64 [batch]


class Room(NamedTuple):
    sums: Data  # [gate, width]
    operand: Data  # [width]
    product: Data  # [columns]
    zeros: Data  # [columns]


class Results(NamedTuple):
    """float64 and zero on entry, in the order of the slopes' steps."""

    by_input: Data  # [batch, steps, features]
    by_state: Data  # [batch, steps, width]: by an LSTM's cell, or another cell's output


class _StepBack(NamedTuple):
    weights: Transposed
    slopes: Memory  # [plane, width]
    output: Memory
    cell: Memory
    room: Room
    record_state: Callable[[Memory], None]

    def multiply(self, matrix: PackedMatrix, vector: Memory) -> Memory:
        start, into = self.room.zeros.repeated(), self.room.product
        _FLOAT.multiply(matrix, vector.repeated(), 1, start, into.repeated())
        product: Memory = into
        return product


def _times(a: Vector, b: Vector) -> Vector:
    return a * b


def _lstm(step: _StepBack) -> Memory:
    """Back through h = P (o tanh(c)) and c = f c_before + i g. Returns what dh gains directly.

    dm = P' dh       ds_o = dm slope_o       dc += dm slope_c + p_o ds_o
    ds = dc slope    dc_before = dc f + p_i ds_i + p_f ds_f
    """
    weights, slopes, cell, hidden = step.weights, step.slopes, step.cell, step.output
    output_gate = step.room.sums.shape[0] - 1
    transform(hidden, _times, hidden, slopes.at(OUTPUT_PASSES))
    with when(weights.projection):
        transform(hidden, lambda x: x, step.multiply(weights.second, hidden))
    _open_lstm_gate(step, output_gate, hidden)
    transform(cell, v.fma, hidden, slopes.at(HIDDEN_BY_CELL), cell)
    transform(cell, v.fma, weights.peepholes.at(output_gate), step.room.sums.at(output_gate), cell)
    step.record_state(cell)
    for gate in span(0, output_gate):
        _open_lstm_gate(step, gate, cell)
    transform(cell, _times, cell, slopes.at(KEPT))
    for gate in span(0, output_gate):
        transform(cell, v.fma, weights.peepholes.at(gate), step.room.sums.at(gate), cell)
    zeros: Memory = step.room.zeros
    return zeros


def _open_lstm_gate(step: _StepBack, gate: Number, upstream: Memory) -> None:
    """ds = upstream slope. Layer norm then takes out its mean, and its part along the sum n."""
    sums = step.room.sums.at(gate)
    transform(sums, _times, upstream, step.slopes.at(GATE_SLOPES + gate))
    with when(step.weights.layer_norm):
        normalized = step.slopes.at(GATE_SLOPES + step.room.sums.shape[0] + gate)
        transform(step.room.operand, _times, sums, normalized)
        units = step.weights.units
        mean, along = (_FLOAT.mean(lambda x: x, of, units) for of in (sums, step.room.operand))
        transform(sums, lambda ds, n: ds - mean - n * along, sums, normalized)


def _gru(step: _StepBack) -> Memory:
    """Back through h = z h_before + (1 - z) n.

    reset after:   q = R' (r ds_n)    ds_r = ds_n slope_r    dh_before gains dh z + q
    reset before:  q = R' ds_n        ds_r = q slope_r       dh_before gains dh z + r q
    """
    slopes, output, sums, operand = step.slopes, step.output, step.room.sums, step.room.operand
    after, reset, candidate = step.weights.reset_after, slopes.at(RESET), sums.at(CANDIDATE)
    step.record_state(output)
    for gate in (UPDATE_GATE, CANDIDATE):
        transform(sums.at(gate), _times, output, slopes.at(GATE_SLOPES + gate))
    transform(operand, lambda ds, r: v.select(after, r * ds, ds), candidate, reset)
    product = step.multiply(step.weights.second, operand)
    transform(
        sums.at(RESET_GATE),
        lambda ds, q, slope: v.select(after, ds, q) * slope,
        *(candidate, product, slopes.at(GATE_SLOPES + RESET_GATE)),
    )
    transform(
        output,
        lambda dh, z, q, r: dh * z + v.select(after, q, r * q),
        *(output, slopes.at(KEPT), product, reset),
    )
    return output


def _rnn(step: _StepBack) -> Memory:
    """ds = dh slope."""
    step.record_state(step.output)
    transform(step.room.sums.at(0), _times, step.output, step.slopes.at(GATE_SLOPES))
    zeros: Memory = step.room.zeros
    return zeros


def _record(target: Memory, values: Memory, scale: Vector) -> None:
    for unit in span(0, target.shape[0], LANES):
        v.store(target, unit, v.load(values, unit, LANES).astype(np.float64) * scale)


def _renormalize(output: Memory, cell: Memory) -> Vector:
    """Divide both by the power of two that is next below their mean size, and return it."""
    size = sum(_FLOAT.mean(v.absolute, part, part.shape[0]) for part in (output, cell))
    assert isinstance(size, Vector)
    binade = v.reinterpret(v.reinterpret(size.astype(np.float32), np.int32) & 0x7F800000, "f4")
    power = v.clamp(binade, 2.0**-120, 2.0**120)

    def scaled(x: Vector) -> Vector:
        return v.select(v.absolute(x / power) < _NEGLIGIBLE, 0, x / power)

    for part in (output, cell):
        transform(part, scaled, part)
    return power.astype(np.float64)


_CELLS = {"lstm": _lstm, "gru": _gru, "rnn": _rnn}


@traced
def _run(
    kind: str,
    weights: Transposed,
    slopes: Memory,
    flags: Memory,
    flow: Flow,
    room: Room,
    results: Results,
) -> None:
    batch, steps, width = results.by_state.shape

    def go_back(row: Vector, time: Vector) -> None:
        output, cell, scale = flow.output.at(row), flow.cell.at(row), flow.scale[row]

        def record_state(state: Memory) -> None:
            _record(results.by_state.at(row, time), state, scale)

        step = _StepBack(weights, slopes.at(row, time), output, cell, room, record_state)
        with when(flags[row, time] & IS_REAL == 0):
            record_state(cell if kind == "lstm" else output)
        with when(flags[row, time] & IS_REAL != 0):
            direct = _CELLS[kind](step)
            product = step.multiply(weights.joined, room.sums.at(0))
            transform(output, lambda a, b: a + b, direct, product)
            _record(results.by_input.at(row, time), product.after(width), scale)
        with when(flags[row, time] & IS_FRESH != 0):
            for part in (output, cell):
                transform(part, lambda zero: zero, room.zeros)
        flow.scale[row] = scale * _renormalize(output, cell)

    for row in span(0, batch):
        for done in span(0, steps):
            go_back(row, steps - 1 - done)


Kernel = Callable[[Transposed, Data, Data, Flow, Room, Results], None]


def _compiled(kind: str) -> Kernel:
    def entry(
        weights: Transposed, slopes: Data, flags: Data, flow: Flow, room: Room, out: Results
    ) -> None:
        """Take `flow` back through as many of the first steps as `out` has room for."""
        _run(kind, weights, slopes, flags, flow, room, out)

    entry.__name__ = entry.__qualname__ = f"{kind}_gradient"
    return kernel(entry)


KERNELS = {kind: _compiled(kind) for kind in _CELLS}

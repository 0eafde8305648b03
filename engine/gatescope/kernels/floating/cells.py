"""One step of an LSTM, a GRU and an RNN, in float32.

x is the input, h the last output and c the cell. On entry, each gate's block of sums holds W x + b,
or W x alone under layer norm. σ and tanh stand for whichever activations the cell has.
"""

from gatescope.kernels.floating.bands import bands
from gatescope.kernels.floating.layout import CELL_ACTIVATION, KEPT, RAW_SUM
from gatescope.kernels.floating.loop import RowGroup, RowStep, UnitVector
from gatescope.kernels.floating.plain import plain_or_not
from gatescope.kernels.floating.stages import (
    activate,
    as_state,
    finish_output,
    normalize,
    open_gate,
    record,
    record_gate,
    record_sum,
    treat,
)
from gatescope.layers.signals import (
    CANDIDATE,
    CELL,
    FORGET_GATE,
    HIDDEN,
    INPUT_GATE,
    OUTPUT_GATE,
    RESET_GATE,
    UPDATE_GATE,
)
from gatescope.simd import Number, Variable, Vector, span, when
from gatescope.simd import ops as v


def lstm_step(group: RowGroup) -> None:
    """Add R h to every sum, then finish the units."""
    group.multiply_recurrent()
    _lstm_units(group)


def banded_lstm_step(group: RowGroup) -> None:
    """The same, a band of units at a time.

    Layer norm and projection mix the units, so a cell with either has only one band.
    """
    for band in bands(group):
        for units in plain_or_not(band):
            _lstm_units(units)


def _lstm_units(group: RowGroup) -> None:
    """From the gates' sums to the output.

    i, f = σ(sum + p c)    g = tanh(sum)    c' = f c + i g
    o = σ(sum + p c')      m = o tanh(c')   h' = P m + b, or m without a projection
    """
    projection, output_block = group.cell.options.projection, group.cell.gates.shape[0] - 1
    for now in group.row_steps():
        _normalize_blocks(now, 0, output_block)
        for at in now.unit_vectors():
            _update_cell(at, output_block - 1)
        # The output gate comes last, because its peephole sees the new cell.
        _normalize_blocks(now, output_block, output_block + 1)
        for at in now.unit_vectors():
            hidden = _hidden(at, output_block)
            with when(projection):
                at[at.operand] = hidden
            with when(~projection):
                finish_output(at, hidden)
    with when(projection):
        group.multiply_second()
        for now in group.row_steps():
            for at in now.unit_vectors(now.output.shape[0]):
                finish_output(at, at[at.product])


def _with_peephole(at: UnitVector, block: Number, gate: Number, wanted: Vector) -> Vector:
    """sum + p c."""
    sums = Variable(at[at.block(block)])
    with when(wanted & at.cell.options.peephole):
        sums.value += at[at.cell.peepholes.at(gate)] * at[at.cell_state]
    return sums.value


def _normalize_blocks(now: RowStep, start: Number, stop: Number) -> None:
    """sum = gain norm(sum + p c) + b, if the cell has layer norm."""
    with when(now.cell.options.layer_norm):
        for block in span(start, stop):
            gate = now.cell.gates[block]
            for at in now.unit_vectors():
                raw = _with_peephole(at, block, gate, gate != CANDIDATE)
                at[at.block(block)] = treat(at, raw, RAW_SUM + gate, slot=gate)
            normalize(now, now.block(block), gate)


def _gate_sum(at: UnitVector, block: Number, gate: Number) -> Vector:
    """A gate's whole sum. Layer norm has already added the peephole."""
    return _with_peephole(at, block, gate, ~at.cell.options.layer_norm)


def _input_and_forget(at: UnitVector) -> tuple[Vector, Vector]:
    """i and f. With coupled gates, the one that has no weights is 1 - the other.

    The first block is the input gate's, or with coupled gates whichever has the weights.
    """
    leader, coupled = at.cell.gates[0], at.cell.options.coupled
    follower = INPUT_GATE + FORGET_GATE - leader
    sums = record_sum(at, _gate_sum(at, 0, leader), leader)
    first = record_gate(at, activate(at, sums, leader), leader)
    other = Variable(1 - first)
    with when(coupled):
        record(at, -sums, follower)  # because 1 - sigmoid(a) is sigmoid(-a)
    with when(~coupled):
        own_sums = record_sum(at, _gate_sum(at, FORGET_GATE, FORGET_GATE), FORGET_GATE)
        other.value = activate(at, own_sums, FORGET_GATE)
    second, in_order = record_gate(at, other.value, follower), leader == INPUT_GATE
    return v.select(in_order, first, second), v.select(in_order, second, first)


def _update_cell(at: UnitVector, candidate_block: Vector) -> None:
    """c' = f c + i g."""
    input_gate, forget_gate = _input_and_forget(at)
    candidate_sum = at[at.block(candidate_block)]
    candidate = open_gate(at, candidate_sum, CANDIDATE)
    at[at.operand] = candidate  # for `hidden_from_candidate`
    cell = treat(at, forget_gate * at[at.cell_state], KEPT) + input_gate * candidate
    at[at.cell_state] = treat(at, cell, CELL, slot=CELL)


def _hidden(at: UnitVector, output_block: Vector) -> Vector:
    """m = o tanh(c')."""
    cell = at[at.cell_state]
    output_gate = open_gate(at, _gate_sum(at, output_block, OUTPUT_GATE), OUTPUT_GATE)
    squashed = Variable(activate(at, cell, CELL_ACTIVATION))
    with when(at.cell.options.hidden_from_candidate):
        squashed.value = at[at.operand]
    at[at.cell_state] = record(at, as_state(at, cell), CELL)
    return record(at, treat(at, output_gate * squashed.value, HIDDEN, slot=HIDDEN), HIDDEN)


def gru_step(group: RowGroup) -> None:
    """h' = z h + (1 - z) n, where z, r = σ(sum + R h).

    n = tanh(sum + r (R h + b)) if the reset comes after the product, else tanh(sum + R (r h)).
    The two gates wait in their blocks, in place of their sums, for the candidate's product.
    """
    after = group.cell.options.reset_after
    group.multiply_recurrent()
    for now in group.row_steps():
        for at in now.unit_vectors():
            for gate in (UPDATE_GATE, RESET_GATE):
                at[at.block(gate)] = _open_gru_gate(at, at[at.block(gate)], gate)
            reset, state = at[at.block(RESET_GATE)], at[at.last_output]
            at[at.operand] = v.select(after, state, reset * state)
    group.multiply_second()
    for now in group.row_steps():
        for at in now.unit_vectors():
            update, reset, product = (
                at[view] for view in (at.block(UPDATE_GATE), at.block(RESET_GATE), at.product)
            )
            sums = at[at.block(CANDIDATE)] + v.select(after, reset * product, product)
            candidate = _open_gru_gate(at, sums, CANDIDATE)
            finish_output(at, update * at[at.last_output] + (1 - update) * candidate)


def _open_gru_gate(at: UnitVector, sums: Vector, gate: int) -> Vector:
    if at.arithmetic.adds_bias_last:
        sums += at[at.cell.norm_biases.at(gate)]  # the same biases, laid out by gate
    return open_gate(at, sums, gate)


def rnn_step(group: RowGroup) -> None:
    """h' = tanh(sum + R h)."""
    group.multiply_recurrent()
    for now in group.row_steps():
        for at in now.unit_vectors():
            finish_output(at, activate(at, record_sum(at, at[at.block(0)], 0), 0))

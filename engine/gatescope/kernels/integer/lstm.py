"""The integer LSTM of LiteRT, TFLite Micro and NNAPI. Their differences arrive as data."""

from typing import Any

from gatescope.kernels.integer import stages
from gatescope.kernels.integer.layout import (
    ACTIVATED,
    BLOCK,
    OUTPUT,
    STRIDE,
    CodeBuffers,
    IntegerOptions,
    IntegerWeights,
    RowPlaces,
    Tables,
)
from gatescope.kernels.integer.product import TILE, multiply
from gatescope.kernels.integer.stages import IntegerStep
from gatescope.layers.signals import CANDIDATE, CELL, HIDDEN, INPUT_GATE, OUTPUT_GATE
from gatescope.simd import Memory, Vector, kernel, span, traced, when
from gatescope.simd import ops as v


@kernel
def run(
    x: Any,
    buffers: CodeBuffers,
    scratch: Any,
    w: IntegerWeights,
    places: RowPlaces,
    tables: Tables,
    o: IntegerOptions,
) -> None:
    """Fill the buffers from x, int16 [batch, time, features padded to an even number]."""
    _run(x, buffers, scratch, w, places, tables, o)


@traced
def _run(
    x: Memory,
    buffers: CodeBuffers,
    scratch: Memory,
    weights: IntegerWeights,
    places: RowPlaces,
    tables: Tables,
    options: IntegerOptions,
) -> None:
    """Take every row through every step, TILE rows sharing each load of the weights."""
    batch, steps, _ = x.shape
    products = scratch.after(BLOCK)  # of the state, and later of the projection

    def step_at(row: Vector, time: Vector) -> IntegerStep:
        by_time = buffers.signals.transposed().at(row).transposed()
        events = buffers.events.at(row, time + 1)
        return IntegerStep(by_time.at(time + 1), by_time.at(time), events, weights, options)

    def vectors(plane: int, first_row: Vector, time: Vector) -> Memory:
        by_row: Memory = buffers.signals.at(plane).transposed().at(time)
        return by_row.after(first_row)

    for first_row in span(0, batch, TILE):
        rows = v.minimum(batch - first_row, TILE)
        block = BLOCK // rows
        for start in span(0, steps, block):
            stop = v.minimum(start + block, steps)
            for k in span(0, rows):
                ahead, into = x.at(first_row + k).after(start), scratch.after(k * block)
                multiply(weights.input, ahead, stop - start, options.inputs, into)
            for time in span(start, stop):
                states = vectors(OUTPUT, first_row, time)
                multiply(weights.recurrent, states, rows, options.outputs, products)
                for k in span(0, rows):
                    accumulators = scratch.at(k * block + time - start), products.at(k)
                    place = _place_of(places, first_row + k)
                    _advance(step_at(first_row + k, time), accumulators, place, tables)
                with when(options.projection):
                    hidden = vectors(HIDDEN, first_row, time + 1)
                    multiply(weights.projection, hidden, rows, options.units, products)
                for k in span(0, rows):
                    place = _place_of(places, first_row + k)
                    _finish(step_at(first_row + k, time), products.at(k), place)


def _place_of(places: RowPlaces, row: Vector) -> RowPlaces:
    place = row % places.peepholes.shape[0]
    return RowPlaces(*(part.at(place) for part in places))


def _advance(
    step: IntegerStep, accumulators: tuple[Memory, Memory], place: RowPlaces, tables: Tables
) -> None:
    """From one row's accumulators to its hidden signal."""
    options = step.options
    stages.clear_events(step)
    for gate in span(options.first_gate, OUTPUT_GATE + 1):
        with when(gate == OUTPUT_GATE):  # last, since its peephole sees the new cell
            with when(options.first_gate != INPUT_GATE):
                stages.tie_input_gate(step)
                stages.force(step, ACTIVATED + INPUT_GATE)
            stages.update_cell(step)
        column = (gate - options.first_gate) * ((options.units + STRIDE - 1) & -STRIDE)
        stages.sum_gate(step, gate, accumulators[0].after(column), accumulators[1].after(column))
        with when(options.peephole & (gate != CANDIDATE)):
            stages.add_peephole(step, gate, place.peepholes.at(gate), place.peephole_away)
        with when(options.layer_norm):
            stages.normalize(step, gate)
        with when(gate == CANDIDATE):
            stages.look_up(step, gate, ACTIVATED + gate, tables.candidate)
        with when(gate != CANDIDATE):
            stages.look_up(step, gate, ACTIVATED + gate, tables.gate)
        stages.force(step, ACTIVATED + gate)
    stages.look_up(step, CELL, HIDDEN, tables.cell)
    stages.gate_hidden(step)
    stages.force(step, HIDDEN)


def _finish(step: IntegerStep, projected: Memory, place: RowPlaces) -> None:
    with when(step.options.projection):
        stages.project(step, projected, place.projection_away)
    with when(~step.options.projection):
        stages.pass_hidden_on(step)
    stages.force(step, OUTPUT)

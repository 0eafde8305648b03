"""Android NNAPI's CPU kernels, as of Android 13. A sequence runs as one quantized call a step."""

from dataclasses import replace

import numpy as np

from gatescope.layers import Cell, Layer, Plan
from gatescope.layers.activation import IDENTITY, RELU, RELU1, RELU6, SIGMOID, TANH
from gatescope.runtimes import floating, fused
from gatescope.runtimes.fused import CELL_EXPONENTS, cell_exponent
from gatescope.runtimes.integer import qlstm, scheme_8x8_16, scheme_uint8
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.integer.recipe import GateRecipe, Recipe, formats_of, tflite_format

ACTIVATIONS = {
    "lstm": (IDENTITY, RELU, RELU1, RELU6, TANH, SIGMOID),
    "rnn": (IDENTITY, RELU, RELU6, TANH, SIGMOID),  # RELU1 is accepted, then aborts
}


def plan(layer: Layer, cell: Cell) -> Plan:
    if layer.precision in ("hybrid", "int16x8"):
        raise fused.refusal(layer, "nnapi", f"has no {layer.precision} recurrent operator")
    if layer.precision in ("int8", "uint8"):
        fused.check_integer_lstm(layer, cell, "nnapi")
        recipe = _quantized_lstm if layer.precision == "int8" else _quantized_16bit_lstm
        return IntegerPlan(cell, recipe(layer, cell))
    if fused.runs_spelled_out(layer, cell, ACTIVATIONS.get(cell.kind, ())):
        return floating.plan(layer, cell)
    if problem := _float_problem(layer, cell):
        raise fused.refusal(layer, "nnapi", problem)
    half, is_rnn = layer.precision == "float16", cell.kind == "rnn"
    quirks = floating.Quirks(
        hidden_from_candidate=not is_rnn and fused.activation_of(cell) == IDENTITY,
        half_signals=half,
        half_state=half and (is_rnn or layer.origin.single_step),
        half_sums=half and is_rnn,
    )
    return floating.plan(layer, cell, quirks)


def _float_problem(layer: Layer, cell: Cell) -> str | None:
    if (activation := fused.activation_of(cell)) not in ACTIVATIONS[cell.kind]:
        return f"cannot run an {cell.kind.upper()} with the activation {activation}"
    if not fused.is_bidirectional_operator(layer):
        return None
    if len({(each.cifg, each.peephole, each.layer_norm) for each in layer.cells}) > 1:
        return "applies the backward direction's options to both, and these directions differ"
    if cell.kind == "rnn" and cell.aux_inputs not in (0, cell.inputs):
        return "reads a bidirectional RNN's auxiliary input with the main input's width"
    return None


def _quantized_lstm(layer: Layer, cell: Cell) -> Recipe:
    """LiteRT's scheme, with NNAPI's departures from it.

    The input and forget peepholes read the caller's output buffer for the cell. This takes it to
    hold the previous cell, as it does for a caller that reuses one buffer.
    """
    formats = formats_of(cell)
    hidden, sum_scales = qlstm.scales(layer, cell, "nnapi")
    exponent = cell_exponent(formats)
    if exponent is None or exponent > -9:
        raise fused.refusal(layer, "nnapi", "needs a cell scale of 2^-9 or a lower power of two")
    if exponent not in CELL_EXPONENTS:
        reason = f"has no tanh for a cell scale of 2^{exponent}, and reads stale memory instead"
        raise fused.refusal(layer, "nnapi", reason)
    if cell.peephole and cell.outputs > cell.units:
        reason = "overruns its buffers in a QLSTM with peepholes and more outputs than units"
        raise fused.refusal(layer, "nnapi", reason)
    shared = scheme_8x8_16.recipe(cell, formats, hidden, sum_scales, exponent)
    projection_clip = shared.projection_clip
    if cell.projection is not None:  # divided by the weights' scale, not the output's
        scale = tflite_format(cell.projection).scale
        projection_clip = scheme_8x8_16.clip_bounds(cell.projection_clip, scale, 127)
    return replace(
        shared,
        gates={name: _gate(gate) for name, gate in shared.gates.items()},
        hidden_format=replace(hidden, zero_point=-hidden.zero_point),  # even without projection
        projection_clip=projection_clip,
        loops_span_call=True,
    )


def _gate(gate: GateRecipe) -> GateRecipe:
    """A gate as NNAPI computes it. Only layer norm adds a bias; without it, that is dropped."""
    norm = gate.norm and replace(gate.norm, variance_floor=1)
    return replace(gate, input=replace(gate.input, bias=None), norm=norm)


def _quantized_16bit_lstm(layer: Layer, cell: Cell) -> Recipe:
    """The uint8 LSTM, whose weights are joined recurrent first, but its vector input first."""
    shared = scheme_uint8.recipe(layer, cell, "nnapi")

    def mismatched(gate: GateRecipe) -> GateRecipe:
        joined = np.hstack([gate.recurrent.weights, gate.input.weights])
        return GateRecipe(
            replace(gate.input, weights=joined[:, : cell.inputs]),
            replace(gate.recurrent, weights=joined[:, cell.inputs :]),
        )

    return replace(shared, gates={name: mismatched(gate) for name, gate in shared.gates.items()})

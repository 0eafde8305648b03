"""TFLite Micro's reference kernels. Its only recurrent operator is a plain sequence LSTM."""

import math
from dataclasses import replace

import numpy as np

from gatescope.kernels.integer.fixed_point import INT16_MAX
from gatescope.kernels.integer.layout import INT16, Tables
from gatescope.layers import Cell, Layer, Plan, Quantization, Tensor, VaryingQuantization
from gatescope.layers.activation import IDENTITY, TANH
from gatescope.layers.cell import GATE_FORMAT, GATE_SUM_FORMAT
from gatescope.runtimes import floating, fused
from gatescope.runtimes.integer import tables
from gatescope.runtimes.integer.multipliers import multiplier, wide_multiplier
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.integer.recipe import (
    UNBOUNDED,
    Differences,
    GateRecipe,
    MatrixProduct,
    Recipe,
    formats_of,
    symmetric_clip,
    tflite_format,
    unchanged,
)

_MISSING_PRECISIONS = {
    "hybrid": "has no hybrid kernels: it loads such a file, then outputs NaN",
    "float16": "cannot read float16 weights",
    "uint8": "has no uint8 LSTM",
}
_ONLY_INT16_KERNEL = ", and no other runtime has int16x8; choose the precision int8 or simulated"
#: Beyond these cell exponents, the shifts around the cell overflow 32 bits.
_CELL_EXPONENTS = range(-29, 3)


def plan(layer: Layer, cell: Cell, differences: Differences = unchanged) -> Plan:
    if layer.precision in _MISSING_PRECISIONS:
        raise fused.refusal(layer, "tflm", _MISSING_PRECISIONS[layer.precision])
    if layer.precision != "float32":
        fused.check_integer_lstm(layer, cell, "tflm")
    elif fused.runs_spelled_out(layer, cell, (TANH,) if cell.kind == "lstm" else ()):
        return floating.plan(layer, cell)
    if missing := _missing(layer, cell):
        advice = _ONLY_INT16_KERNEL if layer.precision == "int16x8" else ""
        raise fused.refusal(layer, "tflm", f"has no {missing}{advice}")
    if layer.precision != "float32":
        return IntegerPlan(cell, differences(layer, cell, _integer(layer, cell)))
    if fused.activation_of(cell) != TANH:
        # Any other activation is skipped for the candidate, and the cell keeps its tanh.
        candidate = replace(cell.gates["candidate"], activation=IDENTITY)
        cell = replace(cell, gates={**cell.gates, "candidate": candidate}, cell_activation=TANH)
    return floating.plan(layer, cell)


def _missing(layer: Layer, cell: Cell) -> str | None:
    is_one_step = layer.origin.single_step and layer.origin.format == "tflite"
    needs = {
        "RNN operator": cell.kind == "rnn",
        "bidirectional operator": fused.is_bidirectional_operator(layer),
        "one-step LSTM operator": is_one_step and fused.is_fused(layer),
        "LSTM with CIFG": cell.cifg,
        "LSTM with peepholes": cell.peephole,
        "LSTM with a projection": cell.projection is not None,
        "LSTM with layer norm": cell.layer_norm,
    }
    return next((feature for feature, needed in needs.items() if needed), None)


def _integer(layer: Layer, cell: Cell) -> Recipe:
    """The integer LSTM. It ignores intermediates, uses doubles, and counts weight zero points."""
    formats = formats_of(cell)
    exponent = round(math.log2(formats.cell.scale))
    if exponent not in _CELL_EXPONENTS:
        raise fused.refusal(layer, "tflm", f"overflows at a cell scale of 2^{exponent}")
    if layer.precision == "int16x8" and formats.state.zero_point:
        raise fused.refusal(layer, "tflm", "needs an int16 state whose zero point is 0")
    matrices = (tensor for _, role, tensor in cell.tensors() if role.endswith("weights"))
    if any(isinstance(tensor.quantization, VaryingQuantization) for tensor in matrices):
        reason = "leaves its multipliers uninitialised when LSTM weights have per-channel scales"
        raise fused.refusal(layer, "tflm", reason)
    to_rescale = wide_multiplier if layer.precision == "int16x8" else multiplier

    def product(weights: Tensor, vector: Quantization, bias: Tensor | None = None) -> MatrixProduct:
        stated = tflite_format(weights)
        rescale = to_rescale(stated.scale * vector.scale / GATE_SUM_FORMAT.scale)
        codes = bias.data if bias else None
        return MatrixProduct(weights.data, vector.zero_point, rescale, codes, stated.zero_point)

    gates = {
        name: GateRecipe(
            product(gate.input_weights, formats.input, gate.bias),
            product(gate.recurrent_weights, formats.state),
        )
        for name, gate in cell.gates.items()
    }
    is_tanh = fused.activation_of(cell) == TANH
    candidate_table = tables.micro_tanh(-12) if is_tanh else tables.unchanged()
    # A clip below one code truncates to zero, and then holds the cell at zero.
    limit = int(min(float(np.float32(cell.cell_clip)) / formats.cell.scale, INT16_MAX))
    return Recipe(
        formats,
        gates,
        Tables(tables.micro_sigmoid(), candidate_table, tables.micro_tanh(exponent)),
        forget=multiplier(GATE_FORMAT.scale),
        admit=multiplier(GATE_FORMAT.scale**2 / formats.cell.scale),
        hidden=multiplier(GATE_FORMAT.scale**2 / formats.state.scale),
        hidden_format=formats.state,
        cell_clip=symmetric_clip(limit) if cell.cell_clip else UNBOUNDED,
        recurrent_term_bounds=INT16,
        cell_term_bounds=INT16,
    )

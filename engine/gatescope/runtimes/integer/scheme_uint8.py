"""The early uint8 LSTM with fixed formats: LiteRT's BASIC kernel, NNAPI's QUANTIZED_16BIT_LSTM."""

from functools import cache

import numpy as np

from gatescope.kernels.integer.fixed_point import INT16_MAX, INT16_MIN
from gatescope.kernels.integer.layout import Tables
from gatescope.layers import Array, Cell, Gate, Layer, Quantization, Runtime
from gatescope.layers.activation import TANH
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.runtimes.fused import activation_of, refusal
from gatescope.runtimes.integer import tables
from gatescope.runtimes.integer.multipliers import ZERO, multiplier, power_of_two
from gatescope.runtimes.integer.recipe import (
    GateRecipe,
    MatrixProduct,
    Recipe,
    formats_of,
    tflite_format,
)

_VECTOR = Quantization(1 / 128, 128, signed=False)
_CELL_SCALE = 2.0**-11  # Q4.11


def recipe(layer: Layer, cell: Cell, runtime: Runtime) -> Recipe:
    if problem := _problem(cell):
        raise refusal(layer, runtime, f"has a uint8 LSTM, but {problem}")
    return Recipe(
        formats_of(cell),
        {name: _gate(gate) for name, gate in cell.gates.items()},
        Tables(tables.gemmlowp_sigmoid(), tables.gemmlowp_tanh(3), _cell_tanh()),
        forget=power_of_two(0, product_shift=15),
        admit=power_of_two(4, product_shift=15),
        hidden=power_of_two(8, product_shift=15),
        hidden_format=_VECTOR,
        one_accumulator=True,
    )


def _problem(cell: Cell) -> str | None:
    formats = formats_of(cell)
    if cell.cifg or cell.peephole or cell.layer_norm or cell.projection or cell.cell_clip:
        return "without CIFG, peepholes, projection, layer norm or a clip"
    if activation_of(cell) != TANH:
        return "with no activation other than tanh"
    if (formats.input, formats.state, formats.cell.scale) != (_VECTOR, _VECTOR, _CELL_SCALE):
        return "its vectors must have scale 1/128 and zero point 128, and its cell scale 2^-11"
    weights = [tensor for _, role, tensor in cell.tensors() if role.endswith("weights")]
    if len({tflite_format(tensor) for tensor in weights}) > 1:
        return "all its weights must share one scale and zero point"
    return None


def _gate(gate: Gate) -> GateRecipe:
    zero_point = tflite_format(gate.input_weights).zero_point
    to_sum = multiplier(tflite_format(gate.bias).scale / GATE_SUM_FORMAT.scale)
    return GateRecipe(
        MatrixProduct(
            gate.input_weights.data, _VECTOR.zero_point, ZERO, gate.bias.data, zero_point
        ),
        MatrixProduct(gate.recurrent_weights.data, _VECTOR.zero_point, to_sum, None, zero_point),
    )


@cache
def _cell_tanh() -> Array:
    """The cell's tanh. The cell is narrowed to Q3.12 first, so it stops growing at 8."""
    narrowed = np.clip(2 * np.arange(INT16_MIN, INT16_MAX + 1), INT16_MIN, INT16_MAX)
    table: Array = tables.gemmlowp_tanh(3)[narrowed - INT16_MIN]
    return table

"""TFLite Micro with CMSIS-NN on a Cortex-M4, as its differences from the reference kernels.

Its integer LSTM also starts every call from a zero state. `LayerRunner` sees to that, since only
a feed knows where its calls begin.
"""

from dataclasses import replace

from gatescope.layers import Cell, Layer, Plan, Quantization, Tensor
from gatescope.layers.activation import TANH
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.runtimes import fused, tflm
from gatescope.runtimes.integer.multipliers import float32_ratio, multiplier, wide_multiplier
from gatescope.runtimes.integer.recipe import (
    UNBOUNDED,
    GateRecipe,
    MatrixProduct,
    Recipe,
    tflite_format,
)


def plan(layer: Layer, cell: Cell) -> Plan:
    return tflm.plan(layer, cell, differences)


def differences(layer: Layer, cell: Cell, recipe: Recipe) -> Recipe:
    to_rescale = wide_multiplier if layer.precision == "int16x8" else multiplier

    def product(old: MatrixProduct, weights: Tensor, vector: Quantization) -> MatrixProduct:
        """The scales are multiplied in float32, and the weights count as symmetric."""
        ratio = float32_ratio(tflite_format(weights).scale, vector.scale, GATE_SUM_FORMAT.scale)
        return replace(old, rescale=to_rescale(ratio), weight_zero_point=0)

    gates = {
        name: GateRecipe(
            product(gate.input, cell.gates[name].input_weights, recipe.formats.input),
            product(gate.recurrent, cell.gates[name].recurrent_weights, recipe.formats.state),
        )
        for name, gate in recipe.gates.items()
    }
    tables, is_tanh = recipe.tables, fused.activation_of(cell) == TANH
    return replace(
        recipe,
        gates=gates,
        tables=tables if is_tanh else tables._replace(candidate=tables.gate),
        recurrent_term_bounds=UNBOUNDED,
        cell_term_bounds=UNBOUNDED,
        cell_clip=recipe.cell_clip if recipe.cell_clip.high else UNBOUNDED,
    )

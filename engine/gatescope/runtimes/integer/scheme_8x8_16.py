"""The 8x8->16 scheme: int8 weights and vectors, int16 gates and cell. NNAPI took it from LiteRT."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gatescope.kernels.integer.fixed_point import INT16_MAX, INT32_MAX
from gatescope.kernels.integer.layout import Bounds, Tables
from gatescope.layers import Cell, Gate, IntegerFormats, Quantization, Tensor
from gatescope.layers.cell import GATE_FORMAT, GATE_SUM_FORMAT
from gatescope.runtimes.fused import CELL_EXPONENTS
from gatescope.runtimes.integer import tables
from gatescope.runtimes.integer.multipliers import float32_ratio, multiplier, power_of_two
from gatescope.runtimes.integer.recipe import (
    UNBOUNDED,
    GateRecipe,
    MatrixProduct,
    Norm,
    Peephole,
    Recipe,
    symmetric_clip,
    tflite_format,
)


def clip_bounds(clip: float, scale: float, highest: int = INT16_MAX) -> Bounds:
    """A clip in codes. Below one code it truncates to zero, which switches it off."""
    limit = int(min(float32_ratio(clip, 1.0, scale), highest)) if clip else 0
    return symmetric_clip(limit, highest) if limit else UNBOUNDED


def recipe(
    cell: Cell,
    formats: IntegerFormats,
    hidden: Quantization,
    sum_scales: Mapping[str, float],
    exponent: int,
) -> Recipe:
    """The scheme as LiteRT's portable code has it. Ratios are rounded to float32 at each step."""
    projection, projection_clip, hidden_format = None, UNBOUNDED, hidden
    if cell.projection is not None:
        # The runtimes subtract the zero point here, and add it back inside the projection.
        hidden_format = replace(hidden, zero_point=-hidden.zero_point)
        projection = _product(
            cell.projection, hidden_format, formats.state.scale, cell.projection_bias
        )
        projection_clip = clip_bounds(cell.projection_clip, formats.output.scale, 127)
    cell_table = tables.gemmlowp_tanh(15 + exponent if exponent in CELL_EXPONENTS else 0)
    return Recipe(
        formats,
        {
            name: _gate(gate, formats, sum_scales[name], exponent)
            for name, gate in cell.gates.items()
        },
        Tables(tables.gemmlowp_sigmoid(), tables.gemmlowp_tanh(3), cell_table),
        forget=power_of_two(15),
        admit=power_of_two(30 + exponent),
        hidden=multiplier(float32_ratio(GATE_FORMAT.scale**2, 1.0, hidden.scale)),
        hidden_format=hidden_format,
        projection=projection,
        cell_clip=clip_bounds(cell.cell_clip, formats.cell.scale),
        projection_clip=projection_clip,
    )


def _product(
    weights: Tensor, vector: Quantization, scale: float, bias: Tensor | None
) -> MatrixProduct:
    """One matrix's product. The weights' zero point and the bias's scale are ignored."""
    ratio = float32_ratio(tflite_format(weights).scale, vector.scale, scale)
    return MatrixProduct(
        weights.data, vector.zero_point, multiplier(ratio), bias.data if bias else None
    )


def _gate(gate: Gate, formats: IntegerFormats, sum_scale: float, exponent: int) -> GateRecipe:
    peephole = norm = None
    if gate.peephole is not None:
        ratio = float32_ratio(2.0**exponent, tflite_format(gate.peephole).scale, sum_scale)
        peephole = Peephole(gate.peephole.data, multiplier(ratio))
    if gate.norm_gain is not None:
        gain_scale = tflite_format(gate.norm_gain).scale
        floor = min(max(1, int(np.float32(10000) * np.float32(gain_scale))), INT32_MAX)
        to_sum = multiplier(gain_scale / GATE_SUM_FORMAT.scale)
        norm = Norm(gate.norm_gain.data, gate.bias.data, to_sum, floor)
    return GateRecipe(
        _product(gate.input_weights, formats.input, sum_scale, None if norm else gate.bias),
        _product(gate.recurrent_weights, formats.state, sum_scale, None),
        sum_scale,
        peephole,
        norm,
    )

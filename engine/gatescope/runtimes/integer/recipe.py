"""A runtime's integer arithmetic for one cell, as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import ModelError, UnsupportedError
from gatescope.kernels.integer.fixed_point import INT16_MAX, INT32_MAX, INT32_MIN, Rescale
from gatescope.kernels.integer.layout import Bounds, Tables
from gatescope.layers import Array, Cell, IntegerFormats, Layer, Quantization, Saturation, Tensor
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.runtimes.integer.multipliers import rounded_once

UNBOUNDED = Bounds(INT32_MIN, INT32_MAX, 0)


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """rescale((weights - weight_zero_point) @ (vector - vector_zero_point) + bias)."""

    weights: Array
    vector_zero_point: int
    rescale: Rescale
    bias: Array | None = None
    weight_zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Peephole:
    """rescale(weights * cell), which joins a gate's sum."""

    weights: Array
    rescale: Rescale


@dataclass(frozen=True, eq=False)
class Norm:
    """One gate's layer norm."""

    gain: Array
    bias: Array
    rescale: Rescale  # to Q3.12
    variance_floor: int  # stands in for a variance below 1


@dataclass(frozen=True, eq=False)
class GateRecipe:
    """The terms of one gate's sum."""

    input: MatrixProduct
    recurrent: MatrixProduct
    sum_scale: float = GATE_SUM_FORMAT.scale  # of the sum before any layer norm
    peephole: Peephole | None = None
    norm: Norm | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """The multipliers, tables, clamps and habits with which a runtime computes one LSTM cell."""

    formats: IntegerFormats
    gates: Mapping[str, GateRecipe]
    tables: Tables
    forget: Rescale  # f * c to the cell's scale
    admit: Rescale  # i * g to the cell's scale
    hidden: Rescale  # o * tanh(c) to `hidden_format`
    hidden_format: Quantization  # with the zero point that the runtime really adds
    projection: MatrixProduct | None = None
    cell_clip: Bounds = UNBOUNDED
    projection_clip: Bounds = UNBOUNDED
    recurrent_term_bounds: Bounds = UNBOUNDED  # before it joins a gate's input term
    cell_term_bounds: Bounds | None = None  # of f * c and of i * g; None wraps them to int16
    #: Input and state share the recurrent accumulator and its rescale.
    one_accumulator: bool = False
    recurrent_ties_up: bool = False
    #: The hidden product takes the input gate in place of tanh(c).
    input_gate_for_cell: bool = False
    #: The peephole and projection loops run over a whole call's rows rather than over each row.
    loops_span_call: bool = False
    #: Whole groups of this many peephole weights go through SIMD code, whose ties round up.
    peephole_simd_width: int = 0
    #: Likewise, of the projection's outputs.
    projection_simd_width: int = 0
    #: Layer norm runs ARM64's vector code, whose sum of squares can wrap.
    neon_norm: bool = False
    #: Layer norm adds its bias in 32 bits, where the sum can wrap.
    narrow_norm_bias: bool = False

    def __post_init__(self) -> None:
        if self.admit.left or self.hidden.left:
            raise UnsupportedError("the cell and hidden scales must be above 2^-30")

    @property
    def code_bounds(self) -> Bounds:
        """Of the hidden signal and the output."""
        return Bounds(*self.formats.state.limits, int(Saturation.CLAMP))

    def rescales(self) -> dict[str, Rescale]:
        """Every multiplier and shift by name, as in "forget_gate.recurrent" or "hidden"."""
        parts: dict[str, MatrixProduct | Peephole | Norm | None] = {}
        for name, gate in self.gates.items():
            parts[f"{name}.input"] = None if self.one_accumulator else gate.input
            parts[f"{name}.recurrent"] = gate.recurrent
            parts[f"{name}.peephole"] = gate.peephole
            parts[f"{name}.norm"] = gate.norm
        parts["projection"] = self.projection
        named = {name: part.rescale for name, part in parts.items() if part is not None}
        return named | {"cell.forget": self.forget, "cell.admit": self.admit, "hidden": self.hidden}

    def peephole_layout(self, call_rows: int) -> tuple[Array, Array]:
        """Which peephole weight each [row, unit] gets (-1 for none), and whether its ties go up.

        The runtimes step through the gate by the number of outputs, not of units.
        """
        units, outputs = self.gates["output_gate"].recurrent.weights.shape
        rows = call_rows if self.loops_span_call and outputs != units else 1
        position = np.arange(rows * units).reshape(rows, units)
        index = np.where(position < rows * outputs, position % outputs, -1)
        simd = self.peephole_simd_width
        return index, index < (outputs - outputs % simd if simd else 0)

    def projection_ties_up(self, call_rows: int) -> Array:
        """Whether the ties of each [row, output] go up."""
        outputs, simd = (
            self.gates["output_gate"].recurrent.weights.shape[1],
            self.projection_simd_width,
        )
        count = outputs * (call_rows if self.loops_span_call and simd else 1)
        return np.arange(count).reshape(-1, outputs) < (count - count % simd if simd else 0)

    def with_products(self, change: Callable[[MatrixProduct], MatrixProduct]) -> "Recipe":
        """With a change to each gate's input and recurrent product."""
        gates = {
            name: replace(gate, input=change(gate.input), recurrent=change(gate.recurrent))
            for name, gate in self.gates.items()
        }
        return replace(self, gates=gates)

    def rounding_once(self) -> "Recipe":
        """With one rounding in place of two in the gates' products."""
        return self.with_products(lambda old: replace(old, rescale=rounded_once(old.rescale)))


#: How another build departs from the recipe of its family.
Differences = Callable[[Layer, Cell, Recipe], Recipe]


def unchanged(layer: Layer, cell: Cell, recipe: Recipe) -> Recipe:
    return recipe


def symmetric_clip(limit: int, highest: int = INT16_MAX) -> Bounds:
    """A clip to ±limit. At the format's own edge it trims one code, which counts as a clamp."""
    event = Saturation.CLIP if limit < highest else Saturation.CLAMP
    return Bounds(-min(limit, highest), min(limit, highest), int(event))


def tflite_format(tensor: Tensor) -> Quantization:
    """A tensor's format as TFLite's LSTMs read it: per-channel scales leave both fields zero."""
    quantization = tensor.quantization
    return quantization if isinstance(quantization, Quantization) else Quantization(0.0)


def formats_of(cell: Cell) -> IntegerFormats:
    if cell.formats is None:
        raise ModelError("an integer layer needs scales for its input, state and cell")
    return cell.formats

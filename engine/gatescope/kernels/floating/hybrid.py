"""Hybrid arithmetic: 8-bit weights, times vectors that are quantized just before each product.

One rounding that differs can flip a code, so LiteRT's form follows that library operation by
operation: nothing is fused, and sums run left to right.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gatescope.kernels.floating.activations import unless_broken
from gatescope.kernels.floating.arithmetic import Accumulation, Arithmetic, accumulate
from gatescope.kernels.floating.layout import PackedMatrix
from gatescope.simd import LANES, Data, Memory, Number, Variable, Vector, rarely, span, when
from gatescope.simd import ops as v

Code = Callable[[Vector], Vector]


class Quantized(NamedTuple):
    """Room for the vectors of one product."""

    codes: Data  # int16 [row, features]
    pairs: Data  # the same memory as int32
    scales: Data  # float32 [row]
    zero_points: Data  # int32 [row]


class OperatorCall(NamedTuple):
    """How LiteRT's operator lays out its work, which decides the form of each sigmoid."""

    asymmetric: Data
    units: Data
    rows: Data  # in one call of the operator
    whole_batch: Data  # activations are applied to all rows at once, not row by row
    places: Data  # int64: each gate's position among the operator's [rows, units] blocks


class Extent:
    """The range of some vectors, widened to include zero. It is NaN if any value is not finite."""

    def __init__(self) -> None:
        self.low, self.high = (Variable(v.broadcast(0, np.float32, 0)) for _ in range(2))

    def include(self, values: Memory, count: Vector) -> None:
        for k in span(0, count):
            self.low.value = v.minimum(self.low.value, values[k])
            self.high.value = v.maximum(self.high.value + values[k] * 0, values[k])


class _Hybrid(Arithmetic):
    """The integer product that both runtimes share."""

    def __init__(self, room: Quantized) -> None:
        self.room = room

    def _encode(
        self, row: Vector, values: Memory, count: Vector, scale: Vector, zero: Vector, code: Code
    ) -> None:
        """Store one vector's codes. NaN has none; it reaches the product through the scale."""
        self.room.scales[row], self.room.zero_points[row] = scale, _unless_nan(zero)
        for k in span(0, count):
            self.room.codes[row, k] = _unless_nan(code(values[k]))

    def _pair_sums(self, weights: Vector, codes: Vector) -> Vector:
        return v.pair_products(v.reinterpret(weights, np.int16), v.reinterpret(codes, np.int16))

    def _product(self, matrix: PackedMatrix, rows: Number, start: Memory, into: Memory) -> None:
        """into = start + both scales × (weight codes @ (codes - zero point)), summed in int32."""

        def begin(row: Number, column: Vector) -> Vector:
            zero_point: Vector = self.room.zero_points[row]
            return v.load(matrix.totals, column, LANES) * -zero_point

        def add(weights: Vector, codes: Vector, total: Vector) -> Vector:
            return total + self._pair_sums(weights, codes)

        def end(row: Number, column: Vector, total: Vector) -> None:
            scale = self.room.scales[row] * v.load(matrix.scales, column, LANES)
            before = v.load(start, (row, column), LANES)
            v.store(into, (row, column), before + total.astype(np.float32) * scale)

        accumulate(matrix, self.room.pairs, rows, Accumulation(begin, add, end))


def _unless_nan(x: Vector) -> Vector:
    return v.select(x == x, x, 0)


def _horner(coefficients: Sequence[float], x: Vector) -> Vector:
    result = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        result = result * x + coefficient
    return result


_TANH_LIMIT = 7.90738964
_TANH_NUMERATOR = (1.394553628e-8, 2.102733560e-5, 3.520756727e-3, 0.1340216100)
_TANH_DENOMINATOR = (8.015776984e-7, 3.326951409e-4, 2.597254514e-2, 0.4673548340, 1)
_SIGMOID_LOWEST, _SIGMOID_HIGHEST = -104, 16.6355324
_PACKET = 4  # the library's own vectors hold four floats


def _packet_exp(x: Vector) -> Vector:
    """exp(x) as the square of exp(x / 2), which is how the library's vector sigmoid finds it."""
    half = v.maximum(x, _SIGMOID_LOWEST) * 0.5
    n = v.floor(half * 1.44269504 + 0.5)
    rest = (half - 0.693359375 * n) + 2.12194440e-4 * n  # half - n ln 2
    square = rest * rest
    tail = rest * (8.33471306e-3 * square + 0.166668773) + (4.18986678e-2 * square + 0.499991417)
    exponent = _unless_nan(n).astype(np.int32) + 127
    root = (square * tail + (rest + 1)) * v.reinterpret(exponent << 23, np.float32)
    return v.select(x < _SIGMOID_LOWEST, 0, root * root)


class LiteRtArithmetic(_Hybrid):
    """LiteRT's hybrid kernels, in which each vector has its own int8 scale."""

    def __init__(self, room: Quantized, call: OperatorCall) -> None:
        super().__init__(room)
        self.call = call

    def multiply(
        self, matrix: PackedMatrix, vectors: Memory, rows: Number, start: Memory, into: Memory
    ) -> None:
        for row in span(0, rows):
            extent = Extent()
            extent.include(vectors.at(row), matrix.features)
            self._quantize(row, vectors.at(row), matrix.features, extent)
        self._product(matrix, rows, start, into)

    def _quantize(self, row: Vector, values: Memory, count: Vector, extent: Extent) -> None:
        low, high, asymmetric = extent.low.value, extent.high.value, self.call.asymmetric
        peak = v.maximum(high, -low)
        step = (high - low).astype(np.float64) / 255
        below, above = low / step, high / step
        nearer_low = 128 + v.absolute(below) < 127 + v.absolute(above)
        zero = v.clamp(v.round_away(v.select(nearer_low, -128 - below, 127 - above)), -128, 127)
        zero, step = v.select(asymmetric, zero.astype(np.float32), 0), step.astype(np.float32)
        inverse = v.select(asymmetric, 1 / step, 127 / peak)

        def code(x: Vector) -> Vector:
            return v.clamp(v.round_away(x * inverse) + zero, v.select(asymmetric, -128, -127), 127)

        self._encode(row, values, count, v.select(asymmetric, step, peak / 127), zero, code)

    @staticmethod
    def tanh(x: Vector) -> Vector:
        bounded = v.clamp(x, -_TANH_LIMIT, _TANH_LIMIT)
        square = bounded * bounded
        numerator = square * bounded * _horner(_TANH_NUMERATOR, square) + bounded
        return unless_broken(x, numerator / _horner(_TANH_DENOMINATOR, square))

    def sigmoid(self, x: Vector, gate: Number, row: Vector, unit: Vector) -> Vector:
        """e^x / (1 + e^x). Aligned groups of four take the vector exp, and leftovers the scalar."""
        call = self.call
        block = call.places[gate] * call.rows * call.units
        first = block + row % call.rows * call.units
        start = v.select(call.whole_batch, block, first)
        stop = start + v.select(call.whole_batch, call.rows, 1) * call.units
        packet = (v.lane_numbers(np.int64, LANES) + (first + unit)) & -_PACKET
        leftover = (packet < start) | (packet + _PACKET > stop)
        bounded = v.minimum(x, _SIGMOID_HIGHEST)
        grown = Variable(_packet_exp(bounded))
        with when(v.any_lane(leftover)):
            grown.value = v.select(leftover, rarely(v.library_exp, bounded), grown.value)
        return grown.value / (unless_broken(x, 1) + grown.value)

    def mean(self, term: Callable[[Vector], Vector], values: Memory, count: Vector) -> Vector:
        total = Variable(v.broadcast(0, np.float32, 0))
        for unit in span(0, count):
            total.value += term(values[unit])
        return total.value / count


class OnnxRuntimeArithmetic(_Hybrid):
    """DynamicQuantizeLSTM: one uint8 format for a call's input, and one for each step's states."""

    def __init__(self, room: Quantized, pair_limit: Vector) -> None:
        super().__init__(room)
        self.pair_limit = pair_limit

    def _pair_sums(self, weights: Vector, codes: Vector) -> Vector:
        """Pairs of products, saturated to 16 bits as by AVX2's uint8 × int8 instruction."""
        return v.clamp(super()._pair_sums(weights, codes), ~self.pair_limit, self.pair_limit)

    def begin_group(self, x: Memory, rows: Vector) -> None:
        self.input_extent = Extent()
        self.input_extent.include(x, rows * x.shape[1] * x.shape[2])

    def multiply_input(
        self, matrix: PackedMatrix, vectors: Memory, rows: Vector, start: Memory, into: Memory
    ) -> None:
        self._quantize(vectors, rows, matrix.features, self.input_extent)
        self._product(matrix, rows, start, into)

    def multiply(
        self, matrix: PackedMatrix, vectors: Memory, rows: Number, start: Memory, into: Memory
    ) -> None:
        extent = Extent()
        for row in span(0, rows):
            extent.include(vectors.at(row), matrix.features)
        self._quantize(vectors, rows, matrix.features, extent)
        self._product(matrix, rows, start, into)

    def _quantize(self, vectors: Memory, rows: Number, count: Vector, extent: Extent) -> None:
        low, high = extent.low.value, extent.high.value
        scale = v.select(high == low, 1, (high - low) / 255)
        zero = v.round_even(v.clamp(-low / scale, 0, 255))

        def code(x: Vector) -> Vector:
            return v.clamp(v.round_even(x / scale) + zero, 0, 255)

        for row in span(0, rows):
            self._encode(row, vectors.at(row), count, scale, zero, code)

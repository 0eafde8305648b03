"""Integer operators, written in the forms for which every runtime gives the same codes.

Activations are int16 with zero point 0, or int8 where a model asks for that; only the int16 forms
agree everywhere. Products are 1x1 convolutions, the one kind with a single rounding rule that
CMSIS-NN takes with a scale for each row. A vector is [1, rows, 1, width].
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from gatescope.formats.tflite.file import options
from gatescope.graph.step import Columns
from gatescope.graph.structure import Draft, Operand, Operator
from gatescope.layers import Array, Quantization, Tensor, VaryingQuantization
from gatescope.layers.cell import GATE_FORMAT

#: At 2^-12 or 2^-11 LiteRT would use another algorithm than TFLite Micro. These reach ±12 and ±6.
LOGISTIC_INPUT = Quantization(3 * 2.0**-13, bits=16)
TANH_INPUT = Quantization(3 * 2.0**-14, bits=16)
#: Q1.14, the finest format that holds exactly 1.
UNIT_FORMAT = Quantization(2.0**-14, bits=16)

#: A calibrated format covers this many times the peak, for data that calibration did not see.
HEADROOM = 2

#: Each operator's version for int8 and for int16. Those not listed have version 1.
_VERSIONS = {
    "ABS": (2, 3), "ADD": (2, 4), "AVERAGE_POOL_2D": (2, 3), "CONCATENATION": (2, 3),
    "CONV_2D": (3, 4), "DEPTHWISE_CONV_2D": (3, 5), "DEQUANTIZE": (2, 3),
    "DYNAMIC_UPDATE_SLICE": (1, 4), "GATHER": (2, 4), "LEAKY_RELU": (2, 2), "LOGISTIC": (2, 3),
    "MAXIMUM": (2, 4), "MAX_POOL_2D": (2, 3), "MEAN": (2, 3), "MINIMUM": (2, 4), "MUL": (2, 4),
    "PAD": (2, 3), "QUANTIZE": (1, 2), "RELU": (2, 3), "SLICE": (2, 4), "SOFTMAX": (2, 3),
    "SPLIT": (2, 4), "STRIDED_SLICE": (2, 4), "SUB": (2, 5), "TANH": (2, 3), "TRANSPOSE": (2, 5),
}  # fmt: skip
_NARROW_RESULTS = {"LOGISTIC": Quantization(2.0**-8, -128), "TANH": Quantization(2.0**-7)}


def covering(peak: float, like: Quantization = GATE_FORMAT) -> Quantization:
    """The finest 16-bit format that reaches `peak` at a power of two times the scale of `like`."""
    exponent = math.ceil(math.log2(max(peak, 2.0**-40) / (like.scale * 2**15)))
    return Quantization(like.scale * 2.0**exponent, bits=16)


@dataclass(frozen=True)
class Spread:
    """What a layer norm meets in calibration, in the terms of `IntegerDraft.normalized`."""

    centred: float  # the peak of d
    least_size: float  # the smallest mean of |d|
    evened: float  # the peak of u
    normalized: float  # the peak of the result

    @classmethod
    def of(cls, rows: Array, epsilon: float) -> "Spread":
        d = rows - rows.mean(-1, keepdims=True)
        size = np.abs(d).mean(-1, keepdims=True)
        varied = size[size > 0]  # a zero state gives rows of zeros, which stay zero at any gain
        return cls(
            float(np.abs(d).max()),
            float(varied.min()) if varied.size else 1.0,
            float(np.abs(d / (size + math.sqrt(epsilon) + 1e-30)).max()),
            float(np.abs(d / np.sqrt(d.var(-1, keepdims=True) + epsilon + 1e-30)).max()),
        )


class IntegerDraft(Draft):
    """A .tflite graph being written. Each method adds operators and returns the result's tensor.

    Results have no names, which would add a fifth to a small file.
    """

    def shape(self, tensor: int) -> tuple[int, ...]:
        return self.operands[tensor].shape

    def format(self, tensor: int) -> Quantization:
        found = self.operands[tensor].format
        assert found is not None
        return found

    def constant(self, real: Array | float, format: Quantization | None = None) -> int:
        """Real values as codes; by default in the finest 16-bit format that holds them."""
        values = np.asarray(real, np.float32)
        format = format or covering(float(np.abs(values).max()) * (1 + 2.0**-14))
        return self.add(Operand.constant(Tensor(format.quantize(values), format), ""))

    def integers(self, values: ArrayLike) -> int:
        """An int32 constant."""
        return self.add(Operand.constant(Tensor(np.array(values, np.int32)), ""))

    def zeros(self, shape: Sequence[int], format: Quantization) -> int:
        return self.constant(np.zeros(shape), format)

    def write(
        self,
        name: str,
        inputs: Sequence[int],
        shape: Sequence[int],
        format: Quantization | None = None,
        table: Any = None,
    ) -> int:
        """An operator with one result, which without a `format` has the type of its first input."""
        first = self.operands[inputs[0]]
        result = Operand("", first.type, tuple(shape), first.quantization)
        tensor = self.add(result if format is None else Operand.holding(format, "", shape))
        self.append(name, inputs, [tensor], table)
        return tensor

    def append(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], table: Any = None
    ) -> None:
        """An operator whose tensors exist, in the version that their types need."""
        types = {self.operands[tensor].type for tensor in (*inputs, *outputs)}
        narrow, wide = _VERSIONS.get(name, (1, 1))
        version = wide if "INT16" in types else narrow if "INT8" in types else 1
        self.operators.append(Operator(name, tuple(inputs), tuple(outputs), table, (), version))

    def reshaped(self, x: int, shape: Sequence[int]) -> int:
        if self.shape(x) == tuple(shape):
            return x
        return self.write("RESHAPE", [x, self.indices("", shape)], shape)

    def split(self, x: int, count: int) -> list[int]:
        """Equal parts of the last axis."""
        if count == 1:
            return [x]
        *leading, width = self.shape(x)
        part = Operand.holding(self.format(x), "", (*leading, width // count))
        parts = [self.add(part) for _ in range(count)]
        table = options("SplitOptions", numSplits=count)
        self.append("SPLIT", [self.integers(len(leading)), x], parts, table)
        return parts

    def subtracted(self, columns: Columns, minuend: float) -> Columns:
        """A constant less some columns, in their own format."""
        format = self.format(columns.tensor)
        constant = self.constant(minuend, covering(2 * minuend, format) if minuend else format)
        return columns._replace(tensor=self.minus(constant, columns.tensor, format))

    def rescaled(self, x: int, format: Quantization) -> int:
        """In another format, saturating. A float tensor is quantized."""
        if self.operands[x].format == format:
            return x
        return self.write("QUANTIZE", [x], self.shape(x), format)

    def product(
        self,
        x: int,
        weights: Tensor,
        bias: Array | None,
        format: Quantization,
        *,
        relu: bool = False,
    ) -> int:
        """`weights` [rows, width], int8 with a scale for each row, times x's last axis."""
        filters = weights.reshaped(len(weights.data), 1, 1, -1)
        shape = (*self.shape(x)[:3], len(weights.data))
        return self.convolution(x, filters, bias, format, shape, relu=relu)

    def convolution(
        self,
        x: int,
        filters: Tensor,
        bias: Array | None,
        format: Quantization,
        shape: Sequence[int],
        *,
        strides: tuple[int, int] = (1, 1),
        dilations: tuple[int, int] = (1, 1),
        same: bool = False,
        depthwise: bool = False,
        relu: bool = False,
    ) -> int:
        """`filters` is [channels, height, width, inputs], with one input each if `depthwise`.

        The bias is always written, and has 64 bits beside int16: else the runtimes round apart.
        """
        assert filters.quantization is not None
        channels, bits = len(filters.data), 64 if format.bits == 16 else 32
        each = np.broadcast_to(filters.quantization.scale, filters.shape)[:, 0, 0, 0]
        scales, zeros = each.astype(np.float32), np.zeros(channels, np.int64)
        spread = (1, 1, 1, -1) if depthwise else (-1, 1, 1, 1)
        codes = np.ascontiguousarray(filters.data.swapaxes(0, 3) if depthwise else filters.data)
        weights = Tensor(codes, VaryingQuantization(scales.reshape(spread), zeros.reshape(spread)))
        sums = VaryingQuantization(scales * np.float32(self.format(x).scale), zeros, bits=bits)
        offsets = Tensor(sums.quantize(np.zeros(channels) if bias is None else bias), sums)
        table = options(
            "DepthwiseConv2DOptions" if depthwise else "Conv2DOptions",
            padding=schema.Padding.SAME if same else schema.Padding.VALID,
            fusedActivationFunction=_fused(relu),
        )
        table.strideH, table.strideW = strides
        table.dilationHFactor, table.dilationWFactor = dilations
        if depthwise:
            table.depthMultiplier = channels // self.shape(x)[3]
        inputs = [x, *(self.add(Operand.constant(tensor, "")) for tensor in (weights, offsets))]
        name = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        return self.write(name, inputs, shape, format, table)

    def plus(self, a: int, b: int, format: Quantization, *, relu: bool = False) -> int:
        return self._combined("ADD", a, b, format, relu)

    def minus(self, a: int, b: int, format: Quantization) -> int:
        return self._combined("SUB", a, b, format, relu=False)

    def _combined(self, name: str, a: int, b: int, format: Quantization, relu: bool) -> int:
        """LiteRT's int16 ADD strays by a code unless all three scales are powers of two apart."""
        table = options(
            f"{name.title()}Options", fusedActivationFunction=_fused(relu), potScaleInt16=False
        )
        if format.bits == 16:
            widest = reach(format) * 2**13  # both runtimes abort on a wider operand
            ranges = [min(reach(self.format(x)), widest) for x in (a, b)]
            a, b = map(self.rescaled, (a, b), (covering(each, format) for each in ranges))
        return self.write(name, [a, b], self._broadcast(a, b), format, table)

    def times(self, a: int, b: int, format: Quantization) -> int:
        """LiteRT divides the scales in float32, so an inexact quotient is left to a QUANTIZE."""
        natural = Quantization(self.format(a).scale * self.format(b).scale, bits=16)
        ratio, direct = natural.scale / format.scale, format
        if format.bits == 16 and float(np.float32(ratio)) != ratio:
            direct = covering(reach(format), natural)
        product = self.write("MUL", [a, b], self._broadcast(a, b), direct, options("MulOptions"))
        return self.rescaled(product, format)

    def _broadcast(self, a: int, b: int) -> tuple[int, ...]:
        return np.broadcast_shapes(self.shape(a), self.shape(b))

    def clipped(self, x: int, low: float, high: float) -> int:
        """Within these bounds. One that x's format cannot pass costs no operator."""
        format = self.format(x)
        lowest, highest = format.real_range
        for name, bound, binds in (
            ("MAXIMUM", low, low > lowest),
            ("MINIMUM", high, high < highest),
        ):
            x = self.write(name, [x, self.constant(bound, format)], self.shape(x)) if binds else x
        return x

    def logistic(self, x: int) -> int:
        return self._squashed("LOGISTIC", x, LOGISTIC_INPUT)

    def tanh(self, x: int) -> int:
        return self._squashed("TANH", x, TANH_INPUT)

    def _squashed(self, name: str, x: int, wide_input: Quantization) -> int:
        if self.format(x).bits == 8:
            return self.write(name, [x], self.shape(x), _NARROW_RESULTS[name])
        return self.write(name, [self.rescaled(x, wide_input)], self.shape(x), GATE_FORMAT)

    def hard_sigmoid(self, x: int, slope: float, offset: float) -> int:
        """clip(slope x + offset, 0, 1) in Q0.15, whose own limit is the upper clip."""
        line = self.times(x, self.constant(slope), covering(max(offset, 1 - offset)))
        return self.plus(line, self.constant(offset), GATE_FORMAT, relu=True)

    def mean(self, x: int, axis: int, format: Quantization) -> int:
        shape = [1 if k == axis else size for k, size in enumerate(self.shape(x))]
        table = options("ReducerOptions", keepDims=True)
        return self.write("MEAN", [x, self.indices("", [axis])], shape, format, table)

    def curve(
        self,
        x: int,
        function: Callable[[Array], Array],
        knots: Array,
        anchor: int,
        format: Quantization,
    ) -> int:
        """A piecewise-linear stand-in for a function, as a sum of hinges; int16 only.

        The hinges open away from `knots[anchor]`, where the curve is surest. Past the outer knots
        it goes straight on, or stays level if the anchor is there.
        """
        values = _balanced(function, knots)
        slopes = np.diff(values) / np.diff(knots)
        bends = np.r_[np.diff(np.r_[slopes[:anchor], 0]), np.diff(np.r_[0, slopes[anchor:]])]
        places = np.r_[knots[1 : anchor + 1], knots[anchor:-1]]
        ways = np.where(np.arange(len(bends)) < anchor, -1, 1)
        sizes = np.maximum(np.abs(bends), np.abs(bends).max() * 2.0**-20)
        ends = np.where(ways < 0, min(knots[0], 0), knots[-1])
        hinge_format = covering(float((sizes * np.abs(ends - places)).max()))
        is_column = len(self.shape(x)) == 4 and self.shape(x)[3] == 1
        column = x if is_column else self.reshaped(x, (1, 1, math.prod(self.shape(x)), 1))
        opening = _row_scaled(127 * ways[:, None], sizes / 127)
        hinges = self.product(column, opening, -ways * sizes * places, hinge_format, relu=True)
        adding = _row_scaled(np.sign(bends)[None], np.ones(1))
        total = self.product(hinges, adding, values[anchor, None], format)
        return self.reshaped(total, self.shape(x))

    def normalized(self, x: int, epsilon: float, spread: Spread) -> int:
        """(x - mean) / sqrt(variance + epsilon) over the last axis; int16 only.

        One stage would square values of any size into 16 bits, and RSQRT is two algorithms. So:

            d = x - mean(x);  k = 1 / (mean|d| + sqrt(epsilon));  u = d k
            result = u / sqrt(mean(u u) + epsilon k k)

        k need only be rough, as it cancels; it brings every row to about the same size.
        """
        root, own = math.sqrt(epsilon), self.format(x)
        d = self.minus(x, self.mean(x, 3, own), covering(2 * spread.centred, own))
        magnitude = self.write("ABS", [d], self.shape(d))
        size = self.mean(magnitude, 3, self.format(d))
        least = max(spread.least_size / 4, self.format(d).scale * 8) + root
        knots = np.geomspace(least, max(reach(self.format(d)) + root, 2 * least), 9) - root
        k = self.curve(size, lambda size: 1 / (size + root), knots, 8, covering(2 / least))
        evened = max(2 * spread.evened, 2.0)
        u = self.times(d, k, covering(evened))
        squares = self.times(u, u, covering(evened**2))
        variance_format = covering(min(evened**2, self.shape(x)[3], 16))
        variance = self.mean(squares, 3, variance_format)
        if (2 * root / least) ** 2 > variance_format.scale:
            floor = self.times(k, self.constant(root), covering(2 * root / least))
            variance = self.plus(variance, self.times(floor, floor, UNIT_FORMAT), variance_format)
        knots = np.geomspace(2.0**-4, reach(variance_format), 33)
        gain = self.curve(variance, lambda v: 1 / np.sqrt(v), knots, 32, covering(8))
        return self.times(u, gain, covering(2 * spread.normalized))


def _fused(relu: bool) -> int:
    kinds = schema.ActivationFunctionType
    return int(kinds.RELU if relu else kinds.NONE)


def reach(format: Quantization) -> float:
    """The largest magnitude that a format holds."""
    return -format.real_range[0]


def _row_scaled(codes: Array, scales: Array) -> Tensor:
    column = scales.astype(np.float32)[:, None]
    return Tensor(codes.astype(np.int8), VaryingQuantization(column, np.zeros((1, 1), np.int32)))


def _balanced(function: Callable[[Array], Array], knots: Array) -> Array:
    """Values at the knots, moved so that the chords err as much above the curve as below it."""
    values = function(knots)
    gaps = function((knots[1:] + knots[:-1]) / 2) - (values[1:] + values[:-1]) / 2
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    # At a corner the gaps differ widely, and the knot belongs on the curve.
    smooth = np.minimum(np.abs(before), np.abs(after)) * 4 > np.maximum(abs(before), abs(after))
    balanced: Array = values + smooth * (before + after) / 3
    return balanced

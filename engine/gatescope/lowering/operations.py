"""The closed list of operations around the layers: each in NumPy, and as integer operators.

In `compute`, every array has a leading axis of calls. Tensors have four axes, the channels last.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.integer_draft import (
    LOGISTIC_INPUT,
    TANH_INPUT,
    UNIT_FORMAT,
    IntegerDraft,
    Spread,
    covering,
)
from gatescope.graph.program import Runnable
from gatescope.graph.structure import ABSENT, Graph, Operand
from gatescope.layers import Array, Quantization, Tensor
from gatescope.layers.cell import GATE_FORMAT
from gatescope.quantize.weights import round_nearest, round_rows
from gatescope.util.memo import Memo

Shape = tuple[int, ...]
Range = tuple[float, float]

_HINGES = 32
_MOST_JOINED = 10  # TFLite Micro's limit on the inputs of CONCATENATION


@dataclass(eq=False)
class Measured:
    """What one operation met on the calibration data."""

    ranges: list[Range]  # of each input, and last of the result
    rows: list[Array] = field(default_factory=list)  # a sample of `Operation.rows`
    rounded: Memo = field(default_factory=lambda: Memo(4))  # its weights, as steered by `rows`


@dataclass(frozen=True)
class Writing:
    """Where an operation is written, and what is wanted of it."""

    draft: IntegerDraft
    shape: Shape
    format: Quantization  # for a result whose format is free
    measured: Measured
    second_product: bool = False


class Operation:
    """One entry of the list."""

    #: "free": any result format. "kept": the input's, and saturating earlier changes nothing.
    #: "own": the operation decides.
    result: ClassVar[Literal["free", "kept", "own"]] = "free"
    #: "any": it takes codes as they come. "wide": 16 bits. "working": the model's width.
    takes: ClassVar[Literal["any", "wide", "working"]] = "working"
    #: The 16-bit format that it converts its input to.
    wants: ClassVar[Quantization | None] = None

    def compute(self, *inputs: Array) -> Array:
        raise NotImplementedError

    def write(self, to: Writing, *inputs: int) -> int:
        raise NotImplementedError

    def rows(self, x: Array) -> Array | None:
        """The input as [count, width], if writing needs more of it than its range."""
        return None


class Rearrange(Operation):
    """An operation that only moves values, and so needs no calibration."""

    result, takes = "kept", "any"


@dataclass(frozen=True)
class Reshape(Rearrange):
    shape: Shape

    def compute(self, *x: Array) -> Array:
        return x[0].reshape(len(x[0]), *self.shape)

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.write("RESHAPE", [x[0], to.draft.indices("", to.shape)], to.shape)


@dataclass(frozen=True)
class Transpose(Rearrange):
    order: Shape

    def compute(self, *x: Array) -> Array:
        return x[0].transpose(0, *(axis + 1 for axis in self.order))

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.write("TRANSPOSE", [x[0], to.draft.indices("", self.order)], to.shape)


@dataclass(frozen=True)
class Slice(Rearrange):
    picks: tuple[range, ...]  # on each axis

    def compute(self, *x: Array) -> Array:
        index = (slice(p.start, None if p.stop < 0 else p.stop, p.step) for p in self.picks)
        return x[0][(slice(None), *index)]

    def write(self, to: Writing, *x: int) -> int:
        bounds = zip(*((p.start, max(p.stop, 0), p.step) for p in self.picks), strict=True)
        to_end = sum(1 << axis for axis, pick in enumerate(self.picks) if pick.stop < 0)
        inputs = [x[0], *(to.draft.indices("", bound) for bound in bounds)]
        table = options("StridedSliceOptions", endMask=to_end)
        return to.draft.write("STRIDED_SLICE", inputs, to.shape, None, table)


@dataclass(frozen=True)
class Pad(Rearrange):
    margins: tuple[tuple[int, int], ...]  # of zeros, before and after on each axis

    def compute(self, *x: Array) -> Array:
        return np.pad(x[0], ((0, 0), *self.margins))

    def write(self, to: Writing, *x: int) -> int:
        margins = to.draft.add(Operand.constant(Tensor(np.array(self.margins, np.int32)), ""))
        return to.draft.write("PAD", [x[0], margins], to.shape)


@dataclass(frozen=True)
class Repeat(Rearrange):
    """Along the third axis, which has one entry. TFLite Micro has no TILE, so zeros are added."""

    count: int

    def compute(self, *x: Array) -> Array:
        return x[0].repeat(self.count, 3)

    def write(self, to: Writing, *x: int) -> int:
        format = to.draft.format(x[0])
        return to.draft.plus(x[0], to.draft.constant(np.zeros((self.count, 1)), format), format)


class Join(Rearrange):
    """Along the last axis. The operator copies codes, so all inputs get the result's format."""

    def compute(self, *x: Array) -> Array:
        return np.concatenate(x, -1)

    def write(self, to: Writing, *x: int) -> int:
        parts, table = list(x), options("ConcatenationOptions", axis=3)
        while len(parts) > 1:
            some = parts[:_MOST_JOINED]
            shape = (*to.shape[:3], sum(to.draft.shape(part)[3] for part in some))
            parts[:_MOST_JOINED] = [to.draft.write("CONCATENATION", some, shape, None, table)]
        return parts[0]


@dataclass(frozen=True)
class Footprint:
    """Where a convolution or a pool looks, over height and width."""

    size: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    dilations: tuple[int, int] = (1, 1)
    same: bool = False

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple((n - 1) * d + 1 for n, d in zip(self.size, self.dilations, strict=True))

    def same_margins(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        """The padding that `same` stands for."""
        axes = zip(sizes, self.strides, self.spans, strict=True)
        totals = [max((-(-size // step) - 1) * step + span - size, 0) for size, step, span in axes]
        return [(total // 2, total - total // 2) for total in totals]

    def patches(self, x: Array, outside: float = 0.0) -> Array:
        """[calls, batch, height, width, channels, window height, window width]."""
        if self.same:
            margins = ((0, 0), (0, 0), *self.same_margins(x.shape[2:4]), (0, 0))
            x = np.pad(x, margins, constant_values=outside)
        (down, across), (tall, wide) = self.strides, self.dilations
        every = sliding_window_view(x, self.spans, (2, 3))
        taken: Array = every[:, :, ::down, ::across, :, ::tall, ::wide]
        return taken


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """A dense layer too. `filters` is [channels, height, width, inputs], or 1 input each."""

    filters: Array
    bias: Array
    window: Footprint = Footprint()
    depthwise: bool = False
    relu: bool = False

    def compute(self, *x: Array) -> Array:
        patches = self.window.patches(x[0])
        if self.depthwise:
            each = patches.repeat(len(self.filters) // patches.shape[4], 4)
            y = np.einsum("...chw,chw->...c", each, self.filters[..., 0])
        else:
            y = np.tensordot(patches, self.filters, ((5, 6, 4), (1, 2, 3)))
        total: Array = np.maximum(y + self.bias, 0 if self.relu else -np.inf)
        return total

    def rows(self, x: Array) -> Array:
        width = self.filters[0].size
        if self.depthwise:  # each channel sees other inputs, so none may steer the rounding
            return np.vstack([np.eye(width), -np.eye(width)])
        return np.moveaxis(self.window.patches(x), 4, 6).reshape(-1, width)

    def write(self, to: Writing, *x: int) -> int:
        draft, window = to.draft, self.window
        least = to.format.scale / draft.format(x[0]).scale * 2.0**-24
        matrix, rows = self.filters.reshape(len(self.filters), -1), to.measured.rows
        matrices, drift = to.measured.rounded.get(
            (least, to.second_product),
            lambda: round_rows(matrix, np.concatenate(rows), least, to.second_product),
        )
        products = [
            draft.convolution(
                x[0],
                part.reshaped(*self.filters.shape),
                None if k else self.bias + drift,
                to.format,
                to.shape,
                strides=window.strides,
                dilations=window.dilations,
                same=window.same,
                depthwise=self.depthwise,
                relu=self.relu and not to.second_product,
            )
            for k, part in enumerate(matrices)
        ]
        if to.second_product:
            return draft.plus(products[0], products[1], to.format, relu=self.relu)
        return products[0]


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """An embedding. TFLite Micro gathers from int8 tables with one scale only."""

    table: Array
    takes: ClassVar = "any"

    def compute(self, *x: Array) -> Array:
        found: Array = self.table[x[0].astype(np.intp)]
        return found

    def write(self, to: Writing, *x: int) -> int:
        draft, rest, parts = to.draft, self.table, []
        for _ in range(1 + to.second_product):
            codes = round_nearest(Tensor(rest), 8)
            inputs = [draft.add(Operand.constant(codes, "")), x[0]]
            found = draft.write("GATHER", inputs, to.shape, None, options("GatherOptions"))
            parts.append(draft.rescaled(found, to.format))
            rest = rest - codes.real
        return draft.plus(parts[0], parts[1], to.format) if to.second_product else parts[0]


@dataclass(frozen=True)
class Pool(Operation):
    window: Footprint
    average: bool  # else the maximum; `same` leaves the padding out of both
    result: ClassVar = "own"

    def compute(self, *x: Array) -> Array:
        patches = self.window.patches(x[0], np.nan)
        pooled: Array = (np.nanmean if self.average else np.nanmax)(patches, (5, 6))
        return pooled

    def write(self, to: Writing, *x: int) -> int:
        padding = schema.Padding.SAME if self.window.same else schema.Padding.VALID
        table = options("Pool2DOptions", padding=padding)
        table.filterHeight, table.filterWidth = self.window.size
        table.strideH, table.strideW = self.window.strides
        name = "AVERAGE_POOL_2D" if self.average else "MAX_POOL_2D"
        return to.draft.write(name, x, to.shape, None, table)


@dataclass(frozen=True)
class Mean(Operation):
    axis: int

    def compute(self, *x: Array) -> Array:
        mean: Array = x[0].mean(self.axis + 1, keepdims=True)
        return mean

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.mean(x[0], self.axis, to.format)


@dataclass(frozen=True, eq=False)
class Affine(Operation):
    """gain x + offset, both constants that broadcast against x."""

    gain: Array
    offset: Array
    takes: ClassVar = "wide"

    def compute(self, *x: Array) -> Array:
        line: Array = x[0] * self.gain + self.offset
        return line

    def write(self, to: Writing, *x: int) -> int:
        draft, y = to.draft, x[0]
        if (self.gain != 1).any():
            if not self.offset.any():
                return draft.times(y, draft.constant(self.gain), to.format)
            reach = np.abs(self.offset).max() - to.format.real_range[0]
            y = draft.times(y, draft.constant(self.gain), covering(reach, to.format))
        format = covering(np.abs(self.offset).max() * 1.001, to.format)
        return draft.plus(y, draft.constant(self.offset, format), to.format)


@dataclass(frozen=True)
class Pairwise(Operation):
    """Of two computed tensors."""

    kind: Literal["add", "subtract", "multiply"]

    def compute(self, *x: Array) -> Array:
        result: Array = getattr(np, self.kind)(*x)
        return result

    def write(self, to: Writing, *x: int) -> int:
        draft = to.draft
        write = {"add": draft.plus, "subtract": draft.minus, "multiply": draft.times}[self.kind]
        return write(x[0], x[1], to.format)


@dataclass(frozen=True)
class Clip(Operation):
    low: float = -math.inf
    high: float = math.inf
    result: ClassVar = "kept"

    def compute(self, *x: Array) -> Array:
        return x[0].clip(self.low, self.high)

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.clipped(x[0], self.low, self.high)


@dataclass(frozen=True)
class LeakyRelu(Operation):
    slope: float

    def compute(self, *x: Array) -> Array:
        return np.where(x[0] > 0, x[0], self.slope * x[0])

    def write(self, to: Writing, *x: int) -> int:
        table = options("LeakyReluOptions", alpha=self.slope)
        return to.draft.write("LEAKY_RELU", x, to.shape, to.format, table)


class Absolute(Operation):
    result, takes = "own", "wide"

    def compute(self, *x: Array) -> Array:
        size: Array = np.abs(x[0])
        return size

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.write("ABS", x, to.shape)


class Logistic(Operation):
    result, wants = "own", LOGISTIC_INPUT

    def compute(self, *x: Array) -> Array:
        share: Array = 0.5 + 0.5 * np.tanh(0.5 * x[0])
        return share

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.logistic(x[0])


class Tanh(Operation):
    result, wants = "own", TANH_INPUT

    def compute(self, *x: Array) -> Array:
        squashed: Array = np.tanh(x[0])
        return squashed

    def write(self, to: Writing, *x: int) -> int:
        return to.draft.tanh(x[0])


class Softmax(Operation):
    """Over the last axis. The runtimes' own differ by a code now and then."""

    result = "own"

    def compute(self, *x: Array) -> Array:
        powers = np.exp(x[0] - x[0].max(-1, keepdims=True))
        shares: Array = powers / powers.sum(-1, keepdims=True)
        return shares

    def write(self, to: Writing, *x: int) -> int:
        format = GATE_FORMAT if to.format.bits == 16 else Quantization(2.0**-8, -128)
        return to.draft.write("SOFTMAX", x, to.shape, format, options("SoftmaxOptions", beta=1.0))


@dataclass(frozen=True)
class Tabulated(Operation):
    """A smooth function that no runtime has in 16 bits, as a sum of hinges."""

    function: Callable[[Array], Array]
    least: float | None = None  # for one that is steep near zero: the smallest input that counts
    takes: ClassVar = "wide"

    def compute(self, *x: Array) -> Array:
        return self.function(x[0] if self.least is None else x[0].clip(self.least))

    def write(self, to: Writing, *x: int) -> int:
        reach = -to.draft.format(x[0]).real_range[0]
        if self.least is not None:
            knots = np.geomspace(self.least, max(reach, 2 * self.least), _HINGES + 1)
            kept = to.draft.clipped(x[0], self.least, math.inf)
            return to.draft.curve(kept, self.function, knots, _HINGES, to.format)
        # A chord errs by the curvature times its length squared, so this evens the errors out.
        grid = np.sinh(np.linspace(-1, 1, 4001) * np.arcsinh(reach))
        bends = np.sqrt(np.abs(np.diff(np.diff(self.function(grid)) / np.diff(grid))))
        weights = bends * np.sqrt(np.diff(grid)[1:])
        weights[len(weights) // 2] = 0  # a corner at zero gets its knot anyway
        passed = np.cumsum(weights + weights.mean() / 100)
        inner = np.interp(np.linspace(0, passed[-1], _HINGES)[1:-1], passed, grid[1:-1])
        knots = np.unique([-reach, *inner[np.abs(inner) > 1e-3], 0.0, reach])
        anchor = int(np.flatnonzero(knots == 0)[0])
        return to.draft.curve(x[0], self.function, knots, anchor, to.format)


@dataclass(frozen=True)
class Normalize(Operation):
    """Layer norm over the last axis, without gain or offset."""

    epsilon: float
    result: ClassVar = "own"
    takes: ClassVar = "wide"

    def compute(self, *x: Array) -> Array:
        centred = x[0] - x[0].mean(-1, keepdims=True)
        normalized: Array = centred / np.sqrt(centred.var(-1, keepdims=True) + self.epsilon)
        return normalized

    def rows(self, x: Array) -> Array:
        return x.reshape(-1, x.shape[-1])

    def write(self, to: Writing, *x: int) -> int:
        spread = Spread.of(np.concatenate(to.measured.rows), self.epsilon)
        return to.draft.normalized(x[0], self.epsilon, spread)


@dataclass(frozen=True)
class Differs(Operation):
    """A mask: 1 where x is not `value`, else 0. No runtime compares int16 tensors correctly."""

    value: float
    result: ClassVar = "own"
    takes: ClassVar = "wide"

    def compute(self, *x: Array) -> Array:
        mask: Array = (x[0] != np.float32(self.value)).astype(np.float32)
        return mask

    def write(self, to: Writing, *x: int) -> int:
        draft, format = to.draft, to.draft.operands[x[0]].format
        if format is None:  # token ids
            flags = _compared(draft, "NOT_EQUAL", x[0], draft.indices("", [int(self.value)]))
            one, zero = (draft.constant(np.full(1, bit), UNIT_FORMAT) for bit in (1, 0))
            return draft.write("SELECT_V2", [flags, one, zero], to.shape, UNIT_FORMAT)
        y = draft.minus(x[0], draft.constant(self.value, format), format) if self.value else x[0]
        codes = draft.times(
            draft.write("ABS", [y], to.shape), _per_code(draft, format), UNIT_FORMAT
        )
        return draft.clipped(codes, -math.inf, 1.0)


class Flags(Operation):
    """A mask of zeros and ones as the booleans that a layer takes."""

    result, takes = "own", "any"

    def compute(self, *x: Array) -> Array:
        flags: Array = x[0] > 0.25
        return flags

    def write(self, to: Writing, *x: int) -> int:
        halves = Quantization(0.5)  # at scale 1, both runtimes abort
        zero = to.draft.constant(np.zeros(1), halves)
        return _compared(to.draft, "NOT_EQUAL", to.draft.rescaled(x[0], halves), zero)


@dataclass(frozen=True)
class Within(Operation):
    """Each row's length, [1, rows, 1, 1], as the booleans that a layer takes."""

    steps: int
    result: ClassVar = "own"
    takes: ClassVar = "any"

    def compute(self, *x: Array) -> Array:
        flags: Array = np.arange(self.steps)[:, None] < x[0]
        return flags

    def write(self, to: Writing, *x: int) -> int:
        steps = Tensor(np.arange(self.steps, dtype=np.int32)[:, None])
        return _compared(to.draft, "LESS", to.draft.add(Operand.constant(steps, "")), x[0])


@dataclass(frozen=True, eq=False)
class LeftInFloat(Operation):
    """One operator of a .tflite source as it stands, alone in `part` with its constants."""

    part: Graph
    runnable: Runnable
    takes: ClassVar = "any"

    def compute(self, *x: Array) -> Array:
        return self.runnable.run(x, len(x[0]))[0]

    def write(self, to: Writing, *x: int) -> int:
        draft, part = to.draft, self.part
        numbers = {ABSENT: ABSENT} | {k: draft.add(each) for k, each in enumerate(part.operands)}
        for given, own in zip(x, part.inputs, strict=True):
            draft.append("DEQUANTIZE", [given], [numbers[own]])
        draft.operators += [operator.rewired(numbers) for operator in part.operators]
        return draft.rescaled(numbers[part.outputs[0]], to.format)


def _compared(draft: IntegerDraft, name: str, a: int, b: int) -> int:
    flags = draft.add(Operand("", "BOOL", np.broadcast_shapes(draft.shape(a), draft.shape(b))))
    draft.append(name, [a, b], [flags])
    return flags


def _per_code(draft: IntegerDraft, format: Quantization) -> int:
    """The constant that turns one code of a format into 1."""
    return draft.constant(1 / format.scale, Quantization(2.0**-14 / format.scale, bits=16))

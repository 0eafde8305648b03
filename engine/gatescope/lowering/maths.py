"""What the formats' operators have in common, on views of any shape and on constants."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from typing import Literal

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.layers import Activation, Array, Function
from gatescope.lowering.operations import Operation
from gatescope.lowering.operations.masks import Differs
from gatescope.lowering.operations.pointwise import (
    Absolute,
    Affine,
    Clip,
    LeakyRelu,
    Logistic,
    Normalize,
    Pairwise,
    Softmax,
    Tabulated,
    Tanh,
)
from gatescope.lowering.operations.products import Convolution, Footprint, Lookup, Mean, Pool
from gatescope.lowering.sketch import Sketch, TensorView, as_rows

#: A computed value, or a constant.
Term = TensorView | Array
Margins = Sequence[tuple[int, int]]
Reduction = Literal["mean", "sum", "max", "min"]

_erf = np.vectorize(math.erf, otypes=[float])
_DIRECTIONS = 12  # for a magnitude: the worst error is (pi / 4 / (this - 1))^2 / 4


def computed(term: Term) -> TensorView:
    if not isinstance(term, TensorView):
        raise UnsupportedError("its first operand is a constant")
    return term


def stored(term: Term | None) -> Array:
    if not isinstance(term, np.ndarray):
        raise UnsupportedError("an operand that must be a constant is computed")
    return term


def gelu(x: Array) -> Array:
    smooth: Array = 0.5 * x * (1 + _erf(x / math.sqrt(2)))
    return smooth


def tanh_gelu(x: Array) -> Array:
    smooth: Array = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return smooth


class Maths:
    """Writes into a sketch. Each method raises `UnsupportedError` for what is not on the list."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch

    def each(self, operation: Operation, x: Term) -> TensorView:
        """An operation on single elements, done in whatever order they are stored."""
        return self._as_stored(computed(x), lambda view, _: self.sketch.do(operation, view))

    def affine(
        self, x: TensorView, gain: Array | float = 1.0, offset: Array | float = 0.0
    ) -> TensorView:
        shape = np.broadcast_shapes(x.shape, np.shape(gain), np.shape(offset))

        def apply(view: TensorView, arrange: Callable[[Array], Array]) -> TensorView:
            whole = (np.broadcast_to(np.float32(part), shape) for part in (gain, offset))
            return self.sketch.do(Affine(*(_compact(arrange(part)) for part in whole)), view)

        return self._as_stored(TensorView(np.broadcast_to(x.ids, shape)), apply)

    def add(self, *terms: Term) -> TensorView:
        def pair(a: Term, b: Term) -> Term:
            if isinstance(a, TensorView):
                return (
                    self._both("add", a, b) if isinstance(b, TensorView) else self.affine(a, 1, b)
                )
            return self.affine(b, 1, a) if isinstance(b, TensorView) else a + b

        return computed(reduce(pair, terms))

    def subtract(self, a: Term, b: Term) -> TensorView:
        if not isinstance(b, TensorView):
            return self.add(a, -b)
        return self._both("subtract", a, b) if isinstance(a, TensorView) else self.affine(b, -1, a)

    def multiply(self, a: Term, b: Term) -> TensorView:
        if not isinstance(a, TensorView):
            return self.affine(computed(b), a)
        return self._both("multiply", a, b) if isinstance(b, TensorView) else self.affine(a, b)

    def divide(self, a: Term, b: Term) -> TensorView:
        """By a constant, or by a count of a mask's steps."""
        if not isinstance(b, TensorView):
            return self.multiply(a, 1 / b)
        if not self.sketch.is_mask(b):
            raise UnsupportedError("it divides by a computed value")
        return self.multiply(a, self.each(Tabulated(np.reciprocal, least=1.0), b))

    def power(self, x: Term, exponent: Term) -> TensorView:
        if (stored(exponent) != 2).any():
            raise UnsupportedError("its exponent is not 2")
        return self.multiply(x, x)

    def maximum(self, *terms: Term) -> TensorView:
        return computed(reduce(partial(self._extreme, 1), terms))

    def minimum(self, *terms: Term) -> TensorView:
        return computed(reduce(partial(self._extreme, -1), terms))

    def clip(self, x: Term, low: float = -math.inf, high: float = math.inf) -> TensorView:
        return self.each(Clip(float(low), float(high)), x)

    def activate(
        self, x: Term, function: Function, alpha: float = 0, beta: float = 0
    ) -> TensorView:
        match function:
            case Function.SIGMOID:
                return self.each(Logistic(), x)
            case Function.TANH:
                return self.each(Tanh(), x)
            case Function.LEAKY_RELU:
                return self.each(LeakyRelu(alpha), x)
            case Function.HARD_SIGMOID:
                return self.clip(self.affine(computed(x), alpha, beta), 0, 1)
        return self.each(Tabulated(Activation(function, alpha, beta)), x)

    def erf(self, x: Term) -> TensorView:
        return self.each(Tabulated(_erf), x)

    def hard_swish(self, x: Term) -> TensorView:
        return self.multiply(x, self.activate(x, Function.HARD_SIGMOID, 1 / 6, 0.5))

    def prelu(self, x: Term, slopes: Term) -> TensorView:
        return self.add(self.clip(x, low=0), self.multiply(self.clip(x, high=0), stored(slopes)))

    def softmax(self, x: Term, axis: int = -1) -> TensorView:
        return self._along([axis], computed(x), partial(self.sketch.do, Softmax()))

    def log_softmax(self, x: Term, axis: int = -1) -> TensorView:
        below = self.subtract(x, self.reduce("max", x, [axis]))
        powers = self.each(Tabulated(lambda d: np.exp(np.minimum(d, 0))), below)
        total = self.reduce("sum", powers, [axis])
        return self.subtract(below, self.each(Tabulated(np.log, least=1.0), total))

    def normalize(self, x: Term, axes: Sequence[int], epsilon: float) -> TensorView:
        return self._along(axes, computed(x), partial(self.sketch.do, Normalize(epsilon)))

    def magnitude(self, a: TensorView, b: TensorView) -> TensorView:
        """sqrt(a a + b b), as the largest of the projections on a fan of directions.

        Squares would leave quiet values no bits.
        """
        angles = np.linspace(0, np.pi / 2, _DIRECTIONS)
        fan = np.stack([np.cos(angles), np.sin(angles)], 1) * 2 / (1 + np.cos(angles[1] / 2))
        pairs = self.each(Absolute(), TensorView(np.stack([a.ids, b.ids], -1)))
        return self.reduce("max", self.dense(pairs, fan), [-1], keep=False)

    def reduce(self, how: Reduction, x: Term, axes: Sequence[int], keep: bool = True) -> TensorView:
        """Over these axes, which stay with one entry each if they are to `keep`."""
        x = computed(x)
        if how == "min":
            return self.affine(self.reduce("max", self.affine(x, -1), axes, keep), -1)
        axes = sorted(axis % len(x.shape) for axis in axes)
        count = math.prod(x.shape[axis] for axis in axes)
        shape = [
            1 if axis in axes else size
            for axis, size in enumerate(x.shape)
            if keep or axis not in axes
        ]
        if count == 1:
            return x.reshaped(*shape)
        stored_order = _storage_order(x.ids)
        first = min(map(stored_order.index, axes))
        others = [axis for axis in stored_order if axis not in axes]
        ids = x.ids.transpose(*others[:first], *axes, *others[first:])
        view = TensorView(ids.reshape(1, math.prod(ids.shape[:first]), count, -1))
        result = self.sketch.do(
            Pool(Footprint((1, count)), average=False) if how == "max" else Mean(2), view
        )
        result = self.affine(result, count) if how == "sum" else result
        ordered = result.ids.reshape([x.shape[axis] for axis in others])
        return TensorView(ordered.transpose(np.argsort(others)).reshape(shape))

    def dense(self, x: Term, weights: Array, bias: Array | None = None) -> TensorView:
        """`weights` is [outputs, inputs], and multiplies the last axis."""
        x = self._real(computed(x))
        if weights.ndim != 2:
            raise UnsupportedError("its weights are no matrix")
        product = Convolution(weights[:, None, None].astype("f4"), _bias(bias, len(weights)))
        return self.sketch.do(product, x.reshaped(*as_rows(x.shape))).reshaped(*x.shape[:-1], -1)

    def convolve(
        self, x: TensorView, filters: Array, bias: Array | None, window: Footprint, margins: Margins
    ) -> TensorView:
        """x is [batch, height, width, channels]; `filters` [outputs, height, width, a group's]."""
        x, groups = self._real(x), x.shape[3] // filters.shape[3]
        if any(map(any, margins)) and list(margins) == window.same_margins(x.shape[1:3]):
            window = replace(window, same=True)
        else:
            x = self.pad(x, [(0, 0), *margins, (0, 0)])
        bias, filters = _bias(bias, len(filters)), filters.astype("f4")
        if groups == 1 or filters.shape[3] == 1:
            return self.sketch.do(Convolution(filters, bias, window, depthwise=groups > 1), x)
        shares = (np.split(filters, groups), np.split(bias, groups), np.split(x.ids, groups, 3))
        parts = zip(*shares, strict=True)
        results = [
            self.sketch.do(Convolution(w, b, window), TensorView(ids)) for w, b, ids in parts
        ]
        return TensorView(np.concatenate([result.ids for result in results], 3))

    def pool(self, x: TensorView, window: Footprint, margins: Margins, average: bool) -> TensorView:
        """x is [batch, height, width, channels]. The margins count for nothing."""
        if window.dilations != (1, 1):
            raise UnsupportedError("it is dilated")
        if not any(map(any, margins)) or list(margins) == window.same_margins(x.shape[1:3]):
            return self.sketch.do(Pool(replace(window, same=any(map(any, margins))), average), x)
        around, pool = [(0, 0), *margins, (0, 0)], Pool(window, average)
        if not average:  # the edge value is in every window that reaches past it
            return self.sketch.do(pool, TensorView(np.pad(x.ids, around, "edge")))
        inside = pool.compute(np.pad(np.ones((1, *x.shape[1:3], 1)), around)[None])[0]
        return self.affine(self.sketch.do(pool, self.pad(x, around)), 1 / inside)

    def pad(self, x: TensorView, margins: Margins) -> TensorView:
        zero = self.sketch.constant(np.zeros(())).ids
        return TensorView(np.pad(x.ids, margins, constant_values=zero))

    def look_up(self, table: Array, ids: TensorView) -> TensorView:
        if not self.sketch.is_whole_numbers(ids):
            raise UnsupportedError("its indices are computed")
        rows = Lookup(table.reshape(len(table), -1).astype("f4"))
        return self.sketch.do(rows, ids.reshaped(1, 1, -1)).reshaped(*ids.shape, *table.shape[1:])

    def differs(self, a: Term, b: Term) -> TensorView:
        """A mask of zeros and ones."""
        x, value = (a, stored(b)) if isinstance(a, TensorView) else (computed(b), a)
        if np.ptp(value.astype(float)):
            raise UnsupportedError("it compares with more than one value")
        flat = x.reshaped(*self.sketch.natural_shape(x))
        return self.sketch.do(Differs(float(value.flat[0])), flat).reshaped(*x.shape)

    def negate(self, mask: Term) -> TensorView:
        return self.affine(computed(mask), -1, 1)

    def select(self, mask: Term, a: Term, b: Term) -> TensorView:
        return self.add(self.multiply(mask, a), self.multiply(self.negate(mask), b))

    def _extreme(self, sign: int, a: Term, b: Term) -> Term:
        """The larger, or with a `sign` of -1 the smaller."""
        a, b = (a, b) if isinstance(a, TensorView) else (b, a)
        side = "low" if sign > 0 else "high"
        if isinstance(b, np.ndarray) and not np.ptp(b):
            return self.clip(a, **{side: b.flat[0]})
        return self.add(b, self.clip(self.subtract(a, b), **{side: 0}))

    def _real(self, x: TensorView) -> TensorView:
        if self.sketch.is_whole_numbers(x):
            raise UnsupportedError("it computes with an input of whole numbers")
        return x

    def _as_stored(
        self, x: TensorView, apply: Callable[[TensorView, Callable[[Array], Array]], TensorView]
    ) -> TensorView:
        """`apply` gets the view in its stored order, and the function that arranged it so."""
        order = _storage_order(self._real(x).ids)
        turned = x.ids.transpose(order)
        shape = self.sketch.natural_shape(TensorView(turned))
        result = apply(
            TensorView(turned.reshape(shape)), lambda a: a.transpose(order).reshape(shape)
        )
        return TensorView(result.ids.reshape(turned.shape).transpose(np.argsort(order)))

    def _both(
        self, kind: Literal["add", "subtract", "multiply"], a: TensorView, b: TensorView
    ) -> TensorView:
        shape = np.broadcast_shapes(self._real(a).shape, self._real(b).shape)
        pair = [
            view.ids.reshape((1,) * (len(shape) - view.ids.ndim) + view.shape) for view in (a, b)
        ]
        larger = max(pair, key=np.size)
        if pair[0].shape == pair[1].shape:
            return self._as_stored(
                TensorView(pair[0]),
                lambda view, arrange: self.sketch.do(
                    Pairwise(kind), view, TensorView(arrange(pair[1]))
                ),
            )
        order = _storage_order(larger)
        pair, turned = [ids.transpose(order) for ids in pair], [shape[axis] for axis in order]
        long = [axis for axis, size in enumerate(turned) if size > 1]
        alike = [list(g) for _, g in groupby(long, lambda k: [ids.shape[k] > 1 for ids in pair])]
        if len(alike) > 4:
            raise UnsupportedError("it broadcasts over more than four axes")
        alike = [[]] * (4 - len(alike)) + alike
        views = (
            TensorView(ids.reshape([math.prod(ids.shape[k] for k in g) for g in alike]))
            for ids in pair
        )
        result = self.sketch.do(Pairwise(kind), *views)
        return TensorView(result.ids.reshape(turned).transpose(np.argsort(order)))

    def _along(
        self, axes: Sequence[int], x: TensorView, apply: Callable[[TensorView], TensorView]
    ) -> TensorView:
        """`apply` gets these axes as the last one."""
        last = range(-len(axes), 0)
        turned = np.moveaxis(self._real(x).ids, axes, last)
        rows = TensorView(turned.reshape(1, 1, -1, math.prod(turned.shape[-len(axes) :])))
        return TensorView(np.moveaxis(apply(rows).ids.reshape(turned.shape), last, axes))


def _storage_order(ids: Array) -> list[int]:
    """The axes from the widest stride to the narrowest, with those of one entry first."""

    def stride(axis: int) -> float:
        if ids.shape[axis] == 1:
            return math.inf
        return abs(int(ids.take(1, axis).flat[0]) - int(ids.flat[0])) or math.inf

    return sorted(range(ids.ndim), key=stride, reverse=True)


def _compact(values: Array) -> Array:
    """With one entry on each axis along which nothing changes."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values


def _bias(bias: Array | None, count: int) -> Array:
    return (
        np.zeros(count, "f4") if bias is None else np.broadcast_to(bias.ravel(), count).astype("f4")
    )

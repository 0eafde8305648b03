"""Arithmetic and activations: on single values, or along the channels of one place."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.integer_draft import (
    LOGISTIC_INPUT,
    TANH_INPUT,
    Spread,
    covering,
    reach,
)
from gatescope.layers import Array, Quantization
from gatescope.layers.cell import GATE_FORMAT
from gatescope.lowering.operations import Operation, Writing

_HINGES = 32


@dataclass(frozen=True, eq=False)
class Affine(Operation):
    """gain x + offset, both constants that broadcast against x."""

    gain: Array
    offset: Array
    takes: ClassVar = "wide"

    def compute(self, x: Array) -> Array:
        line: Array = x * self.gain + self.offset
        return line

    def write(self, to: Writing, x: int) -> int:
        draft, y = to.draft, x
        if (self.gain != 1).any():
            if not self.offset.any():
                return draft.times(y, draft.constant(self.gain), to.format)
            peak = np.abs(self.offset).max() - to.format.real_range[0]
            y = draft.times(y, draft.constant(self.gain), covering(peak, to.format))
        format = covering(np.abs(self.offset).max() * 1.001, to.format)
        return draft.plus(y, draft.constant(self.offset, format), to.format)


@dataclass(frozen=True)
class Pairwise(Operation):
    """Of two computed tensors."""

    kind: Literal["add", "subtract", "multiply"]

    def compute(self, a: Array, b: Array) -> Array:
        result: Array = getattr(np, self.kind)(a, b)
        return result

    def write(self, to: Writing, a: int, b: int) -> int:
        draft = to.draft
        write = {"add": draft.plus, "subtract": draft.minus, "multiply": draft.times}[self.kind]
        return write(a, b, to.format)


@dataclass(frozen=True)
class Clip(Operation):
    low: float = -math.inf
    high: float = math.inf
    result: ClassVar = "kept"

    def compute(self, x: Array) -> Array:
        return x.clip(self.low, self.high)

    def write(self, to: Writing, x: int) -> int:
        return to.draft.clipped(x, self.low, self.high)


@dataclass(frozen=True)
class LeakyRelu(Operation):
    slope: float

    def compute(self, x: Array) -> Array:
        return np.where(x > 0, x, self.slope * x)

    def write(self, to: Writing, x: int) -> int:
        table = options("LeakyReluOptions", alpha=self.slope)
        return to.draft.write("LEAKY_RELU", [x], to.shape, to.format, table)


class Absolute(Operation):
    result, takes = "own", "wide"

    def compute(self, x: Array) -> Array:
        size: Array = np.abs(x)
        return size

    def write(self, to: Writing, x: int) -> int:
        return to.draft.write("ABS", [x], to.shape)


class Logistic(Operation):
    result, wants = "own", LOGISTIC_INPUT

    def compute(self, x: Array) -> Array:
        share: Array = 0.5 + 0.5 * np.tanh(0.5 * x)
        return share

    def write(self, to: Writing, x: int) -> int:
        return to.draft.logistic(x)


class Tanh(Operation):
    result, wants = "own", TANH_INPUT

    def compute(self, x: Array) -> Array:
        squashed: Array = np.tanh(x)
        return squashed

    def write(self, to: Writing, x: int) -> int:
        return to.draft.tanh(x)


class Softmax(Operation):
    """Over the last axis. The runtimes' own differ by a code now and then."""

    result = "own"

    def compute(self, x: Array) -> Array:
        powers = np.exp(x - x.max(-1, keepdims=True))
        shares: Array = powers / powers.sum(-1, keepdims=True)
        return shares

    def write(self, to: Writing, x: int) -> int:
        format = GATE_FORMAT if to.format.bits == 16 else Quantization(2.0**-8, -128)
        return to.draft.write("SOFTMAX", [x], to.shape, format, options("SoftmaxOptions", beta=1.0))


@dataclass(frozen=True)
class Tabulated(Operation):
    """A smooth function that no runtime has in 16 bits, as a sum of hinges."""

    function: Callable[[Array], Array]
    least: float | None = None  # for one that is steep near zero: the smallest input that counts
    takes: ClassVar = "wide"

    def compute(self, x: Array) -> Array:
        return self.function(x if self.least is None else x.clip(self.least))

    def write(self, to: Writing, x: int) -> int:
        peak = reach(to.draft.format(x))
        if self.least is not None:
            knots = np.geomspace(self.least, max(peak, 2 * self.least), _HINGES + 1)
            kept = to.draft.clipped(x, self.least, math.inf)
            return to.draft.curve(kept, self.function, knots, _HINGES, to.format)
        # A chord errs by the curvature times its length squared, so this evens the errors out.
        grid = np.sinh(np.linspace(-1, 1, 4001) * np.arcsinh(peak))
        bends = np.sqrt(np.abs(np.diff(np.diff(self.function(grid)) / np.diff(grid))))
        weights = bends * np.sqrt(np.diff(grid)[1:])
        weights[len(weights) // 2] = 0  # a corner at zero gets its knot anyway
        passed = np.cumsum(weights + weights.mean() / 100)
        inner = np.interp(np.linspace(0, passed[-1], _HINGES)[1:-1], passed, grid[1:-1])
        knots = np.unique([-peak, *inner[np.abs(inner) > 1e-3], 0.0, peak])
        anchor = int(np.flatnonzero(knots == 0)[0])
        return to.draft.curve(x, self.function, knots, anchor, to.format)


@dataclass(frozen=True)
class Normalize(Operation):
    """Layer norm over the last axis, without gain or offset."""

    epsilon: float
    result: ClassVar = "own"
    takes: ClassVar = "wide"

    def compute(self, x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        normalized: Array = centred / np.sqrt(centred.var(-1, keepdims=True) + self.epsilon)
        return normalized

    def rows(self, x: Array) -> Array:
        return x.reshape(-1, x.shape[-1])

    def write(self, to: Writing, x: int) -> int:
        spread = Spread.of(np.concatenate(to.measured.rows), self.epsilon)
        return to.draft.normalized(x, self.epsilon, spread)

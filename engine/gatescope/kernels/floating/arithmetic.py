"""The operations in which float and hybrid kernels differ, in their plain float32 form.

An `Arithmetic` exists only while a kernel is being compiled, so the choice costs no time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gatescope.kernels.floating import activations
from gatescope.kernels.floating.layout import PANEL, TILE_ROWS, PackedMatrix
from gatescope.simd import LANES, Memory, Number, Variable, Vector, span, when
from gatescope.simd import ops as v


def transform(target: Memory, function: Callable[..., Vector], *sources: Memory) -> None:
    """target[:] = function(*sources), for padded rows."""
    for unit in span(0, target.shape[0], LANES):
        v.store(target, unit, function(*(v.load(source, unit, LANES) for source in sources)))


class Accumulation(NamedTuple):
    """How the sums of a matrix product start, grow and end."""

    begin: Callable[[Number, Vector], Vector]  # (row, column)
    add: Callable[[Vector, Vector, Vector], Vector]  # (weights, operand, sum)
    end: Callable[[Number, Vector, Vector], None]  # (row, column, sum)


def accumulate(matrix: PackedMatrix, vectors: Memory, rows: Number, sums: Accumulation) -> None:
    """Multiply the first `rows` vectors by a matrix.

    Every sum takes its terms in order, whatever tile it falls in. That is why a run can be
    split anywhere, in time or batch, without changing a bit.
    """

    def tile(panel: Vector, first: Number, height: int, width: int) -> None:
        weights, offsets = matrix.panels.at(panel), range(0, width, LANES)
        operands = [vectors.at(first + row) for row in range(height)]
        places = {(r, c): (first + r, panel * PANEL + c) for r in range(height) for c in offsets}
        partial = {key: Variable(sums.begin(*place)) for key, place in places.items()}
        for k in span(0, weights.shape[0]):
            loaded = {column: v.load(weights, (k, column), LANES) for column in offsets}
            spread = [v.broadcast(operand[k], operand.dtype, LANES) for operand in operands]
            for (row, column), each in partial.items():
                each.value = sums.add(loaded[column], spread[row], each.value)
        for key, place in places.items():
            sums.end(*place, partial[key].value)

    def tiles(panel: Vector, width: int) -> None:
        if isinstance(rows, int):
            tile(panel, 0, rows, width)
            return
        done: Number = 0
        for height in (TILE_ROWS, 2, 1):
            stop = done + (rows - done) // height * height
            for row in span(done, stop, height):
                tile(panel, row, height, width)
            done = stop

    whole = matrix.panels.shape[0]
    if matrix.narrow is not None:
        whole -= matrix.narrow.astype(np.int64)
        with when(matrix.narrow):
            tiles(whole, LANES)
    for panel in span(0, whole):
        tiles(panel, PANEL)


class Arithmetic:
    """Float32 throughout, as fast as the processor allows."""

    adds_bias_last = False  # a GRU may; otherwise the bias starts the input product
    multiply_add = staticmethod(v.fma)
    tanh = staticmethod(activations.tanh)

    def begin_group(self, x: Memory, rows: Vector) -> None:
        """Look at the whole input of a group of rows, before its first step."""

    def multiply(
        self, matrix: PackedMatrix, vectors: Memory, rows: Number, start: Memory, into: Memory
    ) -> None:
        """into[r] = start[r] + matrix @ vectors[r], for the first `rows` rows."""
        sums = Accumulation(
            lambda row, column: v.load(start, (row, column), LANES),
            self.multiply_add,
            lambda row, column, result: v.store(into, (row, column), result),
        )
        accumulate(matrix, vectors, rows, sums)

    def multiply_input(
        self, matrix: PackedMatrix, vectors: Memory, rows: Vector, start: Memory, into: Memory
    ) -> None:
        self.multiply(matrix, vectors, rows, start, into)

    def sigmoid(self, x: Vector, gate: Number, row: Vector, unit: Vector) -> Vector:
        return activations.sigmoid(x)

    def mean(self, term: Callable[[Vector], Vector], values: Memory, count: Vector) -> Vector:
        """Of term(value), over the first `count` values."""
        total = Variable(v.broadcast(0, np.float32, LANES))
        for unit in span(0, count, LANES):
            real = v.lane_numbers(np.int32, LANES) < count - unit
            total.value += v.select(real, term(v.load(values, unit, LANES)), 0)
        return v.total(total.value) / count


class HalfArithmetic(Arithmetic):
    """Every product and every partial sum is rounded to float16."""

    @staticmethod
    def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:  # type: ignore[override]
        return activations.to_half(activations.to_half(a * b) + c)

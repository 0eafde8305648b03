"""Exact products of an int8 matrix and int16 vectors, into int64."""

from typing import Any, NamedTuple

import numpy as np

from gatescope.simd import LANES, REGISTERS, Memory, Variable, Vector, aligned_copy, span, when
from gatescope.simd import ops as v

#: A panel is the stretch of results that one vector's accumulators hold.
_PANEL_REGISTERS = 4
PANEL = _PANEL_REGISTERS * LANES
#: This many vectors share each load of weights; their accumulators fill half the registers.
TILE = REGISTERS // (2 * _PANEL_REGISTERS)
#: int32 lanes can add this many pairs of int8 x int16 products without overflow.
_SAFE_PAIRS = 255


class Int8Matrix(NamedTuple):
    """The constants of bias + (weights - zero_points) @ vector."""

    panels: Any  # int8 [panel, pair of features, PANEL results x 2 features]
    bias: Any  # int64 [results, padded to whole panels]
    zero_points: Any  # int64, like `bias`; empty when all are zero


def pack(weights: Any, bias: Any, zero_points: Any) -> Int8Matrix:
    """Lay out int8 weights [results, features] in the order in which `multiply` reads them."""
    results, features = weights.shape
    padded = np.zeros((results + -results % PANEL, features + features % 2), np.int8)
    padded[:results, :features] = weights
    pairs = padded.view(np.int16).reshape(-1, PANEL, padded.shape[1] // 2)
    panels = aligned_copy(pairs.transpose(0, 2, 1)).view(np.int8)
    columns = np.zeros((2, len(padded)), np.int64)
    columns[0, :results], columns[1, :results] = bias, zero_points
    return Int8Matrix(panels, columns[0], columns[1] if zero_points.any() else columns[1, :0])


def multiply(
    matrix: Int8Matrix, vectors: Memory, count: Vector, features: Vector, out: Memory
) -> None:
    """Write a row of `out` for each of the first `count` rows of `vectors`."""
    tiled = count & -TILE
    for first in span(0, tiled, TILE):
        _multiply_tile(matrix, vectors.after(first), TILE, out.after(first))
    for first in span(tiled, count):
        _multiply_tile(matrix, vectors.after(first), 1, out.after(first))
    with when(matrix.zero_points.shape[0] > 0):
        for k in span(0, count):
            _subtract_zero_points(matrix.zero_points, vectors.at(k), features, out.at(k))


def _multiply_tile(matrix: Int8Matrix, vectors: Memory, count: int, out: Memory) -> None:
    panels, pairs, _ = matrix.panels.shape
    parts = [part * LANES for part in range(_PANEL_REGISTERS)]
    for panel in span(0, panels):
        for first in span(0, pairs, _SAFE_PAIRS):
            sums = [
                [Variable(v.broadcast(0, np.int32, LANES)) for _ in parts] for _ in range(count)
            ]
            for pair in span(first, v.minimum(first + _SAFE_PAIRS, pairs)):
                weights = [v.load(matrix.panels, (panel, pair, 2 * at), 2 * LANES) for at in parts]
                for k in range(count):
                    features = _repeated_pair(vectors.at(k), 2 * pair)
                    for accumulator, part in zip(sums[k], weights, strict=True):
                        accumulator.value += v.pair_products(part, features)
            for k in range(count):
                before = v.either(first == 0, matrix.bias, out.at(k))
                for accumulator, offset in zip(sums[k], parts, strict=True):
                    at = panel * PANEL + offset
                    total = v.load(before, at, LANES) + accumulator.value.astype(np.int64)
                    v.store(out, (k, at), total)


def _repeated_pair(vector: Memory, first: Vector) -> Vector:
    both = v.lane(v.reinterpret(v.load(vector, first, 2), np.int32), 0)
    return v.reinterpret(v.broadcast(both, np.int32, LANES), np.int16)


def _subtract_zero_points(
    zero_points: Memory, vector: Memory, features: Vector, out: Memory
) -> None:
    total = Variable(v.broadcast(0, np.int64, 0))
    for feature in span(0, features):
        total.value += vector[feature]
    for at in span(0, zero_points.shape[0], LANES):
        v.store(out, at, v.load(out, at, LANES) - v.load(zero_points, at, LANES) * total.value)

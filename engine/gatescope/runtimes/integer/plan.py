"""Packs a `Recipe` for the integer kernel, and runs it."""

from collections.abc import Hashable, Sequence
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from gatescope.kernels.integer import layout, lstm
from gatescope.kernels.integer.fixed_point import Rescale
from gatescope.kernels.integer.layout import CodeBuffers
from gatescope.kernels.integer.product import Int8Matrix, pack
from gatescope.layers import Array, Cell
from gatescope.layers.cell import GATE_FORMAT, GATE_SUM_FORMAT
from gatescope.runtimes.integer.buffers import GATE_NUMBERS, CodePlan, padded
from gatescope.runtimes.integer.recipe import UNBOUNDED, MatrixProduct, Recipe

_KEPT_BYTES = 1 << 22


class IntegerPlan(CodePlan):
    """An LSTM cell in the arithmetic that `recipe` describes."""

    def __init__(self, cell: Cell, recipe: Recipe) -> None:
        sums = dict.fromkeys(GATE_NUMBERS, GATE_SUM_FORMAT)
        super().__init__(cell, sums, GATE_FORMAT, recipe.hidden_format)
        self.recipe = recipe
        self._options = _options(cell, recipe)
        self._weights = _weights(recipe, self.forced_codes())
        self._one_row = self._places(1)

    def fill(self, x: Array, buffers: CodeBuffers, call_rows: int) -> None:
        weights, options = self._weights, self._options
        columns = max(len(weights.recurrent.bias), len(weights.projection.bias))
        scratch = np.empty((layout.SCRATCH_ROWS, columns), np.int64)
        by_place = options.projection and (options.peephole or self.recipe.projection_simd_width)
        places = self._places(call_rows) if by_place else self._one_row
        lstm.run(_in_pairs(x), buffers, scratch, weights, places, self.recipe.tables, options)

    def _places(self, call_rows: int) -> layout.RowPlaces:
        index, peephole_ties_up = self.recipe.peephole_layout(call_rows)
        projection_ties_up = self.recipe.projection_ties_up(call_rows)
        rows = max(len(index), len(projection_ties_up))
        weights = np.zeros((rows, len(GATE_NUMBERS), self.width), np.int16)
        for name, gate in self.recipe.gates.items():
            if gate.peephole is not None:
                placed = np.where(index >= 0, gate.peephole.weights[index], 0)
                weights[:, GATE_NUMBERS[name], : self._units] = placed
        away = np.zeros((2, rows, self.width), np.int16)
        away[0, :, : self._units] = np.where(peephole_ties_up, 0, -1)
        away[1, :, : self._outputs] = np.where(projection_ties_up, 0, -1)
        return layout.RowPlaces(weights, *away)


def _in_pairs(x: Array) -> Array:
    """As int16, with an even number of features."""
    if x.shape[2] % 2:
        x = np.concatenate([x, x[:, :, :1]], axis=2)  # whose weights are zero
    return x.astype(np.int16, copy=False)


def _options(cell: Cell, recipe: Recipe) -> layout.IntegerOptions:
    return layout.IntegerOptions(
        inputs=cell.inputs,
        units=cell.units,
        outputs=cell.outputs,
        first_gate=int(cell.cifg),
        peephole=recipe.gates["output_gate"].peephole is not None,
        layer_norm=recipe.gates["output_gate"].norm is not None,
        projection=recipe.projection is not None,
        forces=bool(cell.forced),
        wide_accumulators=recipe.gates["output_gate"].input.rescale.operand_bits == 64,
        one_accumulator=recipe.one_accumulator,
        state_ties_away=0 if recipe.recurrent_ties_up else -1,
        wraps_cell_terms=recipe.cell_term_bounds is None,
        neon_norm=recipe.neon_norm,
        narrow_norm_bias=recipe.narrow_norm_bias,
        input_gate_for_cell=recipe.input_gate_for_cell,
        hidden_zero_point=recipe.hidden_format.zero_point,
        output_zero_point=recipe.formats.state.zero_point,
        state_term_bounds=recipe.recurrent_term_bounds,
        cell_term_bounds=recipe.cell_term_bounds or UNBOUNDED,
        code_bounds=recipe.code_bounds,
        cell_clip=recipe.cell_clip,
        projection_clip=recipe.projection_clip,
    )


def _weights_key(products: Sequence[MatrixProduct]) -> Hashable:
    return tuple(
        (each.weights.tobytes(), each.weights.shape, each.weights.dtype, each.weight_zero_point)
        for each in products
    )


@cached(LRUCache(_KEPT_BYTES, lambda kept: 2 * kept[0].panels.nbytes + 1024), _weights_key, Lock())
def _stacked(products: Sequence[MatrixProduct]) -> tuple[Int8Matrix, Array]:
    """The weights without a bias, and each row's sum. Kept, since most edits leave them alone."""
    rows, features = products[0].weights.shape if products else (0, 2)
    weights = np.zeros((len(products), padded(rows), features), np.int8)
    zero_points = np.zeros(weights.shape[:2], np.int64)
    for k, product in enumerate(products):
        recentre = 128 if product.weights.dtype == np.uint8 else 0
        weights[k, :rows] = product.weights ^ recentre  # flipping the top bit subtracts 128
        zero_points[k, :rows] = product.weight_zero_point - recentre
    matrix = pack(weights.reshape(-1, features), 0, zero_points.ravel())
    return matrix, np.einsum("prf->pr", weights, dtype=np.int32) - features * zero_points


def _matrix(products: Sequence[MatrixProduct]) -> Int8Matrix:
    """Stack products, with each vector's zero point folded into the bias."""
    matrix, row_sums = _stacked(products)
    bias = np.zeros_like(matrix.bias)
    by_product = bias[: row_sums.size].reshape(row_sums.shape)
    for product, own, sums in zip(products, by_product, row_sums, strict=True):
        own -= product.vector_zero_point * sums
        if product.bias is not None:
            own[: len(product.bias)] += product.bias
    return matrix._replace(bias=bias)


def _weights(recipe: Recipe, forced: Array) -> layout.IntegerWeights:
    rescales = np.zeros((layout.RESCALES, len(Rescale._fields)), np.int64)
    rescales[[layout.BY_FORGET, layout.BY_ADMIT]] = recipe.forget, recipe.admit
    rescales[layout.BY_HIDDEN] = recipe.hidden
    if recipe.projection is not None:
        rescales[layout.BY_PROJECTION] = recipe.projection.rescale
    norm = np.zeros((2, len(GATE_NUMBERS), forced.shape[1]), np.int32)
    variance_floors = np.ones(len(GATE_NUMBERS), np.int64)
    gates = {k: recipe.gates[name] for name, k in GATE_NUMBERS.items() if name in recipe.gates}
    for k, gate in gates.items():
        rescales[layout.BY_INPUT + k] = gate.input.rescale
        rescales[layout.BY_STATE + k] = gate.recurrent.rescale
        if gate.peephole is not None:
            rescales[layout.BY_PEEPHOLE + k] = gate.peephole.rescale
        if gate.norm is not None:
            rescales[layout.BY_GAIN_SCALE + k] = gate.norm.rescale
            norm[:, k, : len(gate.norm.gain)] = gate.norm.gain, gate.norm.bias
            variance_floors[k] = gate.norm.variance_floor
    return layout.IntegerWeights(
        _matrix([gate.input for gate in gates.values()]),
        _matrix([gate.recurrent for gate in gates.values()]),
        _matrix([] if recipe.projection is None else [recipe.projection]),
        rescales,
        norm,
        variance_floors,
        forced,
    )

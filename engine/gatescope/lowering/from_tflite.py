"""The TFLite operators on the list."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import MOVING, TFLITE
from gatescope.layers import Function
from gatescope.lowering.maths import (
    Margins,
    Maths,
    Reduction,
    Term,
    computed,
    gelu,
    stored,
    tanh_gelu,
)
from gatescope.lowering.operations.pointwise import Absolute, Tabulated
from gatescope.lowering.operations.products import Footprint
from gatescope.lowering.sketch import TensorView
from gatescope.lowering.vocabulary import Entry, Use, Vocabulary, plain

_KINDS = schema.ActivationFunctionType
_FUSED: dict[int, Callable[[Maths, Term], TensorView]] = {
    _KINDS.RELU: lambda m, x: m.clip(x, low=0),
    _KINDS.RELU_N1_TO_1: lambda m, x: m.clip(x, -1, 1),
    _KINDS.RELU6: lambda m, x: m.clip(x, 0, 6),
    _KINDS.TANH: lambda m, x: m.activate(x, Function.TANH),
}


def _with_fused_activation(entry: Entry) -> Entry:
    def both(m: Maths, use: Use, *operands: Term | None) -> TensorView:
        result, kind = entry(m, use, *operands), use.option("fusedActivationFunction")
        return _FUSED[kind](m, result) if kind in _FUSED else result

    return both


def _dense(m: Maths, use: Use, x: Term, weights: Term, bias: Term | None = None) -> TensorView:
    rows = computed(x).reshaped(-1, weights.shape[1])
    y = m.dense(rows, stored(weights), None if bias is None else stored(bias))
    return y.reshaped(*x.shape[:-1], -1) if use.option("keepNumDims") else y


def _batch_product(m: Maths, use: Use, x: Term, matrix: Term) -> TensorView:
    x = computed(x).moved(lambda ids: ids.swapaxes(-1, -2)) if use.option("adjX") else x
    weights = stored(matrix).reshape(-1, matrix.shape[-1])
    return m.dense(x, weights if use.option("adjY") else weights.T)


def _window(use: Use, x: Term, size: Any) -> tuple[Footprint, Margins]:
    strides = use.option("strideH"), use.option("strideW")
    dilations = use.option("dilationHFactor", 1), use.option("dilationWFactor", 1)
    window = Footprint(tuple(size), strides, dilations)
    is_same = use.option("padding") == schema.Padding.SAME
    return window, window.same_margins(x.shape[1:3]) if is_same else [(0, 0), (0, 0)]


def _convolution(
    m: Maths, use: Use, x: Term, weights: Term, bias: Term | None = None
) -> TensorView:
    filters = stored(weights)
    filters = filters.swapaxes(0, 3) if use.operator.name == "DEPTHWISE_CONV_2D" else filters
    offsets = None if bias is None else stored(bias)
    return m.convolve(computed(x), filters, offsets, *_window(use, x, filters.shape[1:3]))


def _pool(average: bool, m: Maths, use: Use, x: Term) -> TensorView:
    size = use.option("filterHeight"), use.option("filterWidth")
    return m.pool(computed(x), *_window(use, x, size), average)


def _reduction(how: Reduction) -> Entry:
    def entry(m: Maths, use: Use, x: Term, axes: Term) -> TensorView:
        return m.reduce(how, x, stored(axes).ravel().tolist(), use.option("keepDims"))

    return entry


def _gather(m: Maths, use: Use, table: Term, ids: Term) -> TensorView:
    if use.option("axis") or use.option("batchDims"):
        raise UnsupportedError("it looks up columns")
    return m.look_up(stored(table), computed(ids))


def _squared_difference(m: Maths, use: Use, a: Term, b: Term) -> TensorView:
    return m.power(m.subtract(a, b), np.array(2))


_ENTRIES: dict[str, Entry] = {
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _batch_product,
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "GATHER": _gather,
    "EMBEDDING_LOOKUP": lambda m, use, ids, table: _gather(m, use, table, ids),
    "MAX_POOL_2D": partial(_pool, False),
    "AVERAGE_POOL_2D": partial(_pool, True),
    "MEAN": _reduction("mean"),
    "SUM": _reduction("sum"),
    "REDUCE_MAX": _reduction("max"),
    "REDUCE_MIN": _reduction("min"),
    "ADD": plain(Maths.add),
    "ADD_N": plain(Maths.add),
    "SUB": plain(Maths.subtract),
    "MUL": plain(Maths.multiply),
    "DIV": plain(Maths.divide),
    "POW": plain(Maths.power),
    "SQUARE": lambda m, use, x: m.multiply(x, x),
    "SQUARED_DIFFERENCE": _squared_difference,
    "NEG": lambda m, use, x: m.affine(x, -1),
    "ABS": lambda m, use, x: m.each(Absolute(), x),
    "MAXIMUM": plain(Maths.maximum),
    "MINIMUM": plain(Maths.minimum),
    "RELU": plain(_FUSED[_KINDS.RELU]),
    "RELU6": plain(_FUSED[_KINDS.RELU6]),
    "RELU_N1_TO_1": plain(_FUSED[_KINDS.RELU_N1_TO_1]),
    "RELU_0_TO_1": lambda m, use, x: m.clip(x, 0, 1),
    "LEAKY_RELU": lambda m, use, x: m.activate(x, Function.LEAKY_RELU, use.option("alpha")),
    "PRELU": plain(Maths.prelu),
    "LOGISTIC": lambda m, use, x: m.activate(x, Function.SIGMOID),
    "TANH": plain(_FUSED[_KINDS.TANH]),
    "HARD_SWISH": plain(Maths.hard_swish),
    "ELU": lambda m, use, x: m.activate(x, Function.ELU, 1.0),
    "GELU": lambda m, use, x: m.each(
        Tabulated(tanh_gelu if use.option("approximate") else gelu), x
    ),
    "SOFTMAX": lambda m, use, x: m.softmax(m.affine(x, use.option("beta", 1.0))),
    "LOG_SOFTMAX": plain(Maths.log_softmax),
    # Masks:
    "NOT_EQUAL": plain(Maths.differs),
    "EQUAL": lambda m, use, a, b: m.negate(m.differs(a, b)),
    "LOGICAL_NOT": plain(Maths.negate),
    "LOGICAL_AND": plain(Maths.multiply),
    "LOGICAL_OR": plain(Maths.maximum),
    "REDUCE_ANY": _reduction("max"),
    "REDUCE_ALL": _reduction("min"),
    "SELECT": plain(Maths.select),
    "SELECT_V2": plain(Maths.select),
}

VOCABULARY = Vocabulary(
    {name: _with_fused_activation(entry) for name, entry in _ENTRIES.items()},
    TFLITE,
    copies=frozenset({"CAST"}),
    moves=MOVING | {"SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"},
    selects=frozenset({"SELECT", "SELECT_V2"}),
    means=frozenset({"MEAN"}),
    roots=frozenset({"SQRT", "RSQRT"}),
)

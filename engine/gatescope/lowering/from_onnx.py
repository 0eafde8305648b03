"""The ONNX operators on the list, which a Keras model is made of too."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.onnx.file import ONNX
from gatescope.formats.onnx.operators import ACTIVATIONS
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


def _product(m: Maths, use: Use, a: Term, b: Term) -> TensorView:
    if isinstance(a, TensorView):
        y = m.dense(a, np.atleast_2d(stored(b).T))
        return y if len(b.shape) > 1 else y.reshaped(*a.shape[:-1])
    turn = partial(np.swapaxes, axis1=-1, axis2=-2)
    return m.dense(computed(b).moved(turn), a).moved(turn)


def _gemm(m: Maths, use: Use, a: Term, b: Term, bias: Term | None = None) -> TensorView:
    x = computed(a).moved(np.transpose) if use.option("transA") else a
    weights = stored(b) if use.option("transB") else stored(b).T
    y = m.dense(x, weights * use.option("alpha", 1.0))
    if bias is None:
        return y
    beta = use.option("beta", 1.0)
    return m.add(y, m.affine(bias, beta) if isinstance(bias, TensorView) else bias * beta)


def _planar(use: Use, x: Term, size: Sequence[int]) -> tuple[TensorView, Footprint, Margins]:
    """The input as [batch, height, width, channels], the window on it, and its padding."""
    x, axes = computed(x), len(size)
    if axes > 2:
        raise UnsupportedError("it has more than two spatial axes")

    def pair(values: Any) -> tuple[int, int]:
        return (values[0] if axes == 2 else 1), values[-1]

    steps = (pair(use.option(name, [1] * axes)) for name in ("strides", "dilations"))
    window = Footprint(pair(size), next(steps), next(steps))
    planar = TensorView(np.moveaxis(x.ids if axes == 2 else x.ids[:, :, None], 1, 3))
    mode, given = use.option("auto_pad", b"NOTSET"), use.option("pads", [0] * 2 * axes)
    if mode.startswith(b"SAME"):
        margins = window.same_margins(planar.shape[1:3])
        return planar, window, margins if mode == b"SAME_UPPER" else [(b, a) for a, b in margins]
    margins = [(0, 0), *zip(given[:axes], given[axes:], strict=True)][-2:]
    if use.option("ceil_mode"):
        sizes = zip(
            pair(use.shape[2:]), window.strides, window.spans, planar.shape[1:], strict=False
        )
        needed = [(count - 1) * stride + span - size for count, stride, span, size in sizes]
        margins = [(a, max(b, n - a)) for (a, b), n in zip(margins, needed, strict=True)]
    return planar, window, margins


def _channels_first(y: TensorView, like: Term) -> TensorView:
    ids = np.moveaxis(y.ids, 3, 1)
    return TensorView(ids if len(like.shape) == 4 else ids[:, :, 0])


def _convolution(
    m: Maths, use: Use, x: Term, weights: Term, bias: Term | None = None
) -> TensorView:
    planar, window, margins = _planar(use, x, weights.shape[2:])
    filters = np.moveaxis(stored(weights).reshape(*weights.shape[:2], *window.size), 1, 3)
    offsets = None if bias is None else stored(bias)
    return _channels_first(m.convolve(planar, filters, offsets, window, margins), x)


def _pool(average: bool, m: Maths, use: Use, x: Term) -> TensorView:
    planar, window, margins = _planar(use, x, use.option("kernel_shape"))
    if use.option("count_include_pad"):
        planar, margins = m.pad(planar, [(0, 0), *margins, (0, 0)]), [(0, 0), (0, 0)]
    return _channels_first(m.pool(planar, window, margins, average), x)


def _reduction(how: Reduction) -> Entry:
    def entry(m: Maths, use: Use, x: Term, axes: Term | None = None) -> TensorView:
        named = use.option("axes", []) if axes is None else stored(axes).tolist()
        return m.reduce(how, x, named or range(len(x.shape)), use.option("keepdims", 1))

    return entry


def _batch_norm(m: Maths, use: Use, x: Term, *weights: Term) -> TensorView:
    gain, offset, mean, variance = (
        stored(w).reshape(-1, *[1] * (len(x.shape) - 2)) for w in weights
    )
    gain = gain / np.sqrt(variance + use.option("epsilon", 1e-5))
    return m.affine(computed(x), gain, offset - mean * gain)


def _layer_norm(m: Maths, use: Use, x: Term, gain: Term, offset: Term | None = None) -> TensorView:
    axes = range(use.option("axis", -1) % len(x.shape), len(x.shape))
    normalized = m.normalize(x, axes, use.option("epsilon", 1e-5))
    return m.affine(normalized, stored(gain), 0 if offset is None else stored(offset))


def _clip(
    m: Maths, use: Use, x: Term, low: Term | None = None, high: Term | None = None
) -> TensorView:
    low_end = use.option("min", -np.inf) if low is None else stored(low).item()
    return m.clip(x, low_end, use.option("max", np.inf) if high is None else stored(high).item())


def _selu(m: Maths, use: Use, x: Term) -> TensorView:
    elu = m.activate(x, Function.ELU, use.option("alpha", 1.67326319))
    return m.affine(elu, use.option("gamma", 1.05070102))


def _gather(m: Maths, use: Use, table: Term, ids: Term) -> TensorView:
    if use.option("axis"):
        raise UnsupportedError("it looks up columns")
    return m.look_up(stored(table), computed(ids))


def _above_zero(m: Maths, use: Use, mask: Term, bound: Term) -> TensorView:
    if not m.sketch.is_mask(computed(mask)) or stored(bound).any():
        raise UnsupportedError("it compares values")
    return m.clip(mask, high=1)


def _running_count(m: Maths, use: Use, mask: Term, axis: Term) -> TensorView:
    """Of a mask [batch, time]: how many real steps there have been."""
    if not m.sketch.is_mask(computed(mask)) or use.option("exclusive"):
        raise UnsupportedError("it adds up values other than a mask's")
    steps = mask.shape[-1]
    margins = (0, steps - 1) if use.option("reverse") else (steps - 1, 0)
    padded = m.pad(computed(mask).reshaped(-1, 1, steps, 1), [(0, 0), (0, 0), margins, (0, 0)])
    ones = np.ones((1, 1, steps, 1))
    return m.convolve(padded, ones, None, Footprint((1, steps)), [(0, 0)] * 2).reshaped(*mask.shape)


def _activation(name: str) -> Entry:
    function, defaults = ACTIVATIONS[name]
    named = list(zip(("alpha", "beta"), defaults, strict=False))
    return lambda m, use, x: m.activate(x, function, *(use.option(*pair) for pair in named))


_ENTRIES: dict[str, Entry] = {
    "MatMul": _product,
    "Gemm": _gemm,
    "Conv": _convolution,
    "Gather": _gather,
    "MaxPool": partial(_pool, False),
    "AveragePool": partial(_pool, True),
    "GlobalMaxPool": lambda m, use, x: m.reduce("max", x, range(2, len(x.shape))),
    "GlobalAveragePool": lambda m, use, x: m.reduce("mean", x, range(2, len(x.shape))),
    "ReduceMean": _reduction("mean"),
    "ReduceSum": _reduction("sum"),
    "ReduceMax": _reduction("max"),
    "ReduceMin": _reduction("min"),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Add": plain(Maths.add),
    "Sum": plain(Maths.add),
    "Mean": lambda m, use, *terms: m.affine(m.add(*terms), 1 / len(terms)),
    "Sub": plain(Maths.subtract),
    "Mul": plain(Maths.multiply),
    "Div": plain(Maths.divide),
    "Pow": plain(Maths.power),
    "Neg": lambda m, use, x: m.affine(x, -1),
    "Abs": lambda m, use, x: m.each(Absolute(), x),
    "Max": plain(Maths.maximum),
    "Min": plain(Maths.minimum),
    "Clip": _clip,
    "Relu": lambda m, use, x: m.clip(x, low=0),
    **{name: _activation(name) for name in ("Sigmoid", "HardSigmoid", "Tanh", "Softsign")},
    **{name: _activation(name) for name in ("LeakyRelu", "Elu", "Softplus")},
    "PRelu": plain(Maths.prelu),
    "HardSwish": plain(Maths.hard_swish),
    "Selu": _selu,
    "Erf": plain(Maths.erf),
    "Gelu": lambda m, use, x: m.each(
        Tabulated(tanh_gelu if use.option("approximate") == b"tanh" else gelu), x
    ),
    "Softmax": lambda m, use, x: m.softmax(x, use.option("axis", -1)),
    "LogSoftmax": lambda m, use, x: m.log_softmax(x, use.option("axis", -1)),
    # Masks:
    "Equal": lambda m, use, a, b: m.negate(m.differs(a, b)),
    "Not": plain(Maths.negate),
    "And": plain(Maths.multiply),
    "Or": plain(Maths.maximum),
    "Where": plain(Maths.select),
    "Greater": _above_zero,
    "Sign": lambda m, use, x: _above_zero(m, use, x, np.zeros(1)),
    "CumSum": _running_count,
}

VOCABULARY = Vocabulary(
    _ENTRIES,
    ONNX,
    copies=frozenset({"Identity", "Cast", "CastLike", "Dropout"}),
    moves=ONNX.moves - {"QuantizeLinear", "DequantizeLinear"} | {"If", "Resize"},
    selects=frozenset({"Where"}),
    means=frozenset({"ReduceMean"}),
    roots=frozenset({"Sqrt"}),
)

"""Layers that treat each step on its own, and so pass a mask on."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.activations import activate, masked_softmax, rectify
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator, tensors_in
from gatescope.layers import Array

KERAS_EPSILON = 1e-7
PREPROCESSING = ("Normalization", "Rescaling", "Identity")
IDLE_AT_INFERENCE = (
    *("Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", "AlphaDropout"),
    *("GaussianDropout", "GaussianNoise", "ActivityRegularization", "Identity"),
)


def _dense(b: Builder, call: LayerCall) -> str:
    kernel, bias = call.spec.take(True, call.config.get("use_bias", True))
    y = b.op("MatMul", call.x.name, kernel)
    return _activated(b, call, y if bias is None else b.op("Add", y, bias))


def _activated(b: Builder, call: LayerCall, x: str) -> str:
    return activate(b, x, call.config.get("activation"), call.spec.version)


def _relu(b: Builder, call: LayerCall) -> str:
    slope, threshold = (call.config.get(key) or 0.0 for key in ("negative_slope", "threshold"))
    return rectify(b, call.x.name, slope, call.config.get("max_value"), threshold)


def _leaky_relu(b: Builder, call: LayerCall) -> str:
    slope = call.config["negative_slope" if "negative_slope" in call.config else "alpha"]
    return b.op("LeakyRelu", call.x.name, alpha=float(slope))


def _softmax(b: Builder, call: LayerCall) -> str:
    x, axes = call.x, _axes(call)
    given = tensors_in(call.kwargs.get("mask"))
    if call.mask and not (given and given[0].rank == x.rank and len(axes) == 1):
        raise UnsupportedError("a mask is supported only in the input's shape, and for one axis")
    if len(axes) == 1:
        zeroes = call.spec.version.softmax_zeroes_masked
        return masked_softmax(b, x.name, axes[0], call.mask, zeroes)
    powers = b.op("Exp", b.op("Sub", x.name, b.reduce("Max", x.name, axes, keep=True)))
    return b.op("Div", powers, b.reduce("Sum", powers, axes, keep=True))


def _axes(call: LayerCall) -> list[int]:
    setting = call.config.get("axis", -1)
    axes = [] if setting is None else np.atleast_1d(setting).tolist()
    return sorted(axis % call.x.rank for axis in axes)


def _along(array: Array, axes: Sequence[int], rank: int) -> Array:
    """Weights with an entry for each position on `axes`, shaped to broadcast."""
    array = np.asarray(array, np.float32)
    if array.ndim != len(axes):
        return array
    return np.expand_dims(array, tuple(axis for axis in range(rank) if axis not in axes))


def _scaled(b: Builder, call: LayerCall, x: str, gain: Array | None, offset: Array | None) -> str:
    for operator, weights in (("Mul", gain), ("Add", offset)):
        if weights is not None:
            x = b.op(operator, x, _along(weights, _axes(call), call.x.rank))
    return x


def _batch_normalization(b: Builder, call: LayerCall) -> str:
    config = call.config
    for_training = [bool(config.get("renorm"))] * 3
    gain, offset, mean, variance, *_ = call.spec.take(
        config.get("scale", True), config.get("center", True), True, True, *for_training
    )
    inverse = 1 / np.sqrt(variance.astype(np.float32) + config["epsilon"])
    centred = _scaled(b, call, call.x.name, None, -mean)
    return _scaled(b, call, centred, inverse if gain is None else inverse * gain, offset)


def _layer_normalization(b: Builder, call: LayerCall) -> str:
    config, axes = call.config, _axes(call)
    if config.get("rms_scaling"):
        raise UnsupportedError("rms_scaling is not supported")
    gain, offset = call.spec.take(config["scale"], config["center"])
    centred = b.op("Sub", call.x.name, b.reduce("Mean", call.x.name, axes, keep=True))
    variance = b.reduce("Mean", b.op("Mul", centred, centred), axes, keep=True)
    y = b.op("Div", centred, b.op("Sqrt", b.op("Add", variance, config["epsilon"])))
    return _scaled(b, call, y, gain, offset)


def _normalization(b: Builder, call: LayerCall) -> str:
    config = call.config
    is_given = config.get("mean") is not None
    mean, variance = (config["mean"], config["variance"]) if is_given else call.spec.weights[:2]
    mean = np.asarray(mean, np.float32)
    deviation = np.maximum(np.sqrt(np.asarray(variance, np.float32)), KERAS_EPSILON)
    if config.get("invert"):
        return _scaled(b, call, call.x.name, deviation, mean)
    return _scaled(b, call, _scaled(b, call, call.x.name, None, -mean), 1 / deviation, None)


def unit_length(b: Builder, x: str, axes: Sequence[int]) -> str:
    squares = b.reduce("Sum", b.op("Mul", x, x), axes, keep=True)
    return b.op("Div", x, b.op("Sqrt", b.op("Max", squares, 1e-12)))


def _rescaling(b: Builder, call: LayerCall) -> str:
    return b.op("Add", b.op("Mul", call.x.name, call.config["scale"]), call.config["offset"])


def _embedding(b: Builder, call: LayerCall) -> KerasTensor:
    x, (table,) = call.x, call.spec.take(True)
    y = b.op("Gather", table, b.op("Cast", x.name, to=TensorProto.INT64))
    if not call.config.get("mask_zero"):
        return KerasTensor(y, x.rank + 1)
    mask = b.differs(x.name, 0.0)
    b.mask_ranks[mask] = x.rank
    return KerasTensor(y, x.rank + 1, mask)


def _masking(b: Builder, call: LayerCall) -> KerasTensor:
    x = call.x
    mask = b.reduce("Max", b.differs(x.name, call.config.get("mask_value", 0.0)), [-1])
    b.mask_ranks[mask] = x.rank - 1
    return KerasTensor(b.op("Mul", x.name, b.unsqueeze(mask, -1)), x.rank, mask)


def _keeping_mask(
    compute: Callable[[Builder, LayerCall], str], b: Builder, call: LayerCall
) -> KerasTensor:
    is_lost = call.spec.kind in PREPROCESSING and not call.spec.version.preprocessing_passes_masks
    if is_lost and call.mask:
        b.notes.append(f"As in Keras 2, '{call.spec.name}' passes no mask on.")
    return KerasTensor(compute(b, call), call.x.rank, None if is_lost else call.kept_mask)


_SAME_RANK: dict[str, Callable[[Builder, LayerCall], str]] = {
    **dict.fromkeys(IDLE_AT_INFERENCE, lambda b, call: call.x.name),
    "Dense": _dense,
    "Activation": lambda b, call: _activated(b, call, call.x.name),
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "PReLU": lambda b, call: b.op("PRelu", call.x.name, *call.spec.take(True)),
    "ELU": lambda b, call: b.op("Elu", call.x.name, alpha=float(call.config["alpha"])),
    "Softmax": _softmax,
    "BatchNormalization": _batch_normalization,
    "BatchNormalizationV1": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "Normalization": _normalization,
    "UnitNormalization": lambda b, call: unit_length(b, call.x.name, _axes(call)),
    "Rescaling": _rescaling,
}
TRANSLATORS: dict[str, Translator] = {
    **{name: partial(_keeping_mask, compute) for name, compute in _SAME_RANK.items()},
    "Embedding": _embedding,
    "Masking": _masking,
}

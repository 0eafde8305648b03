"""Convolutions, pooling, padding and resampling, over one axis or two."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.activations import activate
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator
from gatescope.layers import Array

#: Computes on a tensor whose channels come first, as ONNX has them.
Planar = Callable[[Builder, LayerCall, str], str]


def _channels_first(compute: Planar, b: Builder, call: LayerCall) -> KerasTensor:
    x, rank = call.x.name, call.x.rank
    if call.config.get("data_format") == "channels_first":
        y = compute(b, call, x)
    else:
        y = compute(b, call, b.op("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)]))
        y = b.op("Transpose", y, perm=[0, *range(2, rank), 1])
    return KerasTensor(activate(b, y, call.config.get("activation"), call.spec.version), rank)


def _each_axis(call: LayerCall, key: str, default: Any = 1) -> list[int]:
    sizes: list[int] = np.broadcast_to(call.config.get(key) or default, call.x.rank - 2).tolist()
    return sizes


def _window(call: LayerCall) -> dict[str, Any]:
    """A convolution's strides, dilations and padding as ONNX attributes."""
    strides, dilations = _each_axis(call, "strides"), _each_axis(call, "dilation_rate")
    spans = [(k - 1) * d for k, d in zip(_each_axis(call, "kernel_size"), dilations, strict=True)]
    attributes: dict[str, Any] = {"strides": strides, "dilations": dilations}
    padding = call.config["padding"]
    if padding == "causal":
        attributes["pads"] = [*spans, 0]
    elif padding == "same" and max(strides) > 1:
        attributes["auto_pad"] = "SAME_UPPER"
    elif padding == "same":  # ONNX Runtime refuses automatic padding with dilation
        attributes["pads"] = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    return attributes


def _filters(kernel: Array) -> Array:
    """[..., in, out] as [out, in, ...]."""
    return np.moveaxis(kernel, (-1, -2), (0, 1))


def _optional(bias: Array | None) -> list[Array]:
    return [] if bias is None else [bias]


def _convolution(b: Builder, call: LayerCall, x: str) -> str:
    kernel, bias = call.spec.take(True, call.config["use_bias"])
    groups = call.config.get("groups", 1)
    return b.op("Conv", x, _filters(kernel), *_optional(bias), group=groups, **_window(call))


def _each_channel(b: Builder, call: LayerCall, x: str, kernel: Array, bias: Array | None) -> str:
    filters = _filters(kernel.reshape(*kernel.shape[:-2], 1, -1))
    return b.op("Conv", x, filters, *_optional(bias), group=kernel.shape[-2], **_window(call))


def _depthwise(b: Builder, call: LayerCall, x: str) -> str:
    return _each_channel(b, call, x, *call.spec.take(True, call.config["use_bias"]))


def _separable(b: Builder, call: LayerCall, x: str) -> str:
    depthwise, pointwise, bias = call.spec.take(True, True, call.config["use_bias"])
    x = _each_channel(b, call, x, depthwise, None)
    return b.op("Conv", x, _filters(pointwise), *_optional(bias))


def _transposed(b: Builder, call: LayerCall, x: str) -> str:
    if call.config.get("output_padding") is not None or max(_each_axis(call, "dilation_rate")) > 1:
        raise UnsupportedError("output_padding and dilation are not supported")
    kernel, bias = call.spec.take(True, call.config["use_bias"])
    strides = _each_axis(call, "strides")
    overlap = np.subtract(_each_axis(call, "kernel_size"), strides)
    trimmed = overlap.clip(0) * (call.config["padding"] == "same")
    return b.op(
        "ConvTranspose",
        x,
        _filters(kernel),
        *_optional(bias),
        strides=strides,
        pads=[*(trimmed // 2).tolist(), *(trimmed - trimmed // 2).tolist()],
        output_padding=(-overlap).clip(0).tolist(),
    )


def _pooling(operator: str, b: Builder, call: LayerCall, x: str) -> str:
    size = _each_axis(call, "pool_size")
    strides = _each_axis(call, "strides", size)
    padding = "SAME_UPPER" if call.config["padding"] == "same" else "VALID"
    return b.op(operator, x, kernel_shape=size, strides=strides, auto_pad=padding)


def _margins(call: LayerCall, key: str) -> Array:
    """[axis, before and after]."""
    return np.broadcast_to(call.config[key], (call.x.rank - 2, 2))


def _padding(b: Builder, call: LayerCall, x: str) -> str:
    before, after = _margins(call, "padding").T
    return b.op("Pad", x, b.integers([0, 0, *before, 0, 0, *after]))


def _cropping(b: Builder, call: LayerCall, x: str) -> str:
    for axis, (before, after) in enumerate(_margins(call, "cropping"), 2):
        x = b.slice(x, axis, before, -after or None)
    return x


def _upsampling(b: Builder, call: LayerCall, x: str) -> str:
    if call.config.get("interpolation", "nearest") != "nearest":
        raise UnsupportedError("only nearest interpolation is supported")
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.op("Resize", x, "", [1, 1, *_each_axis(call, "size")], **rounding)


def _global_pooling(how: str, b: Builder, call: LayerCall) -> KerasTensor:
    x, keep = call.x, bool(call.config.get("keepdims"))
    channels = 1 if call.config.get("data_format") == "channels_first" else x.rank - 1
    axes = [axis for axis in range(1, x.rank) if axis != channels]
    if how == "Mean" and x.rank == 3 and call.mask:  # the only pooling that Keras masks
        mask = b.unsqueeze(call.mask, channels)
        total = b.reduce("Sum", b.op("Mul", x.name, mask), axes, keep)
        y = b.op("Div", total, b.reduce("Sum", mask, axes, keep))
    else:
        y = b.reduce(how, x.name, axes, keep)
    return KerasTensor(y, x.rank if keep else 2)


_PLANAR: dict[str, Planar] = {
    "Conv{}D": _convolution,
    "DepthwiseConv{}D": _depthwise,
    "SeparableConv{}D": _separable,
    "Conv{}DTranspose": _transposed,
    "MaxPooling{}D": partial(_pooling, "MaxPool"),
    "AveragePooling{}D": partial(_pooling, "AveragePool"),
    "ZeroPadding{}D": _padding,
    "Cropping{}D": _cropping,
    "UpSampling{}D": _upsampling,
}
_BY_PATTERN: dict[str, Translator] = {
    **{pattern: partial(_channels_first, compute) for pattern, compute in _PLANAR.items()},
    "GlobalAveragePooling{}D": partial(_global_pooling, "Mean"),
    "GlobalMaxPooling{}D": partial(_global_pooling, "Max"),
}
TRANSLATORS = {
    pattern.format(axes): translator
    for pattern, translator in _BY_PATTERN.items()
    for axes in (1, 2)
}

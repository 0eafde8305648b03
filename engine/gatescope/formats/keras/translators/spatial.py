"""Convolutions, pooling, padding and resampling, over one axis or two."""

from collections.abc import Callable, Sequence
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


def _slide(
    b: Builder, call: LayerCall, operator: str, x: str, *weights: Array, **attributes: Any
) -> str:
    """A convolution or pooling, with Keras's strides, dilation and padding."""
    if operator == "Conv":
        sizes, strides = _each_axis(call, "kernel_size"), _each_axis(call, "strides")
        attributes["dilations"] = _each_axis(call, "dilation_rate")
    else:
        sizes = attributes["kernel_shape"] = _each_axis(call, "pool_size")
        strides = _each_axis(call, "strides", sizes)
    spans = [(k - 1) * d for k, d in zip(sizes, _each_axis(call, "dilation_rate"), strict=True)]
    slide = partial(b.op, operator, x, *weights, **attributes)
    centred = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    match call.config["padding"]:
        case "valid":
            return slide(strides=strides)
        case "causal":
            return slide(strides=strides, pads=[*spans, 0])
        case "same" if max(strides) == 1 or max(spans) <= 1:  # the input's length has no say
            return slide(strides=strides, pads=centred)
        case "same" if all(stride <= k for stride, k in zip(strides, sizes, strict=True)):
            return slide(strides=strides, auto_pad="SAME_UPPER")
        case "same":  # ONNX Runtime's automatic padding would go negative
            return _strided(b, slide(pads=centred), spans, strides)
    raise UnsupportedError(f"the padding {call.config['padding']} is not supported")


def _strided(b: Builder, dense: str, spans: Sequence[int], strides: Sequence[int]) -> str:
    """Of the windows centred on every position, those that "same" padding takes with a stride."""
    one, span, stride = b.integers(1), b.integers(spans), b.integers(strides)
    lengths = b.slice(b.op("Shape", dense), 0, 2)
    left_over = b.op("Mod", b.op("Sub", lengths, one), stride)
    before = b.op("Div", b.op("Max", b.op("Sub", span, left_over), b.integers(0)), b.integers(2))
    first = b.op("Sub", b.integers([each // 2 for each in spans]), before)
    return b.op("Slice", dense, first, lengths, b.integers(range(2, 2 + len(spans))), stride)


def _filters(kernel: Array) -> Array:
    """[..., in, out] as [out, in, ...]."""
    return np.moveaxis(kernel, (-1, -2), (0, 1))


def _optional(bias: Array | None) -> list[Array]:
    return [] if bias is None else [bias]


def _convolution(b: Builder, call: LayerCall, x: str) -> str:
    kernel, bias = call.spec.take(True, call.config["use_bias"])
    groups = call.config.get("groups", 1)
    return _slide(b, call, "Conv", x, _filters(kernel), *_optional(bias), group=groups)


def _each_channel(b: Builder, call: LayerCall, x: str, kernel: Array, bias: Array | None) -> str:
    filters = _filters(kernel.reshape(*kernel.shape[:-2], 1, -1))
    return _slide(b, call, "Conv", x, filters, *_optional(bias), group=kernel.shape[-2])


def _depthwise(b: Builder, call: LayerCall, x: str) -> str:
    return _each_channel(b, call, x, *call.spec.take(True, call.config["use_bias"]))


def _separable(b: Builder, call: LayerCall, x: str) -> str:
    depthwise, pointwise, bias = call.spec.take(True, True, call.config["use_bias"])
    x = _each_channel(b, call, x, depthwise, None)
    return b.op("Conv", x, _filters(pointwise), *_optional(bias))


def _transposed(b: Builder, call: LayerCall, x: str) -> str:
    kernel, bias = call.spec.take(True, call.config["use_bias"])
    strides, dilations = _each_axis(call, "strides"), _each_axis(call, "dilation_rate")
    sizes = (np.array(_each_axis(call, "kernel_size")) - 1) * dilations + 1
    is_same = call.config["padding"] == "same"
    # By how much the full result is longer than what Keras returns.
    if call.config.get("output_padding") is None:
        excess = sizes - strides if is_same else np.minimum(sizes - strides, 0)
    else:
        excess = (sizes - sizes % 2) * is_same - _each_axis(call, "output_padding", 0)
    trimmed = excess.clip(0)
    return b.op(
        "ConvTranspose",
        x,
        _filters(kernel),
        *_optional(bias),
        strides=strides,
        dilations=dilations,
        pads=[*(trimmed // 2).tolist(), *(trimmed - trimmed // 2).tolist()],
        output_padding=(-excess).clip(0).tolist(),
    )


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
    "MaxPooling{}D": lambda b, call, x: _slide(b, call, "MaxPool", x),
    "AveragePooling{}D": lambda b, call, x: _slide(b, call, "AveragePool", x),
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

"""The settings and call arguments that each Keras layer may have. Any other is refused by name.

A name is listed here only if the layer's translator reproduces it, or if it cannot change what
a trained model outputs.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.spec import Spec

Check = Callable[[Any], bool]

#: These only name, build or train a layer, or choose between kernels that compute the same.
_HARMLESS = re.compile(
    r".*_(initializer|regularizer|constraint)|name|trainable|dtype|autocast|dynamic|seed"
    r"|(batch_|batch_input_|input_|build_input_|query_|key_|value_|noise_)shape|input_(dim|length)"
    r"|(recurrent_)?dropout|force_generator|rng_type|implementation|unit_forget_bias"
    r"|use_cudnn|enable_caching_device|momentum|synchronized|fused|renorm_(clipping|momentum)"
    r"|rank|lora_(rank|alpha)|flash_attention"
)
_RNN = (
    "return_sequences return_state go_backwards stateful zero_output_for_mask time_major "
    "unroll num_constants"
)
_CELL = "units activation recurrent_activation use_bias"
_WINDOW = "filters kernel_size strides padding data_format dilation_rate groups activation use_bias"
#: By class, without its "1D" or "2D". A class that is not listed has no settings.
_SETTINGS = {
    "Sequential Functional Model": "layers input_layers output_layers",
    "InputLayer": "sparse ragged optional",
    "LSTM SimpleRNN CuDNNLSTM": f"{_RNN} {_CELL}",
    "GRU CuDNNGRU": f"{_RNN} {_CELL} reset_after",
    "LSTMCell SimpleRNNCell": _CELL,
    "GRUCell": f"{_CELL} reset_after",
    "RNN": f"{_RNN} cell",
    "StackedRNNCells": "cells",
    "Bidirectional": "layer backward_layer merge_mode num_constants",
    "TimeDistributed": "layer",
    "Dense": "units activation use_bias",
    "Embedding": "output_dim mask_zero sparse",
    "Masking": "mask_value",
    "Activation": "activation",
    "ReLU": "max_value negative_slope threshold",
    "LeakyReLU": "alpha negative_slope",
    "ELU": "alpha",
    "PReLU": "shared_axes",
    "Softmax": "axis robust_masking",
    "BatchNormalization BatchNormalizationV1": "axis epsilon center scale renorm",
    "LayerNormalization": "axis epsilon center scale rms_scaling",
    "Normalization": "axis mean variance invert",
    "UnitNormalization Concatenate": "axis",
    "Rescaling": "scale offset",
    "Dropout SpatialDropout AlphaDropout GaussianDropout": "rate data_format",
    "GaussianNoise": "stddev",
    "ActivityRegularization": "l1 l2",
    "Conv": _WINDOW,
    "DepthwiseConv SeparableConv": f"{_WINDOW} depth_multiplier",
    "ConvTranspose": f"{_WINDOW} output_padding",
    "MaxPooling AveragePooling": "pool_size strides padding data_format",
    "GlobalAveragePooling GlobalMaxPooling": "data_format keepdims",
    "ZeroPadding": "padding data_format",
    "Cropping": "cropping data_format",
    "UpSampling": "size data_format interpolation",
    "Reshape": "target_shape",
    "Flatten": "data_format",
    "Permute": "dims",
    "RepeatVector": "n",
    "Dot": "axes normalize",
    "Attention AdditiveAttention": "use_scale score_mode causal",
    "MultiHeadAttention": (
        "num_heads key_dim value_dim use_bias output_shape attention_axes use_gate "
        "softmax_robust_masking"
    ),
}
#: Besides `mask` and `training`, which any layer may be given.
_KEYWORDS = {
    "LSTM GRU SimpleRNN CuDNNLSTM CuDNNGRU RNN Bidirectional": "initial_state",
    "Attention AdditiveAttention": "return_attention_scores use_causal_mask",
    "MultiHeadAttention": (
        "query value key query_mask value_mask key_mask attention_mask return_attention_scores "
        "use_causal_mask"
    ),
}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _nested(check: Check) -> Check:
    def holds(value: Any) -> bool:
        return all(map(holds, value)) if isinstance(value, list) else check(value)

    return holds


_are_whole = _nested(lambda value: value is None or isinstance(value, int))
#: What a setting may hold, wherever it appears. Any may also be null.
_VALUES: dict[str, Check] = {
    "return_sequences return_state go_backwards stateful zero_output_for_mask time_major use_bias "
    "reset_after mask_zero center renorm rms_scaling invert keepdims normalize use_scale causal": (
        lambda value: value in (False, True)
    ),
    "max_value negative_slope threshold alpha epsilon rate stddev key_dim": _is_number,
    "scale offset mean variance mask_value": _nested(_is_number),
    "units axis axes kernel_size strides dilation_rate groups output_padding pool_size cropping "
    "size target_shape dims n attention_axes output_shape": _are_whole,
    "padding": lambda value: value in ("valid", "same", "causal") or _are_whole(value),
    "data_format": lambda value: value in ("channels_last", "channels_first"),
    "merge_mode": lambda value: value in ("concat", "sum", "mul", "ave"),
    "score_mode": lambda value: value in ("dot", "concat"),
    "interpolation": lambda value: value == "nearest",
    "num_constants use_gate": lambda value: not value,
}


def _by_word(table: Mapping[str, Any]) -> dict[str, Any]:
    return {word: value for words, value in table.items() for word in words.split()}


_SETTINGS_OF, _KEYWORDS_OF, _CHECK_OF = _by_word(_SETTINGS), _by_word(_KEYWORDS), _by_word(_VALUES)


def _family(spec: Spec) -> str:
    if "input_layers" in spec.config:  # a subclass that only wires layers together
        return "Functional"
    return re.sub(r"[123]D", "", spec.kind)


def check_settings(spec: Spec) -> None:
    """Refuse a setting that is not known, or a value that it cannot have. Null means "not set"."""
    policy = str(spec.config.get("dtype"))
    if "_from_" in policy or "Quantized" in policy or spec.config.get("quantization_config"):
        raise UnsupportedError("weights that Keras has quantized are not supported")
    known = _SETTINGS_OF.get(_family(spec), "").split()
    for key, value in spec.config.items():
        if value is None or _HARMLESS.fullmatch(key):
            continue
        if key not in known or (key in _CHECK_OF and not _CHECK_OF[key](value)):
            raise UnsupportedError(f"the setting {key}={value!r:.40} is not supported")


def check_keywords(spec: Spec, keywords: Mapping[str, Any]) -> None:
    known = ("mask", "training", *_KEYWORDS_OF.get(spec.kind, "").split())
    for key, value in keywords.items():
        if key not in known and value is not None:
            raise UnsupportedError(f"the argument '{key}' is not supported")


def differs_in_training(spec: Spec) -> bool:
    """Whether `training=True` makes its output random, or dependent on the rest of the batch."""
    config = spec.config
    if spec.kind.startswith("BatchNormalization"):
        return bool(config.get("trainable", True))
    noise = ("rate", "stddev", "dropout", "recurrent_dropout")
    return any(map(config.get, noise)) or any(map(differs_in_training, spec.children))

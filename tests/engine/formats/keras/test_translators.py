"""The layers around a recurrent one, against their definitions in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gatescope
from gatescope.errors import ModelError
from tests.support.keras_files import (
    container,
    function,
    functional,
    input_layer,
    layer,
    recurrent,
    save_keras,
    sigmoid,
    steps_of,
    wrapper,
)
from tests.support.onnx_models import assert_same, noise, own_outputs

X = noise(2, 6, 3)
RNN = recurrent("SimpleRNN", return_sequences=True, name="rnn")
Y = steps_of(RNN, X)[0]  # [2, 6, 4]
A, B, C = (noise(4, seed=seed) for seed in range(3))
MATRIX, FILTERS, DEPTHWISE = noise(4, 4), noise(3, 4, 4), noise(3, 4, 2)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def windows(size, before=0, after=0, fill=0.0):
    """[batch, time, channels, size]."""
    padded = np.pad(Y, ((0, 0), (before, after), (0, 0)), constant_values=fill)
    return sliding_window_view(padded, size, 1)


def convolved(patches):
    return np.einsum("btck,kco->bto", patches, FILTERS) + A


def conv(kind="Conv1D", weights=(FILTERS, A), **config):
    return layer(kind, *weights, kernel_size=[3], use_bias=True, **config)


def distributed(inner):
    return wrapper("TimeDistributed", {"layer": inner}, layer=inner.entry)


SEPARATED = np.einsum("btck,kcm->btcm", windows(3), DEPTHWISE).reshape(2, 4, 8)
CENTRED = Y - Y.mean(-1, keepdims=True)
ACTIVATIONS = {
    "softmax": softmax(Y),
    "swish": Y * sigmoid(Y),
    "mish": Y * np.tanh(np.log1p(np.exp(Y))),
    "leaky_relu": np.maximum(Y, Y / 5),
    "hard_sigmoid": Y / 6 + 0.5,
    "relu6": Y.clip(0),
}
STACKS = {
    **{name: ([layer("Activation", activation=name)], y) for name, y in ACTIVATIONS.items()},
    "dense": ([layer("Dense", MATRIX, A, activation="relu")], (Y @ MATRIX + A).clip(0)),
    "dropout": ([layer("Dropout", rate=0.5), layer("GaussianNoise", stddev=1.0)], Y),
    "relu": (
        [layer("ReLU", max_value=0.5, negative_slope=0.1)],
        np.maximum(Y, Y / 10).clip(max=0.5),
    ),
    "batch norm": (
        [layer("BatchNormalization", A, B, C, A**2, axis=-1, epsilon=0.1)],
        (Y - C) / np.sqrt(A**2 + 0.1) * A + B,
    ),
    "layer norm": (
        [layer("LayerNormalization", A, B, axis=[2], epsilon=0.1, center=True, scale=True)],
        CENTRED / np.sqrt(Y.var(-1, keepdims=True) + 0.1) * A + B,
    ),
    "normalization": ([layer("Normalization", A, B**2, np.int64(9))], (Y - A) / abs(B)),
    "causal": (
        [conv(padding="causal", dilation_rate=[2])],
        convolved(windows(5, before=4)[..., ::2]),
    ),
    "same": ([conv(padding="same")], convolved(windows(3, 1, 1))),
    "strided": ([conv(padding="same", strides=[2])], convolved(windows(3, 0, 1)[:, ::2])),
    **{
        f"stride {stride}": (
            [conv(padding="same", strides=[stride])],
            convolved(windows(3, before, 2)[:, :6:stride]),
        )
        for stride, before in ((4, 0), (5, 1), (6, 0))
    },
    "pooling with a wide stride": (
        [layer("MaxPooling1D", pool_size=[1], strides=[3], padding="same")],
        Y[:, ::3],
    ),
    "relu with a threshold above its top": (
        [layer("ReLU", max_value=0.2, negative_slope=0.5, threshold=0.3)],
        np.where(Y > 0.3, 0.2, (Y - 0.3) / 2),
    ),
    "channels first": ([layer("Flatten", data_format="channels_first")], Y.mT.reshape(2, -1)),
    "separable": (
        [conv("SeparableConv1D", (DEPTHWISE, noise(1, 8, 4), A), padding="valid")],
        SEPARATED @ noise(8, 4) + A,
    ),
    "transposed": (
        [conv("Conv1DTranspose", (FILTERS[::-1].swapaxes(1, 2), A), padding="valid")],
        convolved(windows(3, 2, 2)),
    ),
    "two axes": (
        [
            layer("Reshape", target_shape=[6, 1, -1]),
            layer(
                "Conv2D", FILTERS[:, None], A, kernel_size=[3, 1], use_bias=True, padding="valid"
            ),
            layer("Flatten"),
        ],
        convolved(windows(3)).reshape(2, -1),
    ),
    "max pooling": (
        [layer("MaxPooling1D", pool_size=[2], padding="valid")],
        windows(2)[:, ::2].max(-1),
    ),
    "average pooling": (
        [layer("AveragePooling1D", pool_size=[3], strides=[1], padding="same")],
        np.nanmean(windows(3, 1, 1, np.nan), -1),
    ),
    "resampling": (
        [
            layer("ZeroPadding1D", padding=[1, 0]),
            layer("Cropping1D", cropping=[0, 2]),
            layer("UpSampling1D", size=2),
        ],
        windows(1, 1)[:, :-2, :, 0].repeat(2, 1),
    ),
    "repeat": (
        [layer("GlobalMaxPooling1D"), layer("RepeatVector", n=3), layer("Permute", dims=[2, 1])],
        Y.max(1)[..., None].repeat(3, 2),
    ),
    "time distributed": (
        [
            distributed(layer("Reshape", target_shape=[2, 2])),
            distributed(layer("Dense", MATRIX[:2], A)),
        ],
        Y.reshape(2, 6, 2, 2) @ MATRIX[:2] + A,
    ),
}


@pytest.mark.parametrize(("layers", "expected"), STACKS.values(), ids=STACKS)
def test_sequential_layers(layers, expected, tmp_path):
    opened = gatescope.load(save_keras(tmp_path, container(input_layer(6, 3), RNN, *layers)))
    assert not opened.notes
    assert_same(own_outputs(opened, {"x": X}), [expected], 1e-4)


Z = Y @ MATRIX
HEADS = [np.eye(4, dtype=np.float32).reshape(shape) for shape in [(4, 1, 4)] * 3 + [(1, 4, 4)]]
JOINS = {
    "add": (layer("Add"), Y + Z),
    "average": (layer("Average"), (Y + Z) / 2),
    "multiply": (layer("Multiply"), Y * Z),
    "concatenate": (layer("Concatenate", axis=1), np.concatenate([Y, Z], 1)),
    "dot": (layer("Dot", axes=[1, 1]), Y.mT @ Z),
    "attention": (layer("Attention", use_scale=False), softmax(Y @ Z.mT) @ Z),
    "additive": (
        layer("AdditiveAttention", use_scale=False),
        softmax(np.tanh(Y[:, :, None] + Z[:, None]).sum(-1)) @ Z,
    ),
    "heads": (
        layer("MultiHeadAttention", *HEADS, use_bias=False, key_dim=4),
        softmax(Y @ Z.mT / 2) @ Z,
    ),
    "function": (layer("Subtract")._replace(config={"name": "y - z"}), Y - Z),
}


@pytest.mark.parametrize(("join", "expected"), JOINS.values(), ids=JOINS)
def test_layers_with_two_inputs(join, expected, tmp_path):
    x = input_layer(6, 3)
    dense = layer("Dense", MATRIX, use_bias=False).on(RNN)
    ends = {"inputs": [("x", 0)], "outputs": [(join.config["name"], 0)]}
    model = container(x, RNN.on(x), dense, join.on(RNN, dense), **ends)
    assert_same(own_outputs(gatescope.load(save_keras(tmp_path, model)), {"x": X}), [expected])


def test_average_pooling_leaves_out_masked_steps(tmp_path):
    layers = input_layer(6, 3), layer("Masking"), RNN, layer("GlobalAveragePooling1D")
    padded = X * (np.arange(6) < 4)[:, None].astype(np.float32)
    found = own_outputs(gatescope.load(save_keras(tmp_path, container(*layers))), {"x": padded})
    assert_same(found, [Y[:, :4].mean(1)])


@pytest.mark.parametrize(
    ("unknown", "named"),
    [
        (layer("Lambda", function="raise SystemExit"), "'lambda' (Lambda) is not supported"),
        (layer("Attention", MATRIX, A), "'attention' (Attention) does not have the settings"),
        (layer("Dense", MATRIX, A, gain=2.0), "the setting gain=2.0 is not supported"),
        (layer("Dense", MATRIX, A, use_bias="no"), "the setting use_bias='no'"),
        (layer("Dense", MATRIX, A, dtype="int8_from_float32"), "Keras has quantized"),
        (layer("Flatten", A), "holds 1 weight arrays"),
        (layer("Dense", MATRIX, A, B), "holds 3 weight arrays"),
        (layer("Activation", activation={"config": "relu"}), "'custom relu'"),
    ],
)
def test_an_unknown_layer_is_named_and_the_recurrent_ones_stay(unknown, named, tmp_path):
    opened = gatescope.load(save_keras(tmp_path, container(input_layer(6, 3), unknown, RNN)))
    assert named in opened.notes[0]
    assert_same(own_outputs(opened, {"input": X}), [Y])


INPUT = input_layer(6, 3)
REAL = np.array([[1, 1, 1, 1, 0, 0], [0, 1, 0, 1, 1, 1]], bool)
PADDED = X * REAL[..., None]
MASKING = layer("Masking").on(INPUT)
MASK = function("Any", axis=-1).on(INPUT)


def after_rnn(folder, *layers, version="3.10.0"):
    model = functional(INPUT, RNN.on(INPUT), *layers)
    return gatescope.load(save_keras(folder, model, version))


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (function("Max", axis=1, initial=0.9), Y.max(1, initial=0.9)),
        (function("Sum", axis=[1, 2], keepdims=True), Y.sum((1, 2), keepdims=True)),
        (function("ReLU", negative_slope=0.3, max_value=0.5), np.maximum(Y, 0.3 * Y).clip(max=0.5)),
        (function("Softmax", axis=1), softmax(Y.mT).mT),
        (function("Clip", x_min=-0.1, x_max=0.2), Y.clip(-0.1, 0.2)),
        (function("Transpose", axes=[0, 2, 1]), Y.mT),
    ],
)
def test_a_function_uses_its_arguments(operation, expected, tmp_path):
    assert_same(own_outputs(after_rnn(tmp_path, operation.on(RNN)), {"x": X}), [expected])


@pytest.mark.parametrize(
    ("last", "named"),
    [
        (function("Sum", axis=1, where=True).on(RNN), "the argument 'where'"),
        (function("Mean", axis=0).on(RNN), "along the batch axis"),
        (layer("Dense", MATRIX, A).on(RNN, scale=2), "the argument 'scale'"),
        (layer("GlobalAveragePooling1D").on(RNN, RNN), "only as a keyword"),
    ],
)
def test_an_argument_that_is_not_reproduced_is_named(last, named, tmp_path):
    assert named in after_rnn(tmp_path, last).notes[0]


@pytest.mark.parametrize("causal", [False, True])
def test_attention_takes_its_masks_as_an_argument(causal, tmp_path):
    attention = layer("Attention", use_scale=False)
    opened = after_rnn(
        tmp_path, MASK, attention.on(RNN, RNN, mask=[MASK, MASK], use_causal_mask=causal)
    )
    y = steps_of(RNN, PADDED)[0]
    allowed = REAL[:, None] & (np.tri(6, dtype=bool) | (not causal))
    expected = softmax(np.where(allowed, y @ y.mT, -50)) @ y * REAL[..., None]
    assert_same(own_outputs(opened, {"x": PADDED}), [expected])


def test_heads_share_a_masked_query_equally(tmp_path):
    heads = JOINS["heads"][0].on(RNN, RNN, query_mask=MASK, value_mask=MASK)
    y = steps_of(RNN, PADDED)[0]
    expected = softmax(np.where(REAL[:, None] & REAL[..., None], y @ y.mT / 2, -50)) @ y
    assert_same(own_outputs(after_rnn(tmp_path, MASK, heads), {"x": PADDED}), [expected])


@pytest.mark.parametrize(("version", "skips"), [("3.3.0", False), ("3.4.0", True)])
def test_maximum_skips_masked_steps_from_keras_3_4(version, skips, tmp_path):
    dense = layer("Dense", MATRIX[:3], A).on(MASKING)
    opened = after_rnn(tmp_path, MASKING, dense, layer("Maximum").on(dense, RNN), version=version)
    y = steps_of(RNN, PADDED)[0]
    expected = np.where(REAL[..., None] | (not skips), np.maximum(PADDED @ MATRIX[:3] + A, y), y)
    assert_same(own_outputs(opened, {"x": PADDED}), [expected])


@pytest.mark.parametrize(("version", "mask"), [("2.15.0", None), ("3.10.0", REAL)])
def test_keras_2_loses_a_mask_at_rescaling(version, mask, tmp_path):
    layers = INPUT, layer("Masking"), layer("Rescaling", scale=2.0, offset=1.0), RNN
    opened = gatescope.load(save_keras(tmp_path, container(*layers), version))
    assert_same(own_outputs(opened, {"x": PADDED}), [steps_of(RNN, 2 * PADDED + 1, mask)[0]])


def test_forced_training_reaches_later_layers_in_keras_3(tmp_path):
    first = layer("Identity").on(RNN, training=True)
    with pytest.raises(ModelError, match=r"\(Dropout\) runs with training=True"):
        after_rnn(tmp_path, first, layer("Dropout", rate=0.5).on(first))


def test_forced_training_is_refused_until_the_user_waives_it(tmp_path):
    with pytest.raises(ModelError, match=r"\(Dropout\) runs with training=True"):
        after_rnn(tmp_path, layer("Dropout", rate=0.5).on(RNN, training=True))
    waived = gatescope.load(tmp_path / "model.keras", {"training": "false"})
    idle = after_rnn(tmp_path, layer("Dropout", rate=0.0).on(RNN, training=True))
    for opened in (waived, idle):
        assert_same(own_outputs(opened, {"x": X}), [Y])


@pytest.mark.parametrize(("version", "passed"), [("3.10.0", None), ("3.12.0", REAL)])
def test_a_mask_given_to_a_call_is_passed_on_only_by_later_releases(version, passed, tmp_path):
    last = recurrent("GRU", 4)
    model = functional(INPUT, MASK, RNN.on(INPUT, mask=MASK), last.on(RNN))
    opened = gatescope.load(save_keras(tmp_path, model, version))
    _, (h, _) = steps_of(last, steps_of(RNN, PADDED, REAL)[0], passed)
    assert_same(own_outputs(opened, {"x": PADDED}), [h])


@pytest.mark.parametrize("version", ["2.15.0", "3.16.0"])
def test_a_mask_reaches_into_a_time_distributed_layer(version, tmp_path):
    pooling = distributed(layer("GlobalAveragePooling1D"))
    layers = input_layer(2, 3, 3), layer("Masking"), pooling, RNN
    opened = gatescope.load(save_keras(tmp_path, container(*layers), version))
    x = PADDED.reshape(2, 2, 3, 3)
    means = x.sum(2) / REAL.reshape(2, 2, 3).sum(2, keepdims=True)
    assert_same(own_outputs(opened, {"x": x}), [steps_of(RNN, means)[0]])

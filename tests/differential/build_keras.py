"""Random Keras models. With TF_USE_LEGACY_KERAS=1 they are Keras 2's, and else Keras 3's."""

import importlib
import os
import warnings

import numpy as np
import tensorflow as tf
from cases import build_all

IS_2 = os.environ.get("TF_USE_LEGACY_KERAS") == "1"
keras = importlib.import_module("tf_keras" if IS_2 else "keras")
L = keras.layers
ROWS, STEPS, FEATURES, TOKENS = 3, 8, 3, 9
COMMON = ("tanh", "relu", "sigmoid", "linear", "elu", "softsign", "softplus", "hard_sigmoid")
ACTIVATIONS = (*COMMON, "selu", "gelu", "swish", "softmax", "mish", "leaky_relu", "relu6")


def settings(d, kind):
    """Those that a layer and its cell share."""
    own = {"units": d.randint(2, 4), "use_bias": d.chance(0.8), "dropout": d.pick(0, 0, 0.2)}
    own["activation"] = d.choice(COMMON) if d.chance(0.3) else "tanh"
    if kind != "SimpleRNN":
        own["recurrent_activation"] = d.pick("sigmoid", "sigmoid", "hard_sigmoid")
    return own | ({"reset_after": d.chance()} if kind == "GRU" else {})


def recurrent(d, **shared):
    kinds = [d.pick("LSTM", "GRU", "SimpleRNN") for _ in range(2)]
    shared = {"go_backwards": d.chance(0.25), "zero_output_for_mask": d.chance(0.2)} | shared
    if d.chance(0.8):
        return getattr(L, kinds[0])(**settings(d, kinds[0]), unroll=d.chance(0.3), **shared)
    cells = [getattr(L, f"{kind}Cell")(**settings(d, kind)) for kind in kinds]
    cells[0].trainable = d.chance(0.6)
    return L.RNN(cells if d.chance() else cells[0], **shared)


def recurrent_layer(d, sequences=True):
    forward = recurrent(d, return_sequences=sequences)
    if d.chance(0.65):
        return forward
    if d.chance(0.3):
        backward = recurrent(d, return_sequences=sequences, go_backwards=not forward.go_backwards)
        return L.Bidirectional(forward, backward_layer=backward)
    forward.go_backwards &= IS_2  # Keras 3 would make both directions go backwards
    both = L.Bidirectional(forward, merge_mode=d.pick("concat", "concat", "sum", "mul", "ave"))
    d.pick(both.forward_layer, both.backward_layer).trainable = d.chance()
    return both


def window(d, causal=False):
    strides = d.pick(1, 1, 2, 3, 5)
    return {
        "kernel_size": d.randint(1, 4),
        "strides": strides,
        "dilation_rate": d.pick(1, 2) if strides == 1 else 1,
        "padding": d.pick("same", "same", "valid", "causal" if causal else "same"),
        "use_bias": d.chance(0.7),
        "activation": d.choice(ACTIVATIONS[:-2]),
    }


def pooling(d):
    padding = d.pick("same", "same", "valid")
    return {"pool_size": d.randint(1, 3), "strides": d.pick(None, 1, 2, 4), "padding": padding}


def planar(d):
    """A stack that treats steps and features as an image."""
    options = window(d) | {"kernel_size": (d.randint(1, 3), d.randint(1, 2)), "padding": "same"}
    middle = d.pick(
        lambda: L.Conv2D(2, **options),
        lambda: L.DepthwiseConv2D(depth_multiplier=2, **options),
        lambda: L.SeparableConv2D(2, **options),
        lambda: L.Conv2DTranspose(2, **options),
        lambda: d.pick(L.MaxPooling2D, L.AveragePooling2D)(**pooling(d)),
        lambda: L.ZeroPadding2D(((1, 0), (0, 2))),
        lambda: L.UpSampling2D((1, 2)),
    )()
    flat = L.TimeDistributed(L.Flatten(d.pick("channels_last", "channels_first")))
    return lambda x: flat(middle(L.Reshape((*x.shape[1:], 1))(x)))


def step_layer(d, width):
    """A layer from sequences to sequences."""
    halves = {"center": d.chance(0.7), "scale": d.chance(0.7), "epsilon": d.pick(1e-3, 0.1)}
    return d.pick(
        lambda: L.Dense(3, d.choice(ACTIVATIONS), use_bias=d.chance(0.7), trainable=d.chance()),
        lambda: L.TimeDistributed(L.Dense(3, d.choice(ACTIVATIONS))),
        lambda: L.TimeDistributed(keras.Sequential([L.BatchNormalization(), L.Dense(2)])),
        lambda: L.Activation(d.choice(ACTIVATIONS)),
        lambda: L.ReLU(d.pick(None, 0.7, 0.2), d.pick(0.0, 0.2), d.pick(0.0, 0.3)),
        lambda: d.pick(L.LeakyReLU, L.ELU)(0.4),
        lambda: L.PReLU(shared_axes=d.pick(None, [1], [1, 2])),
        lambda: L.Softmax(d.pick(-1, 1, [1, 2])),
        lambda: L.BatchNormalization(d.pick(-1, -1, 1), **halves),
        lambda: L.LayerNormalization(d.pick(-1, 1, [1, 2]), **halves),
        lambda: L.UnitNormalization(d.pick(-1, 1)),
        lambda: L.Normalization(mean=d.noise(width).tolist(), variance=[0.5] * width),
        lambda: L.Normalization(d.pick(-1, None), invert=d.chance(0.3)),
        lambda: L.Rescaling(d.pick(0.5, d.noise(width).tolist()), 0.1),
        lambda: d.pick(L.Dropout, L.SpatialDropout1D, L.GaussianNoise, L.GaussianDropout)(0.3),
        lambda: d.pick(L.Identity, L.ActivityRegularization)(),
        lambda: L.Masking(),
        lambda: L.Conv1D(width, groups=d.pick(1, width), **window(d, causal=True)),
        lambda: L.SeparableConv1D(3, depth_multiplier=d.pick(1, 2), **window(d, causal=IS_2)),
        lambda: L.DepthwiseConv1D(depth_multiplier=d.pick(1, 2), **window(d)),
        lambda: L.Conv1DTranspose(2, output_padding=d.pick(None, None, 0, 1), **window(d)),
        lambda: d.pick(L.MaxPooling1D, L.AveragePooling1D)(**pooling(d)),
        lambda: d.pick(L.ZeroPadding1D, L.Cropping1D)((d.randint(0, 1), d.randint(0, 2))),
        lambda: d.pick(L.UpSampling1D(2), L.Permute((2, 1)), L.Reshape((-1, width))),
        lambda: recurrent_layer(d),
        lambda: keras.Sequential([L.BatchNormalization(), recurrent_layer(d), L.Dense(3)]),
    )()


def function(d, x):
    ops, nn = (tf, tf.nn) if IS_2 else (keras.ops, keras.ops)
    reduce = getattr(ops, "reduce_" * IS_2 + d.pick("sum", "mean", "max", "min"))
    floor = {} if IS_2 else {"initial": 0.2}
    return d.pick(
        lambda: d.pick(lambda: 1 - x, lambda: x * 0.5 + x, lambda: x / 3, lambda: -x)(),
        lambda: x * d.noise(x.shape[-1]),
        lambda: d.pick(x[:, ::-1], x[:, 1:], x[..., :2], x[:, ::2, -2:], x[:, -1][:, None]),
        lambda: x - reduce(x, axis=d.pick(1, -1, (1, 2)), keepdims=True),
        lambda: x + ops.expand_dims(reduce(x, 1), 1),
        lambda: (tf.reduce_max if IS_2 else ops.max)(x, axis=1, keepdims=True, **floor) * x,
        lambda: keras.activations.relu(x, d.pick(0.0, 0.3), d.pick(None, 0.5), d.pick(0.0, 0.1)),
        lambda: d.pick(nn.relu, nn.sigmoid, nn.tanh, nn.softplus, nn.silu, nn.elu, ops.abs)(x),
        lambda: nn.leaky_relu(x, 0.1),
        lambda: nn.gelu(x, d.chance()),
        lambda: nn.softmax(x, axis=d.pick(1, -1)),
        lambda: (tf.concat if IS_2 else ops.concatenate)([x, ops.square(x)], d.pick(1, -1)),
        lambda: (tf.clip_by_value if IS_2 else ops.clip)(ops.maximum(x, -0.4), -0.5, 0.3),
        lambda: ops.transpose(x, (0, 2, 1)),
        lambda: ops.reshape(x, (-1, x.shape[2], x.shape[1])),
        lambda: ops.squeeze(ops.expand_dims(x, -1), -1),
    )()


def own_mask(x):
    if IS_2:
        return tf.reduce_any(tf.not_equal(tf.maximum(x, 0.0), 0.0), axis=-1)
    return keras.ops.any(keras.ops.not_equal(keras.ops.maximum(x, 0.0), 0.0), axis=-1)


def attention(d, x):
    value = L.Dense(x.shape[-1])(x)
    keywords = {"use_causal_mask": d.chance(0.3)}
    if d.chance(0.4):
        layer = L.MultiHeadAttention(2, 2, d.pick(None, 3), use_bias=d.chance())
        return layer(x, value, **keywords, **d.pick({}, {"key": L.Dense(2)(x)}))
    layer = d.pick(
        L.Attention(d.chance(), score_mode=d.pick("dot", "concat")), L.AdditiveAttention(d.chance())
    )
    if d.chance(0.3):
        keywords["mask"] = [own_mask(x), own_mask(value)]
    return layer([x, value, *[L.Dense(x.shape[-1])(x)] * d.chance(0.3)], **keywords)


def merged(d, x):
    other = d.pick(L.Dense(x.shape[-1]), L.Conv1D(x.shape[-1], 1))(x)
    if d.chance(0.3):
        other = L.Masking()(L.ReLU()(other))
    layer = d.pick(
        *(L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum()),
        *(L.Concatenate(), L.Concatenate(1), L.Dot(d.pick(1, 2, (2, 2)), normalize=d.chance())),
    )
    return layer(d.pick([x, other], [other, x]))


def handed_state(d, x):
    kind, both = getattr(L, d.pick("LSTM", "GRU", "SimpleRNN")), d.chance(0.3)
    wrap = L.Bidirectional if both else lambda layer: layer
    _, *state = wrap(kind(3, return_state=True))(x)
    decoder = kind(3, return_sequences=True, go_backwards=d.chance(0.2))
    return wrap(decoder)(x, initial_state=state)


def grouped(d, x):
    """Steps in pairs, each pair summed up by a layer of its own."""
    pairs = L.Masking()(L.ReLU()(L.Reshape((-1, 2, x.shape[-1]))(L.UpSampling1D(2)(x))))
    pairs = L.Masking()(L.Reshape((2, -1, x.shape[-1]))(pairs)) if d.chance() else pairs
    inner = d.pick(L.GRU(2), keras.Sequential([L.Dense(2), L.LSTM(2)]), L.GlobalAveragePooling1D())
    return L.TimeDistributed(inner)(pairs)


def twice(d, x):
    shared = d.pick(L.GRU(x.shape[-1], return_sequences=True), L.Dense(x.shape[-1]))
    if d.chance():
        inner = keras.Input(x.shape[1:])
        shared = keras.Model(inner, shared(inner))
    return shared(shared(x))


def nested(d, x):
    inner = keras.Input(x.shape[1:])
    return keras.Model(inner, block(d, block(d, inner)))(x)


def block(d, x):
    return d.pick(
        *[lambda: step_layer(d, x.shape[-1])(x)] * 6,
        *[lambda: function(d, x)] * 3,
        lambda: step_layer(d, x.shape[-1])(x, training=d.chance(0.3)),
        lambda: recurrent_layer(d)(x, mask=own_mask(x)),
        lambda: planar(d)(x),
        lambda: grouped(d, x),
        *(
            lambda part=part: part(d, x)
            for part in (attention, merged, handed_state, twice, nested)
        ),
    )()


def last_layer(d):
    return d.pick(
        *[lambda: recurrent_layer(d, sequences=False)] * 3,
        lambda: L.GlobalAveragePooling1D(keepdims=d.chance()),
        lambda: L.GlobalMaxPooling1D(d.pick("channels_last", "channels_first")),
        lambda: L.Flatten(d.pick("channels_last", "channels_first")),
    )()


def random_model(d):
    real = d.numbers.random((ROWS, STEPS)) < 0.7
    real[:, 2] = True
    if d.chance(0.25):
        x = d.numbers.integers(1, TOKENS, (ROWS, STEPS), np.int32) * real
        first = L.Embedding(TOKENS, FEATURES, mask_zero=d.chance(0.8))
    else:
        filler = d.pick(0.0, 0.0, -1.0)
        x = np.where(real[..., None], d.noise(ROWS, STEPS, FEATURES), np.float32(filler))
        first = L.Masking(filler) if d.chance(0.6) else L.Dense(FEATURES)
    if d.chance(0.06):
        given = keras.Input(x.shape[1:], ROWS, dtype=x.dtype.name, name="x")
        return keras.Sequential([given, first, recurrent(d, stateful=True)]), x
    given = keras.Input(x.shape[1:], dtype=x.dtype.name, name="x")
    if d.chance(0.3):
        before, after = step_layer(d, FEATURES), L.Dense(2, d.choice(COMMON))
        return keras.Sequential([given, first, before, recurrent_layer(d), after, last_layer(d)]), x
    y = block(d, first(given))
    y = recurrent_layer(d)(y)
    y = block(d, y) if d.chance(0.7) else y
    return keras.Model(given, [last_layer(d)(y), *[y] * d.chance(0.4)]), x


def build(d, folder):
    keras.backend.clear_session()
    model, x = random_model(d)
    for weight in model.weights:
        if "float" in str(weight.dtype):
            values = d.noise(*weight.shape, size=0.5)
            weight.assign(np.abs(values) + 0.2 if "variance" in weight.name else values)
    for layer in model._flatten_layers():
        if isinstance(layer, L.Normalization):
            layer.finalize_state()  # as adapt() does, so that it uses its weights
    file = folder / d.pick("model.keras", "model.h5")
    model.save(file)
    facts = {"about": [getattr(layer, "symbol", type(layer).__name__) for layer in model.layers]}
    return (
        file,
        {"x": x},
        list(map(np.asarray, tf.nest.flatten(model(tf.constant(x), training=False)))),
        facts,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    build_all("keras2" if IS_2 else "keras3", build)

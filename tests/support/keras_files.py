"""Keras files written with h5py, and the arithmetic of Keras's layers in NumPy."""

import io
import json
import zipfile
from collections import Counter
from typing import NamedTuple

import h5py
import numpy as np

from tests.support.onnx_models import noise

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}
GROUP_NAMES = {
    "SimpleRNN": "simple_rnn",
    "CuDNNLSTM": "cu_dnnlstm",
    "CuDNNGRU": "cu_dnngru",
    "BatchNormalization": "batch_normalization",
    "LayerNormalization": "layer_normalization",
    "MultiHeadAttention": "multi_head_attention",
    "TimeDistributed": "time_distributed",
    "SeparableConv1D": "separable_conv1d",
    "Conv1DTranspose": "conv1d_transpose",
}


class Saved(NamedTuple):
    kind: str
    config: dict
    weights: dict  # by path within the layer's group of a .keras file
    calls: list | None = None

    @property
    def entry(self):
        calls = {"name": self.config["name"], "inbound_nodes": self.calls} if self.calls else {}
        return {"class_name": self.kind, "config": self.config} | calls

    def on(self, *sources, **keywords):
        """Called, as Keras 3 writes it, on layers or (layer, output) pairs."""

        def tensor(source):
            source, output = (source, 0) if isinstance(source, Saved) else source
            history = [source.config["name"], 0, output]
            return {"class_name": "__keras_tensor__", "config": {"keras_history": history}}

        def argument(value):
            if isinstance(value, list):
                return list(map(argument, value))
            return tensor(value) if isinstance(value, tuple) else value

        named = {key: argument(value) for key, value in keywords.items()}
        return self._replace(calls=[{"args": list(map(tensor, sources)), "kwargs": named}])


def layer(kind, *weights, name=None, **config):
    config = {"name": name or kind.lower(), "trainable": True} | config
    return Saved(kind, config, {f"vars/{k}": array for k, array in enumerate(weights)})


def input_layer(*shape, name="x", batch=None):
    return layer("InputLayer", name=name, batch_shape=[batch, *shape], dtype="float32")


def recurrent(kind, inputs=3, units=4, seed=0, **config):
    width = GATE_COUNTS[kind] * units
    shapes = (inputs, width), (units, width), (2, width) if config.get("reset_after") else (width,)
    weights = {f"cell/vars/{k}": noise(*s, seed=seed + k) / 2 for k, s in enumerate(shapes)}
    return layer(kind, units=units, **config)._replace(weights=weights)


def wrapper(kind, groups, **config):
    """`groups` has the layers inside, by the name of their group."""
    weights = {f"{g}/{path}": a for g, inner in groups.items() for path, a in inner.weights.items()}
    return layer(kind, **config)._replace(weights=weights)


def bidirectional(forward, backward, **config):
    groups = {"forward_layer": forward, "backward_layer": backward}
    return wrapper("Bidirectional", groups, layer=forward.entry, **config)


def container(*layers, name="model", inputs=None, outputs=None):
    """A Sequential model, or a Functional one if it is given its ends."""
    seen, groups = Counter(), {}
    for own in layers:
        group = GROUP_NAMES.get(own.kind, own.kind.lower())
        groups[f"layers/{group}_{seen[group]}" if seen[group] else f"layers/{group}"] = own
        seen[group] += 1
    config = {"name": name, "layers": [own.entry for own in layers]}
    if inputs is None:
        return wrapper("Sequential", groups, **config)
    ends = {"input_layers": inputs, "output_layers": outputs}
    config |= {key: [[name, 0, output] for name, output in end] for key, end in ends.items()}
    return wrapper("Functional", groups, **config)


def function(kind, **config):
    """An operation of Keras 3, such as `keras.ops.max`."""
    return Saved(kind, {"name": kind.lower()} | config, {})


def functional(x, *layers):
    """From the input x to the last layer."""
    ends = {"inputs": [(x.config["name"], 0)], "outputs": [(layers[-1].config["name"], 0)]}
    return container(x, *layers, **ends)


def weights_file(model):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for path, array in model.weights.items():
            file[path] = array
    return content.getvalue()


def save_keras(folder, model, version="3.10.0"):
    with zipfile.ZipFile(folder / "model.keras", "w") as archive:
        for name, content in {
            "metadata.json": json.dumps({"keras_version": version}),
            "config.json": json.dumps(model.entry),
            "model.weights.h5": weights_file(model),
        }.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return folder / "model.keras"


def save_h5(folder, *layers, version="2.15.0", model=None, whole=True):
    """`model` is the entry of a Functional model of these layers. Not `whole`: weights only."""
    with h5py.File(folder / "model.h5", "w") as file:
        root = file.create_group("model_weights") if whole else file
        if whole:
            file.attrs["model_config"] = json.dumps(model or container(*layers).entry)
        file.attrs["keras_version"] = version
        root.attrs["layer_names"] = [own.config["name"] for own in layers]
        for own in layers:
            group = root.create_group(own.config["name"])
            named = {
                f"{own.config['name']}/{p.replace('vars/', 'w')}": a for p, a in own.weights.items()
            }
            group.attrs["weight_names"] = list(named)
            for name, array in named.items():
                group[name] = array
    return folder / "model.h5"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def steps_of(saved, x, mask=None, state=None, gate=sigmoid, backward=False):
    """Every step's output in input order, held over masked steps, and the last states."""
    kernel, recurrent_kernel, bias = saved.weights.values()
    zeros = np.zeros((len(x), len(recurrent_kernel)))
    h, c = state or (zeros, zeros)
    outputs = np.zeros((*x.shape[:2], h.shape[1]))
    for t in range(x.shape[1])[:: -1 if backward else 1]:
        new_c, given = c, x[:, t] @ kernel + np.atleast_2d(bias)[0]
        if saved.kind == "SimpleRNN":
            new_h = np.tanh(given + h @ recurrent_kernel)
        elif saved.kind == "LSTM":
            i, f, g, o = np.split(given + h @ recurrent_kernel, 4, 1)
            new_c = gate(f) * c + gate(i) * np.tanh(g)
            new_h = gate(o) * np.tanh(new_c)
        else:
            fed = h @ recurrent_kernel + (bias[1] if bias.ndim == 2 else 0)
            (xz, xr, xh), (hz, hr, hh) = np.split(given, 3, 1), np.split(fed, 3, 1)
            z, r = gate(xz + hz), gate(xr + hr)
            inner = r * hh if bias.ndim == 2 else (r * h) @ np.split(recurrent_kernel, 3, 1)[2]
            new_h = z * h + (1 - z) * np.tanh(xh + inner)
        real = True if mask is None else mask[:, t, None]
        h, c = np.where(real, new_h, h), np.where(real, new_c, c)
        outputs[:, t] = h
    return outputs, (h, c)
